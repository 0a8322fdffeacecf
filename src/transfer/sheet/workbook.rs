//! Excel and OpenDocument files. A cell becomes the text that a person sees in it.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use calamine::{Data, ExcelDateTime, Reader, SheetType, SheetVisible, Sheets, Xlsx};
use ssfmt::{FormatOptions, NumberFormat};

use super::{Line, MAX_COLUMNS, SheetOptions, clean};
use crate::error::{Error, Result};
use crate::model::text::{decimal, parse_double};

type Workbook = Sheets<BufReader<File>>;
type Take<'a> = &'a mut dyn FnMut(Line) -> Result<()>;

pub fn read(file: &Path, extension: &str, options: &SheetOptions, take: Take<'_>) -> Result<()> {
    let opened = match extension {
        "xlsx" | "xlsm" => calamine::open_workbook(file).map(Sheets::Xlsx).map_err(calamine::Error::from),
        "xlsb" => calamine::open_workbook(file).map(Sheets::Xlsb).map_err(Into::into),
        "xls" => calamine::open_workbook(file).map(Sheets::Xls).map_err(Into::into),
        _ => calamine::open_workbook(file).map(Sheets::Ods).map_err(Into::into),
    };
    let mut workbook = opened.map_err(unreadable)?;
    let name = choose_sheet(&mut workbook, options.sheet.as_deref())?;
    read_sheet(&mut workbook, &name, take)
}

/// The one that is asked for, or the only visible one with any cells.
fn choose_sheet(workbook: &mut Workbook, wanted: Option<&str>) -> Result<String> {
    let sheets = workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let sheets = sheets.filter(|sheet| sheet.visible == SheetVisible::Visible || wanted.is_some());
    let mut names: Vec<_> = sheets.map(|sheet| sheet.name.clone()).collect();
    if let Some(wanted) = wanted {
        let found = names.iter().find(|name| name.to_lowercase() == wanted.to_lowercase()).cloned();
        return found.ok_or_else(|| Error::Invalid(format!("there is no such sheet; give --sheet one of {names:?}")));
    }
    let mut stop_at_a_cell = |line: Line| match line.cells.iter().all(String::is_empty) {
        true => Ok(()),
        false => Err(Error::Interrupted("seen enough".into())),
    };
    if names.len() > 1 {
        names.retain(|name| read_sheet(workbook, name, &mut stop_at_a_cell).is_err());
    }
    match names.as_slice() {
        [] => Err(Error::Invalid("no visible sheet has any cells; check --sheet".into())),
        [only] => Ok(only.clone()),
        _ => Err(Error::Invalid(format!("several sheets have cells; give --sheet one of {names:?}"))),
    }
}

fn read_sheet(workbook: &mut Workbook, name: &str, take: Take<'_>) -> Result<()> {
    if let Sheets::Xlsx(xlsx) = workbook {
        return stream(xlsx, name, take);
    }
    let range = workbook.worksheet_range(name).map_err(unreadable)?;
    let (top, left) = range.start().unwrap_or_default();
    range.rows().enumerate().try_for_each(|(nth, row)| {
        let cells = (0..left).map(|_| String::new()).chain(row.iter().map(|cell| text(cell, None))).collect();
        take(Line { number: u64::from(top) + nth as u64 + 1, cells, share: nth as f64 / range.height() as f64 })
    })
}

/// Holds one row at a time.
fn stream(xlsx: &mut Xlsx<BufReader<File>>, sheet: &str, take: Take<'_>) -> Result<()> {
    let mut cells = xlsx.worksheet_cells_reader(sheet).map_err(unreadable)?;
    let format = |style: &calamine::Style| {
        let code = &style.number_format.as_ref()?.format_code;
        NumberFormat::parse(code)
            .ok()
            .filter(|format| !code.eq_ignore_ascii_case("general") && !format.is_text_format())
    };
    let formats: Vec<_> = cells.styles().iter().map(format).collect();
    let height = f64::from(cells.dimensions().end.0) + 1.0;
    let mut line = Line { number: 0, cells: Vec::new(), share: 0.0 };
    // Rows are as wide as the widest so far, as they are in a spreadsheet.
    let mut width = (cells.dimensions().end.1 as usize + 1).min(64);
    while let Some((cell, style)) = cells.next_cell_with_style_id().map_err(unreadable)? {
        let (row, column) = cell.get_position();
        let text = text(&cell.get_value().clone().into(), formats.get(style).and_then(Option::as_ref));
        if text.is_empty() {
            continue;
        }
        if u64::from(row) + 1 != line.number {
            let next = Line { number: u64::from(row) + 1, cells: Vec::new(), share: f64::from(row) / height };
            take(std::mem::replace(&mut line, next))?;
        }
        let column = (column as usize).min(MAX_COLUMNS);
        width = width.max(column + 1);
        line.cells.resize(width, String::new());
        line.cells[column] = text;
    }
    take(line)
}

fn text(cell: &Data, format: Option<&NumberFormat>) -> String {
    match cell {
        Data::Empty => String::new(),
        Data::String(text) => clean(text),
        Data::Bool(value) => value.to_string().to_uppercase(),
        Data::Int(value) if format.is_none() => value.to_string(),
        Data::Int(value) => number(*value as f64, format),
        Data::Float(value) => number(*value, format),
        Data::DateTime(time) => iso(time),
        Data::DateTimeIso(time) => time.trim_end_matches("T00:00:00").replace('T', " "),
        Data::DurationIso(time) => time.trim_start_matches("PT").replace(['H', 'M'], ":").replace('S', ""),
        Data::Error(error) => error.to_string(),
    }
}

fn number(value: f64, format: Option<&NumberFormat>) -> String {
    let shown =
        format.map(|format| clean(&format.format(value, &FormatOptions::default()))).filter(|shown| !shown.is_empty());
    let Some(shown) = shown else {
        // A spreadsheet shows fifteen digits, which hides the noise of binary fractions.
        let rounded = if value.fract() == 0.0 { value } else { format!("{value:.14e}").parse().unwrap_or(value) };
        return decimal(rounded).into();
    };
    // Equality goes by the text, and people type a number into a filter without separators.
    Some(shown.replace(',', "")).filter(|plain| parse_double(plain).is_some()).unwrap_or(shown)
}

fn iso(time: &ExcelDateTime) -> String {
    let seconds = (time.as_f64() * 86_400.0).round() as i64;
    let (sign, whole) = (if seconds < 0 { "-" } else { "" }, seconds.abs());
    let clock = format!("{sign}{:02}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
    match time.as_datetime().filter(|_| !time.is_duration() && seconds >= 86_400) {
        None => clock,
        Some(time) => {
            let rounded = (time + chrono::TimeDelta::milliseconds(500)).format("%F %T").to_string();
            rounded.trim_end_matches(" 00:00:00").into()
        }
    }
}

fn unreadable(error: impl Into<calamine::Error>) -> Error {
    Error::Invalid(format!("it is not a readable workbook of the kind that its extension says ({})", error.into()))
}
