//! CSV that a spreadsheet opens as UTF-8, and in which it runs no formula.

use std::io::Write;

use csv::{Terminator, Writer, WriterBuilder};

use super::spool::Table;
use super::{BUFFER_BYTES, cannot_write};
use crate::error::Result;
use crate::model::value::Kind;

const BYTE_ORDER_MARK: &str = "\u{FEFF}";

pub fn write(table: Table<'_>, mut output: impl Write) -> Result<()> {
    output.write_all(BYTE_ORDER_MARK.as_bytes()).map_err(cannot_write)?;
    let mut writer =
        WriterBuilder::new().buffer_capacity(BUFFER_BYTES).terminator(Terminator::CRLF).from_writer(output);
    let mut record = csv::ByteRecord::new();
    if !table.headers.is_empty() {
        write_row(&mut writer, &mut record, &table.headers)?;
    }
    table.for_each_row(|cells| write_row(&mut writer, &mut record, cells))?;
    writer.flush().map_err(cannot_write)
}

fn write_row(writer: &mut Writer<impl Write>, record: &mut csv::ByteRecord, cells: &[impl AsRef<str>]) -> Result<()> {
    record.clear();
    for cell in cells.iter().map(AsRef::as_ref) {
        if could_be_a_formula(cell) {
            record.push_field(format!("'{cell}").as_bytes());
        } else {
            record.push_field(cell.as_bytes());
        }
    }
    writer.write_byte_record(record).map_err(|error| cannot_write(error.into()))
}

/// Some programs pass over leading white space, and some take full-width signs for plain ones.
fn could_be_a_formula(cell: &str) -> bool {
    let mut chars = cell.trim_start().chars();
    match chars.next() {
        Some('=' | '@' | '＝' | '＠') => true,
        Some('+' | '-' | '＋' | '－') => chars.next().is_some() && !is_number_to_a_spreadsheet(cell),
        _ => false,
    }
}

/// `-1.2万` is a number here, but a faulty formula there.
fn is_number_to_a_spreadsheet(cell: &str) -> bool {
    !cell.contains(['元', '万', '亿']) && Kind::of(cell) == Kind::Number
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signs_start_formulas_unless_they_start_numbers() {
        for cell in ["=1+1", "@SUM(A1)", "\t=1", " ＝1", "-2+3", "+cmd|' /C calc'!A0", "-A1", "-1.2万", "--5"] {
            assert!(could_be_a_formula(cell), "{cell}");
        }
        for cell in ["", "-", "-5", "+1,234.50", "-¥9", "-9.5%", "a=1", "007"] {
            assert!(!could_be_a_formula(cell), "{cell}");
        }
    }
}
