//! The one task that changes tenants' keys. It compares each row with its copy, and that says which
//! sets to leave and join; so applying a change twice is harmless.

use std::sync::Arc;

use futures_util::future::try_join_all;
use tokio::sync::mpsc::Receiver;
use tokio::time::MissedTickBehavior;

use super::Term;
use super::keeper::Keeper;
use super::ledger::PULSE;
use super::pipeline::{Effect, Pipeline, Sealed, Then};
use crate::coordination::checkpoint::save_versions;
use crate::error::Result;
use crate::model::batch::{Batch, Round, phases, rounds};
use crate::model::diff::{Delta, Diff, Memberships};
use crate::model::row::{Change, Id, Row, Tenant};
use crate::model::scope::Scope;
use crate::model::{HashSet, Text};
use crate::redis::rows;
use crate::redis::stamp::{Stamp, claim_tenants};
use crate::search::{Draft, Slot};

/// What a round may cost, in set members: some ten milliseconds of Redis.
const ROUND_COST: usize = 26_000;
const COMMAND_COST: usize = 5;

pub enum Work {
    Rows {
        index: usize,
        changes: Vec<Change>,
        repair: bool,
    },
    /// Takes the ids out of these sets of a field, unless their copies put them there.
    Prune {
        slot: Slot,
        field: Text,
        sets: Vec<(Text, Vec<Id>)>,
    },
    Reconciled {
        index: usize,
        scope: Scope,
    },
    Then(Then),
}

pub struct Writer {
    term: Arc<Term>,
    pipeline: Pipeline,
    keeper: Keeper,
    unproven: HashSet<Slot>,
    /// Rows with values of their own take more commands for their weight, so this follows the last round.
    round_weight: usize,
}

impl Writer {
    pub fn new(term: Arc<Term>, pipeline: Pipeline, unproven: HashSet<Slot>) -> Self {
        let round_weight = ROUND_COST / (1 + COMMAND_COST);
        Self { keeper: Keeper::new(term.clone()), term, pipeline, unproven, round_weight }
    }

    pub async fn run(mut self, mut work: Receiver<Work>, mut drafts: Receiver<Draft>) -> Result<()> {
        let (mut ticks, mut news) = (tokio::time::interval(PULSE), self.term.ledger.subscribe());
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                () = self.pipeline.land() => {}
                Some(work) = work.recv() => self.handle(work).await?,
                Some(draft) = drafts.recv() => self.keeper.install(draft, &mut self.pipeline).await?,
                _ = ticks.tick() => self.keeper.tend(&mut self.pipeline).await?,
                _ = news.changed() => self.keeper.announce_changes(&mut self.pipeline).await,
            }
        }
    }

    async fn handle(&mut self, work: Work) -> Result<()> {
        match work {
            Work::Rows { index, changes, repair } => self.write(index, changes, repair).await?,
            Work::Prune { slot, field, sets } => self.prune(slot, &field, &sets).await?,
            Work::Reconciled { index, scope } => self.complete(index, &scope).await,
            Work::Then(then) => self.pipeline.then(then),
        }
        Ok(())
    }

    async fn write(&mut self, index: usize, changes: Vec<Change>, repair: bool) -> Result<()> {
        let is_known = |tenant: &Tenant| self.pipeline.stamps.contains_key(&(index, tenant.clone()));
        let mut batch = Batch::new(changes, is_known(&Tenant::Notes));
        batch.0.retain(|tenant, rows| is_known(tenant) || rows.values().any(Option::is_some));
        let new: Vec<_> = batch.0.keys().filter(|tenant| !is_known(tenant)).cloned().collect();
        self.register(index, &new, repair).await?;

        let reads =
            batch.0.iter().map(|(tenant, rows)| self.current((index, tenant.clone()), rows.keys().cloned().collect()));
        let copies = try_join_all(reads.collect::<Vec<_>>()).await?;
        let deltas = batch.0.iter().zip(copies).map(|((tenant, rows), copies)| {
            let deltas =
                rows.iter().zip(copies).map(|((id, new), old)| Delta { id: id.clone(), old, new: new.clone() });
            (tenant.clone(), deltas.filter(|delta| repair || !delta.changes_nothing()).collect())
        });
        for (nth, phase) in phases(deltas.collect()).into_iter().enumerate() {
            if nth > 0 {
                self.pipeline.drain().await;
            }
            for round in rounds(phase, self.round_weight) {
                let sealed = self.seal(index, round, repair);
                self.pipeline.submit(sealed).await;
            }
        }
        self.pipeline.then(Then::Forget(index, batch));
        Ok(())
    }

    fn seal(&mut self, index: usize, round: Round, repair: bool) -> Vec<Sealed> {
        let (mut sealed, mut weight, mut commands) = (Vec::new(), 0, 0);
        for (tenant, deltas) in round {
            let keys = self.term.indexes[index].keys.tenant(&tenant);
            count_rows(&self.term.indexes[index].keys.name, &tenant, &deltas);
            let slot = (index, tenant);
            let mut commit = self.pipeline.for_rows(&slot);
            commit.write_rows(&keys, &Diff::new(&deltas, repair));
            weight += deltas.iter().map(Delta::weight).sum::<usize>();
            commands += commit.commands();
            match repair {
                true => self.keeper.drop_all(&slot, &mut commit),
                false => self.keeper.follow(&slot, &deltas, &mut commit),
            }
            sealed.push(Sealed { slot, commit, effect: if repair { Effect::Repair } else { Effect::Rows(deltas) } });
        }
        self.round_weight = (ROUND_COST * weight / (weight + COMMAND_COST * commands).max(1)).max(ROUND_COST / 8);
        sealed
    }

    /// The rows as they will be when the next commit runs.
    async fn current(&self, slot: Slot, ids: Vec<Id>) -> Result<Vec<Option<Arc<Row>>>> {
        let upcoming: Vec<_> = ids.iter().map(self.pipeline.upcoming(&slot)).collect();
        let unknown: Vec<_> =
            ids.into_iter().zip(&upcoming).filter(|(_, row)| row.is_none()).map(|(id, _)| id).collect();
        let index = &self.term.indexes[slot.0];
        let copies = rows::copies(&self.term.redis, &index.keys.tenant(&slot.1), &index.table.shape, &unknown).await?;
        let mut copies = copies.into_iter().map(|copy| copy.map(Arc::new));
        Ok(upcoming.into_iter().map(|row| row.or_else(|| copies.next()).flatten()).collect())
    }

    /// MySQL first, so that any later leader knows to fence the tenant; its stamp before the public
    /// list, so that a reader never takes it for a lost one.
    async fn register(&mut self, index: usize, tenants: &[Tenant], by_repair: bool) -> Result<()> {
        if tenants.is_empty() {
            return Ok(());
        }
        let Term { db, lease, redis, ledger, indexes, .. } = &*self.term;
        let keys = &indexes[index].keys;
        save_versions(db, &keys.name, &tenants.iter().map(|tenant| (tenant.clone(), 0)).collect::<Vec<_>>()).await?;
        lease.confirm().await?;
        let are_whole = ledger.admit(index, tenants, by_repair);
        let tenant_keys: Vec<_> = tenants.iter().map(|tenant| keys.tenant(tenant)).collect();
        let claims = claim_tenants(redis, &tenant_keys, lease.epoch, are_whole).await?;
        for (tenant, claim) in tenants.iter().zip(claims) {
            // Keys that neither server had listed are of unknown standing.
            if claim.existed {
                ledger.admit(index, std::slice::from_ref(tenant), true);
            }
            self.pipeline.stamps.insert((index, tenant.clone()), claim.stamp);
        }
        indexes[index].home.lock().await.register(tenants).await
    }

    async fn prune(&mut self, slot: Slot, field: &str, sets: &[(Text, Vec<Id>)]) -> Result<()> {
        let members: Vec<_> =
            sets.iter().flat_map(|(value, ids)| ids.iter().map(move |id| (value.as_str(), id))).collect();
        for members in members.chunks(1000) {
            let copies = self.current(slot.clone(), members.iter().map(|(_, id)| (*id).clone()).collect()).await?;
            let mut strays = Memberships::default();
            for (&(value, id), copy) in members.iter().zip(copies) {
                strays.add(
                    id,
                    copy.is_none_or(|row| !row.terms.contains((field, value))).then_some((field, value)).into_iter(),
                );
            }
            if !strays.0.is_empty() {
                let mut commit = self.pipeline.for_rows(&slot);
                commit.leave(&self.term.indexes[slot.0].keys.tenant(&slot.1), &strays, &Memberships::default());
                self.keeper.drop_all(&slot, &mut commit);
                self.pipeline.submit(vec![Sealed { slot: slot.clone(), commit, effect: Effect::Repair }]).await;
            }
        }
        Ok(())
    }

    /// Opens the tenants that a reconcile has made whole, and lifts their versions past any that were lost.
    async fn complete(&mut self, index: usize, scope: &Scope) {
        let covered = self.pipeline.stamps.iter().filter(|((of, tenant), _)| *of == index && scope.contains(tenant));
        let slots: Vec<_> = covered
            .filter(|(slot, stamp)| self.unproven.remove(slot) || !stamp.complete)
            .map(|(slot, _)| slot.clone())
            .collect();
        for slots in slots.chunks(500) {
            let seal = |slot: &Slot| {
                let commit = self.pipeline.begin(slot, |stamp| Stamp { complete: true, ..stamp.next() });
                Sealed { slot: slot.clone(), commit, effect: Effect::Repair }
            };
            let round = slots.iter().map(seal).collect();
            self.pipeline.submit(round).await;
        }
        self.pipeline.drain().await;
        self.term.ledger.finish(index);
    }
}

fn count_rows(index: &str, tenant: &Tenant, deltas: &[Delta]) {
    let (name, count) = match tenant {
        Tenant::Named(_) => ("facetsync_rows_applied_total", deltas.len()),
        Tenant::Notes => (
            "facetsync_rows_skipped_total",
            deltas.iter().filter(|delta| delta.old.is_none() && delta.new.is_some()).count(),
        ),
    };
    metrics::counter!(name, "index" => index.to_owned()).increment(count as u64);
}
