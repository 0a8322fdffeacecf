//! Finds the rows that are the header. Those above must plainly be a title; a doubt is an error.

use std::ops::RangeInclusive;

use super::in_doubt;
use super::line::{Line, Merge};
use crate::error::{Error, Result};
use crate::model::value::Kind;

pub const LINES_TO_JUDGE: usize = 20;
const MAX_LABEL_CHARS: usize = 16;

/// There is at least one line.
pub fn find(lines: &[Line]) -> Result<RangeInclusive<u64>> {
    let first = find_first(lines)?;
    Ok(lines[first].number..=find_last(&lines[first..])?)
}

/// Returns its place among the lines.
fn find_first(lines: &[Line]) -> Result<usize> {
    let width = lines.iter().map(Line::filled_count).max().unwrap_or(0);
    let place = (0..lines.len()).find(|&place| may_be_the_header(&lines[place], lines.get(place + 1), width));
    let place = place.unwrap_or(0);
    let (above, header) = (&lines[..place], &lines[place]);
    let Some(last) = above.last() else { return Ok(place) };

    let is_short = |line: &Line| {
        let filled = line.filled_count();
        is_title(line, width) || line.typed_cells < header.typed_cells || filled <= 2 && 3 * filled <= width
    };
    let signs = [
        header.number > last.number + 1,
        header.filled().all(|(_, cell)| Kind::of(cell) != Kind::Number),
        above.iter().all(is_short),
    ];
    if signs.into_iter().filter(|&holds| holds).count() >= 2 || above.iter().all(|line| is_banner(line, width)) {
        return Ok(place);
    }
    let (first, second) = (last.number, header.number);
    let choices = [first.to_string(), second.to_string(), format!("{first}-{second}")];
    Err(in_doubt(format!("the header may be row {first}, row {second} or both"), "header_row", choices))
}

/// `width` is how many cells the fullest row has.
fn may_be_the_header(line: &Line, next: Option<&Line>, width: usize) -> bool {
    let filled = line.filled_count();
    let covered = filled + line.wide_merges().map(|merge| merge.width - 1).sum::<usize>();
    let is_set_apart = next.is_some_and(|next| next.number > line.number + 1 && next.typed_cells > line.typed_cells);
    // A first column of row labels often has no header.
    let lacks_only_the_first = line.cell(0).is_empty() && filled + 1 == width;
    !is_title(line, width) && (2 * covered > width && !(is_set_apart && filled < width) || lacks_only_the_first)
}

/// A title, or a line such as `单位：元` or `Exported on: Monday`.
fn is_title(line: &Line, width: usize) -> bool {
    let filled = line.filled_count();
    let captions = line.filled().filter(|(_, cell)| label_of(cell).is_some()).count();
    is_banner(line, width) || filled < width && 2 * captions >= filled
}

/// One cell, merged across several columns.
fn is_banner(line: &Line, width: usize) -> bool {
    width > 1 && line.filled_count() == 1 && line.wide_merges().next().is_some()
}

/// The few words before the colon of a caption.
pub fn label_of(cell: &str) -> Option<&str> {
    let (label, rest) = cell.split_once([':', '：'])?;
    let is_words = label.chars().all(|c| c.is_alphabetic() || c.is_whitespace());
    let is_short = (1..=MAX_LABEL_CHARS).contains(&label.chars().count());
    (is_words && is_short && !rest.starts_with("//")).then_some(label)
}

/// The lines start with the header's first. Merges say how far down it goes.
fn find_last(lines: &[Line]) -> Result<u64> {
    let first = lines[0].number;
    let mut last = first;
    for (place, line) in lines.iter().enumerate() {
        last = line.merges.iter().map(|merge| line.number + merge.height - 1).fold(last, u64::max);
        let Some(next) = lines.get(place + 1).filter(|next| next.number <= last + 1) else { break };
        if next.number > last && !goes_on_in(line, next).ok_or_else(|| may_go_on(first, last))? {
            break;
        }
        last = last.max(next.number);
    }
    Ok(last)
}

/// Whether the lower row names the columns under the groups of the upper; nothing if that is in doubt.
fn goes_on_in(upper: &Line, lower: &Line) -> Option<bool> {
    let has_only_names = lower.filled().all(|(_, cell)| Kind::of(cell) == Kind::Text);
    if upper.merges.is_empty() {
        // A text file has lost the merges, and kept their blanks.
        let mut blanks = (1..lower.cells.len()).filter(|&column| upper.cell(column).is_empty()).peekable();
        let fills_the_blanks = blanks.peek().is_some() && blanks.all(|column| !lower.cell(column).is_empty());
        let leaves_the_first = !upper.cell(0).is_empty() && lower.cell(0).is_empty();
        return if has_only_names && fills_the_blanks && leaves_the_first { None } else { Some(false) };
    }
    let is_divided = |merge: &Merge| {
        lower.filled().filter(|(column, _)| (merge.column..merge.column + merge.width).contains(column)).count() > 1
    };
    if !upper.wide_merges().any(is_divided) {
        return Some(false);
    }
    let is_alone = |column: &usize| upper.wide_merges().all(|merge| merge.column != *column);
    let alone: Vec<_> = upper.filled().map(|(column, _)| column).filter(is_alone).collect();
    if alone.is_empty() {
        return has_only_names.then_some(true);
    }
    if alone.iter().all(|&column| lower.cell(column).is_empty()) {
        return Some(true);
    }
    if has_only_names { None } else { Some(false) }
}

fn may_go_on(first: u64, last: u64) -> Error {
    let next = last + 1;
    let without = if first == last { first.to_string() } else { format!("{first}-{last}") };
    in_doubt(format!("row {next} may be a part of the header"), "header_row", [format!("{first}-{next}"), without])
}
