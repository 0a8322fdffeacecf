//! The tables that the monitor has seen change, on their way to the stream, which alone loads a pattern's tables again.

use std::collections::BTreeSet;

use super::backlog::FeedNumber;
use crate::model::table_name::TableName;

/// Loading these holds the stream up for a fraction of a second.
const TABLES_PER_FEED: usize = 200;

#[derive(Default)]
pub struct Doubts {
    tables: BTreeSet<TableName>,
    /// The stream has taken some, and has not handed that feed over yet.
    are_taken: bool,
    /// The last such feed that has rows to read again.
    feed_with_rows: FeedNumber,
}

impl Doubts {
    pub fn add(&mut self, tables: BTreeSet<TableName>) {
        self.tables.extend(tables);
    }

    pub fn take(&mut self) -> Vec<TableName> {
        self.are_taken = !self.tables.is_empty();
        std::iter::from_fn(|| self.tables.pop_first()).take(TABLES_PER_FEED).collect()
    }

    pub fn note_feed(&mut self, number: FeedNumber, has_cascades: bool) {
        if std::mem::take(&mut self.are_taken) && has_cascades {
            self.feed_with_rows = number;
        }
    }

    /// Whether all that has followed from them is in Redis, or is a repair.
    pub fn are_settled(&self, oldest_unapplied: FeedNumber) -> bool {
        self.tables.is_empty() && !self.are_taken && oldest_unapplied > self.feed_with_rows
    }
}
