//! From old and new rows to the sets that they leave and join, merged by key.

use std::sync::Arc;

use super::HashMap;
use super::row::{Id, Row};
use super::terms::Term;

/// One row of one tenant, before and after a commit.
#[derive(Clone, Debug)]
pub struct Delta {
    pub id: Id,
    pub old: Option<Arc<Row>>,
    pub new: Option<Arc<Row>>,
}

impl Delta {
    pub fn weight(&self) -> usize {
        [&self.old, &self.new].into_iter().flatten().map(|row| row.weight()).max().unwrap_or(1)
    }

    pub fn changes_nothing(&self) -> bool {
        match (&self.old, &self.new) {
            (Some(old), Some(new)) => old.is_same(new),
            (old, new) => old.is_none() && new.is_none(),
        }
    }
}

/// Ids by value by field.
#[derive(Debug, Default)]
pub struct Memberships<'a>(pub HashMap<&'a str, HashMap<&'a str, Vec<&'a str>>>);

impl<'a> Memberships<'a> {
    pub fn add(&mut self, id: &'a str, terms: impl Iterator<Item = Term<'a>>) {
        for (field, value) in terms {
            self.0.entry(field).or_default().entry(value).or_default().push(id);
        }
    }
}

#[derive(Debug, Default)]
pub struct Diff<'a> {
    pub joined: Memberships<'a>,
    pub left: Memberships<'a>,
    pub copies: Vec<&'a Row>,
    pub scores: Vec<&'a Row>,
    pub columns: Vec<&'a Row>,
    pub removed: Vec<&'a str>,
    pub removed_columns: Vec<&'a str>,
}

impl<'a> Diff<'a> {
    /// A `repair` does not trust that the other keys agree with the old copy, and writes the row whole.
    pub fn new(deltas: &'a [Delta], repair: bool) -> Self {
        let mut diff = Self::default();
        for Delta { id, old, new } in deltas {
            match (old, new) {
                (Some(old), Some(new)) => diff.left.add(id, old.terms.without(&new.terms)),
                (Some(old), None) => diff.left.add(id, old.terms.iter()),
                (None, _) => {}
            }
            let had_columns = repair || old.as_ref().is_some_and(|old| !old.columns.is_empty());
            if had_columns && new.as_ref().is_none_or(|new| new.columns.is_empty()) {
                diff.removed_columns.push(id);
            }
            match new {
                Some(new) => diff.write(new, old.as_deref().filter(|_| !repair)),
                None => diff.removed.push(id),
            }
        }
        diff
    }

    fn write(&mut self, new: &'a Row, trusted: Option<&'a Row>) {
        match trusted {
            Some(old) => self.joined.add(&new.id, new.terms.without(&old.terms)),
            None => self.joined.add(&new.id, new.terms.iter()),
        }
        if trusted.is_none_or(|old| old.json != new.json) {
            self.copies.push(new);
        }
        if trusted.is_none_or(|old| old.score != new.score) {
            self.scores.push(new);
        }
        if !new.columns.is_empty() && trusted.is_none_or(|old| old.columns != new.columns) {
            self.columns.push(new);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::document::FieldRules;
    use crate::model::row::RowCopy;

    #[test]
    fn only_changed_cells_are_written_unless_repairing() {
        let row = |json: &str| Arc::new(Row::from_copy("1".into(), RowCopy::of(1.0, json), &FieldRules::default()));
        let (old, new) = (row(r#"{"a":"x","b":["y","z"]}"#), row(r#"{"a":"x","b":["w","z"]}"#));
        let deltas = [Delta { id: "1".into(), old: Some(old), new: Some(new) }];

        let diff = Diff::new(&deltas, false);
        assert_eq!(format!("{:?}", diff.left.0), r#"{"b": {"y": ["1"]}}"#);
        assert_eq!(format!("{:?}", diff.joined.0), r#"{"b": {"w": ["1"]}}"#);
        assert_eq!((diff.copies.len(), diff.scores.len()), (1, 0));

        let repair = Diff::new(&deltas, true);
        assert_eq!((repair.joined.0["a"].len(), repair.joined.0["b"].len(), repair.scores.len()), (1, 2, 1));
    }
}
