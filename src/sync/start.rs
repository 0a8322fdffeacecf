//! The start of a term: fence every earlier leader out, and work out what is owed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use tokio::sync::Mutex;

use super::ledger::Ledger;
use super::{Index, Term};
use crate::config::SourceKind;
use crate::coordination::checkpoint::{self, Checkpoint, IndexCheckpoint, PendingRepair};
use crate::coordination::lease::{Lease, LeaseRow};
use crate::coordination::requests;
use crate::error::Result;
use crate::model::position::{GtidSet, Position};
use crate::model::row::{Tenant, TenantRef};
use crate::model::scope::{Cause, Scope};
use crate::model::{HashMap, HashSet, fingerprint};
use crate::mysql::binlog::server;
use crate::mysql::db::Db;
use crate::mysql::outbox::triggers::{self, Installed};
use crate::mysql::table::Table;
use crate::redis::access::Access;
use crate::redis::connection::Redis;
use crate::redis::index_meta::{self, IndexMeta, LAYOUT, Meta, Origin, Summary};
use crate::redis::keys::IndexKeys;
use crate::redis::stamp::{Stamp, claim_tenants};

/// What one term tells the next in the same process. The checkpoint is enough without it, only slower.
#[derive(Default)]
pub struct Handover {
    /// The backlog cannot be followed, for this reason.
    pub dropped: Option<Cause>,
    /// MySQL may have lost changes that we applied, and the comparison that would show it has not finished.
    doubts: bool,
    owed: BTreeMap<String, PendingRepair>,
    /// The last term's epoch, and all that it read.
    read: Option<(u64, GtidSet)>,
}

impl Handover {
    pub(super) fn remember(&mut self, term: &Term) {
        let indexes = term.ledger.checkpoint().indexes.into_iter();
        let owed = indexes.filter_map(|(name, index)| Some((name, index.owed?))).collect();
        let read = term.ledger.read_so_far().and_then(|position| Some((term.lease.epoch, position.gtids?)));
        *self = Self { dropped: None, doubts: term.doubted.load(Ordering::Relaxed) > 0, owed, read };
    }
}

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
    pub(super) access: Arc<Access>,
    pub(super) holder: String,
    pub(super) db: Db,
    pub(super) lease: Lease,
    pub(super) redis: Redis,
    pub(super) indexes: Vec<Index>,
    pub(super) ledger: Ledger,
    pub(super) stamps: HashMap<TenantRef, Stamp>,
    /// Tenants whose keys cannot be trusted until a reconcile has covered them.
    pub(super) unproven: HashSet<TenantRef>,
    /// The server that we are connected to and where to start its binlog; nothing for the outbox.
    pub(super) stream: Option<(String, Position)>,
    pub(super) triggers: Vec<Installed>,
    pub(super) doubts: bool,
}

impl Election {
    pub async fn start(self, handover: &Handover) -> Result<Start> {
        let config = &self.access.config;
        let saved = Checkpoint::load(&self.db).await?;
        let mut next = Checkpoint { format: checkpoint::FORMAT, source: config.mysql.source, ..Checkpoint::default() };
        let (mut indexes, mut triggers, mut stamps, mut unproven) =
            (vec![], vec![], HashMap::default(), HashSet::default());
        let mut dropped = handover.dropped;

        for (place, keys) in self.access.keys.iter().enumerate() {
            let table = Table::load(&self.db, &config.indexes[place], config.mysql.source).await?;
            triggers.push(match config.mysql.needs_triggers() {
                true => triggers::installed(&self.db, &table).await?,
                false => Installed::default(),
            });
            let (settings, schema) =
                (table.config.fingerprint(), fingerprint(&(table.fingerprint(), &triggers[place].fingerprint)));
            let (earlier, meta) = (saved.indexes.get(&keys.name), self.summaries[place].meta.as_ref());
            let ownership = fingerprint(&(&table.config.table, &table.config.tenant_column, &table.config.id_column));
            // What Redis holds under a tenant's name may then be somebody else's.
            let is_adopted =
                meta.is_some_and(|meta| meta.origin.source != self.before.source || meta.ownership != ownership);
            dropped = dropped.or(match earlier {
                None => Some(Cause::FirstBuild),
                Some(earlier) if earlier.settings != settings || saved.source != next.source || is_adopted => {
                    Some(Cause::Settings)
                }
                Some(earlier) if earlier.schema != schema => Some(Cause::Schema),
                // MySQL has lost transactions that Redis may hold.
                Some(_) => meta.filter(|meta| meta.origin.marker > self.before.marker).map(|_| Cause::LostPosition),
            });

            let mut home = IndexMeta::claim(&self.redis, keys, self.lease.epoch).await?;
            let (claimed, lost) = self.claim(keys, &mut home).await?;
            let built = match meta {
                Some(meta) => meta.built && !is_adopted,
                None => {
                    earlier.is_some_and(|earlier| earlier.built && earlier.settings == settings)
                        && lost.len() < claimed.len()
                }
            };
            let is_current = built && meta.is_some_and(|meta| meta.settings == settings && meta.schema == schema);
            let scope =
                if is_current { (!lost.is_empty()).then(|| Scope::of(lost.iter().cloned())) } else { Some(Scope::All) };
            let loss = scope.map(|scope| PendingRepair { scope, cause: Cause::RedisLoss });
            let owed = [earlier.and_then(|earlier| earlier.owed.clone()), handover.owed.get(&keys.name).cloned(), loss];
            let owed = owed.into_iter().flatten().reduce(|owed, more| owed.and(Some(more)));
            stamps.extend(claimed.into_iter().map(|(tenant, stamp)| (TenantRef { index: place, tenant }, stamp)));
            unproven.extend(lost.into_iter().map(|tenant| TenantRef { index: place, tenant }));

            let origin = Origin { source: self.before.source.clone(), marker: self.before.marker };
            let index_schema = table.schema.clone();
            let meta = Meta {
                layout: LAYOUT,
                origin,
                settings: settings.clone(),
                schema: schema.clone(),
                ownership,
                index_schema,
                built,
            };
            next.indexes.insert(keys.name.clone(), IndexCheckpoint { settings, schema, built, owed });
            indexes.push(Index { table: Arc::new(table), keys: keys.clone(), home: Mutex::new(home), meta });
        }

        let names = indexes.iter().map(|index| index.keys.name.clone()).collect();
        let ledger = Ledger::new(next, names, &stamps, self.before.marker);
        ledger.accept(requests::open(&self.db).await?);
        let stream = match config.mysql.source {
            SourceKind::Binlog => Some(self.choose_position(&saved, handover, &ledger, &mut dropped).await?),
            SourceKind::Outbox => None,
        };
        ledger.start_from(stream.as_ref().map(|(_, position)| position.clone()), dropped);
        // From here on, writes erase the evidence of what was lost.
        ledger.checkpoint().save(&self.lease).await?;

        let has_moved = stream.as_ref().zip(saved.position).is_some_and(|((server, _), saved)| *server != saved.server);
        let has_restarted = self.db.uptime().await? <= self.before.since_marker();
        let doubts = (handover.doubts || has_moved || has_restarted) && !ledger.owes_everything();
        let Self { access, holder, db, redis, lease, .. } = self;
        Ok(Start { access, holder, db, lease, redis, indexes, ledger, stamps, unproven, stream, triggers, doubts })
    }

    /// Stamps every tenant that either server knows. Returns the stamps, and the tenants that Redis has lost writes of.
    async fn claim(&self, keys: &IndexKeys, home: &mut IndexMeta) -> Result<(Vec<(Tenant, Stamp)>, Vec<Tenant>)> {
        let mut known = checkpoint::load_versions(&self.db, &keys.name).await?;
        let in_mysql: HashSet<_> = known.iter().map(|(tenant, _)| tenant.clone()).collect();
        let in_redis = index_meta::tenants(&self.redis, keys).await?.into_iter();
        known.extend(in_redis.filter(|tenant| !in_mysql.contains(tenant)).map(|tenant| (tenant, 0)));
        checkpoint::save_versions(&self.db, &keys.name, &known[in_mysql.len()..]).await?;

        let (tenants, versions): (Vec<_>, Vec<_>) = known.into_iter().unzip();
        let tenant_keys: Vec<_> = tenants.iter().map(|tenant| keys.tenant(tenant)).collect();
        let claims = claim_tenants(&self.redis, &tenant_keys, self.lease.epoch, false).await?;
        home.register(&tenants).await?;
        let is_lost = |place: usize| {
            let claim = claims[place];
            !claim.stamp.complete || claim.stamp.version < versions[place] || claim.had_wrong_types
        };
        let lost = (0..tenants.len()).filter(|&place| is_lost(place)).map(|place| tenants[place].clone()).collect();
        Ok((tenants.into_iter().zip(claims.iter().map(|claim| claim.stamp)).collect(), lost))
    }

    /// The checkpoint if it can be resumed from and is of any use, else the end of the log.
    async fn choose_position(
        &self,
        saved: &Checkpoint,
        handover: &Handover,
        ledger: &Ledger,
        dropped: &mut Option<Cause>,
    ) -> Result<(String, Position)> {
        let end = server::end(&self.db).await?;
        // The reconcile must see all that lies before `end`, and the GTIDs must include it.
        self.lease.mark().await?;
        let executed = server::executed(&self.db).await?;

        let can_resume = |position: &&Position| match (&position.gtids, &executed) {
            _ if position.server == end.server => end.has_reached(position),
            // A promoted replica must have all that we applied, which may be more than the checkpoint says.
            (Some(saved), Some(executed)) => {
                let read = handover.read.as_ref().filter(|(epoch, _)| *epoch == self.before.epoch);
                saved.is_subset(executed)
                    && (self.before.was_released() || read.is_some_and(|(_, read)| read.is_subset(executed)))
            }
            _ => false,
        };
        let resumed = saved.position.as_ref().filter(can_resume);
        *dropped = dropped.or(resumed.is_none().then_some(Cause::LostPosition));
        let position = resumed.filter(|_| dropped.is_none() && !ledger.owes_everything()).cloned();
        Ok((end.server.clone(), position.unwrap_or(Position { gtids: executed, ..end })))
    }
}
