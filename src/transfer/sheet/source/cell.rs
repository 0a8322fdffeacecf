//! The text that is stored for a cell of a workbook. It never loses the cell's value.

use bigdecimal::BigDecimal;
use chrono::{NaiveDateTime, Timelike};

use crate::model::value::read_number;

const MILLIS_PER_DAY: f64 = 86_400_000.0;

/// Trimmed, and with one kind of line break.
pub fn clean(text: &str) -> String {
    let text = text.trim();
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.into() }
}

/// What the sheet shows, if that reads back as the number. Otherwise the number itself.
pub fn number(value: f64, shown: &str, is_percentage: bool) -> String {
    // A spreadsheet keeps fifteen digits, which hides the noise of binary fractions.
    let rounded = if value.fract() == 0.0 { value } else { format!("{value:.14e}").parse().unwrap_or(value) };
    let plain = (rounded + 0.0).to_string();
    let shown = shown.trim();
    if shown.is_empty() && !is_percentage {
        return plain;
    }
    let Ok(number) = plain.parse::<BigDecimal>() else { return plain };
    let number = if is_percentage { number * BigDecimal::from(100) } else { number };
    // A round phone number would read back from `1.38E+10`, but nobody would find it so.
    if !shown.contains(['E', 'e']) && read_number(shown).is_some_and(|read| read == number) {
        return shown.into();
    }
    if is_percentage { number.normalized().to_plain_string() + "%" } else { plain }
}

/// A duration or a time of day. In natural order these go by length, also past 99 hours.
pub fn clock(days: f64) -> String {
    let millis = (days.abs() * MILLIS_PER_DAY).round() as u64;
    let sign = if days < 0.0 && millis > 0 { "-" } else { "" };
    let seconds = millis / 1000;
    let clock = format!("{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    if millis.is_multiple_of(1000) { clock } else { format!("{clock}.{:03}", millis % 1000) }
}

/// An ISO date, with its time unless that is midnight.
pub fn moment(time: NaiveDateTime) -> String {
    match (time.num_seconds_from_midnight(), time.and_utc().timestamp_subsec_millis()) {
        (0, 0) => time.date().to_string(),
        (_, 0) => time.format("%F %T").to_string(),
        _ => time.format("%F %T%.3f").to_string(),
    }
}

pub fn iso_moment(text: &str) -> String {
    text.parse().map_or_else(|_| clean(text), moment)
}

/// Reads a duration such as `PT36H00M00S`.
pub fn iso_duration(text: &str) -> String {
    let days = |duration: jiff::SignedDuration| duration.as_millis_f64() / MILLIS_PER_DAY;
    text.parse().map_or_else(|_| clean(text), |duration| clock(days(duration)))
}
