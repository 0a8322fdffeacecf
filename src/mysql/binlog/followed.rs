//! An index's tables, as far as the stream can trust their columns.
//!
//! A row event names no columns, and the catalog says only what they are now, which may be many statements after the
//! event. So when columns may have moved, events are **guessed** at, up to where the log ended when the catalog was
//! read: only their keys are taken, and the rows are read again. A wrong key finds no row, so it does no harm. The
//! guesses were right unless the columns move again before that place, and then the table is repaired.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use crate::model::position::Position;
use crate::model::table_name::TableName;
use crate::model::{HashMap, HashSet, Text};
use crate::mysql::feed::{IndexFeed, TableEvent};
use crate::mysql::settings::TableSettings;
use crate::mysql::table::Table;
use crate::mysql::table_set::TableSet;

pub struct Followed {
    pub settings: Arc<TableSettings>,
    /// Whether the index has room for whole rows, and not only for their keys.
    pub wants_rows: bool,
    /// Nothing while the index's only table is missing.
    set: Option<Arc<TableSet>>,
    /// For each table whose rows matter, the index's tables that they matter to: itself, and those that it cascades into.
    watched: BTreeMap<TableName, BTreeSet<TableName>>,
    /// The databases of those, in lower case.
    schemas: HashSet<Text>,
    /// How the log last described each.
    descriptions: HashMap<TableName, Description>,
    guesses: HashMap<TableName, Guess>,
    /// The tables that are guessed at, by when that ends.
    guess_ends: VecDeque<(Position, TableName)>,
}

/// What a table map says about its table.
#[derive(Clone, Copy)]
pub struct Description {
    /// It changes whenever the server opens the table anew.
    pub table_id: u64,
    pub column_count: usize,
    /// Of the columns' types.
    pub checksum: u64,
}

struct Guess {
    until: Position,
    was_needed: bool,
}

impl Followed {
    pub fn new(settings: Arc<TableSettings>, set: Option<Arc<TableSet>>, guesses_until: Option<&Position>) -> Self {
        let mut followed = Self {
            settings,
            wants_rows: true,
            set: set.clone(),
            watched: BTreeMap::new(),
            schemas: HashSet::default(),
            descriptions: HashMap::default(),
            guesses: HashMap::default(),
            guess_ends: VecDeque::new(),
        };
        for table in set.iter().flat_map(|set| set.all()) {
            followed.watch(table);
            if let Some(until) = guesses_until {
                followed.start_guessing(&table.name, until);
            }
        }
        followed
    }

    pub fn table(&self, name: &TableName) -> Option<&Arc<Table>> {
        self.set.as_ref()?.get(name)
    }

    /// Goes on with the tables as they were loaded after these events, when the log ended at `log_end`.
    /// Returns those whose events may have been read wrongly.
    pub fn replace(
        &mut self,
        set: Option<Arc<TableSet>>,
        events: &BTreeMap<TableName, TableEvent>,
        log_end: &Position,
    ) -> BTreeSet<TableName> {
        let earlier_set = std::mem::replace(&mut self.set, set);
        let mut misread = BTreeSet::new();
        for (name, &event) in events {
            let earlier = earlier_set.as_ref().and_then(|set| set.get(name));
            let later = self.table(name).cloned();
            let fingerprint = |table: &Arc<Table>| table.fingerprint.clone();
            if event <= TableEvent::Altered && earlier.map(fingerprint) == later.as_ref().map(fingerprint) {
                continue;
            }
            let has_guessed = self.guesses.remove(name).is_some_and(|guess| guess.was_needed);
            // Nothing says what a change that was not logged has done.
            if has_guessed || event == TableEvent::Reopened {
                misread.insert(name.clone());
            }
            if let Some(table) = earlier {
                self.unwatch(table);
            }
            if let Some(table) = later {
                self.watch(&table);
                self.start_guessing(name, log_end);
            }
        }
        misread
    }

    fn watch(&mut self, table: &Table) {
        for name in tables_that_matter_to(table) {
            self.schemas.insert(name.schema.to_lowercase());
            self.watched.entry(name.clone()).or_default().insert(table.name.clone());
        }
    }

    fn unwatch(&mut self, table: &Table) {
        for name in tables_that_matter_to(table) {
            self.descriptions.remove(name);
            let Some(own_tables) = self.watched.get_mut(name) else { continue };
            own_tables.remove(&table.name);
            if own_tables.is_empty() {
                self.watched.remove(name);
            }
        }
    }

    fn start_guessing(&mut self, name: &TableName, until: &Position) {
        self.guesses.insert(name.clone(), Guess { until: until.clone(), was_needed: false });
        self.guess_ends.push_back((until.clone(), name.clone()));
    }

    /// Call it for each row event that matters to one of the index's tables. Returns whether that must be guessed at.
    pub fn note_rows(&mut self, own_table: &TableName) -> bool {
        let Some(guess) = self.guesses.get_mut(own_table) else { return false };
        guess.was_needed = true;
        true
    }

    pub fn reach(&mut self, position: &Position) {
        while let Some((_, name)) = self.guess_ends.pop_front_if(|(until, _)| position.has_reached(until)) {
            if self.guesses.get(&name).is_some_and(|guess| position.has_reached(&guess.until)) {
                self.guesses.remove(&name);
            }
        }
    }

    /// Of the tables at the stream's position; empty while that is not known.
    pub fn fingerprint(&self) -> String {
        self.set.as_ref().filter(|_| self.guesses.is_empty()).map(|set| set.fingerprint()).unwrap_or_default()
    }

    /// Whether the rows of the table of this name matter, or would if the index knew it.
    pub fn cares_about(&self, name: &TableName) -> bool {
        self.watched.contains_key(name) || self.settings.covers(name)
    }

    /// The index's tables, known or not, that a change to the table of this name concerns.
    pub fn concerned_by(&self, name: &TableName) -> Vec<TableName> {
        let is_unknown = self.settings.covers(name) && self.table(name).is_none();
        self.watched.get(name).into_iter().flatten().chain(is_unknown.then_some(name)).cloned().collect()
    }

    /// The watched tables of one database, or of all.
    pub fn watched_in(&self, schema: Option<&str>) -> impl Iterator<Item = &TableName> {
        let from_first = self.watched.range(TableName::new(schema.unwrap_or_default(), "")..).map(|(name, _)| name);
        from_first.take_while(move |name| schema.is_none_or(|schema| name.schema == schema))
    }

    pub fn watches_schema(&self, lower_case_name: &str) -> bool {
        self.schemas.contains(lower_case_name)
    }

    /// Notes a table map. One that differs from the last may come from a change that was not logged.
    pub fn note_description(&mut self, name: &TableName, now: Description, feed: &mut IndexFeed) {
        let is_doubtful = match self.descriptions.insert(name.clone(), now) {
            last if !self.settings.is_pattern() => last.is_none_or(|last| last.table_id != now.table_id),
            // Among thousands of tables, the server closes and opens some all the time.
            Some(last) => last.checksum != now.checksum,
            None => self.table(name).is_none_or(|table| table.columns.len() != now.column_count),
        };
        if is_doubtful {
            self.note_event(name, feed, |_| TableEvent::Reopened);
        }
    }

    /// `event_for` is given each table that is concerned, if the index knows it.
    pub fn note_event(&self, name: &TableName, feed: &mut IndexFeed, event_for: impl Fn(Option<&Table>) -> TableEvent) {
        for own_table in self.concerned_by(name) {
            feed.note_table_event(&own_table, event_for(self.table(&own_table).map(Arc::as_ref)));
        }
    }
}

fn tables_that_matter_to(table: &Table) -> impl Iterator<Item = &TableName> {
    [&table.name].into_iter().chain(table.ancestors())
}

/// Whether dropping or redefining this column of a watched table can change what `own_table` gives the index.
pub fn depends_on(own_table: &Table, watched: &TableName, column: &str) -> bool {
    let mut keys = own_table.cascades.iter().map(|cascade| cascade.last()).filter(|key| key.parent == *watched);
    let is_parent_column = keys.any(|key| key.parent_columns.iter().any(|name| name.to_lowercase() == column));
    is_parent_column || own_table.name == *watched && own_table.depends_on(column)
}
