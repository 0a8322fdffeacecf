//! The one task that changes tenants' keys. It compares each row with its copy, and that says which
//! sets to leave and join; so applying a change twice is harmless.

use std::sync::Arc;
use std::time::Instant;

use futures_util::future::try_join_all;
use tokio::sync::mpsc::Receiver;
use tokio::time::MissedTickBehavior;

use super::Term;
use super::ledger::PULSE;
use super::pipeline::{Pipeline, Sealed, Then};
use crate::coordination::checkpoint::save_versions;
use crate::error::Result;
use crate::model::batch::{Batch, Round, phases, rounds};
use crate::model::diff::{Delta, Diff, Memberships};
use crate::model::row::{Change, Id, Row, Tenant, TenantRef};
use crate::model::scope::Scope;
use crate::model::{HashSet, Text};
use crate::page_cache::{Message, PageCache, Pause};
use crate::query::State;
use crate::redis::commit::Commands;
use crate::redis::stamp::{Stamp, claim_tenants};
use crate::redis::{pages, rows};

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
        tenant: TenantRef,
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
    page_cache: PageCache,
    pause: Pause,
    unproven: HashSet<TenantRef>,
    /// Rows with values of their own take more commands for their weight, so this follows the last round.
    round_weight: usize,
}

impl Writer {
    pub fn new(term: Arc<Term>, pipeline: Pipeline, unproven: HashSet<TenantRef>) -> Self {
        let round_weight = ROUND_COST / (1 + COMMAND_COST);
        let indexes =
            term.indexes.iter().map(|index| (index.keys.clone(), index.table.schema.clone().into())).collect();
        let page_cache = PageCache::new(term.access.config.pages, indexes, states(&term));
        Self { term, pipeline, page_cache, pause: Pause::new(Instant::now()), unproven, round_weight }
    }

    pub async fn run(mut self, mut work: Receiver<Work>, mut pages: Receiver<Message>) -> Result<()> {
        let (mut ticks, mut news) = (tokio::time::interval(PULSE), self.term.ledger.subscribe());
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let is_paused = Instant::now() < self.pause.ends;
            tokio::select! {
                () = self.pipeline.land() => {}
                Some(work) = work.recv(), if !is_paused => self.handle(work).await?,
                () = tokio::time::sleep_until(self.pause.ends.into()), if is_paused => {}
                Some(message) = pages.recv() => self.handle_build(message).await,
                _ = ticks.tick() => self.tend_pages().await?,
                _ = news.changed() => {
                    let states = states(&self.term);
                    if !self.page_cache.has_announced(&states) {
                        self.pipeline.submit_page_edits(self.page_cache.announce(states)).await;
                    }
                }
            }
        }
    }

    async fn handle_build(&mut self, message: Message) {
        match message {
            Message::Begin { tenant, pauses, ready } => {
                if pauses {
                    self.pause.begin_build(Instant::now());
                }
                self.page_cache.begin_build(tenant);
                self.pipeline.then(Then::Tell(ready));
            }
            Message::End { tenant, pauses, draft, landed } => {
                let version = self.pipeline.stamps.get(&tenant).map(|stamp| stamp.version);
                self.pipeline.submit_page_edits(self.page_cache.end_build(&tenant, draft, version)).await;
                self.pipeline.then(Then::Tell(landed));
                if pauses {
                    self.pause.end_build(Instant::now());
                }
            }
        }
    }

    /// Drops the blocks that have expired, and tells Redis that the rest are still maintained.
    async fn tend_pages(&mut self) -> Result<()> {
        let due = self.page_cache.due();
        if !due.is_empty() {
            self.pipeline.drain().await;
        }
        let keys: Vec<_> = due.iter().map(|(tenant, name)| (self.page_cache.keys(tenant), name.clone())).collect();
        let lifetimes = pages::lifetimes(&self.term.redis, &keys).await?;
        self.pipeline.submit_page_edits(self.page_cache.tend(due.into_iter().zip(lifetimes))).await;
        self.pipeline.submit_page_edits(self.page_cache.announce(states(&self.term))).await;
        for index in 0..self.term.indexes.len() {
            self.term.ledger.note_cached_pages(index, self.page_cache.count_in(index));
        }
        Ok(())
    }

    async fn handle(&mut self, work: Work) -> Result<()> {
        match work {
            Work::Rows { index, changes, repair } => self.write(index, changes, repair).await?,
            Work::Prune { tenant, field, sets } => self.prune(tenant, &field, &sets).await?,
            Work::Reconciled { index, scope } => self.complete(index, &scope).await,
            Work::Then(then) => self.pipeline.then(then),
        }
        Ok(())
    }

    async fn write(&mut self, index: usize, changes: Vec<Change>, repair: bool) -> Result<()> {
        let is_known = |tenant: &Tenant| self.pipeline.stamps.contains_key(&TenantRef::new(index, tenant));
        let mut batch = Batch::new(changes, is_known(&Tenant::SkippedRows));
        batch.0.retain(|tenant, rows| is_known(tenant) || rows.values().any(Option::is_some));
        let new: Vec<_> = batch.0.keys().filter(|tenant| !is_known(tenant)).cloned().collect();
        self.register(index, &new, repair).await?;

        let reads = batch
            .0
            .iter()
            .map(|(tenant, rows)| self.current(TenantRef::new(index, tenant), rows.keys().cloned().collect()));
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
        let mut sealed = Vec::new();
        let mut weight = 0;
        let mut command_count = 0;
        for (tenant, deltas) in round {
            let keys = self.term.indexes[index].keys.tenant(&tenant);
            count_rows(&self.term.indexes[index].keys.name, &tenant, &deltas);
            let tenant = TenantRef { index, tenant };
            let step = self.pipeline.next_step(&tenant);
            let mut commands = Commands::default();
            commands.write_rows(&keys, &Diff::new(&deltas, repair));
            // Nobody reads a tenant until it has been complete.
            if self.pipeline.stamps[&tenant].complete {
                commands.log_change(&keys, step, deltas.iter().map(|delta| &delta.id));
            }
            weight += deltas.iter().map(Delta::weight).sum::<usize>();
            command_count += commands.count();
            match repair {
                true => self.page_cache.drop_all(&tenant, &mut commands),
                false => self.page_cache.follow(&tenant, step, deltas, &mut commands),
            }
            sealed.push(self.pipeline.seal(tenant, commands, Stamp::next));
        }
        let cost = weight + COMMAND_COST * command_count;
        self.round_weight = (ROUND_COST * weight / cost.max(1)).max(ROUND_COST / 8);
        sealed
    }

    /// The rows as they will be when the next commit runs.
    async fn current(&self, tenant: TenantRef, ids: Vec<Id>) -> Result<Vec<Option<Arc<Row>>>> {
        let upcoming: Vec<_> = ids.iter().map(self.pipeline.upcoming(&tenant)).collect();
        let unknown: Vec<_> =
            ids.into_iter().zip(&upcoming).filter(|(_, row)| row.is_none()).map(|(id, _)| id).collect();
        let index = &self.term.indexes[tenant.index];
        let copies =
            rows::copies(&self.term.redis, &index.keys.tenant(&tenant.tenant), &index.table.schema, &unknown).await?;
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
            self.pipeline.stamps.insert(TenantRef::new(index, tenant), claim.stamp);
        }
        indexes[index].home.lock().await.register(tenants).await
    }

    async fn prune(&mut self, tenant: TenantRef, field: &str, sets: &[(Text, Vec<Id>)]) -> Result<()> {
        let members: Vec<_> =
            sets.iter().flat_map(|(value, ids)| ids.iter().map(move |id| (value.as_str(), id))).collect();
        for members in members.chunks(1000) {
            let copies = self.current(tenant.clone(), members.iter().map(|(_, id)| (*id).clone()).collect()).await?;
            let mut strays = Memberships::default();
            for (&(value, id), copy) in members.iter().zip(copies) {
                strays.add(
                    id,
                    copy.is_none_or(|row| !row.terms.contains((field, value))).then_some((field, value)).into_iter(),
                );
            }
            if !strays.0.is_empty() {
                let keys = self.term.access.tenant_keys(&tenant);
                let mut commands = Commands::default();
                commands.leave(&keys, &strays, &Memberships::default());
                commands.log_change(&keys, self.pipeline.next_step(&tenant), []);
                let sealed = self.pipeline.seal(tenant.clone(), commands, Stamp::next);
                self.pipeline.submit(vec![sealed]).await;
            }
        }
        Ok(())
    }

    /// Opens the tenants that a reconcile has made whole, and lifts their versions past any that were lost.
    ///
    /// It logs no change, so each process loads them again: rows may have been lost behind the log's back.
    async fn complete(&mut self, index: usize, scope: &Scope) {
        let mut tenants = Vec::new();
        for (tenant, stamp) in &self.pipeline.stamps {
            let is_covered = tenant.index == index && scope.contains(&tenant.tenant);
            if is_covered && (self.unproven.remove(tenant) || !stamp.complete) {
                tenants.push(tenant.clone());
            }
        }
        for tenants in tenants.chunks(500) {
            let mut round = Vec::new();
            for tenant in tenants {
                let mut commands = Commands::default();
                self.page_cache.drop_all(tenant, &mut commands);
                let open = |stamp: Stamp| Stamp { complete: true, ..stamp.next() };
                round.push(self.pipeline.seal(tenant.clone(), commands, open));
            }
            self.pipeline.submit(round).await;
        }
        self.pipeline.drain().await;
        self.term.ledger.finish(index);
    }
}

fn states(term: &Term) -> Vec<State> {
    (0..term.indexes.len()).map(|index| term.ledger.report(index, "", 0).beat.state).collect()
}

fn count_rows(index: &str, tenant: &Tenant, deltas: &[Delta]) {
    let (name, count) = match tenant {
        Tenant::Named(_) => ("facetsync_rows_applied_total", deltas.len()),
        Tenant::SkippedRows => (
            "facetsync_rows_skipped_total",
            deltas.iter().filter(|delta| delta.old.is_none() && delta.new.is_some()).count(),
        ),
    };
    metrics::counter!(name, "index" => index.to_owned()).increment(count as u64);
}
