//! Gives rows and cursors **places**: integers that count in the direction of the sort.

use std::sync::Arc;

use crate::columns::Columns;
use crate::columns::budget::{Budget, Exceeded};
use crate::columns::column::Column;
use crate::columns::order::Order;
use crate::model::value::ValueRules;
use crate::query::order::{Key, Sort, ordered_bits};

/// The place of a row without a value.
pub const BLANK: u64 = u64::MAX;

/// The places under one key of a sort.
pub enum Scale<'a> {
    /// All rows are blank: no row has the field, or the id alone decides.
    Empty,
    Scores(Scores<'a>),
    Values(Values<'a>),
}

pub struct Scores<'a> {
    scores: &'a [f64],
    descending: bool,
}

pub struct Values<'a> {
    pub column: &'a Column,
    order: Arc<Order>,
    rules: &'a ValueRules,
    descending: bool,
}

/// The places of the ids, which part the rows that tie.
#[derive(Clone, Copy)]
pub struct Ids<'a> {
    pub columns: &'a Columns,
    pub descending: bool,
}

impl<'a> Scale<'a> {
    pub fn of_keys(columns: &'a Columns, sort: &Sort, budget: &mut Budget) -> Result<Vec<Self>, Exceeded> {
        let rules = &columns.schema.values;
        let mut scales = Vec::new();
        for key in &sort.keys {
            let descending = key.descending;
            scales.push(match key.field.as_deref().map(|field| columns.column(field)) {
                Some(Some(column)) => {
                    Self::Values(Values { column, order: column.dictionary.order(rules, budget)?, rules, descending })
                }
                None if !sort.is_by_id(&columns.schema) => Self::Scores(Scores { scores: &columns.scores, descending }),
                _ => Self::Empty,
            });
        }
        Ok(scales)
    }

    #[inline]
    pub fn place_of_row(&self, row: usize) -> u64 {
        match self {
            Self::Empty => BLANK,
            Self::Scores(scores) => scores.place_of_row(row),
            // A row with a list goes by the value that puts it first.
            Self::Values(values) => {
                values.column.codes_of(row).map(|code| values.place_of_code(code)).min().unwrap_or(BLANK)
            }
        }
    }

    /// The place of a cursor's key or, as an error, the first place after a value that no row has had.
    pub fn place_of_key(&self, key: &Key) -> Result<u64, u64> {
        match (self, key) {
            (Self::Scores(scores), &Key::Score(bits)) => Ok(scores.place_of_bits(bits)),
            (Self::Values(values), Key::Value(sort_key)) => values.place_of_sort_key(sort_key),
            (_, Key::Value(_)) => Err(BLANK),
            _ => Ok(BLANK),
        }
    }
}

impl Scores<'_> {
    #[inline]
    pub fn place_of_row(&self, row: usize) -> u64 {
        self.place_of_bits(ordered_bits(self.scores[row]))
    }

    fn place_of_bits(&self, bits: u64) -> u64 {
        if self.descending { !bits } else { bits }
    }
}

impl Values<'_> {
    pub fn len(&self) -> u64 {
        self.order.len() as u64
    }

    #[inline]
    pub fn place_of_code(&self, code: usize) -> u64 {
        directed(self.order.place_of(code), &self.order, self.descending) as u64
    }

    pub fn code_at(&self, place: u64) -> usize {
        self.order.item_at(directed(place as usize, &self.order, self.descending))
    }

    fn place_of_sort_key(&self, sort_key: &[u8]) -> Result<u64, u64> {
        let dictionary = &self.column.dictionary;
        let before = dictionary.count_before(sort_key, &self.order, self.rules);
        let next_key =
            (before < self.order.len()).then(|| self.rules.sort_key(dictionary.value(self.order.item_at(before))));
        let found = if next_key.as_deref() == Some(sort_key) { Ok(before) } else { Err(before) };
        directed_search(found, &self.order, self.descending)
    }
}

impl Ids<'_> {
    pub fn len(self) -> usize {
        self.columns.by_id.len()
    }

    #[inline]
    pub fn place_of_row(self, row: usize) -> u32 {
        let by_id = &self.columns.by_id;
        directed(by_id.place_of(row), by_id, self.descending) as u32
    }

    #[inline]
    pub fn row_at(self, place: u32) -> usize {
        let by_id = &self.columns.by_id;
        by_id.item_at(directed(place as usize, by_id, self.descending))
    }

    pub fn first_place_after(self, id: &str) -> u32 {
        match directed_search(self.columns.place_of_id(id), &self.columns.by_id, self.descending) {
            Ok(own) => own as u32 + 1,
            Err(next) => next as u32,
        }
    }
}

/// Turns a place round if the sort is descending.
#[inline]
fn directed(place: usize, order: &Order, descending: bool) -> usize {
    if descending { order.len() - 1 - place } else { place }
}

/// The same for the outcome of a binary search.
fn directed_search(found: Result<usize, usize>, order: &Order, descending: bool) -> Result<u64, u64> {
    match found {
        Ok(place) => Ok(directed(place, order, descending) as u64),
        Err(next) if descending => Err((order.len() - next) as u64),
        Err(next) => Err(next as u64),
    }
}
