//! CSV and TSV.

use std::io::Read;
use std::path::Path;

use super::{Line, SheetOptions, clean};
use crate::error::{Error, Result};
use crate::model::HashMap;

const DELIMITERS: [u8; 4] = *b",;\t|";
const RECORDS_TO_JUDGE: usize = 100;
/// Read after the file. An open quote swallows it, which the parser would not report.
const END: &str = "\u{0}end";

pub fn read(
    file: &Path,
    extension: &str,
    options: &SheetOptions,
    take: &mut dyn FnMut(Line) -> Result<()>,
) -> Result<()> {
    let bytes = std::fs::read(file).map_err(Error::io(format!("cannot read {}", file.display())))?;
    let (text, encoding, is_malformed) = options.encoding.unwrap_or(encoding_rs::UTF_8).decode(&bytes);
    if let Some(at) = text.find(|c| c == '\0' || is_malformed && c == char::REPLACEMENT_CHARACTER) {
        return Err(Error::Invalid(format!(
            "line {} is not {} text; name the file's encoding, such as --encoding gbk or --encoding windows-1252",
            1 + text[..at].matches('\n').count(),
            encoding.name()
        )));
    }
    // Excel's way to name the delimiter.
    let declared = text.lines().next().and_then(|line| line.strip_prefix("sep=")).filter(|rest| rest.len() == 1);
    let delimiter = match options.delimiter.or(declared.map(|rest| rest.as_bytes()[0])) {
        Some(delimiter) => delimiter,
        None => find_delimiter(&text, extension)?,
    };

    let ending = format!("\n{END}");
    let mut records =
        reader(text.as_bytes().chain(ending.as_bytes()), delimiter).into_records().skip(declared.iter().len());
    let mut number = declared.iter().len() as u64;
    while let Some(record) = records.next().transpose().map_err(|error| Error::Invalid(error.to_string()))? {
        // The parser passes over empty lines, which a spreadsheet counts as rows.
        let start = record.position().map_or(0, |position| position.byte() as usize).min(text.len());
        number += 1 + empty_lines_at(&text, start);
        match record.iter().next_back() {
            Some(END) => break,
            Some(cell) if cell.ends_with(END) => {
                return Err(Error::Invalid(format!("a quote in row {number} is never closed")));
            }
            _ => take(Line {
                number,
                cells: record.iter().map(clean).collect(),
                share: start as f64 / text.len() as f64,
            })?,
        }
    }
    Ok(())
}

/// `at` is where the last record ended, which may be in the middle of a CRLF.
fn empty_lines_at(text: &str, at: usize) -> u64 {
    let rest = &text[at..];
    let breaks = &rest[..rest.len() - rest.trim_start_matches(['\r', '\n']).len()];
    let is_split = text[..at].ends_with('\r') && breaks.starts_with('\n');
    (breaks.len() - breaks.matches("\r\n").count() - usize::from(is_split)) as u64
}

fn reader<R: Read>(text: R, delimiter: u8) -> csv::Reader<R> {
    csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text)
}

/// The one that splits the most rows into the same number of cells.
fn find_delimiter(text: &str, extension: &str) -> Result<u8> {
    let fit = |delimiter: u8| {
        let mut rows_by_width: HashMap<usize, usize> = HashMap::default();
        let mut rows = 0;
        for record in reader(text.as_bytes(), delimiter).into_byte_records().take(RECORDS_TO_JUDGE).flatten() {
            rows += 1;
            // A stray quote is left in a cell when the delimiter is the wrong one.
            let is_clean = record
                .iter()
                .all(|cell| !cell.ends_with(b"\"") || cell.iter().filter(|&&byte| byte == b'"').count() % 2 == 0);
            *rows_by_width.entry(record.len()).or_default() += usize::from(is_clean && record.len() > 1);
        }
        let ragged: usize = rows_by_width.values().sum();
        // Within a single column, a few cells may have any of these characters.
        let is_plausible = 2 * ragged >= rows || delimiter == b',';
        (usize::from(is_plausible) * (rows_by_width.into_values().max().unwrap_or(0) + ragged), delimiter)
    };
    let usual = if matches!(extension, "tsv" | "tab") { b'\t' } else { b',' };
    let mut fits = DELIMITERS.map(fit);
    fits.sort_by_key(|&(rows, delimiter)| (std::cmp::Reverse(rows), delimiter != b'\t'));
    match fits {
        [(0, _), ..] => Ok(usual),
        [(best, first), (next, second), ..] if best == next && first != b'\t' => Err(Error::Invalid(format!(
            "the delimiter may be {:?} or {:?}; say which with --delimiter",
            char::from(first),
            char::from(second)
        ))),
        [(_, delimiter), ..] => Ok(delimiter),
    }
}
