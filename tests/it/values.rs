//! What values read as, through every interface.

use serde_json::{Value, json};

use crate::support::model::ids;
use crate::support::rig::{TABLE, path};
use crate::support::{Rig, Setup, until};

fn listed(facet: &Value) -> Vec<&str> {
    facet["values"].as_array().unwrap().iter().map(|entry| entry["value"].as_str().unwrap()).collect()
}

#[test]
fn an_order_book_gets_the_same_right_rows_by_every_way_in() {
    let mut rig = Rig::new();
    let orders = [
        ("¥999.83", "2024-03-31 17:45", "10班", "340102200001010001"),
        ("¥12,000.00", "2024/4/1", "2班", "340102200001010002"),
        ("(20.00)", "2024年3月1日", "1班", "340102200001010003"),
        ("1.3万", "待定", "Ａ2", "340102200001010004"),
    ];
    rig.db.insert(
        7,
        &orders.map(|(amount, day, class, card)| json!({"金额": amount, "日期": day, "班级": class, "证件": card})),
    );
    rig.start();
    let leader = rig.config["http"].clone();
    rig.spawn("serve");
    let reader = rig.config["http"].clone();

    for (query, expected) in [
        (json!({"filter": {"金额": {"gte": 10000}}}), &["4", "2"][..]),
        (json!({"sort": {"field": "金额", "descending": true}}), &["4", "2", "1", "3"]),
        (json!({"filter": {"日期": {"gte": "2024-03-01", "lte": "2024-03-31"}}}), &["3", "1"]),
        (json!({"filter": {"证件": {"gt": 340102200001010002u64}}}), &["4", "3"]),
        (json!({"sort": {"field": "班级"}}), &["3", "2", "1", "4"]),
        (json!({"filter": {"班级": {"contains": "a"}}}), &["4"]),
    ] {
        for process in [&reader, &leader] {
            rig.config["http"] = process.clone();
            assert_eq!(ids(&rig.query(7, &query)), expected, "{query}");
        }
        assert_eq!(ids(&rig.cached(7, &query)), expected, "{query}");
        assert_eq!(rig.page_script(7, &query, 20).1, expected, "{query}");
        let printed = serde_json::from_str(&rig.cli(&format!("query --tenant 7 --json {query}"))).unwrap();
        assert_eq!(ids(&printed), expected, "{query}");
    }

    let options = rig.fetch(&path(7, "options?field=%E6%97%A5%E6%9C%9F&limit=0"), None);
    let days = json!({"name": "日期", "distinct": 4, "blank": 0, "kind": "date", "min": "2024年3月1日", "max": "2024/4/1", "values": []});
    assert_eq!(options, json!({"state": "live", "fields": [days]}));
}

#[test]
fn the_leaders_locale_and_time_zone_hold_in_every_process() {
    let mut rig = Rig::new();
    rig.db.insert(7, &[json!({"k": "ä", "at": "2024-03-31T17:00Z"}), json!({"k": "z", "at": "2024-03-31 23:00"})]);
    rig.start();
    rig.spawn("serve");
    let reader = rig.config["http"].clone();
    let by_letter = json!({"sort": {"field": "k"}});
    let in_march = json!({"filter": {"at": {"lte": "2024-03"}}});
    assert_eq!(ids(&rig.cached(7, &by_letter)), ["1", "2"]);
    assert_eq!(ids(&rig.cached(7, &in_march)), ["2", "1"]);

    rig.daemons.swap(0, 1);
    rig.stop();
    rig.config["index"][0]["locale"] = "sv".into();
    rig.config["index"][0]["timezone"] = "Asia/Shanghai".into();
    rig.start();
    rig.config["http"] = reader;
    for (query, expected) in [(by_letter, &["2", "1"][..]), (in_march, &["2"])] {
        assert_eq!(ids(&rig.query(7, &query)), expected);
        assert_eq!(ids(&rig.cached(7, &query)), expected);
    }
    assert_eq!(rig.reconciles(), 1);
}

#[test]
fn a_text_column_keeps_long_integers_and_survives_half_a_surrogate_pair() {
    for source in ["binlog", "outbox"] {
        let mut rig = Setup { table: TABLE.replace("JSON", "LONGTEXT"), ..Setup::with_source(source) }.build();
        rig.start();
        rig.db.run(
            r#"INSERT INTO sheet_rows (tenant_id, details) VALUES
            (7, '{"sim": 89860000000000000011, "note": "cut \\ud83d"}'), (7, '{"sim": 89860000000000000012}')"#,
        );
        rig.wait();
        let printed = rig.cli(r#"query --tenant 7 --json {"filter":{"sim":{"lt":89860000000000000012}}}"#);
        assert!(
            printed.contains("[{\"id\":\"1\",\"details\":{\"sim\":89860000000000000011,\"note\":\"cut \u{FFFD}\"}}]"),
            "{printed}"
        );
        assert!(rig.cli("query --tenant 7").contains("89860000000000000012"));
        assert_eq!(rig.redis().get::<Vec<String>>("SMEMBERS fs:{sheet:7}:search:sim:89860000000000000012"), ["2"]);

        rig.db.run("DELETE FROM sheet_rows");
        rig.wait();
        assert_eq!(rig.redis().keys("fs:{sheet:7}:search:*"), [""; 0]);
    }
}

#[test]
fn a_facet_keeps_chosen_values_past_its_limit() {
    let mut rig = Rig::new();
    rig.db.insert(7, &Vec::from_iter((1..=1100).map(|number| json!({"shop": format!("shop {number}")}))));
    rig.start();
    let filter = json!({"shop": ["shop 1099", "shop 1002", "shop 5", "no such shop"]});
    let reply = rig.query(7, &json!({"filter": filter, "facets": ["shop"]}));
    assert_eq!(listed(&reply["facets"][0])[998..], ["shop 999", "shop 1000", "shop 1002", "shop 1099"]);
    let options = rig.fetch(&path(7, "options"), Some(&json!({"filter": filter, "limit": 1})));
    assert_eq!(listed(&options["fields"][0]), ["shop 5", "shop 1002", "shop 1099"]);
}

fn with_a_member_named_like_a_column() -> Rig {
    let mut rig = Setup { index: json!({"columns": ["import_id"]}), ..Setup::default() }.build();
    rig.db.run(r#"INSERT INTO sheet_rows VALUES (1, 7, 1, '{"@import_id": 2}'), (2, 7, 2, '{}')"#);
    rig.start();
    rig
}

fn assert_only_the_column_counts(rig: &Rig) {
    assert_eq!(ids(&rig.query(7, &json!({"filter": {"@import_id": 2}}))), ["2"]);
    assert_eq!(rig.redis().get::<Vec<String>>("SMEMBERS fs:{sheet:7}:search:@import_id:2"), ["2"]);
    assert_eq!(rig.query(7, &json!({"id": 1}))["rows"][0]["details"], json!({"@import_id": 2}));
}

#[test]
fn a_document_cannot_pose_as_a_column() {
    assert_only_the_column_counts(&with_a_member_named_like_a_column());
}

#[test]
fn an_index_of_release_0_1_is_read_at_once_and_mended_in_place() {
    let mut rig = with_a_member_named_like_a_column();
    rig.stop();
    // That release's description of this index, and the member that it took for the column.
    let meta_key = "fs:index:{fs:state:sheet}:meta";
    let mut meta: Value = serde_json::from_str(&rig.redis().get::<String>(&format!("GET {meta_key}"))).unwrap();
    let settings = meta["settings"].as_str().unwrap().to_owned();
    meta["settings"] = "0123456789abcdef".into();
    meta["shape"] = json!({"ids": "unsigned", "has_order_column": false, "has_columns": true, "fields": {"unindexed": [], "excluded": []}});
    rig.redis().run(&format!("SET {meta_key} {meta}"));
    rig.db.run(&format!(
        "UPDATE facetsync_checkpoints SET checkpoint = REPLACE(checkpoint, '{settings}', '0123456789abcdef')"
    ));
    rig.redis().run("SADD fs:{sheet:7}:search:@import_id:2 1");

    rig.spawn("serve");
    assert_eq!(rig.query(7, &json!({}))["total"], 2);
    let reader = rig.config["http"].clone();
    rig.spawn("run");
    rig.config["http"] = reader;
    until(60, || {
        assert_eq!(rig.query(7, &json!({"sort": {"field": "@import_id"}}))["total"], 2);
        rig.log().matches("reconciled").count() == 2
    });
    rig.wait();
    assert_only_the_column_counts(&rig);
}
