//! One tenant in memory, and the one evaluator of queries. Nothing here does I/O.
//!
//! Rows get dense numbers. A field is a [`Column`]: a dictionary of its distinct values, and a small code for each row.
//! A query is three steps: [`filter`] tests the dictionaries and turns codes into a set of rows, [`rank`] puts the first
//! of those in order, and [`collect`] counts them by value.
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
mod order;
mod rank;
mod strings;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use fixedbitset::FixedBitSet;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

pub use self::budget::{Budget, Exceeded};
use self::column::Column;
use self::derived::Extent;
use self::dictionary::Code;
use self::order::Order;
pub use self::rank::Window;
use self::strings::Strings;
use crate::model::Text;
use crate::model::row::{IndexSchema, Row, RowCopy};
use crate::model::terms::{LINK_MARK, TermSink};

/// A set of row numbers.
pub type RowSet = FixedBitSet;

#[derive(Clone)]
pub struct Columns {
    schema: Arc<IndexSchema>,
    ids: Strings,
    /// The latest row of each id, for the rows added before the last call of [`Self::settle`].
    by_id: Order,
    scores: Vec<f64>,
    checksums: Vec<u32>,
    /// The rows that exist, in their latest state.
    stored: RowSet,
    /// Rows that exist but were added without their cells. No query finds them.
    passed_over: RowSet,
    /// A field without a column has been left out.
    fields: IndexMap<Text, Option<Column>, RandomState>,
    takes_new_fields: bool,
    /// The cells of the row that is being added: each field's place, and the value's code.
    new_cells: Vec<(usize, Code)>,
}

/// Tells whether a document that is fetched later is the one that was evaluated.
pub fn checksum(json: &[u8]) -> u32 {
    xxhash_rust::xxh3::xxh3_64(json) as u32
}

impl Columns {
    /// Columns for every field that the rows turn out to have.
    pub fn new(schema: Arc<IndexSchema>) -> Self {
        Self {
            schema,
            ids: Strings::default(),
            by_id: Order::default(),
            scores: Vec::new(),
            checksums: Vec::new(),
            stored: RowSet::new(),
            passed_over: RowSet::new(),
            fields: IndexMap::default(),
            takes_new_fields: true,
            new_cells: Vec::new(),
        }
    }

    /// Columns for these fields only.
    pub fn of_fields<'a>(schema: Arc<IndexSchema>, fields: impl IntoIterator<Item = &'a str>) -> Self {
        let fields = fields.into_iter().map(|field| (field.into(), Some(Column::default()))).collect();
        Self { fields, takes_new_fields: false, ..Self::new(schema) }
    }

    pub fn schema(&self) -> &Arc<IndexSchema> {
        &self.schema
    }

    /// Adds a row's new state. Without a copy, the row is gone.
    pub fn push_copy(&mut self, id: &str, copy: Option<&RowCopy>) {
        let Some(copy) = copy else { return self.push_gone(id) };
        let mut cells =
            NewCells { fields: &mut self.fields, takes_new_fields: self.takes_new_fields, cells: &mut self.new_cells };
        copy.read_terms(&self.schema.fields, &mut cells);
        self.end_row(id, copy.score, checksum(&copy.json));
    }

    /// Like [`Self::push_copy`], for a row that has been parsed. It gets no checksum.
    pub fn push_row(&mut self, id: &str, row: Option<&Row>) {
        let Some(row) = row else { return self.push_gone(id) };
        let mut cells =
            NewCells { fields: &mut self.fields, takes_new_fields: self.takes_new_fields, cells: &mut self.new_cells };
        row.terms.iter().for_each(|(field, value)| cells.push(field, value));
        self.end_row(id, row.score, 0);
    }

    /// Adds a row that is known not to matter to the one query that these columns are for.
    pub fn push_passed_over(&mut self, id: &str) {
        self.passed_over.grow_and_insert(self.ids.len());
        self.end_row(id, 0.0, 0);
    }

    fn push_gone(&mut self, id: &str) {
        self.end_row(id, 0.0, 0);
        self.stored.remove(self.ids.len() - 1);
    }

    fn end_row(&mut self, id: &str, score: f64, checksum: u32) {
        let row = self.ids.len();
        self.ids.push(id);
        self.scores.push(score);
        self.checksums.push(checksum);
        self.stored.grow_and_insert(row);

        // A list may repeat a value.
        self.new_cells.sort_unstable();
        self.new_cells.dedup();
        for (place, code) in self.new_cells.drain(..) {
            if let Some(column) = &mut self.fields[place] {
                column.push(row, code);
            }
        }
    }

    /// Makes the rows added so far replace the earlier states of their ids. Ranking needs it; filtering does not.
    pub fn settle(&mut self) {
        let write_key = |row: usize, key: &mut Vec<u8>| self.schema.ids.write_sort_key(self.ids.get(row), key);
        for replaced in self.by_id.extend(self.ids.len(), write_key) {
            self.stored.remove(replaced);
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
        self.fields.get(field).map_or(self.takes_new_fields, Option::is_some)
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

    pub fn checksum(&self, row: usize) -> u32 {
        self.checksums[row]
    }

    pub fn bytes(&self) -> usize {
        let field_bytes = |(name, column): (&Text, &Option<Column>)| {
            size_of::<(u64, Text, Option<Column>)>() + name.len() + column.as_ref().map_or(0, Column::bytes)
        };
        let row_bytes = self.ids.bytes() + self.by_id.bytes() + bytes_of(&self.scores) + bytes_of(&self.checksums);
        let set_bytes = (self.stored.len() + self.passed_over.len()) / 8;
        size_of::<Self>() + row_bytes + set_bytes + self.fields.iter().map(field_bytes).sum::<usize>()
    }

    /// Nothing for a field that no row has.
    fn column(&self, field: &str) -> Option<&Column> {
        debug_assert!(self.knows(field), "{field:?} has been left out");
        self.fields.get(field)?.as_ref()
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

/// Turns the terms of the row that is being added into codes.
struct NewCells<'a> {
    fields: &'a mut IndexMap<Text, Option<Column>, RandomState>,
    takes_new_fields: bool,
    cells: &'a mut Vec<(usize, Code)>,
}

impl NewCells<'_> {
    fn place_of(&mut self, field: &str) -> Option<usize> {
        // Rows of one sheet have their fields in one order, which spares most of the look-ups.
        let next = self.cells.last().map_or(0, |(place, _)| place + 1);
        if self.fields.get_index(next).is_some_and(|(name, _)| name == field) {
            return Some(next);
        }
        let place = self.fields.get_index_of(field);
        if place.is_none() && self.takes_new_fields && !field.starts_with(LINK_MARK) {
            self.fields.insert(field.into(), Some(Column::default()));
            return Some(self.fields.len() - 1);
        }
        place
    }
}

impl TermSink for NewCells<'_> {
    fn push(&mut self, field: &str, value: &str) {
        if let Some(place) = self.place_of(field)
            && let Some(column) = &mut self.fields[place]
        {
            self.cells.push((place, column.dictionary.add(value)));
        }
    }

    fn clear(&mut self) {
        self.cells.clear();
    }
}
