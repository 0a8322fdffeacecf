//! An index's table, as far as the stream can trust its columns.
//!
//! A row event names no columns, and the catalog says only what they are now, which may be many statements after the
//! event. So when columns may have moved, events are **guessed** at, up to where the log ended when the catalog was
//! read: only their keys are taken, and the rows are read again. A wrong key finds no row, so it does no harm. The
//! guesses were right unless the columns move again before that place, and then the index is repaired.

use std::sync::Arc;

use crate::config::SourceKind;
use crate::model::position::Position;
use crate::mysql::cascade::TableName;
use crate::mysql::feed::TableEvent;
use crate::mysql::table::Table;

#[derive(Default)]
pub struct Followed {
    /// Nothing while it is missing.
    pub table: Option<Arc<Table>>,
    /// Whether the index has room for whole rows, and not only for their keys.
    pub wants_rows: bool,
    pub watched: Vec<WatchedTable>,
    fingerprint: String,
    guess: Option<Guess>,
}

/// A table whose rows matter to the index: its own, or the top of one of its cascades.
pub struct WatchedTable {
    pub name: TableName,
    pub cascade: Option<usize>,
    /// The number that the server last gave it.
    pub table_id: Option<u64>,
}

struct Guess {
    until: Position,
    was_needed: bool,
}

impl Followed {
    pub fn new(schema: &str, table: Option<Arc<Table>>, guesses_until: Option<Position>) -> Self {
        let guess = guesses_until.map(|until| Guess { until, was_needed: false });
        let Some(table) = table else { return Self::default() };
        let own = (TableName { schema: schema.into(), table: table.config.table.clone() }, None);
        let ancestors =
            table.cascades.iter().enumerate().map(|(place, cascade)| (cascade.last().parent.clone(), Some(place)));
        let watched =
            [own].into_iter().chain(ancestors).map(|(name, cascade)| WatchedTable { name, cascade, table_id: None });
        let watched = watched.collect();
        let fingerprint = table.fingerprint(SourceKind::Binlog);
        Self { table: Some(table), wants_rows: true, watched, fingerprint, guess }
    }

    /// Goes on with the table as it was loaded after `event`, when the log ended at `log_end`.
    /// Returns whether the index needs a repair.
    pub fn replace(&mut self, schema: &str, table: Option<Arc<Table>>, event: TableEvent, log_end: Position) -> bool {
        let next = Self::new(schema, table, Some(log_end));
        if event <= TableEvent::Altered && next.fingerprint == self.fingerprint {
            self.table = next.table;
            return false;
        }
        let earlier = std::mem::replace(self, next);
        let has_guessed_wrongly = earlier.guess.is_some_and(|guess| guess.was_needed);
        match event {
            TableEvent::Altered | TableEvent::ColumnsMoved => has_guessed_wrongly,
            // Nothing says what a change that was not logged has done.
            TableEvent::Reopened | TableEvent::Rewritten => true,
        }
    }

    /// Call it for each row event. Returns whether that must be guessed at.
    pub fn note_rows(&mut self) -> bool {
        let Some(guess) = &mut self.guess else { return false };
        guess.was_needed = true;
        true
    }

    pub fn reach(&mut self, position: &Position) {
        self.guess.take_if(|guess| position.has_reached(&guess.until));
    }

    /// Of the table at the stream's position; empty while that is not known.
    pub fn fingerprint(&self) -> &str {
        if self.guess.is_some() { "" } else { &self.fingerprint }
    }

    /// Whether the table of this name, in lower case, is the index's or cascades into it.
    pub fn watches(&self, name: &TableName) -> bool {
        self.watched.iter().any(|watched| watched.name.to_lowercase() == *name)
    }

    /// Whether dropping or redefining this column of a watched table can change what the index holds.
    pub fn depends_on(&self, name: &TableName, column: &str) -> bool {
        let Some(table) = &self.table else { return false };
        let mut watched = self.watched.iter().filter(|watched| watched.name.to_lowercase() == *name);
        watched.any(|watched| match watched.cascade {
            None => table.depends_on(column),
            Some(cascade) => {
                table.cascades[cascade].last().parent_columns.iter().any(|key| key.to_lowercase() == column)
            }
        })
    }
}
