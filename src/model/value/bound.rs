//! Bounds, as ranges of sort keys. A bound compares with the values of its own kind only.

use serde::Serialize;

use super::date::{Date, has_year_last, is_past_end_of_month};
use super::{Kind, Reading, ValueRules, plain_forms};
use crate::model::Text;

/// Follows every byte that a sort key can have where the text of its value starts.
const PAST_ALL_TEXT: u8 = u8::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Comparison {
    Gt,
    Gte,
    Lt,
    Lte,
}

/// The sort keys from `start` up to `end`, which is left out.
pub type KeyRange = std::ops::Range<Vec<u8>>;

#[derive(Clone, Debug)]
pub struct Bound {
    pub comparison: Comparison,
    pub text: Text,
    reading: Reading,
    /// Four plain digits are a number, and a year too.
    year: Option<Date>,
}

impl Bound {
    /// Refuses what is surely meant as a date but does not read as one, since it would find no date.
    pub fn new(comparison: Comparison, text: Text) -> Result<Self, &'static str> {
        let plain = plain_forms(&text);
        if has_year_last(&plain) {
            return Err("could be day first or month first; write the year first, as in 2024-03-01");
        }
        if is_past_end_of_month(&plain) {
            return Err("is past the end of its month; leave the day out to mean the whole month, as in 2024-02");
        }
        Ok(Self { comparison, reading: Reading::of(&text), year: Date::parse_year(&plain), text })
    }

    /// The same for every spelling of a number.
    pub fn canonical(&self) -> String {
        match (&self.reading, self.year) {
            (Reading::Number(number), None) => number.to_string(),
            _ => self.text.to_string(),
        }
    }

    /// The keys of the values that equal the bound, or lie in its period; nothing if it is not of this kind.
    fn own_keys(&self, kind: Kind, rules: &ValueRules) -> Option<KeyRange> {
        let mut start = vec![kind as u8];
        match (kind, &self.reading, &self.year) {
            (Kind::Date, Reading::Date(date), _) | (Kind::Date, _, Some(date)) => {
                let mut end = start.clone();
                date.start(&rules.zone).write_key(&mut start);
                date.end(&rules.zone).write_key(&mut end);
                return Some(start..end);
            }
            (Kind::Number, Reading::Number(number), _) => number.write_key(&mut start),
            (Kind::Text, Reading::Text, _) => start = rules.sort_key(&self.text),
            _ => return None,
        }
        let end = [start.as_slice(), &[PAST_ALL_TEXT]].concat();
        Some(start..end)
    }
}

impl ValueRules {
    /// The sort keys of the values that are within all the bounds: at most one range for each kind.
    pub fn key_ranges(&self, bounds: &[Bound]) -> Vec<KeyRange> {
        Kind::ALL.into_iter().filter_map(|kind| self.key_range(bounds, kind)).collect()
    }

    fn key_range(&self, bounds: &[Bound], kind: Kind) -> Option<KeyRange> {
        let mut range = vec![kind as u8]..vec![kind as u8 + 1];
        for bound in bounds {
            let own = bound.own_keys(kind, self)?;
            match bound.comparison {
                Comparison::Gt => range.start = range.start.max(own.end),
                Comparison::Gte => range.start = range.start.max(own.start),
                Comparison::Lt => range.end = range.end.min(own.start),
                Comparison::Lte => range.end = range.end.min(own.end),
            }
        }
        (!range.is_empty()).then_some(range)
    }
}
