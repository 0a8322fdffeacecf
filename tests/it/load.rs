//! What one reader may cost the process, the writer and the other readers.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::json;

use crate::support::model::assert_answers;
use crate::support::rig::path;
use crate::support::{Rig, Setup, pause, sheets};

#[test]
fn slow_queries_time_out_while_probes_and_other_tenants_are_served() {
    let mut rig = Rig::new();
    rig.config["pages"] = json!({"timeout_seconds": 4});
    rig.db.insert(1, &Vec::from_iter((0..500).map(|number| json!({"remark": format!("{number:020000}")}))));
    rig.db.insert(2, &sheets::few());
    rig.start();
    // It is tried at every character, and fails only at its end.
    let slow = json!({"field": "remark", "match": format!("*00{}x*", "0?".repeat(120))});
    let (rig, slow) = (&rig, &slow);
    std::thread::scope(|scope| {
        let ask = |_| scope.spawn(move || rig.attempt(&path(1, "options"), Some(slow)).unwrap());
        let askers: Vec<_> = (0..24).map(ask).collect();
        pause(1000);
        rig.fetch("/healthz", None);
        assert_eq!(rig.query(2, &json!({"facets": ["分"]}))["total"], 3);
        assert!(askers.iter().all(|asker| !asker.is_finished()), "those two waited for a slow query");

        for (status, reply) in askers.into_iter().map(|asker| asker.join().unwrap()) {
            assert_eq!((status, reply["error"]["code"].as_str()), (504, Some("timeout")));
        }
    });
    // Their work has stopped with them, so the tenant has its permits again.
    assert_eq!(rig.query(1, &json!({"ids_only": true}))["total"], 500);
    assert_eq!(rig.log().matches("leading").count(), 1);
}

#[test]
fn idle_and_half_sent_connections_are_dropped() {
    let mut rig = Rig::new();
    rig.spawn("serve");
    let half_a_body = format!("POST {} HTTP/1.1\r\nContent-Length: 9\r\n\r\n{{", path(1, "query"));
    let open = |sent: &str| {
        let mut stream = TcpStream::connect(rig.address()).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
        stream.write_all(sent.as_bytes()).unwrap();
        stream
    };
    let streams = ["", "GET /healthz HTTP/1.1\r\nHo", "GET /healthz HTTP/1.1\r\n\r\n", &half_a_body].map(open);
    let status_before_the_end = |mut stream: TcpStream| {
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        reply.split(' ').nth(1).unwrap_or_default().to_owned()
    };
    assert_eq!(streams.map(status_before_the_end), ["", "", "200", "408"]);
}

#[test]
fn a_page_script_caller_gets_its_page_while_a_bulk_change_keeps_emptying_it() {
    const ROWS: u64 = 20_000;
    let mut rig = Rig::new();
    rig.db.insert(1, &Vec::from_iter((0..ROWS).map(|n| json!({"k": n % 7, "n": n}))));
    rig.start();
    // Each commit moves the first rows of this order to its end, for as long as the caller has no page.
    let by_n = json!({"sort": {"field": "n"}});
    let rotation =
        format!("UPDATE sheet_rows SET details = JSON_SET(details, '$.n', details->'$.n' + {ROWS}) ORDER BY id");
    let mut db = rig.mysql.connect();
    (0..3).for_each(|_| db.run(&rotation));
    let rig = &rig;
    let ((total, ids), reply) = std::thread::scope(|scope| {
        let caller = scope.spawn(|| {
            let page = rig.page_script(1, &by_n, 20);
            (page, rig.query(1, &json!({"sort": {"field": "n"}, "filter": {"k": 3}})))
        });
        while !caller.is_finished() {
            db.run(&rotation);
        }
        caller.join().unwrap()
    });

    assert_eq!(total, ROWS);
    let first: u64 = ids[0].parse().unwrap();
    assert_eq!(ids, Vec::from_iter((0..20).map(|place| (1 + (first - 1 + place) % ROWS).to_string())));
    let rows = reply["rows"].as_array().unwrap();
    assert!(rows.len() == 20 && rows.iter().all(|row| row["details"]["k"] == 3), "{reply}");
}

#[test]
fn cached_patterns_that_cost_more_than_an_import_are_dropped_and_still_answered() {
    let mut rig = Rig::new();
    rig.db.insert(1, &[json!({"remark": "word1"})]);
    rig.start();
    let patterns: Vec<_> =
        (0..40).map(|number| json!({"filter": {"remark": {"match": format!("* w w w?{number}*")}}})).collect();
    let plain = json!({"filter": {"kind": 1}});
    patterns.iter().chain([&plain]).for_each(|query| drop(rig.cached(1, query)));

    let row = |number: usize| json!({"kind": number % 2, "remark": format!("{} {number}", " w".repeat(1000))});
    rig.db.insert(1, &Vec::from_iter((0..300).map(row)));
    rig.wait();
    assert!(rig.redis().keys("fs:{sheet:1}:used:*").len() < 20);
    assert_eq!(rig.query(1, &plain)["cached"], true);
    let rows = rig.rows_of(1);
    patterns.iter().take(3).chain([&plain]).for_each(|query| assert_answers(&rows, query, &rig.query(1, query)));
}

#[test]
fn a_page_of_documents_past_the_memory_bound_is_refused_cached_or_not() {
    let mut rig = Setup { index: json!({"unindexed_fields": ["file"]}), ..Setup::default() }.build();
    for _ in 0..13 {
        rig.db
            .run("INSERT INTO sheet_rows (tenant_id, details) VALUES (1, JSON_OBJECT('file', REPEAT('x', 10 << 20)))");
    }
    rig.start();
    let refusal = |rig: &Rig| rig.attempt(&path(1, "query"), Some(&json!({}))).unwrap();
    let (status, reply) = refusal(&rig);
    assert_eq!((status, reply["error"]["code"].as_str()), (422, Some("too_costly")));
    assert_eq!(rig.cached(1, &json!({"ids_only": true}))["total"], 13);
    assert_eq!(refusal(&rig), (status, reply));
    assert_eq!(rig.query(1, &json!({"page_size": 1}))["total"], 13);
}
