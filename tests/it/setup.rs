//! Migrations, and what is refused at start.

use serde_json::{Value, json};

use crate::support::mysql::{GRANTS, MySql};
use crate::support::process::free_port;
use crate::support::rig::TABLE;
use crate::support::{Rig, Setup, sheets};

#[track_caller]
fn assert_refused(rig: &Rig, command: &str, expected: &str) {
    let message = rig.exits(2, command);
    assert!(message.contains(expected) && message.lines().count() == 1 && !message.contains("secret"), "{message}");
}

#[test]
fn a_wrong_setting_gives_one_message_with_its_remedy() {
    let mut rig = Rig::new();
    rig.db.run("CREATE TABLE loose (id INT NOT NULL, tenant_id INT, details JSON)");
    let (good, url) = (rig.config.clone(), rig.mysql.url());
    for (section, name, value, expected) in [
        ("/mysql", "url", json!(url.replace("mysql-secret", "wrong-secret")), "user and password in mysql.url"),
        ("/mysql", "url", json!(rig.mysql.url_at(free_port())), "the server is up"),
        ("/mysql", "url", json!("app:mysql-secret@host"), "mysql://user:password@host"),
        ("/mysql", "url", Value::Null, "DATABASE_URL"),
        ("/mysql", "uri", json!(url), "uri"),
        (
            "/redis",
            "url",
            json!(rig.redis().url().replace("change-me", "wrong-secret")),
            "user and password in redis.url",
        ),
        ("/index/0", "table", json!("absent"), "no table `app`.`absent`"),
        ("/index/0", "table", json!("loose"), "must identify a row"),
        ("/index/0", "tenant_column", json!("absent"), "no column `absent`"),
        ("/index/0", "order_column", json!("details"), "a number or time"),
        ("/mysql", "source", json!("outbox"), "facetsync outbox-sql"),
    ] {
        rig.config.pointer_mut(section).unwrap()[name] = value;
        assert_refused(&rig, "run", expected);
        rig.config = good.clone();
    }
}

#[test]
fn a_wrong_server_is_refused_with_the_statement_that_fixes_it() {
    let mut rig = Rig::new();
    for (spoil, mend, expected) in [
        ("SET GLOBAL binlog_format = STATEMENT", "SET GLOBAL binlog_format = ROW", "SET GLOBAL binlog_format = 'ROW'"),
        (
            "REVOKE REPLICATION SLAVE ON *.* FROM app",
            "GRANT REPLICATION SLAVE ON *.* TO app",
            "GRANT REPLICATION SLAVE",
        ),
        ("REVOKE UPDATE ON app.* FROM app", "GRANT UPDATE ON app.* TO app", "facetsync_leases TO"),
        ("RENAME TABLE facetsync_tenants TO away", "RENAME TABLE away TO facetsync_tenants", "facetsync migrate"),
    ] {
        rig.db.run(spoil);
        assert_refused(&rig, "reindex", expected);
        assert!(rig.exits(1, "doctor").contains(expected));
        rig.db.run(mend);
    }
    rig.redis().run("CONFIG SET maxmemory-policy allkeys-lfu");
    assert_refused(&rig, "run", "maxmemory-policy");
    assert_refused(&Setup::on(&rig.setup.mysql, &["--skip-log-bin"]).build(), "run", "--log-bin");
}

#[test]
fn the_documented_grants_are_enough() {
    let mut rig =
        Setup { table: format!("CREATE TABLE imports (id INT PRIMARY KEY); {TABLE}"), ..Setup::default() }.build();
    rig.db.run("ALTER TABLE sheet_rows ADD FOREIGN KEY (import_id) REFERENCES imports (id) ON DELETE CASCADE");
    rig.db.run("REVOKE ALL ON app.* FROM app; GRANT SELECT ON app.* TO app");
    for table in ["leases", "checkpoints", "tenants", "requests", "outbox"] {
        rig.db.run(&format!("GRANT INSERT, UPDATE, DELETE ON app.facetsync_{table} TO app"));
    }
    rig.start();
    rig.db.insert(7, &sheets::few());
    rig.db.run("INSERT INTO imports VALUES (1); UPDATE sheet_rows SET import_id = 1 WHERE id = 1; DELETE FROM imports");
    rig.check();
    rig.cli("doctor");
}

#[test]
fn migrations_live_beside_an_apps_own_and_give_the_default_index() {
    let mut rig = Rig::new();
    rig.db.run("CREATE TABLE _sqlx_migrations (version BIGINT PRIMARY KEY); INSERT INTO _sqlx_migrations VALUES (1)");
    rig.cli("migrate");
    assert_eq!(rig.db.value("SELECT COUNT(*) FROM _sqlx_migrations"), "1");
    assert_eq!(rig.db.value("SELECT COUNT(*) FROM information_schema.triggers WHERE trigger_schema = 'app'"), "0");

    rig.config["index"] = json!([]);
    rig.db.run(r#"INSERT INTO details (tenant_id, details) VALUES ('acme', '{"a": "b"}')"#);
    rig.cli("reindex");
    assert_eq!(rig.redis().get::<Vec<String>>("SMEMBERS fs:{details:acme}:search:a:b"), ["1"]);
}

#[test]
fn another_mysql_needs_adopt() {
    let mut rig = Rig::new();
    rig.db.insert(7, &sheets::few());
    rig.cli("reindex");
    let staging = MySql::start(rig.home.path(), &rig.setup.mysql, &[]);
    staging.root().run(&format!("{GRANTS}; USE app; {TABLE}"));
    rig.config["mysql"]["url"] = staging.url().into();
    rig.cli("migrate");
    assert_refused(&rig, "run", "--adopt");
    assert_refused(&rig, "reindex", "--adopt");
    rig.assert_equal();
    rig.cli("reindex --adopt");
    rig.compare("sheet", &[]).unwrap();
}

#[test]
fn a_clone_of_the_database_is_another_mysql_too() {
    let mut rig = Rig::new();
    rig.db.insert(7, &sheets::few());
    rig.start();
    rig.db.run("CREATE DATABASE clone; GRANT ALL ON clone.* TO app; CREATE TABLE clone.sheet_rows LIKE sheet_rows");
    rig.config["mysql"]["url"] =
        rig.mysql.url().replace("/app:", "/@").replace("/app", "/clone").replace("/@", "/app:").into();
    rig.cli("migrate");
    rig.db.run(
        "INSERT INTO clone.facetsync_leases SELECT prefix, source, holder, epoch, marker, 1 FROM facetsync_leases",
    );
    assert_refused(&rig, "reindex", "--adopt");

    rig.stop();
    rig.db.run("UPDATE clone.facetsync_leases SET marker = marker - 3600e6");
    assert_refused(&rig, "run", "--adopt");
    rig.assert_equal();
}
