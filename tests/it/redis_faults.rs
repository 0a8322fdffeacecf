//! What Redis can do: forget, go back in time, refuse writes, and lose replies.

use fastrand::Rng;
use serde_json::json;

use crate::support::model::assert_answers;
use crate::support::process::{Signal, free_port};
use crate::support::proxy::{Proxy, Trap};
use crate::support::rig::path;
use crate::support::{Rig, Setup, pause, redis, sheets, until};

fn started(source: &'static str) -> Rig {
    let mut rig = Setup::with_source(source).build();
    rig.db.insert(1, &sheets::rows(500, &mut Rng::with_seed(21)));
    rig.start();
    rig.cached(1, &json!({}));
    rig
}

fn change(rig: &mut Rig) {
    rig.db.run("DELETE FROM sheet_rows ORDER BY id DESC LIMIT 5");
    rig.db.insert(1, &sheets::few());
}

fn assert_recovered(rig: &mut Rig) {
    rig.heals();
    rig.wait();
    let reply = rig.cached(1, &json!({}));
    assert_answers(&rig.rows_of(1), &json!({}), &reply);
    until(5, || rig.query(1, &json!({}))["state"] == "live");
}

#[test]
fn a_wiped_redis_answers_503_until_it_is_whole_again() {
    let mut rig = started("binlog");
    rig.daemons[0].signal(Signal::SIGSTOP);
    rig.spawn("serve");
    rig.redis().run("FLUSHALL");
    for path in [path(1, "query"), path(1, "options"), path("nobody", "query")] {
        assert_eq!(rig.attempt(&path, Some(&json!({}))).unwrap().1["error"]["code"], "index_incomplete");
    }
    assert_eq!((rig.status()["state"].as_str(), rig.attempt("/readyz", None).unwrap().0), (Some("incomplete"), 503));

    rig.daemons[0].signal(Signal::SIGCONT);
    until(60, || {
        let (status, reply) = rig.attempt(&path(1, "query"), Some(&json!({}))).unwrap();
        assert!(status == 503 || reply["total"] == 500, "{reply}");
        status == 200
    });
    rig.nodes[0].restart();
    assert_recovered(&mut rig);
}

#[test]
fn an_old_dump_is_noticed_whether_or_not_the_worker_was_running() {
    for source in ["binlog", "outbox"] {
        let mut rig = started(source);
        for is_running in [true, false] {
            rig.redis().run("SAVE");
            change(&mut rig);
            rig.check();
            pause(1500);
            if !is_running {
                rig.daemons[0].kill();
            }
            rig.nodes[0].restart();
            if !is_running {
                rig.spawn("run");
            }
            assert_recovered(&mut rig);
        }
    }
}

#[test]
fn a_reader_does_not_take_an_old_dump_for_the_live_index_that_it_has_just_seen() {
    let mut rig = started("binlog");
    rig.stop();
    rig.redis().run("SAVE");
    rig.start();
    rig.spawn("serve");
    rig.daemons[0].signal(Signal::SIGSTOP);
    let uncached = json!({"filter": {"half": true}});
    assert_eq!(rig.query(1, &uncached)["state"], "live");
    rig.nodes[0].restart();
    assert_eq!(rig.query(1, &uncached)["state"], "stale");
}

#[test]
fn refused_writes_wait_and_readers_are_told() {
    let mut rig = started("binlog");
    let unreachable = format!("REPLICAOF 127.0.0.1 {}", free_port());
    for (spoil, mend) in [("CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0"), (&unreachable, "REPLICAOF NO ONE")] {
        rig.redis().run(spoil);
        change(&mut rig);
        until(20, || rig.attempt(&path(1, "query"), Some(&json!({}))).unwrap().1["state"] == "stale");
        rig.exits(2, "wait --timeout 0.2");
        rig.redis().run(mend);
        assert_recovered(&mut rig);
    }
    assert_eq!(rig.reconciles(), 1);
}

#[test]
fn lost_scripts_and_keys_of_the_wrong_type() {
    let mut rig = started("binlog");
    for damage in [
        "SCRIPT FLUSH",
        "SET fs:{sheet:1}:search:省份:安徽 text",
        "SET fs:{sheet:1}:option:分 text",
        "SET fs:{sheet:1}:rows text",
        "SET fs:{sheet:1}:all text",
        "SET fs:{sheet:1}:blocks text",
        "SET fs:{sheet:1}:stamp text",
    ] {
        rig.redis().run(damage);
        change(&mut rig);
        assert_recovered(&mut rig);
    }
}

#[test]
fn an_evicting_policy_stops_the_worker_until_it_is_undone() {
    let mut rig = started("binlog");
    rig.redis().run("CONFIG SET maxmemory-policy allkeys-lru");
    until(20, || rig.status()["state"] == "stale");
    rig.redis().run("DEL fs:{sheet:1}:search:half:true");
    rig.redis().run("CONFIG SET maxmemory-policy noeviction");
    assert_recovered(&mut rig);
}

#[test]
fn a_commit_is_cut_off_on_either_side_and_the_worker_killed_there() {
    for source in ["binlog", "outbox"] {
        let mut rig = Setup::with_source(source).build();
        let proxy = Proxy::to(rig.redis().port);
        rig.config["redis"]["url"] = redis::url_at(proxy.port).into();
        rig.db.insert(1, &sheets::few());
        rig.start();
        for (trap, dies) in
            [(Trap::DropRequest, false), (Trap::DropReply, false), (Trap::DropRequest, true), (Trap::DropReply, true)]
        {
            rig.cached(1, &json!({}));
            proxy.set_trap("ZADD", trap);
            rig.db.insert(1, &sheets::few());
            until(20, || proxy.has_sprung());
            if dies {
                rig.daemons.clear();
                rig.spawn("run");
            }
            assert_recovered(&mut rig);
        }
        assert_eq!(rig.reconciles(), 1);
    }
}
