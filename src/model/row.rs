//! A row as the index holds it, and the changes that sources report.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::document::{Document, FieldRules, Flaw, read_copy};
use super::terms::{TermSink, Terms};
use super::{HashMap, Text, to_json};

pub type Id = Text;

pub const MAX_TENANT_BYTES: usize = 512;
pub const SINGLE_TENANT: &str = "default";
/// A field of every note.
pub const REASON: &str = "reason";
/// The other field of a note on a row that is in several tables.
pub const TABLES: &str = "tables";
/// A private field with the label of the table that holds a row, where it could be in any of several.
pub const HOLDER: &str = "  table";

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
            _ => Self::Named(unescape(escaped)),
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

/// Makes a tenant or a field safe as one part of a key, and a value as one part of an id.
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

/// Undoes [`escape`].
pub fn unescape(part: &str) -> Text {
    percent_decode_str(part).decode_utf8_lossy().into()
}

/// The stored parts of a row that a reply shows.
#[derive(Clone, Debug)]
pub struct Content {
    pub json: Vec<u8>,
    /// As in [`Row::columns`].
    pub columns: Vec<u8>,
}

impl Content {
    /// Each field with its value. A damaged copy has none.
    pub fn read_columns(columns: &[u8]) -> Vec<(Text, Text)> {
        if columns.is_empty() { Vec::new() } else { serde_json::from_slice(columns).unwrap_or_default() }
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
        for (field, value) in Content::read_columns(&self.columns) {
            sink.push(&field, &value);
        }
    }

    pub fn into_content(self) -> Content {
        Content { json: self.json, columns: self.columns }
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
    pub fn new(id: Id, score: f64, document: Document, columns: &[(Text, Text)], rules: &FieldRules) -> Self {
        let Document { json, mut terms } = document;
        for (field, value) in columns {
            terms.push(field, value);
        }
        terms.seal(rules);
        let columns = if columns.is_empty() { Vec::new() } else { to_json(&columns).into_bytes() };
        Self { id, score, json, columns, terms }
    }

    /// It keeps the bytes as they are, so that a damaged copy differs from its row.
    pub fn from_copy(id: Id, copy: RowCopy, rules: &FieldRules) -> Self {
        let mut terms = Terms::with_capacity(copy.json.len());
        copy.read_terms(rules, &mut terms);
        terms.seal(rules);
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
    InSeveralTables,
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
            Self::InSeveralTables => "in_several_tables",
        }
    }

    /// `private_fields` are the row's foreign keys and its holder.
    pub fn row(self, key: &RowKey, private_fields: &[(Text, Text)]) -> Arc<Row> {
        note_row(key, &json!({REASON: self.reason()}), private_fields)
    }
}

fn note_row(key: &RowKey, document: &Value, private_fields: &[(Text, Text)]) -> Arc<Row> {
    let rules = &FieldRules::default();
    let document = Document::read(document, 0, rules).expect("a note is a small object");
    Arc::new(Row::new(key.note_id(), 0.0, document, private_fields, rules))
}

/// What identifies a row of the table. One without a usable tenant is filed under [`Tenant::SkippedRows`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RowKey {
    pub tenant: Tenant,
    pub id: Id,
}

impl RowKey {
    /// The row that Redis holds something about under this tenant and id: the row itself, or a note on it.
    pub fn of_entry(tenant: &Tenant, id: &str) -> Self {
        match (tenant, id.split_once(':')) {
            (Tenant::SkippedRows, Some((tenant, id))) => Self { tenant: Tenant::from_escaped(tenant), id: id.into() },
            _ => Self { tenant: tenant.clone(), id: id.into() },
        }
    }

    /// The notes of all tenants are kept together, so a note's id includes its row's tenant.
    pub fn note_id(&self) -> Id {
        let mut note_id = self.tenant.escaped();
        note_id.push(':');
        note_id.push_str(&self.id);
        note_id
    }
}

/// What the index must hold for one row of the table.
#[derive(Clone, Debug)]
pub struct Record {
    pub key: RowKey,
    pub row: Option<Arc<Row>>,
    pub note: Option<Arc<Row>>,
}

impl Record {
    pub fn gone(key: RowKey) -> Self {
        Self { key, row: None, note: None }
    }

    /// One record for what several tables say about a key. The first table that has the row wins, and a note names all.
    pub fn merged(key: &RowKey, mut records: Vec<Self>) -> Self {
        records.retain(|record| record.entries().next().is_some());
        if records.len() < 2 {
            return records.pop().unwrap_or_else(|| Self::gone(key.clone()));
        }
        records.sort_by(|a, b| a.holders().cmp(&b.holders()));
        let tables: Vec<Text> = records.iter().flat_map(Self::holders).map(Text::from).collect();
        let holders: Vec<_> = tables.iter().map(|table| (HOLDER.into(), table.clone())).collect();
        let note = note_row(key, &json!({REASON: Note::InSeveralTables.reason(), TABLES: tables}), &holders);
        Self { note: Some(note), ..records.swap_remove(0) }
    }

    /// The labels of the tables that have the row, where it could be in several.
    pub fn holders(&self) -> BTreeSet<&str> {
        self.entries().flat_map(|(_, row)| row.terms.values(HOLDER)).collect()
    }

    /// The row and the note, each with the tenant whose keys hold it.
    pub fn entries(&self) -> impl Iterator<Item = (&Tenant, &Arc<Row>)> {
        let row = self.row.iter().map(|row| (&self.key.tenant, row));
        row.chain(self.note.iter().map(|note| (&Tenant::SkippedRows, note)))
    }
}

/// What Redis must hold under each tenant and id that some records speak of.
#[derive(Default)]
pub struct Expected(HashMap<(Tenant, Id), Arc<Row>>);

impl Expected {
    pub fn of(records: &[Record]) -> Self {
        let entries = records.iter().flat_map(Record::entries);
        Self(entries.map(|(tenant, row)| ((tenant.clone(), row.id.clone()), row.clone())).collect())
    }

    pub fn get(&self, tenant: &Tenant, id: &str) -> Option<&Arc<Row>> {
        self.0.get(&(tenant.clone(), id.into()))
    }

    /// Whether both say the same about this tenant and id.
    pub fn agrees_with(&self, other: &Self, tenant: &Tenant, id: &str) -> bool {
        match (self.get(tenant, id), other.get(tenant, id)) {
            (Some(mine), Some(theirs)) => mine.is_same(theirs),
            (mine, theirs) => mine.is_none() && theirs.is_none(),
        }
    }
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
            let key = RowKey { tenant, id: "x:1".into() };
            assert_eq!(RowKey::of_entry(&Tenant::SkippedRows, &key.note_id()), key);
        }
    }
}
