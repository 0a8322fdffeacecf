//! What a source hands over: the binlog and the outbox speak this one language.

use std::collections::BTreeMap;
use std::time::Instant;

use super::outbox::Receipt;
use crate::model::change::{Changes, Reached};
use crate::model::position::Position;
use crate::model::repair::{Cause, PendingRepair, Scope};
use crate::model::table_name::TableName;

/// How much a source reads for one batch: about a thousand rows of ten cells.
pub const BATCH_BYTES: usize = 256 << 10;
/// What a row counts for besides its document.
pub const ROW_BYTES: usize = 40;
/// What a row counts for if its size is not known.
pub const TYPICAL_ROW_BYTES: usize = 256;

/// A point in time. A source passes it back once it has handed over everything committed before.
#[derive(Clone, Debug)]
pub struct Barrier {
    pub at: Instant,
    /// The marker that was written then.
    pub marker: u64,
    /// The end of the binlog after that.
    pub position: Option<Position>,
    /// For each index, the last `wait` that had begun before.
    pub tickets: Vec<u64>,
}

#[derive(Debug, Default)]
pub struct Feed {
    /// One for each index.
    pub indexes: Vec<IndexFeed>,
    pub bytes: usize,
    /// More is on its way: the feed ends inside a transaction, or with a full page of the outbox.
    pub is_open: bool,
    /// It ends the feed. The user may now see other tables than before.
    pub has_new_grants: bool,
    /// Where to resume once Redis holds the feed.
    pub position: Option<Position>,
    pub receipt: Option<Receipt>,
    pub barrier: Option<Barrier>,
}

#[derive(Debug, Default)]
pub struct IndexFeed {
    pub changes: Changes,
    pub cascades: Vec<Reached>,
    pub repair: Option<PendingRepair>,
    /// They end the feed. These tables of the index must be loaded again before the next one is read.
    pub table_events: BTreeMap<TableName, TableEvent>,
}

/// Something that has happened to an index's table, or to one that cascades into it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TableEvent {
    /// It was opened anew, perhaps by a change that was not logged.
    Reopened,
    /// It was altered in a way that leaves our columns and their cells alone.
    Altered,
    /// It has been made, and has no rows yet.
    Created,
    /// Our cells are as they were, but their columns may have other places now.
    ColumnsMoved,
    /// Our cells may have changed.
    Rewritten,
}

impl Feed {
    pub fn new(indexes: usize) -> Self {
        Self { indexes: std::iter::repeat_with(IndexFeed::default).take(indexes).collect(), ..Self::default() }
    }

    /// Takes over the changes of an XA transaction that has been committed.
    pub fn append(&mut self, later: Self) {
        self.bytes += later.bytes;
        for (index, later) in self.indexes.iter_mut().zip(later.indexes) {
            index.changes.append(later.changes);
            index.cascades.extend(later.cascades);
            if let Some(repair) = later.repair {
                repair.merge_into(&mut index.repair);
            }
        }
    }

    pub fn repair_all(&mut self, cause: Cause) {
        for index in &mut self.indexes {
            index.repair_all(cause);
        }
    }
}

impl IndexFeed {
    pub fn repair_all(&mut self, cause: Cause) {
        self.repair(Scope::All, cause);
    }

    pub fn repair(&mut self, scope: Scope, cause: Cause) {
        PendingRepair { scope, cause }.merge_into(&mut self.repair);
    }

    pub fn note_table_event(&mut self, table: &TableName, event: TableEvent) {
        let worst = self.table_events.entry(table.clone()).or_insert(event);
        *worst = event.max(*worst);
    }
}
