//! Gives every column a name of its own, and writes the documents.

use super::line::{Line, letters, some_of};
use super::refused;
use crate::error::Result;
use crate::model::text::normalize;
use crate::model::upload::MAX_COLUMNS;
use crate::model::{HashMap, HashSet, to_json};

/// A merged cell is a part of the name of every column under it.
const MAX_NAMES_BYTES: usize = 4 << 20;

pub struct Header {
    columns: Vec<Column>,
    /// How many cells the header's rows have.
    width: usize,
    /// What the names add to each document.
    bytes_per_row: usize,
    taken: HashSet<String>,
    /// The next number to try for each repeated name.
    repeats: HashMap<String, usize>,
}

struct Column {
    name: String,
    /// The name as JSON, with its colon.
    key: String,
    /// Its header was blank or repeated. It is then only padding, unless it has a value.
    is_renamed: bool,
    has_a_value: bool,
}

impl Header {
    pub fn new(rows: &[Line]) -> Result<Self> {
        let names = names_in(rows)?;
        let mut header = Self {
            columns: Vec::new(),
            width: names.len(),
            bytes_per_row: names.iter().map(String::len).sum(),
            taken: names.iter().cloned().collect(),
            repeats: HashMap::default(),
        };
        let mut seen = HashSet::default();
        for name in names {
            let is_first = !name.is_empty() && seen.insert(name.clone());
            let column = if is_first { Column::new(name, false) } else { header.renamed(name) };
            header.columns.push(column);
        }
        Ok(header)
    }

    /// The next column, whose header is blank or taken.
    fn renamed(&mut self, wanted: String) -> Column {
        let base = if wanted.is_empty() { format!("column {}", letters(self.columns.len())) } else { wanted };
        let mut name = base.clone();
        while !self.taken.insert(name.clone()) {
            let repeat = self.repeats.entry(base.clone()).or_insert(1);
            *repeat += 1;
            name = format!("{base} ({repeat})");
        }
        Column::new(name, true)
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn named_count(&self) -> usize {
        self.columns.iter().filter(|column| !column.is_renamed).count()
    }

    pub fn bytes_per_row(&self) -> usize {
        self.bytes_per_row
    }

    pub fn name_of(&self, column: usize) -> &str {
        &self.columns[column].name
    }

    /// Call it with each row before any document is written.
    pub fn note_use(&mut self, line: &Line) {
        while self.columns.len() < line.cells.len() {
            let column = self.renamed(String::new());
            self.columns.push(column);
        }
        line.filled().for_each(|(column, _)| self.columns[column].has_a_value = true);
    }

    /// Has a member for each named column, and for each other one that has a value.
    pub fn document(&self, line: &Line) -> String {
        let mut document = String::with_capacity(line.bytes() + self.bytes_per_row + 8 * self.width);
        for (place, column) in self.columns.iter().enumerate().take(self.width.max(line.cells.len())) {
            let cell = line.cell(place);
            if !cell.is_empty() || !column.is_renamed {
                document.extend([if document.is_empty() { "{" } else { "," }, &column.key, &to_json(&cell)]);
            }
        }
        document + "}"
    }

    pub fn note(&self) -> Option<String> {
        let renamed = self.columns.iter().filter(|column| column.is_renamed && column.has_a_value);
        let names: Vec<_> = renamed.map(|column| format!("{:?}", column.name)).collect();
        (!names.is_empty()).then(|| format!("blank or repeated headers became {}", some_of(names.iter())))
    }

    pub fn used_names(&self) -> Vec<String> {
        let used = self.columns.iter().filter(|column| column.has_a_value || !column.is_renamed);
        used.map(|column| column.name.clone()).collect()
    }
}

impl Column {
    fn new(name: String, is_renamed: bool) -> Self {
        Self { key: to_json(&name) + ":", name, is_renamed, has_a_value: false }
    }
}

/// For each column, the cells above it from the top down, each once.
fn names_in(rows: &[Line]) -> Result<Vec<String>> {
    let merged_width = rows.iter().flat_map(Line::wide_merges).map(|merge| merge.column + merge.width);
    let width = rows.iter().map(|row| row.cells.len().max(row.typed_cells)).chain(merged_width).max().unwrap_or(0);
    let has_merges = rows.iter().any(|row| !row.merges.is_empty());
    let mut names = Vec::new();
    let mut bytes = 0;
    let mut parts = vec![""; rows.len()];
    for column in 0..width.min(MAX_COLUMNS) {
        let cells: Vec<_> = rows.iter().map(|row| cell_covering(row, column)).collect();
        // Without merges to say so, an upper cell spans the blank ones to its right.
        let spanned = if has_merges { 0 } else { cells.iter().position(|cell| !cell.is_empty()).unwrap_or(0) };
        parts[spanned..].copy_from_slice(&cells[spanned..]);
        let mut filled: Vec<_> = parts.iter().copied().filter(|part| !part.is_empty()).collect();
        filled.dedup();
        let name = filled.join(" / ");
        bytes += name.len();
        if bytes > MAX_NAMES_BYTES {
            return Err(refused("the headers have over 4 MiB of text; check `header_row`"));
        }
        names.push(normalize(&name).into_owned());
    }
    Ok(names)
}

fn cell_covering(row: &Line, column: usize) -> &str {
    let merge = row.wide_merges().find(|merge| (merge.column..merge.column + merge.width).contains(&column));
    row.cell(merge.map_or(column, |merge| merge.column))
}
