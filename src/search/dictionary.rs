//! A field's values in natural order.

use std::collections::BTreeSet;
use std::ops::Bound;

use parking_lot::RwLock;

use crate::model::Text;
use crate::model::text::Natural;
use crate::query::filter::Test;

/// How many values are tested before the writer and other tasks get a turn.
const STRIDE: usize = 20_000;

pub struct Dictionary(RwLock<Values>);

struct Values {
    sorted: BTreeSet<Natural>,
    /// A value stays listed after its last row has gone, since only Redis knows that it was the last.
    may_list_unused: bool,
}

impl Dictionary {
    pub fn new(values: Vec<Natural>) -> Self {
        Self(RwLock::new(Values { sorted: values.into_iter().collect(), may_list_unused: false }))
    }

    pub fn len(&self) -> usize {
        self.0.read().sorted.len()
    }

    pub fn may_list_unused(&self) -> bool {
        self.0.read().may_list_unused
    }

    pub fn bytes_for(value: &str) -> usize {
        40 + if value.len() > 24 { value.len() } else { 0 }
    }

    /// Tells whether the value is new.
    pub fn add(&self, value: &str) -> bool {
        self.0.write().sorted.insert(Natural::new(value))
    }

    pub fn note_removal(&self) {
        self.0.write().may_list_unused = true;
    }

    /// The first `limit` values from `start` on, in either direction.
    pub fn chunk(&self, start: Bound<&Natural>, descending: bool, limit: usize) -> Vec<Natural> {
        let sorted = &self.0.read().sorted;
        match descending {
            true => sorted.range((Bound::Unbounded, start)).rev().take(limit).cloned().collect(),
            false => sorted.range((start, Bound::Unbounded)).take(limit).cloned().collect(),
        }
    }

    /// The values that pass the test, in natural order.
    pub async fn passing(&self, test: &Test) -> Vec<Text> {
        let prefix = match test {
            Test::Matches(pattern) => pattern.exact_prefix(),
            _ => String::new(),
        };
        let mut passing = Vec::new();
        if prefix.chars().all(|c| c.is_ascii_digit() || "+-.".contains(c)) {
            self.scan(Bound::Unbounded, |value| value.number().is_some(), test, &mut passing).await;
        }
        let has_prefix = |value: &Natural| value.text.starts_with(&prefix);
        self.scan(Bound::Included(Natural::text_from(&prefix)), has_prefix, test, &mut passing).await;
        passing
    }

    async fn scan(
        &self,
        mut start: Bound<Natural>,
        goes_on: impl Fn(&Natural) -> bool,
        test: &Test,
        passing: &mut Vec<Text>,
    ) {
        loop {
            {
                let sorted = &self.0.read().sorted;
                let mut values = sorted.range((start.as_ref(), Bound::Unbounded)).take_while(|value| goes_on(value));
                let stride = values.by_ref().take(STRIDE);
                passing.extend(stride.filter(|value| test.passes(&value.text)).map(|value| value.text.clone()));
                let Some(next) = values.next().cloned() else { return };
                start = Bound::Included(next);
            }
            tokio::task::yield_now().await;
        }
    }
}
