//! Turns the binlog's text into the characters that `SELECT` would give.
//!
//! `encoding_rs` follows the web's tables, and MySQL its own. They differ in a few characters of most East Asian sets,
//! such as the dot in a gb2312 name. So the server is asked once which characters both agree on.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use encoding_rs::Encoding;
use fixedbitset::FixedBitSet;

use super::db::{Db, identifier, string};
use crate::error::Result;

/// The characters past this one have no table to differ in.
const LAST_IN_TABLES: char = '\u{FFFF}';
const SEPARATOR: char = '\n';

pub struct Charset {
    encoding: Option<&'static Encoding>,
    /// By code point; nothing for a Unicode set, where all characters are.
    agreed: Option<FixedBitSet>,
}

/// By MySQL's name for it.
pub fn encoding_of(charset: &str) -> Option<&'static Encoding> {
    let label = match charset {
        "utf8mb3" | "utf8mb4" | "binary" => "utf-8",
        "ucs2" | "utf16" => "utf-16be",
        "utf16le" => "utf-16le",
        "cp932" => "sjis",
        "ujis" | "eucjpms" => "euc-jp",
        "euckr" => "euc-kr",
        "latin7" => "iso-8859-13",
        "koi8r" => "koi8-r",
        "koi8u" => "koi8-u",
        "macroman" => "macintosh",
        "tis620" => "tis-620",
        same => same,
    };
    Encoding::for_label(label.as_bytes())
}

impl Charset {
    pub async fn named(db: &Db, name: &str) -> Result<Arc<Self>> {
        if let Some(known) = db.charsets.lock().get(name) {
            return Ok(known.clone());
        }
        let charset = Arc::new(Self::load(db, name).await?);
        db.charsets.lock().insert(name.into(), charset.clone());
        Ok(charset)
    }

    async fn load(db: &Db, name: &str) -> Result<Self> {
        if name.starts_with("utf") || name == "ucs2" {
            return Ok(Self { encoding: encoding_of(name), agreed: None });
        }
        // Of a set that the library lacks, ASCII can still be read.
        let encoding = encoding_of(name).unwrap_or(encoding_rs::UTF_8);
        let characters = || ('\0'..=LAST_IN_TABLES).filter(|&c| c != SEPARATOR);
        let all: String = characters().flat_map(|c| [c, SEPARATOR]).collect();
        let converted = format!("SELECT CONVERT({} USING {}) AS text", string(&all), identifier(name));
        let row = db.select_one(format!("SELECT CAST(text AS BINARY), text FROM ({converted}) AS converted")).await?;

        let each = |cell| row.bytes(cell).unwrap_or_default().split(|&byte| byte == SEPARATOR as u8);
        let mut agreed = FixedBitSet::with_capacity(LAST_IN_TABLES as usize + 1);
        agreed.insert(SEPARATOR as usize);
        // The library may read two sequences as one character, which MySQL tells apart.
        let mut ambiguous = String::new();
        for (c, (stored, selected)) in characters().zip(each(0).zip(each(1))) {
            let text = c.to_string();
            let decoded = encoding.decode_without_bom_handling(stored).0;
            match selected == text.as_bytes() {
                true if decoded == text => agreed.insert(c as usize),
                true => ambiguous.push_str(&decoded),
                false => {}
            }
        }
        ambiguous.chars().filter(|&c| c <= LAST_IN_TABLES && !c.is_ascii()).for_each(|c| agreed.remove(c as usize));
        Ok(Self { encoding: Some(encoding), agreed: Some(agreed) })
    }

    /// Nothing where only MySQL can say.
    pub fn decode<'a>(&self, bytes: &'a [u8]) -> Option<Cow<'a, str>> {
        let text = self.encoding?.decode_without_bom_handling_and_without_replacement(bytes)?;
        let Some(agreed) = &self.agreed else { return Some(text) };
        text.chars().all(|c| c > LAST_IN_TABLES || agreed.contains(c as usize)).then_some(text)
    }
}

impl fmt::Debug for Charset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.encoding.fmt(f)
    }
}
