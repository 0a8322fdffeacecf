//! Reads rows from an index's table: in chunks by id, or by a list of ids. It takes no locks.

use std::sync::atomic::Ordering::Relaxed;

use super::db::{Db, TextRow, identifier};
use super::feed::{BATCH_BYTES, ROW_BYTES};
use super::table::Table;
use crate::error::Result;
use crate::model::HashMap;
use crate::model::row::{Change, Id, Record, Stale, Tenant};
use crate::model::scope::Scope;

pub const IDS_PER_SELECT: usize = 1000;

/// Rows as MySQL sent them.
pub struct Rows<'a> {
    table: &'a Table,
    cells: Vec<usize>,
    rows: Vec<TextRow>,
}

impl<'a> Rows<'a> {
    async fn select(db: &Db, table: &'a Table, condition: &str) -> Result<Self> {
        let cells = table.cells();
        let columns = [table.id, table.json].into_iter().chain(cells.iter().copied());
        let columns: Vec<_> = columns.map(|place| table.columns[place].expression()).collect();
        let sql = format!("SELECT {} FROM {} WHERE {condition}", columns.join(", "), identifier(&table.config.table));
        let rows = db.select(sql).await?;
        let bytes: usize = rows.iter().map(|row| ROW_BYTES + row.bytes(1).map_or(0, <[u8]>::len)).sum();
        if let Some(fitting) = (BATCH_BYTES * rows.len()).checked_div(bytes) {
            table
                .batch_rows
                .store(fitting.clamp(1, 4 * table.batch_rows.load(Relaxed)).min(2 * IDS_PER_SELECT), Relaxed);
        }
        Ok(Self { table, cells, rows })
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Parses the rows whose ids are `wanted`.
    pub fn records(&self, wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = Record> {
        self.rows.iter().filter_map(move |row| {
            let id = Some(self.id_of(row)).filter(|id| wanted(id))?;
            let cell = |place: usize| {
                Some(self.table.columns[place].spell(row.bytes(2 + self.cells.binary_search(&place).ok()?)?))
            };
            Some(self.table.record(id, cell, self.table.document(row.bytes(1))))
        })
    }

    fn id_of(&self, row: &TextRow) -> Id {
        self.table.columns[self.table.id].spell(row.bytes(0).unwrap_or_default())
    }
}

/// Walks the part of a table that a scope covers. A collation may add rows of tenants outside it.
pub struct Walk<'a> {
    table: &'a Table,
    /// The conditions still to walk, the current one last.
    parts: Vec<String>,
    after: Option<String>,
}

impl<'a> Walk<'a> {
    pub fn new(table: &'a Table, scope: &Scope) -> Self {
        let parts = match (scope, table.tenant) {
            (Scope::Tenants(tenants), Some(place)) if table.tenant_is_indexed => {
                let column = &table.columns[place];
                let condition = |tenant: &Tenant| match tenant {
                    Tenant::Named(name) => Some(format!("{} = {}", identifier(&column.name), column.literal(name)?)),
                    Tenant::SkippedRows => None,
                };
                tenants.iter().filter_map(condition).collect()
            }
            // Without an index on the tenant, one chunk could take a scan of the whole table.
            _ => vec!["TRUE".into()],
        };
        Self { table, parts, after: None }
    }

    pub async fn next(&mut self, db: &Db) -> Result<Option<Rows<'a>>> {
        let Some(part) = self.parts.last() else { return Ok(None) };
        let (column, limit) = (&self.table.columns[self.table.id], self.table.batch_rows.load(Relaxed));
        let id = identifier(&column.name);
        let after = self.after.take().map(|after| format!(" AND {id} > {after}")).unwrap_or_default();
        let rows = Rows::select(db, self.table, &format!("{part}{after} ORDER BY {id} LIMIT {limit}")).await?;
        match rows.rows.get(limit - 1) {
            Some(last) => self.after = column.literal(&rows.id_of(last)),
            None => drop(self.parts.pop()),
        }
        Ok(Some(rows))
    }
}

/// Splits ids for [`reread`], each batch by the size of the rows read before it.
pub fn batches<'a>(table: &'a Table, mut stale: &'a [Stale]) -> impl Iterator<Item = &'a [Stale]> {
    std::iter::from_fn(move || {
        let parts = stale.len().div_ceil(table.batch_rows.load(Relaxed));
        stale.split_off(..stale.len().checked_next_multiple_of(parts)? / parts)
    })
}

/// What these ids are now.
pub async fn reread(db: &Db, table: &Table, stale: &[Stale]) -> Result<Vec<Change>> {
    let column = &table.columns[table.id];
    let ids: Vec<_> = stale.iter().filter_map(|stale| column.literal(&stale.id)).collect();
    let mut records = HashMap::default();
    if !ids.is_empty() {
        let rows = Rows::select(db, table, &format!("{} IN ({})", identifier(&column.name), ids.join(","))).await?;
        records.extend(rows.records(|_| true).map(|record| (record.id.clone(), record)));
    }
    let change = |Stale { was, id }: &Stale| Change {
        was: was.clone(),
        record: records.get(id).cloned().unwrap_or_else(|| Record::gone(id.clone())),
    };
    Ok(stale.iter().map(change).collect())
}
