//! Reads a spreadsheet file as JSON documents, one a row.

mod dates;
mod delimited;
mod header;
mod workbook;

use std::ops::RangeInclusive;
use std::path::Path;

use encoding_rs::Encoding;

pub use self::dates::Dates;
use self::dates::Evidence;
use self::header::Header;
use crate::error::{Error, Result};

const MAX_FILE_BYTES: u64 = 2 << 30;
/// A file whose first rows have no dates to respell is read only once.
const ROWS_TO_FIND_DATES: u64 = 1000;
const MAX_COLUMNS: usize = 16_384;

#[derive(Clone, Debug, Default)]
pub struct SheetOptions {
    pub sheet: Option<String>,
    /// Counted from 1.
    pub header_rows: Option<RangeInclusive<u64>>,
    pub delimiter: Option<u8>,
    pub encoding: Option<&'static Encoding>,
    pub dates: Option<Dates>,
}

/// How a file was read.
#[derive(Debug, Default)]
pub struct Layout {
    pub rows: u64,
    pub columns: Vec<String>,
    pub header_row: u64,
    /// What the user may not have expected.
    pub notes: Vec<String>,
}

pub struct Reading {
    pub document: String,
    /// How much of the file has been read, from 0 to 1.
    pub share: f64,
}

/// One row that is not empty.
#[derive(Debug)]
struct Line {
    number: u64,
    cells: Vec<String>,
    share: f64,
}

type Emit<'a> = &'a mut dyn FnMut(&mut Header, Line) -> Result<()>;

pub fn read(file: &Path, options: &SheetOptions, emit: &mut dyn FnMut(Reading) -> Result<()>) -> Result<Layout> {
    let name = file.display();
    if std::fs::metadata(file).map_err(Error::io(format!("cannot read {name}")))?.len() > MAX_FILE_BYTES {
        return Err(Error::Invalid(format!("{name} is larger than 2 GiB; split it")));
    }
    let layout = dates_by_column(file, options).and_then(|dates| {
        let mut layout = each_line(file, options, &mut |header, mut line| {
            for (cell, dates) in line.cells.iter_mut().zip(&dates) {
                *cell = dates.iso(cell).unwrap_or_else(|| std::mem::take(cell));
            }
            emit(Reading { document: header.document(&line.cells), share: line.share })
        })?;
        let respelled = dates.iter().filter(|dates| **dates != Dates::Keep).count();
        layout.notes.extend((respelled > 0).then(|| format!("the dates in {respelled} column(s) became ISO dates")));
        Ok(layout)
    });
    layout.map_err(|error| match error {
        Error::Invalid(message) => Error::Invalid(format!("{name}: {message}; nothing was added")),
        other => other,
    })
}

/// A pass of its own, since the last row may be the one that tells the day from the month.
fn dates_by_column(file: &Path, options: &SheetOptions) -> Result<Vec<Dates>> {
    let (mut columns, mut rows) = (Vec::<Evidence>::new(), 0);
    let pass = each_line(file, options, &mut |_, line| {
        columns.resize(columns.len().max(line.cells.len()), Evidence::default());
        columns.iter_mut().zip(&line.cells).for_each(|(column, cell)| column.add(line.number, cell));
        rows += 1;
        match rows == ROWS_TO_FIND_DATES && !columns.iter().any(|column| column.has_other_spellings) {
            true => Err(Error::Interrupted("seen enough".into())),
            false => Ok(()),
        }
    });
    match pass {
        Ok(_) | Err(Error::Interrupted(_)) => columns.iter().map(|column| column.verdict(options.dates)).collect(),
        Err(error) => Err(error),
    }
}

fn each_line(file: &Path, options: &SheetOptions, emit: Emit<'_>) -> Result<Layout> {
    let extension = file.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_delimited = !["xlsx", "xlsm", "xlsb", "xls", "ods"].contains(&extension.as_str());
    let mut table = Table { options, emit, is_delimited, first: Vec::new(), header: None, layout: Layout::default() };
    let read = if is_delimited { delimited::read } else { workbook::read };
    read(file, &extension, options, &mut |line| table.take(line))?;
    table.finish()
}

/// Holds the first lines back until it can tell which is the header.
struct Table<'a> {
    options: &'a SheetOptions,
    emit: Emit<'a>,
    is_delimited: bool,
    first: Vec<Line>,
    header: Option<Header>,
    layout: Layout,
}

impl Table<'_> {
    fn take(&mut self, line: Line) -> Result<()> {
        if line.cells.len() > MAX_COLUMNS {
            return Err(Error::Invalid(format!("row {} has more than {MAX_COLUMNS} columns", line.number)));
        }
        if line.cells.iter().all(String::is_empty) {
            return Ok(());
        }
        let Some(header) = &mut self.header else {
            let named = self.options.header_rows.as_ref();
            let is_enough = named.map_or(self.first.len() >= header::LINES_TO_JUDGE, |rows| line.number > *rows.end());
            self.first.push(line);
            return if is_enough { self.settle() } else { Ok(()) };
        };
        // In a text file such a cell is a sign of a lost quote, which has shifted the others too.
        if self.is_delimited && line.cells.iter().skip(header.width()).any(|cell| !cell.is_empty()) {
            return Err(Error::Invalid(format!(
                "row {} has more cells than the header in row {}; check its quotes, --delimiter and --header-row",
                line.number, self.layout.header_row
            )));
        }
        self.layout.rows += 1;
        (self.emit)(header, line)
    }

    fn settle(&mut self) -> Result<()> {
        let rows = match &self.options.header_rows {
            Some(rows) => rows.clone(),
            None => header::find(&self.first).map(|row| row..=row)?,
        };
        let mut lines = std::mem::take(&mut self.first);
        let data = lines.split_off(lines.partition_point(|line| line.number <= *rows.end()));
        let header = lines.split_off(lines.partition_point(|line| line.number < *rows.start()));
        if header.is_empty() {
            return Err(Error::Invalid(format!("row {} is empty; check --header-row", rows.start())));
        }
        self.layout.header_row = *rows.start();
        self.layout
            .notes
            .extend((!lines.is_empty()).then(|| format!("left out {} row(s) above the header", lines.len())));
        self.header = Some(Header::new(&header));
        data.into_iter().try_for_each(|line| self.take(line))
    }

    fn finish(mut self) -> Result<Layout> {
        if self.header.is_none() && !self.first.is_empty() {
            self.settle()?;
        }
        let Some(header) = self.header.filter(|_| self.layout.rows > 0) else {
            return Err(Error::Invalid("there are no rows below a header; check --sheet and --header-row".into()));
        };
        self.layout.notes.extend(header.notes());
        Ok(Layout { columns: header.into_names(), ..self.layout })
    }
}

/// A cell as it is stored.
fn clean(text: &str) -> String {
    let text = text.trim();
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.into() }
}

#[cfg(test)]
mod tests;
