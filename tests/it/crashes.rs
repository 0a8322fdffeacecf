//! The worker dies between any two steps of writing, once or twice running, and Redis then goes back in time.

use serde_json::json;

use crate::support::process::Process;
use crate::support::{Rig, Setup, pause, sheets, until};

const POINTS: [&str; 5] = ["after_plan", "before_commit", "after_commit", "after_versions", "after_checkpoint"];

/// Runs a worker until it dies at the point. `nudge` gives it work, in case a replay has none that leads there.
fn crash_at(rig: &mut Rig, point: &str, nudge: impl Fn(&mut Rig)) {
    let mut command = rig.command(&["run"]);
    command.env("FACETSYNC_CRASH_AT", point);
    let mut worker = Process::start(command, &rig.home.path().join("daemon.log"));
    let mut polls = 0;
    until(60, || {
        polls += 1;
        if polls % 35 == 0 {
            nudge(rig);
        }
        !worker.is_running()
    });
    assert_eq!(worker.child.wait().unwrap().code(), Some(137));
    rig.db.run("UPDATE facetsync_leases SET expires_at = 1");
}

/// Each of the `series` is some points to die at, one after the other.
fn survives(source: &'static str, series: impl IntoIterator<Item = Vec<&'static str>>) {
    let mut rig = Setup::with_source(source).build();
    rig.db.insert(7, &sheets::few());
    rig.cli("reindex");
    for (round, points) in series.into_iter().enumerate() {
        println!("crashing at {points:?}");
        rig.redis().run("SAVE");
        rig.db.run(&format!("UPDATE sheet_rows SET details = JSON_OBJECT('round', {round}) WHERE id = 1"));
        for point in points {
            // Another tenant, since a new version of the first would cover up one that was never saved.
            crash_at(&mut rig, point, |rig| rig.db.insert(8, &[json!({})]));
        }
        rig.start();
        rig.assert_equal();
        rig.stop();

        rig.nodes[0].restart();
        rig.start();
        rig.assert_equal();
        rig.stop();
    }
}

#[test]
fn a_crash_at_each_point() {
    for source in ["binlog", "outbox"] {
        survives(source, POINTS.map(|point| vec![point]));
    }
}

#[test]
fn crashes_at_each_pair_of_points() {
    survives("binlog", POINTS.iter().flat_map(|&first| POINTS.map(|second| vec![first, second])));
}

#[test]
fn a_crash_while_a_tenant_s_keys_are_dropped_leaves_none_behind() {
    let mut rig = Rig::new();
    rig.db.insert(7, &Vec::from_iter((0..2000).map(|n| json!({"n": n}))));
    rig.cli("reindex");
    rig.db.run("DELETE FROM sheet_rows");
    crash_at(&mut rig, "after_dropping_rows", |_| {});
    assert!(rig.redis().keys("*:search:*").len() > 1000);
    rig.db.insert(7, &sheets::few());
    rig.start();
    rig.assert_equal();
}

#[test]
fn the_comparison_after_a_restart_of_mysql_outlasts_the_worker() {
    let mut rig = Rig::new();
    rig.config["drift"] = json!({"interval_seconds": 0});
    rig.db.insert(7, &sheets::few());
    rig.cli("reindex");
    // As if the crash had undone a commit that the worker had been sent.
    rig.db.run("SET sql_log_bin = 0; DELETE FROM sheet_rows WHERE id = 1");
    rig.mysql.process.restart();
    rig.db = rig.mysql.connect();
    crash_at(&mut rig, "after_plan", |_| {});
    // The next leader can no longer tell that MySQL has restarted.
    pause(1500);
    rig.db.run("UPDATE facetsync_leases SET marker = UNIX_TIMESTAMP(NOW(6)) * 1000000");
    rig.spawn("run");
    rig.heals();
}
