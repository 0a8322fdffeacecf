//! The search box.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::model::Text;
use crate::model::value::{Spelling, Word};

/// Each word must be found in some field.
#[derive(Debug)]
pub struct Search {
    pub words: Vec<Word>,
    /// Nothing stands for every field of the document.
    pub fields: Option<BTreeSet<Text>>,
    pub is_fuzzy: bool,
}

impl Search {
    /// The words have been folded.
    pub fn new(mut words: Vec<&str>, fields: Option<BTreeSet<Text>>, is_fuzzy: bool) -> Self {
        words.sort_unstable();
        Self { words: words.into_iter().map(|word| Word::new(word, is_fuzzy)).collect(), fields, is_fuzzy }
    }

    /// The same for every spelling of the search.
    pub fn canonical(&self) -> Value {
        let words: Vec<_> = self.words.iter().map(|word| &word.text).collect();
        json!([words, self.fields, self.is_fuzzy])
    }

    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        let of_word = |word: &Word| 128 + word.text.len() + word.spelling.as_ref().map_or(0, |_| Spelling::BYTES);
        let of_fields: usize = self.fields.iter().flatten().map(|field| 64 + field.len()).sum();
        of_fields + self.words.iter().map(of_word).sum::<usize>()
    }
}
