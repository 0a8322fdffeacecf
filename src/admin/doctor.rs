//! Checks both servers. Each problem comes with its fix.

use tokio::sync::mpsc;

use crate::config::{Config, SourceKind};
use crate::coordination::checkpoint::Checkpoint;
use crate::error::{Error, Result};
use crate::mysql::binlog::{self, Binlog};
use crate::mysql::cascade::Reach;
use crate::mysql::db::{Db, identifier};
use crate::mysql::details::ADD_UPLOAD_COLUMN;
use crate::mysql::outbox::triggers;
use crate::mysql::retention::{self, Retention};
use crate::mysql::settings::TableSettings;
use crate::mysql::table::Table;
use crate::mysql::table_set::TableSet;
use crate::mysql::{headers, replica};
use crate::redis::connect::Connector;
use crate::redis::connection::Redis;
use crate::redis::keys::requests_channel;
use crate::redis::probe::probe;
use crate::redis::server::{self, Info};

/// A pattern may have thousands of tables with one fault.
const MAX_LINES_PER_INDEX: usize = 10;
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

    if let Err(error) = probe(&redis, &config.redis.prefix).await {
        found.problems.push(format!("a trial commit has failed: {error}"));
    }
    let mut compact_rows = 0;
    for place in 0..config.indexes.len() {
        match TableSet::of_index(&db, config, place).await {
            Ok(set) => {
                found.examine_tables(&db, &set).await?;
                compact_rows += if set.schema.ids.is_integer() { set.estimated_rows } else { 0 };
            }
            Err(error) => found.problems.push(error.to_string()),
        }
    }
    if let Some(replica) = &db.replica {
        found.problems.extend(replica::replication_problems(replica).await?);
    }
    if headers::digest(&db, "").await?.is_none() {
        found.hints.push("`import` needs the table facetsync_uploads; run `facetsync migrate`, and grant it".into());
    }
    if config.mysql.source == SourceKind::Binlog {
        match retention::check(db.source()).await? {
            Retention::Enough => {}
            Retention::TooShort(problem) => found.problems.push(problem),
            Retention::Unknown(hint) => found.hints.push(hint),
        }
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
    for (place, index) in config.indexes.iter().enumerate() {
        let is_built = checkpoint.has_built(index);
        // Loading thousands of tables takes seconds, and none of them could keep the worker from starting.
        if is_built && TableSettings::new(db, config, place)?.is_pattern() {
            continue;
        }
        match TableSet::of_index(db, config, place).await.and_then(|set| require_followable(&set, is_built)) {
            Err(error) if is_built => stopped.push(error),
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
        let pattern = |place| TableSettings::new(db, config, place).ok().map(|settings| settings.pattern.clone());
        let patterns: Vec<_> = (0..config.indexes.len()).filter_map(pattern).collect();
        match binlog::server::problems(db, &patterns).await {
            Ok(problems) if problems.is_empty() => checks.push(open_stream(db.source()).await),
            problems => checks.extend(as_checks(problems)),
        }
    }
    if let Some(replica) = &db.replica {
        checks.extend(as_checks(replica::problems(replica).await));
    }
    checks.into_iter().filter_map(Result::err).collect()
}

fn as_checks(problems: Result<Vec<String>>) -> Vec<Result<()>> {
    problems.map_or_else(|error| vec![Err(error)], |problems| problems.into_iter().map(Error::Setup).map(Err).collect())
}

async fn worker_tables(db: &Db) -> Result<()> {
    db.require_writable().await?;
    Checkpoint::load(db).await.map(drop)
}

/// Once a pattern has been built, one of its tables must not keep the others from being followed.
pub(crate) fn require_followable(set: &TableSet, is_built: bool) -> Result<()> {
    let problem = set.problems().next().filter(|_| !(is_built && set.settings.is_pattern()));
    problem.map_or(Ok(()), |problem| Err(Error::Setup(problem)))
}

async fn open_stream(db: &Db) -> Result<()> {
    let end = binlog::server::end(db).await?;
    let (_, no_barriers) = mpsc::unbounded_channel();
    Binlog::open(db.clone(), Vec::new(), &end.server, &end, no_barriers).await.map(drop)
}

impl Diagnosis {
    async fn examine_tables(&mut self, db: &Db, set: &TableSet) -> Result<()> {
        let mut found = Self { problems: set.problems().collect(), hints: Vec::new() };
        set.all().for_each(|table| found.examine_table(table));
        let config = &set.settings.config;
        if set.all().next().is_none() && found.problems.is_empty() {
            found
                .problems
                .push(format!("no table that this user may read matches {:?}; check the grants", config.table));
        }
        for (mut own, all) in [(found.problems, &mut self.problems), (found.hints, &mut self.hints)] {
            let others = own.split_off(own.len().min(MAX_LINES_PER_INDEX)).len();
            all.extend(own);
            all.extend((others > 0).then(|| format!("and {others} more for the index {:?}", config.name)));
        }
        if set.without_triggers().next().is_some() {
            self.hints.extend(triggers::obstacle(db).await?);
        }
        Ok(())
    }

    fn examine_table(&mut self, table: &Table) {
        let TableSettings { config, source, .. } = &*table.settings;
        let name = &table.name;
        if let Some(column) = config.tenant_column.as_deref().filter(|_| !table.keys.tenant_is_indexed).map(identifier)
        {
            self.problems.push(format!(
                "{name} has no index on {column}, so repairing one tenant reads the whole table; run ALTER TABLE {name} ADD INDEX ({column})"
            ));
        }
        if config.is_default && table.upload_column().is_none() {
            self.hints.push(format!("to replace, delete and query uploads, run {ADD_UPLOAD_COLUMN}"));
        }
        for cascade in &table.cascades {
            let (parent, key) = (identifier(&cascade.last().parent.table), identifier(&cascade.last().name));
            if cascade.is_cyclic || cascade.reach == Reach::Unknown && *source == SourceKind::Binlog {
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
