//! A process's columns: kept current through the change log, and within their memory.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::model::{self, Row, assert_answers};
use crate::support::mysql::quote;
use crate::support::rig::path;
use crate::support::{Rig, Setup, pause, sheets, until};

const LOADS: &str = "facetsync_tenant_loads_total";
const BYTES: &str = "facetsync_column_bytes";

/// Its facet is never cached, so the columns answer.
fn counting() -> Value {
    json!({"facets": ["colour"]})
}

fn served(rows: usize) -> Rig {
    let mut rig = Rig::new();
    rig.db.insert(1, &sheets::rows(rows, &mut Rng::with_seed(71)));
    rig.start();
    rig.spawn("serve");
    rig
}

#[track_caller]
fn assert_current(rig: &mut Rig) {
    rig.wait();
    assert_answers(&rig.rows_of(1), &counting(), &rig.query(1, &counting()));
}

#[test]
fn a_reader_follows_the_log_and_loads_again_only_on_a_gap() {
    let mut rig = served(2000);
    let change = "UPDATE sheet_rows SET details = JSON_SET(details, '$.colour', UUID()) WHERE id % 500 = 0";
    rig.db.run(change);
    rig.wait();
    assert_eq!(rig.redis().keys("*:changes"), [""; 0], "nobody has read the tenant");

    assert_current(&mut rig);
    for statement in
        [change, "DELETE FROM sheet_rows WHERE id < 300", "UPDATE sheet_rows SET tenant_id = 2 WHERE id = 301"]
    {
        rig.db.run(statement);
        assert_current(&mut rig);
    }
    rig.daemons[0].restart();
    rig.db.run(change);
    assert_current(&mut rig);
    assert_eq!(rig.metric(LOADS), 1);

    for (loads, damage) in (2..).zip(["DEL fs:{sheet:1}:changes", "SET fs:{sheet:1}:changes text"]) {
        rig.redis().run(damage);
        rig.db.run(change);
        assert_current(&mut rig);
        rig.db.run(change);
        assert_current(&mut rig);
        assert_eq!(rig.metric(LOADS), loads);
    }
}

#[test]
fn the_log_is_capped_and_a_reader_that_it_outruns_is_still_right() {
    let mut rig = served(80);
    assert_current(&mut rig);
    for colour in 0..100 {
        rig.db.run(&format!(
            "UPDATE sheet_rows SET details = JSON_SET(details, '$.colour', {colour}) WHERE id = {}",
            1 + colour % 80
        ));
        rig.fetch("/v1/wait", Some(&json!({})));
    }
    assert_eq!(rig.redis().get::<u32>("ZCARD fs:{sheet:1}:changes"), 64 + 80 / 8);
    assert!(rig.redis().get::<i64>("TTL fs:{sheet:1}:changes") > 0);
    assert_current(&mut rig);
}

#[test]
fn columns_follow_a_redis_that_went_back_in_time_and_a_repaired_copy() {
    let mut rig = served(100);
    let before = rig.rows_of(1);
    rig.redis().run("SAVE");
    rig.db.run("DELETE FROM sheet_rows WHERE id > 50");
    assert_current(&mut rig);
    pause(1500);
    rig.daemons[0].kill();
    rig.nodes[0].restart();
    assert_answers(&before, &counting(), &rig.query(1, &counting()));

    rig.daemons[0].restart();
    assert_current(&mut rig);
    // The reply must agree with itself, whoever has written the copy.
    rig.redis().run(r#"HSET fs:{sheet:1}:rows 50 {"colour":"damaged"}"#);
    let reply = rig.query(1, &json!({"id": 50, "facets": ["colour"]}));
    assert_eq!(reply["facets"][0]["values"], json!([{"value": "damaged", "count": 1}]));
    rig.cli("reindex");
    assert_current(&mut rig);
}

/// Each change is to one row, so every version of the tenant is the table after some number of them.
fn replies_during_churn_are_each_of_one_version(setup: Setup, memory_mib: usize) {
    let mut rig = setup.build();
    let mut rng = Rng::with_seed(72);
    rig.config["pages"] = json!({"memory_mib": memory_mib});
    rig.db.insert(1, &sheets::rows(300, &mut rng));
    rig.start();
    let leader = rig.config["http"].clone();
    rig.spawn("serve");
    let processes = [leader, rig.config["http"].clone()];
    let queries: Vec<_> = (0..15).map(|_| sheets::query(&mut rng)).collect();

    let mut table: BTreeMap<_, _> = rig.rows_of(1).into_iter().map(|row| (row.id.clone(), row)).collect();
    let versions = Mutex::new(vec![Vec::from_iter(table.values().cloned())]);
    let is_over = AtomicBool::new(false);
    let mut db = rig.mysql.connect();
    let mut replies = Vec::new();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for _ in 0..400 {
                let id = rng.u32(1..350);
                let json = (rng.u8(..4) > 0).then(|| sheets::rows(1, &mut rng)[0].to_string());
                let statement = match &json {
                    Some(json) => {
                        table.insert(id.to_string(), Row::new(id.to_string(), "1".into(), id.into(), Some(json)));
                        format!(
                            "INSERT INTO sheet_rows VALUES ({id}, 1, NULL, {0}) ON DUPLICATE KEY UPDATE details = {0}",
                            quote(json)
                        )
                    }
                    None => {
                        table.remove(&id.to_string());
                        format!("DELETE FROM sheet_rows WHERE id = {id}")
                    }
                };
                versions.lock().unwrap().push(table.values().cloned().collect());
                db.run(&statement);
                pause(10);
            }
            is_over.store(true, Ordering::SeqCst);
        });
        for turn in (0..400).take_while(|_| !is_over.load(Ordering::SeqCst)) {
            let mut query = queries[turn % queries.len()].clone();
            query["page"] = 1.into();
            query["offset"] = 0.into();
            query["page_size"] = 3.into();
            rig.config["http"] = processes[turn % 2].clone();
            let reply = rig.query(1, &query);
            replies.push((query, reply, versions.lock().unwrap().len()));
        }
    });

    let versions = versions.into_inner().unwrap();
    assert!(replies.len() > 20);
    for (query, reply, made) in replies {
        let is_answered_by = |rows: &Vec<Row>| model::answer(rows, &query) == model::gist(&reply);
        assert!(versions[..made].iter().rev().any(is_answered_by), "no version gives {reply} for {query}");
    }
}

#[test]
fn replies_during_churn_from_memory() {
    replies_during_churn_are_each_of_one_version(Setup::default(), 512);
}

#[test]
fn replies_during_churn_from_a_cluster_without_memory() {
    replies_during_churn_are_each_of_one_version(Setup { shards: 3, ..Setup::default() }, 0);
}

#[test]
fn memory_stays_under_its_ceiling_and_every_answer_right() {
    let mut rig = Rig::new();
    let mut rng = Rng::with_seed(73);
    rig.config["pages"] = json!({"memory_mib": 1});
    // The first tenant fits but for one field, the second not at all, and the rest only some at a time.
    let mut with_remarks = sheets::rows(1000, &mut rng);
    with_remarks.iter_mut().for_each(|row| row["remark"] = format!("{:01000}", rng.u32(..)).into());
    rig.db.insert(1, &with_remarks);
    rig.db.insert(2, &vec![json!({"colour": "red", "size": 1}); 20_000]);
    (3..9).for_each(|tenant| rig.db.insert(tenant, &sheets::rows(1500, &mut rng)));
    rig.cli("reindex");
    rig.spawn("serve");

    let first = rig.rows_of(1);
    for mut query in (0..5).map(|_| sheets::query(&mut rng)) {
        query["q_fields"] = json!(["name", "colour"]);
        assert_answers(&first, &query, &rig.query(1, &query));
    }
    assert_eq!(rig.metric(LOADS), 1, "the short fields stay in memory");
    for query in [
        json!({"filter": {"remark": {"contains": "77"}, "colour": "red"}, "facets": ["colour"], "sort": {"field": "size"}}),
        json!({"sort": {"field": "remark"}, "page": 3}),
        json!({"q": "7 zhang", "filter": {"half": true}, "facets": ["half"], "stats": ["size"], "offset": 5}),
    ] {
        assert_answers(&first, &query, &rig.query(1, &query));
    }
    let options = rig.fetch(&path(1, "options"), Some(&json!({"filter": {"half": true}})));
    let half = model::matching(&first, &json!({"filter": {"half": true}}), None);
    assert!(options["fields"].as_array().unwrap().contains(&model::facet(&half, "remark", &Value::Null)));

    let rows = rig.rows();
    for tenant in [2, 3, 4, 5, 6, 7, 8, 3] {
        let rows: Vec<_> = rows.iter().filter(|row| row.tenant == tenant.to_string()).cloned().collect();
        assert_answers(&rows, &counting(), &rig.query(tenant, &counting()));
        assert!(rig.metric(BYTES) <= 1 << 20);
    }
}

#[test]
fn a_restarted_process_loads_the_tenants_in_use_before_it_is_ready() {
    let mut rig = served(20_000);
    rig.db.insert(2, &sheets::few());
    rig.wait();
    rig.query(1, &counting());
    until(10, || rig.redis().keys("*:in-use").len() == 1);

    rig.spawn("serve");
    until(60, || rig.attempt("/readyz", None).unwrap().0 == 200);
    let bytes = rig.metric(BYTES);
    assert_eq!(rig.metric(LOADS), 1);
    assert!((20_000 * 30..20_000 * 150).contains(&bytes), "{bytes}");
    rig.query(1, &counting());
    assert_eq!(rig.metric(LOADS), 1);
}
