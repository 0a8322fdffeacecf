//! Finds the rows that are the header. Those above must plainly be a title; a doubt is an error.

use std::ops::RangeInclusive;

use super::captions::{is_bare_label, label_of};
use super::in_doubt;
use super::line::{Line, Merge};
use crate::error::{Error, Result};
use crate::model::value::Kind;

pub const LINES_TO_JUDGE: usize = 20;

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
    if let [next, after, ..] = &lines[place + 1..]
        && may_be_a_sub_title(header, next, after)
    {
        return Err(may_be_either(header.number, next.number, None));
    }
    let Some(last) = above.last() else { return Ok(place) };

    let signs = [
        header.number > last.number + 1,
        header.filled().all(|(_, cell)| Kind::of(cell) != Kind::Number),
        above.iter().all(|line| is_too_short_for_a_header(line, header, width)),
    ];
    if signs.into_iter().filter(|&holds| holds).count() >= 2 || above.iter().all(|line| is_banner(line, width)) {
        return Ok(place);
    }
    let topmost = above.iter().map(|line| (line.number, line.filled_count())).find(|&(_, filled)| filled > 1);
    Err(may_be_either(last.number, header.number, topmost.map(|(number, _)| number)))
}

/// The next row is fuller, and has names above numbers.
fn may_be_a_sub_title(line: &Line, next: &Line, after: &Line) -> bool {
    let is_above_a_number = |(column, _)| Kind::of(after.cell(column)) == Kind::Number;
    let is_fuller = line.merges.is_empty() && next.filled_count() > line.filled_count();
    is_fuller && has_only_names(next) && next.filled().any(is_above_a_number)
}

/// Stray cells beside a narrow table make its header look short. That header still starts with cells side by side.
fn is_too_short_for_a_header(line: &Line, header: &Line, width: usize) -> bool {
    let filled = line.filled_count();
    let is_side_by_side = filled > 1 && filled == line.cells.len();
    if line.typed_cells < header.typed_cells {
        true
    } else if is_title(line, width) {
        !(is_side_by_side && filled > 2 && line.filled().all(|(_, cell)| is_bare_label(cell)))
    } else {
        !is_side_by_side && filled <= 2 && 3 * filled <= width
    }
}

fn may_be_either(first: u64, second: u64, topmost: Option<u64>) -> Error {
    let topmost = topmost.filter(|&topmost| topmost < first);
    let rows = topmost.into_iter().chain([first, second]).map(|row| row.to_string());
    let choices = rows.chain([format!("{first}-{second}")]);
    in_doubt(format!("the header may be row {first}, row {second} or both"), "header_row", choices)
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

/// The lines start with the header's first. Merges say how far down it goes.
fn find_last(lines: &[Line]) -> Result<u64> {
    let first = lines[0].number;
    let mut last = first;
    for (place, line) in lines.iter().enumerate() {
        let bottom = line.merges.iter().map(|merge| line.number + merge.height - 1).fold(last, u64::max);
        let covered = lines.get(place + 1).filter(|next| next.number > last && next.number <= bottom);
        if !covered.map_or(Some(true), |next| reaches_into(line, next)).ok_or_else(|| may_go_on(first, last))? {
            break;
        }
        last = bottom;
        let Some(next) = lines.get(place + 1).filter(|next| next.number <= last + 1) else { break };
        if next.number > last && !goes_on_in(line, next).ok_or_else(|| may_go_on(first, last))? {
            break;
        }
        last = last.max(next.number);
    }
    Ok(last)
}

/// Whether the upper row's tall merges belong to the header, and not to a box beside the table; nothing if that is in doubt.
fn reaches_into(upper: &Line, lower: &Line) -> Option<bool> {
    let first_column = upper.filled().next().map(|(column, _)| column);
    let starts_tall = upper.merges.iter().any(|merge| merge.height > 1 && Some(merge.column) == first_column);
    if starts_tall && 2 * upper.merges.len() >= upper.filled_count() || goes_on_in(upper, lower)? {
        return Some(true);
    }
    if starts_tall || has_only_names(lower) { None } else { Some(false) }
}

/// Whether the lower row names the columns under the groups of the upper; nothing if that is in doubt.
fn goes_on_in(upper: &Line, lower: &Line) -> Option<bool> {
    let has_only_names = has_only_names(lower);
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

fn has_only_names(line: &Line) -> bool {
    line.filled().all(|(_, cell)| Kind::of(cell) == Kind::Text)
}

fn may_go_on(first: u64, last: u64) -> Error {
    let next = last + 1;
    let without = if first == last { first.to_string() } else { format!("{first}-{last}") };
    in_doubt(format!("row {next} may be a part of the header"), "header_row", [format!("{first}-{next}"), without])
}
