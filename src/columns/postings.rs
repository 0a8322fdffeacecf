//! The rows of each value, for queries that would otherwise scan a column. They are worked out when first needed.

use super::codes::Codes;
use super::derived::Extent;
use super::dictionary::Code;
use super::{RowSet, bytes_of};

/// For a field with many values: the cells of each code, as a chain from the latest to the first.
#[derive(Clone, Default)]
pub struct Postings {
    latest: Vec<u32>,
    /// For each cell, the one before it with the same code.
    previous: Vec<u32>,
}

impl Postings {
    const END: u32 = u32::MAX;

    /// There are `distinct` codes in all.
    pub fn extend(&mut self, codes: &Codes, distinct: usize) {
        self.latest.resize(distinct, Self::END);
        self.previous.reserve(codes.len() - self.previous.len());
        for cell in self.previous.len()..codes.len() {
            let latest = &mut self.latest[codes.get(cell)];
            self.previous.push(*latest);
            *latest = cell as u32;
        }
    }

    pub fn cells_of(&self, code: Code) -> impl Iterator<Item = usize> {
        let cell = |link: &u32| (*link != Self::END).then_some(*link as usize);
        std::iter::successors(self.latest.get(code as usize).and_then(cell), move |&last| cell(&self.previous[last]))
    }
}

impl Extent for Postings {
    fn covered(&self) -> usize {
        self.previous.len()
    }

    fn bytes(&self) -> usize {
        bytes_of(&self.latest) + bytes_of(&self.previous)
    }
}

/// For a field with few values: the cells of one code, a bit each, which is an eighth of what a scan reads.
#[derive(Clone, Default)]
pub struct Bitmap {
    pub cells: RowSet,
}

impl Bitmap {
    /// There are `distinct` codes in all.
    pub fn extend(&mut self, codes: &Codes, code: Code, distinct: usize) {
        let covered = self.cells.len();
        self.cells.grow(codes.len());
        if covered == 0 {
            self.cells.insert_range(..);
            return codes.retain(&mut self.cells, &[code], distinct);
        }
        self.cells.extend((covered..codes.len()).filter(|&cell| codes.get(cell) == code as usize));
    }
}

impl Extent for Bitmap {
    fn covered(&self) -> usize {
        self.cells.len()
    }

    fn bytes(&self) -> usize {
        self.cells.len() / 8
    }
}
