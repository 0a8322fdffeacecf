//! A plain model of the evaluator, which tests and sorts row by row.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::words::grade;
use crate::model::Text;
use crate::model::row::Row;
use crate::model::schema::IndexSchema;
use crate::model::value::{Amount, Kind, Total, fold};
use crate::query::filter::{Clause, Condition, Filter, Test};
use crate::query::order::{Cursor, Key, Member, Sort, SortKey, ordered_bits};
use crate::query::{Facet, FacetQuery, FacetValue, Stats, StatsByField, ValueOrder};

pub struct Model {
    pub schema: Arc<IndexSchema>,
    pub rows: BTreeMap<String, Row>,
}

impl Model {
    fn passes(&self, test: &Test, value: &str) -> bool {
        let rules = &self.schema.values;
        match test {
            Test::AnyOf(values) => values.contains(value),
            Test::Matches(pattern) => pattern.matches(&fold(value)),
            Test::Within(bounds) => rules.key_ranges(bounds).iter().any(|range| range.contains(&rules.sort_key(value))),
            Test::Present => true,
        }
    }

    fn fulfils(&self, condition: &Condition, values: &[&str]) -> bool {
        match condition {
            Condition::Passes(test) => values.iter().any(|value| self.passes(test, value)),
            Condition::Not(conditions) => !conditions.iter().all(|condition| self.fulfils(condition, values)),
        }
    }

    fn meets(&self, row: &Row, clause: &Clause) -> bool {
        let meets_all = |clauses: &Vec<Clause>| clauses.iter().all(|clause| self.meets(row, clause));
        match clause {
            Clause::Field(name, condition) => self.fulfils(condition, &Vec::from_iter(row.terms.values(name))),
            Clause::Id(condition) => self.fulfils(condition, &[&row.id]),
            Clause::OrderValue(range) => range.contains(row.score),
            Clause::Any(alternatives) => alternatives.iter().any(meets_all),
            Clause::Scope(clauses) => meets_all(clauses),
        }
    }

    /// Nothing if a word is not found.
    fn grade(&self, row: &Row, filter: &Filter) -> Option<u8> {
        let Some(search) = &filter.search else { return Some(0) };
        let is_searched = |field: &str| search.fields.as_ref().is_none_or(|fields| fields.contains(field));
        let values: Vec<_> =
            row.terms.iter().filter(|(field, _)| is_searched(field)).map(|(_, value)| fold(value)).collect();
        let best = |word: &str| values.iter().filter_map(|value| grade(word, value, search.is_fuzzy)).min();
        search.words.iter().map(|word| best(&word.text)).sum()
    }

    /// The conditions on the field `but` are left out.
    pub fn matching(&self, filter: &Filter, but: Option<&str>) -> Vec<&Row> {
        let clauses = || filter.clauses.iter().filter(|clause| but.is_none() || clause.own_field() != but);
        let passes = |row: &&Row| clauses().all(|clause| self.meets(row, clause)) && self.grade(row, filter).is_some();
        self.rows.values().filter(passes).collect()
    }

    pub fn member(&self, row: &Row, filter: &Filter, sort: &Sort) -> Member {
        let key = |SortKey { field, descending }: &SortKey| match field {
            Some(field) => {
                let keys = row.terms.values(field).map(|value| self.schema.values.sort_key(value));
                if *descending { keys.max() } else { keys.min() }.map_or(Key::Blank, Key::Value)
            }
            None if sort.is_by_id(&self.schema) => Key::Id,
            None => Key::Score(ordered_bits(row.score)),
        };
        let grade = self.grade(row, filter).unwrap();
        sort.member(&Cursor { grade, keys: sort.keys.iter().map(key).collect(), id: row.id.clone() }, self.schema.ids)
    }

    pub fn stats<'a>(rows: impl Iterator<Item = &'a Row> + Clone, fields: &[Text]) -> StatsByField {
        let of_field = |field: &Text| {
            let mut total = Total::default();
            rows.clone()
                .flat_map(|row| row.terms.values(field))
                .for_each(|value| total.add(Amount::of(value), || value));
            (field.to_string(), Stats::of(&total))
        };
        fields.iter().map(of_field).collect()
    }

    pub fn facet(
        &self,
        rows: &[&Row],
        filter: &Filter,
        FacetQuery { field, values: window, stats }: &FacetQuery,
    ) -> Facet {
        let chosen: BTreeSet<_> = filter.chosen_values(field).map(Text::as_str).collect();
        let blank = rows.iter().filter(|row| row.terms.values(field).next().is_none()).count();
        let mut counts: BTreeMap<&str, u64> = BTreeMap::new();
        for value in rows.iter().flat_map(|row| row.terms.values(field)) {
            if window.pattern.as_ref().is_none_or(|pattern| pattern.matches(&fold(value))) {
                *counts.entry(value).or_default() += 1;
            }
        }
        let mut counts = Vec::from_iter(counts);
        counts.sort_by_cached_key(|(value, _)| self.schema.values.sort_key(value));

        let of_kind = |kind| counts.iter().filter(move |(value, _)| Kind::of(value) == kind);
        let total = |kind: &Kind| of_kind(*kind).map(|(_, count)| count).sum::<u64>();
        let kind = Kind::ALL.into_iter().rev().max_by_key(total).filter(|_| !counts.is_empty()).unwrap_or(Kind::Text);
        let ends: Vec<_> = of_kind(kind).filter(|_| kind != Kind::Text).map(|(value, _)| value.to_string()).collect();
        if window.order == ValueOrder::Count {
            counts.sort_by_key(|&(_, count)| Reverse(count));
        }
        let entry = |value: &str, count| {
            let having = rows.iter().copied().filter(|row| row.terms.contains((field, value)));
            FacetValue { value: value.into(), count, stats: Self::stats(having, stats) }
        };
        let is_listed = |place: usize, value: &str| {
            (window.offset..window.offset + window.limit).contains(&place)
                || window.offset == 0 && chosen.contains(value)
        };
        let listed = counts.iter().enumerate().filter(|(place, (value, _))| is_listed(*place, value));
        Facet {
            distinct: counts.len(),
            kind,
            min: ends.first().cloned(),
            max: ends.last().cloned(),
            values: listed.map(|(_, &(value, count))| entry(value, count)).collect(),
            ..Facet::without_values(field, blank as u64)
        }
    }
}
