//! One tenant in memory, and the one evaluator of queries. Nothing here does I/O.
//!
//! Rows get dense numbers. A field is a [`Column`]: a dictionary of its distinct values, and a small code for each row.
//! A query is three steps: [`filter`] tests the dictionaries and turns codes into a set of rows, [`rank`] puts the first
//! of those in order, and [`collect`] counts them by value and adds them up.
//!
//! Columns only grow. A changed row is added again under a new number, and its old number leaves the set of stored
//! rows. So whatever has been worked out about a row or a value stays true, and is extended rather than redone.

mod budget;
mod codes;
mod collect;
mod column;
mod derived;
mod dictionary;
mod filter;
mod folded;
mod order;
mod postings;
mod rank;
mod search;
mod staging;
mod strings;
mod sums;
#[cfg(test)]
mod tests;
mod words;

use std::sync::Arc;

use fixedbitset::FixedBitSet;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use xxhash_rust::xxh3::xxh3_64;

pub use self::budget::{Budget, Exceeded};
pub use self::collect::Collected;
use self::column::Column;
use self::derived::Extent;
use self::order::Order;
pub use self::rank::Window;
pub use self::search::Matches;
use self::staging::Staging;
use self::strings::Strings;
use crate::model::Text;
use crate::model::row::{Id, Row, RowCopy, StoredRow};
use crate::model::schema::IndexSchema;
use crate::model::terms::TermSink;

/// A set of row numbers.
pub type RowSet = FixedBitSet;

/// A field without a column has been left out.
type Fields = IndexMap<Text, Option<Column>, RandomState>;

/// A row's new state.
#[derive(Clone, Copy)]
pub enum RowState<'a> {
    Stored(&'a RowCopy),
    /// It gets no digest.
    Parsed(&'a Row),
    /// It exists, but is known not to matter to the one query that the columns are for.
    PassedOver,
    Gone,
}

impl<'a> RowState<'a> {
    pub fn of_copy(copy: &'a Option<RowCopy>) -> Self {
        copy.as_ref().map_or(Self::Gone, Self::Stored)
    }

    pub fn of_row(row: &'a Option<Arc<Row>>) -> Self {
        row.as_deref().map_or(Self::Gone, Self::Parsed)
    }
}

#[derive(Clone)]
pub struct Columns {
    schema: Arc<IndexSchema>,
    ids: Strings,
    /// The latest row of each id, for the rows added before the last call of [`Self::settle`].
    by_id: Order,
    scores: Vec<f64>,
    digests: Vec<Digest>,
    /// The rows that exist, in their latest state.
    stored: RowSet,
    /// Rows that exist but were added without their cells. No query finds them.
    passed_over: RowSet,
    /// As in [`Matches`], from a search that was made before the rows were added without the searched fields.
    by_grade: Vec<RowSet>,
    fields: Fields,
    takes_new_fields: bool,
}

/// Stands for what a reply shows of a row: it tells how large a page is, and whether what is fetched is what was evaluated.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Digest {
    pub bytes: u32,
    checksum: u32,
}

impl Digest {
    pub fn of(json: &[u8], columns: &[u8]) -> Self {
        let checksum = xxh3_64(json) ^ xxh3_64(columns).rotate_left(1);
        Self { bytes: (json.len() + columns.len()) as u32, checksum: checksum as u32 }
    }
}

impl Columns {
    /// Columns for every field that the rows turn out to have.
    pub fn new(schema: Arc<IndexSchema>) -> Self {
        Self {
            schema,
            ids: Strings::default(),
            by_id: Order::default(),
            scores: Vec::new(),
            digests: Vec::new(),
            stored: RowSet::new(),
            passed_over: RowSet::new(),
            by_grade: Vec::new(),
            fields: IndexMap::default(),
            takes_new_fields: true,
        }
    }

    /// Columns for these fields only; nothing stands for every field.
    pub fn of_fields<'a>(schema: Arc<IndexSchema>, fields: Option<impl IntoIterator<Item = &'a str>>) -> Self {
        let Some(fields) = fields else { return Self::new(schema) };
        let fields = fields.into_iter().map(|field| (schema.resolve(field).into(), Some(Column::default()))).collect();
        Self { fields, takes_new_fields: false, ..Self::new(schema) }
    }

    pub fn schema(&self) -> &Arc<IndexSchema> {
        &self.schema
    }

    /// Adds rows under the next numbers, each with its id.
    pub fn extend<'a>(&mut self, rows: impl IntoIterator<Item = (&'a Id, RowState<'a>)>) {
        let mut staging = Staging::new(&mut self.fields, self.takes_new_fields);
        for (id, state) in rows {
            let row = self.ids.len();
            staging.row = row;
            let (score, digest) = match state {
                RowState::Stored(copy) => {
                    copy.read_terms(&self.schema.fields, &mut staging);
                    (copy.score, Digest::of(&copy.json, &copy.columns))
                }
                RowState::Parsed(parsed) => {
                    parsed.terms.queryable().for_each(|(field, value)| staging.push(field, value));
                    (parsed.score, Digest::default())
                }
                RowState::PassedOver => {
                    self.passed_over.grow_and_insert(row);
                    (0.0, Digest::default())
                }
                RowState::Gone => (0.0, Digest::default()),
            };
            self.ids.push(id);
            self.scores.push(score);
            self.digests.push(digest);
            self.stored.grow(row + 1);
            self.stored.set(row, !matches!(state, RowState::Gone));
        }
        staging.finish();
    }

    /// Adds rows like [`Self::extend`], but keeps the cells and the grades of the `matches` among them only.
    pub fn extend_with_matches(&mut self, rows: &[StoredRow], matches: &Matches) {
        let first = self.added_count();
        self.extend(rows.iter().enumerate().map(|(place, (id, copy))| match copy {
            Some(_) if !matches.rows.contains(place) => (id, RowState::PassedOver),
            _ => (id, RowState::of_copy(copy)),
        }));
        self.by_grade.resize(self.by_grade.len().max(matches.by_grade.len()), RowSet::new());
        for (all, added) in self.by_grade.iter_mut().zip(&matches.by_grade) {
            added.ones().for_each(|place| all.grow_and_insert(first + place));
        }
    }

    /// Makes the rows added so far replace the earlier states of their ids. Ranking needs it; filtering does not.
    pub fn settle(&mut self) {
        let write_key = |row: usize, key: &mut Vec<u8>| self.schema.ids.write_sort_key(self.ids.get(row), key);
        for replaced in self.by_id.extend(self.ids.len(), write_key) {
            self.stored.remove(replaced);
        }
    }

    /// Numbers the values of each short dictionary in natural order, so that a range of values is a run of codes.
    /// It rewrites those columns, which is worth it once, after a load.
    pub fn renumber_values(&mut self) {
        for column in self.fields.values_mut().flatten() {
            column.renumber_values(&self.schema.values);
        }
    }

    /// Leaves the largest fields out, until the rest fit in `bytes` or no field is left.
    pub fn drop_largest_fields(&mut self, bytes: usize) {
        let mut excess = self.bytes().saturating_sub(bytes);
        if excess == 0 {
            return;
        }
        let mut columns: Vec<_> = self.fields.values_mut().collect();
        columns.sort_by_cached_key(|column| column.as_ref().map(Column::bytes));
        while excess > 0
            && let Some(largest) = columns.pop().and_then(Option::take)
        {
            excess = excess.saturating_sub(largest.bytes());
        }
    }

    /// Whether the field's values are here, if it has any.
    pub fn knows(&self, field: &str) -> bool {
        self.fields.get(self.schema.resolve(field)).map_or(self.takes_new_fields, Option::is_some)
    }

    pub fn knows_every_field(&self) -> bool {
        self.takes_new_fields && self.fields.values().all(Option::is_some)
    }

    /// How many rows exist.
    pub fn row_count(&self) -> usize {
        self.stored.count_ones(..)
    }

    /// How many rows have been added, earlier states included.
    pub fn added_count(&self) -> usize {
        self.ids.len()
    }

    pub fn id(&self, row: usize) -> &str {
        self.ids.get(row)
    }

    pub fn digest(&self, row: usize) -> Digest {
        self.digests[row]
    }

    pub fn bytes(&self) -> usize {
        let field_bytes = |(name, column): (&Text, &Option<Column>)| {
            size_of::<(u64, Text, Option<Column>)>() + name.len() + column.as_ref().map_or(0, Column::bytes)
        };
        let row_bytes = self.ids.bytes() + self.by_id.bytes() + bytes_of(&self.scores) + bytes_of(&self.digests);
        let sets = [&self.stored, &self.passed_over].into_iter().chain(&self.by_grade);
        let set_bytes: usize = sets.map(|set| set.len() / 8).sum();
        size_of::<Self>() + row_bytes + set_bytes + self.fields.iter().map(field_bytes).sum::<usize>()
    }

    /// Nothing for a field that no row has.
    fn column(&self, field: &str) -> Option<&Column> {
        debug_assert!(self.knows(field), "{field:?} has been left out");
        self.fields.get(self.schema.resolve(field))?.as_ref()
    }

    /// How many ids come before the first one that is not `is_before`.
    fn ids_before(&self, is_before: impl Fn(&str) -> bool) -> usize {
        self.by_id.count_before(|row| is_before(self.ids.get(row)))
    }

    /// The id's place among all ids, or as an error the place that it would take.
    fn place_of_id(&self, id: &str) -> Result<usize, usize> {
        let kind = self.schema.ids;
        let place = self.ids_before(|other| kind.compare(other, id).is_lt());
        let is_there = place < self.by_id.len() && kind.compare(self.id(self.by_id.item_at(place)), id).is_eq();
        if is_there { Ok(place) } else { Err(place) }
    }
}

/// Room that a vector keeps for more items is not counted: the system gives it no memory until it is written.
fn bytes_of<T>(items: &[T]) -> usize {
    size_of_val(items)
}
