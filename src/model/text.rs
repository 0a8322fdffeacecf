//! How names and values are spelled and ordered.

use std::borrow::Cow;
use std::cmp::Ordering;

use compact_str::ToCompactString;
use unicode_normalization::{UnicodeNormalization, is_nfc};

use super::Text;

/// Trimmed of Unicode white space and in NFC.
pub fn normalize(text: &str) -> Cow<'_, str> {
    let text = text.trim();
    // Latin and the common Han block are NFC in any sequence, which spares the table look-ups.
    let plain = |c| matches!(c, '\0'..='\u{2FF}' | '\u{4E00}'..='\u{9FFF}');
    if text.is_ascii() || text.chars().all(plain) || is_nfc(text) { text.into() } else { text.nfc().collect() }
}

/// The shortest plain decimal that reads back as `number`.
pub fn decimal(number: f64) -> Text {
    (number + 0.0).to_string().into()
}

/// The value that a JSON number stands for.
pub fn number_text(number: &serde_json::Number) -> Text {
    match number.as_f64() {
        Some(double) if number.is_f64() => decimal(double),
        _ => number.to_compact_string(),
    }
}

/// The size of a value that reads as a number.
pub fn as_number(text: &str) -> Option<f64> {
    // Beyond the decimal forms, Rust's grammar has only `inf` and `nan`, which are not finite.
    let starts_like_one = matches!(text.as_bytes().first(), Some(b'0'..=b'9' | b'+' | b'-' | b'.'));
    starts_like_one.then(|| text.parse().ok()).flatten().filter(|size: &f64| size.is_finite()).map(|size| size + 0.0)
}

/// A value in natural order: numbers by size, then the rest by code point.
#[derive(Clone, Debug)]
pub struct Natural {
    /// Infinite for text, which puts it after every number.
    size: f64,
    pub text: Text,
}

impl Natural {
    pub fn new(text: impl Into<Text>) -> Self {
        let text = text.into();
        Self { size: as_number(&text).unwrap_or(f64::INFINITY), text }
    }

    /// The place where the values that are not numbers and start with `prefix` begin.
    pub fn text_from(prefix: &str) -> Self {
        Self { size: f64::INFINITY, text: prefix.into() }
    }

    pub fn number(&self) -> Option<f64> {
        self.size.is_finite().then_some(self.size)
    }
}

impl Ord for Natural {
    fn cmp(&self, other: &Self) -> Ordering {
        self.size.total_cmp(&other.size).then_with(|| self.text.cmp(&other.text))
    }
}

impl PartialOrd for Natural {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Natural {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Natural {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_trimmed_and_composed() {
        assert_eq!(normalize("\u{3000} e\u{301}\n"), "é");
        assert_eq!(normalize("007"), "007");
    }

    #[test]
    fn numbers_are_plain_decimals() {
        let spelled = [19.0, 12.5, -0.0, 1e20, 1e-7].map(decimal);
        assert_eq!(spelled, ["19", "12.5", "0", "100000000000000000000", "0.0000001"]);
    }

    #[test]
    fn only_finite_ascii_decimals_read_as_numbers() {
        for number in ["1", "+1.", "-.5", "1e3", "007"] {
            assert!(as_number(number).is_some(), "{number}");
        }
        for text in ["", ".", "+inf", "-nan", "1e999", "0x10", "1_0", "１", "1e"] {
            assert_eq!(as_number(text), None, "{text}");
        }
    }

    #[test]
    fn natural_order_puts_numbers_first() {
        let mut values = ["b", "10", "9", "1a", "09", "-0", "+0", "A"].map(Natural::new);
        values.sort();
        assert_eq!(values.map(|value| value.text), ["+0", "-0", "09", "9", "10", "1a", "A", "b"]);
    }
}
