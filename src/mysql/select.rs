//! Reads rows from an index's table by their keys, a bounded amount at a time. It takes no locks.

use std::sync::atomic::Ordering::Relaxed;

use super::column::{Column, Kind};
use super::db::{Db, TextRow, identifier};
use super::feed::{BATCH_BYTES, ROW_BYTES};
use super::table::Table;
use crate::error::Result;
use crate::model::HashMap;
use crate::model::row::{Id, Record, RowKey, Tenant};

pub const IDS_PER_SELECT: usize = 1000;
/// A read is sized by the rows of the last one, and is cut short here if its own turn out to be far larger.
const MAX_BYTES: usize = 16 * BATCH_BYTES;
/// MySQL reads this many ids in a row faster as a range than as a list.
const MIN_RANGE: usize = 3;

/// Rows as MySQL sent them.
pub struct SelectedRows<'a> {
    table: &'a Table,
    cells: Vec<usize>,
    rows: Vec<TextRow>,
    pub(super) is_cut_short: bool,
}

impl<'a> SelectedRows<'a> {
    /// `rest` is what follows the table's name, and asks for `expected` rows.
    pub(super) async fn select(db: &Db, table: &'a Table, rest: &str, expected: usize) -> Result<Self> {
        let cells = table.cells();
        let columns = [table.id, table.json].into_iter().chain(cells.iter().copied());
        let columns: Vec<_> = columns.map(|place| table.columns[place].expression()).collect();
        let sql = format!("SELECT {} FROM {} {rest}", columns.join(", "), identifier(&table.config.table));
        let selection = db.select_up_to(sql, if expected > 1 { MAX_BYTES } else { usize::MAX }).await?;

        let count = selection.rows.len();
        if let Some(fitting) = (BATCH_BYTES * count).checked_div(selection.bytes + ROW_BYTES * count) {
            let most = if selection.is_cut_short { expected / 2 } else { 4 * table.batch_rows.load(Relaxed) };
            table.batch_rows.store(fitting.min(most).clamp(1, 2 * IDS_PER_SELECT), Relaxed);
        }
        Ok(Self { table, cells, rows: selection.rows, is_cut_short: selection.is_cut_short })
    }

    /// The rows of as many of the first `items` as make a batch, and how many items that is.
    pub(super) async fn select_some<T>(
        db: &Db,
        table: &'a Table,
        items: &[T],
        condition: impl Fn(&[T]) -> String,
    ) -> Result<(Self, usize)> {
        loop {
            let batches = items.len().div_ceil(table.batch_rows.load(Relaxed));
            let count = items.len().div_ceil(batches.max(1));
            let rows = Self::select(db, table, &format!("WHERE {}", condition(&items[..count])), count).await?;
            if !rows.is_cut_short {
                return Ok((rows, count));
            }
        }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Parses the rows whose keys are `wanted`.
    pub fn records(&self, wanted: impl Fn(&RowKey) -> bool) -> impl Iterator<Item = Record> {
        self.rows.iter().filter_map(move |row| {
            let cell = |place: usize| {
                Some(self.table.columns[place].spell(row.bytes(2 + self.cells.binary_search(&place).ok()?)?))
            };
            let key = self.table.key_of(self.table.tenant.and_then(cell), self.id_of(row));
            wanted(&key).then(|| self.table.record(key.id, cell, self.table.document(row.bytes(1))))
        })
    }

    pub(super) fn last_id(&self) -> Option<Id> {
        self.rows.last().map(|row| self.id_of(row))
    }

    fn id_of(&self, row: &TextRow) -> Id {
        self.table.columns[self.table.id].spell(row.bytes(0).unwrap_or_default())
    }
}

/// What the rows of the first keys are now: one record for each, for as many keys as make a batch.
pub async fn reread(db: &Db, table: &Table, keys: &[RowKey]) -> Result<Vec<Record>> {
    let (rows, count) = SelectedRows::select_some(db, table, keys, |keys| has_key(table, keys)).await?;
    let found: HashMap<_, _> = rows.records(|_| true).map(|record| (record.key.clone(), record)).collect();
    Ok(keys[..count].iter().map(|key| found.get(key).cloned().unwrap_or_else(|| Record::gone(key.clone()))).collect())
}

/// The keys of the rows that have one of these ids, under any tenant.
pub async fn keys_with_ids(db: &Db, table: &Table, ids: &[Id]) -> Result<Vec<RowKey>> {
    let id = &table.columns[table.id];
    let tenant = table.tenant.map(|place| &table.columns[place]);
    let columns = [id.expression(), tenant.map_or("NULL".into(), Column::expression)].join(", ");
    let sql = format!("SELECT {columns} FROM {} WHERE {}", identifier(&table.config.table), is_among(id, ids));
    let key = |row: &TextRow| {
        let tenant = tenant.zip(row.bytes(1)).map(|(column, bytes)| column.spell(bytes));
        table.key_of(tenant, id.spell(row.bytes(0).unwrap_or_default()))
    };
    Ok(db.select(sql).await?.iter().map(key).collect())
}

/// Whether the tenant is known to have no row. Without an index on the tenant, finding out would cost too much.
pub async fn is_empty(db: &Db, table: &Table, tenant: &Tenant) -> Result<bool> {
    let Some(condition) = has_tenant(table, tenant).filter(|_| table.tenant_is_indexed) else { return Ok(false) };
    Ok(db
        .select(format!("SELECT 1 FROM {} WHERE {condition} LIMIT 1", identifier(&table.config.table)))
        .await?
        .is_empty())
}

/// No condition finds the rows that have no usable tenant. A collation may let in those of other tenants.
pub(super) fn has_tenant(table: &Table, tenant: &Tenant) -> Option<String> {
    let Tenant::Named(name) = tenant else { return None };
    let Some(place) = table.tenant else { return Some("TRUE".into()) };
    let column = &table.columns[place];
    Some(column.literal(name).map_or("FALSE".into(), |literal| format!("{} = {literal}", identifier(&column.name))))
}

fn has_key(table: &Table, keys: &[RowKey]) -> String {
    let id = &table.columns[table.id];
    if table.ids_are_unique {
        return is_among(id, keys.iter().map(|key| &key.id));
    }
    let mut ids_by_tenant: HashMap<&Tenant, Vec<&Id>> = HashMap::default();
    for key in keys {
        ids_by_tenant.entry(&key.tenant).or_default().push(&key.id);
    }
    let of_tenant =
        |(tenant, ids)| format!("{} AND {}", has_tenant(table, tenant).unwrap_or("TRUE".into()), is_among(id, ids));
    any_of(ids_by_tenant.into_iter().map(of_tenant).collect())
}

/// Holds for the rows that have one of the values in this column.
pub(super) fn is_among<'a>(column: &Column, values: impl IntoIterator<Item = &'a Id>) -> String {
    let name = identifier(&column.name);
    let mut conditions = Vec::new();
    let mut listed = Vec::new();
    if matches!(column.kind, Kind::Integer { .. }) {
        let mut numbers: Vec<i128> = values.into_iter().filter_map(|value| value.parse().ok()).collect();
        numbers.sort_unstable();
        numbers.dedup();
        for run in numbers.chunk_by(|number, next| number + 1 == *next) {
            match run {
                [first, .., last] if run.len() >= MIN_RANGE => {
                    conditions.push(format!("{name} BETWEEN {first} AND {last}"))
                }
                _ => listed.extend(run.iter().map(i128::to_string)),
            }
        }
    } else {
        listed.extend(values.into_iter().filter_map(|value| column.literal(value)));
    }
    if !listed.is_empty() {
        conditions.push(format!("{name} IN ({})", listed.join(",")));
    }
    any_of(conditions)
}

fn any_of(conditions: Vec<String>) -> String {
    if conditions.is_empty() { "FALSE".into() } else { format!("({})", conditions.join(" OR ")) }
}
