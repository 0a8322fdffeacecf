//! Cells on their way into columns.
//!
//! Rows arrive one by one, but their values are looked up a field at a time. A large dictionary is seldom in the
//! processor's cache, and look-ups that follow each other closely wait for memory together rather than in turn.

use super::Fields;
use super::column::Column;
use super::strings::Strings;
use crate::model::terms::{FOREIGN_KEY_MARK, TermSink};

pub struct Staging<'a> {
    fields: &'a mut Fields,
    takes_new_fields: bool,
    /// The row that is being added.
    pub row: usize,
    /// By the place of their field.
    cells: Vec<StagedCells>,
    next_place: usize,
}

#[derive(Default)]
struct StagedCells {
    rows: Vec<usize>,
    values: Strings,
}

impl<'a> Staging<'a> {
    pub fn new(fields: &'a mut Fields, takes_new_fields: bool) -> Self {
        Self { fields, takes_new_fields, row: 0, cells: Vec::new(), next_place: 0 }
    }

    /// Nothing for a field that is not wanted.
    fn place_of(&mut self, field: &str) -> Option<usize> {
        // Rows of one sheet have their fields in one order, which spares most of the look-ups.
        let place = match self.fields.get_index(self.next_place) {
            Some((name, _)) if name == field => self.next_place,
            _ => self.fields.get_index_of(field).or_else(|| self.add_field(field))?,
        };
        self.next_place = if place + 1 == self.fields.len() { 0 } else { place + 1 };
        self.fields[place].is_some().then_some(place)
    }

    fn add_field(&mut self, field: &str) -> Option<usize> {
        if !self.takes_new_fields || field.starts_with(FOREIGN_KEY_MARK) {
            return None;
        }
        self.fields.insert(field.into(), Some(Column::default()));
        Some(self.fields.len() - 1)
    }

    /// Moves the cells into their columns.
    pub fn finish(self) {
        let mut cells = Vec::new();
        for (column, StagedCells { rows, values }) in self.fields.values_mut().zip(self.cells) {
            let Some(column) = column else { continue };
            cells.clear();
            for (place, row) in rows.into_iter().enumerate() {
                cells.push((row, column.dictionary.add(values.get(place))));
            }
            // A list may repeat a value.
            cells.sort_unstable();
            cells.dedup();
            cells.iter().for_each(|&(row, code)| column.push(row, code));
        }
    }
}

impl TermSink for Staging<'_> {
    fn push(&mut self, field: &str, value: &str) {
        let Some(place) = self.place_of(field) else { return };
        if place >= self.cells.len() {
            self.cells.resize_with(place + 1, StagedCells::default);
        }
        self.cells[place].rows.push(self.row);
        self.cells[place].values.push(value);
    }

    fn clear(&mut self) {
        for StagedCells { rows, values } in &mut self.cells {
            rows.truncate(rows.partition_point(|&row| row < self.row));
            values.truncate(rows.len());
        }
    }
}
