//! Exports over HTTP and by command.

use std::io::Cursor;

use calamine::{Data, Reader, Xlsx};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::model::{self, comparable};
use crate::support::proxy::Proxy;
use crate::support::redis::url_at;
use crate::support::rig::path;
use crate::support::{Rig, Setup, sheets};

fn export(rig: &Rig, format: &str, query: &Value) -> Vec<u8> {
    let response = rig.request("POST", &path(1, &format!("export?format={format}")), query.to_string().as_bytes(), &[]);
    let response = response.unwrap();
    assert_eq!(response.status(), 200, "{}", String::from_utf8_lossy(response.body()));
    assert_eq!(response.headers()["Content-Length"], response.body().len().to_string());
    assert!(response.headers().contains_key("Facetsync-State") && response.headers().contains_key("Facetsync-Pending"));
    response.into_body()
}

fn lines_of(jsonl: &[u8]) -> Vec<Value> {
    std::str::from_utf8(jsonl).unwrap().lines().map(|line| line.parse().unwrap()).collect()
}

#[test]
fn an_export_has_the_rows_of_the_model_in_its_order() {
    let mut rig = Rig::new();
    let mut rng = Rng::with_seed(81);
    rig.db.insert(1, &sheets::rows(2500, &mut rng));
    rig.start();
    let rows = rig.rows_of(1);
    for query in (0..20).map(|_| sheets::query(&mut rng)) {
        let mut all = query.clone();
        all.as_object_mut().unwrap().retain(|name, _| name != "page" && name != "offset" && name != "facets");
        all["page_size"] = rows.len().into();
        let found = comparable(lines_of(&export(&rig, "jsonl", &query)).into());
        assert_eq!(found, model::answer(&rows, &all)["rows"], "{query}");
    }
}

#[test]
fn rows_that_change_meanwhile_still_meet_the_conditions() {
    let mut rig = Rig::new();
    rig.db.insert(1, &sheets::rows(8000, &mut Rng::with_seed(82)));
    rig.start();
    let query = json!({"scope": {"half": true}});
    let before = rig.rows_of(1);
    let exports = rig.churning(83, |rig| Vec::from_iter((0..15).map(|_| lines_of(&export(rig, "jsonl", &query)))));
    let after = rig.rows_of(1);
    let is_untouched = |row: &&model::Row| after.iter().any(|other| other.id == row.id && other.details == row.details);
    let untouched: Vec<_> = model::matching(&before, &query, None).into_iter().filter(is_untouched).take(200).collect();
    for lines in exports {
        assert!(lines.iter().all(|line| line["details"]["half"] == true));
        assert!(untouched.iter().all(|row| lines.iter().filter(|line| line["id"] == row.id).count() == 1));
    }
}

fn odd_cells() -> Rig {
    let table = "CREATE TABLE sheet_rows (id INT AUTO_INCREMENT PRIMARY KEY, tenant_id INT, details MEDIUMTEXT)".into();
    let index = json!({"unindexed_fields": ["note"], "exclude_fields": ["secret"]});
    let mut rig = Setup { table, index, ..Setup::default() }.build();
    rig.db.insert(1, &[json!({"10": "=1+1", "2": "007", "=h": null, "note": " a,\"b\"\nc", "secret": 1})]);
    rig.db.run(r#"INSERT INTO sheet_rows VALUES (2, 1, '{"2": 89860000000000000011, "10": "-¥1,234.50", "o": {"k": [1, "x"]}}')"#);
    rig.db.insert(1, &[json!({"left out": 1})]);
    rig.start();
    rig
}

fn first_two() -> Value {
    json!({"id": [1, 2], "sort": {"descending": false}})
}

#[test]
fn csv_keeps_every_cell_and_has_no_formula() {
    let rig = odd_cells();
    let expected = "\u{FEFF}2,10,'=h,note,o.k\r\n007,'=1+1,,\" a,\"\"b\"\"\nc\",\r\n89860000000000000011,\"-¥1,234.50\",,,\"1, x\"\r\n";
    assert_eq!(String::from_utf8(export(&rig, "csv", &first_two())).unwrap(), expected);
    assert_eq!(
        export(&rig, "csv", &json!({"id": 2, "fields": ["o", "2"]})),
        "\u{FEFF}o.k,2\r\n\"1, x\",89860000000000000011\r\n".as_bytes()
    );
    assert_eq!(export(&rig, "csv", &json!({"id": 9})), "\u{FEFF}".as_bytes());

    assert!(rig.cli(&format!("export --tenant 1 --output out.CSV {}", first_two())).starts_with("Wrote 2 row(s)"));
    assert_eq!(std::fs::read_to_string(rig.home.path().join("out.CSV")).unwrap(), expected);
    assert_eq!(rig.cli(&format!("export --tenant 1 --output - --format csv {}", first_two())), expected);
    assert!(rig.exits(2, "export --tenant 1 --output out.txt").contains("--format"));
    assert!(rig.exits(2, "export --tenant 1 --output . --format csv").contains("not a plain file"));
}

#[test]
fn unindexed_values_do_not_count_against_a_row() {
    let mut rig = odd_cells();
    rig.db.insert(1, &[json!({"k": "kept", "note": vec![1; 100_001]})]);
    rig.wait();
    assert_eq!(export(&rig, "csv", &json!({"q": "kept", "fields": ["k"]})), "\u{FEFF}k\r\nkept\r\n".as_bytes());
}

#[test]
fn xlsx_has_numbers_only_where_nothing_is_lost() {
    let mut rig = odd_cells();
    let mut workbook = Xlsx::new(Cursor::new(export(&rig, "xlsx", &first_two()))).unwrap();
    let sheet = workbook.worksheet_range_at(0).unwrap().unwrap();
    let text = |text: &str| Data::String(text.into());
    let expected = [
        ["2", "10", "=h", "note", "o.k"].map(text),
        [text("007"), text("=1+1"), Data::Empty, text(" a,\"b\"\nc"), Data::Empty],
        [text("89860000000000000011"), Data::Float(-1234.5), Data::Empty, Data::Empty, text("1, x")],
    ];
    assert_eq!(Vec::from_iter(sheet.rows()), expected);
    assert!(workbook.worksheet_formula("Sheet1").unwrap().is_empty());
    assert!(Xlsx::new(Cursor::new(export(&rig, "xlsx", &json!({"id": 9})))).is_ok());

    rig.db.insert(1, &[json!({"note": "a".repeat(32_768)})]);
    rig.wait();
    let (status, reply) = rig.attempt(&path(1, "export?format=xlsx"), Some(&json!({}))).unwrap();
    assert!(status == 422 && reply["error"]["message"].as_str().unwrap().contains("under \"note\""), "{reply}");
}

#[test]
fn an_export_that_fails_midway_leaves_no_file_and_gets_no_200() {
    let mut rig = Rig::new();
    rig.db.insert(1, &vec![json!({"k": 1}); 3000]);
    rig.cli("reindex");
    let proxy = Proxy::to(rig.redis().port);
    rig.config["redis"]["url"] = url_at(proxy.port).into();
    rig.spawn("serve");
    let earlier = rig.file("out.jsonl", "earlier");
    // Only the fetch of the last chunk names these two ids in a row.
    proxy.refuse(Some("$2\r\n10\r\n$1\r\n9\r\n"));

    assert_eq!(rig.attempt(&path(1, "export?format=jsonl"), Some(&json!({}))).unwrap().0, 503);
    rig.exits(2, "export --tenant 1 --output out.jsonl");
    assert_eq!(std::fs::read_to_string(earlier).unwrap(), "earlier");
    let mut files = std::fs::read_dir(rig.home.path()).unwrap();
    assert!(files.all(|file| file.unwrap().path().extension().is_none_or(|extension| extension != "partial")));

    proxy.refuse(None);
    assert_eq!(lines_of(&export(&rig, "jsonl", &json!({}))).len(), 3000);
    // Rows that vanish without a commit have been lost, not deleted.
    rig.redis().run("HDEL fs:{sheet:1}:rows 5");
    assert_eq!(rig.attempt(&path(1, "export"), Some(&json!({}))).unwrap().0, 503);
}
