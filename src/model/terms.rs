//! The (field, value) pairs of one row.

use std::cmp::Ordering;

use super::document::FieldRules;

/// Starts the name of a field that holds a foreign key or a row's table, so that a cascade can find its rows.
/// Real names are trimmed, so none starts with it.
pub const FOREIGN_KEY_MARK: char = ' ';

pub type Term<'a> = (&'a str, &'a str);

/// Takes the terms of one row as they are found. One may come twice.
pub trait TermSink {
    fn push(&mut self, field: &str, value: &str);

    /// Is given every value as the document has it: not trimmed, and blank or unsearchable ones too.
    fn push_as_written(&mut self, _field: &str, _text: &str) {}

    /// Takes back the row's terms so far.
    fn clear(&mut self);
}

/// A set of terms in a few allocations, whatever their number.
#[derive(Clone, Debug, Default)]
pub struct Terms {
    text: String,
    /// Where each field starts, where its value starts, and where that ends.
    spans: Vec<[u32; 3]>,
    /// Those of `query_only_fields`. They have no sets, so only [`Self::queryable`] gives them.
    query_only: Vec<[u32; 3]>,
}

impl Terms {
    pub fn with_capacity(bytes: usize) -> Self {
        Self { text: String::with_capacity(bytes), spans: Vec::with_capacity(16), query_only: Vec::new() }
    }

    /// Call it after the last term has been pushed.
    pub fn seal(&mut self, rules: &FieldRules) {
        let text = &self.text;
        if !rules.query_only.is_empty() {
            let has_no_sets = |field: &str| !field.starts_with(FOREIGN_KEY_MARK) && rules.is_query_only(field);
            self.query_only = self.spans.extract_if(.., |span| has_no_sets(term(text, span).0)).collect();
        }
        self.spans.sort_unstable_by(|a, b| order(term(text, a), term(text, b)));
        self.spans.dedup_by(|a, b| term(text, a) == term(text, b));
    }

    pub fn len(&self) -> usize {
        self.spans.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = Term<'_>> {
        self.spans.iter().map(|span| term(&self.text, span))
    }

    /// One may come twice.
    pub fn queryable(&self) -> impl Iterator<Item = Term<'_>> {
        self.iter().chain(self.query_only.iter().map(|span| term(&self.text, span)))
    }

    pub fn values<'a>(&'a self, field: &'a str) -> impl Iterator<Item = &'a str> {
        let start = self.spans.partition_point(|span| order(term(&self.text, span), (field, "")).is_lt());
        let rest = self.spans[start..].iter().map(|span| term(&self.text, span));
        rest.map_while(move |(name, value)| (name == field).then_some(value))
    }

    pub fn contains(&self, wanted: Term<'_>) -> bool {
        self.spans.binary_search_by(|span| order(term(&self.text, span), wanted)).is_ok()
    }

    /// The terms that `other` lacks.
    pub fn without<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = Term<'a>> {
        let mut others = other.iter().peekable();
        self.iter().filter(move |&mine| {
            while others.next_if(|&theirs| order(theirs, mine).is_lt()).is_some() {}
            others.next_if_eq(&mine).is_none()
        })
    }
}

impl TermSink for Terms {
    fn push(&mut self, field: &str, value: &str) {
        let start = self.text.len() as u32;
        self.text.push_str(field);
        self.text.push_str(value);
        self.spans.push([start, start + field.len() as u32, self.text.len() as u32]);
    }

    fn clear(&mut self) {
        self.text.clear();
        self.spans.clear();
    }
}

fn term<'a>(text: &'a str, &[start, middle, end]: &[u32; 3]) -> Term<'a> {
    (&text[start as usize..middle as usize], &text[middle as usize..end as usize])
}

/// Shorter names first, as MySQL orders JSON keys, so that most rows arrive sorted.
fn order(a: Term<'_>, b: Term<'_>) -> Ordering {
    a.0.len().cmp(&b.0.len()).then_with(|| a.cmp(&b))
}
