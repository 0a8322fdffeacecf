//! The second step of a query: from a set of rows to some of them, in order.
//!
//! Rows are compared by two integers, their [`Position`]. Sort keys are written only for rows that leave this module.

use super::budget::{Budget, Exceeded};
use super::column::Column;
use super::dictionary::{Code, KEY_WORK, KEY_WORK_PER_BYTE};
use super::order::Order;
use super::{Columns, RowSet};
use crate::query::order::{Cursor, Key, Member, Sort, ordered_bits};

/// Which rows of an order are wanted.
#[derive(Clone, Copy)]
pub struct Window<'a> {
    pub after: Option<&'a Cursor>,
    pub skip: usize,
    pub take: usize,
}

/// Both parts count in the direction of the sort.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    /// The place of the row's value among the field's values, or the bits of its order value.
    key: u64,
    /// The place of its id among all ids.
    id: u32,
}

const BLANK: u64 = u64::MAX;

impl Columns {
    /// The window's rows, in order.
    pub fn rank(
        &self,
        rows: &RowSet,
        sort: &Sort,
        window: Window<'_>,
        budget: &mut Budget,
    ) -> Result<Vec<usize>, Exceeded> {
        let count = rows.count_ones(..);
        if window.skip >= count {
            return Ok(Vec::new());
        }
        budget.spend(count)?;
        let ranking = Ranking { columns: self, descending: sort.descending, rows, count, window };
        let positions = match sort.field.as_deref() {
            Some(field) => match self.column(field) {
                Some(column) => {
                    let order = column.dictionary.order(&self.schema.values, budget)?;
                    ranking.by_walking_values(column, &order).unwrap_or_else(|| ranking.by_value(column, &order))
                }
                // All rows are blank, and so all follow a cursor that has a value.
                None => {
                    let after = window.after.filter(|cursor| cursor.key == Key::Blank);
                    Ranking { window: Window { after, ..window }, ..ranking }.by_id()
                }
            },
            None if self.schema.has_order_column => ranking.by_score(),
            None => ranking.by_id(),
        };
        Ok(positions.into_iter().map(|position| ranking.row_at(position.id as usize)).collect())
    }

    /// The row's place in a sort, as bytes.
    pub fn member(&self, row: usize, sort: &Sort, budget: &mut Budget) -> Result<Member, Exceeded> {
        budget.spend(KEY_WORK)?;
        let key = match sort.field.as_deref() {
            Some(field) => {
                let values = || self.column(field).into_iter().flat_map(|column| column.values_of(row));
                budget.spend(values().map(|value| KEY_WORK + KEY_WORK_PER_BYTE * value.len()).sum())?;
                let keys = values().map(|value| self.schema.values.sort_key(value));
                let first = if sort.descending { keys.max() } else { keys.min() };
                first.map_or(Key::Blank, Key::Value)
            }
            None if self.schema.has_order_column => Key::Score(ordered_bits(self.scores[row])),
            None => Key::Id,
        };
        Ok(sort.member(&key, self.id(row), self.schema.ids))
    }

    /// Whether two rows surely sort by the same key. It spares writing the keys.
    pub fn have_one_key(&self, a: usize, b: usize, sort: &Sort) -> bool {
        match sort.field.as_deref() {
            Some(field) => self.column(field).is_none_or(|column| column.values_of(a).eq(column.values_of(b))),
            None => self.scores[a] == self.scores[b],
        }
    }
}

struct Ranking<'a> {
    columns: &'a Columns,
    descending: bool,
    rows: &'a RowSet,
    /// How many they are.
    count: usize,
    window: Window<'a>,
}

impl Ranking<'_> {
    /// Turns a place among `count` round if the sort is descending.
    fn directed(&self, place: usize, count: usize) -> usize {
        if self.descending { count - 1 - place } else { place }
    }

    fn id_place(&self, row: usize) -> u32 {
        let by_id = &self.columns.by_id;
        self.directed(by_id.place_of(row), by_id.len()) as u32
    }

    fn row_at(&self, id_place: usize) -> usize {
        let by_id = &self.columns.by_id;
        by_id.item_at(self.directed(id_place, by_id.len()))
    }

    /// The first position that follows the cursor among the rows whose key it has.
    fn past_cursor_id(&self, key: u64) -> Position {
        let Some(cursor) = self.window.after else { return Position::default() };
        let id = match (self.columns.place_of_id(&cursor.id), self.descending) {
            (Ok(place), false) => place + 1,
            (Err(place), false) => place,
            (Ok(place) | Err(place), true) => self.columns.by_id.len() - place,
        };
        Position { key, id: id as u32 }
    }

    /// About how many of all rows, taken in order, it takes to meet the window's.
    fn walk_length(&self) -> usize {
        (self.window.skip + self.window.take).saturating_mul(self.columns.by_id.len() / self.count)
    }

    fn by_id(&self) -> Vec<Position> {
        let Window { skip, take, .. } = self.window;
        let from = self.past_cursor_id(0);
        let id_count = self.columns.by_id.len();
        // Where many rows match, walking the ids meets the first of them sooner than a look at all would.
        if self.walk_length() < self.count {
            let places = (from.id as usize..id_count).filter(|&place| self.rows.contains(self.row_at(place)));
            return places.skip(skip).take(take).map(|place| Position { key: 0, id: place as u32 }).collect();
        }
        let mut best = Best::new(from, self.window);
        self.rows.ones().for_each(|row| best.offer(0, || self.id_place(row)));
        best.finish()
    }

    fn by_score(&self) -> Vec<Position> {
        let directed = |bits: u64| if self.descending { !bits } else { bits };
        let from = match self.window.after.map(|cursor| &cursor.key) {
            Some(&Key::Score(bits)) => self.past_cursor_id(directed(bits)),
            _ => Position::default(),
        };
        let mut best = Best::new(from, self.window);
        for row in self.rows.ones() {
            best.offer(directed(ordered_bits(self.columns.scores[row])), || self.id_place(row));
        }
        best.finish()
    }

    /// Where many rows match and few share a value, walks the values in order until it has met enough rows.
    /// Nothing if that is not soon, since each step costs far more than one of [`Self::by_value`].
    fn by_walking_values(&self, column: &Column, order: &Order) -> Option<Vec<Position>> {
        let mut steps_left = self.count / 8;
        if !column.is_nearly_unique() || self.walk_length() > steps_left / 2 {
            return None;
        }
        let from = self.past_cursor_value(column, order);
        let mut best = Best::new(from, self.window);
        let postings = column.postings();
        for key in from.key..order.len() as u64 {
            let code = order.item_at(self.directed(key as usize, order.len()));
            for row in column.rows_with(code as Code, &postings) {
                steps_left = steps_left.checked_sub(1)?;
                if self.rows.contains(row) {
                    best.offer(key, || self.id_place(row));
                }
            }
            if best.is_full() {
                return Some(best.finish());
            }
        }
        None
    }

    fn by_value(&self, column: &Column, order: &Order) -> Vec<Position> {
        let mut best = Best::new(self.past_cursor_value(column, order), self.window);
        // A row with a list goes by the value that puts it first, so it is offered once all its values are seen.
        let mut pending: Option<(usize, u64)> = None;
        column.for_each(self.rows, |row, code| {
            let mut key = self.directed(order.place_of(code), order.len()) as u64;
            match pending {
                Some((earlier, earlier_key)) if earlier == row => key = key.min(earlier_key),
                Some((earlier, earlier_key)) => best.offer(earlier_key, || self.id_place(earlier)),
                None => {}
            }
            pending = Some((row, key));
        });
        if let Some((row, key)) = pending {
            best.offer(key, || self.id_place(row));
        }
        if !best.is_full() {
            for row in self.rows.difference(&column.filled_among(self.rows)) {
                best.offer(BLANK, || self.id_place(row));
            }
        }
        best.finish()
    }

    /// The cursor's value may be gone from the dictionary, or never have been in it.
    fn past_cursor_value(&self, column: &Column, order: &Order) -> Position {
        let key = match self.window.after.map(|cursor| &cursor.key) {
            Some(Key::Value(key)) => key,
            _ => return self.past_cursor_id(BLANK),
        };
        let rules = &self.columns.schema.values;
        let before = column.dictionary.count_before(key, order, rules);
        if before < order.len() && rules.sort_key(column.dictionary.value(order.item_at(before))) == *key {
            return self.past_cursor_id(self.directed(before, order.len()) as u64);
        }
        let passed = if self.descending { order.len() - before } else { before };
        Position { key: passed as u64, id: 0 }
    }
}

/// Keeps the lowest positions that it is offered, from a first one on.
struct Best {
    from: Position,
    /// No position past this can be among the lowest.
    cutoff: Position,
    skip: usize,
    wanted: usize,
    kept: Vec<Position>,
}

impl Best {
    fn new(from: Position, window: Window<'_>) -> Self {
        let cutoff = Position { key: u64::MAX, id: u32::MAX };
        Self { from, cutoff, skip: window.skip, wanted: window.skip + window.take, kept: Vec::new() }
    }

    /// Most rows are turned away by their key, so the place of the id is looked up only when needed.
    #[inline]
    fn offer(&mut self, key: u64, id_place: impl FnOnce() -> u32) {
        if key > self.cutoff.key {
            return;
        }
        let position = Position { key, id: id_place() };
        if (self.from..=self.cutoff).contains(&position) {
            self.kept.push(position);
            if self.kept.len() > 2 * self.wanted {
                self.cut();
            }
        }
    }

    fn is_full(&self) -> bool {
        self.kept.len() >= self.wanted
    }

    fn cut(&mut self) {
        if self.kept.len() > self.wanted {
            let (_, first_unwanted, _) = self.kept.select_nth_unstable(self.wanted);
            self.cutoff = *first_unwanted;
            self.kept.truncate(self.wanted);
        }
    }

    fn finish(mut self) -> Vec<Position> {
        self.cut();
        if self.skip >= self.kept.len() {
            return Vec::new();
        }
        self.kept.select_nth_unstable(self.skip);
        let mut window = self.kept.split_off(self.skip);
        window.sort_unstable();
        window
    }
}
