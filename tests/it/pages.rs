//! The life of cached pages.

use fastrand::Rng;
use serde_json::json;

use crate::support::model::{assert_answers, ids};
use crate::support::proxy::Proxy;
use crate::support::{Rig, pause, redis, sheets, until};

#[test]
fn a_cached_page_is_one_round_trip() {
    let mut rig = Rig::new();
    rig.db.insert(7, &sheets::few());
    rig.start();
    let proxy = Proxy::to(rig.redis().port);
    rig.config["redis"]["url"] = redis::url_at(proxy.port).into();
    rig.spawn("serve");
    let query = json!({"filter": {"省份": "安徽"}});
    rig.cached(7, &query);

    let before = proxy.requests();
    assert_eq!(ids(&rig.query(7, &query)), ["2", "1"]);
    assert_eq!(proxy.requests() - before, 1);
}

#[test]
fn the_worker_edits_a_page_in_place_and_spellings_share_it() {
    let mut rig = Rig::new();
    rig.db.insert(7, &sheets::few());
    rig.start();
    let query = json!({"filter": {"分": {"gte": 80}}, "sort": {"field": "分"}, "page_size": 2});
    rig.cached(7, &query);
    for (change, expected) in [
        (r#"INSERT INTO sheet_rows (tenant_id, details) VALUES (7, '{"分": 80.5}')"#, ["2", "3"]),
        (r#"UPDATE sheet_rows SET details = '{"分": 99}' WHERE id = 2"#, ["3", "4"]),
        ("DELETE FROM sheet_rows WHERE id = 3", ["4", "1"]),
    ] {
        rig.db.run(change);
        rig.wait();
        let reply = rig.query(7, &query);
        assert_eq!((ids(&reply), &reply["cached"]), (expected.to_vec(), &json!(true)), "{change}");
    }
    let respelled = json!({"sort": {"descending": "0", "field": " 分"}, "filter": {"分": {"gte": "80.0"}, "省份": ""}, "page": "2"});
    assert_eq!(rig.query(7, &respelled)["cached"], true);
    assert_eq!(rig.redis().keys("fs:{sheet:7}:page:*").len(), 1);
}

#[test]
fn thinned_and_short_blocks_are_rebuilt_and_swollen_ones_trimmed() {
    let mut rig = Rig::new();
    rig.db.insert(7, &vec![json!({"k": "v"}); 11_000]);
    rig.start();
    let page = |page: u32| json!({"filter": {"k": "v"}, "page": page});
    rig.cached(7, &page(1));
    rig.db.insert(7, &vec![json!({"k": "v"}); 500]);
    rig.wait();
    assert!(
        (200..=250).contains(&rig.redis().get::<u32>(&format!("ZCARD {}", rig.redis().keys("fs:{sheet:7}:page:*")[0])))
    );

    rig.db.run("DELETE FROM sheet_rows WHERE id > 11000 AND id % 100 <> 0");
    rig.wait();
    let rows = rig.rows_of(7);
    for number in [1, 30, 500] {
        assert_answers(&rows, &page(number), &rig.query(7, &page(number)));
        assert_answers(&rows, &page(number), &rig.cached(7, &page(number)));
    }
    assert_answers(&rows, &page(501), &rig.query(7, &page(501)));
    assert_eq!(rig.query(7, &page(501))["cached"], false);
}

#[test]
fn hits_renew_a_page_and_an_idle_one_leaves_nothing() {
    let mut rig = Rig::new();
    rig.config["pages"] = json!({"ttl_seconds": 3});
    rig.db.insert(7, &sheets::few());
    rig.start();
    let queries = [json!({}), json!({"filter": {"省份": "云南"}})];
    queries.iter().for_each(|query| drop(rig.cached(7, query)));
    for _ in 0..8 {
        pause(500);
        assert!(queries.iter().all(|query| rig.query(7, query)["cached"] == true));
    }
    rig.db.run("DELETE FROM sheet_rows");
    until(20, || rig.redis().keys("fs:{sheet:7}:*") == ["fs:{sheet:7}:stamp"]);
}

#[test]
fn a_flood_of_queries_is_capped_and_the_stream_goes_on() {
    let mut rig = Rig::new();
    rig.config["pages"] = json!({"max_queries": 20, "memory_mib": 1});
    rig.db.insert(1, &sheets::rows(1000, &mut Rng::with_seed(16)));
    rig.start();
    rig.churning(17, |rig| {
        for number in 0..400 {
            rig.query(1, &json!({"filter": {"name": {"not": number}}}));
            rig.query(format!("nobody-{number}"), &json!({}));
        }
    });
    rig.check();
    assert!((1..=20).contains(&rig.redis().keys("fs:{sheet:1}:page:*").len()));
    until(10, || rig.redis().keys("*nobody*").is_empty());
}

#[test]
fn a_query_that_outgrows_the_memory_budget_is_still_cached() {
    let mut rig = Rig::new();
    rig.config["pages"] = json!({"memory_mib": 0});
    rig.db.insert(7, &sheets::few());
    rig.start();
    assert_eq!(rig.cached(7, &json!({"filter": {"分": {"not": 80}}}))["total"], 1);
}

#[test]
fn a_bulk_change_drops_the_blocks_that_it_cannot_afford_to_edit() {
    let mut rig = Rig::new();
    rig.db.insert(7, &sheets::few());
    rig.start();
    let queries: Vec<_> = (0..120).map(|number| json!({"filter": {"k": {"not": number}}})).collect();
    queries.iter().for_each(|query| drop(rig.cached(7, query)));
    rig.db.insert(7, &vec![json!({"k": 1}); 3000]);
    rig.wait();
    assert!(rig.redis().keys("fs:{sheet:7}:page:*").len() < queries.len());
    let rows = rig.rows_of(7);
    queries.iter().for_each(|query| assert_answers(&rows, query, &rig.query(7, query)));
}
