//! A column of every type, with random values for it and the SQL for what the index must show of them.

use fastrand::Rng;

use super::mysql::quote;

pub struct Column {
    pub definition: &'static str,
    /// `?` stands for the column. The index is in Asia/Shanghai.
    shown: &'static str,
    random: fn(&mut Rng) -> String,
}

const fn column(definition: &'static str, shown: &'static str, random: fn(&mut Rng) -> String) -> Column {
    Column { definition, shown, random }
}

const TEXT: &str = "CONVERT(? USING utf8mb4)";
const AS_TEXT: &str = "CAST(? AS CHAR)";
const HEX: &str = "LOWER(HEX(?))";
const TIME: &str = "TRIM(TRAILING '.' FROM TRIM(TRAILING '0' FROM DATE_FORMAT(?, '%Y-%m-%d %H:%i:%s.%f')))";
const ZONED: &str = "DATE_FORMAT(CONVERT_TZ(?, '+00:00', '+08:00'), '%Y-%m-%d %H:%i:%s')";
const LIST: &str = "JSON_EXTRACT(IF(? = '', '[]', CONCAT('[\"', REPLACE(?, ',', '\",\"'), '\"]')), '$')";

const COMMON: &[Column] = &[
    column("TINYINT(1)", "?", |rng| rng.u8(..2).to_string()),
    column("TINYINT UNSIGNED", "?", |rng| rng.u8(..).to_string()),
    column("SMALLINT", "?", |rng| rng.i16(..).to_string()),
    column("MEDIUMINT", "?", |rng| rng.i32(-1 << 23..1 << 23).to_string()),
    column("INT(8) ZEROFILL", "? + 0", |rng| rng.u16(..).to_string()),
    column("BIGINT", "?", |rng| rng.i64(..).to_string()),
    column("BIGINT UNSIGNED", "?", |rng| rng.u64(..).to_string()),
    column("DECIMAL(12, 3)", "?", |rng| format!("{}.{}", rng.i32(-999..999), rng.u8(..100))),
    column("DECIMAL(40, 10)", AS_TEXT, |rng| format!("{}.{:09}7", rng.u64(1 << 60..), rng.u32(..1_000_000_000))),
    column("FLOAT", "? + 0e0", |rng| (f32::from(rng.i8(..)) / 8.0).to_string()),
    column("DOUBLE", "?", |rng| format!("{:e}", rng.f64() * 10f64.powi(rng.i32(-9..12)))),
    column("BIT(11)", "? + 0", |rng| rng.u16(..2048).to_string()),
    column("CHAR(80) CHARSET utf8mb4", TEXT, |rng| text(rng, "a'\\:{%😀安")),
    column("VARCHAR(300) CHARSET latin1", TEXT, |rng| text(rng, "aé€ß ")),
    column("VARCHAR(9) CHARSET gbk", TEXT, |rng| text(rng, "a安徽镕·")),
    column("TEXT CHARSET big5", TEXT, |rng| text(rng, "a臺灣許")),
    column("CHAR(9) CHARSET utf16", TEXT, |rng| text(rng, "a安😀")),
    column("BINARY(4)", HEX, |rng| format!("X'{:02x}00'", rng.u8(..))),
    column("BLOB", HEX, |rng| format!("X'{:08x}'", rng.u32(..))),
    column("ENUM('new', '已付', 'a,b')", TEXT, |rng| rng.u8(1..4).to_string()),
    column("ENUM('it''s', 'x')", TEXT, |rng| rng.u8(1..3).to_string()),
    column("SET('a', 'b', 'c', 'd', 'e', 'f', 'g', 'h', '九')", LIST, |rng| rng.u16(..512).to_string()),
    column("JSON", "JSON_EXTRACT(?, '$')", |rng| {
        format!(r#"'{{"n": {}, "tags": ["x", "{}"]}}'"#, rng.f32(), rng.u8(..3))
    }),
    column("YEAR", AS_TEXT, |rng| rng.choice([0, 1901, 2024, 2155]).unwrap().to_string()),
    column("DATE", AS_TEXT, |rng| format!("'{}-02-{}'", rng.u16(1000..9999), rng.u8(1..29))),
    column("TIME", AS_TEXT, |rng| format!("'{}:{}:07'", rng.u16(..838), rng.u8(..60))),
    column("TIME(1)", AS_TEXT, |rng| format!("'{}:10:07.{}'", rng.i16(-838..99), rng.u8(..10))),
    column("TIME(2)", AS_TEXT, |rng| format!("'{}:00:00.{}'", rng.i16(-9..9), rng.u8(..99))),
    column("TIME(6)", AS_TEXT, |rng| format!("'{}:00:07.{}'", rng.i16(-838..99), rng.u32(..999_999))),
    column("TIME(3)", AS_TEXT, |rng| format!("'{}:00:07.{}'", rng.i16(-9..99), rng.u16(..999))),
    column("DATETIME(6)", TIME, |rng| format!("'2024-02-29 {}:00:00.{}'", rng.u8(..24), rng.u16(..30))),
    column("TIMESTAMP NULL", ZONED, |rng| format!("'2024-02-29 {}:30:00'", rng.u8(..24))),
    column("POINT", HEX, |rng| format!("POINT({}, 2)", rng.u8(..))),
];

const OF_MARIADB: &[Column] = &[
    column("UUID", AS_TEXT, |rng| {
        format!("'{:08x}-0001-{}002-8003-{:010x}00'", rng.u32(..), rng.choice([1, 4]).unwrap(), rng.u32(..))
    }),
    column("INET6", AS_TEXT, |rng| format!("'2001:db8::{:x}'", rng.u16(..))),
    column("VARCHAR(900) COMPRESSED CHARSET gbk", TEXT, |rng| format!("REPEAT('安徽', {})", rng.u8(..99))),
    column("BLOB COMPRESSED", HEX, |rng| format!("REPEAT('ab', {})", rng.u8(..99))),
];

fn text(rng: &mut Rng, alphabet: &str) -> String {
    let alphabet: Vec<_> = alphabet.chars().collect();
    quote(&(0..rng.u8(..4)).map(|_| alphabet[rng.usize(..alphabet.len())]).collect::<String>())
}

/// They are named `c0`, `c1` and so on.
pub struct Columns(Vec<&'static Column>);

impl Columns {
    pub fn of(flavor: &str) -> Self {
        Self(COMMON.iter().chain(OF_MARIADB.iter().filter(|_| flavor == "mariadb")).collect())
    }

    fn list(&self, mut item: impl FnMut(String, &Column) -> String) -> String {
        let items: Vec<_> =
            self.0.iter().enumerate().map(|(place, column)| item(format!("c{place}"), column)).collect();
        items.join(", ")
    }

    pub fn definitions(&self) -> String {
        self.list(|name, column| format!("{name} {}", column.definition))
    }

    /// The SQL for a row's document.
    pub fn document(&self) -> String {
        format!("JSON_OBJECT({})", self.list(|name, column| format!("'{name}', {}", column.shown.replace('?', &name))))
    }

    pub fn random_values(&self, rng: &mut Rng) -> String {
        self.list(|_, column| if rng.u8(..4) == 0 { "NULL".into() } else { (column.random)(rng) })
    }

    pub fn random_assignment(&self, rng: &mut Rng) -> String {
        let place = rng.usize(..self.0.len());
        format!("c{place} = {}", (self.0[place].random)(rng))
    }
}
