//! Numbers as people write them in a sheet, kept exactly.

use std::fmt;

use bigdecimal::BigDecimal;

use super::Scanner;
use crate::model::Text;

/// A longer one reads as text, so that `1e999999999` is never written out.
const MAX_DIGITS: i64 = 400;

/// The number `0.digits × 10^exponent`.
#[derive(Clone, Debug, PartialEq)]
pub struct Number {
    is_negative: bool,
    /// Without zeros at either end, and so empty for zero.
    digits: Text,
    exponent: i16,
}

impl Number {
    /// Reads text whose full-width forms have been made plain.
    pub fn parse(text: &str) -> Option<Self> {
        let mut scanner = Scanner { rest: text };
        let sign = read_sign_and_currency(&mut scanner);
        let (whole, is_grouped) = read_whole_part(&mut scanner)?;
        let fraction = if scanner.take('.').is_some() { scanner.digits() } else { "" };
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }
        let exponent = if is_grouped { 0 } else { read_exponent(&mut scanner)? };
        let scale = read_unit(&mut scanner);
        if sign == Some('(') {
            scanner.take(')')?;
        }
        if !scanner.rest.is_empty() {
            return None;
        }
        let point = whole.len() as i64 + exponent + scale;
        Self::new(matches!(sign, Some('-' | '(')), &(whole + fraction), point)
    }

    /// `point` is how many of the digits stand before the decimal point.
    fn new(is_negative: bool, digits: &str, point: i64) -> Option<Self> {
        let significant = digits.trim_start_matches('0');
        let exponent = point - (digits.len() - significant.len()) as i64;
        let significant = significant.trim_end_matches('0');
        if significant.is_empty() {
            return Some(Self { is_negative: false, digits: Text::default(), exponent: 0 });
        }
        let written_out = exponent.max(1) + (significant.len() as i64 - exponent).max(0);
        (written_out <= MAX_DIGITS).then(|| Self { is_negative, digits: significant.into(), exponent: exponent as i16 })
    }

    /// The number times `10^decimals`, if that is a whole number of at most 37 digits.
    pub fn in_units(&self, decimals: u32) -> Option<i128> {
        if self.digits.is_empty() {
            return Some(0);
        }
        let length =
            u32::try_from(i64::from(self.exponent) + i64::from(decimals)).ok().filter(|&length| length <= 37)?;
        let zeros = length.checked_sub(self.digits.len() as u32)?;
        let size = self.digits.parse::<i128>().ok()? * 10_i128.pow(zeros);
        Some(if self.is_negative { -size } else { size })
    }

    pub fn to_decimal(&self) -> BigDecimal {
        let digits = self.digits.parse().unwrap_or_default();
        let size = BigDecimal::new(digits, self.digits.len() as i64 - i64::from(self.exponent));
        if self.is_negative { -size } else { size }
    }

    /// Appends bytes that sort by size.
    pub fn write_key(&self, key: &mut Vec<u8>) {
        const NEGATIVE: u8 = 1;
        const ZERO: u8 = 2;
        const POSITIVE: u8 = 3;
        if self.digits.is_empty() {
            return key.push(ZERO);
        }
        key.push(if self.is_negative { NEGATIVE } else { POSITIVE });
        let start = key.len();
        key.extend((self.exponent.cast_unsigned() ^ (1 << 15)).to_be_bytes());
        key.extend(self.digits.bytes());
        key.push(0);
        if self.is_negative {
            key[start..].iter_mut().for_each(|byte| *byte = !*byte);
        }
    }
}

/// The same for every spelling of the number.
impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.is_negative { "-" } else { "" };
        write!(f, "{sign}0.{}e{}", self.digits, self.exponent)
    }
}

/// Returns `-`, `+` or `(`, which may stand on either side of a currency sign.
fn read_sign_and_currency(scanner: &mut Scanner<'_>) -> Option<char> {
    let is_sign = |c| matches!(c, '-' | '+' | '(');
    let before = read_part(scanner, is_sign);
    read_part(scanner, is_currency_sign);
    before.or_else(|| read_part(scanner, is_sign))
}

/// Takes a character and the single space that may follow it.
fn read_part(scanner: &mut Scanner<'_>, wanted: impl Fn(char) -> bool) -> Option<char> {
    let part = scanner.take_if(wanted)?;
    scanner.take(' ');
    Some(part)
}

fn is_currency_sign(c: char) -> bool {
    matches!(c, '$' | '¢'..='¥' | '֏' | '؋' | '৳' | '฿' | '៛' | '\u{20A0}'..='\u{20C1}')
}

/// Returns the digits before the point, and whether commas parted them into groups of three.
fn read_whole_part(scanner: &mut Scanner<'_>) -> Option<(Text, bool)> {
    let mut whole = Text::from(scanner.digits());
    let is_grouped = (1..=3).contains(&whole.len()) && scanner.rest.starts_with(',');
    while is_grouped && scanner.take(',').is_some() {
        let group = scanner.digits();
        if group.len() != 3 {
            return None;
        }
        whole.push_str(group);
    }
    Some((whole, is_grouped))
}

fn read_exponent(scanner: &mut Scanner<'_>) -> Option<i64> {
    if scanner.take_if(|c| matches!(c, 'e' | 'E')).is_none() {
        return Some(0);
    }
    let sign = scanner.take_if(|c| matches!(c, '-' | '+'));
    let size: i64 = scanner.integer(1..=9)?;
    Some(if sign == Some('-') { -size } else { size })
}

/// Returns the power of ten that the ending stands for.
fn read_unit(scanner: &mut Scanner<'_>) -> i64 {
    const UNITS: [(&str, i64); 6] = [("万元", 4), ("亿元", 8), ("万", 4), ("亿", 8), ("元", 0), ("%", 0)];
    scanner.take(' ');
    for (unit, scale) in UNITS {
        if let Some(rest) = scanner.rest.strip_prefix(unit) {
            scanner.rest = rest;
            scanner.take(' ');
            return scale;
        }
    }
    0
}
