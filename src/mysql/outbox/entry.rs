//! What one row of the outbox asks for, and where the rows that it names are now.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::error::{Error, Result};
use crate::model::change::{Change, Changes};
use crate::model::repair::{Cause, Scope};
use crate::model::row::{RowKey, Tenant};
use crate::model::schema::{join_id, split_id};
use crate::model::table_name::TableName;
use crate::model::{HashMap, HashSet, Text};
use crate::mysql::column::{Column, Kind};
use crate::mysql::db::{Db, TextRow, within};
use crate::mysql::error::is_refusal;
use crate::mysql::feed::{IndexFeed, TYPICAL_ROW_BYTES, TableEvent};
use crate::mysql::select::current_keys;
use crate::mysql::table::Table;
use crate::mysql::table_set::TableSet;

/// In `row_id`, it parts a table's label from the id.
pub const LABEL_END: u8 = 0;
/// A locked table must not hold the other indexes up for longer.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(4);

pub enum Entry<'a> {
    /// The row has changed in one of these tables.
    Row(Vec<(&'a Table, RowKey)>),
    /// A row has changed in a table that the index does not have yet.
    UnknownTable(TableName),
    Repair(Scope),
}

impl<'a> Entry<'a> {
    pub fn read(row: &TextRow, set: &'a TableSet) -> Self {
        let tenant = row.bytes(2);
        let Some(row_id) = row.bytes(3) else { return Self::Repair(scope_named(set, tenant)) };
        let (name, id) = table_and_id(set, tenant, row_id);
        let tables = match name.map(|name| set.get(&name).ok_or(name)) {
            Some(Ok(table)) => vec![table],
            Some(Err(name)) if set.settings.covers(&name) => return Self::UnknownTable(name),
            Some(Err(_)) => Vec::new(),
            None => set.all().collect(),
        };
        Self::Row(tables.into_iter().filter_map(|table| Some((&**table, key_in(table, tenant, id)?))).collect())
    }
}

/// The table is nothing where the entry does not tell it.
fn table_and_id<'a>(set: &TableSet, tenant: Option<&[u8]>, row_id: &'a [u8]) -> (Option<TableName>, &'a [u8]) {
    if set.settings.config.tenant_from_name {
        return (tenant.map(|tenant| set.settings.pattern.filled_with(&String::from_utf8_lossy(tenant))), row_id);
    }
    let Some(end) = memchr::memchr(LABEL_END, row_id).filter(|_| set.settings.is_pattern()) else {
        return (None, row_id);
    };
    let label = String::from_utf8_lossy(&row_id[..end]);
    let known = set.labelled(&label).map(|table| table.name.clone());
    (known.or_else(|| label.split_once('.').map(|(schema, table)| TableName::new(schema, table))), &row_id[end + 1..])
}

fn scope_named(set: &TableSet, tenant: Option<&[u8]>) -> Scope {
    let Some(tenant) = tenant else { return Scope::All };
    if set.settings.config.tenant_from_name {
        return Scope::of([Tenant::named(&String::from_utf8_lossy(tenant))]);
    }
    let column = set.all().next().and_then(|table| Some(&table.columns[table.tenant?]));
    column.map_or(Scope::All, |column| Scope::of([Tenant::Named(spell(column, tenant))]))
}

/// Nothing if the id has too many parts or too few.
fn key_in(table: &Table, tenant: Option<&[u8]>, id: &[u8]) -> Option<RowKey> {
    let parts = split_id(&String::from_utf8_lossy(id), table.ids.len())?;
    let parts = parts.iter().zip(&table.ids).map(|(part, &place)| spell(&table.columns[place], part.as_bytes()));
    let tenant = table.tenant.zip(tenant).map(|(place, tenant)| spell(&table.columns[place], tenant));
    Some(table.key_of(tenant, join_id(parts.collect())))
}

fn spell(column: &Column, bytes: &[u8]) -> Text {
    match column.kind {
        Kind::Binary { .. } | Kind::Uuid => Text::from_utf8_lossy(&bytes.to_ascii_lowercase()),
        _ => column.spell(bytes),
    }
}

/// An entry names only the tenant that its row had. This finds out which rows are gone, and where the others are now.
pub async fn locate(db: &Db, entries: Vec<Entry<'_>>, feed: &mut IndexFeed) -> Result<()> {
    let mut by_table: BTreeMap<&TableName, (&Table, Vec<RowKey>)> = BTreeMap::new();
    for entry in entries {
        match entry {
            Entry::Row(candidates) => {
                for (table, key) in candidates {
                    by_table.entry(&table.name).or_insert((table, Vec::new())).1.push(key);
                }
            }
            Entry::UnknownTable(name) => feed.note_table_event(&name, TableEvent::Reopened),
            Entry::Repair(scope) => feed.repair(scope, Cause::Cascade),
        }
    }
    for (table, named) in by_table.into_values() {
        match within(LOOKUP_TIMEOUT, current_keys(db, table, &Vec::from_iter(&named))).await {
            Ok(found) => add_changes(table, named, found, &mut feed.changes),
            Err(error) if !is_refusal(&error) && !matches!(error, Error::Timeout(_)) => return Err(error),
            Err(_) if table.settings.is_pattern() => feed.note_table_event(&table.name, TableEvent::Rewritten),
            Err(error) => {
                tracing::warn!(%error, "cannot look the outbox's rows up");
                feed.repair_all(Cause::Unreadable);
            }
        }
    }
    Ok(())
}

fn add_changes(table: &Table, named: Vec<RowKey>, found: Vec<RowKey>, changes: &mut Changes) {
    let holder = table.holder.as_ref();
    let is_found: HashSet<_> = found.iter().collect();
    let mut left = HashMap::default();
    for key in named.into_iter().filter(|key| !is_found.contains(key)) {
        changes.push(key.tenant.clone(), Change::Gone(key.id.clone()).in_table(holder), TYPICAL_ROW_BYTES);
        left.insert(key.id, key.tenant);
    }
    for key in found {
        if let Some(from) = left.get(&key.id) {
            changes.note_move(from, &key.tenant);
        }
        changes.push(key.tenant, Change::Reread(key.id).in_table(holder), TYPICAL_ROW_BYTES);
    }
}
