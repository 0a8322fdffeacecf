//! CSV and TSV, a row at a time.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{cannot_read, cell};
use crate::error::{Error, Result};
use crate::model::HashMap;
use crate::model::document::MAX_BYTES;
use crate::transfer::sheet::line::{Line, Take, some_of};
use crate::transfer::sheet::{SheetOptions, in_doubt, refused};

const DELIMITERS: [u8; 4] = *b",;\t|";
const ENCODINGS: [&str; 7] = ["gbk", "big5", "windows-1252", "shift_jis", "euc-kr", "utf-16le", "utf-8"];
const BYTES_TO_JUDGE: u64 = 1 << 20;
const RECORDS_TO_JUDGE: usize = 100;
/// Read after the file. An open quote swallows it, which the parser would not report.
const END: &[u8] = b"\0end";

pub struct Delimited {
    file: PathBuf,
    encoding: &'static Encoding,
    pub delimiter: u8,
    /// The first line only names the delimiter, which is Excel's way.
    starts_with_delimiter: bool,
    has_crlf: bool,
}

impl Delimited {
    pub fn open(file: &Path, options: &SheetOptions) -> Result<Self> {
        let encoding = options.encoding.unwrap_or(UTF_8);
        let mut start = Vec::new();
        decoded(file, encoding)?.take(BYTES_TO_JUDGE).read_to_end(&mut start).map_err(cannot_read(file))?;
        let start = String::from_utf8_lossy(&start);
        refuse_markup(&start)?;
        let declared = start.lines().next().and_then(|line| line.strip_prefix("sep=")).filter(|rest| rest.len() == 1);
        let delimiter = match options.delimiter.or(declared.map(|rest| rest.as_bytes()[0])) {
            Some(delimiter) => delimiter,
            None => find_delimiter(&start)?,
        };
        let mut outside_quotes = start.split('"').step_by(2);
        let has_crlf =
            outside_quotes.find_map(|text| text.split_once('\n')).is_some_and(|(line, _)| line.ends_with('\r'));
        Ok(Self { file: file.into(), encoding, delimiter, starts_with_delimiter: declared.is_some(), has_crlf })
    }

    /// Returns the notes for the user.
    pub fn read(&self, take: Take<'_>) -> Result<Vec<String>> {
        let line_break: &[u8] = if self.has_crlf { b"\r\n" } else { b"\n" };
        let text = decoded(&self.file, self.encoding)?.chain(line_break).chain(END).take(0);
        let mut records = reader(text, self.delimiter);
        let mut record = csv::ByteRecord::new();
        let mut breaks_in_cells = 0;
        let mut number = 0;
        let mut joined_rows = Vec::new();
        loop {
            // An open quote would otherwise bring the rest of the file into memory.
            records.get_mut().set_limit(MAX_BYTES as u64);
            records.read_byte_record(&mut record).map_err(|error| cannot_read(&self.file)(error.into()))?;
            if record.as_slice() == END {
                let note =
                    format!("a stray quote may have joined several lines in row {}", some_of(joined_rows.iter()));
                return Ok(Vec::from_iter((!joined_rows.is_empty()).then_some(note)));
            }
            if record.as_slice().ends_with(END) || records.get_ref().limit() == 0 {
                return Err(refused(format!("a quote in row {} is never closed", number + 1)));
            }
            // The parser passes over empty lines, which a spreadsheet counts as rows. It stops before the LF of a CRLF.
            let breaks = memchr::memchr_iter(b'\n', record.as_slice()).count() as u64;
            breaks_in_cells += breaks;
            let lines_read = records.position().line() - u64::from(!self.has_crlf);
            number = lines_read.saturating_sub(breaks_in_cells).max(number + 1);
            if breaks > 0 && record.iter().any(|cell| self.may_hold_other_rows(cell)) {
                joined_rows.push(number);
            }
            if number > u64::from(self.starts_with_delimiter) {
                self.line_of(number, &record)?.give_to(take)?;
            }
        }
    }

    /// Two stray quotes make one cell of all that lies between them, and the parser reports nothing.
    fn may_hold_other_rows(&self, cell: &[u8]) -> bool {
        cell.contains(&b'\n') && cell.contains(&self.delimiter) && has_an_unpaired_quote(cell)
    }

    fn line_of(&self, number: u64, record: &csv::ByteRecord) -> Result<Line> {
        let mut line = Line::new(number);
        line.typed_cells = record.len();
        line.cells.reserve(record.len());
        for (column, bytes) in record.iter().enumerate() {
            let text = std::str::from_utf8(bytes).ok().filter(|text| self.is_text(text));
            line.set(column, cell_of(text.ok_or_else(|| self.wrong_encoding(number))?))?;
        }
        Ok(line)
    }

    /// A decoder puts U+FFFD for what it cannot read. UTF-8 is not decoded, so there that is the file's own.
    fn is_text(&self, text: &str) -> bool {
        !text.contains('\0') && (self.encoding == UTF_8 || !text.contains(char::REPLACEMENT_CHARACTER))
    }

    fn wrong_encoding(&self, row: u64) -> Error {
        let name = self.encoding.name();
        let others = ENCODINGS.into_iter().filter(|other| !other.eq_ignore_ascii_case(name));
        in_doubt(format!("row {row} is not {name} text"), "encoding", others)
    }
}

/// The file as UTF-8. A byte-order mark goes before `encoding`.
fn decoded(file: &Path, encoding: &'static Encoding) -> Result<impl Read + use<>> {
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.encoding(Some(encoding).filter(|&encoding| encoding != UTF_8));
    decoder.utf8_passthru(true).bom_override(true).strip_bom(true);
    Ok(decoder.build(File::open(file).map_err(cannot_read(file))?))
}

/// `="007"` is how programs keep Excel from taking a cell for a number.
fn cell_of(text: &str) -> String {
    let quoted = text.trim().strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"'));
    cell::clean(quoted.filter(|inner| !inner.contains('"')).unwrap_or(text))
}

/// Many programs save a web page or XML under an Excel name.
fn refuse_markup(start: &str) -> Result<()> {
    let start = start.trim_start().chars().take(1000).collect::<String>().to_lowercase();
    let starts_with_any = |tags: &[&str]| tags.iter().any(|tag| start.starts_with(tag));
    let kind = if starts_with_any(&["<html", "<!doctype", "<table", "<meta", "<head", "<style", "<div", "mime-version"])
    {
        "an HTML page"
    } else if starts_with_any(&["<?xml", "<workbook"]) {
        if start.contains("<html") { "an HTML page" } else { "an XML document" }
    } else {
        return Ok(());
    };
    Err(refused(format!("it is {kind}, whatever its name says; open it in a spreadsheet, and save it as xlsx")))
}

fn has_an_unpaired_quote(cell: &[u8]) -> bool {
    memchr::memchr_iter(b'"', cell).count() % 2 == 1
}

fn reader<R: Read>(text: R, delimiter: u8) -> csv::Reader<R> {
    csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text)
}

/// The one that splits the most rows into the same number of cells.
fn find_delimiter(text: &str) -> Result<u8> {
    let fit = |delimiter: u8| {
        let mut rows_by_width: HashMap<usize, usize> = HashMap::default();
        let mut rows = 0;
        for record in reader(text.as_bytes(), delimiter).into_byte_records().take(RECORDS_TO_JUDGE).flatten() {
            rows += 1;
            // A stray quote is left in a cell when the delimiter is the wrong one.
            let is_clean = !record.iter().any(|cell| cell.ends_with(b"\"") && has_an_unpaired_quote(cell));
            *rows_by_width.entry(record.len()).or_default() += usize::from(is_clean && record.len() > 1);
        }
        let ragged: usize = rows_by_width.values().sum();
        // Within a single column, a few cells may have any of these characters.
        let is_plausible = 2 * ragged >= rows || delimiter == b',';
        (usize::from(is_plausible) * (rows_by_width.into_values().max().unwrap_or(0) + ragged), delimiter)
    };
    let mut fits = DELIMITERS.map(fit);
    fits.sort_by_key(|&(rows, delimiter)| (std::cmp::Reverse(rows), delimiter != b'\t'));
    match fits {
        [(0, _), ..] => Ok(b','),
        [(best, first), (next, second), ..] if best == next && first != b'\t' => {
            let choices = [first, second].map(char::from);
            Err(in_doubt(format!("the delimiter may be {:?} or {:?}", choices[0], choices[1]), "delimiter", choices))
        }
        [(_, delimiter), ..] => Ok(delimiter),
    }
}
