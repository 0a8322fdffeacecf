//! A column's type, and the one spelling of its values that `SELECT` and the binlog both arrive at.

use chrono::{DateTime, NaiveDate, NaiveDateTime};
use compact_str::{ToCompactString, format_compact};
use encoding_rs::Encoding;
use mysql::Value;
use serde::Serialize;

use super::db::{Db, binary, identifier, string};
use crate::error::Result;
use crate::model::Text;
use crate::model::text::{decimal, parse_double};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Column {
    pub name: String,
    /// As MySQL describes it, such as `int unsigned`.
    pub declared: String,
    pub kind: Kind,
    pub nullable: bool,
    pub auto_increment: bool,
    pub is_generated: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Kind {
    Integer {
        bits: u32,
        unsigned: bool,
    },
    Decimal,
    Float,
    Double,
    Bit,
    Text {
        charset: String,
        collation: String,
    },
    /// The binlog leaves out the zeros at the end of a fixed-length value.
    Binary {
        length: usize,
    },
    Enum(Vec<String>),
    Json,
    Date,
    DateTime,
    Timestamp,
    /// Not decoded from the binlog: a row with one is read again.
    Other,
}

/// A binlog value that only MySQL can spell.
#[derive(Debug)]
pub struct Undecodable;

pub async fn columns_of(db: &Db, schema: &str, table: &str) -> Result<Vec<Column>> {
    let sql = format!(
        "SELECT column_name, data_type, column_type, character_set_name, character_octet_length, is_nullable, extra, \
         collation_name, ordinal_position \
         FROM information_schema.columns WHERE table_schema = {} AND table_name = {} ORDER BY ordinal_position",
        string(schema),
        string(table)
    );
    let column = |row: &super::db::TextRow| Column {
        name: row.text(0),
        kind: Kind::new(&row.text(1), &row.text(2), [3, 7].map(|cell| row.text(cell)), row.number(4) as usize),
        declared: row.text(2),
        nullable: row.text(5) == "YES",
        auto_increment: row.text(6).contains("auto_increment"),
        is_generated: row.text(6).contains(" GENERATED"),
    };
    // A generated primary key may be hidden here, yet it has its place in the binlog.
    let hidden = Column {
        name: String::new(),
        declared: String::new(),
        kind: Kind::Other,
        nullable: true,
        auto_increment: false,
        is_generated: false,
    };
    let mut columns = Vec::new();
    for row in db.select(sql).await? {
        columns.resize(row.number(8) as usize - 1, hidden.clone());
        columns.push(column(&row));
    }
    Ok(columns)
}

pub fn place_of(columns: &[Column], name: &str) -> Option<usize> {
    columns.iter().position(|column| column.name.to_lowercase() == name.to_lowercase())
}

impl Kind {
    fn new(data_type: &str, declared: &str, [charset, collation]: [String; 2], length: usize) -> Self {
        let integer = |bits| Self::Integer { bits, unsigned: declared.contains("unsigned") };
        match data_type {
            "tinyint" => integer(8),
            "smallint" => integer(16),
            "mediumint" => integer(24),
            "int" => integer(32),
            "bigint" => integer(64),
            "decimal" => Self::Decimal,
            "float" => Self::Float,
            "double" => Self::Double,
            "bit" => Self::Bit,
            "char" | "varchar" | "tinytext" | "text" | "mediumtext" | "longtext" => Self::Text { charset, collation },
            "binary" => Self::Binary { length },
            "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" => Self::Binary { length: 0 },
            // The description escapes some characters and replaces others, so such labels are not trusted.
            "enum" if !declared.contains(['\\', '?']) && !declared.contains("''") => {
                let labels = declared.trim_start_matches("enum('").trim_end_matches("')");
                Self::Enum(labels.split("','").map(Into::into).collect())
            }
            "json" => Self::Json,
            "date" => Self::Date,
            "datetime" => Self::DateTime,
            "timestamp" => Self::Timestamp,
            _ => Self::Other,
        }
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Integer { .. } | Self::Decimal | Self::Float | Self::Double | Self::Bit)
    }

    pub fn is_time(&self) -> bool {
        matches!(self, Self::Date | Self::DateTime | Self::Timestamp)
    }

    /// Whether it can hold an id or a tenant.
    pub fn is_key(&self) -> bool {
        matches!(self, Self::Integer { .. } | Self::Text { .. } | Self::Binary { .. })
    }
}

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
        match &self.kind {
            Kind::Integer { .. } => value.parse::<i128>().ok().map(|number| number.to_string()),
            Kind::Binary { .. } => hex::decode(value).ok().map(binary),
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
            (&Kind::Integer { bits, unsigned }, &Value::Int(raw)) => {
                let shifted = raw << (64 - bits);
                match unsigned {
                    true => (shifted.cast_unsigned() >> (64 - bits)).to_compact_string(),
                    false => (shifted >> (64 - bits)).to_compact_string(),
                }
            }
            (Kind::Decimal, Value::Bytes(text)) => self.spell(text),
            (Kind::Float, Value::Float(number)) => (number + 0.0).to_string().into(),
            (Kind::Double, Value::Double(number)) => decimal(*number),
            (Kind::Bit, Value::Bytes(bytes)) => {
                bytes.iter().fold(0u64, |number, &byte| number << 8 | u64::from(byte)).to_compact_string()
            }
            (Kind::Text { .. }, Value::Bytes(bytes)) => self.decode_text(bytes)?.into(),
            (&Kind::Binary { length }, Value::Bytes(bytes)) => {
                format_compact!("{:0<1$}", hex::encode(bytes), 2 * length)
            }
            (Kind::Enum(labels), &Value::Int(place)) => (place as usize)
                .checked_sub(1)
                .map_or(Some(""), |place| labels.get(place).map(String::as_str))
                .ok_or(Undecodable)?
                .into(),
            (Kind::Date, Value::Date(year, month, day, ..)) => format_compact!("{year:04}-{month:02}-{day:02}"),
            (Kind::DateTime, Value::Date(year, month, day, hour, minute, second, micros)) => {
                let text = format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}.{micros:06}");
                self.spell(text.as_bytes())
            }
            (Kind::Timestamp, Value::Bytes(seconds)) => {
                timestamp(&String::from_utf8_lossy(seconds)).ok_or(Undecodable)?
            }
            _ => return Err(Undecodable),
        }))
    }

    pub fn decode_text<'a>(&self, bytes: &'a [u8]) -> Result<std::borrow::Cow<'a, str>, Undecodable> {
        let encoding: &Encoding = match &self.kind {
            Kind::Text { charset, .. } if charset.starts_with("utf8") => encoding_rs::UTF_8,
            Kind::Text { charset, .. } if charset == "latin1" || charset == "ascii" => encoding_rs::WINDOWS_1252,
            Kind::Text { charset, .. } if bytes.is_ascii() && !charset.starts_with('u') => encoding_rs::UTF_8,
            _ => return Err(Undecodable),
        };
        encoding.decode_without_bom_handling_and_without_replacement(bytes).ok_or(Undecodable)
    }

    /// The order value: a number as it is, and a time as Unix seconds in UTC.
    pub fn score(&self, value: &str) -> f64 {
        let time = match self.kind {
            Kind::Date => value.parse::<NaiveDate>().map(NaiveDateTime::from),
            Kind::DateTime | Kind::Timestamp => NaiveDateTime::parse_from_str(value, "%F %T%.f"),
            _ => return parse_double(value).unwrap_or(0.0),
        };
        time.map_or(0.0, |time| time.and_utc().timestamp_micros() as f64 / 1e6)
    }

    /// Equal for values that a foreign key may take as equal; nothing where the collation would have to say.
    pub fn foreign_key_value(&self, value: &str) -> Option<Text> {
        let is_plain = value.bytes().all(|byte| byte.is_ascii_graphic());
        (self.kind.is_key() && is_plain).then(|| value.to_ascii_lowercase().into())
    }
}

fn timestamp(seconds: &str) -> Option<Text> {
    if seconds == "0" {
        return Some("0000-00-00 00:00:00".into());
    }
    let (whole, fraction) = seconds.split_once('.').unwrap_or((seconds, ""));
    let time = DateTime::from_timestamp(whole.parse().ok()?, 0)?.naive_utc();
    Some(without_empty_fraction(&format!("{time}.{fraction}")).into())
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
