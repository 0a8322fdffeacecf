//! The readers of each kind of file. The content picks one, whatever the file is called.

mod archive;
mod cell;
mod delimited;
mod ods;
mod workbook;
mod xlsx_facts;
mod xml;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use self::archive::Archive;
use self::delimited::Delimited;
use self::ods::Ods;
use self::workbook::{Format, Workbook};
use super::line::{Line, Take, letters, some_of};
use super::{SheetOptions, in_doubt, refused};
use crate::error::{Error, Result};

const MAX_FILE_BYTES: u64 = 2 << 30;
const ZIP: &[u8] = b"PK\x03\x04";
/// The container of xls, and of any workbook that has a password.
const COMPOUND_FILE: &[u8] = b"\xD0\xCF\x11\xE0";
const PDF: &[u8] = b"%PDF-";

/// One sheet, which can be read more than once.
pub enum Source {
    Text(Delimited),
    Sheet { book: Box<dyn Book>, name: String },
}

/// A file of several sheets.
pub trait Book: Send {
    fn sheets(&mut self) -> Result<Vec<SheetName>>;

    fn has_cells(&mut self, sheet: &str) -> Result<bool>;

    /// Returns the notes for the user.
    fn read(&mut self, sheet: &str, take: Take<'_>) -> Result<Vec<String>>;
}

pub struct SheetName {
    pub name: String,
    pub is_visible: bool,
}

impl Source {
    pub fn open(file: &Path, options: &SheetOptions) -> Result<Self> {
        let opened = File::open(file).map_err(cannot_read(file))?;
        if opened.metadata().map_err(cannot_read(file))?.len() > MAX_FILE_BYTES {
            return Err(refused("it is larger than 2 GiB; split it"));
        }
        let mut start = Vec::new();
        opened.take(8).read_to_end(&mut start).map_err(cannot_read(file))?;
        let mut book: Box<dyn Book> = if start.starts_with(ZIP) {
            open_archive(file)?
        } else if start.starts_with(COMPOUND_FILE) {
            Box::new(Workbook::open(file, Format::Xls)?)
        } else if start.starts_with(PDF) {
            return Err(refused("it is a PDF file, not a spreadsheet"));
        } else {
            return Delimited::open(file, options).map(Self::Text);
        };
        let name = choose_sheet(&mut *book, options.sheet.as_deref())?;
        Ok(Self::Sheet { book, name })
    }

    /// Returns the notes for the user.
    pub fn read(&mut self, take: Take<'_>) -> Result<Vec<String>> {
        match self {
            Self::Text(text) => text.read(take),
            Self::Sheet { book, name } => book.read(name, take),
        }
    }

    /// Empty for a text file.
    pub fn sheet(&self) -> &str {
        match self {
            Self::Text(_) => "",
            Self::Sheet { name, .. } => name,
        }
    }

    /// Nothing for a workbook.
    pub fn delimiter(&self) -> Option<u8> {
        match self {
            Self::Text(text) => Some(text.delimiter),
            Self::Sheet { .. } => None,
        }
    }
}

fn open_archive(file: &Path) -> Result<Box<dyn Book>> {
    let mut archive = Archive::open(file)?;
    archive.require_a_bearable_size()?;
    Ok(if archive.has("content.xml") {
        Box::new(Ods(archive))
    } else if archive.has("xl/workbook.bin") {
        Box::new(Workbook::open(file, Format::Xlsb)?)
    } else {
        Box::new(Workbook::open(file, Format::Xlsx)?)
    })
}

/// The one that is asked for, or the only visible one with any cells.
fn choose_sheet(book: &mut dyn Book, wanted: Option<&str>) -> Result<String> {
    let sheets = book.sheets()?;
    if let Some(wanted) = wanted {
        let names: Vec<_> = sheets.into_iter().map(|sheet| sheet.name).collect();
        let found = names.iter().find(|name| name.to_lowercase() == wanted.to_lowercase()).cloned();
        return found.ok_or_else(|| in_doubt(format!("it has no sheet {wanted:?}"), "sheet", names));
    }
    let mut names = Vec::new();
    for sheet in sheets.iter().filter(|sheet| sheet.is_visible) {
        if sheets.len() == 1 || book.has_cells(&sheet.name)? {
            names.push(sheet.name.clone());
        }
    }
    match names.len() {
        0 => Err(in_doubt("no visible sheet has any cells", "sheet", sheets.into_iter().map(|sheet| sheet.name))),
        1 => Ok(names.remove(0)),
        _ => Err(in_doubt("several sheets have cells", "sheet", names)),
    }
}

/// Whether `read` gives any row. It is stopped at the first.
fn gives_a_row<T>(read: impl FnOnce(Take<'_>) -> Result<T>) -> Result<bool> {
    match read(&mut |_| Err(Error::Interrupted("one row is enough".into()))) {
        Err(Error::Interrupted(_)) => Ok(true),
        outcome => outcome.map(|_| false),
    }
}

/// The rows and columns that a person does not see. They are read like any other.
#[derive(Default)]
struct Hidden {
    rows: BTreeSet<u64>,
    columns: BTreeSet<usize>,
}

/// Those of the hidden rows and columns that have cells.
#[derive(Default)]
struct HiddenCells {
    rows: Vec<u64>,
    columns: BTreeSet<usize>,
}

impl HiddenCells {
    fn add(&mut self, line: &Line, hidden: &Hidden) {
        self.rows.extend(hidden.rows.get(&line.number));
        self.columns.extend(hidden.columns.range(..line.cells.len()).filter(|&&column| !line.cell(column).is_empty()));
    }

    fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if !self.rows.is_empty() {
            notes.push(format!("hidden rows were read too: {}", some_of(self.rows.iter())));
        }
        if !self.columns.is_empty() {
            notes.push(format!("hidden columns were read too: {}", some_of(self.columns.iter().copied().map(letters))));
        }
        notes
    }
}

fn cannot_read(file: &Path) -> impl FnOnce(std::io::Error) -> Error {
    Error::io(format!("cannot read {}", file.display()))
}

fn unreadable<E: std::fmt::Display>(error: E) -> Error {
    refused(format!("it is not a readable workbook ({error})"))
}
