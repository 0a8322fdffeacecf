//! Looks for what no stream reports about one index: a shard that lost writes, a table changed behind its triggers or its log,
//! or the headers of a new upload. A `wait` is over only after a thorough look that began after it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::headers::HeaderFollower;
use super::publisher::ToPublisher;
use super::sample::Sampler;
use super::{Index, Round, load_tables};
use crate::config::SourceKind;
use crate::error::{Error, Result};
use crate::model::repair::{Cause, PendingRepair, Scope};
use crate::model::row::Tenant;
use crate::mysql::db::Db;
use crate::mysql::survey::Survey;
use crate::mysql::table_set::TableSet;
use crate::redis::connection::Redis;
use crate::redis::index_meta;
use crate::redis::stamp::Stamp;
use crate::sync::heartbeat::HEARTBEAT;

const TABLE_CHECK: Duration = Duration::from_secs(5);
/// Unless somebody waits, checking thousands of tables takes at most one part in this many of the time.
const SHARE_OF_TIME: u32 = 100;
/// Without its triggers, a table is followed by one repair after another.
const BLIND_REPAIRS: Duration = Duration::from_secs(15);
const STAMPS_PER_LOOK: usize = 1000;
const TENANTS_PER_SAMPLE: usize = 50;

pub struct Monitor {
    index: Arc<Index>,
    db: Db,
    redis: Redis,
    publisher: ToPublisher,
    headers: HeaderFollower,
    stamp_round: Round,
    sample_round: Round,
    /// A pattern's tables at the last check.
    survey: Option<Arc<Survey>>,
    tables_due_at: Instant,
    repaired_at: Instant,
}

impl Monitor {
    pub fn new(index: Arc<Index>, db: Db, redis: Redis, publisher: ToPublisher) -> Self {
        Self {
            headers: HeaderFollower::new(index.keys.clone(), publisher.clone()),
            index,
            db,
            redis,
            publisher,
            stamp_round: Round::default(),
            sample_round: Round::default(),
            survey: None,
            tables_due_at: Instant::now() + TABLE_CHECK,
            repaired_at: Instant::now(),
        }
    }

    pub async fn run(mut self) -> Result<()> {
        loop {
            let new_ticket = self.index.until(|state| {
                Some(state.barriers.latest_ticket).filter(|&ticket| ticket != state.barriers.monitored_ticket)
            });
            let new_ticket = tokio::time::timeout(HEARTBEAT, new_ticket).await.ok();
            match (self.look(new_ticket.is_some()).await, new_ticket) {
                (Ok(()), Some(ticket)) => self.index.change(|state| state.barriers.monitored_ticket = ticket),
                (Ok(()), None) => {}
                (Err(error @ (Error::MySql(_) | Error::Timeout(_))), _) => {
                    tracing::warn!(index = self.index.keys.name, %error, "cannot check the table");
                    tokio::time::sleep(HEARTBEAT).await;
                }
                (Err(error), _) => return Err(error),
            }
        }
    }

    async fn look(&mut self, is_thorough: bool) -> Result<()> {
        // On one server, the index's own stamp shows any loss. A Cluster's shards fail one by one.
        if self.redis.is_cluster() {
            self.check_stamps(is_thorough).await?;
            self.adopt_strays().await?;
        }
        // The binlog tells of every change to a table, unless somebody has kept that out of it.
        let is_outbox = self.index.settings.source == SourceKind::Outbox;
        let has_refused_tables = self.index.tables().is_some_and(|set| !set.refused().is_empty());
        let started = Instant::now();
        if is_thorough && (is_outbox || has_refused_tables) || started >= self.tables_due_at {
            self.tables_due_at = started + TABLE_CHECK;
            match self.index.tables().filter(|set| set.settings.is_pattern()) {
                Some(set) => self.check_pattern(&set).await?,
                None if is_outbox => {
                    _ = self.index.update_tables(load_tables(&self.db, &self.index.settings).await?).await
                }
                None => {}
            }
            if is_outbox {
                self.check_rows(is_thorough).await?;
            }
        }
        self.headers.follow(&self.db, &self.redis, is_thorough).await
    }

    async fn check_stamps(&mut self, is_thorough: bool) -> Result<()> {
        let looks = if is_thorough { self.index.tenants().len().div_ceil(STAMPS_PER_LOOK) } else { 1 };
        for _ in 0..looks {
            let tenants = self.index.tenants().next_in_circle(&mut self.stamp_round, STAMPS_PER_LOOK);
            require_versions(&self.index, &self.redis, &tenants).await?;
        }
        Ok(())
    }

    /// Has the stream load the tables that have come, gone or changed.
    async fn check_pattern(&mut self, set: &TableSet) -> Result<()> {
        let started = Instant::now();
        let survey = Survey::take(self.db.source(), &set.settings, &set.ancestors()).await?;
        self.tables_due_at = self.tables_due_at.max(started + SHARE_OF_TIME * started.elapsed());
        let mut doubted = set.concerned_by(&survey.changes_since(self.survey.as_ref().unwrap_or(&set.survey)));
        // The stream may have loaded a table that came and went between two surveys.
        doubted.extend(set.names().symmetric_difference(&survey.names()).cloned());
        doubted.extend(set.refused_no_longer(&self.db).await?);
        self.survey = Some(Arc::new(survey));
        if !doubted.is_empty() {
            self.index.state().doubts.add(doubted);
            self.index.until(|state| state.doubts.are_settled(state.backlog.oldest_unapplied()).then_some(())).await;
        }
        Ok(())
    }

    async fn check_rows(&mut self, is_thorough: bool) -> Result<()> {
        let Some(set) = self.index.tables() else { return Ok(()) };
        let blind = set.without_triggers().map(|table| table.scope()).reduce(Scope::union);
        if let Some(scope) = blind.clone().filter(|_| is_thorough || self.repaired_at.elapsed() >= BLIND_REPAIRS) {
            self.index.schedule_repair(PendingRepair { scope, cause: Cause::Triggers });
            self.repaired_at = Instant::now();
        }
        let should_be_right = |mut tenants: Vec<Tenant>| {
            let under_repair = self.index.state().repairs.pending().map(|repair| repair.scope);
            tenants.retain(|tenant| !under_repair.iter().chain(&blind).any(|scope| scope.contains(tenant)));
            tenants
        };
        let tenants = self.index.tenants().next_in_circle(&mut self.sample_round, TENANTS_PER_SAMPLE);
        let sampler = Sampler { db: &self.db, redis: &self.redis, keys: &self.index.keys, set: &set };
        let damaged = should_be_right(sampler.find_damage(should_be_right(tenants)).await?);
        if !damaged.is_empty() {
            let scope = if set.settings.config.tenant_from_name { Scope::of(damaged) } else { Scope::All };
            self.index.schedule_repair(PendingRepair { scope, cause: Cause::Drift });
        }
        Ok(())
    }

    /// Repairs the forgotten tenants that readers have met, which a shard with an old dump has brought back.
    async fn adopt_strays(&self) -> Result<()> {
        let keys = &self.index.keys;
        let strays = index_meta::strays(&self.redis, keys).await?;
        if strays.is_empty() {
            return Ok(());
        }
        for tenant in &strays {
            self.index.tenants().note_version(tenant, 0);
            self.index.tenants().note_lost(tenant);
        }
        self.publisher.commit(index_meta::register_strays(keys, &strays)).await;
        self.index.schedule_repair(PendingRepair::of_tenants(strays, Cause::RedisLoss));
        Ok(())
    }
}

/// Fails if a stamp is behind the version that its tenant had reached before the stamp was read.
async fn require_versions(index: &Index, redis: &Redis, tenants: &[Tenant]) -> Result<()> {
    let expected: Vec<_> = tenants.iter().map(|tenant| index.tenants().expected_version(tenant)).collect();
    let stamps = Stamp::read(redis, tenants.iter().map(|tenant| index.keys.tenant(tenant).stamp()).collect()).await?;
    for ((tenant, expected), stamp) in tenants.iter().zip(expected).zip(stamps) {
        // One may have been forgotten meanwhile.
        if stamp.map(|stamp| stamp.version) < expected && index.tenants().contains(tenant) {
            return Err(Error::Interrupted("a Redis shard has lost writes".into()));
        }
    }
    Ok(())
}
