//! What a changed row means for an index: for its own table, and for one that cascades into it.

use mysql_async::Value;
use mysql_async::binlog::value::BinlogValue;

use super::image::{Image, RowChange};
use super::jsonb::Jsonb;
use crate::coordination::checkpoint::PendingRepair;
use crate::model::document::Document;
use crate::model::row::{Change, Id, Record, Stale, Tenant};
use crate::model::scope::{Cause, Scope};
use crate::mysql::cascade::{Cascade, Reach};
use crate::mysql::column::{Undecodable, place_of};
use crate::mysql::feed::Feed;
use crate::mysql::table::Table;

/// A row of the index's own table. `is_tentative` rows may yet be rolled back, so only their keys count.
pub fn own(table: &Table, index: usize, row: &RowChange<'_>, is_tentative: bool, feed: &mut Feed) {
    if follow(table, index, row, is_tentative, feed).is_err() {
        feed.owe(index, PendingRepair::all(Cause::Unreadable));
    }
}

fn follow(
    table: &Table,
    index: usize,
    row: &RowChange<'_>,
    is_tentative: bool,
    feed: &mut Feed,
) -> Result<(), Undecodable> {
    let mut old = None;
    if let Some(before) = &row.before {
        let tenant = table.tenant.map(|tenant| before.cell(&table.columns, tenant)).transpose()?;
        old = Some(Stale { was: table.tenant_of(tenant.flatten()).ok(), id: id(table, before)? });
    }
    let new_id = match (&row.after, &old) {
        (Some(after), Some(old)) if after.raw(table.id).is_none() => Some(old.id.clone()),
        (after, _) => after.as_ref().map(|after| id(table, after)).transpose()?,
    };
    let part = &mut feed.indexes[index];
    if let Some(Stale { was, id }) = old.take_if(|old| Some(&old.id) != new_id.as_ref()) {
        match is_tentative {
            true => part.stale.push(Stale { was, id }),
            false => part.changes.push(Change { was, record: Record::gone(id) }),
        }
    }
    let Some((after, id)) = row.after.as_ref().zip(new_id) else { return Ok(()) };
    let was = old.and_then(|old| old.was);
    match (!is_tentative).then(|| record(table, &id, after).ok()).flatten() {
        Some(record) => {
            part.changes.push(Change { was, record });
        }
        None => part.stale.push(Stale { was, id }),
    }
    Ok(())
}

fn id(table: &Table, image: &Image<'_>) -> Result<Id, Undecodable> {
    image.cell(&table.columns, table.id)?.ok_or(Undecodable)
}

fn record(table: &Table, id: &Id, image: &Image<'_>) -> Result<Record, Undecodable> {
    let cells = table.cells().into_iter().map(|place| Ok((place, image.cell(&table.columns, place)?)));
    let cells = cells.collect::<Result<Vec<_>, _>>()?;
    let document = match image.raw(table.json) {
        Some(BinlogValue::Jsonb(json)) => Document::read(Jsonb(json), image.bytes, &table.schema.fields),
        Some(BinlogValue::Value(Value::NULL)) => table.document(None),
        Some(BinlogValue::Value(Value::Bytes(text))) => {
            table.document(Some(table.columns[table.json].decode_text(text)?.as_bytes()))
        }
        // A partial update, or a column that was left out.
        _ => return Err(Undecodable),
    };
    let cell = |wanted| cells.iter().find(|(place, _)| *place == wanted).and_then(|(_, value)| value.clone());
    Ok(table.record(id.clone(), cell, document))
}

/// A row of a table that cascades into the index's.
pub fn ancestor(table: &Table, index: usize, cascade: &Cascade, row: &RowChange<'_>, feed: &mut Feed) {
    let Some(before) = &row.before else { return };
    let columns = &cascade.ancestor_columns;
    let cascades = match &row.after {
        None => cascade.on_delete,
        Some(after) => {
            let differs = |place| after.raw(place).is_some_and(|new| before.raw(place) != Some(new));
            cascade.on_update
                && cascade.last().parent_columns.iter().any(|name| place_of(columns, name).is_none_or(differs))
        }
    };
    if !cascades {
        return;
    }
    let scope = match cascade.reach {
        _ if row.after.is_some() && cascade.changes_ids_of(table) => Scope::All,
        Reach::ForeignKey { key, column } => {
            let value =
                before.cell(columns, key).ok().flatten().and_then(|value| columns[key].foreign_key_value(&value));
            if let Some(value) = value {
                return feed.indexes[index].cascades.push((table.foreign_key_field(column), value));
            }
            Scope::All
        }
        Reach::Tenant { key } => {
            let tenant = |image: &Image<'_>| image.cell(columns, key).ok().flatten().map(Tenant::Named);
            // Rows whose tenant is set to NULL become skipped rows, which only a full pass finds.
            let tenants =
                [Some(before), row.after.as_ref()].into_iter().flatten().map(tenant).collect::<Option<Vec<_>>>();
            tenants.filter(|_| cascade.path[0].deletes_children() || row.after.is_some()).map_or(Scope::All, Scope::of)
        }
        Reach::Unknown => Scope::All,
    };
    feed.owe(index, PendingRepair { scope, cause: Cause::Cascade });
}
