use serde_json::json;

use crate::support::{Rig, Setup, pause, sheets, until};

fn started() -> Rig {
    let mut rig = Setup { mysql_arguments: vec!["--skip-log-bin".into()], ..Setup::with_source("outbox") }.build();
    rig.db.run("REVOKE REPLICATION SLAVE, REPLICATION CLIENT ON *.* FROM app");
    rig.start();
    rig
}

#[test]
fn an_open_transaction_neither_holds_the_worker_up_nor_is_missed() {
    let mut rig = started();
    let mut slow = rig.mysql.connect();
    slow.run("SET innodb_lock_wait_timeout = 1; BEGIN");
    for count in [1, 2500, 2] {
        slow.insert(8, &sheets::few());
        rig.db.insert(7, &vec![json!({"k": "v"}); count]);
        slow.insert(8, &sheets::few());
        rig.cli("wait --timeout 20");
        rig.assert_equal();
        until(10, || rig.db.value("SELECT COUNT(*) FROM facetsync_outbox") == "0");
    }
    slow.run("COMMIT");
    rig.check();
}

#[test]
fn a_truncate_is_noticed_unaided() {
    let mut rig = started();
    rig.db.insert(7, &sheets::few());
    rig.check();
    rig.db.run("TRUNCATE sheet_rows");
    rig.db.insert(7, &sheets::few()[..2]);
    let rows = rig.rows();
    until(30, || rig.compare("sheet", &rows).is_ok());
}

#[test]
fn a_swapped_table_is_followed_by_reconciling_until_its_triggers_are_back() {
    let mut rig = started();
    rig.db.insert(7, &sheets::few());
    rig.check();
    rig.db.run("CREATE TABLE ghost LIKE sheet_rows; RENAME TABLE sheet_rows TO retired, ghost TO sheet_rows");
    rig.db.insert(8, &sheets::few());
    until(30, || rig.status()["problem"].as_str().is_some_and(|problem| problem.contains("outbox-sql")));
    rig.heals();
    rig.db.insert(8, &sheets::few());
    rig.check();
    assert_eq!(rig.query(8, &json!({}))["state"], "stale");

    rig.install_triggers();
    rig.db.insert(9, &sheets::few());
    rig.check();
    assert_eq!(rig.status()["state"], "live");
}

#[test]
fn an_app_can_write_the_entries_itself() {
    let mut rig = Rig::new();
    rig.config["mysql"]["source"] = "outbox".into();
    rig.config["mysql"]["app_writes_outbox"] = true.into();
    rig.start();
    rig.db.run(
        r#"BEGIN; INSERT INTO sheet_rows VALUES (5, 7, NULL, '{"k": "v"}');
        INSERT INTO facetsync_outbox (index_name, tenant, row_id) VALUES ('sheet', 7, 5), ('gone', 1, 1), ('sheet', 7, 'junk'); COMMIT"#,
    );
    rig.check();
    assert_eq!(rig.reconciles(), 1);
    rig.db.insert(8, &sheets::few());
    rig.db.run("INSERT INTO facetsync_outbox (index_name, tenant) VALUES ('sheet', 8)");
    rig.check();
}

#[test]
fn an_idle_poll_does_not_go_over_old_entries() {
    let mut rig = started();
    rig.db.insert(7, &sheets::few());
    rig.check();
    pause(2500);
    rig.db.run("SET GLOBAL log_output = 'TABLE', GLOBAL general_log = ON; DO SLEEP(2); SET GLOBAL general_log = OFF");
    let mut polls = |after: &str| {
        let sql = format!("SELECT COUNT(*) FROM mysql.general_log WHERE argument LIKE '%outbox WHERE id > {after} %'");
        rig.db.value(&sql).parse::<u32>().unwrap()
    };
    assert!(polls("0") <= 4 && polls("3") > 4);
}
