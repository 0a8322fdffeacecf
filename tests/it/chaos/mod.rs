//! Random faults under random writes and queries. `CHAOS_FAULTS` and `CHAOS_SEED` set a run's length and seed.

mod clock;

use std::net::TcpStream;

use fastrand::Rng;
use serde_json::{Value, json};

use self::clock::Clock;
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
    clock: Clock,
    /// Where each daemon listens.
    addresses: Vec<String>,
    rng: Rng,
}

impl Chaos {
    fn new(source: &'static str, seed: u64) -> Self {
        let (mut rig, mut rng) = (Setup::with_source(source).build(), Rng::with_seed(seed));
        rig.add_second_index();
        let proxies = [rig.mysql.port, rig.redis().port].map(Proxy::to);
        // The background comparison must not cover for a fault that the worker missed.
        rig.config["drift"] = json!({"interval_seconds": 0});
        // In plain text, so that the proxy can tell the binlog's connection.
        rig.config["mysql"]["url"] =
            format!("mysql://app:mysql-secret@127.0.0.1:{}/app?ssl-mode=disabled", proxies[0].port).into();
        rig.config["redis"]["url"] = redis::url_at(proxies[1].port).into();
        rig.db.insert(1, &sheets::rows(2000, &mut rng));
        let mut addresses = Vec::new();
        for command in ["run", "run", "serve"] {
            rig.spawn(command);
            addresses.push(rig.address().to_owned());
        }
        rig.wait();
        let clock = Clock::start(rig.address());
        Self { rig, proxies, clock, addresses, queries: (0..12).map(|_| sheets::query(&mut rng)).collect(), rng }
    }

    fn write(&mut self) {
        (0..self.rng.u8(1..12)).for_each(|_| self.rig.db.run(&sheets::change(&mut self.rng)));
        self.clock.tick(&mut self.rig.db);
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
        match self.rng.u8(..22) {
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
            13 => self.around("ALTER TABLE sheet_rows ADD extra INT FIRST", 0, "ALTER TABLE sheet_rows DROP extra"),
            14 => {
                let modify = |kind| format!("ALTER TABLE sheet_rows MODIFY tenant_id {kind} NOT NULL");
                self.around(&modify("BIGINT"), millis, &modify("INT"));
            }
            15 => {
                self.rig.db.run("RENAME TABLE second_rows TO away");
                self.rig.db.run(&sheets::change(&mut self.rng));
                pause(millis);
                self.rig.db.run("RENAME TABLE away TO second_rows");
            }
            16 => self.around("SET GLOBAL read_only = ON", 2 * millis, "SET GLOBAL read_only = OFF"),
            17 => {
                self.rig.db.run("LOCK TABLES sheet_rows WRITE");
                pause(millis);
                self.rig.db.run("UNLOCK TABLES");
            }
            18 => {
                self.rig.db.insert(2, &sheets::rows(3000, &mut self.rng));
                pause(millis / 4);
                self.rig.db.run("DELETE FROM sheet_rows WHERE tenant_id = 2");
            }
            19 => self.around("SET binlog_format = 'STATEMENT'", 0, "SET binlog_format = 'ROW'"),
            20 => {
                self.proxies[0].refuse(Some("master_heartbeat_period"));
                self.proxies[0].cut();
                self.write();
                pause(self.rng.choice([millis, millis, millis, 11_000]).unwrap());
                self.proxies[0].refuse(None);
            }
            _ => {
                self.rig.redis().run("SAVE");
                self.write();
                self.rig.daemons[..2].iter_mut().for_each(Process::restart);
                self.rig.db.run("UPDATE facetsync_leases SET expires_at = 1");
                pause(millis);
                self.rig.nodes[0].restart();
            }
        }
    }

    /// Writes between two statements.
    fn around(&mut self, first: &str, millis: u64, second: &str) {
        self.rig.db.run(first);
        self.write();
        pause(millis);
        self.rig.db.run(second);
    }

    fn settle(&mut self) {
        // A worker that was started while a server was down has exited, as it should; a supervisor would do this.
        for (daemon, address) in self.rig.daemons.iter_mut().zip(&self.addresses) {
            eventually(60, || {
                if !daemon.is_running() {
                    daemon.restart();
                }
                TcpStream::connect(address)
            });
        }
        self.rig.check();
        self.rig.cli("verify --index second");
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
    assert!(chaos.clock.stop() > 0);
}

#[test]
fn chaos_with_the_binlog() {
    run("binlog");
}

#[test]
fn chaos_with_the_outbox() {
    run("outbox");
}
