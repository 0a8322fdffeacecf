//! The second step of a query: from a set of rows to some of them, in order.
//!
//! Rows are compared by integers, their places on each key's [`Scale`]. Sort keys are written only for rows that leave
//! this module.

mod one_key;
mod scale;
mod several_keys;

use self::scale::Scale;
use super::budget::{Budget, Exceeded};
use super::dictionary::{KEY_WORK, KEY_WORK_PER_BYTE};
use super::{Columns, Matches, RowSet};
use crate::query::order::{Cursor, Key, Member, Sort, SortKey, ordered_bits};

/// Which rows of an order are wanted. They start after a cursor or after some rows, never both.
#[derive(Clone, Copy)]
pub struct Window<'a> {
    pub after: Option<&'a Cursor>,
    pub skip: usize,
    pub take: usize,
}

impl Window<'_> {
    pub fn first(take: usize) -> Self {
        Self { after: None, skip: 0, take }
    }
}

impl Columns {
    /// The window's rows, in order.
    pub fn rank(
        &self,
        matches: &Matches,
        sort: &Sort,
        mut window: Window<'_>,
        budget: &mut Budget,
    ) -> Result<Vec<usize>, Exceeded> {
        if !sort.by_relevance {
            return self.rank_by_keys(&matches.rows, sort, window, budget);
        }
        let mut ranked = Vec::new();
        let first_grade = window.after.map_or(0, |cursor| cursor.grade.into());
        for of_grade in matches.by_grade.iter().skip(first_grade) {
            let mut rows = matches.rows.clone();
            rows.intersect_with(of_grade);
            let found = self.rank_by_keys(&rows, sort, window, budget)?;
            let skip = window.skip.saturating_sub(rows.count_ones(..));
            window = Window { after: None, skip, take: window.take - found.len() };
            ranked.extend(found);
            if window.take == 0 {
                break;
            }
        }
        Ok(ranked)
    }

    fn rank_by_keys(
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
        budget.spend(count * sort.keys.len())?;
        let scales = Scale::of_keys(self, sort, budget)?;
        let ids = scale::Ids { columns: self, descending: sort.ids_descend() };
        Ok(match scales.as_slice() {
            [scale] => one_key::rank(rows, count, scale, ids, window),
            scales => several_keys::rank(rows, scales, ids, window),
        })
    }

    /// The place in a sort of a row that has this grade, as bytes.
    pub fn member(&self, row: usize, grade: u8, sort: &Sort, budget: &mut Budget) -> Result<Member, Exceeded> {
        budget.spend(KEY_WORK)?;
        let keys = if sort.is_by_id(&self.schema) {
            vec![Key::Id]
        } else {
            sort.keys.iter().map(|key| self.key_of(row, key, budget)).collect::<Result<_, _>>()?
        };
        Ok(sort.member(&Cursor { grade, keys, id: self.id(row).into() }, self.schema.ids))
    }

    fn key_of(&self, row: usize, key: &SortKey, budget: &mut Budget) -> Result<Key, Exceeded> {
        let Some(field) = &key.field else { return Ok(Key::Score(ordered_bits(self.scores[row]))) };
        let values = || self.column(field).into_iter().flat_map(|column| column.values_of(row));
        budget.spend(values().map(|value| KEY_WORK + KEY_WORK_PER_BYTE * value.len()).sum())?;
        let keys = values().map(|value| self.schema.values.sort_key(value));
        let first = if key.descending { keys.max() } else { keys.min() };
        Ok(first.map_or(Key::Blank, Key::Value))
    }

    /// Whether two rows surely have the same keys. It spares writing them.
    pub fn have_equal_keys(&self, a: usize, b: usize, sort: &Sort) -> bool {
        sort.keys.iter().all(|key| match &key.field {
            Some(field) => self.column(field).is_none_or(|column| column.codes_of(a).eq(column.codes_of(b))),
            None => self.scores[a] == self.scores[b],
        })
    }
}
