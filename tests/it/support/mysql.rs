use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use mysql::prelude::Queryable;
use mysql::{Conn, OptsBuilder};

use super::eventually;
use super::process::{Process, free_port, server_program, succeed};

pub const GRANTS: &str = "CREATE DATABASE app; CREATE USER app@'%' IDENTIFIED BY 'mysql-secret'; \
    GRANT ALL ON app.* TO app@'%'; GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO app@'%'";

pub struct MySql {
    pub process: Process,
    pub port: u16,
    pub is_mariadb: bool,
    flavor: String,
    socket: PathBuf,
}

impl MySql {
    pub fn start(parent: &Path, flavor: &str, arguments: &[&str]) -> Self {
        let (program, port) = (server_program(flavor), free_port());
        let (home, is_mariadb) = (parent.join(format!("mysql-{port}")), program.ends_with("mariadbd"));
        succeed(Command::new("cp").arg("-r").arg(template(&program, flavor, is_mariadb)).arg(&home));
        _ = std::fs::remove_file(home.join("auto.cnf"));
        let socket = home.join("socket");
        let mut command = base(&program, &home);
        command.args([
            format!("--socket={}", socket.display()),
            format!("--port={port}"),
            format!("--server-id={port}"),
        ]);
        command.args(["--bind-address=127.0.0.1", "--loose-mysqlx=OFF", "--log-bin=binlog", "--binlog-format=ROW"]);
        command.args(["--character-set-server=utf8mb4", "--max-allowed-packet=256M", "--performance-schema=OFF"]);
        command
            .arg("--log-bin-trust-function-creators=ON")
            .arg(format!("--tmpdir={}", parent.display()))
            .args(arguments);
        let process = Process::start(command, &parent.join(format!("mysql-{port}.log")));
        let server = Self { process, port, is_mariadb, flavor: flavor.into(), socket };
        server.root();
        server
    }

    /// Another server, which replicates this one from its beginning.
    pub fn start_replica(&self, parent: &Path, arguments: &[&str]) -> Self {
        let replica = Self::start(parent, &self.flavor, &[arguments, &["--log-slave-updates"]].concat());
        let port = self.port;
        replica.root().run(&match replica.is_mariadb {
            true => format!(
                "CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = {port}, MASTER_USER = 'app', \
                 MASTER_PASSWORD = 'mysql-secret'; START REPLICA"
            ),
            false => format!(
                "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = {port}, SOURCE_USER = 'app', \
                 SOURCE_PASSWORD = 'mysql-secret', SOURCE_SSL = 1; START REPLICA"
            ),
        });
        replica
    }

    /// A connection as root, to no database.
    pub fn root(&self) -> Db {
        let options = OptsBuilder::new().socket(self.socket.to_str()).user(Some("root"));
        let options = options.init(vec!["SET NAMES utf8mb4, time_zone = '+00:00'"]);
        Db(eventually(120, || Conn::new(options.clone())))
    }

    pub fn connect(&self) -> Db {
        let mut db = self.root();
        db.run("USE app");
        db
    }

    pub fn url(&self) -> String {
        self.url_at(self.port)
    }

    pub fn url_at(&self, port: u16) -> String {
        // That build offers no TLS version that is still in use.
        let options = if self.flavor == "mysql-5.7" { "?ssl-mode=disabled" } else { "" };
        format!("mysql://app:mysql-secret@127.0.0.1:{port}/app{options}")
    }
}

fn base(program: &Path, home: &Path) -> Command {
    let mut command = Command::new(program);
    command.arg("--no-defaults").arg(format!("--datadir={}", home.display()));
    command.arg(format!("--user={}", succeed(Command::new("id").arg("-un")).trim()));
    command
}

/// An initialised data directory, which takes far longer to make than to copy.
fn template(program: &Path, flavor: &str, is_mariadb: bool) -> PathBuf {
    static MAKING: Mutex<()> = Mutex::new(());
    let (_turn, template) = (MAKING.lock(), Path::new(env!("CARGO_TARGET_TMPDIR")).join(flavor));
    if !template.exists() {
        let draft = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let home = draft.path().join("data");
        match is_mariadb {
            true => succeed(
                base(Path::new("mariadb-install-db"), &home)
                    .args(["--auth-root-authentication-method=normal", "--skip-test-db"]),
            ),
            false => succeed(base(program, &home).arg("--initialize-insecure")),
        };
        std::fs::rename(home, &template).unwrap();
    }
    template
}

pub struct Db(pub Conn);

impl Db {
    pub fn attempt(&mut self, statements: &str) -> mysql::Result<()> {
        let mut results = self.0.query_iter(statements)?;
        while let Some(rows) = results.iter() {
            rows.collect::<mysql::Result<Vec<_>>>()?;
        }
        Ok(())
    }

    #[track_caller]
    pub fn run(&mut self, statements: &str) {
        self.attempt(statements).unwrap_or_else(|error| panic!("{error} in {statements:.300}"));
    }

    #[track_caller]
    pub fn value(&mut self, query: &str) -> String {
        self.0.query_first::<mysql::Row, _>(query).unwrap().unwrap().take(0).unwrap()
    }

    #[track_caller]
    pub fn insert(&mut self, tenant: impl ToString, documents: &[serde_json::Value]) {
        for documents in documents.chunks(1000) {
            self.run(&insert_sql(&tenant.to_string(), documents));
        }
    }
}

pub fn insert_sql(tenant: &str, documents: &[serde_json::Value]) -> String {
    let rows: Vec<_> =
        documents.iter().map(|document| format!("({}, {})", quote(tenant), quote(&document.to_string()))).collect();
    format!("INSERT INTO sheet_rows (tenant_id, details) VALUES {}", rows.join(","))
}

pub fn quote(text: &str) -> String {
    mysql::Value::from(text).as_sql(false)
}
