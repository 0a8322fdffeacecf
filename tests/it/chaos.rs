//! Random faults under random writes and queries. `CHAOS_FAULTS` and `CHAOS_SEED` set a run's length and seed.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::model::{self, Row, assert_answers};
use crate::support::process::{Process, Signal};
use crate::support::proxy::{Proxy, Trap};
use crate::support::rig::path;
use crate::support::{Rig, Setup, eventually, pause, redis, setting, sheets};

/// Redis is compared with MySQL after this many faults.
const FAULTS_PER_ROUND: u32 = 10;

struct Chaos {
    rig: Rig,
    proxies: [Proxy; 2],
    queries: Vec<Value>,
    rng: Rng,
}

impl Chaos {
    fn new(source: &'static str, seed: u64) -> Self {
        let (mut rig, mut rng) = (Setup::with_source(source).build(), Rng::with_seed(seed));
        let proxies = [rig.mysql.port, rig.redis().port].map(Proxy::to);
        // The background comparison must not cover for a fault that the worker missed.
        rig.config["drift"] = json!({"interval_seconds": 0});
        rig.config["mysql"]["url"] = rig.mysql.url_at(proxies[0].port).into();
        rig.config["redis"]["url"] = redis::url_at(proxies[1].port).into();
        rig.db.insert(1, &sheets::rows(2000, &mut rng));
        rig.start();
        rig.spawn("run");
        Self { rig, proxies, queries: (0..12).map(|_| sheets::query(&mut rng)).collect(), rng }
    }

    fn write(&mut self) {
        (0..self.rng.u8(1..12)).for_each(|_| self.rig.db.run(&sheets::change(&mut self.rng)));
    }

    /// Whatever the state, a reply is a refusal or has only rows that meet its conditions.
    fn read(&mut self) {
        let query = &self.queries[self.rng.usize(..self.queries.len())];
        let Ok((status, reply)) = self.rig.attempt(&path(1, "query"), Some(query)) else { return };
        assert!(status == 200 || status == 503, "{reply}");
        let row = |row: &Value| {
            let id = row["id"].as_str().unwrap();
            Row::new(id.into(), "1".into(), id.parse().unwrap(), Some(&row["details"].to_string()))
        };
        let rows: Vec<_> = reply["rows"].as_array().into_iter().flatten().map(row).collect();
        assert_eq!(model::matching(&rows, query, None).len(), rows.len(), "{query}");
    }

    fn fault(&mut self) {
        let (worker, millis) = (self.rng.usize(..2), self.rng.u64(50..1500));
        let freeze = |process: &Process| {
            process.signal(Signal::SIGSTOP);
            pause(millis);
            process.signal(Signal::SIGCONT);
        };
        match self.rng.u8(..14) {
            0 => self.rig.daemons[worker].restart(),
            1 => {
                self.rig.daemons[worker].signal(Signal::SIGSTOP);
                self.write();
                pause(self.rng.choice([millis, 7000]).unwrap());
                self.rig.daemons[worker].signal(Signal::SIGCONT);
            }
            2 => {
                self.rig.mysql.process.restart();
                self.rig.db = self.rig.mysql.connect();
            }
            3 => freeze(&self.rig.mysql.process),
            4 => freeze(&self.rig.redis().process),
            5 => {
                self.rig.redis().run("SAVE");
                self.write();
                pause(millis);
                self.rig.nodes[0].restart();
            }
            6 => self.rig.nodes[0].restart(),
            7 => self.rig.redis().run("FLUSHALL"),
            8 => {
                self.rig.redis().run("CONFIG SET maxmemory 1");
                self.write();
                pause(millis);
                self.rig.redis().run("CONFIG SET maxmemory 0");
            }
            9 | 10 => self.proxies[worker].cut(),
            11 => self.proxies[1].set_trap("SREM", self.rng.choice([Trap::DropRequest, Trap::DropReply]).unwrap()),
            12 => {
                self.proxies[worker].freeze();
                self.write();
                pause(millis);
                self.proxies[worker].cut();
            }
            _ => self.rig.db.run("ALTER TABLE sheet_rows ADD extra INT FIRST; ALTER TABLE sheet_rows DROP extra"),
        }
    }

    fn settle(&mut self) {
        // A worker that was started while a server was down has exited, as it should; a supervisor would do this.
        for daemon in &mut self.rig.daemons {
            if !daemon.is_running() {
                daemon.restart();
            }
        }
        eventually(30, || self.rig.attempt("/healthz", None));
        self.rig.check();
        let rows = self.rig.rows_of(1);
        self.queries.iter().for_each(|query| assert_answers(&rows, query, &self.rig.query(1, query)));
    }
}

fn run(source: &'static str) {
    let faults: u32 = setting("CHAOS_FAULTS", "20").parse().unwrap();
    let mut chaos = Chaos::new(source, setting("CHAOS_SEED", "1").parse().unwrap());
    for fault in 1..=faults {
        chaos.write();
        chaos.fault();
        chaos.write();
        chaos.read();
        pause(chaos.rng.u64(..400));
        chaos.read();
        if fault % FAULTS_PER_ROUND == 0 || fault == faults {
            chaos.settle();
        }
    }
    assert!(!chaos.rig.log().contains("panicked"));
}

#[test]
fn chaos_with_the_binlog() {
    run("binlog");
}

#[test]
fn chaos_with_the_outbox() {
    run("outbox");
}
