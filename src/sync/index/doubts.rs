//! The tables that the monitor has seen change, on their way to the stream, which alone loads a pattern's tables again.

use std::collections::BTreeSet;

use super::backlog::FeedNumber;
use crate::model::table_name::TableName;

#[derive(Default)]
pub struct Doubts {
    tables: BTreeSet<TableName>,
    /// The feed that has taken the last ones.
    taken_by: FeedNumber,
    /// The last feed that the index has been given.
    pub accepted: FeedNumber,
}

impl Doubts {
    pub fn add(&mut self, tables: BTreeSet<TableName>) {
        self.tables.extend(tables);
    }

    pub fn take(&mut self, feed: FeedNumber) -> BTreeSet<TableName> {
        if !self.tables.is_empty() {
            self.taken_by = feed;
        }
        std::mem::take(&mut self.tables)
    }

    /// Whether all that followed from them is in Redis, or is a repair.
    pub fn are_settled(&self, oldest_unapplied: FeedNumber) -> bool {
        self.tables.is_empty() && self.accepted >= self.taken_by && oldest_unapplied > self.taken_by
    }
}
