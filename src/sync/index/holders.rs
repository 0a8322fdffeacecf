//! Decides which changes can be applied as they are, and which rows must be read again from which tables.
//!
//! Where a tenant's rows may be in several tables, a change speaks for its own table only: a row that has left one may
//! be in another by now. So Redis keeps the **holder** of each row, which is the label of its table. When a change and
//! the holder name different tables, the row is read from both.

use std::sync::Arc;

use futures_util::future::try_join_all;
use indexmap::IndexMap;
use tokio::sync::oneshot;

use super::feeder::Feeder;
use super::writer::{Work, Writer};
use crate::error::Result;
use crate::model::batch::Batch;
use crate::model::change::Change;
use crate::model::row::{Content, HOLDER, Id, Record, RowKey, Tenant};
use crate::model::{HashMap, Text};
use crate::mysql::db::Db;
use crate::mysql::select::{reread, reread_from};
use crate::mysql::table::Table;
use crate::mysql::table_set::TableSet;
use crate::redis::rows;
use crate::sync::wait_for_cancel;

/// Rows to read again. Reading them gives a later state than any change.
#[derive(Default)]
pub struct Rereads {
    pub keys: Vec<RowKey>,
    /// The labels of the tables that may hold each row; none where a row can be in one table only.
    candidates: HashMap<RowKey, Vec<Text>>,
}

impl Rereads {
    /// The records of some of the keys, from this place on.
    pub async fn read(&self, db: &Db, set: &TableSet, first: usize) -> Result<Vec<Record>> {
        if self.candidates.is_empty() {
            return reread(db, set, &self.keys[first..]).await;
        }
        let tables_of = |key: &RowKey| -> Vec<&Arc<Table>> {
            self.candidates[key].iter().filter_map(|label| set.labelled(label)).collect()
        };
        reread_from(db, set, &self.keys[first..], tables_of).await
    }
}

/// The changes that show their rows, and the rest. Call it with the read order held.
pub async fn sort_out(feeder: &Feeder, changes: impl Iterator<Item = (Tenant, Change)>) -> (Batch, Rereads) {
    let mut batch = Batch::default();
    let mut rereads = Rereads::default();
    if !feeder.index.settings.rows_can_move() {
        rereads.keys = changes.filter_map(|(tenant, change)| add_if_known(&mut batch, tenant, change)).collect();
        return (batch, rereads);
    }

    let mut rows: IndexMap<RowKey, (Vec<Text>, Option<Change>)> = IndexMap::new();
    for (tenant, change) in changes {
        let (label, change) = change.into_parts();
        let (labels, last_change) = rows.entry(RowKey { tenant, id: change.id().clone() }).or_default();
        labels.extend(label);
        *last_change = Some(change);
    }
    let holders = find_holders(feeder, rows.keys().cloned().collect()).await;
    for ((key, (mut labels, last_change)), holders) in rows.into_iter().zip(holders) {
        labels.extend(holders);
        labels.sort_unstable();
        labels.dedup();
        let to_reread = match last_change.filter(|_| labels.len() < 2) {
            Some(change) => add_if_known(&mut batch, key.tenant, change),
            None => Some(key),
        };
        if let Some(key) = to_reread {
            rereads.keys.push(key.clone());
            rereads.candidates.insert(key, labels);
        }
    }
    (batch, rereads)
}

/// Returns the key of a row that must be read again.
fn add_if_known(batch: &mut Batch, tenant: Tenant, change: Change) -> Option<RowKey> {
    match change {
        Change::Known(record) => batch.add(*record),
        Change::Gone(id) => batch.add(Record::gone(RowKey { tenant, id })),
        other => return Some(RowKey { tenant, id: other.id().clone() }),
    }
    None
}

/// The writer knows them also for the rows that are still on their way to Redis.
async fn find_holders(feeder: &Feeder, keys: Vec<RowKey>) -> Vec<Vec<Text>> {
    let (found, holders) = oneshot::channel();
    feeder.writer.send(Work::FindHolders { keys, found }).await;
    match holders.await {
        Ok(holders) => holders,
        Err(_) => wait_for_cancel().await,
    }
}

impl Writer {
    /// A row's holder is in its copy, or in the note on it.
    pub(super) async fn holders_of(&mut self, keys: &[RowKey]) -> Result<Vec<Vec<Text>>> {
        let mut entries: HashMap<&Tenant, Vec<(usize, Id)>> = HashMap::default();
        for (place, key) in keys.iter().enumerate() {
            entries.entry(&key.tenant).or_default().push((place, key.id.clone()));
            entries.entry(&Tenant::SkippedRows).or_default().push((place, key.note_id()));
        }
        self.claim(entries.keys().copied()).await?;
        entries.retain(|tenant, _| self.pipeline.stamps.contains_key(*tenant));
        let reads: Vec<_> = entries.iter().map(|(tenant, entries)| self.holders_in(tenant, entries)).collect();

        let mut holders = vec![Vec::new(); keys.len()];
        for (place, label) in try_join_all(reads).await?.into_iter().flatten() {
            holders[place].push(label);
        }
        Ok(holders)
    }

    /// Takes ids with some numbers, and gives each holder with its id's number.
    async fn holders_in(&self, tenant: &Tenant, entries: &[(usize, Id)]) -> Result<Vec<(usize, Text)>> {
        let keys = self.index.keys.tenant(tenant);
        let stored = rows::columns(&self.claimer.redis, &keys, entries.iter().map(|(_, id)| id)).await?;
        let upcoming = self.pipeline.upcoming(tenant);
        let mut holders = Vec::new();
        for ((place, id), stored) in entries.iter().zip(stored) {
            let columns = upcoming(id).map_or(stored, |row| row.map(|row| row.columns.clone()).unwrap_or_default());
            let labels = Content::read_columns(&columns).into_iter().filter(|(field, _)| field == HOLDER);
            holders.extend(labels.map(|(_, label)| (*place, label)));
        }
        Ok(holders)
    }
}
