//! The third step of a query: counting a set of rows by the values of a field, for facets and dropdowns.

use std::cmp::Reverse;

use super::budget::{Budget, Exceeded};
use super::codes::table_of;
use super::column::Column;
use super::order::Order;
use super::{Columns, Matches, RowSet};
use crate::model::value::Kind;
use crate::model::{HashSet, Text};
use crate::query::filter::{Clause, Filter};
use crate::query::{Facet, FacetQuery, FacetValue, StatsByField, ValueOrder, ValueWindow};

/// What a query asks for besides its rows.
#[derive(Default)]
pub struct Collected {
    pub facets: Vec<Facet>,
    pub stats: StatsByField,
}

/// How many rows have the value at a place in the field's order.
#[derive(Clone, Copy)]
struct Count {
    place: u32,
    rows: u32,
}

impl Columns {
    /// The rows that pass the filter, their stats, and the facets, each counted without the conditions on its own field.
    pub fn filter_and_collect(
        &self,
        filter: &Filter,
        facets: &[FacetQuery],
        stats: &[Text],
        budget: &mut Budget,
    ) -> Result<(Matches, Collected), Exceeded> {
        // What no facet leaves out is evaluated once for all of them.
        let is_faceted = |clause: &&Clause| facets.iter().any(|facet| clause.own_field() == Some(&facet.field));
        let (faceted, shared): (Vec<_>, Vec<_>) = filter.clauses.iter().partition(is_faceted);
        let mut matches = self.matching(shared, filter.search.as_deref(), budget)?;
        let mut collected = Collected::default();
        let shared_rows = (!faceted.is_empty()).then(|| matches.rows.clone());
        matches.rows = self.meeting_all(matches.rows, faceted.iter().copied(), budget)?;

        for FacetQuery { field, values, stats } in facets {
            let others: Vec<_> = faceted.iter().copied().filter(|clause| clause.own_field() != Some(field)).collect();
            let rows = match &shared_rows {
                Some(rows) if others.len() < faceted.len() => &self.meeting_all(rows.clone(), others, budget)?,
                _ => &matches.rows,
            };
            collected.facets.push(self.facet(field, rows, filter, values, stats, budget)?);
        }
        collected.stats = self.stats(stats, &matches.rows, budget)?;
        Ok((matches, collected))
    }

    /// The one field, or else each field in which one of the rows has a value, in natural order. They pass the filter.
    pub fn options(
        &self,
        rows: &RowSet,
        filter: &Filter,
        field: Option<&str>,
        window: &ValueWindow,
        budget: &mut Budget,
    ) -> Result<Vec<Facet>, Exceeded> {
        if let Some(field) = field {
            return Ok(vec![self.facet(field, rows, filter, window, &[], budget)?]);
        }
        let mut facets = Vec::new();
        for field in self.fields.keys() {
            let facet = self.facet(field, rows, filter, window, &[], budget)?;
            if facet.distinct > 0 {
                facets.push(facet);
            }
        }
        facets.sort_by_cached_key(|facet| self.schema.values.sort_key(&facet.name));
        Ok(facets)
    }

    /// The uploads that the rows are of; none if they are too many to be worth asking about one by one.
    pub fn uploads_of(&self, rows: &RowSet) -> Vec<Text> {
        const MAX_UPLOADS: usize = 1000;
        let Some(column) = self.schema.upload_field.as_deref().and_then(|field| self.column(field)) else {
            return Vec::new();
        };
        let mut codes = RowSet::with_capacity(column.dictionary.len());
        column.for_each(rows, |_, code| codes.insert(code));
        let are_few = codes.count_ones(..) <= MAX_UPLOADS;
        codes.ones().filter(|_| are_few).map(|code| column.dictionary.value(code).into()).collect()
    }

    fn facet(
        &self,
        field: &str,
        rows: &RowSet,
        filter: &Filter,
        window: &ValueWindow,
        summed_fields: &[Text],
        budget: &mut Budget,
    ) -> Result<Facet, Exceeded> {
        budget.spend(rows.len())?;
        let row_count = rows.count_ones(..);
        let Some(column) = self.column(field) else { return Ok(Facet::without_values(field, row_count as u64)) };
        let filled = column.filled_among(rows).count_ones(..);
        let mut facet = Facet::without_values(field, (row_count - filled) as u64);
        if filled == 0 {
            return Ok(facet);
        }

        let dictionary = &column.dictionary;
        let order = dictionary.order(&self.schema.values, budget)?;
        let mut counts = count(column, &order, rows, filled);
        if let Some(pattern) = &window.pattern {
            let is_match = table_of(&dictionary.matching(pattern, budget)?, dictionary.len());
            counts.retain(|count| is_match[order.item_at(count.place as usize)]);
        }
        let value_of = |count: &Count| dictionary.value(order.item_at(count.place as usize));
        facet.distinct = counts.len();

        let (kind, of_kind) = commonest_kind(&counts, value_of);
        facet.kind = kind;
        if kind != Kind::Text {
            facet.min = of_kind.first().map(|count| value_of(count).into());
            facet.max = of_kind.last().map(|count| value_of(count).into());
        }

        if window.order == ValueOrder::Count {
            counts.sort_by_key(|count| Reverse(count.rows));
        }
        let spellings = |value: &Text| self.schema.type_of(field).spellings(value, &self.schema.values);
        let chosen = filter.chosen_values(field).flat_map(spellings).filter_map(|value| dictionary.find(&value));
        let listed = listed(&counts, window, chosen.map(|code| order.place_of(code as usize) as u32).collect());
        let codes: Vec<_> = listed.iter().map(|count| order.item_at(count.place as usize)).collect();
        for (count, stats) in listed.iter().zip(self.stats_by_group(summed_fields, rows, column, &codes, budget)?) {
            budget.add_to_reply(size_of::<FacetValue>() + value_of(count).len())?;
            facet.values.push(FacetValue { value: value_of(count).into(), count: count.rows.into(), stats });
        }
        Ok(facet)
    }
}

/// The values that the rows have, in order. `filled` of the rows have any.
fn count(column: &Column, order: &Order, rows: &RowSet, filled: usize) -> Vec<Count> {
    // Sorting the values of a few rows costs less than walking a long dictionary.
    if 16 * filled < order.len() {
        let mut places = Vec::with_capacity(filled);
        column.for_each(rows, |_, code| places.push(order.place_of(code) as u32));
        places.sort_unstable();
        return places.chunk_by(u32::eq).map(|run| Count { place: run[0], rows: run.len() as u32 }).collect();
    }
    let mut by_code = vec![0; order.len()];
    column.for_each(rows, |_, code| by_code[code] += 1);
    let counts = (0..order.len()).map(|place| Count { place: place as u32, rows: by_code[order.item_at(place)] });
    counts.filter(|count| count.rows > 0).collect()
}

/// The kind that most of the counted values have, the earlier on a tie, and the counts of that kind.
fn commonest_kind<'a, 'b>(counts: &'a [Count], value_of: impl Fn(&Count) -> &'b str) -> (Kind, &'a [Count]) {
    let mut commonest = (Kind::Text, &counts[..0]);
    let mut most = 0;
    let mut rest = counts;
    for kind in Kind::ALL {
        let (of_kind, later) = rest.split_at(rest.partition_point(|count| Kind::of(value_of(count)) == kind));
        let total: u64 = of_kind.iter().map(|count| u64::from(count.rows)).sum();
        if total > most {
            most = total;
            commonest = (kind, of_kind);
        }
        rest = later;
    }
    commonest
}

/// The counts within the window. The first window also lists the chosen values that lie past it.
fn listed(counts: &[Count], window: &ValueWindow, chosen_places: HashSet<u32>) -> Vec<Count> {
    let from_offset = &counts[window.offset.min(counts.len())..];
    let (within, past) = from_offset.split_at(window.limit.min(from_offset.len()));
    let mut listed = within.to_vec();
    if window.offset == 0 {
        listed.extend(past.iter().filter(|count| chosen_places.contains(&count.place)).take(chosen_places.len()));
    }
    listed
}
