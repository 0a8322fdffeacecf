//! Output for people: tables, progress bars, and text that cannot steer the terminal.

use std::io::{ErrorKind, Write};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::error::{Error, Result};
use crate::model::to_json;

const MAX_CELL_WIDTH: usize = 48;

/// A reader that has seen enough, as `head` does, is no error.
pub fn print_raw(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Error::io("cannot write the output")(error)),
        _ => Ok(()),
    }
}

pub fn print(lines: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
    print_raw(&lines.into_iter().map(|line| printable(line.as_ref()) + "\n").collect::<String>())
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print_raw(&(to_json(value) + "\n"))
}

pub fn printable(text: &str) -> String {
    let is_unsafe = |c: char| c.is_control() || matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// Lines whose columns align, wide characters included.
pub fn table(rows: &[Vec<String>]) -> Vec<String> {
    let rows: Vec<Vec<_>> =
        rows.iter().map(|row| row.iter().map(|cell| shortened(&printable(cell))).collect()).collect();
    let width = |column: usize| rows.iter().filter_map(|row| Some(row.get(column)?.width())).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(width).collect();
    let line = |row: &Vec<String>| {
        let padded = row.iter().zip(&widths).map(|(cell, width)| cell.clone() + &" ".repeat(width + 2 - cell.width()));
        padded.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

fn shortened(cell: &str) -> String {
    if cell.width() <= MAX_CELL_WIDTH {
        return cell.into();
    }
    let mut left = MAX_CELL_WIDTH - 1;
    let fits = |c: &char| left.checked_sub(c.width().unwrap_or(0)).map(|rest| left = rest).is_some();
    cell.chars().take_while(fits).chain(['…']).collect()
}

/// Drawn on a terminal only.
pub struct Progress(ProgressBar);

impl Progress {
    pub fn new(doing: &'static str) -> Self {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {human_pos} rows, {elapsed}")
            .expect("the template is valid");
        Self(ProgressBar::new(1).with_style(style).with_message(doing).with_finish(ProgressFinish::AndClear))
    }

    pub fn name(&self, doing: &'static str) {
        self.0.set_message(doing);
    }

    pub fn show(&self, rows: u64, expected: u64) {
        self.0.set_length(expected.max(rows));
        self.0.set_position(rows);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_text_aligns_and_escapes_are_shown() {
        let rows = [["省份", "n"], ["a\x1b[2J", "1"]].map(|row| row.map(String::from).to_vec());
        assert_eq!(table(&rows), ["省份        n", r"a\u{1b}[2J  1"]);
    }
}
