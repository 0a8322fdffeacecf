//! Finds the header row, and gives every column a name of its own.

use super::Line;
use crate::error::{Error, Result};
use crate::model::text::normalize;
use crate::model::value::Kind;
use crate::model::{HashMap, HashSet, to_json};

pub const LINES_TO_JUDGE: usize = 20;

/// The number of the header's row. Rows above it must be plainly a title; a doubt is an error.
pub fn find(lines: &[Line]) -> Result<u64> {
    let filled = |line: &Line| line.cells.iter().filter(|cell| !cell.is_empty()).count();
    let width = lines.iter().map(filled).max().unwrap_or(0);
    // A first column of row labels often has no header.
    let lacks_only_the_first = |line: &Line| line.cells[0].is_empty() && filled(line) + 1 == width;
    let is_set_apart = |place: usize| {
        lines
            .get(place + 1)
            .is_some_and(|next| next.number > lines[place].number + 1 && next.cells.len() > lines[place].cells.len())
    };
    let is_full = |place: &usize| {
        2 * filled(&lines[*place]) > width && !(is_set_apart(*place) && filled(&lines[*place]) < width)
            || lacks_only_the_first(&lines[*place])
    };
    let place = (0..lines.len()).find(is_full).unwrap_or(0);
    let (above, header) = (&lines[..place], &lines[place]);
    let Some(last) = above.last() else { return Ok(header.number) };

    let has_gap = header.number > last.number + 1;
    let is_short =
        |line: &Line| line.cells.len() < header.cells.len() || filled(line) <= 2 && 3 * filled(line) <= width;
    let has_only_names = header.cells.iter().all(|cell| Kind::of(cell) != Kind::Number);
    if has_gap && (has_only_names || above.iter().all(is_short)) || has_only_names && above.iter().all(is_short) {
        return Ok(header.number);
    }
    let (first, second) = (last.number, header.number);
    Err(Error::Invalid(format!(
        "the header may be row {first} or row {second}; say which with --header-row, or join both with --header-row {first}-{second}"
    )))
}

pub struct Header {
    columns: Vec<Column>,
    /// How many cells the header's rows have.
    width: usize,
    taken: HashSet<String>,
    /// The next number to try for each repeated name.
    repeats: HashMap<String, usize>,
}

struct Column {
    name: String,
    /// The name as JSON, with its colon.
    key: String,
    is_renamed: bool,
    /// A column with neither a header nor a value is only padding.
    is_used: bool,
}

impl Header {
    /// Of several rows, an upper cell spans the blank ones to its right, as a merged cell does.
    pub fn new(rows: &[Line]) -> Self {
        let width = rows.iter().map(|row| row.cells.len()).max().unwrap_or(0);
        let mut spanning = vec![""; rows.len()];
        let mut names = Vec::new();
        for place in 0..width {
            let cells: Vec<_> = rows.iter().map(|row| row.cells.get(place).map_or("", String::as_str)).collect();
            let first = cells.iter().position(|cell| !cell.is_empty()).unwrap_or(0);
            spanning[first..].copy_from_slice(&cells[first..]);
            let parts: Vec<_> = spanning.iter().copied().filter(|part| !part.is_empty()).collect();
            names.push(normalize(&parts.join(" / ")).into_owned());
        }
        let mut header =
            Self { columns: Vec::new(), width, taken: names.iter().cloned().collect(), repeats: HashMap::default() };
        let mut seen = HashSet::default();
        for name in names {
            let is_first = !name.is_empty() && seen.insert(name.clone());
            header.add(name, is_first);
        }
        header
    }

    fn add(&mut self, wanted: String, is_free: bool) {
        let is_used = !wanted.is_empty();
        let base = if is_used { wanted } else { format!("column {}", letters(self.columns.len())) };
        let mut name = base.clone();
        while !is_free && !self.taken.insert(name.clone()) {
            let repeat = self.repeats.entry(base.clone()).or_insert(1);
            *repeat += 1;
            name = format!("{base} ({repeat})");
        }
        self.columns.push(Column { key: to_json(&name) + ":", name, is_renamed: !is_free, is_used });
    }

    pub fn width(&self) -> usize {
        self.width
    }

    /// Has a member for each named column, and for each other one that has a value.
    pub fn document(&mut self, cells: &[String]) -> String {
        while self.columns.len() < cells.len() {
            self.add(String::new(), false);
        }
        let mut document = String::from("{");
        for (place, column) in self.columns.iter_mut().enumerate() {
            let cell = cells.get(place).map_or("", String::as_str);
            if !cell.is_empty() || !column.is_renamed {
                column.is_used = true;
                document.extend([&column.key, &to_json(&cell), ","]);
            }
        }
        document.pop();
        document + "}"
    }

    pub fn notes(&self) -> Option<String> {
        let renamed = self.columns.iter().filter(|column| column.is_used && column.is_renamed);
        let names: Vec<_> = renamed.map(|column| format!("{:?}", column.name)).collect();
        (!names.is_empty()).then(|| format!("blank or repeated headers became {}", names.join(", ")))
    }

    pub fn into_names(self) -> Vec<String> {
        self.columns.into_iter().filter(|column| column.is_used).map(|column| column.name).collect()
    }
}

/// A column's letters, as a spreadsheet shows them.
fn letters(place: usize) -> String {
    let last = char::from(b'A' + (place % 26) as u8);
    (place / 26).checked_sub(1).map(letters).unwrap_or_default() + last.encode_utf8(&mut [0; 4])
}
