//! What the worker can do: die, freeze, and run twice.

use fastrand::Rng;
use serde_json::json;

use crate::support::model::assert_answers;
use crate::support::process::Signal;
use crate::support::rig::path;
use crate::support::{Rig, pause, sheets, until};

#[test]
fn a_worker_killed_during_a_reconcile_still_owes_it() {
    let mut rig = Rig::new();
    rig.db.insert(1, &sheets::rows(20_000, &mut Rng::with_seed(31)));
    rig.spawn("run");
    until(60, || rig.redis().get::<u32>("HLEN fs:{sheet:1}:rows") > 0);
    rig.daemons.clear();
    rig.spawn("serve");
    assert_eq!(rig.attempt(&path(1, "query"), Some(&json!({}))).unwrap().0, 503);
    assert_eq!(rig.redis().get::<String>("GET fs:state:sheet"), "incomplete");
    rig.start();
    rig.assert_equal();

    rig.db.run("TRUNCATE sheet_rows");
    until(60, || rig.redis().get::<String>("GET fs:state:sheet") == "rebuilding");
    rig.daemons.clear();
    rig.start();
    rig.assert_equal();
    assert_eq!(rig.redis().get::<String>("GET fs:state:sheet"), "live");
}

#[test]
fn a_frozen_leader_wakes_to_find_itself_fenced_out() {
    let mut rig = Rig::new();
    rig.db.insert(1, &sheets::rows(500, &mut Rng::with_seed(32)));
    rig.start();
    let (first, leader) = (rig.config["http"].clone(), rig.status()["leader"].clone());
    rig.cached(1, &json!({}));
    rig.spawn("run");
    assert_eq!(rig.query(1, &json!({}))["total"], 500);

    rig.churning(33, |rig| {
        pause(300);
        rig.daemons[0].signal(Signal::SIGSTOP);
        until(30, || rig.status()["leader"].as_str().is_some_and(|now| now != leader));
        pause(300);
    });
    rig.check();
    let stamp = || rig.redis().get::<String>("GET fs:{sheet:1}:stamp").split(' ').take(2).collect::<String>();
    let before = stamp();
    rig.daemons[0].signal(Signal::SIGCONT);
    until(30, || rig.log().matches("standing by").count() == 2);
    assert_eq!(stamp(), before);
    rig.assert_equal();
    rig.config["http"] = first;
    assert_answers(&rig.rows_of(1), &json!({}), &rig.query(1, &json!({})));
}

#[test]
fn two_copies_with_different_settings_take_turns_without_a_fight() {
    let mut rig = Rig::new();
    rig.db.insert(7, &sheets::few());
    rig.start();
    rig.config["index"][0]["exclude_fields"] = json!(["分"]);
    rig.spawn("run");
    assert!(rig.exits(2, "wait --timeout 2").contains("other settings"));
    assert!(rig.exits(2, "reindex").contains("other settings"));
    rig.assert_equal();

    rig.daemons.swap(0, 1);
    rig.stop();
    rig.setup.select = r#"SELECT id, tenant_id, id, JSON_REMOVE(details, '$."分"') FROM sheet_rows"#;
    rig.check();
    assert_eq!(rig.reconciles(), 2);
}

#[test]
fn without_a_worker_replies_are_stale_and_uncached() {
    let mut rig = Rig::new();
    rig.db.insert(7, &sheets::few());
    rig.start();
    rig.cached(7, &json!({}));
    rig.daemons.clear();
    rig.spawn("serve");
    until(15, || {
        let reply = rig.query(7, &json!({}));
        reply["state"] == "stale" && reply["cached"] == false && reply["total"] == 3
    });
    let (status, reply) = rig.attempt("/v1/wait?timeout=0.2", Some(&json!({}))).unwrap();
    assert!(status == 504 && reply.to_string().contains("no worker"), "{reply}");
}

#[test]
fn a_reindex_of_an_index_that_the_leader_lacks_gives_up() {
    let mut rig = Rig::new();
    rig.start();
    rig.config["index"][0]["name"] = "other".into();
    assert!(rig.exits(2, "reindex").contains("not following the index \"other\""));
}

#[test]
fn a_long_pause_of_the_worker_costs_no_comparison() {
    let mut rig = Rig::new();
    rig.db.insert(7, &sheets::few());
    rig.start();
    rig.daemons[0].signal(Signal::SIGSTOP);
    rig.redis().run("CONFIG RESETSTAT");
    pause(11_000);
    rig.db.insert(7, &sheets::few());
    rig.daemons[0].signal(Signal::SIGCONT);
    rig.check();
    assert_eq!(rig.redis().info("cmdstat_hscan"), "");
}
