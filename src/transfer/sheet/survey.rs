//! The first pass over a sheet. It settles every doubt, since the last row may be the one that tells day from month.

use std::ops::RangeInclusive;

use super::dates::{self, Dates};
use super::extra_rows::Body;
use super::header::Header;
use super::line::{Line, OpenMerges, UNSAVED_FORMULA, letters, some_of};
use super::numbers::{self, Context, Decimals};
use super::{Layout, Plan, Respelling, SheetOptions, damage, header_rows, in_doubt, refused};
use crate::error::Result;

const PREVIEW_ROWS: usize = 10;
const PREVIEW_BYTES: usize = 1 << 20;
/// For the rows that are held until the header is known.
const MAX_FIRST_BYTES: usize = 64 << 20;
const MAX_ROWS: u64 = 50_000_000;
const MAX_CELLS: usize = 1_000_000_000;
const MAX_TEXT_BYTES: usize = 8 << 30;

pub struct Survey<'a> {
    options: &'a SheetOptions,
    /// Nothing for a workbook.
    delimiter: Option<u8>,
    /// Held back until it is clear which are the header.
    first: Vec<Line>,
    first_bytes: usize,
    table: Option<Table>,
}

struct Table {
    header_rows: RangeInclusive<u64>,
    rows_above: Vec<u64>,
    merges: OpenMerges,
    size: Size,
    body: Body,
    data: Data,
}

/// Of all rows below the header. A few bytes of a workbook can stand for any number of equal cells.
#[derive(Default)]
struct Size {
    rows: u64,
    cells: usize,
    text_bytes: usize,
}

/// What the rows of data have shown so far.
struct Data {
    header: Header,
    is_text_file: bool,
    rows: u64,
    columns: Vec<Evidence>,
    preview: Vec<Line>,
}

#[derive(Clone, Default)]
struct Evidence {
    dates: dates::Evidence,
    numbers: numbers::Evidence,
    damage: damage::Evidence,
}

impl<'a> Survey<'a> {
    pub fn new(options: &'a SheetOptions, delimiter: Option<u8>) -> Self {
        Self { options, delimiter, first: Vec::new(), first_bytes: 0, table: None }
    }

    pub fn take(&mut self, mut line: Line) -> Result<()> {
        if let Some(Table { merges, size, body, data, .. }) = &mut self.table {
            merges.fill(&mut line)?;
            size.add(&line, &data.header)?;
            return body.take(line, &mut |line| data.add(line));
        }
        self.first_bytes += line.memory();
        let is_full = self.first_bytes > MAX_FIRST_BYTES;
        let is_enough = match &self.options.header_rows {
            Some(rows) if line.number > *rows.end() => true,
            Some(_) if is_full => {
                return Err(refused("the rows down to the header have over 64 MiB; check `header_row`"));
            }
            Some(_) => false,
            None => is_full || self.first.len() >= header_rows::LINES_TO_JUDGE,
        };
        self.first.push(line);
        if is_enough { self.find_header() } else { Ok(()) }
    }

    fn find_header(&mut self) -> Result<()> {
        let header_rows = self.options.header_rows.clone().map_or_else(|| header_rows::find(&self.first), Ok)?;
        let mut top = std::mem::take(&mut self.first);
        let below = top.split_off(top.partition_point(|line| line.number <= *header_rows.end()));
        let (above, header_lines) = top.split_at(top.partition_point(|line| line.number < *header_rows.start()));
        if header_lines.is_empty() {
            return Err(in_doubt(format!("row {} is empty", header_rows.start()), "header_row", [""; 0]));
        }
        header_lines.iter().try_for_each(require_saved_values)?;
        let header = Header::new(header_lines)?;
        let rows_above = above.iter().map(|line| line.number).collect();
        top.drain(..top.len().saturating_sub(header_rows::LINES_TO_JUDGE));
        let body = Body::new(self.options.extra_rows, top, header.named_count(), *header_rows.end());
        let is_text_file = self.delimiter.is_some();
        let data = Data { header, is_text_file, rows: 0, columns: Vec::new(), preview: Vec::new() };
        let (merges, size) = Default::default();
        self.table = Some(Table { header_rows, rows_above, merges, size, body, data });
        below.into_iter().try_for_each(|line| self.take(line))
    }

    /// `notes` are those of the file's reader.
    pub fn finish(mut self, sheet: String, mut notes: Vec<String>) -> Result<(Plan, Layout)> {
        if self.table.is_none() && !self.first.is_empty() {
            self.find_header()?;
        }
        let no_rows = || refused("there are no rows below a header; check `sheet` and `header_row`");
        let Table { header_rows, rows_above, mut body, mut data, .. } = self.table.take().ok_or_else(no_rows)?;
        body.end_table(&mut |line| data.add(line))?;
        if data.rows == 0 {
            return Err(no_rows());
        }
        let respellings = self.respellings(&data.columns)?;

        if !rows_above.is_empty() {
            notes.push(format!("left out above the header: row {}", some_of(rows_above.iter())));
        }
        if self.options.header_rows.is_none() && header_rows.start() < header_rows.end() {
            notes.push(format!("joined as the header: rows {} to {}", header_rows.start(), header_rows.end()));
        }
        notes.extend(body.notes());
        notes.extend(data.header.note());
        notes.extend(data.notes(&respellings));
        let Data { header, rows, preview, .. } = data;
        let headers = header.used_names();
        let plan = Plan { header, last_header_row: *header_rows.end(), left_out: body.left_out(), respellings };
        let preview = preview.into_iter().map(|line| plan.document(line)).collect();
        Ok((plan, Layout { sheet, rows, headers, header_rows, notes, preview }))
    }

    fn respellings(&self, columns: &[Evidence]) -> Result<Vec<Respelling>> {
        let has_decimal_commas = columns.iter().any(|column| column.numbers.has_decimal_commas(self.delimiter));
        let context = Context { told: self.options.decimals, delimiter: self.delimiter, has_decimal_commas };
        let respelling = |column: &Evidence| {
            Ok(Respelling {
                dates: column.dates.verdict(self.options.dates)?,
                decimals: column.numbers.verdict(context)?,
            })
        };
        columns.iter().map(respelling).collect()
    }
}

impl Size {
    fn add(&mut self, line: &Line, header: &Header) -> Result<()> {
        self.rows += 1;
        self.cells += line.cells.len().max(header.width());
        self.text_bytes += line.bytes() + header.bytes_per_row();
        if self.rows > MAX_ROWS || self.cells > MAX_CELLS || self.text_bytes > MAX_TEXT_BYTES {
            return Err(refused("it has over 50 million rows, a billion cells or 8 GiB of text; split it"));
        }
        Ok(())
    }
}

impl Data {
    fn add(&mut self, line: Line) -> Result<()> {
        require_saved_values(&line)?;
        // In a text file such a cell is a sign of a lost quote, which has shifted the others too.
        if self.is_text_file && line.cells.len() > self.header.width() {
            let row = line.number;
            return Err(refused(format!(
                "row {row} has more cells than the header; check its quotes, `delimiter` and `header_row`"
            )));
        }
        self.header.note_use(&line);
        self.rows += 1;
        if self.columns.len() < line.cells.len() {
            self.columns.resize(line.cells.len(), Evidence::default());
        }
        for (column, cell) in line.filled() {
            let evidence = &mut self.columns[column];
            evidence.dates.add(line.number, cell);
            evidence.numbers.add(line.number, cell);
            evidence.damage.add(cell);
        }
        if self.preview.len() < PREVIEW_ROWS && self.preview.iter().map(Line::bytes).sum::<usize>() < PREVIEW_BYTES {
            self.preview.push(line);
        }
        Ok(())
    }

    fn notes(&self, respellings: &[Respelling]) -> Vec<String> {
        let note = |what: &str, applies: &dyn Fn(usize) -> bool| {
            let columns = (0..self.columns.len()).filter(|&column| applies(column));
            let names: Vec<_> = columns.map(|column| format!("{:?}", self.header.name_of(column))).collect();
            (!names.is_empty()).then(|| format!("{what} {}", some_of(names.iter())))
        };
        let notes = [
            note("dates became ISO dates in", &|column| respellings[column].dates != Dates::Keep),
            note("numbers were spelled plainly in", &|column| respellings[column].decimals.is_some()),
            note("some cells may have a decimal comma, but were left as typed in", &|column| {
                self.columns[column].numbers.may_have_decimal_commas()
                    && respellings[column].decimals != Some(Decimals::Comma)
            }),
            note("dates seem to have become Excel's day numbers in", &|column| {
                self.columns[column].damage.looks_like_day_numbers(self.header.name_of(column))
            }),
            note("Excel seems to have rounded the long numbers in", &|column| {
                self.columns[column].damage.looks_rounded()
            }),
        ];
        notes.into_iter().flatten().collect()
    }
}

fn require_saved_values(line: &Line) -> Result<()> {
    let Some((column, _)) = line.filled().find(|&(_, cell)| cell == UNSAVED_FORMULA) else { return Ok(()) };
    Err(refused(format!(
        "the formula in {}{} has no saved value; open the file in a spreadsheet, and save it again",
        letters(column),
        line.number
    )))
}
