//! The outbox: a table that names changed rows, for databases that grant no replication rights.
//!
//! Ids commit out of order, so there is no "last id". Exactly the entries handled are deleted, once Redis has them,
//! and each barrier gets a pass from the beginning of the table, which finds an entry however late it commits. The
//! passes in between cover only recent ids: while a backup holds a snapshot open, deleted entries still cost a read.
//!
//! With a replica, entries are read there, where each is seen together with its row, and deleted on the primary.

mod entry;
mod taken;
pub mod triggers;

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

use self::entry::Entry;
use self::taken::Taken;
use super::db::{Db, TextRow, binary};
use super::feed::{Barrier, Feed};
use super::select::IDS_PER_SELECT;
use super::table_set::TableSet;
use crate::error::Result;
use crate::model::row::RowKey;
use crate::mysql::error::is_lock_timeout;

const SELECT: &str = "SELECT id, index_name, tenant, row_id FROM facetsync_outbox";
const POLL: Duration = Duration::from_millis(25);

/// For each index; nothing for one whose table is missing.
pub type TableSets = Vec<Option<Arc<TableSet>>>;
type Runs = Vec<RangeInclusive<u64>>;

pub struct Outbox {
    db: Db,
    barriers: UnboundedReceiver<Barrier>,
    pass: Option<Pass>,
    taken: Taken,
    settle: UnboundedSender<Runs>,
    settled: UnboundedReceiver<Runs>,
    /// Entries that the replica may still show, with when they were gone from the primary.
    deleted: VecDeque<(Instant, Runs)>,
    latest_id: u64,
    /// What `latest_id` was at the last barrier.
    id_at_barrier: u64,
    /// What it was at the barrier before. A pass without a barrier starts here.
    recent_after: u64,
}

struct Pass {
    after: u64,
    /// Ends a pass that constant writes would prolong.
    until: Option<u64>,
    barrier: Option<Barrier>,
}

/// Entries to delete once Redis has their rows.
#[derive(Debug)]
pub struct Receipt {
    runs: Runs,
    settle: UnboundedSender<Runs>,
}

impl Outbox {
    pub fn new(db: Db, barriers: UnboundedReceiver<Barrier>) -> Self {
        let (settle, settled) = mpsc::unbounded_channel();
        let taken = Taken::default();
        Self {
            db,
            barriers,
            pass: None,
            taken,
            settle,
            settled,
            deleted: VecDeque::new(),
            latest_id: 0,
            id_at_barrier: 0,
            recent_after: 0,
        }
    }

    /// Reads one page of entries, which may be none.
    pub async fn next(&mut self, current_tables: impl Fn() -> TableSets) -> Result<Feed> {
        let is_continued = self.pass.is_some();
        let mut pass = self.pass.take().unwrap_or_else(|| self.begin_pass(None));
        loop {
            let page = self.read(&mut pass).await?;
            let mut feed = self.take(&page, &current_tables()).await?;
            if let Some(last) = page.get(IDS_PER_SELECT - 1) {
                pass.after = last.number(0);
                if pass.until.is_none() {
                    pass.until =
                        Some(self.db.source().select_one("SELECT MAX(id) FROM facetsync_outbox").await?.number(0));
                }
                self.pass = Some(pass);
                feed.is_open = true;
                return Ok(feed);
            }
            feed.barrier = pass.barrier;
            if is_continued || feed.receipt.is_some() || feed.barrier.is_some() {
                return Ok(feed);
            }
            let barrier = tokio::time::timeout(POLL, self.barriers.recv()).await.ok().flatten();
            pass = self.begin_pass(barrier);
        }
    }

    fn begin_pass(&mut self, received: Option<Barrier>) -> Pass {
        let barrier = std::iter::from_fn(|| self.barriers.try_recv().ok()).last().or(received);
        if barrier.is_none() {
            return Pass { after: self.recent_after, until: None, barrier };
        }
        self.recent_after = std::mem::replace(&mut self.id_at_barrier, self.latest_id);
        Pass { after: 0, until: None, barrier }
    }

    async fn read(&mut self, pass: &mut Pass) -> Result<Vec<TextRow>> {
        // Only between reads, since one under way may still see the entries that have just been deleted.
        while let Ok(runs) = self.settled.try_recv() {
            self.deleted.push_back((Instant::now(), runs));
        }
        let barrier_at = pass.barrier.as_ref().map(|barrier| barrier.at);
        let is_gone = |(at, _): &mut (Instant, Runs)| self.db.replica.is_none() || Some(*at) < barrier_at;
        while let Some((_, runs)) = self.deleted.pop_front_if(is_gone) {
            self.taken.remove(&runs);
        }
        pass.after = self.taken.skip(pass.after);
        let until = pass.until.unwrap_or(u64::MAX);
        let range = format!("id > {} AND id <= {until}", pass.after);
        let prefix = binary(&self.db.prefix);
        outlasting_locks(
            self.db.source(),
            &format!("{SELECT} WHERE {range} AND prefix = {prefix} ORDER BY id LIMIT {IDS_PER_SELECT}"),
        )
        .await
    }

    async fn take(&mut self, page: &[TextRow], sets: &TableSets) -> Result<Feed> {
        let mut feed = Feed::new(sets.len());
        let new: Vec<_> = page.iter().filter(|row| !self.taken.contains(row.number(0))).collect();
        for (index, set) in feed.indexes.iter_mut().zip(sets) {
            // An index that is not configured, or has no table, is repaired when it comes back.
            let Some(set) = set else { continue };
            let own = new.iter().filter(|row| row.bytes(1) == Some(set.settings.config.name.as_bytes()));
            let entries = own.map(|row| Entry::read(row, set)).collect();
            entry::locate(&self.db, entries, index).await?;
        }
        let ids: Vec<_> = new.iter().map(|row| row.number(0)).collect();
        if let Some(&last) = ids.last() {
            self.latest_id = last;
            feed.receipt = Some(Receipt { runs: self.taken.add(&ids), settle: self.settle.clone() });
        }
        Ok(feed)
    }
}

/// Locking a table that has our triggers locks the outbox too, and a backup may keep it so for long.
async fn outlasting_locks(db: &Db, sql: &str) -> Result<Vec<TextRow>> {
    loop {
        match db.select(sql).await {
            Err(error) if is_lock_timeout(&error) => {}
            outcome => return outcome,
        }
    }
}

/// The rows that the outbox still names; nothing while it has a backlog, or asks for a repair.
pub async fn waiting(db: &Db, set: &TableSet) -> Result<Option<Vec<RowKey>>> {
    let of_index = format!("prefix = {} AND index_name = {}", binary(&db.prefix), binary(&set.settings.config.name));
    let rows = db.source().select(format!("{SELECT} WHERE {of_index} LIMIT {IDS_PER_SELECT}")).await?;
    let mut keys = Vec::new();
    for row in &rows {
        let Entry::Row(candidates) = Entry::read(row, set) else { return Ok(None) };
        keys.extend(candidates.into_iter().map(|(_, key)| key).take(1));
    }
    Ok((rows.len() < IDS_PER_SELECT).then_some(keys))
}

impl Receipt {
    /// `IN (…)` may scan the table, and a plain range locks the entry after it; either would wait
    /// behind an app's open transaction. A range whose `LIMIT` is its length touches nothing else.
    pub async fn settle(self, db: &Db) -> Result<()> {
        let delete = |run: &RangeInclusive<u64>| {
            let length = run.end() - run.start() + 1;
            format!(
                "DELETE FROM facetsync_outbox WHERE id BETWEEN {} AND {} ORDER BY id LIMIT {length};",
                run.start(),
                run.end()
            )
        };
        let deletes: String = self.runs.iter().map(delete).collect();
        outlasting_locks(db, &format!("BEGIN; {deletes} COMMIT")).await?;
        _ = self.settle.send(self.runs);
        Ok(())
    }
}
