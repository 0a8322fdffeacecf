//! Drops the keys of a tenant that MySQL has emptied, which is several times less work than removing row by row.
//!
//! The tenant's queue is held meanwhile. What was queued before MySQL was asked is then covered, and is discarded; what
//! came later is applied afterwards. The rows go first, so that queries turn empty at once. That leaves sets which no
//! copy names, so the checkpoint has a repair of the tenant for as long as this takes.

use super::feeder::Feeder;
use super::writer::Work;
use crate::error::Result;
use crate::model::batch::Batch;
use crate::model::row::{RowKey, Tenant};
use crate::mysql::select::is_empty;
use crate::redis::commit::Commands;
use crate::redis::connection::text;
use crate::redis::sets::Cursor;
use crate::redis::{CHUNK, scan};
use crate::sync::checkpointer::Saver;
use crate::sync::failure_point;

const TENANTS_AT_ONCE: usize = 50;

/// Decides on some of the backlog's suspects, and releases them.
pub async fn drop_suspects(feeder: &Feeder, saver: &Saver) -> Result<()> {
    let index = &feeder.index;
    let suspects = index.state().backlog.take_suspects(TENANTS_AT_ONCE);
    let asked_at = index.state().backlog.now();
    feeder.lease.mark().await?;
    let mut emptied = Vec::new();
    for tenant in suspects {
        // Row by row is right in any case, so an error needs no more than that.
        match is_empty(&feeder.db, &feeder.table(), &tenant).await {
            Ok(true) => emptied.push(tenant),
            Ok(false) | Err(_) => index.change(|state| state.backlog.release(&tenant)),
        }
    }
    if emptied.is_empty() {
        return Ok(());
    }
    index.change(|state| state.begin_emptying(&emptied, asked_at));
    saver.save_now().await;
    drop_keys(feeder, &emptied).await?;
    index.change(|state| state.finish_emptying(&emptied));
    Ok(())
}

async fn drop_keys(feeder: &Feeder, tenants: &[Tenant]) -> Result<()> {
    // A turn that was taken before the tenant was held must reach the writer first.
    let order = feeder.read_order().await;
    feeder.writer.send(Work::DropRows(tenants.to_vec())).await;
    drop(order);
    feeder.writer.flush().await;
    failure_point::reach("after_dropping_rows");
    for tenant in tenants {
        drop_sets(feeder, tenant).await?;
    }
    drop_notes(feeder, tenants).await?;
    feeder.writer.flush().await;
    Ok(())
}

async fn drop_sets(feeder: &Feeder, tenant: &Tenant) -> Result<()> {
    let keys = feeder.index.keys.tenant(tenant);
    let mut field_drops = Commands::default();
    for field in scan::fields(&feeder.redis, &keys).await? {
        let mut cursor = Cursor::new("SSCAN", keys.options(&field));
        while let Some(values) = cursor.next(&feeder.redis).await? {
            let mut commands = Commands::default();
            commands.drop_search_sets(&keys, &field, &Vec::from_iter(values.map(text)));
            feeder.writer.send(Work::DropSets(tenant.clone(), commands)).await;
        }
        field_drops.drop_field(&keys, &field);
        if field_drops.count() > CHUNK {
            feeder.writer.send(Work::DropSets(tenant.clone(), std::mem::take(&mut field_drops))).await;
        }
    }
    feeder.writer.send(Work::DropSets(tenant.clone(), field_drops)).await;
    Ok(())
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
