//! Tables without JSON, keys of several columns, and the types of columns.

use fastrand::Rng;
use mysql::prelude::Queryable;
use serde_json::{Value, json};

use crate::support::model::ids;
use crate::support::mysql::quote;
use crate::support::types::Columns;
use crate::support::{Rig, Setup, setting};

/// The same random changes on one table or on several, between which rows then move.
fn random_changes(source: &'static str, flavor: &str, tables: &[&str]) {
    let (columns, mut rng) = (Columns::of(flavor), Rng::with_seed(14));
    let key = "tenant_id INT, order_id INT, line VARCHAR(9) COLLATE utf8mb4_bin";
    let create = |name| {
        format!("CREATE TABLE {name} ({key}, {}, PRIMARY KEY (tenant_id, order_id, line))", columns.definitions())
    };
    let id = "CONCAT(order_id, ':', REPLACE(REPLACE(line, '%', '%25'), ':', '%3A'))";
    let select = |name| format!("SELECT {id}, tenant_id, 0, {} FROM {name}", columns.document());
    let mut rig = Setup {
        source,
        table: tables.iter().map(create).collect::<Vec<_>>().join("; "),
        select: tables.iter().map(select).collect::<Vec<_>>().join(" UNION ALL ").leak(),
        index: json!({
            "table": if tables.len() > 1 { "part_*" } else { tables[0] },
            "json_column": false, "id_column": ["order_id", "line"], "columns": ["c*"], "timezone": "Asia/Shanghai",
        }),
        ..Setup::on(flavor, &[])
    }
    .build();

    let mut change = |rig: &mut Rig| {
        let (tenant, order, line) =
            (rng.u8(1..4), rng.u8(..12), quote(rng.choice(["a", "A", "a:b", "安%3A"]).unwrap()));
        let is_it = format!("tenant_id = {tenant} AND order_id = {order} AND line = {line}");
        let everywhere =
            |statement: String| tables.iter().map(|name| statement.replace("{table}", name) + ";").collect();
        let (to, from) = (rng.choice(tables).unwrap(), rng.choice(tables).unwrap());
        let delete: String = everywhere(format!("DELETE FROM {{table}} WHERE {is_it}"));
        rig.db.run(&match rng.u8(..10) {
            0..4 => format!(
                "{delete} INSERT INTO {to} VALUES ({tenant}, {order}, {line}, {})",
                columns.random_values(&mut rng)
            ),
            4 => delete,
            5 => format!("UPDATE {to} SET order_id = {} WHERE {is_it}", rng.u32(100..1 << 30)),
            6 => format!("UPDATE {to} SET tenant_id = {} WHERE {is_it}", rng.u32(100..1 << 30)),
            7 | 8 if to != from => format!(
                "INSERT INTO {to} SELECT * FROM {from} WHERE {is_it}; UPDATE {from} SET c1 = 1 WHERE {is_it}; \
                 DELETE FROM {from} WHERE {is_it}"
            ),
            _ => everywhere(format!(
                "UPDATE {{table}} SET {} WHERE order_id = {order}",
                columns.random_assignment(&mut rng)
            )),
        });
    };
    (0..250).for_each(|_| change(&mut rig));
    rig.start();
    rig.assert_equal();
    for _ in 0..4 {
        (0..120).for_each(|_| change(&mut rig));
        rig.check();
    }
    rig.cli("verify");
    rig.redis().run("DEL fs:{sheet:2}:rows");
    rig.cli("reindex --tenant 2");
    rig.assert_equal();
    assert_eq!((rig.reconciles(), rig.status()["odd_rows"].take()), (2, json!({})));
}

#[test]
fn random_changes_of_every_type_under_a_composite_key() {
    for source in ["binlog", "outbox"] {
        random_changes(source, &setting("TEST_MYSQL", "mysql-8.4"), &["sheet_rows"]);
    }
}

#[test]
fn random_changes_of_every_type_across_a_pattern() {
    for source in ["binlog", "outbox"] {
        random_changes(source, &setting("TEST_MYSQL", "mysql-8.4"), &["part_0", "part_1", "part_2"]);
    }
}

#[test]
fn pinned_random_changes_of_every_type_on_other_servers() {
    for (source, flavor) in
        [("binlog", "mariadb"), ("outbox", "mariadb"), ("binlog", "mysql-5.7"), ("binlog", "mysql-9")]
    {
        random_changes(source, flavor, &["part_0", "part_1"]);
    }
}

#[track_caller]
fn assert_finds(rig: &Rig, tenant: &str, query: Value, expected: &[&str]) {
    assert_eq!(ids(&rig.query(tenant, &query)), expected, "{query}");
}

#[test]
fn conditions_are_read_by_the_columns_type() {
    const UUID: &str = "0A1B2C3D-0000-4000-8000-00000000000F";
    let table = "CREATE TABLE sheet_rows (id INT PRIMARY KEY, tenant_id BINARY(16), price DECIMAL(9, 2), paid TINYINT(1), \
        owner BINARY(16), tags SET('a', 'b'), paid_at TIMESTAMP NULL, due DATETIME, password TEXT, details JSON)";
    for (json_column, mark) in [(json!(false), ""), (json!("details"), "@")] {
        let index = json!({
            "json_column": json_column, "columns": ["*"], "exclude_fields": ["password"],
            "order_column": "due", "timezone": "Asia/Shanghai",
        });
        let mut rig = Setup { table: table.into(), index, ..Setup::default() }.build();
        let uuid = format!("X'{}'", UUID.replace('-', ""));
        rig.start();
        rig.db.run(&format!(
            r#"INSERT INTO sheet_rows VALUES
            (1, {uuid}, 12.50, 1, {uuid}, 'a,b', '2024-02-29 18:00:00', '1970-01-01 08:01:00', 'hunter2', '{{"@price": 7}}'),
            (2, {uuid}, 7, 0, NULL, 'b', '2024-02-29 15:59:59', NULL, 'hunter2', '{{}}')"#
        ));
        rig.cli(&format!("wait --tenant {UUID}"));
        for (field, condition, expected) in [
            ("price", json!("12.50"), ["1"]),
            ("price", json!("7.00"), ["2"]),
            ("price", json!({"not": "¥12.5"}), ["2"]),
            ("paid", json!(true), ["1"]),
            ("paid", json!(false), ["2"]),
            ("owner", json!(UUID), ["1"]),
            ("tags", json!("a"), ["1"]),
            ("paid_at", json!("2024-03-01"), ["1"]),
            ("paid_at", json!("2024-02-29T15:59:59Z"), ["2"]),
            ("paid_at", json!({"lte": "2024-02"}), ["2"]),
        ] {
            assert_finds(&rig, UUID, json!({"filter": {format!("{mark}{field}"): condition}}), &expected);
        }
        assert_finds(&rig, UUID, json!({"order_value": {"gte": 60, "lte": 60}}), &["1"]);
        let row = rig.query(UUID, &json!({}))["rows"][0].take();
        let shown = &row[if mark.is_empty() { "details" } else { "columns" }];
        assert_eq!((&shown["price"], &shown["paid_at"]), (&json!(12.5), &json!("2024-03-01 02:00:00")));
        assert!(!row.to_string().contains("password") && rig.redis().keys("*hunter2*").is_empty(), "{row}");
        assert!(rig.cli(&format!("explain --tenant {UUID} 1")).contains("12.5"));
    }
}

#[test]
fn composite_ids_sort_by_their_parts_and_may_hold_uuids_and_times() {
    for source in ["binlog", "outbox"] {
        let table = "CREATE TABLE sheet_rows (kind ENUM('z', 'a'), n INT, uid BINARY(16), at TIMESTAMP(1) DEFAULT NOW(1), \
            tenant_id INT, PRIMARY KEY (kind, n, uid, at))";
        let index = json!({"json_column": false, "columns": ["n"], "id_column": ["n", "uid", "at", "kind"]});
        let mut rig = Setup { table: table.into(), index, ..Setup::with_source(source) }.build();
        let row = |n: u32| format!("({}, {n}, X'{}', '2024-03-01 08:00:00.5', 7)", 1 + n % 2, "ab".repeat(16));
        let id = |n: u32| format!("{n}:{}:2024-03-01 00%3A00%3A00.5:{}", "ab".repeat(16), ["z", "a"][n as usize % 2]);
        rig.db.run(&format!(
            "SET time_zone = '+08:00'; INSERT INTO sheet_rows VALUES {}",
            Vec::from_iter((9..300).map(row)).join(",")
        ));
        rig.start();
        rig.db.run(&format!("INSERT INTO sheet_rows VALUES {}; DELETE FROM sheet_rows WHERE n = 299", row(1000)));
        rig.wait();
        assert_finds(&rig, "7", json!({"page_size": 2}), &[&id(1000), &id(298)]);
        let dashed = id(9).replace(&"ab".repeat(16), "ABABABAB-ABAB-ABAB-ABAB-ABABABABABAB");
        assert_finds(&rig, "7", json!({"id": dashed}), &[&id(9)]);
        assert_eq!((rig.status()["rows"].take(), rig.reconciles()), (json!(291), 1));
    }
}

#[test]
fn pinned_dates_that_only_a_lenient_server_stores_are_keys_like_any_other() {
    for flavor in ["mysql-8.4", "mysql-5.7", "mariadb"] {
        let table = "CREATE TABLE sheet_rows (day DATE, n INT, tenant_id INT, PRIMARY KEY (day, n))".into();
        let index = json!({"json_column": false, "columns": ["n"], "id_column": ["day", "n"]});
        let mut rig = Setup { table, index, ..Setup::on(flavor, &[]) }.build();
        let days = ["0000-00-00", "1990-00-00", "1990-02-31", "1990-05-00", "1990-05-01"];
        let rows = Vec::from_iter((0..5000).map(|n| format!("('{}', {n}, 7)", days[n % days.len()])));
        rig.db.run(&format!("SET sql_mode = 'ALLOW_INVALID_DATES'; INSERT INTO sheet_rows VALUES {}", rows.join(",")));
        rig.start();
        assert_eq!(rig.status()["rows"], 5000, "{flavor}");
        for day in days.iter().zip(0..).map(|(day, n)| format!("{day}:{n}")) {
            assert!(rig.cli(&format!("explain --tenant 7 {day}")).contains("Redis agrees"), "{flavor} {day}");
        }
    }
}

#[test]
fn a_key_that_leaves_rows_alike_is_refused() {
    let mut rig = Rig::new();
    rig.config["index"][0]["table"] = "other".into();
    for (key, is_enough) in [
        ("PRIMARY KEY (tenant_id, id)", true),
        ("UNIQUE (id, tenant_id), KEY (tenant_id)", true),
        ("PRIMARY KEY (tenant_id, id, version)", false),
        ("KEY (tenant_id, id)", false),
    ] {
        rig.db.run(&format!(
            "DROP TABLE IF EXISTS other; CREATE TABLE other (tenant_id INT, id INT NOT NULL, version INT, details JSON, {key}); \
             INSERT INTO other VALUES (7, 1, 1, '{{}}'), (8, 1, 1, '{{}}')"
        ));
        let printed = rig.exits(if is_enough { 0 } else { 2 }, "reindex");
        assert!(is_enough || printed.contains("must identify a row"), "{printed}");
        assert_eq!(rig.status()["rows"], 2);
    }
}

#[test]
fn query_only_fields_have_no_sets_and_their_pages_stay_current() {
    let mut rig = Rig::new();
    rig.db.insert(7, &[json!({"手机号": "19900001111", "k": "v"})]);
    rig.cli("reindex");
    rig.config["index"][0]["query_only_fields"] = json!(["手机*"]);
    rig.start();
    let query = json!({"filter": {"手机号": {"match": "199*"}}, "sort": {"field": "手机号"}});
    assert_eq!(ids(&rig.cached(7, &query)), ["1"]);
    rig.db.insert(7, &[json!({"手机号": "19900000000"}), json!({"手机号": "13800000000"})]);
    rig.wait();
    let reply = rig.query(7, &query);
    assert_eq!((ids(&reply), &reply["cached"]), (vec!["2", "1"], &json!(true)));
    assert_eq!(rig.redis().keys("*手机*"), [""; 0]);
    assert_eq!(rig.redis().get::<Vec<String>>("SMEMBERS fs:{sheet:7}:fields"), ["k"]);
    rig.cli("verify");
}

#[test]
fn a_new_column_joins_a_document_of_all_columns() {
    let table =
        "CREATE TABLE sheet_rows (id INT PRIMARY KEY, tenant_id INT, z INT); INSERT INTO sheet_rows VALUES (1, 7, 2)";
    let index = json!({"json_column": false, "columns": ["*"]});
    let mut rig = Setup { table: table.into(), index, ..Setup::default() }.build();
    rig.start();
    rig.db.run("ALTER TABLE sheet_rows ADD a INT AS (z * 2) VIRTUAL; INSERT INTO sheet_rows (id, tenant_id, z) VALUES (2, 7, 3)");
    rig.wait();
    assert_eq!(rig.cli("query --tenant 7 --json").matches(r#""a":"#).count(), 2);
    let fields = rig.fetch(&crate::support::rig::path(7, "options"), Some(&json!({})))["fields"].take();
    let names: Vec<_> = fields.as_array().unwrap().iter().map(|field| field["name"].as_str().unwrap()).collect();
    assert_eq!(names, ["id", "tenant_id", "z", "a"]);
    assert!(rig.exits(2, "uploads --tenant 7").contains("json_column"));
}

/// The binlog must spell every character as `SELECT` does, or read its row again. A tenant that it cannot spell would
/// cost a repair.
#[test]
fn pinned_every_character_set_reads_as_mysql_reads_it() {
    const FOLLOWED: [(&str, &str); 12] = [
        ("gbk", "安徽镕"),
        ("gb2312", "安徽"),
        ("gb18030", "安😀"),
        ("big5", "臺灣"),
        ("sjis", "東京ｱ"),
        ("eucjpms", "東京"),
        ("euckr", "서울"),
        ("cp1251", "Київ"),
        ("koi8r", "Омск"),
        ("latin2", "Łódź"),
        ("greek", "Αθήνα"),
        ("utf16le", "安😀"),
    ];
    let mut rig = Setup::on("mysql-8.4", &[]).build();
    let charsets: Vec<String> =
        rig.db.0.query("SELECT character_set_name FROM information_schema.character_sets").unwrap();
    let charsets: Vec<_> =
        charsets.into_iter().filter(|charset| !["binary", "utf32"].contains(&charset.as_str())).collect();
    for charset in &charsets {
        rig.db.run(&format!(
            "CREATE TABLE in_{charset} (id INT PRIMARY KEY, tenant_id VARCHAR(9), text TEXT) CHARSET {charset}"
        ));
    }
    rig.config["index"] = json!([{"name": "sheet", "table": "in_*", "tenant_column": "tenant_id", "json_column": false, "columns": ["text"]}]);
    rig.start();

    let characters: Vec<_> = ('!'..='\u{FFFF}').collect();
    let mut id = 0;
    for charset in &charsets {
        let tenant = FOLLOWED.iter().find(|(name, _)| name == charset).map_or("a", |(_, tenant)| tenant);
        let row = |some: &[char]| {
            id += 1;
            format!("({id}, {}, CONVERT({} USING {charset}))", quote(tenant), quote(&String::from_iter(some)))
        };
        let rows: Vec<_> = characters.chunks(256).map(row).collect();
        rig.db.run(&format!("INSERT IGNORE INTO in_{charset} VALUES {}", rows.join(",")));
    }
    rig.cli("verify");
    assert_eq!((rig.status()["rows"].take(), rig.reconciles()), (json!(id), 1));
}
