//! Looks for what no stream reports: a shard that lost writes, or a table changed behind its triggers.

use std::time::{Duration, Instant};

use futures_util::future::try_join_all;

use super::{Index, Term};
use crate::config::SourceKind;
use crate::coordination::checkpoint::PendingRepair;
use crate::error::{Error, Result};
use crate::model::row::{Change, Stale, Tenant};
use crate::model::scope::Cause;
use crate::mysql::outbox;
use crate::mysql::outbox::triggers::{self, Installed};
use crate::mysql::select::reread;
use crate::mysql::table::Table;
use crate::redis::stamp::Stamp;
use crate::redis::{rows, server};

const ROUND: Duration = Duration::from_secs(5);
/// Without its triggers, a table is followed by one reconcile after another.
const BLIND_RECONCILES: Duration = Duration::from_secs(15);
const STAMPS_PER_PULSE: usize = 1000;
const TENANTS_PER_SAMPLE: usize = 50;

pub struct Watch<'a> {
    term: &'a Term,
    triggers: Vec<Installed>,
    looked_at: Instant,
    reconciled_at: Instant,
    pulses: usize,
}

impl<'a> Watch<'a> {
    pub fn new(term: &'a Term, triggers: Vec<Installed>) -> Self {
        for (index, installed) in triggers.iter().enumerate().filter(|(_, installed)| !installed.missing.is_empty()) {
            let problem = installed.problem(&term.indexes[index].table);
            tracing::error!(problem, "changes are seen by reconciling only");
            term.ledger.note_problem(index, problem);
        }
        Self { term, triggers, looked_at: Instant::now(), reconciled_at: Instant::now(), pulses: 0 }
    }

    /// Somebody who waits gets a `thorough` look.
    pub async fn look(&mut self, thorough: bool) -> Result<()> {
        let Term { access, redis, indexes, ledger, .. } = self.term;
        self.pulses += 1;
        if redis.is_cluster() {
            self.audit_stamps(thorough).await?;
        }
        if !access.config.redis.sentinels.is_empty() && access.connector.has_moved(redis).await {
            return Err(Error::Interrupted("Sentinel has promoted another Redis".into()));
        }
        let is_due = self.looked_at.elapsed() >= ROUND;
        if is_due {
            self.looked_at = Instant::now();
            if let Err(error @ Error::Setup(_)) = server::require_no_eviction(redis, &access.config.redis).await {
                (0..indexes.len()).for_each(|index| ledger.owe(index, PendingRepair::all(Cause::RedisLoss)));
                return Err(error);
            }
        }
        if access.config.mysql.source == SourceKind::Outbox && (is_due || thorough) {
            for index in 0..indexes.len() {
                self.check_table(index, thorough).await?;
            }
        }
        Ok(())
    }

    /// On one server, the heartbeat's own stamp shows any loss. A Cluster's shards fail one by one.
    async fn audit_stamps(&self, everything: bool) -> Result<()> {
        for (place, index) in self.term.indexes.iter().enumerate() {
            let versions = self.term.ledger.versions(place);
            let parts = if everything { 1 } else { versions.len().div_ceil(STAMPS_PER_PULSE).max(1) };
            let part: Vec<_> = versions.iter().skip(self.pulses % parts).step_by(parts).collect();
            let stamps = Stamp::read(
                &self.term.redis,
                part.iter().map(|(tenant, _)| index.keys.tenant(tenant).stamp()).collect(),
            )
            .await?;
            let holds = |stamp: Stamp, version| stamp.epoch == self.term.lease.epoch && stamp.version >= version;
            if !stamps
                .into_iter()
                .zip(part)
                .all(|(stamp, (_, version))| stamp.is_some_and(|stamp| holds(stamp, *version)))
            {
                return Err(Error::Interrupted("a Redis shard has lost writes".into()));
            }
        }
        Ok(())
    }

    async fn check_table(&mut self, index: usize, thorough: bool) -> Result<()> {
        let Term { db, ledger, access, .. } = self.term;
        let table = &self.term.indexes[index].table;
        if Table::load(db, &table.config, SourceKind::Outbox).await?.fingerprint() != table.fingerprint() {
            return Err(Error::Unfollowable { why: "a table was altered", cause: Cause::Schema });
        }
        if access.config.mysql.needs_triggers() && triggers::installed(db, table).await? != self.triggers[index] {
            return Err(Error::Unfollowable { why: "a table's triggers have changed", cause: Cause::Triggers });
        }
        if !self.triggers[index].missing.is_empty() {
            if thorough || self.reconciled_at.elapsed() >= BLIND_RECONCILES {
                ledger.owe(index, PendingRepair::all(Cause::Triggers));
                self.reconciled_at = Instant::now();
            }
        } else if !ledger.owes(index) && self.sample_differs(index).await? {
            ledger.owe(index, PendingRepair::all(Cause::Drift));
        }
        Ok(())
    }

    /// `TRUNCATE` fires no trigger and may leave no other trace.
    async fn sample_differs(&self, index: usize) -> Result<bool> {
        let (Term { db, redis, .. }, Index { table, keys, .. }) = (self.term, &self.term.indexes[index]);
        let tenants = fastrand::choose_multiple(self.term.ledger.versions(index), TENANTS_PER_SAMPLE);
        let sample = |tenant: Tenant| async move {
            let ids = rows::sample(redis, &keys.tenant(&tenant)).await?;
            Ok::<_, Error>(ids.into_iter().map(|id| Stale { was: Some(tenant.clone()), id }).collect::<Vec<_>>())
        };
        let samples =
            try_join_all(tenants.into_iter().map(|(tenant, _)| sample(tenant)).collect::<Vec<_>>()).await?.concat();

        // An entry is deleted only after Redis has its row, so a row without one must equal its copy.
        let before = reread(db, table, &samples).await?;
        let Some(waiting) = outbox::waiting(db, table).await? else { return Ok(false) };
        for Change { was, record } in before {
            let Some(tenant) = was else { continue };
            let is_waiting = |stale: &Stale| {
                stale.id == record.id && (tenant == Tenant::SkippedRows || stale.was.as_ref() == Some(&tenant))
            };
            let copy = rows::copies(redis, &keys.tenant(&tenant), &table.schema, std::slice::from_ref(&record.id))
                .await?
                .remove(0);
            let differs = copy.is_some_and(|copy| record.in_tenant(&tenant).is_none_or(|row| !row.is_same(&copy)));
            if differs && !waiting.iter().any(is_waiting) {
                let after = reread(db, table, &[Stale { was: None, id: record.id.clone() }]).await?;
                if after[0].record.is_same(&record) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}
