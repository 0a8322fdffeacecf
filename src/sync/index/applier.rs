//! Takes turns from the backlog and passes them to the writer, reading MySQL where a change does not show its row.

use std::time::{Duration, Instant};

use super::backlog::Turn;
use super::cascades;
use super::feeder::{Feeder, ReadOrder};
use super::holders::{Rereads, sort_out};
use super::pipeline::AfterCommit;
use super::writer::Work;
use crate::error::Result;
use crate::model::repair::{Cause, PendingRepair};
use crate::model::row::{Record, Tenant};

/// Nothing signals the end of a pause.
const PAUSE_POLL: Duration = Duration::from_millis(10);
/// Longer than it takes the lease to notice that MySQL is gone, which needs no repair.
const PATIENCE: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_millis(200);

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
    let with_tenant = |(tenant, changes): (Tenant, Vec<_>)| std::iter::repeat(tenant).zip(changes);
    let (mut batch, rereads) = sort_out(feeder, turn.changes.into_iter().flat_map(with_tenant)).await;
    let mut done = 0;
    while done < rereads.keys.len() {
        if let Some(records) = reread_patiently(feeder, order, &rereads, done).await {
            done += records.len();
            batch.extend(records);
        } else {
            // A repair can wait for the table without holding the checkpoint back.
            let tenants = rereads.keys[done..].iter().map(|key| key.tenant.clone());
            feeder.index.schedule_repair(PendingRepair::of_tenants(tenants, Cause::Unreadable));
            done = rereads.keys.len();
        }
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

/// Nothing if the table keeps refusing the read.
async fn reread_patiently(
    feeder: &Feeder,
    order: &mut ReadOrder,
    rereads: &Rereads,
    first: usize,
) -> Option<Vec<Record>> {
    let started = Instant::now();
    loop {
        let attempt = async {
            feeder.make_visible(order).await?;
            rereads.read(&feeder.db, &feeder.tables(), first).await
        };
        let error = match attempt.await {
            Ok(records) => return Some(records),
            Err(error) => error,
        };
        if started.elapsed() > PATIENCE || feeder.index.state().has_problem() {
            tracing::debug!(%error, "leaving some changes to a repair");
            return None;
        }
        tokio::time::sleep(RETRY).await;
    }
}
