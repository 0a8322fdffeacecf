//! The repairer: makes Redis equal to MySQL, in place and between live changes.
//!
//! A first pass over both sides only finds suspects; it races with live changes and may name too
//! many. Each suspect is then read again in turn with the stream and written whole, which is right
//! whether or not it was wrong. A row that changes meanwhile reaches Redis through the stream.

use std::time::{Duration, Instant};

use tokio::sync::MutexGuard;

use super::emptied;
use super::feeder::{Feeder, ReadOrder};
use super::forget::Forgetter;
use super::holders::{Rereads, sort_out};
use super::state::Reporter;
use super::writer::Work;
use crate::error::{Error, Result};
use crate::model::batch::Batch;
use crate::model::change::Change;
use crate::model::repair::{PendingRepair, Scope};
use crate::model::row::{Expected, Record, RowKey, Tenant};
use crate::model::sketch::Sketch;
use crate::mysql::select::reread;
use crate::mysql::table_set::TableSet;
use crate::mysql::walk::Walk;
use crate::redis::scan::{Chunk, Depth};
use crate::sync::checkpointer::Saver;
use crate::sync::compare::Comparison;
use crate::sync::heartbeat::HEARTBEAT;

/// After rewriting more rows than this, a new sketch costs less than checking their sets one by one.
const MANY_ROWS: usize = 10_000;
const PAUSE_POLL: Duration = Duration::from_millis(10);

enum Job {
    DropSuspects,
    ForgetEmptyTenants,
    Repair(PendingRepair),
}

/// Which of the entries that are read again get written.
#[derive(Clone, Copy, PartialEq)]
enum Writing {
    All,
    Removals,
}

pub async fn run(feeder: Feeder, saver: Saver, mut forgetter: Forgetter) -> Result<()> {
    loop {
        let job = feeder.index.until(|state| match state.backlog.has_suspects() {
            true => Some(Job::DropSuspects),
            false => state.repairs.begin().map(Job::Repair),
        });
        match tokio::time::timeout_at(forgetter.due_at.into(), job).await.unwrap_or(Job::ForgetEmptyTenants) {
            Job::ForgetEmptyTenants => forgetter.look(&feeder).await?,
            Job::DropSuspects => emptied::drop_suspects(&feeder, &saver).await?,
            Job::Repair(pending) => repair(&feeder, &saver, &pending).await?,
        }
    }
}

async fn repair(feeder: &Feeder, saver: &Saver, PendingRepair { scope, cause }: &PendingRepair) -> Result<()> {
    let index = &feeder.index;
    let name = &index.keys.name;
    let started = Instant::now();
    tracing::info!(index = name, cause = cause.label(), whole = *scope == Scope::All, "reconciling");
    metrics::counter!("facetsync_reconciles_total", "index" => name.clone(), "cause" => cause.label()).increment(1);

    if let Scope::Tenants(tenants) = scope {
        tenants.iter().for_each(|tenant| index.state().backlog.suspect(tenant));
        emptied::drop_suspects(feeder, saver).await?;
    }
    feeder.claim(scope).await;
    while let Err(error) = (Reconcile { feeder, tables: &feeder.tables(), scope }).run().await {
        // What MySQL refuses is this index's problem alone.
        if !matches!(error, Error::MySql(_) | Error::Timeout(_) | Error::Setup(_)) {
            return Err(error);
        }
        let problem = format!("cannot read `{}`: {error}", index.settings.config.table);
        index.change(|state| state.note_problem(Reporter::Repairer, Some(problem)));
        tokio::time::sleep(HEARTBEAT).await;
    }
    index.state().note_problem(Reporter::Repairer, None);
    feeder.writer.send(Work::FinishRepair).await;
    feeder.writer.flush().await;
    tracing::info!(index = name, millis = started.elapsed().as_millis() as u64, "reconciled");
    Ok(())
}

struct Reconcile<'a> {
    feeder: &'a Feeder,
    /// Those to walk. A row is read again from the tables of the moment, since it may be in a newer one.
    tables: &'a TableSet,
    scope: &'a Scope,
}

impl Reconcile<'_> {
    async fn run(&self) -> Result<()> {
        let Feeder { index, db, redis, lease, writer, .. } = self.feeder;
        // What caused this repair may be in the binlog and not yet visible.
        lease.make_visible().await?;
        // A turn that was taken before that must land before the comparison.
        drop(self.feeder.read_order().await);
        writer.flush().await;
        let comparison =
            Comparison { db, redis, tables: self.tables, keys: &index.keys, scope: self.scope, is_paced: false };
        if *self.scope != Scope::All {
            let is_in_scope =
                |note_id: &str| self.scope.contains(&RowKey::of_entry(&Tenant::SkippedRows, note_id).tenant);
            self.remove_strangers(&comparison, vec![Tenant::SkippedRows], is_in_scope).await?;
        }
        if comparison.tenants().await?.is_empty() {
            return self.rewrite(self.scope, None).await.map(drop);
        }

        let progress = |rows| self.note_progress(rows);
        let mut sketch = comparison.sketch(&progress).await?;
        let Some(suspects) = comparison.narrowed_to(&sketch) else { return Ok(()) };
        // First, so that a row which has moved never shows under both tenants.
        self.remove_strangers(&comparison, sketch.suspect_tenants(), |id| sketch.suspects(id)).await?;
        let rewritten = self.rewrite(&suspects, Some(&sketch)).await?;
        writer.flush().await;
        if rewritten > MANY_ROWS {
            sketch = Comparison { scope: &suspects, ..comparison }.sketch(&progress).await?;
        }
        let mut scan = comparison.scan(sketch.suspect_tenants(), Depth::Everything);
        while let Some((tenant, chunk)) = scan.next().await? {
            self.sweep(tenant, chunk, &sketch).await?;
        }
        Ok(())
    }

    fn note_progress(&self, rows: u64) {
        let mut state = self.feeder.index.state();
        state.repairs.note_rows_read(rows);
        state.note_problem(Reporter::Repairer, None);
    }

    /// A repair's commit drops its tenants' cached pages, so it too waits while one of them is paused.
    async fn begin_read(&self) -> Result<MutexGuard<'_, ReadOrder>> {
        let is_paused =
            || self.feeder.index.state().backlog.paused(Instant::now()).any(|tenant| self.scope.contains(tenant));
        while is_paused() {
            tokio::time::sleep(PAUSE_POLL).await;
        }
        let mut order = self.feeder.read_order().await;
        self.feeder.make_visible(&mut order).await?;
        Ok(order)
    }

    /// Writes the table's suspect rows, or without a sketch all of them. Returns how many.
    async fn rewrite(&self, scope: &Scope, sketch: Option<&Sketch>) -> Result<usize> {
        let is_wanted =
            |key: &RowKey| scope.contains(&key.tenant) && sketch.is_none_or(|sketch| sketch.suspects_row(key));
        let mut walk = Walk::new(self.tables, scope);
        let mut walked = 0;
        let mut written = 0;
        loop {
            let _order = self.begin_read().await?;
            let Some(rows) = walk.next(&self.feeder.db).await? else { return Ok(written) };
            let records: Vec<_> = rows.records(is_wanted).collect();
            written += records.len();
            let holder = rows.table.holder.as_ref();
            let change = |record: Record| (record.key.tenant.clone(), Change::Known(Box::new(record)).in_table(holder));
            let (batch, rereads) = sort_out(self.feeder, records.into_iter().map(change)).await;
            self.feeder.writer.send(Work::Repair(batch)).await;
            self.rewrite_contested(&rereads).await?;
            walked += rows.len();
            self.note_progress(walked as u64);
        }
    }

    /// Writes the rows that Redis holds as another table's.
    async fn rewrite_contested(&self, rereads: &Rereads) -> Result<()> {
        let mut done = 0;
        while done < rereads.keys.len() {
            let records = rereads.read(&self.feeder.db, &self.feeder.tables(), done).await?;
            done += records.len();
            let mut batch = Batch::default();
            batch.extend(records);
            self.feeder.writer.send(Work::Repair(batch)).await;
        }
        Ok(())
    }

    /// Takes the suspects out of the tenants that they no longer belong to.
    async fn remove_strangers(
        &self,
        comparison: &Comparison<'_>,
        tenants: Vec<Tenant>,
        suspects: impl Fn(&str) -> bool,
    ) -> Result<()> {
        let mut scan = comparison.scan(tenants, Depth::Copies);
        while let Some((tenant, chunk)) = scan.next().await? {
            self.refresh(&tenant, &chunk, &suspects, Writing::Removals).await?;
        }
        Ok(())
    }

    /// Removes what Redis holds without reason.
    async fn sweep(&self, tenant: Tenant, chunk: Chunk, sketch: &Sketch) -> Result<()> {
        let Chunk::Members { field, mut sets } = chunk else {
            return self.refresh(&tenant, &chunk, |id| sketch.suspects(id), Writing::All).await;
        };
        sets.iter_mut().for_each(|(_, ids)| ids.retain(|id| sketch.suspects(id)));
        self.feeder.writer.send(Work::Prune { tenant, field, sets }).await;
        Ok(())
    }

    /// Reads the chunk's suspects again.
    async fn refresh(
        &self,
        tenant: &Tenant,
        chunk: &Chunk,
        suspects: impl Fn(&str) -> bool,
        writing: Writing,
    ) -> Result<()> {
        let ids: Vec<_> = chunk.facts().map(|(id, _)| id).filter(|id| suspects(id)).collect();
        let keys: Vec<_> = ids.iter().map(|id| RowKey::of_entry(tenant, id)).collect();
        let mut done = 0;
        while done < keys.len() {
            let _order = self.begin_read().await?;
            let records = reread(&self.feeder.db, &self.feeder.tables(), &keys[done..]).await?;
            let expected = Expected::of(&records);
            let mut batch = Batch::default();
            for &id in &ids[done..done + records.len()] {
                let row = expected.get(tenant, id);
                if row.is_none() || writing == Writing::All {
                    batch.put(tenant, id.into(), row.cloned());
                }
            }
            self.feeder.writer.send(Work::Repair(batch)).await;
            done += records.len();
        }
        Ok(())
    }
}
