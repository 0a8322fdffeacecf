//! Tells the rows of the table from the others below its header: that header again, units, totals, and notes.
//!
//! A row is left out only if it plainly is no data, and is then named in a note. A doubt is an error.

use std::collections::{BTreeMap, VecDeque};

use serde::Deserialize;

use super::captions::{is_bare_label, is_caption, is_labelled_as_a_note};
use super::in_doubt;
use super::line::{Line, Take, some_of};
use super::totals::Totals;
use crate::error::Result;
use crate::model::value::Kind;

/// More short rows than this in a run are data.
const MAX_HELD: usize = 50;
const MAX_NOTE_BYTES: usize = 64 << 10;
const UNITS: &[&str] = &["-", "%", "$", "¥", "€", "£", "元", "万元", "亿元", "人", "个", "吨", "kg", "cm", "km"];

/// What to do with rows that may be no data.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, clap::ValueEnum, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ExtraRows {
    /// Import every row below the header
    Keep,
    /// Leave out the doubtful ones too
    Drop,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Extra {
    Header,
    Units,
    Totals,
    Note,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Certainty {
    Plainly,
    Maybe,
}

pub struct Body {
    choice: Option<ExtraRows>,
    /// The titles and the header, which a sheet made for printing repeats on each page.
    top: Vec<Line>,
    width: usize,
    totals: Totals,
    /// The fewest cells that a row of data has had.
    fewest_cells: usize,
    /// Rows that are notes if the table ends after them, each with whether a gap or totals came before it.
    held: VecDeque<(Line, bool)>,
    last_number: u64,
    follows_totals: bool,
    left_out: BTreeMap<Extra, Vec<u64>>,
}

impl Body {
    /// `width` is the header's, and `last_number` that of its last row.
    pub fn new(choice: Option<ExtraRows>, top: Vec<Line>, width: usize, last_number: u64) -> Self {
        Self {
            choice,
            top,
            width,
            totals: Totals::default(),
            fewest_cells: width,
            held: VecDeque::new(),
            last_number,
            follows_totals: false,
            left_out: BTreeMap::new(),
        }
    }

    /// `keep` is given the rows of data, in order.
    pub fn take(&mut self, line: Line, keep: Take<'_>) -> Result<()> {
        // In a single column, nothing tells a note from a value.
        if self.choice == Some(ExtraRows::Keep) || self.width < 2 {
            return keep(line);
        }
        let is_set_apart = std::mem::take(&mut self.follows_totals) || line.number > self.last_number + 1;
        self.last_number = line.number;
        if self.top.last().is_some_and(|header| line.number == header.number + 1) && is_units(&line) {
            return self.leave_out(&line, Extra::Units, Certainty::Plainly);
        }
        if self.top.iter().any(|upper| upper.cells == line.cells) {
            self.end_table(keep)?;
            return self.leave_out(&line, Extra::Header, Certainty::Plainly);
        }
        if let Some(certainty) = self.totals.recognize(&line) {
            self.follows_totals = true;
            return self.leave_out(&line, Extra::Totals, certainty);
        }
        let filled = line.filled_count();
        let may_be_a_note =
            filled < self.fewest_cells || is_set_apart && filled == 1 || self.is_marked_as_a_note(&line);
        if may_be_a_note && line.bytes() <= MAX_NOTE_BYTES {
            self.totals.add(&line);
            self.held.push_back((line, is_set_apart));
            return self.release(MAX_HELD, keep);
        }
        self.release(0, keep)?;
        self.totals.add(&line);
        keep(line)
    }

    /// Passes held rows on as data, until so many are left.
    fn release(&mut self, left: usize, keep: Take<'_>) -> Result<()> {
        while self.held.len() > left
            && let Some((line, _)) = self.held.pop_front()
        {
            if self.is_marked_as_a_note(&line) && line.filled_count() < self.fewest_cells {
                self.leave_out(&line, Extra::Note, Certainty::Maybe)?;
            } else {
                self.fewest_cells = self.fewest_cells.min(line.filled_count());
                keep(line)?;
            }
        }
        Ok(())
    }

    /// The first held row that looks like a note ends the table.
    pub fn end_table(&mut self, keep: Take<'_>) -> Result<()> {
        while let Some((line, is_set_apart)) = self.held.front() {
            match self.as_a_note(line, *is_set_apart) {
                Some(certainty) => return self.leave_out_held_rows(certainty),
                None => self.release(self.held.len() - 1, keep)?,
            }
        }
        Ok(())
    }

    /// The first may be only a heading within the table, so each of the others is judged too.
    fn leave_out_held_rows(&mut self, first_certainty: Certainty) -> Result<()> {
        let mut follows_a_caption = false;
        for (place, (line, _)) in std::mem::take(&mut self.held).iter().enumerate() {
            let goes_on = follows_a_caption && line.filled_count() == 1;
            let certainty = match place {
                0 => first_certainty,
                _ if goes_on || has_only_captions(line) || self.is_marked_as_a_note(line) => Certainty::Plainly,
                _ => Certainty::Maybe,
            };
            follows_a_caption |= has_only_captions(line);
            self.leave_out(line, Extra::Note, certainty)?;
        }
        Ok(())
    }

    fn as_a_note(&self, line: &Line, is_set_apart: bool) -> Option<Certainty> {
        let filled = line.filled_count();
        if self.is_marked_as_a_note(line) {
            let is_one_note = filled == 1 || filled < self.fewest_cells && is_bare_label(line.first_filled());
            let is_plain = is_one_note || is_set_apart || has_only_captions(line);
            Some(if is_plain { Certainty::Plainly } else { Certainty::Maybe })
        } else if has_only_captions(line) {
            if is_set_apart { Some(Certainty::Plainly) } else { (filled > 1).then_some(Certainty::Maybe) }
        } else {
            (is_set_apart && filled == 1 && self.width > 2).then_some(Certainty::Maybe)
        }
    }

    /// It starts with a label such as `注：`, is a line to sign, or is one cell that is merged across most of the table.
    fn is_marked_as_a_note(&self, line: &Line) -> bool {
        is_labelled_as_a_note(line.first_filled())
            || line.filled().all(|(_, cell)| is_bare_label(cell))
            || line.wide_merges().any(|merge| 2 * merge.width > self.width && line.filled_count() == 1)
    }

    fn leave_out(&mut self, line: &Line, extra: Extra, certainty: Certainty) -> Result<()> {
        if certainty == Certainty::Maybe && self.choice.is_none() {
            let start: String =
                line.filled().map(|(_, cell)| cell).take(3).collect::<Vec<_>>().join(" | ").chars().take(60).collect();
            let what = if extra == Extra::Totals { "totals" } else { "a note" };
            let message = format!("row {} ({start:?}) may be data or {what}", line.number);
            return Err(in_doubt(message, "extra_rows", ["keep", "drop"]));
        }
        self.left_out.entry(extra).or_default().push(line.number);
        Ok(())
    }

    /// The numbers of the rows that were left out, in order.
    pub fn left_out(&self) -> Vec<u64> {
        let mut numbers: Vec<_> = self.left_out.values().flatten().copied().collect();
        numbers.sort_unstable();
        numbers
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.left_out.iter().map(|(extra, numbers)| {
            let what = match extra {
                Extra::Header => "a repeated header",
                Extra::Units => "units",
                Extra::Totals => "totals",
                Extra::Note => "notes",
            };
            format!("left out as {what}: row {}", some_of(numbers.iter()))
        })
    }
}

fn has_only_captions(line: &Line) -> bool {
    line.filled().all(|(_, cell)| is_caption(cell))
}

/// Its first cell is blank, and each other is a sign, a common unit or some words in brackets.
fn is_units(line: &Line) -> bool {
    let is_unit = |cell: &str| {
        let is_bracketed = cell.starts_with(['(', '（', '[']) && cell.ends_with([')', '）', ']']);
        UNITS.contains(&cell) || is_bracketed && Kind::of(cell) == Kind::Text
    };
    line.cell(0).is_empty() && line.filled().all(|(_, cell)| is_unit(cell))
}
