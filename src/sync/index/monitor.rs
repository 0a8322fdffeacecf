//! Looks for what no stream reports about one index: a shard that lost writes, a table changed behind its triggers,
//! or the headers of a new upload. A `wait` is over only after a thorough look that began after it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;

use super::headers::HeaderFollower;
use super::{Index, load_table};
use crate::config::{Config, IndexConfig, MySqlConfig, SourceKind};
use crate::error::{Error, Result};
use crate::model::repair::{Cause, PendingRepair};
use crate::model::row::{Expected, Id, RowKey, Tenant};
use crate::mysql::db::Db;
use crate::mysql::outbox;
use crate::mysql::select::reread;
use crate::mysql::table::Table;
use crate::redis::connection::Redis;
use crate::redis::rows;
use crate::redis::stamp::Stamp;
use crate::sync::heartbeat::HEARTBEAT;

const TABLE_CHECK: Duration = Duration::from_secs(5);
/// Without its triggers, a table is followed by one repair after another.
const BLIND_REPAIRS: Duration = Duration::from_secs(15);
const STAMPS_PER_LOOK: usize = 1000;
const TENANTS_PER_SAMPLE: usize = 50;

pub struct Monitor {
    index: Arc<Index>,
    config: IndexConfig,
    mysql: MySqlConfig,
    db: Db,
    redis: Redis,
    headers: HeaderFollower,
    /// The place of the tenant whose stamp is read next.
    next_stamp: usize,
    table_checked_at: Instant,
    repaired_at: Instant,
}

impl Monitor {
    pub fn new(index: Arc<Index>, config: &Config, db: Db, redis: Redis, headers: HeaderFollower) -> Self {
        Self {
            config: config.indexes[index.place].clone(),
            mysql: config.mysql.clone(),
            index,
            db,
            redis,
            headers,
            next_stamp: 0,
            table_checked_at: Instant::now(),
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
                    tracing::warn!(index = self.config.name, %error, "cannot check the table");
                    tokio::time::sleep(HEARTBEAT).await;
                }
                (Err(error), _) => return Err(error),
            }
        }
    }

    async fn look(&mut self, is_thorough: bool) -> Result<()> {
        // On one server, the index's own stamp shows any loss. A Cluster's shards fail one by one.
        if self.redis.is_cluster() {
            let tenant_count = self.index.tenants().len();
            let looks = if is_thorough { tenant_count.div_ceil(STAMPS_PER_LOOK) } else { 1 };
            for _ in 0..looks {
                self.check_next_stamps().await?;
            }
        }
        let is_due = is_thorough || self.table_checked_at.elapsed() >= TABLE_CHECK;
        if self.mysql.source == SourceKind::Outbox && is_due {
            self.table_checked_at = Instant::now();
            self.check_table(is_thorough).await?;
        }
        self.headers.follow(&self.db, &self.redis, is_thorough).await
    }

    async fn check_next_stamps(&mut self) -> Result<()> {
        let expected = self.next_expected_versions();
        let keys = expected.iter().map(|(tenant, _)| self.index.keys.tenant(tenant).stamp()).collect();
        let stamps = Stamp::read(&self.redis, keys).await?;
        if stamps.iter().zip(expected).any(|(stamp, (_, version))| stamp.is_none_or(|stamp| stamp.version < version)) {
            return Err(Error::Interrupted("a Redis shard has lost writes".into()));
        }
        Ok(())
    }

    fn next_expected_versions(&mut self) -> Vec<(Tenant, u64)> {
        let tenants = self.index.tenants();
        let first = if self.next_stamp < tenants.len() { self.next_stamp } else { 0 };
        self.next_stamp = first + STAMPS_PER_LOOK;
        let with_version = |tenant| tenants.expected_version(&tenant).map(|version| (tenant, version));
        tenants.some(first, STAMPS_PER_LOOK).into_iter().filter_map(with_version).collect()
    }

    async fn check_table(&mut self, is_thorough: bool) -> Result<()> {
        self.index.update_table(load_table(&self.db, &self.config, &self.mysql).await?).await;
        let Some(table) = self.index.table() else { return Ok(()) };
        if !table.triggers.missing.is_empty() {
            if is_thorough || self.repaired_at.elapsed() >= BLIND_REPAIRS {
                self.index.schedule_repair(PendingRepair::of_index(Cause::Triggers));
                self.repaired_at = Instant::now();
            }
        } else if !self.is_under_repair() && self.sample_differs(&table).await? && !self.is_under_repair() {
            self.index.schedule_repair(PendingRepair::of_index(Cause::Drift));
        }
        Ok(())
    }

    fn is_under_repair(&self) -> bool {
        self.index.state().repairs.pending().is_some()
    }

    /// `TRUNCATE` fires no trigger and may leave no other trace.
    async fn sample_differs(&self, table: &Table) -> Result<bool> {
        let Self { index, db, redis, .. } = self;
        let sample = self.sample().await?;
        let keys: Vec<_> = sample.iter().map(|(tenant, id)| RowKey::of_entry(tenant, id)).collect();
        let first_read = reread(db, table, &keys).await?;
        let before = Expected::of(&first_read);

        // An entry is deleted only after Redis has its row, so a row without one must equal its copy.
        let Some(waiting) = outbox::waiting(db, table).await? else { return Ok(false) };
        for ((tenant, id), key) in sample.iter().zip(keys).take(first_read.len()) {
            let copies =
                rows::copies(redis, &index.keys.tenant(tenant), &table.schema, std::slice::from_ref(id)).await?;
            let differs =
                copies.iter().flatten().any(|copy| before.get(tenant, id).is_none_or(|row| !row.is_same(copy)));
            if differs && !waiting.iter().any(|entry| entry.id == key.id && entry.tenant == key.tenant) {
                let after = Expected::of(&reread(db, table, &[key]).await?);
                if before.agrees_with(&after, tenant, id) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    async fn sample(&self) -> Result<Vec<(Tenant, Id)>> {
        let tenants = self.index.tenants().at_random(TENANTS_PER_SAMPLE);
        let of_tenant = |tenant: Tenant| async move {
            let ids = rows::sample(&self.redis, &self.index.keys.tenant(&tenant)).await?;
            Ok::<_, Error>(ids.into_iter().map(|id| (tenant.clone(), id)).collect::<Vec<_>>())
        };
        Ok(try_join_all(tenants.into_iter().map(of_tenant).collect::<Vec<_>>()).await?.concat())
    }
}
