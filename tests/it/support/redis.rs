use std::path::Path;
use std::process::Command;

use redis::{Connection, FromRedisValue, RedisResult};

use super::process::{Process, free_port, server_program};
use super::{eventually, until};

/// The least rights that the docs ask for. They include neither `SCAN` nor `KEYS`.
const ACL: &str = include_str!("../../../deploy/redis.acl");

pub struct Redis {
    pub process: Process,
    pub port: u16,
    bus_port: u16,
}

impl Redis {
    pub fn start(parent: &Path, flavor: &str, settings: &[&str]) -> Self {
        let common = [ACL.trim(), "save \"\"", "repl-diskless-sync-delay 0"];
        Self::launch(parent, flavor, &[&common, settings].concat(), &[], 0)
    }

    pub fn start_sentinel(parent: &Path, flavor: &str, primary: &Self) -> Self {
        let monitor = format!("sentinel monitor main 127.0.0.1 {} 1", primary.port);
        let settings = [&monitor, "sentinel down-after-milliseconds main 1000", "sentinel failover-timeout main 3000"];
        Self::launch(parent, flavor, &settings, &["--sentinel"], 0)
    }

    /// A Cluster node that knows `others`, and has no slots yet.
    pub fn start_node(parent: &Path, flavor: &str, others: &[Self], settings: &[&str]) -> Self {
        let bus_port = free_port();
        let bus = format!("cluster-port {bus_port}");
        let own = [
            ACL.trim(),
            "save \"\"",
            "repl-diskless-sync-delay 0",
            "cluster-enabled yes",
            "cluster-node-timeout 2000",
            &bus,
        ];
        let node = Self::launch(parent, flavor, &[&own, settings].concat(), &[], bus_port);
        for other in others {
            node.run(&format!("CLUSTER MEET 127.0.0.1 {} {}", other.port, other.bus_port));
        }
        node
    }

    pub fn start_cluster(parent: &Path, flavor: &str, shards: usize) -> Vec<Self> {
        let mut nodes = Vec::new();
        for shard in 0..shards {
            let node = Self::start_node(parent, flavor, &nodes, &[]);
            node.run(&format!("CLUSTER ADDSLOTSRANGE {} {}", 16384 * shard / shards, 16384 * (shard + 1) / shards - 1));
            nodes.push(node);
        }
        until(30, || nodes.iter().all(|node| node.get::<String>("CLUSTER INFO").contains("state:ok")));
        nodes
    }

    fn launch(parent: &Path, flavor: &str, settings: &[&str], arguments: &[&str], bus_port: u16) -> Self {
        let port = free_port();
        let home = parent.join(format!("redis-{port}"));
        std::fs::create_dir(&home).unwrap();
        let config = format!("port {port}\nbind 127.0.0.1\ndir {}\n{}\n", home.display(), settings.join("\n"));
        std::fs::write(home.join("redis.conf"), config).unwrap();
        let mut command = Command::new(server_program(flavor));
        command.arg(home.join("redis.conf")).args(arguments);
        let server = Self { process: Process::start(command, &home.join("log")), port, bus_port };
        server.connect();
        server
    }

    pub fn restart(&mut self) {
        self.process.restart();
        self.connect();
    }

    /// With all rights.
    pub fn connect(&self) -> Connection {
        eventually(30, || {
            let mut connection = redis::Client::open(("127.0.0.1", self.port))?.get_connection()?;
            redis::cmd("PING").exec(&mut connection).map(|()| connection)
        })
    }

    pub fn url(&self) -> String {
        url_at(self.port)
    }

    /// The command's words are split at spaces.
    pub fn attempt<T: FromRedisValue>(&self, command: &str) -> RedisResult<T> {
        redis::Cmd::new().arg(command.split(' ').collect::<Vec<_>>()).query(&mut self.connect())
    }

    #[track_caller]
    pub fn get<T: FromRedisValue>(&self, command: &str) -> T {
        self.attempt(command).unwrap()
    }

    #[track_caller]
    pub fn run(&self, command: &str) {
        self.get::<redis::Value>(command);
    }

    pub fn keys(&self, pattern: &str) -> Vec<String> {
        self.get(&format!("KEYS {pattern}"))
    }

    pub fn info(&self, name: &str) -> String {
        let info: String = self.get("INFO everything");
        info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap_or_default().into()
    }
}

pub fn url_at(port: u16) -> String {
    format!("redis://facetsync:change-me@127.0.0.1:{port}")
}
