//! `live` and `wait` are true, or say why not.

use serde_json::json;

use crate::support::mysql::MySql;
use crate::support::process::Signal;
use crate::support::proxy::Proxy;
use crate::support::{Rig, Setup, eventually, pause, sheets, until};

#[test]
fn a_row_is_known_by_its_tenant_and_its_id() {
    let table = "CREATE TABLE sheet_rows (tenant_id INT, id BIGINT AUTO_INCREMENT, details JSON, PRIMARY KEY (tenant_id, id), KEY (id))";
    for source in ["binlog", "outbox"] {
        let mut rig = Setup { table: table.into(), ..Setup::with_source(source) }.build();
        rig.db.run(r#"INSERT INTO sheet_rows VALUES (7, 1, '{"a": 7}'), (8, 1, '{"a": 8}'), (9, 1, '"odd"')"#);
        rig.start();
        for change in [
            r#"INSERT INTO sheet_rows VALUES (7, 2, '{"a": 1}'), (8, 2, '{"a": 2}')"#,
            "UPDATE sheet_rows SET details = JSON_SET(details, '$.a', 9) WHERE tenant_id = 7",
            "DELETE FROM sheet_rows WHERE tenant_id = 8 AND id = 2",
            "UPDATE sheet_rows SET tenant_id = 6 WHERE tenant_id = 8",
        ] {
            rig.db.run(change);
            rig.check();
        }
        assert_eq!(rig.status()["odd_rows"]["not_an_object"], json!({"count": 1, "ids": ["1"]}));
        assert_eq!(rig.reconciles(), 1);

        rig.redis().run("HDEL fs:{sheet:7}:rows 1");
        assert!(rig.exits(1, "verify").contains(r#"tenant "7", row "1""#));
        rig.cli("reindex");
        rig.assert_equal();
        rig.cli("verify");
    }
}

#[test]
fn a_worker_whose_stream_keeps_failing_is_stale_through_every_retry() {
    let mut rig = Rig::new();
    let proxy = Proxy::to(rig.mysql.port);
    rig.config["mysql"]["url"] =
        format!("mysql://app:mysql-secret@127.0.0.1:{}/app?ssl-mode=disabled", proxy.port).into();
    rig.db.insert(7, &sheets::few());
    rig.start();
    proxy.refuse(Some("master_heartbeat_period"));
    proxy.cut();
    rig.db.insert(7, &sheets::few());
    pause(10_000);
    for _ in 0..30 {
        assert_eq!(rig.query(7, &json!({}))["state"], "stale");
        pause(100);
    }
    assert!(rig.log().matches("leading").count() > 3);
    assert!(rig.status()["problem"].as_str().unwrap().contains("MySQL"));
    proxy.refuse(None);
    rig.check();
    until(5, || rig.status()["state"] == "live" && rig.status()["problem"].is_null());
}

#[test]
fn clients_of_the_page_script_get_stale_pages_while_mysql_refuses_writes_or_is_down() {
    let mut rig = Rig::new();
    rig.db.insert(7, &sheets::few());
    rig.start();
    rig.db.run("SET GLOBAL read_only = ON");
    until(30, || rig.status()["problem"].as_str().is_some_and(|problem| problem.contains("read-only")));
    assert!(rig.exits(2, "wait --timeout 0.3").contains("read-only"));
    assert_eq!(rig.page_script(7, &json!({}), 20).0, 3);
    assert_eq!(rig.cached(7, &json!({}))["state"], "stale");

    rig.mysql.process.kill();
    assert_eq!(rig.page_script(7, &json!({"filter": {"分": 80}}), 20).0, 2);
    rig.mysql.process.restart();
    rig.db = rig.mysql.connect();
    rig.db.insert(7, &sheets::few());
    rig.check();
    assert_eq!(rig.page_script(7, &json!({"filter": {"分": 80}}), 20).0, 4);
}

#[test]
fn pinned_a_log_of_the_same_name_after_a_reset_is_not_resumed() {
    let mut rig = Setup::on("mysql-8.4", &[]).build();
    rig.db.run("RESET BINARY LOGS AND GTIDS");
    rig.db.insert(7, &sheets::few());
    rig.start();
    for is_running in [false, true] {
        pause(1100);
        match is_running {
            true => rig.daemons[0].signal(Signal::SIGSTOP),
            false => rig.stop(),
        }
        rig.db.run("DELETE FROM sheet_rows ORDER BY id LIMIT 1; RESET BINARY LOGS AND GTIDS");
        rig.db.insert(8, &vec![json!({"pad": "x".repeat(200)}); if is_running { 3000 } else { 1000 }]);
        match is_running {
            true => rig.daemons[0].signal(Signal::SIGCONT),
            false => rig.spawn("run"),
        }
        rig.check();
    }
    assert_eq!(rig.log().matches("cause=\"lost_position\"").count(), 2);
}

#[test]
fn pinned_a_server_that_applies_rows_without_logging_them_is_refused() {
    for flavor in ["mysql-5.7", "mariadb"] {
        let mut rig = Setup::on(flavor, &[]).build();
        rig.start();
        let other = MySql::start(rig.home.path(), flavor, &[]);
        let source = format!("MASTER_HOST = '127.0.0.1', MASTER_PORT = {}, MASTER_USER = 'other'", other.port);
        other.root().run("CREATE USER other; GRANT REPLICATION SLAVE ON *.* TO other");
        rig.db.run(&format!("CHANGE MASTER TO {source}; START SLAVE"));
        eventually(30, || {
            rig.status()["problem"]
                .as_str()
                .filter(|problem| problem.contains("log_slave_updates"))
                .map(drop)
                .ok_or(flavor)
        });
        assert!(rig.exits(2, "reindex").contains("log_slave_updates"));
        rig.db.run("STOP SLAVE; SET sql_log_bin = 0");
        rig.db.insert(7, &sheets::few());
        rig.check();
    }
}

#[test]
fn the_server_s_session_defaults_do_not_matter() {
    let table = Setup::default().table.replace("tenant_id INT", "tenant_id CHAR(9)");
    let mut rig = Setup { table, ..Setup::with_source("outbox") }.build();
    rig.db.run(
        "SET GLOBAL completion_type = 'CHAIN', GLOBAL autocommit = 0, GLOBAL sql_safe_updates = 1, GLOBAL max_join_size = 2, \
         GLOBAL sql_select_limit = 1, GLOBAL sql_mode = 'PAD_CHAR_TO_FULL_LENGTH,ANSI'",
    );
    rig.start();
    for _ in 0..8 {
        rig.db.insert(7, &sheets::few());
        rig.check();
    }
}
