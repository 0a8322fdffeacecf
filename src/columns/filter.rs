//! The first step of a query: from conditions to a set of rows.

use std::borrow::Cow;
use std::sync::Arc;

use super::budget::{Budget, Exceeded};
use super::column::Column;
use super::derived::Extent;
use super::dictionary::{KEY_WORK, KEY_WORK_PER_BYTE};
use super::{Columns, Matches, RowSet, RowState};
use crate::model::HashSet;
use crate::model::column_type::ColumnType;
use crate::model::row::StoredRow;
use crate::model::schema::IndexSchema;
use crate::model::value::{Bound, fold_into};
use crate::query::filter::{Clause, Condition, Filter, Test};
use crate::query::search::Search;

/// What any clause costs besides its rows, in the units of [`Budget`].
const CLAUSE_WORK: usize = 100;
const ID_WORK: usize = 50;

impl Columns {
    pub fn filter(&self, filter: &Filter, budget: &mut Budget) -> Result<Matches, Exceeded> {
        self.matching(&filter.clauses, filter.search.as_deref(), budget)
    }

    /// Those of `rows` that exist and pass the filter, by their places in that list.
    pub fn matching_among(
        rows: &[StoredRow],
        schema: Arc<IndexSchema>,
        filter: &Filter,
        budget: &mut Budget,
    ) -> Result<Matches, Exceeded> {
        let mut columns = Self::of_fields(schema, (!filter.reads_every_field()).then(|| filter.fields()));
        columns.extend(rows.iter().map(|(id, copy)| (id, RowState::of_copy(copy))));
        columns.filter(filter, budget)
    }

    pub(super) fn matching<'a>(
        &self,
        clauses: impl IntoIterator<Item = &'a Clause>,
        search: Option<&Search>,
        budget: &mut Budget,
    ) -> Result<Matches, Exceeded> {
        let mut rows = self.stored.clone();
        rows.difference_with(&self.passed_over);
        let rows = self.meeting_all(rows, clauses, budget)?;
        match search {
            Some(search) => self.search(rows, search, budget),
            None => Ok(Matches { rows, by_grade: self.by_grade.clone() }),
        }
    }

    /// Those of the rows that meet all the clauses.
    pub(super) fn meeting_all<'a>(
        &self,
        mut rows: RowSet,
        clauses: impl IntoIterator<Item = &'a Clause>,
        budget: &mut Budget,
    ) -> Result<RowSet, Exceeded> {
        for clause in clauses {
            if rows.is_clear() {
                break;
            }
            budget.spend(CLAUSE_WORK)?;
            rows = match clause {
                Clause::Field(name, condition) => {
                    meeting(&rows, condition, &mut |rows, test| self.with_value(rows, name, test, budget))?
                }
                Clause::Id(condition) => meeting(&rows, condition, &mut |rows, test| self.with_id(rows, test, budget))?,
                Clause::OrderValue(range) => {
                    budget.spend(rows.len())?;
                    keep(&rows, |row| Ok(range.contains(self.scores[row])))?
                }
                Clause::Any(alternatives) => self.meeting_any(&rows, alternatives, budget)?,
                Clause::Scope(clauses) => self.meeting_all(rows, clauses, budget)?,
            };
        }
        Ok(rows)
    }

    fn meeting_any(
        &self,
        rows: &RowSet,
        alternatives: &[Vec<Clause>],
        budget: &mut Budget,
    ) -> Result<RowSet, Exceeded> {
        let mut found = RowSet::with_capacity(rows.len());
        for clauses in alternatives {
            found.union_with(&self.meeting_all(rows.clone(), clauses, budget)?);
        }
        Ok(found)
    }

    /// Those of the rows that have a value in the field that passes the test.
    fn with_value(&self, rows: &RowSet, field: &str, test: &Test, budget: &mut Budget) -> Result<RowSet, Exceeded> {
        let Some(column) = self.column(field) else { return Ok(RowSet::with_capacity(rows.len())) };
        let column_type = self.schema.type_of(field);
        let values = match test {
            Test::AnyOf(values) if column_type != ColumnType::Text => values,
            _ => return self.passing(column, rows, test, budget),
        };
        let rules = &self.schema.values;
        budget.spend(KEY_WORK * values.len())?;
        let spellings = Test::AnyOf(values.iter().flat_map(|value| column_type.spellings(value, rules)).collect());
        let mut found = self.passing(column, rows, &spellings, budget)?;
        for period in values.iter().filter_map(|value| column_type.period(value, rules)) {
            found.union_with(&self.passing(column, rows, &Test::Within(period), budget)?);
        }
        Ok(found)
    }

    fn passing(&self, column: &Column, rows: &RowSet, test: &Test, budget: &mut Budget) -> Result<RowSet, Exceeded> {
        budget.spend(column.len() / 4)?;
        if matches!(test, Test::Present) {
            return Ok(column.filled_among(rows).into_owned());
        }
        let codes = column.dictionary.passing(test, &self.schema.values, budget)?;
        Ok(column.having_among(rows, &codes))
    }

    /// Those of the rows whose id passes the test.
    fn with_id(&self, rows: &RowSet, test: &Test, budget: &mut Budget) -> Result<RowSet, Exceeded> {
        let is_settled = self.by_id.covered() == self.ids.len();
        match test {
            Test::AnyOf(named) => {
                budget.spend(KEY_WORK * named.len())?;
                let ids: HashSet<_> = named.iter().map(|id| self.schema.id_named(id)).collect();
                if !is_settled {
                    return keep(rows, |row| budget.spend(ID_WORK).map(|()| ids.contains(self.id(row))));
                }
                let found = ids.iter().filter_map(|id| self.place_of_id(id).ok());
                // An integer id has one spelling, although `007` takes the place of `7`.
                Ok(self.at_places(rows, found.filter(|&place| ids.contains(self.id(self.by_id.item_at(place))))))
            }
            Test::Matches(pattern) => {
                let mut folded = String::new();
                keep(rows, |row| {
                    folded.clear();
                    fold_into(self.id(row), &mut folded);
                    budget.spend(ID_WORK + pattern.work_for(&folded))?;
                    Ok(pattern.matches(&folded))
                })
            }
            Test::Within(bounds) if is_settled && self.schema.ids.is_integer() => {
                Ok(self.with_integer_id_within(rows, bounds))
            }
            Test::Within(bounds) => {
                let rules = &self.schema.values;
                budget.spend(bounds.iter().map(|bound| KEY_WORK_PER_BYTE * bound.text.len()).sum())?;
                let ranges = rules.key_ranges(bounds);
                keep(rows, |row| {
                    budget.spend(KEY_WORK + KEY_WORK_PER_BYTE * self.id(row).len())?;
                    let key = rules.sort_key(self.id(row));
                    Ok(ranges.iter().any(|range| range.contains(&key)))
                })
            }
            Test::Present => Ok(rows.clone()),
        }
    }

    /// The order of integer ids is their natural order too, so it can be searched.
    fn with_integer_id_within(&self, rows: &RowSet, bounds: &[Bound]) -> RowSet {
        let rules = &self.schema.values;
        let before = |key: &[u8]| self.ids_before(|id| rules.sort_key(id).as_slice() < key);
        let ranges = rules.key_ranges(bounds);
        self.at_places(rows, ranges.iter().flat_map(|range| before(&range.start)..before(&range.end)))
    }

    /// Those of the rows whose ids have these places among all ids.
    fn at_places(&self, rows: &RowSet, places: impl Iterator<Item = usize>) -> RowSet {
        let mut found = RowSet::with_capacity(rows.len());
        found.extend(places.map(|place| self.by_id.item_at(place)));
        found.intersect_with(rows);
        found
    }
}

/// Those of the rows that meet the condition. `passing` gives those that pass one of its tests.
fn meeting(
    rows: &RowSet,
    condition: &Condition,
    passing: &mut impl FnMut(&RowSet, &Test) -> Result<RowSet, Exceeded>,
) -> Result<RowSet, Exceeded> {
    let negated = match condition {
        Condition::Passes(test) => return passing(rows, test),
        Condition::Not(negated) => negated,
    };
    let mut meeting_all = Cow::Borrowed(rows);
    for condition in negated {
        meeting_all = Cow::Owned(meeting(&meeting_all, condition, passing)?);
    }
    let mut others = rows.clone();
    others.difference_with(&meeting_all);
    Ok(others)
}

/// Tests the rows one by one.
fn keep(rows: &RowSet, mut passes: impl FnMut(usize) -> Result<bool, Exceeded>) -> Result<RowSet, Exceeded> {
    let mut kept = RowSet::with_capacity(rows.len());
    for row in rows.ones() {
        kept.set(row, passes(row)?);
    }
    Ok(kept)
}
