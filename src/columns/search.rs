//! The search box: which rows hold every word, and how well.

use std::collections::BTreeSet;

use super::budget::{Budget, Exceeded};
use super::column::Column;
use super::{Columns, RowSet};
use crate::model::value::{Grade, Word};
use crate::query::search::Search;

/// What finding a field costs, in the units of [`Budget`].
const FIELD_WORK: usize = 30;

/// The rows that pass a filter.
#[derive(Clone, Default)]
pub struct Matches {
    pub rows: RowSet,
    /// After a search, the rows of each sum of grades. These sets may hold other rows too.
    pub(super) by_grade: Vec<RowSet>,
}

impl Matches {
    pub fn count(&self) -> usize {
        self.rows.count_ones(..)
    }

    /// The sum of each word's best grade in the row.
    pub fn grade_of(&self, row: usize) -> u8 {
        self.by_grade.iter().position(|rows| rows.contains(row)).unwrap_or(0) as u8
    }
}

impl Columns {
    /// Those of the rows in which every word is found.
    pub(super) fn search(&self, rows: RowSet, search: &Search, budget: &mut Budget) -> Result<Matches, Exceeded> {
        budget.spend(FIELD_WORK * search.fields.as_ref().map_or(self.fields.len(), BTreeSet::len))?;
        let columns = self.searched_by(search);
        let mut matches = Matches { by_grade: vec![rows.clone()], rows };
        for word in &search.words {
            if matches.rows.is_clear() {
                break;
            }
            let holding = holding(word, &columns, &matches.rows, budget)?;
            matches = add_word(&matches, holding);
        }
        Ok(matches)
    }

    fn searched_by(&self, search: &Search) -> Vec<&Column> {
        if let Some(fields) = &search.fields {
            return fields.iter().filter_map(|field| self.column(field)).collect();
        }
        debug_assert!(self.knows_every_field());
        let of_document = self.fields.iter().filter(|(name, _)| !self.schema.fields.is_reserved(name));
        of_document.filter_map(|(_, column)| column.as_ref()).collect()
    }
}

/// For each grade, those of the rows that have a value which holds the word so.
fn holding(
    word: &Word,
    columns: &[&Column],
    rows: &RowSet,
    budget: &mut Budget,
) -> Result<[RowSet; Grade::COUNT], Exceeded> {
    let mut holding = <[RowSet; Grade::COUNT]>::default();
    for column in columns {
        for (codes, holding) in column.dictionary.holding(word, budget)?.iter().zip(&mut holding) {
            if !codes.is_empty() {
                budget.spend(column.len() / 4)?;
                holding.union_with(&column.having_among(rows, codes));
            }
        }
    }
    Ok(holding)
}

/// Keeps the rows that hold one more word, and adds its best grade to theirs.
fn add_word(matches: &Matches, holding: [RowSet; Grade::COUNT]) -> Matches {
    let mut rows = RowSet::with_capacity(matches.rows.len());
    let mut by_grade = vec![RowSet::new(); matches.by_grade.len() + Grade::COUNT - 1];
    for (grade, mut at_best) in holding.into_iter().enumerate() {
        at_best.difference_with(&rows);
        if at_best.is_clear() {
            continue;
        }
        rows.union_with(&at_best);
        for (sum, earlier) in matches.by_grade.iter().enumerate() {
            by_grade[sum + grade].union_with(&(earlier & &at_best));
        }
    }
    Matches { rows, by_grade }
}
