//! Reads the part of a table that a scope covers, a batch at a time.
//!
//! MySQL must never be asked to sort documents, since one large one overflows its sort buffer. So rows are read in the
//! order of the primary key where that is the id. Otherwise only ids are sorted, and their rows are read afterwards.

use std::sync::atomic::Ordering::Relaxed;

use super::db::{Db, identifier};
use super::select::{SelectedRows, has_tenant, is_among};
use super::table::Table;
use crate::error::Result;
use crate::model::repair::Scope;
use crate::model::row::Id;

/// Many, since MySQL may have to sort all of a tenant's ids for each such list.
const IDS_PER_LIST: usize = 50_000;
const EVERY_ROW: &str = "TRUE";

/// A collation may add rows of tenants outside the scope.
pub struct Walk<'a> {
    table: &'a Table,
    /// The conditions still to walk, the current one last.
    parts: Vec<String>,
    /// The last id that has been read or listed.
    after: Option<Id>,
    /// The ids whose rows are still to be read.
    listed: Vec<Id>,
    is_last_list: bool,
}

impl<'a> Walk<'a> {
    pub fn new(table: &'a Table, scope: &Scope) -> Self {
        let parts = match scope {
            Scope::Tenants(tenants) if table.tenant_is_indexed && table.tenant.is_some() => {
                tenants.iter().filter_map(|tenant| has_tenant(table, tenant)).collect()
            }
            // Without an index on the tenant, one batch could take a scan of the whole table.
            _ => vec![EVERY_ROW.into()],
        };
        Self { table, parts, after: None, listed: Vec::new(), is_last_list: false }
    }

    pub async fn next(&mut self, db: &Db) -> Result<Option<SelectedRows<'a>>> {
        let Some(part) = self.parts.last().cloned() else { return Ok(None) };
        if part == EVERY_ROW && self.table.id_is_primary_key {
            return self.next_by_primary_key(db).await.map(Some);
        }
        if self.listed.is_empty() {
            self.list_ids(db, &part).await?;
        }
        let id = &self.table.columns[self.table.id];
        let condition = |ids: &[Id]| format!("{part} AND {}", is_among(id, ids));
        let (rows, count) = SelectedRows::select_some(db, self.table, &self.listed, condition).await?;
        self.listed.drain(..count);
        if self.listed.is_empty() && self.is_last_list {
            self.end_part();
        }
        Ok(Some(rows))
    }

    async fn next_by_primary_key(&mut self, db: &Db) -> Result<SelectedRows<'a>> {
        let limit = self.table.batch_rows.load(Relaxed);
        let rest = format!("FORCE INDEX (PRIMARY) {} LIMIT {limit}", self.onwards(EVERY_ROW));
        let rows = SelectedRows::select(db, self.table, &rest, limit).await?;
        self.after = rows.last_id();
        if rows.len() < limit && !rows.is_cut_short {
            self.end_part();
        }
        Ok(rows)
    }

    async fn list_ids(&mut self, db: &Db, part: &str) -> Result<()> {
        let id = &self.table.columns[self.table.id];
        let distinct = if self.table.ids_are_unique { "" } else { "DISTINCT" };
        let table = identifier(&self.table.config.table);
        let sql =
            format!("SELECT {distinct} {} FROM {table} {} LIMIT {IDS_PER_LIST}", id.expression(), self.onwards(part));
        self.listed = db.select(sql).await?.iter().map(|row| id.spell(row.bytes(0).unwrap_or_default())).collect();
        self.after = self.listed.last().cloned();
        self.is_last_list = self.listed.len() < IDS_PER_LIST;
        Ok(())
    }

    /// The clauses for the rest of a part, in the order of ids.
    fn onwards(&self, part: &str) -> String {
        let column = &self.table.columns[self.table.id];
        let id = identifier(&column.name);
        match self.after.as_ref().and_then(|after| column.literal(after)) {
            Some(after) => format!("WHERE {part} AND {id} > {after} ORDER BY {id}"),
            None => format!("WHERE {part} ORDER BY {id}"),
        }
    }

    fn end_part(&mut self) {
        self.parts.pop();
        self.after = None;
    }
}
