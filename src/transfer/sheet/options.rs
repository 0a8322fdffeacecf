//! The settings that settle a doubt about a file, as the command line and HTTP both spell their values.

use std::ops::RangeInclusive;

use encoding_rs::Encoding;

use super::{Dates, Decimals, ExtraRows};

#[derive(Clone, Debug, Default, clap::Args)]
pub struct SheetOptions {
    /// The workbook's sheet [default: the only one with cells]
    #[arg(long, value_name = "NAME")]
    pub sheet: Option<String>,
    /// The row that has the headers, from 1; `1-2` joins two [default: found]
    #[arg(long = "header-row", value_name = "ROW", value_parser = parse_rows)]
    pub header_rows: Option<RangeInclusive<u64>>,
    /// One character, or `tab` [default: found]
    #[arg(long, value_parser = parse_delimiter)]
    pub delimiter: Option<u8>,
    /// Of a text file, such as gbk or windows-1252 [default: utf-8]
    #[arg(long, value_parser = parse_encoding)]
    pub encoding: Option<&'static Encoding>,
    /// How to read a date such as 01/02/2024 [default: found]
    #[arg(long, value_name = "ORDER")]
    pub dates: Option<Dates>,
    /// How to read a number such as 1,234 [default: found]
    #[arg(long, value_name = "SIGN")]
    pub decimals: Option<Decimals>,
    /// What to do with totals, notes and repeated headers [default: leave out the plain ones, and stop at a doubt]
    #[arg(long, value_name = "CHOICE")]
    pub extra_rows: Option<ExtraRows>,
}

pub fn parse_rows(text: &str) -> Result<RangeInclusive<u64>, &'static str> {
    // The rows down to the header's last are held in memory.
    const LAST_ROW: u64 = 1000;
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let rows = first.parse().ok().zip(last.parse().ok()).map(|(first, last)| first..=last);
    let is_sound = |rows: &RangeInclusive<u64>| *rows.start() > 0 && !rows.is_empty() && *rows.end() <= LAST_ROW;
    rows.filter(is_sound).ok_or("give a row number from 1 to 1000, or a range such as 1-2")
}

pub fn parse_delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if !byte.is_ascii_alphanumeric() && !b"\"\r\n\0".contains(&byte) => Ok(byte),
        _ => Err("give one ASCII sign, or `tab`"),
    }
}

pub fn parse_encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or("give a name such as utf-8, gbk, big5, shift_jis or windows-1252")
}
