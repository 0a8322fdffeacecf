//! How names and values are spelled.

use std::borrow::Cow;

use compact_str::ToCompactString;
use unicode_normalization::{UnicodeNormalization, is_nfc};

use super::Text;

pub fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Such characters are their own form in every normalization, which spares most text the Unicode tables.
pub fn is_ascii_or_han(c: char) -> bool {
    matches!(c, '\0'..='\x7F' | '\u{4E00}'..='\u{9FFF}')
}

/// Trimmed of Unicode white space and in NFC.
#[inline]
pub fn normalize(text: &str) -> Cow<'_, str> {
    let text = text.trim();
    // These bytes spell Latin and the common Han blocks, which are NFC in any sequence. That spares the Unicode tables.
    let is_plain = |byte| matches!(byte, 0..=0xCB | 0xE4..=0xE9);
    if text.bytes().all(is_plain) || is_nfc(text) { text.into() } else { text.nfc().collect() }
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

/// Reads a plain decimal, as programs print them.
pub fn parse_double(text: &str) -> Option<f64> {
    // Beyond the decimal forms, Rust's grammar has only `inf` and `nan`, which are not finite.
    text.parse().ok().filter(|size: &f64| size.is_finite()).map(|size| size + 0.0)
}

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
    fn only_finite_ascii_decimals_are_doubles() {
        for number in ["1", "+1.", "-.5", "1e3", "007"] {
            assert!(parse_double(number).is_some(), "{number}");
        }
        for text in ["", ".", "+inf", "-nan", "1e999", "0x10", "1_0", "１", "1e"] {
            assert_eq!(parse_double(text), None, "{text}");
        }
    }
}
