//! One row of a file, as every reader gives it.

use super::refused;
use crate::error::Result;
use crate::model::document::MAX_BYTES;
use crate::model::upload::MAX_COLUMNS;

/// Stands in a cell whose formula has no saved value.
pub const UNSAVED_FORMULA: &str = "\0";

/// Is given each row that is not empty.
pub type Take<'a> = &'a mut dyn FnMut(Line) -> Result<()>;

#[derive(Clone, Debug, Default)]
pub struct Line {
    /// From 1, as a spreadsheet shows it.
    pub number: u64,
    /// The last one is not empty.
    pub cells: Vec<String>,
    /// How many cells the row has in a text file, empty ones included. A workbook's rows all have 0.
    pub typed_cells: usize,
    /// Those whose top left cell is here.
    pub merges: Vec<Merge>,
    /// The columns that a merged cell above has filled.
    pub inherited: Vec<usize>,
    bytes: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Merge {
    pub column: usize,
    pub width: usize,
    pub height: u64,
}

impl Line {
    pub fn new(number: u64) -> Self {
        Self { number, ..Self::default() }
    }

    pub fn set(&mut self, column: usize, text: String) -> Result<()> {
        if text.is_empty() {
            return Ok(());
        }
        self.bytes += text.len();
        if column >= MAX_COLUMNS {
            return Err(refused(format!("row {} has more than {MAX_COLUMNS} columns", self.number)));
        }
        if self.bytes > MAX_BYTES {
            return Err(refused(format!("row {} has more than {} MiB of text", self.number, MAX_BYTES >> 20)));
        }
        if column >= self.cells.len() {
            self.cells.resize(column + 1, String::new());
        }
        self.cells[column] = text;
        Ok(())
    }

    /// Hands the row over, unless it is empty.
    pub fn give_to(mut self, take: Take<'_>) -> Result<()> {
        let cells = &self.cells;
        self.merges.retain(|merge| cells.get(merge.column).is_some_and(|cell| !cell.is_empty()));
        if self.cells.is_empty() { Ok(()) } else { take(self) }
    }

    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    /// The cells that are not empty, each with its column.
    pub fn filled(&self) -> impl Iterator<Item = (usize, &str)> {
        self.cells.iter().map(String::as_str).enumerate().filter(|(_, cell)| !cell.is_empty())
    }

    pub fn first_filled(&self) -> &str {
        self.filled().next().map_or("", |(_, cell)| cell)
    }

    pub fn filled_count(&self) -> usize {
        self.filled().count()
    }

    pub fn wide_merges(&self) -> impl Iterator<Item = &Merge> {
        self.merges.iter().filter(|merge| merge.width > 1)
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// What it takes to hold it, blank cells included.
    pub fn memory(&self) -> usize {
        self.bytes + size_of_val(self.cells.as_slice())
    }
}

/// The merged cells that reach down into the rows to come.
#[derive(Default)]
pub struct OpenMerges(Vec<OpenMerge>);

struct OpenMerge {
    column: usize,
    last_row: u64,
    text: String,
}

impl OpenMerges {
    /// Gives the row the text of each merged cell that covers it.
    pub fn fill(&mut self, line: &mut Line) -> Result<()> {
        self.0.retain(|open| open.last_row >= line.number);
        for open in &self.0 {
            line.set(open.column, open.text.clone())?;
            line.inherited.push(open.column);
        }
        for &Merge { column, height, .. } in line.merges.iter().filter(|merge| merge.height > 1) {
            self.0.push(OpenMerge { column, last_row: line.number + height - 1, text: line.cell(column).into() });
        }
        Ok(())
    }
}

/// A column's letters, as a spreadsheet shows them.
pub fn letters(column: usize) -> String {
    let last = char::from(b'A' + (column % 26) as u8);
    (column / 26).checked_sub(1).map(letters).unwrap_or_default() + last.encode_utf8(&mut [0; 4])
}

/// The first few of many things, for a note.
pub fn some_of(items: impl ExactSizeIterator<Item = impl ToString>) -> String {
    const SHOWN: usize = 20;
    let more = items.len().saturating_sub(SHOWN);
    let shown = items.take(SHOWN).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    if more == 0 { shown } else { format!("{shown} and {more} more") }
}
