//! What a changed row means for an index: for its own table, and for one that cascades into it.

use compact_str::ToCompactString;
use mysql::Value;
use mysql::binlog::value::BinlogValue;
use serde::Deserialize;

use super::image::{Image, RowChange};
use super::jsonb::Jsonb;
use crate::model::change::{Change, Changes, Reached};
use crate::model::document::{Document, Flaw};
use crate::model::repair::{Cause, Scope};
use crate::model::row::{Record, RowKey, Tenant};
use crate::model::table_name::TableName;
use crate::mysql::cascade::{Cascade, ForeignKey, Reach};
use crate::mysql::cell::Undecodable;
use crate::mysql::feed::IndexFeed;
use crate::mysql::table::Table;

/// How much of a row event is taken.
#[derive(Clone, Copy, PartialEq)]
pub enum Taking {
    Rows,
    /// Which rows are gone, and the keys of the others.
    KeysAndDeletes,
    /// Only keys, since the event may yet be rolled back, or its columns are a guess.
    Keys,
}

/// Takes the rows of the table named `logged`, which is `table` itself or cascades into it.
pub fn take(table: &Table, logged: &TableName, rows: &[RowChange<'_>], taking: Taking, feed: &mut IndexFeed) {
    for row in rows.iter().filter(|_| table.name == *logged) {
        if follow(table, row, taking, &mut feed.changes).is_err() {
            feed.repair(table.scope(), Cause::Unreadable);
        }
    }
    for cascade in table.cascades.iter().filter(|cascade| cascade.last().parent == *logged) {
        rows.iter().for_each(|row| ancestor(table, cascade, row, feed));
    }
}

fn follow(table: &Table, row: &RowChange<'_>, taking: Taking, changes: &mut Changes) -> Result<(), Undecodable> {
    let holder = table.holder.as_ref();
    let old_key = row.before.as_ref().map(|before| key(table, before, None)).transpose()?;
    let new_key = row.after.as_ref().map(|after| key(table, after, row.before.as_ref())).transpose()?;
    if let Some(old_key) = old_key.filter(|old_key| Some(old_key) != new_key.as_ref()) {
        if let Some(new_key) = &new_key {
            changes.note_move(&old_key.tenant, &new_key.tenant);
        }
        let change = if taking == Taking::Keys { Change::Reread } else { Change::Gone };
        changes.push(old_key.tenant, change(old_key.id).in_table(holder), row.weight());
    }
    let Some((after, key)) = row.after.as_ref().zip(new_key) else { return Ok(()) };
    let record = if taking == Taking::Rows { record(table, &key, after).ok() } else { None };
    let change = record.map_or(Change::Reread(key.id), |record| Change::Known(Box::new(record)));
    changes.push(key.tenant, change.in_table(holder), row.weight());
    Ok(())
}

/// A column that an update has left out of its image is as it was `before`.
fn key(table: &Table, image: &Image<'_>, before: Option<&Image<'_>>) -> Result<RowKey, Undecodable> {
    let cell = |place: usize| match before {
        Some(before) if image.raw(place).is_none() => before.cell(&table.columns, place),
        _ => image.cell(&table.columns, place),
    };
    table.key_from(cell)?.ok_or(Undecodable)
}

fn record(table: &Table, key: &RowKey, image: &Image<'_>) -> Result<Record, Undecodable> {
    let mut cells = vec![None; table.columns.len()];
    for &place in &table.cells {
        cells[place] = match image.raw(place) {
            // Beside a JSON column it would be text, which only MySQL can spell.
            Some(BinlogValue::Jsonb(json)) if table.json.is_none() => {
                Some(serde_json::Value::deserialize(Jsonb(json)).map_err(|_| Undecodable)?.to_compact_string())
            }
            _ => image.cell(&table.columns, place)?,
        };
    }
    let json = table.json.map(|place| document(table, place, image)).transpose()?;
    Ok(table.record(key.clone(), &cells, json))
}

fn document(table: &Table, place: usize, image: &Image<'_>) -> Result<Result<Document, Flaw>, Undecodable> {
    Ok(match image.raw(place) {
        Some(BinlogValue::Jsonb(json)) => Document::read(Jsonb(json), image.bytes, &table.schema.fields),
        Some(BinlogValue::Value(Value::NULL)) => table.read_json(place, None),
        Some(BinlogValue::Value(Value::Bytes(text))) => {
            table.read_json(place, Some(table.columns[place].decode_text(text)?.as_bytes()))
        }
        // A partial update, or a column that was left out.
        _ => return Err(Undecodable),
    })
}

/// A row of a table that cascades into the index's.
fn ancestor(table: &Table, cascade: &Cascade, row: &RowChange<'_>, feed: &mut IndexFeed) {
    let Some(before) = &row.before else { return };
    let columns = &cascade.ancestor_columns;
    let changes_key =
        row.after.as_ref().is_some_and(|after| cascade.key_places().any(|place| after.changes(before, place)));
    let is_delete = match &row.after {
        None => true,
        // An update changes the row's start time and some other column; a delete only its end time.
        Some(after) => cascade.ancestor_is_versioned && !changes_key && !after.surely_changes_several(before),
    };
    if !(is_delete && cascade.on_delete || changes_key && cascade.on_update) {
        return;
    }
    let only_deletes = is_delete && cascade.path.iter().all(ForeignKey::deletes_children);
    let scope = match cascade.reach {
        _ if changes_key && cascade.changes_ids_of(table) => table.scope(),
        // Nothing says which tenants the rows have gone to.
        Reach::ForeignKey { .. } if !only_deletes && cascade.includes_tenant_of(table) => table.scope(),
        Reach::ForeignKey { key, column } => {
            let value =
                before.cell(columns, key).ok().flatten().and_then(|value| columns[key].foreign_key_value(&value));
            if let Some(value) = value {
                return feed.cascades.push(Reached {
                    field: table.foreign_key_field(column),
                    value,
                    tenant: table.only_tenant(),
                });
            }
            table.scope()
        }
        Reach::Tenant { key } => {
            let tenant = |image: &Image<'_>| image.cell(columns, key).ok().flatten().map(Tenant::Named);
            // Rows whose tenant is set to NULL become skipped rows, which only a full pass finds.
            let tenants =
                [Some(before), row.after.as_ref()].into_iter().flatten().map(tenant).collect::<Option<Vec<_>>>();
            tenants.filter(|_| cascade.path[0].deletes_children() || changes_key).map_or(table.scope(), Scope::of)
        }
        Reach::Unknown => table.scope(),
    };
    feed.repair(scope, Cause::Cascade);
}
