//! What MySQL can do: log changes in other ways or not at all, change tables, and go away.

use fastrand::Rng;
use serde_json::json;

use crate::support::process::Signal;
use crate::support::proxy::Proxy;
use crate::support::rig::TABLE;
use crate::support::{Rig, Setup, pause, sheets, until};

const EDIT: &str = r#"UPDATE sheet_rows SET details = JSON_REPLACE(details, '$."省份"', '云') WHERE id % 2;
    DELETE FROM sheet_rows ORDER BY id LIMIT 1"#;

fn started(setup: Setup) -> Rig {
    let mut rig = setup.build();
    rig.start();
    rig.db.insert(7, &sheets::few());
    rig.check();
    rig
}

fn add_and_edit(rig: &mut Rig) {
    rig.db.insert(7, &vec![json!({"省份": "安徽", "pad": "x".repeat(500)}); 4]);
    rig.db.run(EDIT);
    rig.check();
}

#[test]
fn pinned_partial_json_and_compression_are_followed_row_by_row() {
    let mut rig = started(Setup::on("mysql-8.4", &["--gtid-mode=ON", "--enforce-gtid-consistency=ON"]));
    for setting in [
        "binlog_row_value_options = 'PARTIAL_JSON'",
        "binlog_transaction_compression = ON",
        "gtid_next = 'AUTOMATIC:batch'",
    ] {
        rig.db.run(&format!("SET SESSION {setting}"));
        add_and_edit(&mut rig);
    }
    rig.stop();
    rig.db.run(EDIT);
    rig.start();
    rig.assert_equal();
    assert_eq!(rig.reconciles(), 1);
}

#[test]
fn pinned_a_compressed_transaction_is_never_in_memory_whole() {
    let mut rig = started(Setup::on("mysql-8.4", &[]));
    let before = rig.daemons[0].peak_mib();
    rig.db.run("CREATE TABLE other (pad LONGTEXT); SET binlog_transaction_compression = ON; BEGIN");
    (0..200).for_each(|_| rig.db.run("INSERT INTO other VALUES (REPEAT('x', 1 << 20))"));
    rig.db.run(&format!("{EDIT}; COMMIT"));
    rig.check();
    assert!(rig.daemons[0].peak_mib() < before + 100.0);
}

#[test]
fn pinned_hidden_index_columns_do_not_disturb_the_stream() {
    let keys = ", KEY ((CAST(details->'$.tags' AS UNSIGNED ARRAY))), KEY ((tenant_id + 1)))";
    let mut rig =
        started(Setup { table: format!("{}{keys}", &TABLE[..TABLE.len() - 1]), ..Setup::on("mysql-8.4", &[]) });
    rig.db.insert(7, &sheets::rows(20, &mut Rng::with_seed(1)));
    add_and_edit(&mut rig);
    assert_eq!(rig.reconciles(), 1);
}

#[test]
fn minimal_images_and_statements_on_one_connection_or_all() {
    let mut rig = started(Setup::default());
    for scope in ["SESSION", "GLOBAL"] {
        for setting in ["binlog_row_image = 'NOBLOB'", "binlog_row_image = 'MINIMAL'", "binlog_format = 'STATEMENT'"] {
            rig.db.run(&format!("SET {scope} {setting}"));
            if scope == "GLOBAL" {
                // The worker's own connections take the setting up too.
                rig.mysql.root().run(&format!(
                    "KILL {}",
                    rig.db.value("SELECT id FROM information_schema.processlist WHERE command LIKE 'Binlog%'")
                ));
                rig.db = rig.mysql.connect();
            }
            add_and_edit(&mut rig);
            rig.db.run("UPDATE sheet_rows SET tenant_id = 8 ORDER BY id DESC LIMIT 1");
            rig.check();
        }
    }
    let reconciles = rig.reconciles();
    pause(2500);
    assert_eq!(rig.reconciles(), reconciles);
}

#[test]
fn xa_rows_appear_at_commit_and_never_before() {
    let mut rig = started(Setup::default());
    let mut other = rig.mysql.connect();
    let prepare = |name: &str| format!("XA START '{name}'; {EDIT}; XA END '{name}'; XA PREPARE '{name}'");
    for verdict in ["ROLLBACK", "COMMIT"] {
        other.run(&prepare("a"));
        rig.check();
        other.run(&format!("XA {verdict} 'a'"));
        rig.check();
    }
    other.run(r#"XA START 'b'; INSERT INTO sheet_rows VALUES (9, 7, NULL, '{"省份": "川"}'); XA END 'b'; XA COMMIT 'b' ONE PHASE"#);
    rig.check();
    assert_eq!(rig.reconciles(), 1);

    other.run(&prepare("c"));
    rig.wait();
    rig.stop();
    rig.start();
    other.run("XA COMMIT 'c'");
    rig.check();
}

#[test]
fn rollbacks_that_reach_the_log() {
    let mut rig = started(Setup::default());
    rig.db.run("CREATE TABLE plain (n INT) ENGINE = MyISAM");
    rig.db.run(&format!("BEGIN; UPDATE sheet_rows SET tenant_id = 8 WHERE id = 3; SAVEPOINT s; {EDIT}; INSERT INTO plain VALUES (1); ROLLBACK TO s; COMMIT"));
    rig.check();
    rig.db
        .run(&format!("BEGIN; {EDIT}; CREATE TEMPORARY TABLE scratch (n INT); INSERT INTO plain VALUES (2); ROLLBACK"));
    rig.check();
}

#[test]
fn changes_that_log_no_rows() {
    let mut rig = started(Setup::default());
    for change in [
        "/* nightly */ TRUNCATE `sheet_rows`".into(),
        format!("DROP TABLE sheet_rows; DO SLEEP(1); {TABLE}"),
        "CREATE TABLE ghost LIKE sheet_rows; ALTER TABLE ghost ADD note TEXT FIRST; \
         INSERT INTO ghost (id, tenant_id, details) SELECT id, 8, details FROM sheet_rows LIMIT 1; \
         RENAME TABLE sheet_rows TO retired, ghost TO sheet_rows"
            .into(),
        "ALTER TABLE sheet_rows PARTITION BY HASH (id) PARTITIONS 2".into(),
        "USE mysql; ALTER TABLE app.sheet_rows TRUNCATE PARTITION p0; USE app".into(),
    ] {
        rig.db.run(&change);
        rig.db.insert(9, &sheets::few());
        rig.check();
    }
}

#[test]
fn swapped_columns_never_put_a_row_under_the_wrong_tenant() {
    let mut rig = started(Setup::default());
    let insert = "INSERT INTO sheet_rows (tenant_id, import_id, details) VALUES (7, 666, '{}')";
    let swap = |first: &str| format!("ALTER TABLE sheet_rows MODIFY {first} AFTER id");
    rig.stop();
    rig.db.run(&format!("{insert}; {}; {insert}", swap("import_id INT")));
    rig.start();
    rig.daemons[0].signal(Signal::SIGSTOP);
    rig.db.run(&format!("{insert}; {}; {insert}; {}; {insert}", swap("tenant_id INT NOT NULL"), swap("import_id INT")));
    rig.daemons[0].signal(Signal::SIGCONT);
    rig.check();
    rig.db.run(&format!("SET sql_log_bin = 0; {}; SET sql_log_bin = 1; {insert}", swap("tenant_id INT NOT NULL")));
    rig.check();
    // A tenant's stamp stays for good, so it would show even a moment's mistake.
    assert_eq!(rig.redis().keys("*:666}*"), [""; 0]);
}

#[test]
fn a_purged_log_costs_a_reconcile_and_a_rotated_one_does_not() {
    let mut rig = started(Setup::default());
    rig.stop();
    rig.db.run(&format!("FLUSH BINARY LOGS; {EDIT}; FLUSH BINARY LOGS"));
    rig.start();
    rig.assert_equal();
    assert_eq!(rig.reconciles(), 1);

    rig.stop();
    rig.db.run(&format!("{EDIT}; FLUSH BINARY LOGS"));
    until(30, || {
        rig.db.run("PURGE BINARY LOGS TO 'binlog.000004'");
        rig.db.value("SHOW BINARY LOGS") == "binlog.000004"
    });
    rig.start();
    rig.assert_equal();
    assert!(rig.log().contains("lost_position"));
}

#[test]
fn restarts_silence_and_idle_timeouts() {
    let mut rig = Setup::on(&Setup::default().mysql, &["--wait-timeout=2"]).build();
    let proxy = Proxy::to(rig.mysql.port);
    rig.config["mysql"]["url"] = rig.mysql.url_at(proxy.port).into();
    let connect = |rig: &mut Rig| {
        rig.db = rig.mysql.connect();
        rig.db.run("SET wait_timeout = 600");
    };
    connect(&mut rig);
    rig.start();
    pause(3500);
    add_and_edit(&mut rig);
    assert!(!rig.log().contains("WARN"));

    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        rig.mysql.process.signal(signal);
        until(60, || !rig.mysql.process.is_running());
        rig.mysql.process.restart();
        connect(&mut rig);
        add_and_edit(&mut rig);
    }
    proxy.freeze();
    add_and_edit(&mut rig);
    assert_eq!(rig.reconciles(), 1);
}

/// The worker reaches the primary through a proxy, which then points at the promoted replica.
fn promotion(flavor: &str, arguments: &[&str], loses_writes: bool) -> Rig {
    let mut rig = Setup::on(flavor, arguments).build();
    let replica = rig.mysql.start_replica(rig.home.path(), arguments);
    let (port, mut follower) = (rig.mysql.port, replica.root());
    let proxy = Proxy::to(port);
    rig.config["mysql"]["url"] = rig.mysql.url_at(proxy.port).into();
    rig.start();
    add_and_edit(&mut rig);

    let mut catch_up = |rig: &mut Rig| {
        rig.db.run("INSERT INTO sheet_rows (tenant_id, details) VALUES (1, '{}')");
        let newest = rig.db.value("SELECT MAX(id) FROM sheet_rows");
        until(60, || {
            follower.attempt("USE app; SELECT 1 FROM sheet_rows").is_ok()
                && follower.value("SELECT IFNULL(MAX(id), 0) FROM sheet_rows") == newest
        });
        follower.run("STOP REPLICA");
    };
    if loses_writes {
        catch_up(&mut rig);
        add_and_edit(&mut rig);
    } else {
        proxy.redirect(0);
        proxy.cut();
        pause(300);
        catch_up(&mut rig);
    }
    rig.mysql = replica;
    rig.db = rig.mysql.connect();
    rig.db.insert(2, &sheets::few());
    proxy.redirect(rig.mysql.port);
    proxy.cut();
    add_and_edit(&mut rig);
    rig.stop();
    rig
}

const GTIDS: &[&str] = &["--gtid-mode=ON", "--enforce-gtid-consistency=ON"];

#[test]
fn pinned_a_promoted_replica_is_resumed_by_gtid() {
    assert_eq!(promotion("mysql-8.4", GTIDS, false).reconciles(), 1);
    assert_eq!(promotion("mariadb", &[], false).reconciles(), 1);
}

#[test]
fn pinned_a_promoted_replica_without_gtids_or_with_lost_writes_is_reconciled() {
    assert!(promotion("mysql-8.4", &[], false).log().contains("lost_position"));
    assert!(promotion("mysql-8.4", GTIDS, true).log().contains("lost_position"));
}

#[test]
fn pinned_mariadb_compressed_events_cause_a_reconcile() {
    add_and_edit(&mut started(Setup::on("mariadb", &["--log-bin-compress=ON", "--log-bin-compress-min-len=100"])));
}

#[test]
fn writes_that_bypass_the_log_are_found_repaired_and_counted() {
    let mut rig = Rig::new();
    rig.config["drift"] = json!({"interval_seconds": 1});
    rig.db.insert(7, &sheets::few());
    rig.start();
    rig.db.run("SET sql_log_bin = 0; UPDATE sheet_rows SET details = '{}' WHERE id = 2");
    rig.heals();
    let metrics = rig.fetch("/metrics", None);
    assert!(metrics.as_str().unwrap().contains("facetsync_drift_rows_total{index=\"sheet\"} 1\n"), "{metrics}");
}
