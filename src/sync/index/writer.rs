//! The one task that changes an index's tenants. It compares each row with its copy, and that says which
//! sets to leave and join; so applying a change twice is harmless.

use std::sync::Arc;

use futures_util::future::try_join_all;
use tokio::sync::mpsc::{self, Receiver};
use tokio::sync::oneshot;
use tokio::time::MissedTickBehavior;

use super::claims::{Bringer, Claimer};
use super::pages::CachedPages;
use super::pipeline::{AfterCommit, Pipeline, Sealed};
use super::{Index, IndexState};
use crate::config::PagesConfig;
use crate::error::Result;
use crate::model::Text;
use crate::model::batch::{Batch, Round, phases, rounds};
use crate::model::diff::{Delta, Diff, Memberships};
use crate::model::row::{Id, Row, RowKey, Tenant};
use crate::model::schema::IndexSchema;
use crate::mysql::table_set::TableSet;
use crate::page_cache::{Message, PageCache, Pause};
use crate::redis::commit::Commands;
use crate::redis::rows;
use crate::redis::stamp::Stamp;
use crate::sync::heartbeat::HEARTBEAT;
use crate::sync::wait_for_cancel;

/// What a round may cost, in set members: some ten milliseconds of Redis.
const ROUND_COST: usize = 26_000;
const COMMAND_COST: usize = 5;
/// For commits that only change a stamp.
const TENANTS_PER_ROUND: usize = 500;
const QUEUED_WORK: usize = 3;

pub enum Work {
    Changes(Batch),
    /// These rows are written whole, whatever their copies say.
    Repair(Batch),
    SetPending {
        tenants: Vec<Tenant>,
        is_pending: bool,
    },
    /// Takes over those of the tenants that have keys.
    Claim(Vec<Tenant>),
    /// Takes the ids out of these sets of a field, unless their copies put them there.
    Prune {
        tenant: Tenant,
        field: Text,
        sets: Vec<(Text, Vec<Id>)>,
    },
    /// Tells the labels of the tables that hold each row, going by all earlier work.
    FindHolders {
        keys: Vec<RowKey>,
        found: oneshot::Sender<Vec<Vec<Text>>>,
    },
    /// Removes the last traces of those of the tenants that are still at these versions, at which they have no rows.
    Forget(Vec<(Tenant, u64)>),
    DropRows(Vec<Tenant>),
    DropSets(Tenant, Commands),
    FinishRepair,
    After(AfterCommit),
}

#[derive(Clone)]
pub struct ToWriter(mpsc::Sender<Work>);

pub fn channel() -> (ToWriter, Receiver<Work>) {
    let (sender, receiver) = mpsc::channel(QUEUED_WORK);
    (ToWriter(sender), receiver)
}

impl ToWriter {
    pub async fn send(&self, work: Work) {
        if self.0.send(work).await.is_err() {
            wait_for_cancel().await
        }
    }

    /// Waits until Redis holds everything sent so far.
    pub async fn flush(&self) {
        let (done, flushed) = oneshot::channel();
        self.send(Work::After(AfterCommit::Tell(done))).await;
        if flushed.await.is_err() {
            wait_for_cancel().await
        }
    }
}

pub struct Writer {
    pub(super) index: Arc<Index>,
    schema: IndexSchema,
    pub(super) claimer: Claimer,
    pub(super) pipeline: Pipeline,
    pub(super) pages: CachedPages,
    work: Receiver<Work>,
    /// Rows with values of their own take more commands for their weight, so this follows the last round.
    round_weight: usize,
}

impl Writer {
    pub fn new(
        claimer: Claimer,
        pipeline: Pipeline,
        tables: &TableSet,
        config: PagesConfig,
        work: Receiver<Work>,
    ) -> Self {
        let index = claimer.index.clone();
        let pages = CachedPages::new(index.clone(), PageCache::new(config, index.keys.clone(), tables.schemas.clone()));
        let schema = tables.schema.clone();
        Self { index, schema, claimer, pipeline, pages, work, round_weight: ROUND_COST / (1 + COMMAND_COST) }
    }

    pub async fn run(mut self, builds: &mut Receiver<Message>) -> Result<()> {
        let mut news = self.index.news.subscribe();
        let mut ticks = tokio::time::interval(HEARTBEAT);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                _ = self.pipeline.land() => {}
                Some(work) = self.work.recv() => self.handle(work).await?,
                Some(message) = builds.recv() => self.handle_build(message).await?,
                _ = ticks.tick() => self.pages.tend(&mut self.pipeline, &self.claimer.redis).await,
                _ = news.changed() => {
                    self.pages.follow_schema(&mut self.pipeline).await;
                    self.pages.announce_if_changed(&mut self.pipeline).await;
                }
            }
        }
    }

    async fn handle_build(&mut self, message: Message) -> Result<()> {
        match message {
            Message::Begin { tenant, pauses, ready } => {
                if pauses {
                    self.pages.pause(&tenant, Pause::begin_build);
                    // Turns that were taken before the pause would destroy the page again.
                    for _ in 0..=QUEUED_WORK {
                        let Ok(work) = self.work.try_recv() else { break };
                        self.handle(work).await?;
                        self.pages.pause(&tenant, Pause::start_later);
                    }
                }
                self.claim([&tenant]).await?;
                self.pages.cache.begin_build(tenant);
                self.pipeline.after_commit(AfterCommit::Tell(ready));
            }
            Message::End { tenant, pauses, draft, landed } => {
                self.pages.end_build(&mut self.pipeline, &tenant, draft).await;
                _ = landed.send(());
                if pauses {
                    self.pages.pause(&tenant, Pause::end_build);
                }
            }
        }
        Ok(())
    }

    async fn handle(&mut self, work: Work) -> Result<()> {
        match work {
            Work::Changes(batch) => self.write(batch, Bringer::Stream).await?,
            Work::Repair(batch) => self.write(batch, Bringer::Repair).await?,
            Work::SetPending { tenants, is_pending } => self.set_pending(tenants, is_pending).await?,
            Work::Claim(tenants) => self.claim(&tenants).await?,
            Work::Prune { tenant, field, sets } => self.prune(tenant, &field, &sets).await?,
            Work::FindHolders { keys, found } => _ = found.send(self.holders_of(&keys).await?),
            Work::Forget(tenants) => self.forget(tenants).await?,
            Work::DropRows(tenants) => self.drop_rows(tenants).await?,
            Work::DropSets(tenant, commands) => self.drop_sets(tenant, commands).await,
            Work::FinishRepair => self.finish_repair().await,
            Work::After(step) => self.pipeline.after_commit(step),
        }
        Ok(())
    }

    fn unclaimed<'a>(&self, tenants: impl IntoIterator<Item = &'a Tenant>) -> Vec<Tenant> {
        tenants.into_iter().filter(|tenant| !self.pipeline.stamps.contains_key(*tenant)).cloned().collect()
    }

    /// Afterwards a tenant has a stamp in the pipeline exactly if the index has it.
    pub(super) async fn claim<'a>(&mut self, tenants: impl IntoIterator<Item = &'a Tenant>) -> Result<()> {
        let mut unclaimed = self.unclaimed(tenants);
        unclaimed.retain(|tenant| self.index.tenants().contains(tenant));
        if !unclaimed.is_empty() {
            self.pipeline.stamps.extend(self.claimer.claim_known(unclaimed).await?);
        }
        Ok(())
    }

    async fn register<'a>(&mut self, tenants: impl IntoIterator<Item = &'a Tenant>, bringer: Bringer) -> Result<()> {
        let new = self.unclaimed(tenants);
        self.pipeline.stamps.extend(self.claimer.register(new.clone(), bringer).await?);
        self.pass_forgotten_versions(new).await;
        Ok(())
    }

    async fn write(&mut self, mut batch: Batch, bringer: Bringer) -> Result<()> {
        self.claim(batch.0.keys()).await?;
        batch.0.retain(|tenant, rows| self.pipeline.stamps.contains_key(tenant) || rows.values().any(Option::is_some));
        self.register(batch.0.keys(), bringer).await?;

        let is_repair = bringer == Bringer::Repair;
        let reads = batch.0.iter().map(|(tenant, rows)| self.current(tenant, rows.keys().cloned().collect()));
        let copies = try_join_all(reads.collect::<Vec<_>>()).await?;
        let deltas = batch.0.iter().zip(copies).map(|((tenant, rows), copies)| {
            let deltas =
                rows.iter().zip(copies).map(|((id, new), old)| Delta { id: id.clone(), old, new: new.clone() });
            (tenant.clone(), deltas.filter(|delta| is_repair || !delta.changes_nothing()).collect())
        });
        for (nth, phase) in phases(deltas.collect()).into_iter().enumerate() {
            if nth > 0 {
                self.pipeline.drain().await;
            }
            for round in rounds(phase, self.round_weight) {
                let sealed = self.seal(round, is_repair);
                self.pipeline.submit(sealed).await;
            }
        }
        self.pipeline.after_commit(AfterCommit::Forget(batch));
        Ok(())
    }

    fn seal(&mut self, round: Round, is_repair: bool) -> Vec<Sealed> {
        let mut sealed = Vec::new();
        let mut weight = 0;
        let mut command_count = 0;
        for (tenant, deltas) in round {
            let keys = self.index.keys.tenant(&tenant);
            count_rows(&self.index.keys.name, &tenant, &deltas);
            let step = self.pipeline.next_step(&tenant);
            let mut commands = Commands::default();
            commands.write_rows(&keys, &Diff::new(&deltas, is_repair));
            // Nobody reads a tenant until it has been complete.
            if self.pipeline.stamps[&tenant].complete {
                commands.log_change(&keys, step, deltas.iter().map(|delta| &delta.id));
            }
            weight += deltas.iter().map(Delta::weight).sum::<usize>();
            command_count += commands.count();
            match is_repair {
                true => self.pages.cache.drop_all(&tenant, &mut commands),
                false => self.pages.cache.follow(&tenant, step, deltas, &mut commands),
            }
            sealed.push(self.pipeline.seal(tenant, commands, Stamp::next));
        }
        let cost = weight + COMMAND_COST * command_count;
        self.round_weight = (ROUND_COST * weight / cost.max(1)).max(ROUND_COST / 8);
        sealed
    }

    /// The rows as they will be when the next commit runs.
    async fn current(&self, tenant: &Tenant, ids: Vec<Id>) -> Result<Vec<Option<Arc<Row>>>> {
        let upcoming: Vec<_> = ids.iter().map(self.pipeline.upcoming(tenant)).collect();
        let unknown: Vec<_> =
            ids.into_iter().zip(&upcoming).filter(|(_, row)| row.is_none()).map(|(id, _)| id).collect();
        let copies = rows::copies(&self.claimer.redis, &self.index.keys.tenant(tenant), &self.schema, &unknown).await?;
        let mut copies = copies.into_iter().map(|copy| copy.map(Arc::new));
        Ok(upcoming.into_iter().map(|row| row.or_else(|| copies.next()).flatten()).collect())
    }

    /// A tenant whose first rows are still queued gets its stamp now, to carry the mark.
    async fn set_pending(&mut self, tenants: Vec<Tenant>, is_pending: bool) -> Result<()> {
        self.claim(&tenants).await?;
        self.register(&tenants, Bringer::Stream).await?;
        self.change_stamps(tenants, |_, _, _| {}, |stamp| Stamp { is_pending, ..stamp }).await;
        Ok(())
    }

    async fn prune(&mut self, tenant: Tenant, field: &str, sets: &[(Text, Vec<Id>)]) -> Result<()> {
        let members: Vec<_> =
            sets.iter().flat_map(|(value, ids)| ids.iter().map(move |id| (value.as_str(), id))).collect();
        for members in members.chunks(1000) {
            let copies = self.current(&tenant, members.iter().map(|(_, id)| (*id).clone()).collect()).await?;
            let mut strays = Memberships::default();
            for (&(value, id), copy) in members.iter().zip(copies) {
                if copy.is_none_or(|row| !row.terms.contains((field, value))) {
                    strays.add(id, [(field, value)].into_iter());
                }
            }
            if !strays.0.is_empty() {
                let keys = self.index.keys.tenant(&tenant);
                let mut commands = Commands::default();
                commands.leave(&keys, &strays, &Memberships::default());
                commands.log_change(&keys, self.pipeline.next_step(&tenant), []);
                let sealed = self.pipeline.seal(tenant.clone(), commands, Stamp::next);
                self.pipeline.submit(vec![sealed]).await;
            }
        }
        Ok(())
    }

    async fn drop_rows(&mut self, mut tenants: Vec<Tenant>) -> Result<()> {
        self.claim(&tenants).await?;
        tenants.retain(|tenant| self.pipeline.stamps.contains_key(tenant));
        let drop_rows = |writer: &mut Self, tenant: &Tenant, commands: &mut Commands| {
            writer.pages.cache.drop_all(tenant, commands);
            commands.drop_rows(&writer.index.keys.tenant(tenant));
        };
        self.change_stamps(tenants, drop_rows, Stamp::next).await;
        // Rows in flight must not be taken for the copies.
        self.pipeline.drain().await;
        Ok(())
    }

    async fn drop_sets(&mut self, tenant: Tenant, mut commands: Commands) {
        if self.pipeline.stamps.contains_key(&tenant) {
            commands.log_change(&self.index.keys.tenant(&tenant), self.pipeline.next_step(&tenant), []);
            let sealed = self.pipeline.seal(tenant, commands, Stamp::next);
            self.pipeline.submit(vec![sealed]).await;
        }
    }

    /// Opens the tenants that a repair has made whole, and lifts their versions past any that were lost.
    ///
    /// It logs no change, so each process loads them again: rows may have been lost behind the log's back.
    async fn finish_repair(&mut self) {
        let tenants = self.tenants_to_open();
        let drop_pages =
            |writer: &mut Self, tenant: &Tenant, commands: &mut Commands| writer.pages.cache.drop_all(tenant, commands);
        self.change_stamps(tenants.clone(), drop_pages, |stamp| Stamp { complete: true, ..stamp.next() }).await;
        self.pipeline.drain().await;
        self.index.tenants().note_repaired(&tenants);
        self.index.change(IndexState::finish_repair);
    }

    fn tenants_to_open(&self) -> Vec<Tenant> {
        let state = self.index.state();
        let known = self.index.tenants();
        let closed = self.pipeline.stamps.iter().filter(|(tenant, stamp)| !stamp.complete || known.is_lost(tenant));
        closed.map(|(tenant, _)| tenant).filter(|tenant| state.repairs.makes_whole(tenant)).cloned().collect()
    }

    /// One commit for each tenant, with the commands that `fill` adds.
    pub(super) async fn change_stamps(
        &mut self,
        tenants: Vec<Tenant>,
        fill: impl Fn(&mut Self, &Tenant, &mut Commands),
        advance: impl Fn(Stamp) -> Stamp,
    ) {
        for tenants in tenants.chunks(TENANTS_PER_ROUND) {
            let mut round = Vec::new();
            for tenant in tenants {
                let mut commands = Commands::default();
                fill(self, tenant, &mut commands);
                round.push(self.pipeline.seal(tenant.clone(), commands, &advance));
            }
            self.pipeline.submit(round).await;
        }
    }
}

fn count_rows(index: &str, tenant: &Tenant, deltas: &[Delta]) {
    let is_new = |delta: &&Delta| delta.old.is_none() && delta.new.is_some();
    let (name, count) = match tenant {
        Tenant::Named(_) => ("facetsync_rows_applied_total", deltas.len()),
        Tenant::SkippedRows => ("facetsync_rows_skipped_total", deltas.iter().filter(is_new).count()),
    };
    metrics::counter!(name, "index" => index.to_owned()).increment(count as u64);
}
