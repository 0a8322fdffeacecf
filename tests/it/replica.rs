//! Reading the binlog and the rows from a replica.

use fastrand::Rng;
use serde_json::json;

use crate::support::mysql::{GRANTS, MySql};
use crate::support::rig::TABLE;
use crate::support::{Rig, Setup, sheets, until};

fn with_replica(setup: Setup) -> (Rig, MySql) {
    let mut rig = setup.build();
    let replica = rig.mysql.start_replica(rig.home.path(), &["--read-only"]);
    rig.config["mysql"]["replica_url"] = replica.url().into();
    rig.db.insert(1, &sheets::rows(3000, &mut Rng::with_seed(15)));
    until(60, || replica.root().attempt("SELECT 1 FROM app.facetsync_uploads").is_ok());
    (rig, replica)
}

fn lags_and_stops(setup: Setup) {
    let (mut rig, replica) = with_replica(setup);
    let mut follower = replica.root();
    let delay = if replica.is_mariadb { "MASTER TO MASTER_DELAY" } else { "REPLICATION SOURCE TO SOURCE_DELAY" };
    follower.run(&format!("STOP REPLICA SQL_THREAD; CHANGE {delay} = 2; START REPLICA"));
    rig.churning(16, |rig| {
        rig.start();
        rig.redis().run("DEL fs:{sheet:1}:search:half:true");
        rig.cli("reindex");
    });
    rig.check();
    rig.cli("verify");
    rig.cli("doctor");
    assert_eq!(
        rig.db.value("SELECT COUNT(*) FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'"),
        "1"
    );

    rig.db.run("TRUNCATE sheet_rows");
    rig.check();
    rig.db.insert(1, &sheets::few());
    rig.check();

    follower.run("STOP REPLICA");
    rig.db.run("DELETE FROM sheet_rows WHERE id < 100");
    until(10, || rig.query(1, &json!({}))["state"] == "stale");
    assert!(rig.exits(2, "wait --timeout 4").contains("the replica has applied nothing"));
    assert!(rig.exits(1, "doctor").contains("START REPLICA"));
    rig.daemons[0].restart();
    until(40, || rig.status()["problem"].as_str().is_some_and(|problem| problem.contains("the replica")));

    follower.run("START REPLICA");
    rig.check();
    until(20, || rig.query(1, &json!({}))["state"] == "live");
    until(20, || rig.db.value("SELECT COUNT(*) FROM facetsync_outbox") == "0");
}

#[test]
fn pinned_the_binlog_of_a_replica_that_lags_and_stops() {
    lags_and_stops(Setup::on("mysql-8.4", &[]));
}

#[test]
fn pinned_the_outbox_on_a_replica_that_lags_and_stops() {
    lags_and_stops(Setup { source: "outbox", ..Setup::on("mysql-8.4", &[]) });
}

#[test]
fn pinned_a_worker_moves_to_a_mariadb_replica_and_back() {
    let (mut rig, _replica) = with_replica(Setup::on("mariadb", &[]));
    let on_replica = rig.config["mysql"].clone();
    let on_primary = json!({"url": rig.mysql.url()});
    for mysql in [&on_primary, &on_replica, &on_primary] {
        rig.config["mysql"] = mysql.clone();
        rig.churning(17, Rig::start);
        rig.db.run("ALTER TABLE sheet_rows ADD extra INT FIRST; UPDATE sheet_rows SET details = '{}' WHERE id % 9 = 0");
        rig.db.run("ALTER TABLE sheet_rows DROP extra");
        rig.check();
        rig.stop();
    }
}

#[test]
fn another_database_is_no_replica() {
    let mut rig = Rig::new();
    let other = MySql::start(rig.home.path(), &rig.setup.mysql, &["--log-slave-updates"]);
    other.root().run(&format!("{GRANTS}; USE app; {TABLE}"));
    rig.config["mysql"]["replica_url"] = other.url().into();
    assert!(rig.exits(2, "run").contains("the replica lacks the worker's tables"));

    rig.config["mysql"] = json!({"url": other.url()});
    rig.cli("migrate");
    other.connect().run("INSERT INTO facetsync_leases (prefix, source, marker) VALUES ('fs', 'other', 1e18)");
    rig.config["mysql"] = json!({"url": rig.mysql.url(), "replica_url": other.url()});
    assert!(rig.exits(2, "reindex").contains("no replica of mysql.url"));
}
