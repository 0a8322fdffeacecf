//! Reads the part of an index's tables that a scope covers, a batch at a time.
//!
//! MySQL must never be asked to sort documents, since one large one overflows its sort buffer. So rows are read in the
//! order of the primary key where that identifies them. Otherwise only keys are sorted, and their rows are read afterwards.

use super::condition::{EVERY_ROW, Tuple, has_tenant, is_after, is_among_tuples};
use super::db::{Db, identifier};
use super::select::SelectedRows;
use super::table::Table;
use super::table_set::TableSet;
use crate::error::Result;
use crate::model::repair::Scope;

/// Many, since MySQL may have to sort all of a tenant's keys for each such list.
const KEYS_PER_LIST: usize = 50_000;

/// A collation may add rows of tenants outside the scope.
pub struct Walk<'a> {
    set: &'a TableSet,
    /// Those still to walk, the current one last.
    parts: Vec<Part<'a>>,
    /// The last key that has been read or listed.
    after: Option<Tuple>,
    /// The keys whose rows are still to be read.
    listed: Vec<Tuple>,
    is_last_list: bool,
}

/// The rows of one table that meet a condition.
#[derive(Clone)]
struct Part<'a> {
    table: &'a Table,
    condition: String,
}

impl<'a> Walk<'a> {
    pub fn new(set: &'a TableSet, scope: &Scope) -> Self {
        let tables = match scope {
            Scope::Tenants(tenants) if set.settings.config.tenant_from_name => {
                tenants.iter().flat_map(|tenant| set.of_tenant(tenant)).collect()
            }
            _ => Vec::from_iter(set.all()),
        };
        let parts = tables.into_iter().rev().flat_map(|table| Part::all_of(table, scope)).collect();
        Self { set, parts, after: None, listed: Vec::new(), is_last_list: false }
    }

    pub async fn next(&mut self, db: &Db) -> Result<Option<SelectedRows<'a>>> {
        while let Some(part) = self.parts.last().cloned() {
            let read = self.next_of(db, &part).await;
            match self.set.unless_gone(part.table, read)? {
                Some(rows) => return Ok(Some(rows)),
                None => self.end_part(),
            }
        }
        Ok(None)
    }

    async fn next_of(&mut self, db: &Db, part: &Part<'a>) -> Result<SelectedRows<'a>> {
        if part.is_in_primary_order() {
            return self.next_by_primary_key(db, part).await;
        }
        if self.listed.is_empty() {
            self.list_keys(db, part).await?;
        }
        let rows = self.next_listed(db, part).await?;
        if self.listed.is_empty() && self.is_last_list {
            self.end_part();
        }
        Ok(rows)
    }

    async fn next_by_primary_key(&mut self, db: &Db, part: &Part<'a>) -> Result<SelectedRows<'a>> {
        let limit = self.set.batch_size.rows();
        let rest = format!("FORCE INDEX (PRIMARY) {} LIMIT {limit}", self.onwards(part)?);
        let rows = SelectedRows::select(db, part.table, &rest, limit, &self.set.batch_size).await?;
        self.after = rows.walked_tuples().next_back();
        if rows.len() < limit && !rows.is_cut_short {
            self.end_part();
        }
        Ok(rows)
    }

    async fn list_keys(&mut self, db: &Db, part: &Part<'a>) -> Result<()> {
        let rest = format!("{} LIMIT {KEYS_PER_LIST}", self.onwards(part)?);
        self.listed =
            SelectedRows::distinct(db, part.table, &part.table.keys.walked, &rest).await?.walked_tuples().collect();
        self.after = self.listed.last().cloned();
        self.is_last_list = self.listed.len() < KEYS_PER_LIST;
        Ok(())
    }

    async fn next_listed(&mut self, db: &Db, Part { table, condition }: &Part<'a>) -> Result<SelectedRows<'a>> {
        loop {
            let keys = self.set.batch_size.first_of(&self.listed);
            let rest = format!("WHERE {condition} AND {}", is_among_tuples(table, &table.keys.walked, keys));
            let rows = SelectedRows::select(db, table, &rest, keys.len(), &self.set.batch_size).await?;
            if !rows.is_cut_short {
                self.listed.drain(..keys.len());
                return Ok(rows);
            }
        }
    }

    /// The clauses for the rest of a part, in the order of its keys.
    fn onwards(&self, Part { table, condition }: &Part<'_>) -> Result<String> {
        let walked = &table.keys.walked;
        let order: Vec<_> = walked.iter().map(|&place| identifier(&table.columns[place].name)).collect();
        let is_later = self.after.as_ref().map_or(Ok(EVERY_ROW.into()), |after| is_after(table, walked, after))?;
        Ok(format!("WHERE {condition} AND {is_later} ORDER BY {}", order.join(", ")))
    }

    fn end_part(&mut self) {
        self.parts.pop();
        self.after = None;
        self.listed.clear();
    }
}

impl<'a> Part<'a> {
    fn all_of(table: &'a Table, scope: &Scope) -> Vec<Self> {
        let conditions = match scope {
            Scope::Tenants(tenants) if table.keys.tenant_is_indexed && table.tenant.is_some() => {
                tenants.iter().filter_map(|tenant| has_tenant(table, tenant)).collect()
            }
            // Without an index on the tenant, one batch could take a scan of the whole table.
            _ => vec![EVERY_ROW.into()],
        };
        conditions.into_iter().map(|condition| Self { table, condition }).collect()
    }

    fn is_in_primary_order(&self) -> bool {
        self.table.keys.walks_primary_key && self.condition == EVERY_ROW
    }
}
