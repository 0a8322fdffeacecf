//! Checks both servers. Each problem comes with its fix.

use tokio::sync::mpsc;

use crate::config::{Config, IndexConfig, SourceKind};
use crate::coordination::checkpoint::Checkpoint;
use crate::error::{Error, Result};
use crate::model::row::IdKind;
use crate::mysql::binlog::{self, Binlog};
use crate::mysql::cascade::Reach;
use crate::mysql::db::{Db, identifier};
use crate::mysql::details::ADD_UPLOAD_COLUMN;
use crate::mysql::headers;
use crate::mysql::table::Table;
use crate::redis::connect::Connector;
use crate::redis::connection::Redis;
use crate::redis::keys::requests_channel;
use crate::redis::server::{self, Info};

const MIN_RETENTION_SECONDS: u64 = 3600;
/// From here on, search sets outgrow Redis's compact encoding.
const MANY_ROWS: u64 = 100_000;

#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Diagnosis {
    /// What is wrong or risky.
    pub problems: Vec<String>,
    /// What works, and could work better.
    pub hints: Vec<String>,
}

pub async fn doctor(config: &Config) -> Result<Diagnosis> {
    let (db, connector) = (Db::connect(config).await?, Connector::new(&config.redis)?);
    let redis = connector.connect().await?;
    let problems = server_problems(config, &db, &redis).await.iter().map(Error::to_string).collect();
    let mut found = Diagnosis { problems, hints: Vec::new() };

    let mut compact_rows = 0;
    for index in &config.indexes {
        match Table::load(&db, index, &config.mysql).await {
            Ok(table) => {
                found.examine_table(&table, config.mysql.source);
                compact_rows += if table.schema.ids == IdKind::Text { 0 } else { table.estimated_rows };
            }
            Err(error) => found.problems.push(error.to_string()),
        }
    }
    if headers::digest(&db, "").await?.is_none() {
        found.hints.push("`import` needs the table facetsync_uploads; run `facetsync migrate`, and grant it".into());
    }
    if config.mysql.source == SourceKind::Binlog {
        found.problems.extend(short_retention(&db).await?);
    }
    if let Err(error) = connector.subscribe(&redis, &requests_channel(&config.redis.prefix)).await {
        found.problems.push(format!("{error}; run ACL SETUSER with &{}:*", config.redis.prefix));
    }
    found.examine_memory(&redis, compact_rows).await?;
    Ok(found)
}

/// Fails on what keeps a worker from starting.
///
/// A table that has gone from under an index stops only that index, as it would in a running worker. One that has never
/// been indexed is a mistake in the settings.
pub(crate) async fn require_ready(config: &Config, db: &Db, redis: &Redis) -> Result<()> {
    if let Some(problem) = server_problems(config, db, redis).await.into_iter().next() {
        return Err(problem);
    }
    let checkpoint = Checkpoint::load(db).await?;
    let mut stopped = Vec::new();
    for index in &config.indexes {
        let saved = checkpoint.indexes.get(&index.name);
        match require_table(config, db, index).await {
            Err(error) if saved.is_some_and(|saved| saved.built && saved.settings == index.fingerprint()) => {
                stopped.push(error)
            }
            outcome => outcome?,
        }
    }
    if stopped.len() == config.indexes.len() { stopped.pop().map_or(Ok(()), Err) } else { Ok(()) }
}

async fn server_problems(config: &Config, db: &Db, redis: &Redis) -> Vec<Error> {
    let mut checks = vec![
        server::require_version(redis).await,
        server::require_no_eviction(redis, &config.redis).await,
        worker_tables(db).await,
    ];
    if config.mysql.source == SourceKind::Binlog {
        match binlog::server::problems(db).await {
            Ok(problems) if problems.is_empty() => checks.push(open_stream(db).await),
            Ok(problems) => checks.extend(problems.into_iter().map(Error::Setup).map(Err)),
            Err(error) => checks.push(Err(error)),
        }
    }
    checks.into_iter().filter_map(Result::err).collect()
}

async fn worker_tables(db: &Db) -> Result<()> {
    db.require_writable().await?;
    Checkpoint::load(db).await.map(drop)
}

pub(crate) async fn require_table(config: &Config, db: &Db, index: &IndexConfig) -> Result<()> {
    let table = Table::load(db, index, &config.mysql).await?;
    table.triggers.problem(&table).map_or(Ok(()), |problem| Err(Error::Setup(problem)))
}

async fn open_stream(db: &Db) -> Result<()> {
    let end = binlog::server::end(db).await?;
    let (_, no_barriers) = mpsc::unbounded_channel();
    Binlog::open(db.clone(), Vec::new(), &end.server, &end, no_barriers).await.map(drop)
}

async fn short_retention(db: &Db) -> Result<Option<String>> {
    let seconds = db.variable("binlog_expire_logs_seconds").await?.and_then(|seconds| seconds.parse::<u64>().ok());
    Ok(seconds.filter(|seconds| (1..MIN_RETENTION_SECONDS).contains(seconds)).map(|seconds| {
        format!(
            "MySQL keeps its binlog for {seconds} s only, and any longer stop costs a full reconcile; \
             run SET GLOBAL binlog_expire_logs_seconds = 86400"
        )
    }))
}

impl Diagnosis {
    fn examine_table(&mut self, table: &Table, source: SourceKind) {
        self.problems.extend(table.triggers.problem(table));
        let name = identifier(&table.config.table);
        if let Some(column) = table.config.tenant_column.as_deref().filter(|_| !table.tenant_is_indexed).map(identifier)
        {
            self.problems.push(format!(
                "{name} has no index on {column}, so repairing one tenant reads the whole table; run ALTER TABLE {name} ADD INDEX ({column})"
            ));
        }
        if table.config.is_default && table.upload_column().is_none() {
            self.hints.push(format!("to replace, delete and query uploads, run {ADD_UPLOAD_COLUMN}"));
        }
        for cascade in &table.cascades {
            let (parent, key) = (identifier(&cascade.last().parent.table), identifier(&cascade.last().name));
            if cascade.is_cyclic || cascade.reach == Reach::Unknown && source == SourceKind::Binlog {
                self.hints.push(format!(
                    "each change that cascades from {parent} through {key} costs a reconcile of {name}; \
                     if that is frequent, delete the rows in between first, or DROP FOREIGN KEY {key}"
                ));
            }
        }
    }

    async fn examine_memory(&mut self, redis: &Redis, compact_rows: u64) -> Result<()> {
        let memory = Info::read(redis, "memory").await?;
        for (used, max) in memory.numbers("used_memory").zip(memory.numbers("maxmemory")) {
            if max > 0 && used > max / 10 * 8 {
                let (share, wanted) = (100 * used / max, used.div_ceil(1 << 19));
                self.problems.push(format!(
                    "Redis uses {share}% of its maxmemory, and writes stop at 100%; run CONFIG SET maxmemory {wanted}mb"
                ));
            }
        }
        if compact_rows >= MANY_ROWS && server::intset_limit(redis).await.is_none_or(|limit| limit < 4096) {
            self.hints.push("large sets of integer ids take less memory after CONFIG SET set-max-intset-entries 65536, unless that is set already".into());
        }
        Ok(())
    }
}
