//! Foreign keys change rows without row events and without firing triggers.

use crate::support::{Rig, Setup};

const TABLES: &str = "
    CREATE TABLE owners (id INT PRIMARY KEY);
    CREATE TABLE tenants (id INT PRIMARY KEY);
    CREATE TABLE imports (code VARCHAR(9) PRIMARY KEY, note INT, owner_id INT, FOREIGN KEY (owner_id) REFERENCES owners (id) ON DELETE CASCADE);
    CREATE TABLE labels (id INT PRIMARY KEY);
    CREATE TABLE sheet_rows (id INT AUTO_INCREMENT PRIMARY KEY, tenant_id INT, code VARCHAR(9), label INT, details JSON,
        FOREIGN KEY (tenant_id) REFERENCES tenants (id) ON DELETE CASCADE ON UPDATE CASCADE,
        FOREIGN KEY (code) REFERENCES imports (code) ON DELETE CASCADE ON UPDATE CASCADE,
        FOREIGN KEY (label) REFERENCES labels (id) ON DELETE SET NULL);
    INSERT INTO owners VALUES (1), (2); INSERT INTO tenants VALUES (1), (2), (3); INSERT INTO labels VALUES (1), (2);
    INSERT INTO imports VALUES ('a', 0, 1), ('e', 0, 1), ('c', 0, 2), ('d', 0, 1);
    INSERT INTO sheet_rows (tenant_id, code, label, details)
        SELECT t.id, c.code, l.id, '{\"k\": 1}' FROM tenants t, labels l,
        (SELECT 'A' code UNION ALL SELECT 'e' UNION ALL SELECT 'é' UNION ALL SELECT 'c' UNION ALL SELECT 'd') c";

fn check(rig: &mut Rig, change: &str) {
    rig.db.run(change);
    rig.wait();
    let mut rows = rig.rows();
    for row in &mut rows {
        let label = rig.db.value(&format!("SELECT IFNULL(label, '') FROM sheet_rows WHERE id = {}", row.id));
        row.fields.extend((!label.is_empty()).then(|| ("@label".into(), [label].into())));
    }
    rig.compare("sheet", &rows).unwrap_or_else(|difference| panic!("after {change}: {difference}"));
}

fn cascades_at_any_depth(source: &'static str) -> Rig {
    let index = serde_json::json!({"columns": ["label"]});
    let mut rig = Setup { table: TABLES.into(), index, ..Setup::with_source(source) }.build();
    rig.start();
    for change in [
        "DELETE FROM imports WHERE code = 'a'",
        "UPDATE imports SET note = 1",
        "UPDATE imports SET code = 'z' WHERE code = 'e'",
        "DELETE FROM imports WHERE code = 'z'",
        "DELETE FROM labels WHERE id = 1",
    ] {
        check(&mut rig, change);
    }
    assert_eq!(rig.reconciles(), 1, "a key that tells its rows needs no reconcile");
    check(&mut rig, "UPDATE tenants SET id = 9 WHERE id = 1");
    check(&mut rig, "DELETE FROM tenants WHERE id = 2");
    assert_eq!(rig.log().matches("whole=true").count(), 1);
    check(&mut rig, "DELETE FROM owners WHERE id = 2");
    rig.cli("verify");
    rig
}

#[test]
fn cascades_through_the_binlog() {
    cascades_at_any_depth("binlog");
}

#[test]
fn cascades_through_the_outbox() {
    assert_eq!(cascades_at_any_depth("outbox").reconciles(), 1);
}

#[test]
fn a_table_that_cascades_into_itself() {
    for source in ["binlog", "outbox"] {
        let table = "CREATE TABLE sheet_rows (id INT PRIMARY KEY, tenant_id INT, parent INT, details JSON, KEY (tenant_id), \
            FOREIGN KEY (parent) REFERENCES sheet_rows (id) ON DELETE CASCADE); \
            INSERT INTO sheet_rows VALUES (1, 1, NULL, '{}'), (2, 2, 1, '{}'), (3, 3, 2, '{}'), (4, 1, NULL, '{}')";
        let mut rig = Setup { table: table.into(), ..Setup::with_source(source) }.build();
        rig.start();
        rig.db.run("DELETE FROM sheet_rows WHERE id = 1");
        rig.check();
        assert!(rig.cli("doctor").contains("costs a reconcile"));
    }
}

#[test]
fn cascades_that_change_ids_revive_rows_or_reach_skipped_ones() {
    for source in ["binlog", "outbox"] {
        let table = "CREATE TABLE owners (id INT PRIMARY KEY); CREATE TABLE bins (id INT PRIMARY KEY); \
            CREATE TABLE sheet_rows (id INT PRIMARY KEY, tenant_id INT, bin INT, details JSON, \
            FOREIGN KEY (id) REFERENCES owners (id) ON DELETE CASCADE ON UPDATE CASCADE, \
            FOREIGN KEY (bin) REFERENCES bins (id) ON DELETE SET NULL); \
            INSERT INTO owners VALUES (1), (2), (3); INSERT INTO bins VALUES (1); \
            INSERT INTO sheet_rows VALUES (1, 7, NULL, '{}'), (2, 7, 1, '{}'), (3, NULL, NULL, '{}')";
        let select = "SELECT id, tenant_id, id, details FROM sheet_rows WHERE bin IS NULL AND tenant_id IS NOT NULL";
        let index = serde_json::json!({"soft_delete_column": "bin", "exclude_fields": ["reason"]});
        let mut rig = Setup { table: table.into(), select, index, ..Setup::with_source(source) }.build();
        rig.start();
        for change in ["UPDATE owners SET id = 9 WHERE id = 1", "DELETE FROM bins", "DELETE FROM owners WHERE id = 3"] {
            rig.db.run(change);
            rig.check();
        }
        assert_eq!(rig.status()["odd_rows"], serde_json::json!({}));
        rig.cli("verify");
    }
}

#[test]
fn pinned_a_delete_from_a_system_versioned_parent_cascades() {
    let table = TABLES.replace(
        "ON DELETE CASCADE);\n    CREATE TABLE labels",
        "ON DELETE CASCADE) WITH SYSTEM VERSIONING;\n    CREATE TABLE labels",
    );
    assert_ne!(table, TABLES);
    let index = serde_json::json!({"columns": ["label"]});
    let mut rig = Setup { table, index, ..Setup::on("mariadb", &[]) }.build();
    rig.start();
    check(&mut rig, "UPDATE imports SET note = 1");
    check(&mut rig, "DELETE FROM imports WHERE code = 'a'");
    assert_eq!(rig.db.value("SELECT COUNT(*) FROM sheet_rows WHERE code = 'a'"), "0");
}
