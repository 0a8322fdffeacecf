//! The one spelling of a column's values, which `SELECT` and the binlog both arrive at.

use std::borrow::Cow;
use std::io::Read;

use compact_str::{ToCompactString, format_compact};
use flate2::read::{DeflateDecoder, ZlibDecoder};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};
use mysql::Value;

use super::column::{Column, Kind};
use super::db::{binary, identifier, string};
use crate::model::Text;
use crate::model::column_type::{uuid_digits, with_dashes};
use crate::model::document::MAX_BYTES;
use crate::model::text::{decimal, parse_double};
use crate::model::value::{spell_time, unix_seconds};

const ZERO_DATE: &str = "0000-00-00";
const UUID_BYTES: usize = 16;

/// A binlog value that only MySQL can spell.
#[derive(Debug)]
pub struct Undecodable;

impl Column {
    /// What to `SELECT` for [`Self::spell`].
    pub fn expression(&self) -> String {
        let name = identifier(&self.name);
        match self.kind {
            // MySQL prints a FLOAT with six digits only.
            Kind::Float | Kind::Double => format!("{name} + 0e0"),
            Kind::Bit => format!("{name} + 0"),
            _ => name,
        }
    }

    /// The SQL for one of this column's values; nothing if the column cannot hold it.
    pub fn literal(&self, value: &str) -> Option<String> {
        let has_only = |signs: &[u8]| value.bytes().all(|byte| byte.is_ascii_digit() || signs.contains(&byte));
        match &self.kind {
            Kind::Integer { .. } | Kind::Year => value.parse::<i128>().ok().map(|number| number.to_string()),
            Kind::Decimal => parse_double(value).filter(|_| has_only(b"-.")).map(|_| value.into()),
            Kind::Binary { .. } => hex::decode(value).ok().map(binary),
            Kind::Uuid => uuid_digits(value).map(|digits| format!("'{}'", with_dashes(&digits))),
            // An ENUM sorts by the number of its label, so it must be compared by that too.
            Kind::Enum(labels) => match labels.iter().position(|label| label == value) {
                Some(place) => Some((place + 1).to_string()),
                None => value.is_empty().then(|| "0".into()),
            },
            kind if kind.is_time() => {
                let is_real = value.parse::<DateTime>().is_ok() || value.starts_with(ZERO_DATE);
                let can_be_stored = is_real || *kind != Kind::Timestamp && is_lenient_date(value);
                (can_be_stored && has_only(b"-: .")).then(|| format!("'{value}'"))
            }
            // Comparing with text that the column's character set lacks would be an error rather than false.
            Kind::Text { charset, collation } if charset != "utf8mb4" && !value.is_ascii() => {
                Some(format!("CONVERT({} USING {charset}) COLLATE {collation}", string(value)))
            }
            _ => Some(string(value)),
        }
    }

    /// The value of a cell in the text protocol.
    pub fn spell(&self, bytes: &[u8]) -> Text {
        if matches!(self.kind, Kind::Binary { .. }) {
            return hex::encode(bytes).into();
        }
        let text = String::from_utf8_lossy(bytes);
        match self.kind {
            Kind::Integer { .. } | Kind::Decimal => without_padding(without_empty_fraction(&text)),
            Kind::Float => (parse_double(&text).unwrap_or(0.0) as f32).to_string().into(),
            Kind::Double => decimal(parse_double(&text).unwrap_or(0.0)),
            Kind::DateTime | Kind::Timestamp => without_empty_fraction(&text).into(),
            _ => text.into(),
        }
    }

    /// The value of a cell in a row event. Types come from the schema, as old servers do not log them fully.
    pub fn decode(&self, value: &Value) -> Result<Option<Text>, Undecodable> {
        Ok(Some(match (&self.kind, value) {
            (_, Value::NULL) => return Ok(None),
            (_, Value::Bytes(bytes)) => self.decode_bytes(bytes)?,
            (&Kind::Integer { bits, unsigned }, &Value::Int(raw)) => {
                let shifted = raw << (64 - bits);
                match unsigned {
                    true => (shifted.cast_unsigned() >> (64 - bits)).to_compact_string(),
                    false => (shifted >> (64 - bits)).to_compact_string(),
                }
            }
            (Kind::Float, Value::Float(number)) => (number + 0.0).to_string().into(),
            (Kind::Double, Value::Double(number)) => decimal(*number),
            (Kind::Enum(_), Value::Int(0)) => Text::default(),
            (Kind::Enum(labels), &Value::Int(number)) => labels.get(number as usize - 1).ok_or(Undecodable)?.into(),
            (Kind::Date, Value::Date(year, month, day, ..)) => format_compact!("{year:04}-{month:02}-{day:02}"),
            (Kind::DateTime, Value::Date(year, month, day, hour, minute, second, micros)) => {
                let text = format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}.{micros:06}");
                self.spell(text.as_bytes())
            }
            // The driver garbles a negative TIME(1) or TIME(2), which then shows over a million microseconds.
            (&Kind::Time(digits), &Value::Time(false, days, hours, minutes, seconds, micros @ ..1_000_000)) => {
                let hours = 24 * days + u32::from(hours);
                let text = format!("{hours:02}:{minutes:02}:{seconds:02}.{micros:06}");
                text[..text.len() - 6 + digits].trim_end_matches('.').into()
            }
            _ => return Err(Undecodable),
        }))
    }

    fn decode_bytes(&self, bytes: &[u8]) -> Result<Text, Undecodable> {
        let padded_hex = |bytes: &[u8], length: usize| format_compact!("{:0<1$}", hex::encode(bytes), 2 * length);
        Ok(match &self.kind {
            Kind::Text { .. } => self.decode_text(bytes)?.into(),
            Kind::Decimal => self.spell(bytes),
            Kind::Bit => bytes.iter().fold(0u64, |number, &byte| number << 8 | u64::from(byte)).to_compact_string(),
            &Kind::Binary { length } if self.is_compressed => padded_hex(&decompress(bytes)?, length),
            &Kind::Binary { length } => padded_hex(bytes, length),
            Kind::Uuid if bytes.len() <= UUID_BYTES => with_dashes(&padded_hex(bytes, UUID_BYTES)),
            Kind::Set(Some(labels)) => {
                let is_chosen = |place: usize| bytes.get(place / 8).is_some_and(|byte| byte >> (place % 8) & 1 == 1);
                let chosen = (0..labels.len()).filter(|&place| is_chosen(place)).map(|place| labels[place].as_str());
                chosen.collect::<Vec<_>>().join(",").into()
            }
            // The driver adds 1900 to the byte, which is 0 for no year.
            Kind::Year if bytes == b"1900" => "0000".into(),
            Kind::Year => self.spell(bytes),
            Kind::Timestamp => timestamp(&String::from_utf8_lossy(bytes)).ok_or(Undecodable)?,
            _ => return Err(Undecodable),
        })
    }

    pub fn decode_text<'a>(&self, bytes: &'a [u8]) -> Result<Cow<'a, str>, Undecodable> {
        let charset = self.charset.as_ref().ok_or(Undecodable)?;
        if self.is_compressed {
            return Ok(charset.decode(&decompress(bytes)?).ok_or(Undecodable)?.into_owned().into());
        }
        charset.decode(bytes).ok_or(Undecodable)
    }

    /// A TIMESTAMP is read in UTC, and shown in the index's zone.
    pub fn show<'a>(&self, value: &'a str, zone: &TimeZone) -> Cow<'a, str> {
        let instant = || Offset::UTC.to_timestamp(value.parse().ok()?).ok();
        match self.kind {
            Kind::Timestamp => instant().map_or(value.into(), |at| spell_time(zone.to_datetime(at)).into()),
            _ => value.into(),
        }
    }

    /// The order value: a number as it is, and a time as Unix seconds.
    pub fn score(&self, value: &str, zone: &TimeZone) -> f64 {
        let zone = match self.kind {
            Kind::Date | Kind::DateTime => zone,
            Kind::Timestamp => &TimeZone::UTC,
            _ => return parse_double(value).unwrap_or(0.0),
        };
        value.parse().map_or(0.0, |time| unix_seconds(time, zone))
    }

    /// Equal for values that a foreign key may take as equal; nothing where the collation would have to say.
    pub fn foreign_key_value(&self, value: &str) -> Option<Text> {
        let is_plain = value.bytes().all(|byte| byte.is_ascii_graphic());
        (self.kind.is_key() && is_plain).then(|| value.to_ascii_lowercase().into())
    }
}

/// Under some SQL modes, MySQL stores any month up to 12 with any day up to 31, and 0 for either.
fn is_lenient_date(value: &str) -> bool {
    let number = |digits| value.get(digits).and_then(|digits: &str| digits.parse::<u8>().ok());
    let in_january = || format!("{}01-01{}", value.get(..5)?, value.get(10..)?).parse::<DateTime>().ok();
    matches!((number(5..7), value.get(7..8), number(8..10)), (Some(..=12), Some("-"), Some(..=31)))
        && in_january().is_some()
}

/// Whether the value of a soft-delete column says that its row is deleted.
pub fn means_deleted(value: &str) -> bool {
    parse_double(value) != Some(0.0) && !value.starts_with(ZERO_DATE)
}

/// MariaDB's first byte names the method, whether there is a zlib wrapper, and how many bytes of length follow.
fn decompress(stored: &[u8]) -> Result<Vec<u8>, Undecodable> {
    const ZLIB: u8 = 8;
    const WITHOUT_WRAPPER: u8 = 8;
    let Some((&header, rest)) = stored.split_first() else { return Ok(Vec::new()) };
    let packed = rest.get(usize::from(header & 7)..).ok_or(Undecodable)?;
    let reader: Box<dyn Read> = match header >> 4 {
        0 => Box::new(rest),
        ZLIB if header & WITHOUT_WRAPPER == 0 => Box::new(ZlibDecoder::new(packed)),
        ZLIB => Box::new(DeflateDecoder::new(packed)),
        _ => return Err(Undecodable),
    };
    let mut bytes = Vec::new();
    let length = reader.take(MAX_BYTES as u64).read_to_end(&mut bytes).map_err(|_| Undecodable)?;
    if length < MAX_BYTES { Ok(bytes) } else { Err(Undecodable) }
}

fn timestamp(seconds: &str) -> Option<Text> {
    if seconds == "0" {
        return Some(format_compact!("{ZERO_DATE} 00:00:00"));
    }
    let (whole, micros) = seconds.split_once('.').unwrap_or((seconds, "0"));
    let instant = Timestamp::new(whole.parse().ok()?, 1000 * micros.parse::<i32>().ok()?).ok()?;
    Some(spell_time(Offset::UTC.to_datetime(instant)))
}

fn without_empty_fraction(text: &str) -> &str {
    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }
}

/// Undoes ZEROFILL.
fn without_padding(number: &str) -> Text {
    match number.trim_start_matches('0') {
        rest if rest.is_empty() || rest.starts_with('.') => format_compact!("0{rest}"),
        rest => rest.into(),
    }
}
