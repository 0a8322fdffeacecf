//! Keeps the cells of an export in a temporary file, until all the headers are known.
//!
//! The file has each row's length and then its cells. A cell is its header's number, its length, and its text.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::BUFFER_BYTES;
use crate::error::{Error, Result};
use crate::model::Text;
use crate::model::document::{FieldRules, read_copy};
use crate::model::terms::TermSink;
use crate::model::upload::MAX_COLUMNS;
use crate::model::value::ValueRules;
use crate::query::shown::FieldList;

const LIST_SEPARATOR: &str = ", ";
const ROWS_PER_REPORT: u64 = 256;

pub struct Spool {
    file: BufWriter<File>,
    rows: u64,
    cells: Cells,
}

/// Takes the cells of one row.
struct Cells {
    shown: Option<Arc<FieldList>>,
    /// In the order in which they were met.
    headers: IndexSet<Text, RandomState>,
    bytes: Vec<u8>,
}

/// The rows of a spool, under its headers in their final order.
pub struct Table<'a> {
    pub headers: Vec<Text>,
    /// By the number of the header.
    columns: Vec<usize>,
    file: BufReader<File>,
    rows: u64,
    /// Is told now and then how many rows have been written, and may end the export.
    report: &'a dyn Fn(u64) -> Result<()>,
}

impl Spool {
    pub fn new(shown: Option<Arc<FieldList>>) -> Result<Self> {
        let file = BufWriter::with_capacity(BUFFER_BYTES, tempfile::tempfile().map_err(cannot_spool)?);
        Ok(Self { file, rows: 0, cells: Cells { shown, headers: IndexSet::default(), bytes: Vec::new() } })
    }

    /// Under other rules than its index's, a document could count as too large.
    pub fn add(&mut self, document: &[u8], rules: &FieldRules) -> Result<()> {
        self.cells.clear();
        read_copy(document, rules, &mut self.cells);
        if self.cells.headers.len() > MAX_COLUMNS {
            let message = format!("the rows have over {MAX_COLUMNS} headers; name some in `fields`, or export jsonl");
            return Err(Error::TooCostly(message));
        }
        self.rows += 1;
        self.file.write_all(&(self.cells.bytes.len() as u32).to_ne_bytes()).map_err(cannot_spool)?;
        self.file.write_all(&self.cells.bytes).map_err(cannot_spool)
    }

    /// The headers go in the order of the query's `fields`, else in that of their sheet, else in natural order.
    pub fn into_table<'a>(
        self,
        sheet_order: &FieldList,
        rules: &ValueRules,
        report: &'a dyn Fn(u64) -> Result<()>,
    ) -> Result<Table<'a>> {
        let Cells { shown, headers, .. } = self.cells;
        let mut sorted = headers.clone();
        let place_in_query = |header: &str| shown.as_ref().and_then(|shown| shown.place_of(header));
        sorted.sort_by_cached_key(|header| {
            (place_in_query(header), sheet_order.sort_key(header), rules.sort_key(header))
        });
        let columns = headers.iter().filter_map(|header| sorted.get_index_of(header)).collect();

        let mut file = self.file.into_inner().map_err(|error| cannot_spool(error.into_error()))?;
        file.rewind().map_err(cannot_spool)?;
        let file = BufReader::with_capacity(BUFFER_BYTES, file);
        Ok(Table { headers: sorted.into_iter().collect(), columns, file, rows: self.rows, report })
    }
}

impl TermSink for Cells {
    fn push(&mut self, _field: &str, _value: &str) {}

    fn push_as_written(&mut self, field: &str, text: &str) {
        let number = match self.headers.get_index_of(field) {
            Some(number) => number,
            None if self.headers.len() > MAX_COLUMNS => return,
            None if self.shown.as_ref().is_some_and(|shown| shown.place_of(field).is_none()) => return,
            None => self.headers.insert_full(field.into()).0,
        };
        self.bytes.extend((number as u32).to_ne_bytes());
        self.bytes.extend((text.len() as u32).to_ne_bytes());
        self.bytes.extend(text.as_bytes());
    }

    fn clear(&mut self) {
        self.bytes.clear();
    }
}

impl Table<'_> {
    /// Calls `write` with the cells of each row, one for each header.
    pub fn for_each_row(mut self, mut write: impl FnMut(&[String]) -> Result<()>) -> Result<()> {
        let mut bytes = Vec::new();
        let mut cells = vec![String::new(); self.headers.len()];
        for row in 0..self.rows {
            if row % ROWS_PER_REPORT == 0 {
                (self.report)(row)?;
            }
            self.read_row(&mut bytes, &mut cells).map_err(cannot_spool)?;
            write(&cells)?;
        }
        (self.report)(self.rows)
    }

    fn read_row(&mut self, bytes: &mut Vec<u8>, cells: &mut [String]) -> io::Result<()> {
        bytes.resize(read_number(&mut self.file)?, 0);
        self.file.read_exact(bytes)?;
        cells.iter_mut().for_each(String::clear);
        let mut rest = bytes.as_slice();
        while !rest.is_empty() {
            let cell = &mut cells[self.columns[read_number(&mut rest)?]];
            let length = read_number(&mut rest)?;
            let text = rest.split_off(..length).ok_or(io::ErrorKind::UnexpectedEof)?;
            if !cell.is_empty() && !text.is_empty() {
                cell.push_str(LIST_SEPARATOR);
            }
            cell.push_str(simdutf8::basic::from_utf8(text).map_err(io::Error::other)?);
        }
        Ok(())
    }
}

fn read_number(source: &mut impl Read) -> io::Result<usize> {
    let mut bytes = [0; 4];
    source.read_exact(&mut bytes)?;
    Ok(u32::from_ne_bytes(bytes) as usize)
}

pub fn cannot_spool(error: io::Error) -> Error {
    Error::io("cannot use a temporary file for the export; check the folder in TMPDIR and its free space")(error)
}
