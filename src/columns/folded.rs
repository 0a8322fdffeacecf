//! A dictionary's values in their folded form, and the search for a pattern among them.

use std::sync::Arc;

use memchr::memmem::Finder;

use super::budget::{Budget, Exceeded};
use super::derived::{Derived, Extent};
use super::dictionary::Code;
use super::order::Order;
use super::strings::Strings;
use crate::model::pattern::{Pattern, Required};
use crate::model::value::fold_into;

/// Stands on both sides of each folded value, so that one search can ask for a start or an end. Folding never gives it.
const EDGE: char = '\n';
/// Fewer values than this are searched about as fast as they could be looked up.
const MANY_VALUES: usize = 10_000;

/// What things cost, in the units of [`Budget`].
const TEST_WORK: usize = 30;
const SORT_WORK: usize = 100;
const FOLD_WORK_PER_BYTE: usize = 2;
const SEARCHED_BYTES_PER_WORK: usize = 8;

#[derive(Clone, Default)]
pub struct FoldedValues {
    texts: Derived<Strings>,
    /// By their bytes, for patterns that start with a literal, as those of type-ahead do.
    order: Derived<Order>,
}

impl FoldedValues {
    /// The codes of the values that fit the pattern. Only those that have its longest literal are tested.
    pub fn matching(&self, values: &Strings, pattern: &Pattern, budget: &mut Budget) -> Result<Vec<Code>, Exceeded> {
        let texts = self.texts(values, budget)?;
        let required = pattern.required();
        let needle = required.as_ref().map(needle_for).unwrap_or_default();
        let is_prefix = required.is_some_and(|required| required.is_at_start);
        let looked_up = if is_prefix { self.starting_with(&texts, &needle, budget)? } else { None };
        let candidates = match looked_up {
            Some(candidates) => candidates,
            None => containing(&texts, &needle, budget)?,
        };

        let mut codes = Vec::new();
        for code in candidates {
            let text = texts.get(code as usize).trim_matches(EDGE);
            budget.spend(TEST_WORK + pattern.work_for(text))?;
            if pattern.matches(text) {
                codes.push(code);
            }
        }
        Ok(codes)
    }

    fn texts(&self, values: &Strings, budget: &mut Budget) -> Result<Arc<Strings>, Exceeded> {
        self.texts.covering(values.len(), |texts| {
            budget.spend(FOLD_WORK_PER_BYTE * values.bytes_from(texts.len()))?;
            for code in texts.len()..values.len() {
                texts.push_with(|text| {
                    text.push(EDGE);
                    fold_into(values.get(code), text);
                    text.push(EDGE);
                });
            }
            Ok(())
        })
    }

    /// Nothing if a search does better: the values are few, or so many have the prefix that reading them in turn pays.
    fn starting_with(&self, texts: &Strings, prefix: &str, budget: &mut Budget) -> Result<Option<Vec<Code>>, Exceeded> {
        if texts.len() < MANY_VALUES {
            return Ok(None);
        }
        let order = self.order.covering(texts.len(), |order| {
            budget.spend(SORT_WORK * (texts.len() - order.covered()))?;
            order.extend(texts.len(), |code, key| {
                // Values may fold alike, and each must keep its place.
                key.extend(texts.get(code).as_bytes());
                key.extend(code.to_be_bytes());
            });
            Ok(())
        })?;
        let start = order.count_before(|code| texts.get(code) < prefix);
        let end = order.count_before(|code| texts.get(code) < prefix || texts.get(code).starts_with(prefix));
        let are_few = 16 * (end - start) < texts.len();
        Ok(are_few.then(|| (start..end).map(|place| order.item_at(place) as Code).collect()))
    }

    pub fn bytes(&self) -> usize {
        self.texts.bytes() + self.order.bytes()
    }
}

/// Searches all the texts at once.
fn containing(texts: &Strings, needle: &str, budget: &mut Budget) -> Result<Vec<Code>, Exceeded> {
    let all = texts.text().as_bytes();
    budget.spend(TEST_WORK + all.len() / SEARCHED_BYTES_PER_WORK)?;
    let finder = Finder::new(needle);
    let mut codes = Vec::new();
    let mut next = 0;
    while next < texts.len() {
        let start = texts.start_of(next);
        let Some(found) = finder.find(&all[start..]) else { break };
        let code = texts.place_at(start + found, next);
        codes.push(code as Code);
        next = code + 1;
    }
    Ok(codes)
}

fn needle_for(required: &Required<'_>) -> String {
    let mut needle = String::new();
    needle.extend(required.is_at_start.then_some(EDGE));
    needle.push_str(required.text);
    needle.extend(required.is_at_end.then_some(EDGE));
    needle
}

impl Extent for Strings {
    fn covered(&self) -> usize {
        self.len()
    }

    fn bytes(&self) -> usize {
        self.bytes()
    }
}
