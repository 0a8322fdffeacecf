//! Counts the rows of a selection by value, for facets and dropdowns.

use std::ops::Bound;

use super::reader::{KEY_COST, ROW_COST, Reader, Source};
use super::select::Selection;
use super::view::Set;
use crate::error::Result;
use crate::model::text::Natural;
use crate::model::{HashMap, Text};
use crate::query::filter::Test;
use crate::query::{Facet, FacetValue, ValueWindow};

const VALUES_PER_READ: usize = 1024;

/// Takes a field's values in natural order, and lists those within the window.
struct Tally<'a> {
    window: &'a ValueWindow,
    facet: Facet,
}

impl<'a> Tally<'a> {
    fn new(field: &str, window: &'a ValueWindow) -> Self {
        Self { window, facet: Facet { name: field.into(), distinct: 0, values: Vec::new() } }
    }

    fn is_full(&self) -> bool {
        self.facet.values.len() == self.window.limit
    }

    fn add(&mut self, value: &str, count: u64) {
        if count > 0 && self.facet.distinct >= self.window.offset && !self.is_full() {
            self.facet.values.push(FacetValue { value: value.into(), count });
        }
        self.facet.distinct += usize::from(count > 0);
    }
}

impl Reader {
    /// One facet for each field, in the same order.
    pub async fn count(&self, selection: &Selection, fields: &[Text], window: &ValueWindow) -> Result<Vec<Facet>> {
        let mut facets = Vec::new();
        if selection.is_everything() {
            for field in fields {
                facets.push(self.count_all(field, window).await?);
            }
            return Ok(facets);
        }
        let (ids, all) = (self.ids(selection).await?, self.size(&Source::ALL).await?);
        let mut from_rows: HashMap<&str, HashMap<Text, u64>> = HashMap::default();
        for field in fields {
            let keys = KEY_COST * self.distinct(field).await?;
            let cost = ROW_COST * ids.len();
            if cost <= keys || !self.view.should_read(Set::Field(field), cost, all + keys) {
                from_rows.insert(field, HashMap::default());
            }
        }
        if !from_rows.is_empty() {
            let is_wanted = |value: &str| window.pattern.as_ref().is_none_or(|pattern| pattern.matches(value));
            self.each_row(&ids, |row| {
                for (field, value) in row.terms.iter() {
                    if let Some(counts) = from_rows.get_mut(field).filter(|_| is_wanted(value)) {
                        *counts.entry(value.into()).or_default() += 1;
                    }
                }
            })
            .await?;
        }
        for field in fields {
            let mut tally = Tally::new(field, window);
            if let Some(counts) = from_rows.get(field.as_str()) {
                let mut counts: Vec<_> =
                    counts.iter().map(|(value, count)| (Natural::new(value.clone()), *count)).collect();
                counts.sort_unstable();
                counts.iter().for_each(|(value, count)| tally.add(&value.text, *count));
            } else {
                for values in self.dictionary(field).await?.passing(&test_of(window)).await.chunks(VALUES_PER_READ) {
                    let sets = self.sets(field, values).await?;
                    values.iter().zip(sets).for_each(|(value, set)| tally.add(value, set.intersection_len(&ids)));
                }
            }
            facets.push(tally.facet);
        }
        Ok(facets)
    }

    /// Without a filter a count is a set's size, and values past the window need not be counted.
    async fn count_all(&self, field: &str, window: &ValueWindow) -> Result<Facet> {
        let mut tally = Tally::new(field, window);
        if window.pattern.is_some() {
            let dictionary = self.dictionary(field).await?;
            for values in dictionary.passing(&test_of(window)).await.chunks(VALUES_PER_READ) {
                match tally.is_full() && !dictionary.may_list_unused() {
                    true => tally.facet.distinct += values.len(),
                    false => self.add_sizes(field, values, &mut tally).await?,
                }
            }
            return Ok(tally.facet);
        }
        // With a limit of 0 only the names are wanted, which spares reading the values.
        let dictionary = if tally.is_full() { None } else { Some(self.dictionary(field).await?) };
        let mut start = Bound::Unbounded;
        while let Some(dictionary) = dictionary.as_ref().filter(|_| !tally.is_full()) {
            let values = dictionary.chunk(start.as_ref(), false, VALUES_PER_READ);
            let Some(last) = values.last().cloned() else { return Ok(tally.facet) };
            self.add_sizes(field, &values.into_iter().map(|value| value.text).collect::<Vec<_>>(), &mut tally).await?;
            start = Bound::Excluded(last);
        }
        Ok(Facet { distinct: self.options(field).await? as usize, ..tally.facet })
    }

    async fn add_sizes(&self, field: &str, values: &[Text], tally: &mut Tally<'_>) -> Result<()> {
        values.iter().zip(self.sizes(field, values).await?).for_each(|(value, count)| tally.add(value, count));
        Ok(())
    }
}

fn test_of(window: &ValueWindow) -> Test {
    window.pattern.clone().map_or(Test::Present, Test::Matches)
}
