//! A workbook of one sheet. A cell is a number only if the sheet then shows exactly its text, and is text otherwise.

use std::io::Write;

use rust_xlsxwriter::{Format, Workbook, Worksheet, XlsxError};

use super::cannot_write;
use super::spool::Table;
use crate::error::{Error, Result};
use crate::model::text::is_digits;
use crate::model::{HashMap, Text};

/// Excel's limits.
const MAX_ROWS_BELOW_HEADERS: usize = 1_048_575;
const MAX_CELL_LENGTH: usize = 32_767;
const MAX_DIGITS: usize = 15;
const COLUMN_WIDTH: f64 = 18.0;

pub fn require_room_for(rows: usize) -> Result<()> {
    if rows <= MAX_ROWS_BELOW_HEADERS {
        return Ok(());
    }
    Err(Error::TooCostly(format!(
        "{rows} rows match, but an xlsx sheet holds {MAX_ROWS_BELOW_HEADERS}; narrow the query, or export csv"
    )))
}

pub fn write(table: Table<'_>, output: impl Write + Send + 'static) -> Result<()> {
    let mut workbook = Workbook::new();
    workbook.save_to_writer_start(output).map_err(failed)?;
    let sheet = workbook.add_worksheet_with_streaming().map_err(failed)?;
    let headers = table.headers.clone();
    write_headers(sheet, &headers).map_err(failed)?;

    let mut formats = HashMap::default();
    let mut row = 0;
    table.for_each_row(|cells| {
        row += 1;
        for (column, cell) in (0..).zip(cells).filter(|(_, cell)| !cell.is_empty()) {
            require_room_for_cell(cell, &headers[usize::from(column)])?;
            match ShownNumber::parse(cell) {
                Some(ShownNumber { number, format }) => {
                    let format = formats.entry(format).or_insert_with_key(|code| Format::new().set_num_format(&**code));
                    sheet.write_number_with_format(row, column, number, format)
                }
                None => sheet.write_string(row, column, cell),
            }
            .map_err(failed)?;
        }
        Ok(())
    })?;
    workbook.save_to_writer_finish().map_err(failed)
}

fn write_headers(sheet: &mut Worksheet, headers: &[Text]) -> Result<(), XlsxError> {
    sheet.set_freeze_panes(1, 0)?;
    // A number that is wider than its column shows as `###`.
    sheet.set_column_range_width(0, headers.len().saturating_sub(1) as u16, COLUMN_WIDTH)?;
    sheet.write_row_with_format(0, 0, headers.iter().map(Text::as_str), &Format::new().set_bold())?;
    Ok(())
}

/// Excel counts in UTF-16.
fn require_room_for_cell(cell: &str, header: &str) -> Result<()> {
    if cell.len() <= MAX_CELL_LENGTH || cell.encode_utf16().count() <= MAX_CELL_LENGTH {
        return Ok(());
    }
    Err(Error::TooCostly(format!(
        "a cell under {header:?} is longer than the {MAX_CELL_LENGTH} characters that xlsx holds; export csv"
    )))
}

fn failed(error: XlsxError) -> Error {
    match error {
        XlsxError::IoError(error) => cannot_write(error),
        other => Error::TooCostly(format!("the rows do not fit an xlsx file ({other}); export csv")),
    }
}

/// A number, and the format under which it looks like the text that it was read from.
#[derive(Debug, PartialEq)]
struct ShownNumber {
    number: f64,
    format: Text,
}

impl ShownNumber {
    /// Nothing unless a double and a format keep every character, which they do not for `007` or an 18-digit id.
    fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let without_currency = unsigned.strip_prefix(['¥', '￥', '$', '€', '£']).unwrap_or(unsigned);
        let digits = without_currency.strip_suffix(['%', '元']).unwrap_or(without_currency);
        let (whole, fraction) = digits.split_once('.').map_or((digits, None), |(whole, rest)| (whole, Some(rest)));
        if !is_whole_part(whole) || fraction.is_some_and(|fraction| !is_digits(fraction)) {
            return None;
        }
        let currency = &unsigned[..unsigned.len() - without_currency.len()];
        let unit = &without_currency[digits.len()..];
        let decimals = fraction.map_or(0, str::len);

        let mut plain: Text = digits.chars().filter(char::is_ascii_digit).collect();
        if plain.len() > MAX_DIGITS {
            return None;
        }
        plain.push_str("e-");
        plain.push_str(itoa::Buffer::new().format(decimals + if unit == "%" { 2 } else { 0 }));
        let size: f64 = plain.parse().ok()?;
        let is_negative = unsigned.len() < text.len();
        if is_negative && size == 0.0 {
            return None;
        }
        let number = if is_negative { -size } else { size };
        Some(Self { number, format: format_code(currency, whole.contains(','), decimals, unit) })
    }
}

fn format_code(currency: &str, is_grouped: bool, decimals: usize, unit: &str) -> Text {
    let mut code = Text::default();
    if !currency.is_empty() {
        code.extend(["\"", currency, "\""]);
    }
    code.push_str(if is_grouped { "#,##0" } else { "0" });
    if decimals > 0 {
        code.push('.');
        code.extend(std::iter::repeat_n('0', decimals));
    }
    code.push_str(if unit == "元" { "\"元\"" } else { unit });
    code
}

/// Digits without a leading zero, and with commas between all groups of three or between none.
fn is_whole_part(text: &str) -> bool {
    let mut groups = text.split(',');
    let first = groups.next().unwrap_or_default();
    let is_grouped = first.len() < text.len();
    let starts_well = is_digits(first) && (text == "0" || !text.starts_with('0')) && (!is_grouped || first.len() <= 3);
    starts_well && groups.all(|group| group.len() == 3 && is_digits(group))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_too_long_for_a_sheet_is_refused_in_words() {
        assert!(require_room_for(1_048_575).is_ok());
        assert!(require_room_for(1_048_576).unwrap_err().to_string().ends_with("narrow the query, or export csv"));
    }

    #[test]
    fn a_number_is_shown_as_it_was_written() {
        for (text, number, format) in [
            ("0", 0.0, "0"),
            ("-5", -5.0, "0"),
            ("12.50", 12.5, "0.00"),
            ("999999999999999", 999_999_999_999_999.0, "0"),
            ("-¥1,234.50", -1234.5, "\"¥\"#,##0.00"),
            ("9.5%", 0.095, "0.0%"),
            ("80元", 80.0, "0\"元\""),
        ] {
            assert_eq!(ShownNumber::parse(text), Some(ShownNumber { number, format: format.into() }));
        }
        for text in ["007", "1234567890123456", "+86", "1e3", ".5", "5.", "1,23", "1234,567", "-0", " 5", "1.2万", "-"]
        {
            assert_eq!(ShownNumber::parse(text), None, "{text}");
        }
    }
}
