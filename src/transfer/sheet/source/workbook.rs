//! Excel's three kinds of workbook.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use calamine::{
    Data, Dimensions, ExcelDateTime, Reader, SheetType, SheetVisible, Sheets, Xls, XlsError, XlsOptions, Xlsx,
    XlsxError, open_workbook,
};
use ssfmt::{FormatOptions, NumberFormat};

use super::archive::Archive;
use super::xlsx_facts::{self, Facts, Place};
use super::{Book, HiddenCells, SheetName, cannot_read, cell, gives_a_row, unreadable};
use crate::error::{Error, Result};
use crate::transfer::sheet::line::{Line, Merge, Take, UNSAVED_FORMULA};
use crate::transfer::sheet::refused;

/// An xls sheet is held as a grid, blanks included. It may have this many cells, and one more for each byte of the file.
const FREE_XLS_CELLS: usize = 500_000;
/// Excel's calendar is wrong before this day. Such a value is a duration under a format for the time of day.
const FIRST_TRUE_DAY: f64 = 61.0;
const NO_FORMATS: &str = "the number formats of xls and xlsb cannot be read, so 75% is stored as 0.75 and 007 as 7; \
    save the file as xlsx to keep them";

pub enum Format {
    Xls,
    Xlsb,
    Xlsx,
}

pub struct Workbook {
    file: PathBuf,
    sheets: Sheets<BufReader<File>>,
    /// Of the sheet that has been read.
    facts: Option<Facts>,
}

impl Workbook {
    pub fn open(file: &Path, format: Format) -> Result<Self> {
        let sheets = match format {
            Format::Xls => Sheets::Xls(open_xls(file)?),
            Format::Xlsb => Sheets::Xlsb(open_workbook(file).map_err(unreadable::<calamine::XlsbError>)?),
            Format::Xlsx => Sheets::Xlsx(open_workbook(file).map_err(unreadable::<XlsxError>)?),
        };
        Ok(Self { file: file.into(), sheets, facts: None })
    }

    fn facts_of(&mut self, sheet: &str) -> Result<Facts> {
        let merged = match &mut self.sheets {
            Sheets::Xls(xls) => xls.merge_cells_by_sheet_name(sheet).map_err(unreadable)?,
            Sheets::Xlsb(xlsb) => xlsb.merge_cells_by_sheet_name(sheet).map_err(unreadable)?,
            _ => return xlsx_facts::read(&mut Archive::open(&self.file)?, sheet),
        };
        let mut merges: Vec<_> = merged.into_iter().map(merge_of).collect();
        merges.sort_by_key(|&(row, _)| row);
        Ok(Facts { merges, ..Facts::default() })
    }

    fn read_with(&mut self, sheet: &str, facts: &Facts, take: Take<'_>) -> Result<Vec<String>> {
        let mut rows = Rows { line: Line::new(0), facts, hidden: HiddenCells::default(), lacks_formats: false, take };
        match &mut self.sheets {
            Sheets::Xlsx(xlsx) => read_xlsx(xlsx, sheet, &mut rows)?,
            Sheets::Xlsb(xlsb) => {
                let mut cells = xlsb.worksheet_cells_reader(sheet).map_err(unreadable)?;
                while let Some(cell) = cells.next_cell().map_err(unreadable)? {
                    rows.add_without_format(cell.get_position(), &cell.get_value().clone().into())?;
                }
            }
            other => {
                let range = other.worksheet_range(sheet).map_err(unreadable)?;
                let (top, left) = range.start().unwrap_or_default();
                for (row, column, value) in range.used_cells() {
                    rows.add_without_format((top + row as u32, left + column as u32), value)?;
                }
            }
        }
        rows.finish()
    }
}

impl Book for Workbook {
    fn sheets(&mut self) -> Result<Vec<SheetName>> {
        let sheets = self.sheets.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
        let name = |sheet: &calamine::Sheet| SheetName {
            name: sheet.name.clone(),
            is_visible: sheet.visible == SheetVisible::Visible,
        };
        Ok(sheets.map(name).collect())
    }

    fn has_cells(&mut self, sheet: &str) -> Result<bool> {
        gives_a_row(|take| self.read_with(sheet, &Facts::default(), take))
    }

    fn read(&mut self, sheet: &str, take: Take<'_>) -> Result<Vec<String>> {
        let facts = self.facts.take().map_or_else(|| self.facts_of(sheet), Ok)?;
        let notes = self.read_with(sheet, &facts, take);
        self.facts = Some(facts);
        notes
    }
}

fn open_xls(file: &Path) -> Result<Xls<BufReader<File>>> {
    let opened = File::open(file).map_err(cannot_read(file))?;
    let mut options = XlsOptions::default();
    options.max_cells = FREE_XLS_CELLS + opened.metadata().map_err(cannot_read(file))?.len() as usize;
    Xls::new_with_options(BufReader::new(opened), options).map_err(|error| match error {
        XlsError::CellLimitExceeded { .. } => {
            refused("it has a stray cell far from its table; delete that cell, or save the file as xlsx")
        }
        XlsError::Password => has_a_password(),
        _ if matches!(open_workbook::<Xlsx<_>, _>(file), Err(XlsxError::Password)) => has_a_password(),
        other => unreadable(other),
    })
}

fn has_a_password() -> Error {
    refused("it has a password; save it without one")
}

fn read_xlsx(xlsx: &mut Xlsx<BufReader<File>>, sheet: &str, rows: &mut Rows<'_>) -> Result<()> {
    let mut cells = xlsx.worksheet_cells_reader(sheet).map_err(unreadable)?;
    let format = |style: &calamine::Style| {
        let code = &style.number_format.as_ref()?.format_code;
        let format = NumberFormat::parse(code).ok()?;
        (!code.eq_ignore_ascii_case("general") && !format.is_text_format()).then_some(format)
    };
    let formats: Vec<_> = cells.styles().iter().map(format).collect();
    while let Some((cell, style)) = cells.next_cell_with_style_id().map_err(unreadable)? {
        let format = formats.get(style).and_then(Option::as_ref);
        rows.add(cell.get_position(), text(&cell.get_value().clone().into(), format))?;
    }
    Ok(())
}

/// Gathers cells into rows, and holds one row at a time.
struct Rows<'a> {
    line: Line,
    facts: &'a Facts,
    hidden: HiddenCells,
    lacks_formats: bool,
    take: Take<'a>,
}

impl Rows<'_> {
    /// The position counts from 0.
    fn add(&mut self, (row, column): (u32, u32), text: String) -> Result<()> {
        let place: Place = (u64::from(row) + 1, column as usize);
        let (number, column) = place;
        if number != self.line.number {
            self.start_row(number)?;
        }
        let is_unsaved = self.facts.unsaved_formulas.contains(&place);
        self.line.set(column, if is_unsaved { UNSAVED_FORMULA.into() } else { text })
    }

    fn add_without_format(&mut self, position: (u32, u32), value: &Data) -> Result<()> {
        self.lacks_formats |= matches!(value, Data::Int(_) | Data::Float(_));
        self.add(position, text(value, None))
    }

    fn start_row(&mut self, number: u64) -> Result<()> {
        let mut line = std::mem::replace(&mut self.line, Line::new(number));
        let merges = &self.facts.merges;
        let from_here = &merges[merges.partition_point(|&(row, _)| row < line.number)..];
        line.merges = from_here.iter().take_while(|&&(row, _)| row == line.number).map(|&(_, merge)| merge).collect();
        line.give_to(&mut |line| {
            self.hidden.add(&line, &self.facts.hidden);
            (self.take)(line)
        })
    }

    fn finish(mut self) -> Result<Vec<String>> {
        self.start_row(0)?;
        Ok(self.hidden.notes().into_iter().chain(self.lacks_formats.then(|| NO_FORMATS.into())).collect())
    }
}

fn merge_of(Dimensions { start: (top, left), end: (bottom, right) }: Dimensions) -> (u64, Merge) {
    let width = right.saturating_sub(left) as usize + 1;
    (u64::from(top) + 1, Merge { column: left as usize, width, height: u64::from(bottom.saturating_sub(top)) + 1 })
}

fn text(value: &Data, format: Option<&NumberFormat>) -> String {
    match value {
        Data::Empty => String::new(),
        Data::String(text) => cell::clean(text),
        Data::Bool(value) => value.to_string().to_uppercase(),
        Data::Int(value) => number(*value as f64, format),
        Data::Float(value) => number(*value, format),
        Data::DateTime(time) => moment(time),
        Data::DateTimeIso(time) => cell::iso_moment(time),
        Data::DurationIso(duration) => cell::iso_duration(duration),
        Data::Error(error) => error.to_string(),
    }
}

fn number(value: f64, format: Option<&NumberFormat>) -> String {
    let shown = format.map(|format| format.format(value, &FormatOptions::default())).unwrap_or_default();
    cell::number(value, &shown, format.is_some_and(NumberFormat::is_percentage))
}

fn moment(time: &ExcelDateTime) -> String {
    let days = time.as_f64();
    let is_duration = time.is_duration() || days < 1.0 || days < FIRST_TRUE_DAY && days.fract() != 0.0;
    match time.as_datetime() {
        _ if is_duration => cell::clock(days),
        Some(time) => cell::moment(time),
        // Excel shows `#####` for a number that is no date.
        None => cell::number(days, "", false),
    }
}
