use fastrand::Rng;
use serde_json::json;

use crate::servers::exercise;
use crate::support::model::assert_answers;
use crate::support::process::Signal;
use crate::support::redis::Redis;
use crate::support::rig::path;
use crate::support::{Rig, Setup, eventually, pause, sheets, until};

fn cluster() -> Rig {
    Setup { shards: 3, ..Setup::default() }.build()
}

fn filled() -> Rig {
    let (mut rig, mut rng) = (cluster(), Rng::with_seed(51));
    (0..12).for_each(|tenant| rig.db.insert(tenant, &sheets::rows(100, &mut rng)));
    rig.start();
    rig
}

fn owner(rig: &Rig, key: &str) -> usize {
    rig.nodes.iter().position(|node| !node.keys(key).is_empty()).unwrap()
}

fn assert_recovered(rig: &mut Rig) {
    rig.heals();
    rig.wait();
    for tenant in 0..12 {
        assert_answers(&rig.rows_of(tenant), &json!({}), &rig.cached(tenant, &json!({})));
    }
}

#[test]
fn everything_works_across_shards() {
    let mut rig = cluster();
    exercise(&mut rig);
    assert!(rig.nodes.iter().all(|node| !node.keys("*:rows").is_empty()));
    assert_eq!(rig.status()["tenants"], 12);
    rig.cli("doctor");
}

fn move_slot(nodes: &[Redis], from: usize, to: usize, slot: u16) {
    let [source, target] = [from, to].map(|node| nodes[node].get::<String>("CLUSTER MYID"));
    nodes[to].run(&format!("CLUSTER SETSLOT {slot} IMPORTING {source}"));
    nodes[from].run(&format!("CLUSTER SETSLOT {slot} MIGRATING {target}"));
    loop {
        let keys: Vec<String> = nodes[from].get(&format!("CLUSTER GETKEYSINSLOT {slot} 25"));
        if keys.is_empty() {
            break;
        }
        let destination = ("127.0.0.1", nodes[to].port, "", 0, 5000);
        redis::cmd("MIGRATE").arg(destination).arg("KEYS").arg(keys).exec(&mut nodes[from].connect()).unwrap();
        pause(30);
    }
    [to, from].iter().for_each(|&node| nodes[node].run(&format!("CLUSTER SETSLOT {slot} NODE {target}")));
}

#[test]
fn slots_move_under_load() {
    let mut rig = filled();
    rig.churning(52, |rig| {
        for key in
            ["fs:{sheet:0}:rows", "fs:{sheet:1}:rows", "fs:state:sheet", "fs:{sheet:2}:rows", "fs:{sheet:1}:rows"]
        {
            (0..3).for_each(|tenant| drop(rig.attempt(&path(tenant, "query"), Some(&json!({})))));
            let from = owner(rig, key);
            move_slot(&rig.nodes, from, (from + 1) % 3, rig.redis().get(&format!("CLUSTER KEYSLOT {key}")));
        }
    });
    assert_recovered(&mut rig);
}

#[test]
fn a_shard_fails_over_even_if_the_url_names_it() {
    let mut rig = filled();
    let replica = Redis::start_node(rig.home.path(), &rig.setup.redis, &rig.nodes, &[]);
    let primary: String = rig.redis().get("CLUSTER MYID");
    eventually(30, || replica.attempt::<()>(&format!("CLUSTER REPLICATE {primary}")));
    until(30, || replica.info("master_link_status") == "up");
    until(30, || rig.nodes.iter().all(|node| node.get::<String>("CLUSTER NODES").contains("slave")));
    rig.churning(53, |rig| {
        pause(300);
        rig.nodes[0] = replica;
        until(60, || rig.redis().info("role") == "master");
    });
    rig.config["redis"]["url"] = rig.nodes[1].url().into();
    assert_recovered(&mut rig);
}

#[test]
fn a_shard_that_comes_back_empty_or_old() {
    let mut rig = filled();
    rig.spawn("serve");
    for shard in 0..3 {
        let tenant = (0..12).find(|tenant| owner(&rig, &format!("fs:{{sheet:{tenant}}}:rows")) == shard).unwrap();
        rig.daemons[0].signal(Signal::SIGSTOP);
        rig.nodes[shard].run("FLUSHALL");
        assert_eq!(rig.attempt(&path(tenant, "query"), Some(&json!({}))).unwrap().0, 503);
        rig.daemons[0].signal(Signal::SIGCONT);
        until(60, || {
            let (status, reply) = rig.attempt(&path(tenant, "query"), Some(&json!({}))).unwrap();
            assert!(status == 503 || reply["total"] == 100, "{reply}");
            status == 200
        });
    }
    assert_recovered(&mut rig);

    let shard = (owner(&rig, "fs:state:sheet") + 1) % 3;
    rig.nodes[shard].run("SAVE");
    rig.db.run("DELETE FROM sheet_rows WHERE id % 5 = 0");
    rig.check();
    pause(1500);
    rig.nodes[shard].restart();
    assert_recovered(&mut rig);
}
