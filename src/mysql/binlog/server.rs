//! The server's side of replication: its settings, and the end of its log.

use crate::error::{Error, Result};
use crate::model::position::{GtidSet, Position};
use crate::model::table_name::{NamePattern, TablePattern};
use crate::mysql::db::{Db, TextRow};
use crate::mysql::error::{MySqlError, mysql_code};
use crate::mysql::replica;

pub(super) const GRANT: &str =
    "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO the user, or set mysql.source = \"outbox\"";

/// Each setting that would keep us from following the log row by row, with its fix.
pub async fn problems(primary: &Db, patterns: &[TablePattern]) -> Result<Vec<String>> {
    let db = primary.source();
    if db.variable("log_bin").await?.as_deref() != Some("ON") {
        return Ok(vec!["MySQL's binlog is off; start mysqld with --log-bin, or set mysql.source = \"outbox\"".into()]);
    }
    let mut problems = Vec::new();
    for (name, wanted) in [("binlog_format", "ROW"), ("binlog_row_image", "FULL"), ("binlog_order_commits", "ON")] {
        if let Some(found) = db.variable(name).await?.filter(|found| found != wanted) {
            problems
                .push(format!("MySQL has {name} = {found}; run SET GLOBAL {name} = '{wanted}', and set it in my.cnf"));
        }
    }
    let status = status(db).await?;
    let worker_schema = NamePattern::exactly(db.schema());
    for schema in patterns.iter().map(|pattern| &pattern.schema).chain([&worker_schema]) {
        let lists = |column| status.text(column).split(',').any(|listed| !listed.is_empty() && schema.matches(listed));
        let is_included = status.text(2).is_empty() || lists(2) && !schema.has_star();
        let name = schema.filled_with("*");
        let problem = format!("MySQL does not log `{name}`; change binlog-do-db or binlog-ignore-db in my.cnf");
        if (lists(3) || !is_included) && !problems.contains(&problem) {
            problems.push(problem);
        }
    }
    problems.extend(unlogged_replication(primary).await?);
    Ok(problems)
}

pub async fn require_logged_replication(db: &Db) -> Result<()> {
    unlogged_replication(db).await?.map_or(Ok(()), |problem| Err(Error::Setup(problem)))
}

/// Rows that come from another server reach this one's binlog only if it is told to log them.
async fn unlogged_replication(primary: &Db) -> Result<Option<String>> {
    let db = primary.source();
    let logs_them = match db.variable("log_replica_updates").await? {
        Some(setting) => Some(setting),
        None => db.variable("log_slave_updates").await?,
    };
    if logs_them.as_deref() == Some("ON") {
        return Ok(None);
    }
    let is_galera = db.variable("wsrep_on").await?.as_deref() == Some("ON")
        && db.variable("wsrep_provider").await?.is_some_and(|provider| provider != "none");
    let problem = "MySQL applies another server's changes without logging them; \
        start mysqld with --log_slave_updates=ON, or set mysql.source = \"outbox\"";
    Ok((primary.replica.is_some() || is_galera || is_replicating(db).await?).then(|| problem.into()))
}

async fn is_replicating(db: &Db) -> Result<bool> {
    const SQL_THREAD_RUNNING: usize = 11;
    if db.is_mariadb {
        // MariaDB wants a right of its own for SHOW SLAVE STATUS.
        return Ok(db.select_one("SHOW GLOBAL STATUS LIKE 'Slaves_running'").await?.number(1) > 0);
    }
    let channels = replica::channels(db).await?;
    Ok(channels.iter().any(|channel| channel.text(SQL_THREAD_RUNNING) == "Yes"))
}

async fn status(db: &Db) -> Result<TextRow> {
    let is_recent = !db.is_mariadb && db.version >= [8, 2];
    match db.select_one(if is_recent { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" }).await {
        Err(Error::MySql(MySqlError(error))) if mysql_code(&error) == Some(1227) => {
            Err(Error::Setup(format!("MySQL: {error}; {GRANT}")))
        }
        status => status,
    }
}

pub(super) fn identity_sql(is_mariadb: bool) -> &'static str {
    if is_mariadb { "SELECT CONCAT(@@server_id, '@', @@hostname)" } else { "SELECT @@server_uuid" }
}

/// The end of the log, without its GTIDs.
pub async fn end(db: &Db) -> Result<Position> {
    let (server, status) = (db.select_one(identity_sql(db.is_mariadb)).await?, status(db).await?);
    Ok(Position {
        server: server.text(0),
        file: status.text(0),
        offset: status.number(1),
        gtids: None,
        file_created_at: None,
    })
}

/// The transactions that this server has, where it numbers them.
pub async fn executed(db: &Db) -> Result<Option<GtidSet>> {
    if db.is_mariadb {
        return Ok(Some(GtidSet::from_mariadb(&db.select_one("SELECT @@gtid_binlog_state").await?.text(0))));
    }
    let row = db.select_one("SELECT @@gtid_mode, @@GLOBAL.gtid_executed").await?;
    Ok((row.text(0) == "ON").then(|| GtidSet::from_mysql(&row.text(1))))
}

/// The file whose name `name` starts with: the first event of a stream has a checksum stuck to it.
pub async fn file_named(db: &Db, name: &str) -> Result<String> {
    let files = db.select("SHOW BINARY LOGS").await?;
    let file = files.iter().map(|row| row.text(0)).find(|file| name.starts_with(file));
    file.ok_or_else(|| Error::Interrupted("the binlog starts in a file that MySQL does not list".into()))
}
