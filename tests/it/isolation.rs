//! One tenant's or one index's trouble stays its own.

use fastrand::Rng;
use serde_json::json;

use crate::support::process::Signal;
use crate::support::redis::{self, Redis};
use crate::support::rig::path;
use crate::support::{Rig, Setup, pause, sheets, until};

const BURST: u32 = 20_000;

fn fill(rig: &mut Rig, tenant: u32, rows: u32) {
    let numbers: Vec<_> = (0..1000).map(|n| format!("({n})")).collect();
    rig.db.run(&format!(
        "CREATE TABLE IF NOT EXISTS k (n INT PRIMARY KEY); INSERT IGNORE INTO k VALUES {}",
        numbers.join(",")
    ));
    // Many cells, so that writing the rows takes far longer than reading their changes.
    let cells: String = (1..30).map(|column| format!(", 'c{column}', (a.n + b.n) % {}", 7 * column)).collect();
    let rows = format!("SELECT {tenant}, JSON_OBJECT('name', UUID(){cells}) FROM k a, k b WHERE a.n < {}", rows / 1000);
    rig.db.run(&format!("INSERT INTO sheet_rows (tenant_id, details) {rows}"));
}

fn row_count(rig: &Rig, tenant: u32) -> u32 {
    rig.redis().get(&format!("HLEN fs:{{sheet:{tenant}}}:rows"))
}

fn while_frozen(rig: &mut Rig, change: impl FnOnce(&mut Rig)) {
    rig.daemons[0].signal(Signal::SIGSTOP);
    change(rig);
    rig.daemons[0].signal(Signal::SIGCONT);
}

#[test]
fn a_small_tenant_is_served_during_another_s_burst() {
    for source in ["binlog", "outbox"] {
        let mut rig = Setup::with_source(source).build();
        rig.db.insert(7, &sheets::few());
        rig.start();
        while_frozen(&mut rig, |rig| {
            fill(rig, 8, BURST);
            rig.db.run("DELETE FROM sheet_rows WHERE id = 1");
        });
        rig.fetch("/v1/wait?index=sheet&tenant=7&timeout=120", Some(&json!({})));
        assert!(row_count(&rig, 8) < BURST, "{source}");
        let [small, large] = [7, 8].map(|tenant| rig.query(tenant, &json!({})));
        assert_eq!((&small["total"], small.get("pending")), (&json!(2), None), "{source}");
        assert_eq!(large["pending"], true, "{source}");

        rig.cli("wait --tenant 8 --timeout 120");
        assert_eq!(row_count(&rig, 8), BURST);
        assert_eq!(rig.query(8, &json!({})).get("pending"), None);
        rig.cli("verify");
        assert_eq!(rig.reconciles(), 1);
    }
}

#[test]
fn a_row_that_moves_behind_a_burst_is_awaited_by_its_new_tenant_and_never_under_both() {
    for source in ["binlog", "outbox"] {
        let mut rig = Setup::with_source(source).build();
        rig.db.insert(8, &sheets::few());
        rig.start();
        while_frozen(&mut rig, |rig| {
            fill(rig, 8, BURST / 4);
            rig.db.run("UPDATE sheet_rows SET tenant_id = 7 WHERE id = 1");
        });
        rig.cli("wait --tenant 7 --timeout 120");
        let has_row = |tenant| rig.redis().get::<bool>(&format!("HEXISTS fs:{{sheet:{tenant}}}:rows 1"));
        assert_eq!([7, 8].map(has_row), [true, false], "{source}");
    }
}

#[test]
fn an_emptied_tenant_is_dropped_by_its_keys_and_can_be_filled_again_at_once() {
    for source in ["binlog", "outbox"] {
        let mut rig = Setup::with_source(source).build();
        fill(&mut rig, 8, 2000);
        fill(&mut rig, 9, 2000);
        rig.db.insert(8, &[json!("no object")]);
        rig.start();
        rig.cached(8, &json!({}));
        rig.redis().run("CONFIG RESETSTAT");
        while_frozen(&mut rig, |rig| rig.db.run("DELETE FROM sheet_rows WHERE tenant_id = 8"));
        rig.check();
        assert_eq!(
            rig.redis().info("cmdstat_hdel").split(',').next(),
            Some("calls=2"),
            "{source}: the page and the note"
        );
        assert_eq!((&rig.query(8, &json!({}))["total"], &rig.status()["odd_rows"]), (&json!(0), &json!({})));

        rig.db.run("DELETE FROM sheet_rows WHERE tenant_id = 9");
        (0..20).for_each(|_| rig.db.insert(9, &sheets::few()));
        rig.check();
        assert_eq!(rig.reconciles(), 1);
    }
}

#[test]
fn a_missing_table_stops_only_its_own_index_also_across_a_restart() {
    for source in ["binlog", "outbox"] {
        let mut rig = Setup::with_source(source).build();
        rig.add_second_index();
        rig.db.run(r#"INSERT INTO second_rows (tenant_id, details) VALUES (7, '{"a": 1}')"#);
        rig.start();
        rig.db.run("RENAME TABLE second_rows TO away");
        for _ in 0..2 {
            rig.db.insert(7, &sheets::few());
            rig.cli("wait --index sheet --timeout 60");
            rig.assert_equal();
            assert_eq!(rig.query(7, &json!({}))["state"], "live");
            until(30, || rig.exits(2, "wait --timeout 1").contains("no table `app`.`second_rows`"));
            let second = rig.fetch("/v1/indexes/second/tenants/7/query", Some(&json!({})));
            assert_eq!((&second["total"], &second["state"]), (&json!(1), &json!("stale")));
            rig.stop();
            rig.spawn("run");
        }
        rig.db.run("DELETE FROM away; RENAME TABLE away TO second_rows");
        rig.wait();
        assert_eq!(rig.redis().keys("fs:{second:7}:rows"), [""; 0]);
        assert_eq!(rig.log().matches("reconciling index=\"sheet\"").count(), 1);
    }
}

#[test]
fn a_locked_table_holds_up_only_its_own_index() {
    let mut rig = Rig::new();
    rig.add_second_index();
    rig.db.run("INSERT INTO second_rows (tenant_id, details) VALUES (7, '{}')");
    rig.start();
    let mut backup = rig.mysql.connect();
    // The rows of an XA transaction are read again once it has been committed.
    let change = "XA START 'x'; UPDATE second_rows SET tenant_id = 8; XA END 'x'; XA PREPARE 'x'; XA COMMIT 'x'";
    while_frozen(&mut rig, |_| backup.run(&format!("{change}; LOCK TABLES second_rows WRITE")));
    pause(8000);
    rig.db.insert(7, &sheets::few());
    rig.cli("wait --index sheet --timeout 20");
    let indexes = &rig.fetch("/v1/status", None)["indexes"];
    assert_eq!((&indexes[0]["state"], &indexes[1]["state"]), (&json!("live"), &json!("stale")));
    backup.run("UNLOCK TABLES");
    rig.check();
    rig.cli("verify");
}

#[test]
fn a_locked_outbox_does_not_cost_the_lease() {
    let mut rig = Setup::with_source("outbox").build();
    rig.start();
    rig.spawn("run");
    // Its triggers make this lock the outbox too.
    rig.db.run("LOCK TABLES sheet_rows WRITE; DO SLEEP(8); UNLOCK TABLES");
    rig.db.insert(7, &sheets::few());
    rig.check();
    assert_eq!(rig.log().matches("leading").count(), 1);
}

#[test]
fn a_silent_sentinel_is_passed_over() {
    let mut rig = Rig::new();
    let sentinels = [(); 2].map(|()| Redis::start_sentinel(rig.home.path(), &rig.setup.redis, rig.redis()));
    let urls = sentinels.each_ref().map(|sentinel| format!("redis://127.0.0.1:{}", sentinel.port));
    rig.config["redis"] = json!({"url": redis::url_at(1), "sentinels": urls, "master": "main"});
    rig.start();
    sentinels[0].process.signal(Signal::SIGSTOP);
    pause(7000);
    rig.db.insert(7, &sheets::few());
    rig.cli("wait --timeout 8");
    assert_eq!(rig.log().matches("leading").count(), 1);
}

#[test]
fn a_page_that_cannot_be_cached_does_not_end_replication() {
    let mut rig = Rig::new();
    rig.db.insert(7, &sheets::few());
    rig.start();
    rig.cached(7, &json!({}));
    // A page's lifetime is the one thing that rows need no right for.
    rig.redis().run("ACL SETUSER facetsync -expire");
    until(20, || {
        rig.attempt(&path(7, "query"), Some(&json!({"sort": {"field": "分"}}))).unwrap();
        rig.log().contains("cannot cache a page")
    });
    rig.db.insert(7, &sheets::few());
    rig.check();
    rig.redis().run("ACL SETUSER facetsync +expire");
    assert_eq!(rig.cached(7, &json!({}))["total"], 6);
    assert_eq!(rig.log().matches("leading").count(), 1);
}

#[test]
fn tenants_cost_a_new_leader_no_write() {
    let mut rig = Rig::new();
    fill(&mut rig, 0, 5000);
    rig.db.run("UPDATE sheet_rows SET tenant_id = id, details = '{}'");
    rig.cli("reindex");
    rig.redis().run("CONFIG RESETSTAT");
    rig.start();
    let sets = rig.redis().info("cmdstat_set");
    assert!(sets.trim_start_matches("calls=").split(',').next().unwrap().parse::<u32>().unwrap() < 500, "{sets}");
    rig.db.insert(4321, &sheets::few());
    rig.check();
}

#[test]
fn large_rows_among_small_ones_are_repaired_behind_a_composite_key() {
    let table = Setup::default().table.replace("KEY (tenant_id)", "KEY (tenant_id, import_id)");
    let mut rig = Setup { table, ..Setup::default() }.build();
    let mut rng = Rng::with_seed(41);
    (0..30).for_each(|tenant| rig.db.insert(tenant, &sheets::rows(100, &mut rng)));
    rig.cli("reindex");
    // Far more than one read may hold, right after reads that were sized for small rows.
    for command in ["reindex", "reindex --tenant 1"] {
        rig.db.run("SET sql_log_bin = 0");
        rig.db.insert(1, &vec![json!({"a": "x".repeat(300_000)}); 40]);
        rig.cli(command);
        rig.assert_equal();
    }
}

#[test]
fn changes_that_were_queued_before_a_statement_do_not_outlast_its_repair() {
    let mut rig = Rig::new();
    rig.start();
    while_frozen(&mut rig, |rig| {
        fill(rig, 8, BURST / 2);
        rig.db.run("TRUNCATE sheet_rows");
    });
    rig.check();
}

#[test]
fn a_tenant_that_is_merged_into_another_loses_no_row() {
    for source in ["binlog", "outbox"] {
        let mut rig = Setup::with_source(source).build();
        fill(&mut rig, 8, 3000);
        rig.start();
        (0..5).for_each(|_| rig.db.run("UPDATE sheet_rows SET tenant_id = 7 WHERE tenant_id = 8 LIMIT 600"));
        rig.check();
    }
}

#[test]
fn a_table_that_cannot_be_read_does_not_hold_the_checkpoint_back() {
    let mut rig = Rig::new();
    rig.add_second_index();
    rig.start();
    rig.db.run("SET sql_log_bin = 0; INSERT INTO second_rows (tenant_id) VALUES (7); SET sql_log_bin = 1");
    rig.db.run("XA START 'x'; UPDATE second_rows SET tenant_id = 8; XA END 'x'; XA PREPARE 'x'");
    rig.wait();
    while_frozen(&mut rig, |rig| rig.db.run("XA COMMIT 'x'; SET sql_log_bin = 0; RENAME TABLE second_rows TO away"));
    until(30, || rig.exits(2, "wait --index second --timeout 1").contains("cannot read `second_rows`"));
    rig.stop();
    assert_eq!(rig.db.value("SELECT expires_at FROM facetsync_leases"), "0", "it stopped with nothing left to replay");
}
