//! Reads rows from an index's tables by their keys, a bounded amount at a time. It takes no locks.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::condition::{Tuple, has_key, has_tenant};
use super::db::{Db, TextRow};
use super::feed::{BATCH_BYTES, ROW_BYTES};
use super::table::Table;
use super::table_set::TableSet;
use crate::error::Result;
use crate::model::repair::{MAX_TENANTS, Scope};
use crate::model::row::{Record, RowKey, Tenant};
use crate::model::{HashMap, Text};

pub const IDS_PER_SELECT: usize = 1000;
/// A read is sized by the rows of the last one, and is cut short here if its own turn out to be far larger.
const MAX_BYTES: usize = 16 * BATCH_BYTES;
const FIRST_BATCH_ROWS: usize = 64;

/// How many rows make a batch, going by the size of the last ones read.
#[derive(Debug)]
pub struct BatchSize(AtomicUsize);

impl Default for BatchSize {
    fn default() -> Self {
        Self(FIRST_BATCH_ROWS.into())
    }
}

impl BatchSize {
    pub(super) fn rows(&self) -> usize {
        self.0.load(Relaxed)
    }

    /// As many of the first items as make one of several even batches.
    pub(super) fn first_of<'a, T>(&self, items: &'a [T]) -> &'a [T] {
        let batches = items.len().div_ceil(self.rows());
        &items[..items.len().div_ceil(batches.max(1))]
    }
}

/// Rows as MySQL sent them, with some of their table's columns.
pub struct SelectedRows<'a> {
    pub table: &'a Table,
    /// For each column of the table, its place in the rows.
    positions: Vec<usize>,
    rows: Vec<TextRow>,
    pub(super) is_cut_short: bool,
}

impl<'a> SelectedRows<'a> {
    /// Selects whole rows. `rest` is what follows the table's name, and asks for `expected` rows at most.
    pub(super) async fn select(
        db: &Db,
        table: &'a Table,
        rest: &str,
        expected: usize,
        batch_size: &BatchSize,
    ) -> Result<Self> {
        let (columns, positions) = column_list(table, table.used_places());
        let sql = format!("SELECT {columns} FROM {} {rest}", table.name);
        let selection = db.source().select_up_to(sql, if expected > 1 { MAX_BYTES } else { usize::MAX }).await?;

        let count = selection.rows.len();
        if let Some(fitting) = (BATCH_BYTES * count).checked_div(selection.bytes + ROW_BYTES * count) {
            let most = if selection.is_cut_short { expected / 2 } else { 4 * batch_size.rows() };
            batch_size.0.store(fitting.min(most).clamp(1, 2 * IDS_PER_SELECT), Relaxed);
        }
        Ok(Self { table, positions, rows: selection.rows, is_cut_short: selection.is_cut_short })
    }

    /// Selects the distinct values of some columns.
    pub(super) async fn distinct(db: &Db, table: &'a Table, places: &[usize], rest: &str) -> Result<Self> {
        let (columns, positions) = column_list(table, places.iter().copied());
        let rows = db.source().select(format!("SELECT DISTINCT {columns} FROM {} {rest}", table.name)).await?;
        Ok(Self { table, positions, rows, is_cut_short: false })
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Parses the rows whose keys are `wanted`.
    pub fn records(&self, wanted: impl Fn(&RowKey) -> bool) -> impl Iterator<Item = Record> {
        let table = self.table;
        self.rows.iter().filter_map(move |row| {
            let key = self.key_of(row).filter(&wanted)?;
            let mut cells = vec![None; table.columns.len()];
            for &place in &table.cells {
                cells[place] = self.value(row, place);
            }
            let json = table.json.map(|place| table.read_json(place, row.bytes(self.positions[place])));
            Some(table.record(key, &cells, json))
        })
    }

    /// Each row's values in the columns that its table is walked by.
    pub(super) fn walked_tuples(&self) -> impl DoubleEndedIterator<Item = Tuple> {
        let walked = &self.table.keys.walked;
        self.rows.iter().map(|row| walked.iter().map(|&place| self.value(row, place).unwrap_or_default()).collect())
    }

    fn key_of(&self, row: &TextRow) -> Option<RowKey> {
        let Ok(key) = self.table.key_from(|place| Ok::<_, Infallible>(self.value(row, place)));
        key
    }

    fn value(&self, row: &TextRow, place: usize) -> Option<Text> {
        Some(self.table.columns[place].spell(row.bytes(self.positions[place])?))
    }
}

/// What follows `SELECT` for these columns, and for each column of the table its place in that.
fn column_list(table: &Table, places: impl Iterator<Item = usize>) -> (String, Vec<usize>) {
    const NOT_SELECTED: usize = usize::MAX;
    let mut expressions = Vec::new();
    let mut positions = vec![NOT_SELECTED; table.columns.len()];
    for place in places {
        if positions[place] == NOT_SELECTED {
            positions[place] = expressions.len();
            expressions.push(table.columns[place].expression());
        }
    }
    (expressions.join(", "), positions)
}

/// What the rows of the first keys are now: one record for each, for as many keys as make a batch.
pub async fn reread(db: &Db, set: &TableSet, keys: &[RowKey]) -> Result<Vec<Record>> {
    reread_from(db, set, keys, |key| set.of_tenant(&key.tenant)).await
}

/// Like [`reread`], but it looks for each row in some tables only.
pub async fn reread_from<'a>(
    db: &Db,
    set: &'a TableSet,
    keys: &[RowKey],
    tables_of: impl Fn(&RowKey) -> Vec<&'a Arc<Table>>,
) -> Result<Vec<Record>> {
    'batch: loop {
        let keys = set.batch_size.first_of(keys);
        let mut found: HashMap<RowKey, Vec<Record>> = HashMap::default();
        for (table, own_keys) in by_table(keys, &tables_of) {
            let rest = format!("WHERE {}", has_key(table, &own_keys));
            let read = SelectedRows::select(db, table, &rest, keys.len(), &set.batch_size).await;
            let Some(rows) = set.unless_gone(table, read)? else { continue };
            if rows.is_cut_short {
                continue 'batch;
            }
            for record in rows.records(|_| true) {
                found.entry(record.key.clone()).or_default().push(record);
            }
        }
        return Ok(keys.iter().map(|key| Record::merged(key, found.get(key).cloned().unwrap_or_default())).collect());
    }
}

fn by_table<'a, 'k>(
    keys: &'k [RowKey],
    tables_of: impl Fn(&RowKey) -> Vec<&'a Arc<Table>>,
) -> Vec<(&'a Table, Vec<&'k RowKey>)> {
    let mut groups: HashMap<*const Table, (&Table, Vec<_>)> = HashMap::default();
    for key in keys {
        for table in tables_of(key) {
            groups.entry(Arc::as_ptr(table)).or_insert((table, Vec::new())).1.push(key);
        }
    }
    groups.into_values().collect()
}

/// The keys that these rows have now. Where ids are unique, that may be under another tenant.
pub async fn current_keys(db: &Db, table: &Table, keys: &[&RowKey]) -> Result<Vec<RowKey>> {
    let (columns, positions) = column_list(table, table.ids.iter().copied().chain(table.tenant));
    let rows =
        db.source().select(format!("SELECT {columns} FROM {} WHERE {}", table.name, has_key(table, keys))).await?;
    let selected = SelectedRows { table, positions, rows, is_cut_short: false };
    Ok(selected.rows.iter().filter_map(|row| selected.key_of(row)).collect())
}

/// Whether the tenant is known to have no row. Without an index on the tenant, finding out would cost too much.
pub async fn is_empty(db: &Db, set: &TableSet, tenant: &Tenant) -> Result<bool> {
    for table in set.of_tenant(tenant) {
        let Some(condition) = has_tenant(table, tenant).filter(|_| table.keys.tenant_is_indexed) else {
            return Ok(false);
        };
        if has_a_row(db, table, &condition).await? {
            return Ok(false);
        }
    }
    Ok(true)
}

async fn has_a_row(db: &Db, table: &Table, condition: &str) -> Result<bool> {
    Ok(!db.source().select(format!("SELECT 1 FROM {} WHERE {condition} LIMIT 1", table.name)).await?.is_empty())
}

/// The tenants that the table has rows of; nothing if it is empty.
pub async fn scope_of_rows(db: &Db, table: &Table) -> Result<Option<Scope>> {
    if !has_a_row(db, table, "TRUE").await? {
        return Ok(None);
    }
    // Under a collation, `DISTINCT` would give one of `acme` and `ACME` only.
    let Some(column) = table.tenant.map(|place| &table.columns[place]) else { return Ok(Some(table.scope())) };
    let name = column.expression();
    let sql =
        format!("SELECT MIN({name}) FROM {} GROUP BY CAST({name} AS BINARY) LIMIT {}", table.name, MAX_TENANTS + 1);
    let tenant = |row: &TextRow| table.key_of(row.bytes(0).map(|bytes| column.spell(bytes)), Text::default()).tenant;
    Ok(Some(Scope::of(db.source().select(sql).await?.iter().map(tenant))))
}
