//! Statements in the binlog: each costs a repair only of the index whose cells it can change.

use mysql::prelude::Queryable;
use serde_json::json;

use crate::support::process::Signal;
use crate::support::rig::TABLE;
use crate::support::{Rig, Setup, pause, sheets, until};

fn started() -> Rig {
    let mut rig = Rig::new();
    rig.add_second_index();
    rig.start();
    rig.db.insert(7, &sheets::few());
    rig.check();
    rig
}

/// How many repairs the statement costs the first index and the second, with rows arriving right after it.
fn repairs_for(rig: &mut Rig, statement: &str) -> [usize; 2] {
    let count =
        |rig: &Rig| ["sheet", "second"].map(|name| rig.log().matches(&format!("reconciling index=\"{name}\"")).count());
    let before = count(rig);
    rig.db.run(&format!("{statement}; SET binlog_format = 'ROW'"));
    rig.db.insert(7, &sheets::few());
    rig.check();
    let after = count(rig);
    [after[0] - before[0], after[1] - before[1]]
}

#[test]
fn definitions_that_change_no_indexed_cell_cost_no_repair() {
    let mut rig = started();
    for statement in [
        "CREATE TABLE staging LIKE sheet_rows; DROP TABLE staging",
        "CREATE TABLE audit_log (id INT, sheet_rows TEXT COMMENT 'of sheet_rows')",
        "ALTER TABLE audit_log DROP sheet_rows",
        "CREATE TABLE IF NOT EXISTS sheet_rows (id INT)",
        "ALTER TABLE sheet_rows ADD INDEX by_import (import_id)",
        "DROP INDEX by_import ON sheet_rows",
        "ALTER TABLE sheet_rows ADD COLUMN note TEXT",
        "ALTER TABLE sheet_rows ADD COLUMN early INT DEFAULT 666 AFTER id",
        "ALTER TABLE sheet_rows MODIFY import_id BIGINT, DROP early",
        "OPTIMIZE TABLE sheet_rows",
    ] {
        assert_eq!(repairs_for(&mut rig, statement), [0, 0], "{statement}");
    }
    rig.stop();
    rig.db.run("ALTER TABLE sheet_rows ADD COLUMN late INT");
    rig.db.insert(7, &sheets::few());
    rig.start();
    rig.assert_equal();
    assert_eq!(rig.reconciles(), 2);
}

#[test]
fn definitions_that_change_cells_repair_their_own_index() {
    let mut rig = started();
    for statement in [
        "ALTER TABLE sheet_rows DROP details, ADD details JSON",
        "ALTER TABLE sheet_rows MODIFY tenant_id BIGINT NOT NULL",
        "TRUNCATE sheet_rows",
    ] {
        assert_eq!(repairs_for(&mut rig, statement), [1, 0], "{statement}");
    }
    assert_eq!(rig.log().matches("leading").count(), 1);
}

#[test]
fn rows_between_two_moves_of_a_column_are_not_lost() {
    let mut rig = started();
    let insert = "INSERT INTO sheet_rows (tenant_id, details) VALUES (7, '{}')";
    rig.daemons[0].signal(Signal::SIGSTOP);
    rig.db.run(&format!(
        "ALTER TABLE sheet_rows ADD early INT DEFAULT 666 AFTER id; {insert}; ALTER TABLE sheet_rows DROP early"
    ));
    rig.daemons[0].signal(Signal::SIGCONT);
    rig.check();
    assert_eq!(rig.redis().keys("*:666}*"), [""; 0]);
}

#[test]
fn a_logged_statement_repairs_only_what_it_can_reach() {
    let mut rig = started();
    rig.db.run(
        "CREATE TABLE other (n INT); CREATE TABLE tripwire (n INT); CREATE VIEW facade AS SELECT * FROM sheet_rows; \
         CREATE TRIGGER trips AFTER INSERT ON tripwire FOR EACH ROW UPDATE sheet_rows SET tenant_id = tenant_id + 1",
    );
    for (statement, repairs) in [
        ("INSERT INTO other SELECT id FROM sheet_rows", [0, 0]),
        ("UPDATE other SET n = n + 1", [0, 0]),
        ("UPDATE sheet_rows SET tenant_id = 8", [1, 0]),
        ("INSERT INTO tripwire VALUES (1)", [1, 1]),
        ("DELETE FROM facade WHERE id = 1", [1, 1]),
    ] {
        assert_eq!(
            repairs_for(&mut rig, &format!("SET binlog_format = 'STATEMENT'; {statement}")),
            repairs,
            "{statement}"
        );
    }
}

#[test]
fn a_schema_named_like_the_worker_s_tables_is_not_taken_for_them() {
    let mut rig = Rig::new();
    rig.db.run(&format!(
        "CREATE DATABASE facetsync_prod; GRANT ALL ON facetsync_prod.* TO app; USE facetsync_prod; {TABLE}"
    ));
    let port = rig.mysql.port;
    rig.config["mysql"]["url"] =
        rig.mysql.url().replace(&format!("{port}/app"), &format!("{port}/facetsync_prod")).into();
    rig.cli("migrate");
    rig.db.insert(7, &sheets::few());
    rig.start();
    rig.db.run("SET binlog_format = 'STATEMENT'; UPDATE facetsync_prod.sheet_rows SET tenant_id = 8");
    rig.check();
}

#[test]
fn a_statement_is_read_in_its_client_s_character_set() {
    // In GBK this name's bytes are valid UTF-8 too, for other characters.
    let table = TABLE.replace("sheet_rows", "学校");
    let select = "SELECT id, tenant_id, id, details FROM 学校";
    let mut rig = Setup { table, select, index: json!({"table": "学校"}), ..Setup::default() }.build();
    rig.db.run(r#"INSERT INTO 学校 (tenant_id, details) VALUES (7, '{"a": 1}')"#);
    rig.start();
    let (name, ..) = encoding_rs::GBK.encode("学校");
    let truncate = format!("SET NAMES gbk; SET @sql = _gbk X'{}{}'", hex::encode("TRUNCATE "), hex::encode(name));
    let mut client = rig.mysql.connect();
    client.run(&truncate);
    client.0.query_drop("PREPARE statement FROM @sql").unwrap();
    client.run("EXECUTE statement");
    rig.check();
    assert_eq!(rig.reconciles(), 2);
}

#[test]
fn repairs_that_are_cancelled_in_the_middle_of_a_read_leave_no_connection_stuck() {
    let mut rig = started();
    let mut migration = rig.mysql.connect();
    migration.run("LOCK TABLES sheet_rows WRITE");
    for kind in ["BIGINT", "INT"].repeat(6) {
        let before = rig.reconciles();
        migration.run(&format!("ALTER TABLE sheet_rows MODIFY tenant_id {kind} NOT NULL"));
        until(20, || rig.reconciles() > before);
        pause(100);
    }
    migration.run("UNLOCK TABLES");
    rig.db.insert(7, &sheets::few());
    rig.cli("wait --timeout 20");
    rig.assert_equal();
    assert_eq!(rig.log().matches("leading").count(), 1);
}
