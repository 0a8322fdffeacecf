//! Adds up the values of a field that read as numbers: for a set of rows, or for each value of another field.

use std::sync::Arc;

use super::budget::{Budget, Exceeded};
use super::column::Column;
use super::{Columns, RowSet};
use crate::model::Text;
use crate::model::value::{Amount, Total};
use crate::query::{Stats, StatsByField};

/// What adding one cell costs, in the units of [`Budget`].
const CELL_WORK: usize = 5;

/// A field that is being added up.
struct Summed<'a> {
    column: &'a Column,
    amounts: Arc<Vec<Amount>>,
}

impl Summed<'_> {
    #[inline]
    fn add(&self, code: usize, total: &mut Total) {
        total.add(self.amounts[code], || self.column.dictionary.value(code));
    }
}

impl Columns {
    pub(super) fn stats(&self, fields: &[Text], rows: &RowSet, budget: &mut Budget) -> Result<StatsByField, Exceeded> {
        let mut stats = StatsByField::new();
        for field in fields {
            let mut total = Total::default();
            if let Some(summed) = self.summed(field, budget)? {
                summed.column.for_each(rows, |_, code| summed.add(code, &mut total));
            }
            stats.insert(field.to_string(), Stats::of(&total));
        }
        Ok(stats)
    }

    /// For each of the `groups`, which are codes of `grouping`, the stats of the rows that have that value.
    pub(super) fn stats_by_group(
        &self,
        fields: &[Text],
        rows: &RowSet,
        grouping: &Column,
        groups: &[usize],
        budget: &mut Budget,
    ) -> Result<Vec<StatsByField>, Exceeded> {
        let mut stats = vec![StatsByField::new(); groups.len()];
        if fields.is_empty() {
            return Ok(stats);
        }
        let mut group_of_code = vec![None; grouping.dictionary.len()];
        for (group, &code) in groups.iter().enumerate() {
            group_of_code[code] = Some(group as u32);
        }
        for field in fields {
            let mut totals = vec![Total::default(); groups.len()];
            if let Some(summed) = self.summed(field, budget)? {
                grouping.for_each(rows, |row, code| {
                    let Some(group) = group_of_code[code] else { return };
                    summed.column.codes_of(row).for_each(|code| summed.add(code, &mut totals[group as usize]));
                });
            }
            for (stats, total) in stats.iter_mut().zip(&totals) {
                let of_field = Stats::of(total);
                budget.add_to_reply(size_of::<String>() + field.len() + of_field.bytes())?;
                stats.insert(field.to_string(), of_field);
            }
        }
        Ok(stats)
    }

    /// Nothing for a field that no row has.
    fn summed(&self, field: &str, budget: &mut Budget) -> Result<Option<Summed<'_>>, Exceeded> {
        let Some(column) = self.column(field) else { return Ok(None) };
        budget.spend(CELL_WORK * column.len())?;
        Ok(Some(Summed { column, amounts: column.dictionary.amounts(budget)? }))
    }
}
