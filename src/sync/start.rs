//! The start of a leadership: looks at both servers, and stores the plan that follows from that.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::index::{Index, IndexState, LoadedTables, Round, Started, Tenants, load_tables};
use super::recovery::{self, Found, FoundIndex, FoundTable, Handover};
use super::{failure_point, heartbeat};
use crate::config::SourceKind;
use crate::coordination::checkpoint::{self, Checkpoint, IndexCheckpoint};
use crate::coordination::lease::{Lease, LeaseRow};
use crate::error::Result;
use crate::model::position::Position;
use crate::model::row::Tenant;
use crate::mysql::binlog::server;
use crate::mysql::db::Db;
use crate::mysql::settings::TableSettings;
use crate::mysql::table_set::TableSet;
use crate::redis::CHUNK;
use crate::redis::access::Access;
use crate::redis::connection::Redis;
use crate::redis::index_meta::{self, IndexMeta, LAYOUT, Meta, Origin, Summary};
use crate::redis::stamp::{Stamp, claim_tenants};

/// The lease, just taken, and what stood in both servers before that.
pub struct Election {
    pub access: Arc<Access>,
    pub holder: String,
    pub db: Db,
    pub redis: Redis,
    pub lease: Lease,
    pub before: LeaseRow,
    pub summaries: Vec<Summary>,
}

pub struct Start {
    /// The plan, as it has been saved.
    pub checkpoint: Checkpoint,
    /// Where the binlog ended once the tables had been loaded; nothing for the outbox.
    pub log_end: Option<Position>,
    pub indexes: Vec<Started>,
    pub news: watch::Sender<()>,
}

/// One index, before there is a plan for it.
struct Inspected {
    index_meta: IndexMeta,
    settings: Arc<TableSettings>,
    tables: LoadedTables,
    tenants: Tenants,
}

impl Election {
    pub(super) async fn start(&self, handover: &Handover) -> Result<Start> {
        let uptime = self.db.source().uptime().await?;
        let saved = Checkpoint::load(&self.db).await?;
        // Before the tables are loaded, so that a stream which starts here meets every statement that they do not show.
        let log_end = self.log_end().await?;
        let mut inspected = Vec::new();
        for place in 0..self.access.keys.len() {
            inspected.push(self.inspect(place).await?);
        }
        let found = Found {
            checkpoint: saved,
            lease: self.before.clone(),
            uptime,
            log_end,
            indexes: inspected.iter().enumerate().map(|(place, index)| self.describe(place, index)).collect(),
        };
        let log_end = self.log_end().await?;
        let checkpoint = recovery::plan(&found, handover);
        checkpoint.save(&self.lease).await?;
        failure_point::reach("after_plan");

        let news = watch::Sender::new(());
        let mut indexes = Vec::new();
        for (place, (inspected, found)) in inspected.into_iter().zip(found.indexes).enumerate() {
            let described = found.meta.as_ref().map(|meta| &meta.schemas);
            if described.zip(inspected.tables.as_ref().ok()).is_some_and(|(described, set)| *described != set.schemas) {
                // Values may sort differently now, and a claim ends the cached pages and what readers remember.
                let mut round = Round::default();
                while let Some(tenants) = inspected.tenants.next(&mut round, CHUNK) {
                    self.claim(place, &tenants).await?;
                }
            }
            let plan = &checkpoint.indexes[&found.name];
            indexes.push(self.open(place, inspected, found, plan, &news));
        }
        // A `reindex` that has started this leader joins its first repair.
        let handles: Vec<_> = indexes.iter().map(|started| started.index.clone()).collect();
        heartbeat::accept_requests(&self.db, &handles).await?;
        Ok(Start { checkpoint, log_end, indexes, news })
    }

    async fn log_end(&self) -> Result<Option<Position>> {
        if self.access.config.mysql.source == SourceKind::Outbox {
            return Ok(None);
        }
        let end = server::end(self.db.source()).await?;
        // The GTIDs must include all before the end.
        self.lease.make_visible().await?;
        Ok(Some(Position { gtids: server::executed(self.db.source()).await?, ..end }))
    }

    async fn inspect(&self, place: usize) -> Result<Inspected> {
        // From here on, the index's own stamp shows it if a single Redis loses writes.
        let mut index_meta = IndexMeta::claim(&self.redis, &self.access.keys[place], self.lease.epoch).await?;
        let tenants = self.read_tenants(place, &mut index_meta).await?;
        let settings = TableSettings::new(&self.db, &self.access.config, place)?;
        let tables = load_tables(&self.db, &settings).await?;
        Ok(Inspected { index_meta, settings, tables, tenants })
    }

    /// Every tenant that either server knows. None is claimed until it is written to, so this only reads.
    async fn read_tenants(&self, place: usize, index_meta: &mut IndexMeta) -> Result<Tenants> {
        let keys = &self.access.keys[place];
        let mut tenants = Tenants::default();
        let mut versions = checkpoint::load_versions(&self.db, &keys.name, None).await?;
        while !versions.is_empty() {
            let list: Vec<_> = versions.iter().map(|(tenant, _)| tenant.clone()).collect();
            let (next_versions, stamps, unregistered) = tokio::try_join!(
                checkpoint::load_versions(&self.db, &keys.name, list.last()),
                self.stamps(place, &list),
                index_meta::unregistered(&self.redis, keys, &list),
            )?;
            index_meta.register(&unregistered).await?;
            for ((tenant, version), stamp) in versions.into_iter().zip(stamps) {
                tenants.add_found(tenant, Some(version), stamp);
            }
            versions = next_versions;
        }

        if index_meta::tenant_count(&self.redis, keys).await? > tenants.len() {
            let mut in_redis_only = index_meta::tenants(&self.redis, keys).await?;
            in_redis_only.retain(|tenant| !tenants.contains(tenant));
            for list in in_redis_only.chunks(CHUNK) {
                for (tenant, stamp) in list.iter().zip(self.stamps(place, list).await?) {
                    tenants.add_found(tenant.clone(), None, stamp);
                }
            }
        }
        Ok(tenants)
    }

    async fn stamps(&self, place: usize, tenants: &[Tenant]) -> Result<Vec<Option<Stamp>>> {
        let keys = &self.access.keys[place];
        Stamp::read(&self.redis, tenants.iter().map(|tenant| keys.tenant(tenant).stamp()).collect()).await
    }

    async fn claim(&self, place: usize, tenants: &[Tenant]) -> Result<()> {
        let keys = tenants.iter().map(|tenant| self.access.keys[place].tenant(tenant)).collect();
        let is_complete_if_missing = false;
        claim_tenants(&self.redis, keys, self.lease.epoch, is_complete_if_missing).await.map(drop)
    }

    fn describe(&self, place: usize, inspected: &Inspected) -> FoundIndex {
        let config = &self.access.config.indexes[place];
        let table = |set: &Arc<TableSet>| FoundTable { definition: set.definition(), fingerprint: set.fingerprint() };
        FoundIndex {
            name: config.name.clone(),
            settings: config.fingerprint(),
            ownership: config.ownership(),
            table: inspected.tables.as_ref().ok().map(table),
            meta: self.summaries[place].meta.clone(),
            lost: inspected.tenants.lost_scope(),
            has_intact_tenant: inspected.tenants.has_intact(),
        }
    }

    fn open(
        &self,
        place: usize,
        inspected: Inspected,
        found: FoundIndex,
        plan: &IndexCheckpoint,
        news: &watch::Sender<()>,
    ) -> Started {
        let Inspected { index_meta, settings, tables, mut tenants } = inspected;
        let LeaseRow { source, marker, now, .. } = self.before.clone();
        let first_marker = if marker == 0 { now } else { marker };
        let applied_marker = found.meta.as_ref().and_then(|meta| meta.applied_marker).unwrap_or(first_marker);
        let lag = Duration::from_micros(now.saturating_sub(applied_marker));

        let mut state = IndexState::new(plan, marker, applied_marker, lag);
        state.is_replaying = self.access.config.mysql.source == SourceKind::Binlog && !self.before.was_released();
        state.repairs.lacks_tenants = tenants.has_incomplete();
        state.set_tables(tables);
        tenants.take_found_pending().iter().for_each(|tenant| state.backlog.inherit_pending(tenant));
        let (schema, schemas) = found.meta.map(|meta| (meta.schema, meta.schemas)).unwrap_or_default();
        let meta = Meta {
            layout: LAYOUT,
            origin: Origin { source, marker },
            settings: found.settings,
            schema,
            ownership: found.ownership,
            schemas,
            built: plan.built,
            applied_marker: Some(applied_marker),
        };
        let (index, new_tables) =
            Index::new(place, self.access.keys[place].clone(), settings, state, tenants, news.clone());
        Started { index, index_meta, meta, new_tables }
    }
}
