//! Takes turns from the backlog and passes them to the writer, reading MySQL where a change does not show its row.

use std::time::{Duration, Instant};

use super::backlog::{FeedNumber, Turn};
use super::cascades;
use super::feeder::{Feeder, ReadOrder};
use super::pipeline::AfterCommit;
use super::state::Reporter;
use super::writer::Work;
use crate::error::Result;
use crate::model::batch::Batch;
use crate::model::change::{Change, Changes};
use crate::model::row::{Record, RowKey, Tenant};
use crate::mysql::feed::TYPICAL_ROW_BYTES;
use crate::mysql::select::{Reread, reread};

/// Nothing signals the end of a pause.
const PAUSE_POLL: Duration = Duration::from_millis(10);

pub async fn run(feeder: Feeder) -> Result<()> {
    let index = &feeder.index;
    loop {
        let mut order = feeder.read_order().await;
        let turn = index.state().backlog.take_turn(Instant::now());
        if let Some(turn) = turn {
            apply(&feeder, &mut order, turn).await?;
            continue;
        }
        drop(order);
        let is_idle = index.state().backlog.is_empty();
        tokio::select! {
            () = index.arrivals.notified() => {}
            () = tokio::time::sleep(PAUSE_POLL), if !is_idle => {}
        }
    }
}

async fn apply(feeder: &Feeder, order: &mut ReadOrder, turn: Turn) -> Result<()> {
    let feed = turn.receipt.oldest_feed();
    set_pending(feeder, turn.now_pending, true).await;
    let (mut batch, to_reread) = sort_out(turn.changes);
    let mut to_reread = to_reread.as_slice();
    while !to_reread.is_empty() {
        let Reread { records, key_count } = reread_patiently(feeder, order, to_reread).await?;
        to_reread = &to_reread[key_count..];
        batch.extend(without_held(feeder, feed, records));
        feeder.writer.send(Work::Changes(std::mem::take(&mut batch))).await;
    }
    if !batch.0.is_empty() {
        feeder.writer.send(Work::Changes(batch)).await;
    }
    set_pending(feeder, turn.no_longer_pending, false).await;
    cascades::queue_reached_rows(feeder, feed, turn.cascades).await?;
    feeder.writer.send(Work::After(AfterCommit::FinishTurn(turn.receipt))).await;
    Ok(())
}

async fn set_pending(feeder: &Feeder, tenants: Vec<Tenant>, is_pending: bool) {
    if !tenants.is_empty() {
        feeder.writer.send(Work::SetPending { tenants, is_pending }).await;
    }
}

/// The changes that show their rows, and the keys of the others. Reading those gives a later state than any change.
fn sort_out(changes: Vec<(Tenant, Vec<Change>)>) -> (Batch, Vec<RowKey>) {
    let mut batch = Batch::default();
    let mut to_reread = Vec::new();
    for (tenant, changes) in changes {
        for change in changes {
            match change {
                Change::Known(record) => batch.add(*record),
                Change::Gone(id) => batch.add(Record::gone(RowKey { tenant: tenant.clone(), id })),
                Change::Reread(id) => to_reread.push(RowKey { tenant: tenant.clone(), id }),
            }
        }
    }
    (batch, to_reread)
}

/// Tries for as long as the table is locked or refuses the read. Only this index waits meanwhile.
async fn reread_patiently(feeder: &Feeder, order: &mut ReadOrder, keys: &[RowKey]) -> Result<Reread> {
    loop {
        let attempt = async {
            feeder.make_visible(order).await?;
            reread(&feeder.db, &feeder.table(), keys).await
        };
        match attempt.await {
            Ok(read) => {
                feeder.index.state().note_problem(Reporter::Applier, None);
                return Ok(read);
            }
            Err(error) => feeder.endure(Reporter::Applier, error).await?,
        }
    }
}

/// A row may turn up under a tenant whose keys are being dropped. It then waits in that tenant's queue.
fn without_held(feeder: &Feeder, feed: FeedNumber, mut records: Vec<Record>) -> Vec<Record> {
    let mut state = feeder.index.state();
    let mut held_back = Changes::default();
    for record in records.extract_if(.., |record| state.backlog.is_held(&record.key.tenant)) {
        held_back.reread(record.key, TYPICAL_ROW_BYTES);
    }
    state.requeue(feed, held_back);
    records
}
