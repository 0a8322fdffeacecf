//! A dictionary's values in their folded form, and the search for a pattern among them.

use std::ops::Range;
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
pub const EDGE: char = '\n';
/// Fewer values than this are searched about as fast as they could be looked up.
const MANY_VALUES: usize = 10_000;

/// What things cost, in the units of [`Budget`].
const TEST_WORK: usize = 30;
const SORT_WORK: usize = 100;
const FOLD_WORK_PER_BYTE: usize = 2;
const SEARCHED_BYTES_PER_WORK: usize = 8;

#[derive(Clone, Default)]
pub struct FoldedValues {
    texts: Derived<FoldedTexts>,
    /// By their bytes, for patterns that start with a literal, as those of type-ahead do.
    order: Derived<Order>,
}

#[derive(Clone, Default)]
pub struct FoldedTexts {
    /// Each between its edges.
    strings: Strings,
    /// The [`kinds_of_bytes`] in them.
    kinds: u8,
}

const LETTERS: u8 = 1;
const DIGITS: u8 = 2;
const NOT_ASCII: u8 = 4;

impl FoldedValues {
    /// The codes of the values that fit the pattern. Only those that have its longest literal are tested.
    pub fn matching(&self, values: &Strings, pattern: &Pattern, budget: &mut Budget) -> Result<Vec<Code>, Exceeded> {
        let texts = self.texts(values, budget)?;
        let required = pattern.required();
        let needle = required.as_ref().map(needle_for).unwrap_or_default();
        let is_prefix = required.is_some_and(|required| required.is_at_start);
        let looked_up = if is_prefix { self.starting_with(&texts.strings, &needle, budget)? } else { None };
        let candidates = match looked_up {
            Some(candidates) => candidates,
            None => texts.containing(&needle, budget)?,
        };

        let mut codes = Vec::new();
        for code in candidates {
            let text = texts.get(code as usize);
            budget.spend(TEST_WORK + pattern.work_for(text))?;
            if pattern.matches(text) {
                codes.push(code);
            }
        }
        Ok(codes)
    }

    pub fn texts(&self, values: &Strings, budget: &mut Budget) -> Result<Arc<FoldedTexts>, Exceeded> {
        self.texts.covering(values.len(), |texts| {
            let first_new = texts.covered();
            budget.spend(FOLD_WORK_PER_BYTE * values.bytes_from(first_new))?;
            for code in first_new..values.len() {
                texts.strings.push_with(|text| {
                    text.push(EDGE);
                    fold_into(values.get(code), text);
                    text.push(EDGE);
                });
            }
            texts.kinds |= kinds_of_bytes(&texts.all()[texts.strings.start_of(first_new)..]);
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

impl FoldedTexts {
    pub fn get(&self, code: usize) -> &str {
        self.strings.get(code).trim_matches(EDGE)
    }

    /// One after the other, with their edges.
    pub fn all(&self) -> &str {
        self.strings.text()
    }

    pub fn is_ascii(&self) -> bool {
        self.kinds & NOT_ASCII == 0
    }

    fn containing(&self, needle: &str, budget: &mut Budget) -> Result<Vec<Code>, Exceeded> {
        let mut codes = Vec::new();
        self.search(needle, budget, |_| true, |code, _| codes.push(code))?;
        Ok(codes)
    }

    /// Searches all the texts at once. `found` is given the code of each value that has the needle at a place in
    /// [`Self::all`] which it `accepts`, and the first such place.
    pub fn search(
        &self,
        needle: &str,
        budget: &mut Budget,
        accepts: impl Fn(Range<usize>) -> bool,
        mut found: impl FnMut(Code, Range<usize>),
    ) -> Result<(), Exceeded> {
        if kinds_of_bytes(needle) & !self.kinds != 0 {
            return Ok(());
        }
        let all = self.all().as_bytes();
        budget.spend(TEST_WORK + all.len() / SEARCHED_BYTES_PER_WORK)?;
        let finder = Finder::new(needle);
        let mut code = 0;
        let mut from = 0;
        while from < all.len()
            && let Some(distance) = finder.find(&all[from..])
        {
            budget.spend(TEST_WORK)?;
            let place = from + distance..from + distance + needle.len();
            from = place.start + 1;
            if accepts(place.clone()) {
                code = self.strings.place_at(place.start, code);
                found(code as Code, place);
                from = self.strings.start_of(code + 1);
            }
        }
        Ok(())
    }
}

/// Many fields have only digits or only Chinese, and need not be searched for anything else.
fn kinds_of_bytes(text: &str) -> u8 {
    let kind = |byte: u8| {
        u8::from(byte.is_ascii_lowercase()) * LETTERS
            + u8::from(byte.is_ascii_digit()) * DIGITS
            + u8::from(!byte.is_ascii()) * NOT_ASCII
    };
    text.bytes().fold(0, |kinds, byte| kinds | kind(byte))
}

fn needle_for(required: &Required<'_>) -> String {
    let mut needle = String::new();
    needle.extend(required.is_at_start.then_some(EDGE));
    needle.push_str(required.text);
    needle.extend(required.is_at_end.then_some(EDGE));
    needle
}

impl Extent for FoldedTexts {
    fn covered(&self) -> usize {
        self.strings.len()
    }

    fn bytes(&self) -> usize {
        self.strings.bytes()
    }
}
