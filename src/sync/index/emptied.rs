//! Drops the keys of a tenant that MySQL has emptied, which is several times less work than removing row by row.
//!
//! The tenant's queue is held meanwhile. What was queued before MySQL was asked is then covered, and is discarded; what
//! came later is applied afterwards. The rows go first, so that queries turn empty at once. That leaves sets which no
//! copy names, so the checkpoint has a repair of the tenant for as long as this takes.

use std::collections::VecDeque;

use super::feeder::Feeder;
use super::writer::Work;
use crate::error::Result;
use crate::model::batch::Batch;
use crate::model::row::{RowKey, Tenant};
use crate::mysql::select::is_empty;
use crate::redis::connection::text;
use crate::redis::removal::SetRemoval;
use crate::redis::sets::Cursor;
use crate::sync::checkpointer::Saver;
use crate::sync::failure_point;

const TENANTS_AT_ONCE: usize = 50;

/// Decides on the backlog's suspects until none is left, and releases each.
pub async fn drop_suspects(feeder: &Feeder, saver: &Saver) -> Result<()> {
    let mut dropping = VecDeque::new();
    loop {
        // A new suspect never waits for another tenant's sets.
        let suspects = feeder.index.state().backlog.take_suspects(TENANTS_AT_ONCE);
        if !suspects.is_empty() {
            let emptied = find_emptied(feeder, suspects).await?;
            drop_rows(feeder, saver, &emptied).await?;
            dropping
                .extend(emptied.into_iter().map(|tenant| (SetRemoval::new(feeder.index.keys.tenant(&tenant)), tenant)));
            continue;
        }
        let Some((mut removal, tenant)) = dropping.pop_front() else { return Ok(()) };
        if let Some(commands) = removal.next(&feeder.redis).await? {
            feeder.writer.send(Work::DropSets(tenant.clone(), commands)).await;
            dropping.push_back((removal, tenant));
        } else {
            feeder.writer.flush().await;
            feeder.index.change(|state| state.finish_emptying(&tenant));
        }
    }
}

/// Releases the suspects that still have rows, and discards the queues of the others.
async fn find_emptied(feeder: &Feeder, suspects: Vec<Tenant>) -> Result<Vec<Tenant>> {
    let index = &feeder.index;
    let asked_at = index.state().backlog.now();
    feeder.lease.make_visible().await?;
    let mut emptied = Vec::new();
    for tenant in suspects {
        // Row by row is right in any case, so an error needs no more than that.
        match is_empty(&feeder.db, &feeder.tables(), &tenant).await {
            Ok(true) => emptied.push(tenant),
            Ok(false) | Err(_) => index.change(|state| state.backlog.release(&tenant)),
        }
    }
    index.change(|state| state.begin_emptying(&emptied, asked_at));
    Ok(emptied)
}

async fn drop_rows(feeder: &Feeder, saver: &Saver, tenants: &[Tenant]) -> Result<()> {
    if tenants.is_empty() {
        return Ok(());
    }
    saver.save_now().await;
    // A turn that was taken before the tenant was held must reach the writer first.
    drop(feeder.read_order().await);
    feeder.writer.send(Work::DropRows(tenants.to_vec())).await;
    feeder.writer.flush().await;
    failure_point::reach("after_dropping_rows");
    drop_notes(feeder, tenants).await
}

async fn drop_notes(feeder: &Feeder, tenants: &[Tenant]) -> Result<()> {
    let mut cursor = Cursor::of_hash(feeder.index.keys.tenant(&Tenant::SkippedRows).rows());
    while let Some(entries) = cursor.next(&feeder.redis).await? {
        let mut batch = Batch::default();
        for note_id in entries.step_by(2).map(text) {
            if tenants.contains(&RowKey::of_entry(&Tenant::SkippedRows, &note_id).tenant) {
                batch.put(&Tenant::SkippedRows, note_id, None);
            }
        }
        feeder.writer.send(Work::Changes(batch)).await;
    }
    Ok(())
}
