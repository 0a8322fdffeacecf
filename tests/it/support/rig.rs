//! One MySQL, one Redis or a Cluster, and the product between them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::{Command, Output};
use std::sync::atomic::{AtomicBool, Ordering};

use mysql::prelude::Queryable;
use serde_json::{Value, json};
use tempfile::TempDir;
use ureq::http::{Request, Response};

use super::model::{self, Keys, Row};
use super::mysql::{Db, GRANTS, MySql};
use super::process::{Process, Signal, free_port};
use super::redis::Redis;
use super::{eventually, pause, setting, sheets, until};

pub const TABLE: &str = "CREATE TABLE sheet_rows (id BIGINT UNSIGNED NOT NULL AUTO_INCREMENT PRIMARY KEY, \
    tenant_id INT NOT NULL, import_id INT NULL, details JSON NULL, KEY (tenant_id))";

pub struct Setup {
    pub source: &'static str,
    pub table: String,
    /// Gives the id, tenant, order value and document of each row that belongs in the index.
    pub select: &'static str,
    pub index: Value,
    pub mysql: String,
    pub mysql_arguments: Vec<String>,
    pub redis: String,
    pub redis_settings: Vec<String>,
    pub shards: usize,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            source: "binlog",
            table: TABLE.into(),
            select: "SELECT id, tenant_id, id, details FROM sheet_rows",
            index: json!({}),
            mysql: setting("TEST_MYSQL", "mysql-8.4"),
            mysql_arguments: Vec::new(),
            redis: setting("TEST_REDIS", "redis-8"),
            redis_settings: Vec::new(),
            shards: 0,
        }
    }
}

impl Setup {
    pub fn with_source(source: &'static str) -> Self {
        Self { source, ..Self::default() }
    }

    pub fn on(mysql: &str, arguments: &[&str]) -> Self {
        Self {
            mysql: mysql.into(),
            mysql_arguments: arguments.iter().map(|&argument| argument.into()).collect(),
            ..Self::default()
        }
    }

    pub fn build(self) -> Rig {
        let home = tempfile::tempdir().unwrap();
        let mysql = MySql::start(
            home.path(),
            &self.mysql,
            &self.mysql_arguments.iter().map(String::as_str).collect::<Vec<_>>(),
        );
        mysql.root().run(&format!("{GRANTS}; USE app; {}", self.table));
        let nodes = match self.shards {
            0 => vec![Redis::start(
                home.path(),
                &self.redis,
                &self.redis_settings.iter().map(String::as_str).collect::<Vec<_>>(),
            )],
            shards => Redis::start_cluster(home.path(), &self.redis, shards),
        };
        let mut index = json!({"name": "sheet", "table": "sheet_rows", "tenant_column": "tenant_id"});
        index.as_object_mut().unwrap().extend(self.index.as_object().unwrap().clone());
        let config = json!({
            "mysql": {"url": mysql.url(), "source": self.source},
            "redis": {"url": nodes[0].url()},
            "http": {"listen": format!("127.0.0.1:{}", free_port())},
            "index": [index],
        });
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
        let mut rig = Rig { daemons: Vec::new(), db: mysql.connect(), mysql, nodes, config, setup: self, agent, home };
        rig.cli("migrate");
        if rig.setup.source == "outbox" {
            rig.install_triggers();
        }
        rig
    }
}

pub struct Rig {
    pub daemons: Vec<Process>,
    pub db: Db,
    pub mysql: MySql,
    pub nodes: Vec<Redis>,
    pub config: Value,
    pub setup: Setup,
    agent: ureq::Agent,
    pub home: TempDir,
}

impl Rig {
    pub fn new() -> Self {
        Setup::default().build()
    }

    pub fn redis(&self) -> &Redis {
        &self.nodes[0]
    }

    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.home.path().join(name);
        std::fs::write(&path, content).unwrap();
        path
    }

    pub fn install_triggers(&mut self) {
        let sql = self.cli("outbox-sql");
        self.db.run(&sql);
    }

    /// An index named `second`, on a table `second_rows` like the first.
    pub fn add_second_index(&mut self) {
        self.db.run("CREATE TABLE second_rows LIKE sheet_rows");
        let index = json!({"name": "second", "table": "second_rows", "tenant_column": "tenant_id"});
        self.config["index"].as_array_mut().unwrap().push(index);
        if self.setup.source == "outbox" {
            self.install_triggers();
        }
    }

    /// Makes random changes for as long as `work` runs.
    pub fn churning<T>(&mut self, seed: u64, work: impl FnOnce(&mut Self) -> T) -> T {
        struct Stop<'a>(&'a AtomicBool);
        impl Drop for Stop<'_> {
            fn drop(&mut self) {
                self.0.store(true, Ordering::SeqCst);
            }
        }
        let (is_over, mut db, mut rng) = (AtomicBool::new(false), self.mysql.connect(), fastrand::Rng::with_seed(seed));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while !is_over.load(Ordering::SeqCst) {
                    db.run(&sheets::change(&mut rng));
                    pause(8);
                }
            });
            let _stop = Stop(&is_over);
            work(self)
        })
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let section = |header: &str, settings: &Value| {
            let given = settings.as_object().unwrap().iter().filter(|(_, value)| !value.is_null());
            given.fold(format!("{header}\n"), |toml, (name, value)| format!("{toml}{name} = {value}\n"))
        };
        let sections = self.config.as_object().unwrap().iter().map(|(name, settings)| match settings {
            Value::Array(indexes) => indexes.iter().map(|index| section("[[index]]", index)).collect(),
            _ => section(&format!("[{name}]"), settings),
        });
        let mut command = Command::new(env!("CARGO_BIN_EXE_facetsync"));
        let file = self.file(&format!("{}.toml", fastrand::u64(..)), sections.collect::<String>());
        command.env_clear().current_dir(self.home.path()).arg("--config").arg(file).args(arguments);
        command
    }

    /// Returns what the command printed. Its words are split at spaces.
    #[track_caller]
    pub fn exits(&self, status: i32, command: &str) -> String {
        let Output { status: found, stdout, stderr } =
            self.command(&command.split(' ').collect::<Vec<_>>()).output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(found.code(), Some(status), "{command}: {stdout}{stderr}");
        if status == 2 { stderr } else { stdout }
    }

    #[track_caller]
    pub fn cli(&self, command: &str) -> String {
        self.exits(0, command)
    }

    /// Starts a daemon, to which requests go from now on.
    pub fn spawn(&mut self, command: &str) {
        self.config["http"]["listen"] = format!("127.0.0.1:{}", free_port()).into();
        self.daemons.push(Process::start(self.command(&[command]), &self.home.path().join("daemon.log")));
        until(60, || self.attempt("/healthz", None).is_ok());
    }

    #[track_caller]
    pub fn start(&mut self) {
        self.spawn("run");
        self.wait();
    }

    pub fn stop(&mut self) {
        let mut daemon = self.daemons.pop().unwrap();
        daemon.signal(Signal::SIGTERM);
        until(15, || !daemon.is_running());
        assert!(daemon.child.wait().unwrap().success());
    }

    #[track_caller]
    pub fn wait(&self) {
        self.cli("wait --timeout 120");
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.home.path().join("daemon.log")).unwrap_or_default()
    }

    /// How many the daemons have started.
    pub fn reconciles(&self) -> usize {
        self.log().matches("reconciling index").count()
    }

    pub fn address(&self) -> &str {
        self.config["http"]["listen"].as_str().unwrap()
    }

    pub fn request(
        &self,
        method: &str,
        path: &str,
        body: &[u8],
        headers: &[(&str, &str)],
    ) -> Result<Response<Vec<u8>>, ureq::Error> {
        let request = Request::builder().method(method).uri(format!("http://{}{path}", self.address()));
        let request = headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        let response =
            if method == "POST" { self.agent.run(request.body(body)?) } else { self.agent.run(request.body(())?) };
        let (head, body) = response?.into_parts();
        Ok(Response::from_parts(head, body.into_with_config().limit(1 << 32).read_to_vec()?))
    }

    /// A POST if there is a body, else a GET.
    pub fn send(&self, path: &str, body: Option<&[u8]>, headers: &[(&str, &str)]) -> Result<(u16, Value), ureq::Error> {
        let method = if body.is_some() { "POST" } else { "GET" };
        let response = self.request(method, path, body.unwrap_or_default(), headers)?;
        let text = std::str::from_utf8(response.body()).unwrap();
        Ok((response.status().as_u16(), serde_json::from_str(text).unwrap_or_else(|_| text.into())))
    }

    pub fn attempt(&self, path: &str, body: Option<&Value>) -> Result<(u16, Value), ureq::Error> {
        self.send(path, body.map(Value::to_string).as_deref().map(str::as_bytes), &[])
    }

    #[track_caller]
    pub fn fetch(&self, path: &str, body: Option<&Value>) -> Value {
        let (status, reply) = self.attempt(path, body).unwrap();
        assert_eq!(status, 200, "{reply} for {body:?}");
        reply
    }

    /// A GET whose reply is not parsed.
    pub fn fetch_text(&self, path: &str) -> String {
        let response = self.request("GET", path, &[], &[]).unwrap();
        assert_eq!(response.status(), 200);
        String::from_utf8(response.into_body()).unwrap()
    }

    #[track_caller]
    pub fn query(&self, tenant: impl std::fmt::Display, query: &Value) -> Value {
        self.fetch(&path(tenant, "query"), Some(query))
    }

    /// Asks until the reply comes from a cached page.
    #[track_caller]
    pub fn cached(&self, tenant: u32, query: &Value) -> Value {
        eventually(20, || Some(self.query(tenant, query)).filter(|reply| reply["cached"] == true).ok_or(query))
    }

    /// Calls the page script as the clients do, until it has the first page. Every part of its reply must be text.
    #[track_caller]
    pub fn page_script(&self, tenant: u32, query: &Value, page_size: usize) -> (u64, Vec<String>) {
        type Reply = (String, String, u64, Vec<String>, Vec<String>, Option<String>);
        let mut call = redis::cmd("EVAL");
        call.arg(include_str!("../../../clients/page.lua")).arg(1).arg(format!("fs:{{sheet:{tenant}}}:stamp"));
        call.arg(query.to_string()).arg(1).arg(page_size).arg(0);
        let mut connection = self.redis().connect();
        for _ in 0..1000 {
            let (status, _, total, ids, ..) = call.query::<Reply>(&mut connection).unwrap();
            if status == "hit" {
                return (total, ids);
            }
            pause(50);
        }
        panic!("the page script never had {query}");
    }

    /// One without labels, of the process that requests go to.
    pub fn metric(&self, name: &str) -> u64 {
        let metrics = self.fetch_text("/metrics");
        let value = metrics.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        value.unwrap().parse().unwrap()
    }

    pub fn status(&self) -> Value {
        serde_json::from_str::<Value>(&self.cli("status --json")).unwrap()["indexes"][0].take()
    }

    pub fn rows(&mut self) -> Vec<Row> {
        let row = |(id, tenant, score, json): (String, String, f64, Option<String>)| {
            Row::new(id, tenant, score, json.as_deref())
        };
        self.db.0.query_map(self.setup.select, row).unwrap()
    }

    pub fn rows_of(&mut self, tenant: u32) -> Vec<Row> {
        self.rows().into_iter().filter(|row| row.tenant == tenant.to_string()).collect()
    }

    pub fn public_keys(&self, index: &str) -> redis::RedisResult<Keys> {
        let mut keys = Keys::new();
        for node in self.nodes.iter().filter(|node| node.info("role") == "master") {
            let (mut names, mut reads) = (Vec::new(), redis::pipe());
            for name in node.keys(&format!("fs:{{{index}:*")) {
                match name.split_once("}:").unwrap().1.split(':').next().unwrap() {
                    "rows" => reads.hgetall(&name),
                    "all" => reads.zrange_withscores(&name, 0, -1),
                    "search" | "option" | "fields" => reads.smembers(&name),
                    _ => continue,
                };
                names.push(name);
            }
            let replies: Vec<Vec<String>> =
                if names.is_empty() { Vec::new() } else { reads.query(&mut node.connect())? };
            for (name, items) in names.into_iter().zip(replies) {
                let pairs =
                    |read: fn(&str) -> Value| items.chunks(2).map(|pair| (pair[0].clone(), read(&pair[1]))).collect();
                let members: BTreeMap<_, _> = match name.split_once("}:").unwrap().1 {
                    "rows" => pairs(|json| model::comparable(serde_json::from_str(json).unwrap_or(json.into()))),
                    "all" => pairs(|score| score.parse::<f64>().unwrap().into()),
                    _ => items.iter().map(|member| (member.clone(), Value::Null)).collect(),
                };
                keys.insert(name, members);
            }
        }
        Ok(keys)
    }

    pub fn compare(&self, index: &str, rows: &[Row]) -> Result<(), String> {
        let (wanted, found) =
            (model::public_keys(index, rows), self.public_keys(index).map_err(|error| error.to_string())?);
        match wanted.keys().chain(found.keys()).find(|key| wanted.get(*key) != found.get(*key)) {
            Some(key) => Err(format!(
                "{key}: wanted {:.300}, found {:.300}",
                json!(wanted.get(key)).to_string(),
                json!(found.get(key)).to_string()
            )),
            None => Ok(()),
        }
    }

    #[track_caller]
    pub fn assert_equal(&mut self) {
        let rows = self.rows();
        self.compare("sheet", &rows).unwrap();
    }

    /// After `wait`, Redis holds exactly what MySQL says.
    #[track_caller]
    pub fn check(&mut self) {
        self.wait();
        self.assert_equal();
    }

    /// Redis comes to hold exactly what MySQL says, with nobody's help.
    #[track_caller]
    pub fn heals(&mut self) {
        let rows = self.rows();
        eventually(60, || self.compare("sheet", &rows));
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            println!("{}", lines[lines.len().saturating_sub(25)..].join("\n"));
        }
    }
}

pub fn path(tenant: impl std::fmt::Display, leaf: &str) -> String {
    let tenant =
        percent_encoding::utf8_percent_encode(&tenant.to_string(), percent_encoding::NON_ALPHANUMERIC).to_string();
    format!("/v1/indexes/sheet/tenants/{tenant}/{leaf}")
}
