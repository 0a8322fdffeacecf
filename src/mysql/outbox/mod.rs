//! The outbox: a table that names changed rows, for databases that grant no replication rights.
//!
//! Ids commit out of order, so there is no "last id". Each pass starts from the beginning of the
//! table, and exactly the entries handled are deleted, once Redis has them. An entry that commits
//! late is found by the next pass.

pub mod triggers;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::{OwnedRwLockReadGuard, RwLock};

use super::column::Kind;
use super::db::{Db, TextRow, binary};
use super::feed::{Barrier, Feed};
use super::select::IDS_PER_SELECT;
use super::table::Table;
use crate::coordination::checkpoint::PendingRepair;
use crate::error::Result;
use crate::model::Text;
use crate::model::row::{Id, Stale, Tenant};
use crate::model::scope::{Cause, Scope};

const SELECT: &str = "SELECT id, index_name, tenant, row_id FROM facetsync_outbox";
const POLL: Duration = Duration::from_millis(25);

pub struct Outbox {
    db: Db,
    tables: Vec<Arc<Table>>,
    barriers: UnboundedReceiver<Barrier>,
    pass: Option<Pass>,
    /// Each receipt holds a share, so that a new pass can wait until none is left.
    unsettled: Arc<RwLock<()>>,
}

struct Pass {
    after: u64,
    /// Ends a pass that constant writes would prolong.
    until: Option<u64>,
    barrier: Option<u64>,
}

/// Entries to delete once Redis has their rows.
#[derive(Debug)]
pub struct Receipt {
    ids: Vec<u64>,
    _share: OwnedRwLockReadGuard<()>,
}

impl Outbox {
    pub fn new(db: Db, tables: Vec<Arc<Table>>, barriers: UnboundedReceiver<Barrier>) -> Self {
        Self { db, tables, barriers, pass: None, unsettled: Arc::default() }
    }

    pub async fn next(&mut self) -> Result<Feed> {
        let mut barrier = None;
        loop {
            let mut pass = match self.pass.take() {
                Some(pass) => pass,
                None => {
                    drop(self.unsettled.write().await);
                    let queued = std::iter::from_fn(|| self.barriers.try_recv().ok()).last();
                    Pass { after: 0, until: None, barrier: queued.or(barrier.take()).map(|barrier| barrier.number) }
                }
            };
            let entries = self.read(&pass).await?;
            let mut feed = self.feed(&entries).await;
            if let Some(last) = entries.get(IDS_PER_SELECT - 1) {
                pass.after = last.number(0);
                if pass.until.is_none() {
                    pass.until = Some(self.db.select_one("SELECT MAX(id) FROM facetsync_outbox").await?.number(0));
                }
                self.pass = Some(pass);
            } else {
                feed.progress.barrier = pass.barrier;
            }
            if !entries.is_empty() || feed.progress.barrier.is_some() {
                return Ok(feed);
            }
            barrier = tokio::time::timeout(POLL, self.barriers.recv()).await.ok().flatten();
        }
    }

    async fn read(&self, pass: &Pass) -> Result<Vec<TextRow>> {
        let (prefix, after, until) = (binary(&self.db.prefix), pass.after, pass.until.unwrap_or(u64::MAX));
        let sql = format!(
            "{SELECT} WHERE id > {after} AND id <= {until} AND prefix = {prefix} ORDER BY id LIMIT {IDS_PER_SELECT}"
        );
        self.db.select(sql).await
    }

    async fn feed(&self, entries: &[TextRow]) -> Feed {
        let mut feed = Feed::new(self.tables.len());
        for entry in entries {
            // An index that is not configured is reconciled when it comes back.
            let is_named = |table: &Arc<Table>| entry.bytes(1) == Some(table.config.name.as_bytes());
            let Some(index) = self.tables.iter().position(is_named) else { continue };
            let (was, id) = keys_in(entry, &self.tables[index]);
            match id {
                Some(id) => feed.indexes[index].stale.push(Stale { was, id }),
                None => feed.owe(
                    index,
                    PendingRepair { scope: was.map_or(Scope::All, |was| Scope::of([was])), cause: Cause::Cascade },
                ),
            }
        }
        if !entries.is_empty() {
            let ids = entries.iter().map(|entry| entry.number(0)).collect();
            feed.progress.receipt = Some(Receipt { ids, _share: self.unsettled.clone().read_owned().await });
        }
        feed
    }
}

/// The rows that the outbox still names; nothing while it has a backlog.
pub async fn waiting(db: &Db, table: &Table) -> Result<Option<Vec<Stale>>> {
    let (prefix, index) = (binary(&db.prefix), binary(&table.config.name));
    let entries =
        db.select(format!("{SELECT} WHERE prefix = {prefix} AND index_name = {index} LIMIT {IDS_PER_SELECT}")).await?;
    let stale = entries.iter().map(|entry| keys_in(entry, table)).map(|(was, id)| Some(Stale { was, id: id? }));
    Ok(stale.collect::<Option<Vec<_>>>().filter(|stale| stale.len() < IDS_PER_SELECT))
}

fn keys_in(entry: &TextRow, table: &Table) -> (Option<Tenant>, Option<Id>) {
    let value = |cell, column: usize| {
        entry.bytes(cell).map(|bytes| match table.columns[column].kind {
            Kind::Binary { .. } => Text::from_utf8_lossy(&bytes.to_ascii_lowercase()),
            _ => table.columns[column].spell(bytes),
        })
    };
    (table.tenant_of(table.tenant.and_then(|tenant| value(2, tenant))).ok(), value(3, table.id))
}

impl Receipt {
    /// `IN (…)` may scan the table, and a plain range locks the entry after it; either would wait
    /// behind an app's open transaction. A range whose `LIMIT` is its length touches nothing else.
    pub async fn settle(self, db: &Db) -> Result<()> {
        let delete = |run: &[u64]| {
            let (first, last) = (run[0], run[run.len() - 1]);
            format!("DELETE FROM facetsync_outbox WHERE id BETWEEN {first} AND {last} ORDER BY id LIMIT {};", run.len())
        };
        let deletes: String = self.ids.chunk_by(|id, next| id + 1 == *next).map(delete).collect();
        db.select(format!("BEGIN; {deletes} COMMIT")).await.map(drop)
    }
}
