//! From what a new leader finds to the checkpoint that it starts from. It does no I/O.
//!
//! Every reason for distrust ends up in that checkpoint, which is saved before anything else is written, since writes
//! erase the evidence.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::config::SourceKind;
use crate::coordination::checkpoint::{Checkpoint, FORMAT, IndexCheckpoint};
use crate::coordination::lease::LeaseRow;
use crate::model::position::{GtidSet, Position};
use crate::model::repair::{Cause, PendingRepair, Scope};
use crate::redis::index_meta::Meta;

/// What one leadership tells the next in the same process, in case it could not tell MySQL.
#[derive(Default)]
pub struct Handover {
    pub(super) repairs: BTreeMap<String, PendingRepair>,
    /// The last leadership's epoch, and all that it read.
    pub(super) read: Option<(u64, GtidSet)>,
    /// Why it ended.
    pub last_error: Option<String>,
}

pub struct Found {
    pub checkpoint: Checkpoint,
    /// As the last leader left it.
    pub lease: LeaseRow,
    pub uptime: Duration,
    /// The end of the binlog, with the transactions that the server has; nothing for the outbox.
    pub log_end: Option<Position>,
    pub indexes: Vec<FoundIndex>,
}

pub struct FoundIndex {
    pub name: String,
    /// Fingerprints of the `[[index]]` section, and of the part of it that says whose each row is.
    pub settings: String,
    pub ownership: String,
    /// Nothing if the table is missing.
    pub table: Option<FoundTable>,
    pub meta: Option<Meta>,
    /// The tenants that Redis has lost writes of.
    pub lost: Option<Scope>,
    pub has_intact_tenant: bool,
}

pub struct FoundTable {
    pub definition: String,
    pub fingerprint: String,
}

pub fn plan(found: &Found, handover: &Handover) -> Checkpoint {
    let resumable = found.resumable_position(handover);
    let is_position_lost = found.log_end.is_some() && resumable.is_none();
    let mut indexes: Vec<_> =
        found.indexes.iter().map(|index| found.plan_index(index, handover, is_position_lost)).collect();

    let is_backlog_useless =
        indexes.iter().all(|index| index.repair.as_ref().is_some_and(PendingRepair::distrusts_all));
    let resumed = resumable.filter(|_| !is_backlog_useless);
    if resumed.is_some() {
        // The backlog was written to a table that was other than it is now.
        for (index, FoundIndex { name, .. }) in indexes.iter_mut().zip(&found.indexes) {
            if found.checkpoint.indexes.get(name).is_none_or(|saved| saved.schema != index.schema) {
                index.schema.clear();
            }
        }
    }
    Checkpoint {
        format: FORMAT,
        source: found.source(),
        position: resumed.or(found.log_end.as_ref()).cloned(),
        indexes: found.indexes.iter().map(|index| index.name.clone()).zip(indexes).collect(),
    }
}

impl Found {
    fn source(&self) -> SourceKind {
        if self.log_end.is_some() { SourceKind::Binlog } else { SourceKind::Outbox }
    }

    fn resumable_position(&self, handover: &Handover) -> Option<&Position> {
        let saved = self.checkpoint.position.as_ref()?;
        let end = self.log_end.as_ref()?;
        let is_same_server = saved.server == end.server;
        let can_resume = match (&saved.gtids, &end.gtids) {
            (Some(applied), Some(executed)) if !applied.is_subset(executed) => false,
            _ if is_same_server => end.has_reached(saved),
            // A promoted replica must have all that we applied, which may be more than the checkpoint says.
            (Some(_), Some(executed)) => {
                let read = handover.read.as_ref().filter(|(epoch, _)| *epoch == self.lease.epoch);
                self.lease.was_released() || read.is_some_and(|(_, read)| read.is_subset(executed))
            }
            _ => false,
        };
        can_resume.then_some(saved)
    }

    fn plan_index(&self, index: &FoundIndex, handover: &Handover, is_position_lost: bool) -> IndexCheckpoint {
        let saved = self.checkpoint.indexes.get(&index.name);
        let built = match &index.meta {
            Some(meta) => meta.built && !self.is_adopted(index),
            // On a Cluster, the shard with the index's own keys may be the only one lost.
            None => {
                index.has_intact_tenant && saved.is_some_and(|saved| saved.built && saved.settings == index.settings)
            }
        };
        let is_as_described = index
            .meta
            .as_ref()
            .zip(index.table.as_ref())
            .is_some_and(|(meta, table)| meta.settings == index.settings && meta.schema == table.definition);
        let lost = if built && is_as_described { index.lost.clone() } else { Some(Scope::All) };
        let repairs = [
            saved.and_then(|saved| saved.repair.clone()),
            handover.repairs.get(&index.name).cloned(),
            self.distrust_of_mysql(index, is_position_lost).map(PendingRepair::of_index),
            lost.map(|scope| PendingRepair { scope, cause: Cause::RedisLoss }),
        ];
        let repair = PendingRepair::merged(repairs.into_iter().flatten());

        let is_doubted = saved.is_some_and(|saved| saved.needs_comparison) || self.may_have_lost_commits();
        IndexCheckpoint {
            settings: index.settings.clone(),
            schema: index.table.as_ref().map(|table| table.fingerprint.clone()).unwrap_or_default(),
            built,
            needs_comparison: is_doubted && repair.as_ref().is_none_or(|repair| repair.scope != Scope::All),
            repair,
        }
    }

    /// Why the changes since the checkpoint would not bring the index up to date.
    fn distrust_of_mysql(&self, index: &FoundIndex, is_position_lost: bool) -> Option<Cause> {
        let Some(saved) = self.checkpoint.indexes.get(&index.name) else { return Some(Cause::FirstBuild) };
        if saved.settings != index.settings || self.checkpoint.source != self.source() || self.is_adopted(index) {
            return Some(Cause::Settings);
        }
        if index.table.as_ref().is_none_or(|table| table.fingerprint != saved.schema) {
            return Some(Cause::Schema);
        }
        let has_mysql_gone_back = index.meta.as_ref().is_some_and(|meta| meta.origin.marker > self.lease.marker);
        (is_position_lost || has_mysql_gone_back).then_some(Cause::LostPosition)
    }

    /// What Redis holds under a tenant's name may then be somebody else's.
    fn is_adopted(&self, index: &FoundIndex) -> bool {
        index
            .meta
            .as_ref()
            .is_some_and(|meta| meta.origin.source != self.lease.source || meta.ownership != index.ownership)
    }

    /// A crash or a failover can undo commits that had been sent to us.
    fn may_have_lost_commits(&self) -> bool {
        let servers = self.checkpoint.position.as_ref().zip(self.log_end.as_ref());
        // MySQL counts its uptime from one whole second to another, so that may be up to one too long.
        let has_restarted = self.uptime <= self.lease.since_marker() + Duration::from_secs(1);
        has_restarted || servers.is_some_and(|(saved, end)| saved.server != end.server)
    }
}

#[cfg(test)]
mod tests;
