//! One field of all the rows: a dictionary, and a list of **cells**, each the code of one value of one row.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::budget::Budget;
use super::codes::{Codes, table_of};
use super::derived::Derived;
use super::dictionary::{Code, Dictionary};
use super::postings::{Bitmap, Postings};
use super::{RowSet, bytes_of};
use crate::model::value::ValueRules;

/// A field that fewer than one row in this many has is kept sparse.
const SPARSENESS: usize = 8;
/// A dictionary is short if there are this many cells for each of its values.
const CELLS_PER_VALUE: usize = 64;
/// Values that have under one cell in this many are found through their postings, not by a scan.
const RARITY: usize = 512;
/// A long column with at most this many values keeps a bitmap for each that is asked for, alone or with a few others.
const MAX_BITMAPS: usize = 64;
const MIN_CELLS_FOR_BITMAPS: usize = 2000;
const MAX_BITMAPS_AT_ONCE: usize = 3;

#[derive(Clone, Default)]
pub struct Column {
    pub dictionary: Dictionary,
    codes: Codes,
    layout: Layout,
    postings: Derived<Postings>,
    /// By code.
    bitmaps: OnceLock<Vec<Derived<Bitmap>>>,
}

#[derive(Clone)]
enum Layout {
    /// Each row has the cell of its own number, which counts only if the row is `filled`.
    Dense { filled: RowSet, count: usize },
    /// The row of each cell, ascending. A row with a list has several cells.
    Sparse { rows: Vec<u32> },
}

impl Default for Layout {
    fn default() -> Self {
        Self::Dense { filled: RowSet::new(), count: 0 }
    }
}

impl Column {
    /// Gives a value to a row that is not before any other.
    pub fn push(&mut self, row: usize, code: Code) {
        if let Layout::Dense { count, .. } = self.layout {
            let is_list = row < self.codes.len();
            if is_list || row > SPARSENESS * (count + 64) {
                self.make_sparse();
            }
        }
        match &mut self.layout {
            Layout::Dense { filled, count } => {
                filled.grow_and_insert(row);
                *count += 1;
                if row > self.codes.len() {
                    self.codes.pad(row);
                }
            }
            Layout::Sparse { rows } => rows.push(row as u32),
        }
        self.codes.push(code);
    }

    fn make_sparse(&mut self) {
        let Layout::Dense { filled, .. } = &self.layout else { return };
        let mut codes = Codes::default();
        self.codes.for_each(filled, |_, code| codes.push(code as Code));
        self.layout = Layout::Sparse { rows: filled.ones().map(|row| row as u32).collect() };
        self.codes = codes;
        self.postings = Derived::default();
        self.bitmaps = OnceLock::new();
    }

    /// Gives a short dictionary's values the codes of their places in natural order.
    pub fn renumber_values(&mut self, rules: &ValueRules) {
        if self.dictionary.len() * CELLS_PER_VALUE > self.len() {
            return;
        }
        let Ok(order) = self.dictionary.order(rules, &mut Budget::unlimited()) else { return };
        let mut dictionary = Dictionary::default();
        for place in 0..order.len() {
            dictionary.add(self.dictionary.value(order.item_at(place)));
        }
        self.codes = (0..self.len()).map(|cell| order.place_of(self.codes.get(cell)) as Code).collect();
        self.dictionary = dictionary;
        self.postings = Derived::default();
        self.bitmaps = OnceLock::new();
    }

    /// Whether no row has two values, and most values have few rows, which postings then find best.
    pub fn is_nearly_unique(&self) -> bool {
        matches!(self.layout, Layout::Dense { .. }) && self.dictionary.len() * CELLS_PER_VALUE > self.len()
    }

    /// How many cells a scan looks at.
    pub fn len(&self) -> usize {
        self.codes.len()
    }

    /// Those of the rows that have a value.
    pub fn filled_among<'a>(&self, rows: &'a RowSet) -> Cow<'a, RowSet> {
        match &self.layout {
            Layout::Dense { count, .. } if *count == rows.len() => Cow::Borrowed(rows),
            Layout::Dense { filled, .. } => {
                let mut found = rows.clone();
                found.intersect_with(filled);
                Cow::Owned(found)
            }
            Layout::Sparse { .. } => {
                let mut found = RowSet::with_capacity(rows.len());
                self.for_each(rows, |row, _| found.insert(row));
                Cow::Owned(found)
            }
        }
    }

    /// Those of the rows that have one of the `wanted` values.
    pub fn having_among(&self, rows: &RowSet, wanted: &[Code]) -> RowSet {
        if wanted.len() * RARITY < self.dictionary.len() || wanted.is_empty() {
            return self.look_up(rows, wanted);
        }
        match &self.layout {
            Layout::Dense { .. } => {
                let mut found = self.filled_among(rows).into_owned();
                let has_bitmaps = self.dictionary.len() <= MAX_BITMAPS && self.len() >= MIN_CELLS_FOR_BITMAPS;
                if has_bitmaps && wanted.len() <= MAX_BITMAPS_AT_ONCE {
                    self.retain_by_bitmaps(&mut found, wanted);
                } else {
                    self.codes.retain(&mut found, wanted, self.dictionary.len());
                }
                found
            }
            Layout::Sparse { .. } => {
                let is_wanted = table_of(wanted, self.dictionary.len());
                let mut found = RowSet::with_capacity(rows.len());
                self.for_each(rows, |row, code| {
                    if is_wanted[code] {
                        found.insert(row);
                    }
                });
                found
            }
        }
    }

    fn retain_by_bitmaps(&self, rows: &mut RowSet, wanted: &[Code]) {
        let bitmaps = self.bitmaps.get_or_init(|| vec![Derived::default(); MAX_BITMAPS]);
        let bitmap_of = |code: Code| {
            bitmaps[code as usize]
                .extended(self.len(), |bitmap| bitmap.extend(&self.codes, code, self.dictionary.len()))
        };
        if let &[code] = wanted {
            return rows.intersect_with(&bitmap_of(code).cells);
        }
        let mut any = RowSet::with_capacity(self.len());
        wanted.iter().for_each(|&code| any.union_with(&bitmap_of(code).cells));
        rows.intersect_with(&any);
    }

    fn look_up(&self, rows: &RowSet, wanted: &[Code]) -> RowSet {
        let mut found = RowSet::with_capacity(rows.len());
        if wanted.is_empty() {
            return found;
        }
        let postings = self.postings();
        for &code in wanted {
            found.extend(self.rows_with(code, &postings));
        }
        found.intersect_with(rows);
        found
    }

    pub fn postings(&self) -> Arc<Postings> {
        self.postings.extended(self.len(), |postings| postings.extend(&self.codes, self.dictionary.len()))
    }

    /// The rows that have a value, earlier states of rows included.
    pub fn rows_with(&self, code: Code, postings: &Postings) -> impl Iterator<Item = usize> {
        postings.cells_of(code).filter_map(|cell| self.row_of(cell))
    }

    /// Calls `visit` with each of the rows and each code that it has, in the order of the rows.
    pub fn for_each(&self, rows: &RowSet, mut visit: impl FnMut(usize, usize)) {
        match &self.layout {
            Layout::Dense { .. } => self.codes.for_each(&self.filled_among(rows), visit),
            Layout::Sparse { rows: owners } => {
                for (cell, &row) in owners.iter().enumerate().filter(|&(_, &row)| rows.contains(row as usize)) {
                    visit(row as usize, self.codes.get(cell));
                }
            }
        }
    }

    pub fn values_of(&self, row: usize) -> impl Iterator<Item = &str> {
        self.codes_of(row).map(|code| self.dictionary.value(code))
    }

    #[inline]
    pub fn codes_of(&self, row: usize) -> impl Iterator<Item = usize> {
        self.cells_of(row).map(|cell| self.codes.get(cell))
    }

    #[inline]
    fn cells_of(&self, row: usize) -> Range<usize> {
        match &self.layout {
            Layout::Dense { filled, .. } => row..row + usize::from(filled.contains(row)),
            Layout::Sparse { rows } => {
                let before = |row: usize| rows.partition_point(|&owner| (owner as usize) < row);
                before(row)..before(row + 1)
            }
        }
    }

    /// Nothing for a cell that is only padding.
    fn row_of(&self, cell: usize) -> Option<usize> {
        match &self.layout {
            Layout::Dense { filled, .. } => filled.contains(cell).then_some(cell),
            Layout::Sparse { rows } => Some(rows[cell] as usize),
        }
    }

    pub fn bytes(&self) -> usize {
        let layout = match &self.layout {
            Layout::Dense { filled, .. } => filled.len() / 8,
            Layout::Sparse { rows } => bytes_of(rows),
        };
        let bitmaps: usize = self.bitmaps.get().into_iter().flatten().map(Derived::bytes).sum();
        self.dictionary.bytes() + self.codes.bytes() + layout + self.postings.bytes() + bitmaps
    }
}
