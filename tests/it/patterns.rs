//! One index over many tables: a database for each tenant, and shards.

use serde_json::{Value, json};

use crate::support::model::ids;
use crate::support::{Rig, Setup, eventually, pause, until};

const SOURCES: [&str; 2] = ["binlog", "outbox"];
const COLUMNS: &str = "(id INT PRIMARY KEY, tenant_id INT, details JSON, KEY (tenant_id))";

fn shops(source: &'static str) -> Rig {
    let index = json!({"table": "shop_*.orders", "tenant_column": null, "tenant_from_name": true});
    let table = r"GRANT SELECT, INSERT, DELETE, TRIGGER ON `shop\_%`.* TO app@'%'".into();
    let mut rig = Setup { table, index, ..Setup::with_source(source) }.build();
    open_shop(&mut rig, "a");
    rig.start();
    rig
}

fn open_shop(rig: &mut Rig, name: &str) {
    rig.db.run(&format!("CREATE DATABASE `shop_{name}`; CREATE TABLE `shop_{name}`.orders {COLUMNS}"));
    install_triggers(rig);
    rig.db.run(&format!(r#"INSERT INTO `shop_{name}`.orders VALUES (1, 0, '{{"shop": "{name}"}}')"#));
}

fn install_triggers(rig: &mut Rig) {
    if rig.setup.source == "outbox" {
        rig.install_triggers();
    }
}

fn documents(rig: &Rig, tenant: &str) -> Vec<Value> {
    rig.cli(&format!("wait --tenant {tenant}"));
    rig.query(tenant, &json!({}))["rows"].as_array().unwrap().iter().map(|row| row["details"].clone()).collect()
}

fn whole_reconciles(rig: &Rig) -> usize {
    rig.log().matches("whole=true").count()
}

#[test]
fn databases_come_and_go_without_disturbing_the_rest() {
    for source in SOURCES {
        let mut rig = shops(source);
        for name in ["A", "安徽", "c"] {
            open_shop(&mut rig, name);
            assert_eq!(documents(&rig, name), [json!({"shop": name})]);
        }
        rig.db.run("CREATE VIEW shop_c.orders_view AS SELECT 1; CREATE DATABASE shop_d; RENAME TABLE shop_c.orders TO shop_c.old");
        rig.db.run("CREATE TABLE shop_d.orders LIKE shop_c.old; INSERT INTO shop_d.orders SELECT * FROM shop_c.old");
        rig.db.run("DROP DATABASE shop_A; TRUNCATE shop_安徽.orders");
        install_triggers(&mut rig);
        assert_eq!(["A", "安徽", "c", "d"].map(|name| documents(&rig, name).len()), [0, 0, 0, 1]);

        rig.db.run("ALTER TABLE shop_a.orders ADD extra INT FIRST; UPDATE shop_a.orders SET details = '{}'");
        assert_eq!(documents(&rig, "a"), [json!({})]);
        assert!(rig.cli("explain --tenant d 1").contains("Redis agrees"));
        rig.cli("verify");
        rig.cli("doctor");
        assert_eq!(whole_reconciles(&rig), 1, "{source}");
    }
}

#[test]
fn a_table_that_cannot_be_indexed_concerns_its_own_tenant_only() {
    for source in SOURCES {
        let mut rig = shops(source);
        open_shop(&mut rig, "b");
        rig.db.run("ALTER TABLE shop_b.orders CHANGE details body JSON");
        assert!(rig.exits(2, "wait").contains("`shop_b`.`orders` has no column `details`"));
        rig.stop();
        rig.spawn("run");
        rig.db.run("UPDATE shop_a.orders SET details = '{}'");
        assert_eq!(documents(&rig, "a"), [json!({})]);
        until(10, || ["a", "b"].map(|name| rig.query(name, &json!({}))["state"].take()) == ["live", "stale"]);
        for printed in [rig.cli("status"), rig.exits(1, "verify"), rig.exits(1, "doctor")] {
            assert!(printed.contains("`shop_b`.`orders` has no column"), "{printed}");
        }
        rig.cli("verify --tenant a");

        rig.db.run("ALTER TABLE shop_b.orders CHANGE body details JSON");
        assert_eq!(documents(&rig, "b"), [json!({"shop": "b"})]);
        until(10, || rig.status()["state"] == "live");
    }
}

#[test]
fn tables_are_found_that_no_statement_announces() {
    let mut rig = shops("binlog");
    rig.db.run("SET sql_log_bin = 0");
    open_shop(&mut rig, "unlogged");
    rig.db.run("SET sql_log_bin = 1");
    until(30, || documents(&rig, "unlogged").len() == 1);

    rig.stop();
    open_shop(&mut rig, "meanwhile");
    rig.db.run("DROP DATABASE shop_a");
    rig.start();
    assert_eq!(["meanwhile", "a"].map(|name| documents(&rig, name).len()), [1, 0]);

    rig.db.run(r"REVOKE SELECT, INSERT, DELETE, TRIGGER ON `shop\_%`.* FROM app@'%'; GRANT SELECT ON shop_meanwhile.orders TO app");
    open_shop(&mut rig, "granted");
    rig.wait();
    rig.db.run("GRANT SELECT ON shop_granted.orders TO app");
    assert_eq!(["granted", "unlogged"].map(|name| documents(&rig, name).len()), [1, 0]);
}

#[test]
fn a_cascade_and_an_upload_stay_in_their_own_database() {
    for source in SOURCES {
        let mut rig = shops(source);
        open_shop(&mut rig, "b");
        for name in ["a", "b"] {
            rig.db.run(&format!(
                "CREATE TABLE shop_{name}.owners (id INT PRIMARY KEY); INSERT INTO shop_{name}.owners VALUES (0); \
                 ALTER TABLE shop_{name}.orders MODIFY id INT AUTO_INCREMENT, \
                 ADD FOREIGN KEY (tenant_id) REFERENCES shop_{name}.owners (id) ON DELETE CASCADE"
            ));
        }
        install_triggers(&mut rig);
        rig.wait();
        rig.db.run("DELETE FROM shop_a.owners");
        rig.cli(&format!("import {} --tenant a", rig.file("a.csv", "colour,size\nred,1\n").display()));
        assert_eq!(documents(&rig, "a"), [json!({"colour": "red", "size": "1"})]);
        assert_eq!(documents(&rig, "b"), [json!({"shop": "b"})]);
    }
}

const OWNERS: &str = "CREATE TABLE shop_b.owners (id INT PRIMARY KEY); INSERT INTO shop_b.owners VALUES (0)";
const OWNED_ORDERS: &str = "CREATE TABLE shop_b.orders (id INT PRIMARY KEY, tenant_id INT, details JSON, \
    FOREIGN KEY (tenant_id) REFERENCES shop_b.owners (id) ON DELETE CASCADE); INSERT INTO shop_b.orders VALUES (1, 0, '{}')";

#[test]
fn the_triggers_on_a_parent_are_watched_too() {
    let mut rig = shops("outbox");
    rig.db.run(&format!("CREATE DATABASE shop_b; {OWNERS}; {OWNED_ORDERS}"));
    rig.install_triggers();
    rig.wait();
    rig.wait();
    let name = rig.db.value("SELECT trigger_name FROM information_schema.triggers WHERE event_object_table = 'owners'");
    rig.db.run(&format!("DROP TRIGGER shop_b.{name}; DELETE FROM shop_b.owners"));
    assert_eq!(documents(&rig, "b").len(), 0);
    until(10, || rig.query("b", &json!({}))["state"] == "stale");

    let statements = rig.cli("outbox-sql");
    rig.db.run(&String::from_iter(statements.split_inclusive(';').filter(|statement| statement.contains(&name))));
    until(10, || rig.query("b", &json!({}))["state"] == "live");
}

#[test]
fn a_table_that_lives_between_two_surveys_leaves_nothing() {
    let mut rig = shops("outbox");
    open_shop(&mut rig, "b");
    until(10, || rig.redis().get("EXISTS fs:{sheet:b}:rows"));
    rig.db.run("DROP DATABASE shop_b");
    assert_eq!(documents(&rig, "b").len(), 0);
}

#[test]
fn restoring_one_database_holds_no_other_up() {
    let mut rig = shops("binlog");
    let mut restore = rig.mysql.root();
    restore.run(&format!("SET foreign_key_checks = 0; CREATE DATABASE shop_b; {OWNED_ORDERS}"));
    assert!(rig.exits(2, "wait").contains("`shop_b`.`owners` cascades into an indexed table"));
    restore.run(OWNERS);
    assert_eq!(documents(&rig, "b").len(), 1);

    restore.run("LOCK TABLES shop_b.orders WRITE; ALTER TABLE shop_b.orders DISABLE KEYS");
    restore.run("ALTER TABLE shop_b.orders COMMENT 'restored'; ALTER TABLE shop_b.orders DISABLE KEYS");
    rig.db.run("DELETE FROM shop_a.orders");
    rig.cli("wait --tenant a --timeout 20");
    assert_eq!(rig.query("a", &json!({}))["total"], 0);
    restore.run("INSERT INTO shop_b.orders VALUES (2, 0, '{}'); UNLOCK TABLES");
    assert_eq!(documents(&rig, "b").len(), 2);
}

fn shards(source: &'static str) -> Rig {
    let table = (0..3).map(|number| format!("CREATE TABLE orders_{number} {COLUMNS};")).collect();
    let select =
        "SELECT id, tenant_id, id, details FROM orders_0 UNION ALL SELECT id, tenant_id, id, details FROM orders_1";
    Setup { table, select, index: json!({"table": "orders_*"}), ..Setup::with_source(source) }.build()
}

#[test]
fn a_row_moves_between_shards_in_either_order() {
    for source in SOURCES {
        let mut rig = shards(source);
        rig.start();
        for step in [
            r#"INSERT INTO orders_0 VALUES (1, 7, '{"in": 0}'), (2, 7, '{}'), (3, NULL, '{}'); DELETE FROM orders_0 WHERE id = 3"#,
            r#"INSERT INTO orders_1 VALUES (1, 7, '{"in": 1}'); DELETE FROM orders_0 WHERE id = 1"#,
            r#"DELETE FROM orders_1; INSERT INTO orders_0 VALUES (1, 7, '{"in": "0 again"}')"#,
            "INSERT INTO orders_1 VALUES (1, 7, '{}'); DELETE FROM orders_1",
            "INSERT INTO orders_1 SELECT id, 8, details FROM orders_0; DELETE FROM orders_0 WHERE id = 1",
        ] {
            for statement in step.split("; ") {
                rig.db.run(statement);
                rig.wait();
            }
            rig.assert_equal();
        }
        assert_eq!(rig.reconciles(), 1);
        assert!(rig.cli("explain --tenant 8 1").contains("app.orders_1"));
    }
}

#[test]
fn a_shard_is_emptied_dropped_or_swapped_in() {
    for source in SOURCES {
        let mut rig = shards(source);
        rig.db.run("INSERT INTO orders_0 VALUES (1, 7, '{}'), (2, 8, '{}'); INSERT INTO orders_1 VALUES (3, 7, '{}')");
        rig.db.run("INSERT INTO orders_2 VALUES (4, 7, '{}')");
        rig.start();
        rig.db.run("DROP TABLE orders_2");
        rig.check();
        rig.db.run("CREATE TABLE next LIKE orders_1; INSERT INTO next VALUES (5, 9, '{}')");
        rig.db.run("DROP TABLE orders_1; RENAME TABLE next TO orders_1");
        install_triggers(&mut rig);
        rig.check();
        assert_eq!(whole_reconciles(&rig), 1, "{source}");
        rig.db.run("TRUNCATE orders_0");
        rig.check();
        assert!(source == "outbox" || whole_reconciles(&rig) == 1);
    }
}

#[test]
fn a_row_in_two_shards_is_named_whenever_it_got_there() {
    for source in SOURCES {
        let mut rig = shards(source);
        rig.db
            .run(r#"INSERT INTO orders_0 VALUES (1, 7, '{"in": 0}'); INSERT INTO orders_1 VALUES (1, 7, '{"in": 1}')"#);
        rig.start();
        rig.db
            .run(r#"INSERT INTO orders_2 VALUES (2, 7, '{"in": 2}'); INSERT INTO orders_1 VALUES (2, 7, '{"in": 1}')"#);
        assert_eq!(documents(&rig, "7"), [json!({"in": 1}), json!({"in": 0})]);
        let tables = ["app.orders_0", "app.orders_1", "app.orders_2"];
        assert_eq!(
            rig.status()["odd_rows"],
            json!({"in_several_tables": {"count": 2, "ids": ["1", "2"], "tables": tables}})
        );
        let printed = rig.exits(1, "verify");
        assert!(
            printed.contains(r#"row "2": is in app.orders_1 and app.orders_2"#) && !printed.contains("differ"),
            "{printed}"
        );

        rig.db.run("DELETE FROM orders_0; DROP TABLE orders_2");
        rig.check();
        assert_eq!(rig.status()["odd_rows"], json!({}));
        rig.cli("verify");
    }
}

#[test]
fn an_app_may_write_the_outbox_without_naming_the_shard() {
    let mut rig = shards("binlog");
    rig.config["mysql"]["source"] = "outbox".into();
    rig.config["mysql"]["app_writes_outbox"] = true.into();
    rig.start();
    for change in
        ["INSERT INTO orders_1 VALUES (1, 7, '{}')", "INSERT INTO orders_0 SELECT 1, 8, '{}'; DELETE FROM orders_1"]
    {
        rig.db.run(&format!(
            "BEGIN; {change}; INSERT INTO facetsync_outbox (index_name, tenant, row_id) VALUES ('sheet', 7, 1); COMMIT"
        ));
        rig.check();
    }
    assert_eq!(rig.reconciles(), 1);
}

#[test]
fn a_new_column_in_one_table_is_read_by_its_type_at_once() {
    let index = json!({"table": "orders_*", "tenant_column": null, "tenant_from_name": true, "json_column": false, "columns": ["*"]});
    let table = "CREATE TABLE orders_1 (id INT PRIMARY KEY); CREATE TABLE orders_2 LIKE orders_1".into();
    let mut rig = Setup { table, index, ..Setup::default() }.build();
    rig.db.run("INSERT INTO orders_2 VALUES (1)");
    rig.start();
    let query = json!({"filter": {"price": "1.50"}});
    assert_eq!(rig.cached(2, &query)["total"], 0);
    rig.db.run("ALTER TABLE orders_2 ADD price DECIMAL(5, 2) DEFAULT 1.5");
    rig.wait();
    eventually(10, || Some(rig.cached(2, &query)).filter(|reply| ids(reply) == ["1"]).ok_or("not found"));
    assert_eq!(whole_reconciles(&rig), 1);
}

#[test]
fn tables_come_and_go_during_a_reconcile() {
    let mut rig = shards("binlog");
    rig.db.run(
        "INSERT INTO orders_0 VALUES (1, 7, '{}'); DROP TABLE orders_1; INSERT INTO orders_2 VALUES (900, 8, '{}')",
    );
    rig.start();
    rig.redis().run("HSET fs:{sheet:7}:rows 999 {}");

    // The lock keeps the reconcile in its first table.
    let mut locker = rig.mysql.connect();
    locker.run("CREATE TABLE next LIKE orders_0; LOCK TABLES orders_0 WRITE");
    let mut reindex = rig.command(&["reindex"]).spawn().unwrap();
    until(10, || rig.reconciles() == 2);
    pause(500);
    rig.db.run("DROP TABLE orders_2; CREATE TABLE orders_1 LIKE next; INSERT INTO orders_1 VALUES (999, 7, '{}')");
    pause(1000);
    locker.run("UNLOCK TABLES");
    assert!(reindex.wait().unwrap().success());
    rig.check();
    assert!(!rig.log().contains("cannot read"));
}

fn with_two_kinds_of_table(index: Value) -> Rig {
    let table = "CREATE TABLE orders_1 (id INT PRIMARY KEY, t INT, at DATETIME, amount DECIMAL(5, 2), code VARCHAR(9)); \
        CREATE TABLE orders_2 LIKE orders_1; INSERT INTO orders_1 VALUES (1, 1, '2024-03-01 08:00', 12.5, '7'); \
        INSERT INTO orders_2 VALUES (2, 1, '2024-03-01 08:00', 12.5, '7')";
    let mut rig = Setup { table: table.into(), index, ..Setup::default() }.build();
    rig.start();
    rig.db.run("ALTER TABLE orders_2 MODIFY at DATE, MODIFY amount VARCHAR(9), MODIFY code INT");
    rig.wait();
    // Readers believe a schema for a moment.
    pause(300);
    rig
}

#[test]
fn each_tenant_is_read_by_the_types_of_its_own_table() {
    let rig = with_two_kinds_of_table(
        json!({"table": "orders_*", "tenant_column": null, "tenant_from_name": true, "json_column": false, "columns": ["*"]}),
    );
    for (filter, totals) in [
        (json!({"at": "2024-03-01"}), [1, 1]),
        (json!({"amount": "12.500"}), [1, 0]),
        (json!({"amount": "12.50"}), [1, 1]),
        (json!({"code": "007"}), [0, 1]),
    ] {
        let query = json!({"filter": filter});
        assert_eq!([1, 2].map(|tenant| rig.cached(tenant, &query)["total"].take()), totals, "{filter}");
    }
}

#[test]
fn shards_are_found_while_they_differ_in_a_type() {
    let rig = with_two_kinds_of_table(
        json!({"table": "orders_*", "tenant_column": "t", "json_column": false, "columns": ["*"]}),
    );
    for filter in [json!({"at": "2024-03-01"}), json!({"amount": "12.50"}), json!({"code": 7})] {
        assert_eq!(rig.query(1, &json!({"filter": filter}))["total"], 2, "{filter}");
    }
}
