//! What a value means: what it reads as, how it sorts, what it adds up to, and which words find it.
//!
//! Keys, options and equality go by a value's text. Ranges and order go by its **sort key**, bytes that compare as
//! the values do in natural order: the kind, the place within that kind, and then the text, to part equals.

mod bound;
mod date;
mod fold;
mod number;
mod pinyin;
#[cfg(test)]
mod tests;
mod total;
mod word;

use std::borrow::Cow;
use std::sync::Arc;

use bigdecimal::BigDecimal;
use compact_str::{ToCompactString, format_compact};
use icu_collator::preferences::CollationNumericOrdering;
use icu_collator::{CollatorBorrowed, CollatorPreferences};
use icu_locale_core::Locale;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

pub use self::bound::{Bound, Comparison, KeyRange};
use self::date::Date;
pub use self::fold::{fold, fold_into};
use self::number::Number;
pub use self::pinyin::{Sound, Spelling, write_sounds};
pub use self::total::{Amount, Total};
pub use self::word::{Grade, Word, is_letter};
use super::Text;
use super::text::is_ascii_or_han;

pub const DEFAULT_LOCALE: &str = "zh";
pub const DEFAULT_TIMEZONE: &str = "UTC";

/// What a value reads as. The kinds sort in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Number = 1,
    Date,
    Text,
}

impl Kind {
    pub(crate) const ALL: [Self; 3] = [Self::Number, Self::Date, Self::Text];

    pub(crate) fn of(value: &str) -> Self {
        Reading::of(value).kind()
    }
}

#[derive(Clone, Debug)]
enum Reading {
    Number(Number),
    Date(Date),
    Text,
}

impl Reading {
    fn of(value: &str) -> Self {
        // No number or date starts with a letter, so most text needs no closer look.
        if value.starts_with(|c: char| is_ascii_or_han(c) && c.is_alphabetic()) {
            return Self::Text;
        }
        let plain = plain_forms(value);
        if let Some(number) = Number::parse(&plain) {
            return Self::Number(number);
        }
        Date::parse(&plain).map_or(Self::Text, Self::Date)
    }

    fn kind(&self) -> Kind {
        match self {
            Self::Number(_) => Kind::Number,
            Self::Date(_) => Kind::Date,
            Self::Text => Kind::Text,
        }
    }
}

/// Nothing unless the value reads as a number.
pub fn read_number(value: &str) -> Option<BigDecimal> {
    match Reading::of(value) {
        Reading::Number(number) => Some(number.to_decimal()),
        _ => None,
    }
}

/// As MySQL prints it, but without zeros at the end of its fraction.
pub fn spell_time(time: DateTime) -> Text {
    format_compact!("{} {}", time.date(), time.time())
}

/// When the zone's clocks show this time.
pub fn unix_seconds(time: DateTime, zone: &TimeZone) -> f64 {
    Date::at(time).start(zone).unix_seconds()
}

/// Makes full-width digits, signs and brackets plain.
fn plain_forms(value: &str) -> Cow<'_, str> {
    if value.chars().all(is_ascii_or_han) { value.into() } else { value.nfkc().collect() }
}

/// An index's locale and time zone, which decide the order of its text and its dates.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "RuleNames", into = "RuleNames")]
pub struct ValueRules {
    names: RuleNames,
    collator: Arc<CollatorBorrowed<'static>>,
    zone: TimeZone,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct RuleNames {
    locale: String,
    timezone: String,
}

impl ValueRules {
    /// The error names the setting that is wrong.
    pub fn new(locale: &str, timezone: &str) -> Result<Self, String> {
        let bad_locale = || format!("has the unknown `locale` {locale:?}; give a language tag such as zh, en or de-AT");
        let bad_zone = || format!("has the unknown `timezone` {timezone:?}; give a name such as Asia/Shanghai or UTC");

        let tag = Locale::try_from_str(locale).map_err(|_| bad_locale())?;
        let mut preferences = CollatorPreferences::from(tag);
        preferences.numeric_ordering = Some(CollationNumericOrdering::True);
        let collator = CollatorBorrowed::try_new(preferences, Default::default()).map_err(|_| bad_locale())?;
        let zone = TimeZone::get(timezone).map_err(|_| bad_zone())?;
        let names = RuleNames { locale: locale.into(), timezone: timezone.into() };
        Ok(Self { names, collator: Arc::new(collator), zone })
    }

    pub fn zone(&self) -> &TimeZone {
        &self.zone
    }

    /// The value as a DATE column has it; nothing unless it names a day.
    pub fn spell_day(&self, value: &str) -> Option<Text> {
        Some(Date::parse(&plain_forms(value))?.day()?.to_compact_string())
    }

    /// The value as a DATETIME column has it; nothing unless it names a second or a part of one.
    pub fn spell_instant(&self, value: &str) -> Option<Text> {
        Date::parse(&plain_forms(value))?.clock_time(&self.zone).map(spell_time)
    }

    pub fn sort_key(&self, value: &str) -> Vec<u8> {
        let mut key = Vec::new();
        self.write_sort_key(value, &mut key);
        key
    }

    /// Appends the value's sort key. No key starts another, so more can follow it without disturbing the order.
    pub fn write_sort_key(&self, value: &str, key: &mut Vec<u8>) {
        let reading = Reading::of(value);
        key.push(reading.kind() as u8);
        match reading {
            Reading::Number(number) => number.write_key(key),
            Reading::Date(date) => date.start(&self.zone).write_key(key),
            Reading::Text => {
                let Ok(()) = self.collator.write_sort_key_to(value, key);
                key.push(0);
            }
        }
        write_code_point_key(value, key);
    }
}

/// Appends bytes that sort by code point. UTF-8 has no 0xFF, so adding one frees zero to end the text.
pub fn write_code_point_key(text: &str, key: &mut Vec<u8>) {
    key.extend(text.bytes().map(|byte| byte + 1));
    key.push(0);
}

impl Default for ValueRules {
    fn default() -> Self {
        Self::new(DEFAULT_LOCALE, DEFAULT_TIMEZONE).expect("the defaults are built in")
    }
}

impl PartialEq for ValueRules {
    fn eq(&self, other: &Self) -> bool {
        self.names == other.names
    }
}

impl TryFrom<RuleNames> for ValueRules {
    type Error = String;

    fn try_from(names: RuleNames) -> Result<Self, String> {
        Self::new(&names.locale, &names.timezone)
    }
}

impl From<ValueRules> for RuleNames {
    fn from(rules: ValueRules) -> Self {
        rules.names
    }
}

/// The part of a value that is still to be read.
#[derive(Clone, Copy)]
struct Scanner<'a> {
    rest: &'a str,
}

impl<'a> Scanner<'a> {
    /// Takes the next character if it is `wanted`.
    fn take_if(&mut self, wanted: impl Fn(char) -> bool) -> Option<char> {
        let next = self.rest.chars().next().filter(|&c| wanted(c))?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    fn take(&mut self, wanted: char) -> Option<char> {
        self.take_if(|c| c == wanted)
    }

    /// Takes the ASCII digits that come next, which may be none.
    fn digits(&mut self) -> &'a str {
        let length = self.rest.bytes().take_while(u8::is_ascii_digit).count();
        let (digits, rest) = self.rest.split_at(length);
        self.rest = rest;
        digits
    }

    /// Takes a run of digits, which must have one of these lengths.
    fn integer<T: std::str::FromStr>(&mut self, lengths: std::ops::RangeInclusive<usize>) -> Option<T> {
        let digits = self.digits();
        lengths.contains(&digits.len()).then(|| digits.parse().ok())?
    }
}
