//! A row as the index holds it, and the changes that sources report.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use super::document::{Document, FieldRules, Flaw, read_copy};
use super::terms::{TermSink, Terms};
use super::value::{ValueRules, write_code_point_key};
use super::{Text, to_json};

pub type Id = Text;

pub const MAX_TENANT_BYTES: usize = 512;
pub const SINGLE_TENANT: &str = "default";
/// The one field of a note.
pub const REASON: &str = "reason";

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Tenant {
    Named(Text),
    /// Holds a note for each odd or skipped row. As a tenant, they are fenced and reconciled like any rows.
    SkippedRows,
}

impl Tenant {
    /// Escaping never gives this.
    const NOTES: &str = "%notes";

    pub fn named(name: &str) -> Self {
        Self::Named(name.into())
    }

    pub fn escaped(&self) -> Text {
        match self {
            Self::Named(name) => escape(name),
            Self::SkippedRows => Self::NOTES.into(),
        }
    }

    pub fn from_escaped(escaped: &str) -> Self {
        match escaped {
            Self::NOTES => Self::SkippedRows,
            _ => Self::named(&percent_decode_str(escaped).decode_utf8_lossy()),
        }
    }
}

impl From<String> for Tenant {
    fn from(escaped: String) -> Self {
        Self::from_escaped(&escaped)
    }
}

impl From<Tenant> for String {
    fn from(tenant: Tenant) -> Self {
        tenant.escaped().into()
    }
}

impl fmt::Display for Tenant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(name) => write!(f, "tenant {name:?}"),
            Self::SkippedRows => f.write_str("the skipped rows"),
        }
    }
}

/// One tenant of one index.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TenantRef {
    /// The index's place in the configuration.
    pub index: usize,
    pub tenant: Tenant,
}

impl TenantRef {
    pub fn new(index: usize, tenant: &Tenant) -> Self {
        Self { index, tenant: tenant.clone() }
    }
}

/// Makes a tenant or a field safe as one part of a key.
pub fn escape(part: &str) -> Text {
    let mut escaped = Text::default();
    for c in part.chars() {
        match c {
            '%' => escaped.push_str("%25"),
            ':' => escaped.push_str("%3A"),
            '{' => escaped.push_str("%7B"),
            '}' => escaped.push_str("%7D"),
            _ => escaped.push(c),
        }
    }
    escaped
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum IdKind {
    Signed,
    Unsigned,
    #[default]
    Text,
}

impl IdKind {
    /// A number that orders integer ids by size.
    fn rank(self, id: &str) -> Option<u64> {
        match self {
            Self::Signed => id.parse::<i64>().ok().map(|id| id.cast_unsigned() ^ (1 << 63)),
            Self::Unsigned => id.parse().ok(),
            Self::Text => None,
        }
    }

    /// Integers compare by size, and text by code point.
    pub fn compare(self, a: &str, b: &str) -> Ordering {
        self.rank(a).zip(self.rank(b)).map_or_else(|| a.cmp(b), |(a, b)| a.cmp(&b))
    }

    /// Appends bytes that sort as the ids do.
    pub fn write_sort_key(self, id: &str, key: &mut Vec<u8>) {
        match self.rank(id) {
            Some(rank) => key.extend(rank.to_be_bytes()),
            None => write_code_point_key(id, key),
        }
    }
}

/// What it takes to read an index back. It is stored in Redis, so that readers need no MySQL.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct IndexSchema {
    pub ids: IdKind,
    pub has_order_column: bool,
    pub has_columns: bool,
    pub fields: FieldRules,
    #[serde(default)]
    pub values: ValueRules,
    /// Whether commits are noted in the change log. Those of release 0.1 were not.
    #[serde(default)]
    pub has_change_log: bool,
}

impl IndexSchema {
    /// The order value of a row where there is no order column.
    pub fn implied_score(&self, id: &str) -> f64 {
        if self.ids == IdKind::Text { 0.0 } else { id.parse().unwrap_or(0.0) }
    }
}

/// A row as Redis stores it, not yet parsed.
#[derive(Clone, Debug)]
pub struct RowCopy {
    pub score: f64,
    pub json: Vec<u8>,
    /// As in [`Row::columns`].
    pub columns: Vec<u8>,
}

impl RowCopy {
    pub fn read_terms(&self, rules: &FieldRules, sink: &mut impl TermSink) {
        read_copy(&self.json, rules, sink);
        if self.columns.is_empty() {
            return;
        }
        for (field, value) in serde_json::from_slice::<Vec<(Text, Text)>>(&self.columns).unwrap_or_default() {
            sink.push(&field, &value);
        }
    }
}

/// What Redis holds under an id: a copy, or nothing once the row is gone.
pub type StoredRow = (Id, Option<RowCopy>);

#[derive(Clone, Debug)]
pub struct Row {
    pub id: Id,
    pub score: f64,
    pub json: Vec<u8>,
    /// The terms that come from table columns, as JSON pairs; empty without any.
    pub columns: Vec<u8>,
    pub terms: Terms,
}

impl Row {
    pub fn new(id: Id, score: f64, document: Document, columns: &[(Text, Text)]) -> Self {
        let Document { json, mut terms } = document;
        for (field, value) in columns {
            terms.push(field, value);
        }
        terms.seal();
        let columns = if columns.is_empty() { Vec::new() } else { to_json(&columns).into_bytes() };
        Self { id, score, json, columns, terms }
    }

    /// It keeps the bytes as they are, so that a damaged copy differs from its row.
    pub fn from_copy(id: Id, copy: RowCopy, rules: &FieldRules) -> Self {
        let mut terms = Terms::with_capacity(copy.json.len());
        copy.read_terms(rules, &mut terms);
        terms.seal();
        Self { id, score: copy.score, json: copy.json, columns: copy.columns, terms }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.score == other.score && self.json == other.json && self.columns == other.columns
    }

    /// Roughly what writing the row costs Redis, in set members.
    pub fn weight(&self) -> usize {
        2 + self.terms.len() + self.json.len() / 256
    }
}

/// Why a row is skipped, or has no fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Note {
    NoTenant,
    LongTenant,
    Document(Flaw),
}

impl Note {
    pub fn reason(self) -> &'static str {
        match self {
            Self::NoTenant => "null_tenant",
            Self::LongTenant => "tenant_too_long",
            Self::Document(Flaw::NotAnObject) => "not_an_object",
            Self::Document(Flaw::TooLarge) => "too_large",
            Self::Document(Flaw::TooManyValues) => "too_many_values",
            Self::Document(Flaw::TooDeep) => "too_deep",
        }
    }

    pub fn row(self, id: &Id, score: f64, foreign_keys: &[(Text, Text)]) -> Arc<Row> {
        let json = format!(r#"{{"{REASON}":"{}"}}"#, self.reason()).into_bytes();
        let document = Document::from_json(&json, &FieldRules::default()).expect("a note is an object");
        Arc::new(Row::new(id.clone(), score, document, foreign_keys))
    }
}

/// What the index must hold for one id of the table.
#[derive(Clone, Debug)]
pub struct Record {
    pub id: Id,
    pub row: Option<(Tenant, Arc<Row>)>,
    pub note: Option<Arc<Row>>,
}

impl Record {
    pub fn gone(id: Id) -> Self {
        Self { id, row: None, note: None }
    }

    /// The rows to hold, each with its tenant.
    pub fn entries(&self) -> impl Iterator<Item = (&Tenant, &Arc<Row>)> {
        let row = self.row.iter().map(|(tenant, row)| (tenant, row));
        row.chain(self.note.iter().map(|note| (&Tenant::SkippedRows, note)))
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.entries().count() == other.entries().count()
            && self.entries().zip(other.entries()).all(|(mine, theirs)| mine.0 == theirs.0 && mine.1.is_same(theirs.1))
    }

    pub fn in_tenant(&self, tenant: &Tenant) -> Option<&Arc<Row>> {
        self.entries().find_map(|(owner, row)| (owner == tenant).then_some(row))
    }
}

/// "This id, last seen in `was`, is now `record`."
#[derive(Clone, Debug)]
pub struct Change {
    pub was: Option<Tenant>,
    pub record: Record,
}

/// "This id, last seen in `was`, has changed somehow; read it again."
#[derive(Clone, Debug)]
pub struct Stale {
    pub was: Option<Tenant>,
    pub id: Id,
}

#[cfg(test)]
impl RowCopy {
    pub fn of(score: f64, json: impl ToString) -> Self {
        Self { score, json: json.to_string().into_bytes(), columns: Vec::new() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_tenant_can_pose_as_another() {
        for name in ["a:{b}", "%notes", "%3A", "安徽", ""] {
            let tenant = Tenant::named(name);
            assert!(!tenant.escaped().contains([':', '{', '}']));
            assert_eq!(Tenant::from_escaped(&tenant.escaped()), tenant);
        }
    }

    #[test]
    fn ranks_keep_the_order_of_signed_ids() {
        let ids = ["-9223372036854775808", "-1", "0", "10"];
        let ranks = ids.map(|id| IdKind::Signed.rank(id).unwrap());
        assert!(ranks.is_sorted());
    }
}
