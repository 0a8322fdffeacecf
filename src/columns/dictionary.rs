//! The distinct values of a field. Their order, folded text, sounds and amounts are worked out when first needed.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::budget::{Budget, Exceeded};
use super::bytes_of;
use super::derived::{Derived, Extent};
use super::folded::FoldedValues;
use super::order::Order;
use super::strings::Strings;
use super::words::{self, CodesByGrade, Sounds};
use crate::model::pattern::Pattern;
use crate::model::value::{Amount, KeyRange, ValueRules, Word};
use crate::query::filter::Test;

/// A value's number in its dictionary.
pub type Code = u32;

/// What things cost, in the units of [`Budget`].
const LOOKUP_WORK: usize = 30;
pub const KEY_WORK: usize = 200;
pub const KEY_WORK_PER_BYTE: usize = 20;

#[derive(Clone, Default)]
pub struct Dictionary {
    values: Strings,
    /// Each code with its value's hash, so that growing the table need not read the values again.
    codes: HashTable<(Code, u32)>,
    hasher: RandomState,
    order: Derived<Order>,
    folded: FoldedValues,
    sounds: Derived<Sounds>,
    amounts: Derived<Vec<Amount>>,
}

impl Dictionary {
    pub fn len(&self) -> usize {
        self.values.len()
    }

    pub fn value(&self, code: usize) -> &str {
        self.values.get(code)
    }

    /// Returns the value's code, which is new if the value is.
    pub fn add(&mut self, value: &str) -> Code {
        let hash = self.hasher.hash_one(value) as u32;
        let is_value = |&(code, own): &(Code, u32)| own == hash && self.values.get(code as usize) == value;
        match self.codes.entry(widen(hash), is_value, |&(_, hash)| widen(hash)) {
            Entry::Occupied(entry) => entry.get().0,
            Entry::Vacant(entry) => {
                let code = self.values.len() as Code;
                entry.insert((code, hash));
                self.values.push(value);
                code
            }
        }
    }

    pub fn find(&self, value: &str) -> Option<Code> {
        let hash = self.hasher.hash_one(value) as u32;
        let (code, _) = self.codes.find(widen(hash), |&(code, _)| self.value(code as usize) == value)?;
        Some(*code)
    }

    /// The codes in natural order.
    pub fn order(&self, rules: &ValueRules, budget: &mut Budget) -> Result<Arc<Order>, Exceeded> {
        self.order.covering(self.len(), |order| {
            let new_values = self.len() - order.covered();
            budget.spend(KEY_WORK * new_values + KEY_WORK_PER_BYTE * self.values.bytes_from(order.covered()))?;
            order.extend(self.len(), |code, key| rules.write_sort_key(self.value(code), key));
            Ok(())
        })
    }

    /// The codes of the values that pass the test.
    pub fn passing(&self, test: &Test, rules: &ValueRules, budget: &mut Budget) -> Result<Vec<Code>, Exceeded> {
        match test {
            Test::AnyOf(values) => {
                budget.spend(LOOKUP_WORK * values.len())?;
                Ok(values.iter().filter_map(|value| self.find(value)).collect())
            }
            Test::Matches(pattern) => self.matching(pattern, budget),
            Test::Within(bounds) => {
                let order = self.order(rules, budget)?;
                let bound_bytes: usize = bounds.iter().map(|bound| bound.text.len()).sum();
                let searched_keys = 2 * (self.len().max(1).ilog2() as usize + 1);
                let value_bytes = searched_keys * self.values.bytes_from(0) / self.len().max(1);
                budget.spend(KEY_WORK * searched_keys + KEY_WORK_PER_BYTE * (bound_bytes + value_bytes))?;

                let ranges = rules.key_ranges(bounds);
                let places = ranges.iter().flat_map(|range| self.places_within(range, &order, rules));
                Ok(places.map(|place| order.item_at(place) as Code).collect())
            }
            Test::Present => Ok((0..self.len() as Code).collect()),
        }
    }

    fn places_within(&self, range: &KeyRange, order: &Order, rules: &ValueRules) -> Range<usize> {
        self.count_before(&range.start, order, rules)..self.count_before(&range.end, order, rules)
    }

    /// How many values have a sort key below this one.
    pub fn count_before(&self, key: &[u8], order: &Order, rules: &ValueRules) -> usize {
        let mut own_key = Vec::new();
        order.count_before(|code| {
            own_key.clear();
            rules.write_sort_key(self.value(code), &mut own_key);
            own_key.as_slice() < key
        })
    }

    pub fn matching(&self, pattern: &Pattern, budget: &mut Budget) -> Result<Vec<Code>, Exceeded> {
        self.folded.matching(&self.values, pattern, budget)
    }

    pub fn holding(&self, word: &Word, budget: &mut Budget) -> Result<CodesByGrade, Exceeded> {
        let texts = self.folded.texts(&self.values, budget)?;
        words::find(word, &texts, &self.sounds, budget)
    }

    /// By code.
    pub fn amounts(&self, budget: &mut Budget) -> Result<Arc<Vec<Amount>>, Exceeded> {
        self.amounts.covering(self.len(), |amounts| {
            budget.spend(KEY_WORK * (self.len() - amounts.len()))?;
            amounts.extend((amounts.len()..self.len()).map(|code| Amount::of(self.value(code))));
            Ok(())
        })
    }

    pub fn bytes(&self) -> usize {
        let derived = self.order.bytes() + self.folded.bytes() + self.sounds.bytes() + self.amounts.bytes();
        self.values.bytes() + self.codes.allocation_size() + derived
    }
}

impl Extent for Vec<Amount> {
    fn covered(&self) -> usize {
        self.len()
    }

    fn bytes(&self) -> usize {
        bytes_of(self)
    }
}

/// The table takes some bits from each end of a 64-bit hash.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}
