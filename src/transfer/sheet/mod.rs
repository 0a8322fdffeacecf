//! Reads a spreadsheet file as JSON documents, one a row.
//!
//! A [`source`] gives the rows of the file. The [`survey`] goes through them all, and ends in a refusal or in a [`Plan`].
//! A second pass then only follows that plan, so a file is refused before any of it is used.

mod captions;
mod damage;
mod dates;
mod extra_rows;
mod header;
mod header_rows;
mod line;
mod numbers;
pub mod options;
mod source;
mod survey;
#[cfg(test)]
mod tests;
mod totals;

use std::ops::RangeInclusive;
use std::path::Path;

pub use self::dates::Dates;
pub use self::extra_rows::ExtraRows;
use self::header::Header;
use self::line::{Line, OpenMerges};
pub use self::numbers::Decimals;
pub use self::options::SheetOptions;
use self::source::Source;
use self::survey::Survey;
use super::refusal::Refusal;
use crate::error::{Error, Result};

/// A sheet that has been found readable.
pub struct Sheet {
    source: Source,
    plan: Plan,
}

/// What a sheet holds.
#[derive(Debug)]
pub struct Layout {
    /// Its name in the workbook; empty for a text file.
    pub sheet: String,
    pub rows: u64,
    pub headers: Vec<String>,
    pub header_rows: RangeInclusive<u64>,
    /// What the user may not have expected.
    pub notes: Vec<String>,
    /// The first few documents.
    pub preview: Vec<String>,
}

/// How the rows of a sheet become documents.
struct Plan {
    header: Header,
    last_header_row: u64,
    /// The numbers of the rows below the header that are no data, in order.
    left_out: Vec<u64>,
    /// By column.
    respellings: Vec<Respelling>,
}

#[derive(Clone, Copy)]
struct Respelling {
    dates: Dates,
    /// Nothing if the numbers stay as they are.
    decimals: Option<Decimals>,
}

impl Sheet {
    /// `go_on` is called for each row, and may end the reading.
    pub fn open(file: &Path, options: &SheetOptions, go_on: &dyn Fn() -> Result<()>) -> Result<(Self, Layout)> {
        let mut source = Source::open(file, options)?;
        let mut survey = Survey::new(options, source.delimiter());
        let notes = source.read(&mut |line| go_on().and_then(|()| survey.take(line)))?;
        let (plan, layout) = survey.finish(source.sheet().into(), notes)?;
        Ok((Self { source, plan }, layout))
    }

    pub fn for_each_document(mut self, mut emit: impl FnMut(String) -> Result<()>) -> Result<()> {
        let plan = &self.plan;
        let mut merges = OpenMerges::default();
        let reading = self.source.read(&mut |mut line| {
            if line.number <= plan.last_header_row {
                return Ok(());
            }
            merges.fill(&mut line)?;
            if plan.left_out.binary_search(&line.number).is_ok() { Ok(()) } else { emit(plan.document(line)) }
        });
        reading.map(drop)
    }
}

impl Plan {
    fn document(&self, mut line: Line) -> String {
        for (cell, Respelling { dates, decimals }) in line.cells.iter_mut().zip(&self.respellings) {
            let number = || decimals.and_then(|decimals| decimals.plain(cell));
            if let Some(respelled) = dates.iso(cell).or_else(number) {
                *cell = respelled;
            }
        }
        self.header.document(&line)
    }
}

fn refused(message: impl Into<String>) -> Error {
    Refusal::new("invalid_file", message).into()
}

/// The setting, with one of the choices, would settle the doubt.
fn in_doubt(
    message: impl Into<String>,
    setting: &'static str,
    choices: impl IntoIterator<Item = impl Into<String>>,
) -> Error {
    Refusal::new("invalid_file", message).settled_by(setting, choices).into()
}
