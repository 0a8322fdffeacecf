//! Many strings in one buffer.

use super::bytes_of;

#[derive(Clone, Default)]
pub struct Strings {
    text: String,
    ends: Vec<usize>,
}

impl Strings {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn push(&mut self, string: &str) {
        self.push_with(|text| text.push_str(string));
    }

    /// Adds the string that `write` appends.
    pub fn push_with(&mut self, write: impl FnOnce(&mut String)) {
        write(&mut self.text);
        self.ends.push(self.text.len());
    }

    pub fn truncate(&mut self, length: usize) {
        self.text.truncate(self.start_of(length));
        self.ends.truncate(length);
    }

    #[inline]
    pub fn get(&self, place: usize) -> &str {
        &self.text[self.start_of(place)..self.ends[place]]
    }

    /// All the strings, one after the other.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Where a string starts in [`Self::text`]. The place after the last gives the end.
    pub fn start_of(&self, place: usize) -> usize {
        place.checked_sub(1).map_or(0, |previous| self.ends[previous])
    }

    /// The length of the strings from this one on.
    pub fn bytes_from(&self, place: usize) -> usize {
        self.text.len() - self.start_of(place)
    }

    /// The string that holds this byte of [`Self::text`], which is known not to lie before the string at `from`.
    pub fn place_at(&self, offset: usize, from: usize) -> usize {
        place_at(&self.ends, offset, from)
    }

    pub fn bytes(&self) -> usize {
        self.text.len() + bytes_of(&self.ends)
    }
}

/// The item that holds this offset, given where each item ends. It is known not to lie before the item at `from`.
pub fn place_at(ends: &[usize], offset: usize, from: usize) -> usize {
    // It is mostly near, so the search widens from there.
    let mut width = 1;
    while from + width < ends.len() && ends[from + width] <= offset {
        width *= 2;
    }
    from + ends[from..ends.len().min(from + width)].partition_point(|&end| end <= offset)
}
