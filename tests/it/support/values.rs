//! What the values of [`super::sheets`] read as, for the model. It shares no code with the product.

use std::cmp::Ordering;
use std::sync::LazyLock;

use chrono::{NaiveDate, NaiveDateTime, TimeDelta};
use icu_collator::CollatorBorrowed;
use icu_locale_core::Locale;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

pub const KINDS: [&str; 3] = ["number", "date", "text"];

static COLLATOR: LazyLock<CollatorBorrowed<'static>> = LazyLock::new(|| {
    CollatorBorrowed::try_new(Locale::try_from_str("zh-u-kn").unwrap().into(), Default::default()).unwrap()
});

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Reading {
    Number(f64),
    Date(NaiveDateTime),
    Text,
}

fn read(value: &str) -> Reading {
    if let Some(size) = value.replace(['¥', ','], "").parse().ok().filter(|size: &f64| size.is_finite()) {
        return Reading::Number(size);
    }
    let dashed = value.replace('/', "-");
    let day = || NaiveDate::parse_from_str(&dashed, "%Y-%m-%d").map(NaiveDateTime::from);
    NaiveDateTime::parse_from_str(&dashed, "%Y-%m-%d %H:%M").or_else(|_| day()).map_or(Reading::Text, Reading::Date)
}

pub fn kind(value: &str) -> &'static str {
    match read(value) {
        Reading::Number(_) => "number",
        Reading::Date(_) => "date",
        Reading::Text => "text",
    }
}

pub fn number(value: &str) -> Option<f64> {
    if let Reading::Number(size) = read(value) { Some(size) } else { None }
}

pub fn natural(a: &str, b: &str) -> Ordering {
    let by_reading = match (read(a), read(b)) {
        (Reading::Text, Reading::Text) => COLLATOR.compare(a, b),
        (a, b) => a.partial_cmp(&b).unwrap(),
    };
    by_reading.then(a.cmp(b))
}

/// Nothing if the two are of different kinds. A date bound names a day.
pub fn compare_with_bound(value: &str, bound: &str) -> Option<Ordering> {
    match (read(value), read(bound)) {
        (Reading::Number(size), Reading::Number(limit)) => size.partial_cmp(&limit),
        (Reading::Date(at), Reading::Date(day)) if (day..day + TimeDelta::days(1)).contains(&at) => {
            Some(Ordering::Equal)
        }
        (Reading::Date(at), Reading::Date(day)) => Some(at.cmp(&day)),
        (Reading::Text, Reading::Text) => Some(natural(value, bound)),
        _ => None,
    }
}

pub fn fold(text: &str) -> String {
    text.nfkd().filter(|&c| !is_combining_mark(c)).collect::<String>().to_lowercase()
}
