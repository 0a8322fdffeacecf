use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Instant;

use encoding_rs::Encoding;

use super::terminal::{Progress, print};
use super::{Target, assignment};
use crate::transfer::import::{Dates, Import, Layout, SheetOptions, import};
use crate::{Config, Result};

#[derive(clap::Args)]
pub struct Arguments {
    /// An xlsx, xls, ods, CSV or TSV file
    file: PathBuf,
    #[command(flatten)]
    target: Target,
    /// The workbook's sheet [default: the only one with cells]
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// The row that has the headers, from 1; `1-2` joins two [default: found]
    #[arg(long, value_name = "ROW", value_parser = rows)]
    header_row: Option<RangeInclusive<u64>>,
    /// One character, or `tab` [default: found]
    #[arg(long, value_parser = delimiter)]
    delimiter: Option<u8>,
    /// Of a text file, such as gbk or windows-1252 [default: utf-8]
    #[arg(long, value_parser = encoding)]
    encoding: Option<&'static Encoding>,
    /// How to read a date such as 01/02/2024 [default: found]
    #[arg(long, value_name = "ORDER")]
    dates: Option<Dates>,
    /// A value for another column of the table; can be repeated
    #[arg(long = "set", value_name = "COLUMN=VALUE", value_parser = assignment)]
    values: Vec<(String, String)>,
}

pub async fn run(config: &Config, arguments: Arguments) -> Result<()> {
    let Arguments { file, target, sheet, header_row, delimiter, encoding, dates, values } = arguments;
    let sheet = SheetOptions { sheet, header_rows: header_row, delimiter, encoding, dates };
    let request = Import { file: &file, index: target.index(config)?, tenant: &target.tenant, sheet, values };
    let (started, bar) = (Instant::now(), Progress::new("importing"));
    let progress = move |rows, share: f64| bar.show(rows, (rows as f64 / share.max(1e-6)) as u64);
    let Layout { rows, columns, header_row, notes } = import(config, request, progress).await?;

    let (columns, seconds) = (columns.len(), started.elapsed().as_secs_f32());
    let summary = format!(
        "Added {rows} row(s) of {columns} column(s) to tenant {} in {seconds:.1} s; the header is row {header_row}.",
        target.tenant
    );
    print([summary].into_iter().chain(notes.iter().map(|note| format!("Note: {note}."))))
}

fn rows(text: &str) -> Result<RangeInclusive<u64>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let rows = first.parse().ok().zip(last.parse().ok()).map(|(first, last)| first..=last);
    rows.filter(|rows| *rows.start() > 0 && !rows.is_empty()).ok_or("give a row number from 1, or a range such as 1-2")
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] => Ok(byte),
        _ => Err("give one ASCII character, or `tab`"),
    }
}

fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or("give a name such as utf-8, gbk, big5, shift_jis or windows-1252")
}
