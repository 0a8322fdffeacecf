//! Following rows into the public keys, and reconciling them.

use fastrand::Rng;
use serde_json::json;

use crate::support::mysql::quote;
use crate::support::rig::path;
use crate::support::{Rig, Setup, sheets, until};

fn random_changes_keep_redis_equal(source: &'static str) {
    let (mut rig, mut rng) = (Setup::with_source(source).build(), Rng::with_seed(1));
    rig.db.insert(1, &sheets::rows(1500, &mut rng));
    rig.start();
    for _ in 0..6 {
        (0..80).for_each(|_| rig.db.run(&sheets::change(&mut rng)));
        rig.db.run(&format!("UPDATE sheet_rows SET id = id + 1000000 WHERE id = {}", rng.u32(..1500)));
        rig.check();
    }
    rig.db.run("DELETE FROM sheet_rows");
    rig.check();
    assert_eq!(rig.reconciles(), 1);
}

#[test]
fn random_changes_through_the_binlog() {
    random_changes_keep_redis_equal("binlog");
}

#[test]
fn random_changes_through_the_outbox() {
    random_changes_keep_redis_equal("outbox");
}

#[test]
fn every_kind_of_value_gives_the_same_bytes_live_and_from_the_table() {
    let (mut rig, mut rng) = (Rig::new(), Rng::with_seed(2));
    rig.start();
    rig.db.insert(
        7,
        &[
            json!({"a:b": "c", "{x}": "}", "": 0}),
            json!({"a": "b:c", " 名 ": " e\u{301} ", "o": {"p": [[1], {"q": true}]}}),
        ],
    );
    rig.db.insert(7, &[json!({"n": [19, 19.0, "19", "019", -0.0, 1e20, 1e-7, u64::MAX, i64::MIN, null, "　"]})]);
    rig.db.insert(7, &[json!([1]), json!("text"), json!({}), json!({"long": "x".repeat(70_000), "n": 100_000})]);
    let doubles: Vec<_> = (0..300).map(|_| rng.f64() * 10f64.powi(rng.i32(-20..20))).collect();
    rig.db.insert(7, &[json!({"d": doubles})]);
    rig.db.run(
        "INSERT INTO sheet_rows (tenant_id, details) VALUES (7, NULL), (7, JSON_OBJECT('price', CAST(12.50 AS DECIMAL(6,2)), \
         'small', -0.05, 'day', DATE'2024-03-01', 'at', TIMESTAMP'2024-03-01 08:00:00.5', 'time', TIME'-01:02:03', \
         'bytes', CAST(REPEAT('ab', 60) AS BINARY)))",
    );
    rig.check();
    rig.cli("verify");
    assert_eq!(rig.reconciles(), 1);
}

#[test]
fn table_columns_of_every_type_read_alike_from_both_sources() {
    let columns = [
        ("TINYINT UNSIGNED", "255", "255"),
        ("MEDIUMINT", "-5", "-5"),
        ("INT(6) ZEROFILL", "42", "42"),
        ("BIGINT UNSIGNED", "18446744073709551615", "18446744073709551615"),
        ("DECIMAL(8,3)", "-0.250", "-0.25"),
        ("FLOAT", "0.1", "0.1"),
        ("DOUBLE", "1e-7", "0.0000001"),
        ("BIT(9)", "257", "257"),
        ("CHAR(5) CHARSET latin1", "'é€'", "é€"),
        ("BINARY(3)", "X'0A00'", "0a0000"),
        ("ENUM('x','y,z')", "'y,z'", "y,z"),
        ("DATE", "'2024-03-01'", "2024-03-01"),
        ("DATETIME(3)", "'2024-03-01 08:00:00.250'", "2024-03-01 08:00:00.25"),
        ("TIMESTAMP(6) NULL", "'2024-03-01 08:00:10'", "2024-03-01 08:00:10"),
        ("TIME(2)", "'100:02:03.5'", "100:02:03.50"),
        ("VARCHAR(5) CHARSET gbk", "'安徽'", "安徽"),
        ("SET('a','b')", "'b'", "b"),
        ("YEAR", "2024", "2024"),
    ];
    let names: Vec<_> = (0..columns.len()).map(|place| format!("c{place}")).collect();
    let definitions: Vec<_> = names.iter().zip(columns).map(|(name, column)| format!("{name} {}", column.0)).collect();
    let table = format!(
        "CREATE TABLE sheet_rows (id INT PRIMARY KEY, tenant_id INT, details JSON, {})",
        definitions.join(", ")
    );
    let mut rig = Setup { table, index: json!({"columns": names}), ..Setup::default() }.build();
    rig.start();
    for (id, (_, literal, _)) in columns.iter().enumerate() {
        rig.db.run(&format!("INSERT INTO sheet_rows (id, tenant_id, c{id}) VALUES ({id}, 7, {literal})"));
    }
    rig.wait();
    for (id, (kind, _, expected)) in columns.iter().enumerate() {
        assert_eq!(
            rig.redis().get::<Vec<String>>(&format!("SMEMBERS fs:{{sheet:7}}:option:@c{id}")),
            [*expected],
            "{kind}"
        );
    }
    rig.cli("verify");
}

#[test]
fn binary_ids_text_tenants_times_and_soft_deletes() {
    for source in ["binlog", "outbox"] {
        let mut rig = Setup {
            table: "CREATE TABLE sheet_rows (tenant_id VARCHAR(20) NOT NULL, uid BINARY(2) PRIMARY KEY, body LONGTEXT, \
                created_at DATETIME(3) NULL, deleted_at TIMESTAMP NULL)"
                .into(),
            select: "SELECT LOWER(HEX(uid)), tenant_id, IFNULL(UNIX_TIMESTAMP(created_at), 0), body FROM sheet_rows WHERE deleted_at IS NULL",
            index: json!({"id_column": "uid", "json_column": "body", "order_column": "created_at", "soft_delete_column": "deleted_at"}),
            ..Setup::with_source(source)
        }
        .build();
        rig.start();
        rig.db.run(
            r#"INSERT INTO sheet_rows VALUES ('acme', X'AB00', '{"a": 1, "a": 2}', '2024-03-01 08:00:00.250', NULL),
            ('ACME', X'0001', '{"a": 3}', NULL, NULL), ('a:{c}%', X'FFFF', 'not json', '2024-01-01', NULL)"#,
        );
        rig.check();
        rig.db.run("UPDATE sheet_rows SET deleted_at = NOW() WHERE uid = X'AB00'; UPDATE sheet_rows SET tenant_id = 'Acme' WHERE uid = X'0001'");
        rig.check();
        rig.db.run("UPDATE sheet_rows SET deleted_at = NULL, created_at = '2025-01-01'");
        rig.cli("reindex --tenant acme");
        rig.check();
    }
}

#[test]
fn odd_rows_are_named_and_never_stop_the_stream() {
    let table = "CREATE TABLE sheet_rows (id INT PRIMARY KEY, tenant_id INT NULL, details LONGTEXT)".into();
    let select = "SELECT id, tenant_id, id, details FROM sheet_rows WHERE tenant_id IS NOT NULL AND id NOT IN (2, 3)";
    let mut rig = Setup { table, select, ..Setup::default() }.build();
    rig.start();
    let widest: serde_json::Value = (0..16_384).map(|column| (format!("c{column}"), column)).collect();
    let rows = [
        ("NULL", "{}".into()),
        ("7", format!("{}1{}", r#"{"a":"#.repeat(500), "}".repeat(500))),
        ("7", json!({"many": (0..100_001).collect::<Vec<_>>()}).to_string()),
        ("7", "[1]".into()),
        ("7", widest.to_string()),
    ];
    for (id, (tenant, document)) in (1..).zip(rows) {
        rig.db.run(&format!("INSERT INTO sheet_rows VALUES ({id}, {tenant}, {})", quote(&document)));
    }
    rig.check();
    let status = rig.status();
    let ids = |reason: &str| status["odd_rows"][reason]["ids"].clone();
    assert_eq!((&status["rows"], &status["skipped_rows"]), (&json!(2), &json!(3)));
    assert_eq!(
        json!(["null_tenant", "too_deep", "too_many_values", "not_an_object"].map(ids)),
        json!([["1"], ["2"], ["3"], ["4"]])
    );

    rig.db.run("DELETE FROM sheet_rows WHERE id > 1; UPDATE sheet_rows SET tenant_id = 7");
    rig.check();
    assert_eq!(rig.status()["odd_rows"], json!({}));
}

#[test]
fn several_indexes_share_a_stream_and_follow_their_settings() {
    let mut rig = Rig::new();
    let flat = json!({"name": "flat", "table": "sheet_rows", "single_tenant": true});
    rig.config["index"].as_array_mut().unwrap().push(flat);
    rig.start();
    rig.db.insert(7, &sheets::few());
    rig.check();
    let mut rows = rig.rows();
    rows.iter_mut().for_each(|row| row.tenant = "default".into());
    rig.compare("flat", &rows).unwrap();

    rig.stop();
    rig.config["index"][1]["exclude_fields"] = json!(["省*"]);
    rig.config["index"][1]["unindexed_fields"] = json!(["分"]);
    rig.start();
    for row in &mut rows {
        row.details.as_object_mut().unwrap().remove("省份");
        row.fields.clear();
    }
    rig.compare("flat", &rows).unwrap();
    rig.assert_equal();
    assert!(rig.exits(2, "query --index flat --tenant default --where 分=80").contains("cannot be searched"));
}

#[test]
fn verify_names_each_kind_of_damage_and_reindex_repairs_it() {
    let mut rig = Rig::new();
    rig.db.insert(7, &sheets::few());
    rig.db.insert(8, &sheets::few());
    rig.cli("reindex");
    for (damage, named) in [
        ("SREM fs:{sheet:7}:search:省份:安徽 1", "row \"1\": missing from"),
        ("SADD fs:{sheet:7}:search:省份:湖北 99", "row \"99\": should not be in"),
        ("SADD fs:{sheet:7}:option:省份 云南", "no row has it"),
        ("SREM fs:{sheet:7}:option:分 80", "\"80\" is missing from"),
        ("SADD fs:{sheet:7}:fields ghost", "has no values"),
        ("DEL fs:{sheet:7}:fields", "is missing from"),
        ("HSET fs:{sheet:7}:rows 2 {\"省份\":\"云南\"}", "differs in"),
        ("ZADD fs:{sheet:7}:all 5 3 1 77", "differs in"),
        ("SET fs:{sheet:7}:search:分:80 text", "missing from"),
        ("SET fs:{sheet:7}:rows text", "missing from"),
    ] {
        rig.redis().run(damage);
        let report = rig.exits(1, "verify");
        assert!(report.contains(named), "{damage}: {report}");
        rig.cli("verify --tenant 8");
        rig.cli("reindex --tenant 7");
        rig.assert_equal();
    }
    rig.cli("verify");
}

#[test]
fn building_verifying_and_reindexing_under_live_writes() {
    let mut rig = Rig::new();
    rig.db.insert(1, &sheets::rows(12_000, &mut Rng::with_seed(3)));
    rig.churning(4, |rig| {
        rig.cli("reindex");
        rig.start();
        rig.cli("verify");
        rig.redis().run("DEL fs:{sheet:1}:search:half:true");
        rig.cli("reindex");
        rig.cli("verify --tenant 1");
    });
    rig.check();
}

#[test]
fn a_large_transaction_moves_and_purges_tenants() {
    let mut rig = Rig::new();
    rig.start();
    rig.db.run("BEGIN");
    rig.db.insert(1, &sheets::rows(10_000, &mut Rng::with_seed(5)));
    rig.db.run("UPDATE sheet_rows SET tenant_id = id % 300; COMMIT");
    rig.check();
    rig.db.run("DELETE FROM sheet_rows WHERE tenant_id <> 5");
    rig.check();
    assert_eq!(rig.redis().keys("fs:{sheet:1}*"), ["fs:{sheet:1}:stamp"]);
}

#[test]
fn a_tenant_that_its_column_cannot_hold_has_no_rows() {
    let table = "CREATE TABLE sheet_rows (id INT AUTO_INCREMENT PRIMARY KEY, \
        tenant_id VARCHAR(9) CHARSET latin1 COLLATE latin1_bin, details JSON, KEY (tenant_id))";
    let mut rig = Setup { table: table.into(), ..Setup::default() }.build();
    rig.cli("reindex");
    rig.db.run("SET sql_log_bin = 0");
    rig.db.insert("é", &sheets::few());
    rig.cli("reindex --tenant 安徽");
    rig.cli("reindex --tenant é");
    rig.assert_equal();
}

#[test]
fn a_new_tenant_column_closes_the_index_until_it_is_rebuilt() {
    let mut rig = Rig::new();
    rig.db.insert(7, &sheets::rows(5000, &mut Rng::with_seed(6)));
    rig.db.run("UPDATE sheet_rows SET import_id = 8");
    rig.cli("reindex");
    rig.config["index"][0]["tenant_column"] = "import_id".into();
    rig.spawn("run");
    until(60, || rig.status()["leader"].is_string());
    until(60, || {
        let (status, reply) = rig.attempt(&path(7, "query"), Some(&json!({}))).unwrap();
        assert!(status == 503 || reply["total"] == 0, "{reply}");
        status == 200
    });
}

#[test]
fn pinned_a_hidden_primary_key_does_not_shift_the_columns() {
    let table = "CREATE TABLE sheet_rows (id INT NOT NULL UNIQUE, tenant_id INT, details JSON)".into();
    let hidden = ["--sql-generate-invisible-primary-key=ON", "--show-gipk-in-create-table-and-information-schema=OFF"];
    let mut rig = Setup { table, ..Setup::on("mysql-8.4", &hidden) }.build();
    rig.start();
    rig.db.run(
        r#"INSERT INTO sheet_rows VALUES (50, 7, '{"a": 1}'), (60, 7, '{}'); DELETE FROM sheet_rows WHERE id = 60"#,
    );
    rig.check();
}
