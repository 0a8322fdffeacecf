//! How one row of a table becomes a record: what the index must hold for it.

use std::borrow::Cow;
use std::sync::Arc;

use serde::de::value::MapDeserializer;
use serde::de::{Deserializer, IntoDeserializer, Visitor};
use serde_json::{Error, Number, Value};

use super::cell::means_deleted;
use super::column::Kind;
use super::table::Table;
use crate::model::Text;
use crate::model::document::{Document, Flaw};
use crate::model::json::parse_keeping_digits;
use crate::model::row::{HOLDER, Id, MAX_TENANT_BYTES, Note, Record, Row, RowKey, Tenant};
use crate::model::schema::join_id;
use crate::model::text::{decimal, normalize, parse_double};

/// Stands for foreign keys that only their collation can compare. Every cascade looks at these rows too.
pub const ANY_FOREIGN_KEY: &str = " ";

/// One row's values, by the place of their column. Only those of [`Table::cells`] are filled in.
pub type Cells = Vec<Option<Text>>;

impl Table {
    /// `value` gives the row's value in a column. Nothing if a part of the id is NULL.
    pub fn key_from<E>(&self, mut value: impl FnMut(usize) -> Result<Option<Text>, E>) -> Result<Option<RowKey>, E> {
        let id = match self.ids[..] {
            [only] => value(only)?,
            _ => self.ids.iter().map(|&place| value(place)).collect::<Result<Option<_>, E>>()?.map(join_id),
        };
        let tenant = self.tenant.map(value).transpose()?.flatten();
        Ok(id.map(|id| self.key_of(tenant, id)))
    }

    /// The key of the row that has this value in its tenant column, and this id.
    pub fn key_of(&self, tenant: Option<Text>, id: Id) -> RowKey {
        let usable = tenant.filter(|name| name.len() <= MAX_TENANT_BYTES);
        RowKey { tenant: self.only_tenant().or(usable.map(Tenant::Named)).unwrap_or(Tenant::SkippedRows), id }
    }

    /// Reads the text of the JSON column.
    pub fn read_json(&self, place: usize, text: Option<&[u8]>) -> Result<Document, Flaw> {
        let read = if self.columns[place].kind == Kind::Json { Document::from_json } else { Document::from_text };
        read(text.ok_or(Flaw::NotAnObject)?, &self.schema.fields)
    }

    /// `json` is what the JSON column holds, if there is one.
    pub fn record(&self, key: RowKey, cells: &Cells, json: Option<Result<Document, Flaw>>) -> Record {
        let cell = |place: usize| cells[place].as_deref();
        if self.soft_delete.and_then(cell).is_some_and(means_deleted) {
            return Record::gone(key);
        }
        let score = match self.order {
            Some(order) => cell(order).map_or(0.0, |value| self.columns[order].score(value, self.zone())),
            None => self.schema.implied_score(&key.id),
        };
        let (document, note) = match json.unwrap_or_else(|| self.document_of(cells)) {
            _ if key.tenant == Tenant::SkippedRows && self.tenant.and_then(cell).is_none() => {
                (None, Some(Note::NoTenant))
            }
            _ if key.tenant == Tenant::SkippedRows => (None, Some(Note::LongTenant)),
            Ok(document) => (Some(document), None),
            Err(Flaw::NotAnObject) => (Some(Document::null()), Some(Note::Document(Flaw::NotAnObject))),
            Err(flaw) => (None, Some(Note::Document(flaw))),
        };
        let private_fields = self.private_fields(cells);
        let note = note.map(|note| note.row(&key, &private_fields));
        let mut columns = if self.json.is_some() { self.fields_beside_json(cells) } else { Vec::new() };
        columns.extend(private_fields);
        let row = document.map(|document| Row::new(key.id.clone(), score, document, &columns, &self.schema.fields));
        Record { key, row: row.map(Arc::new), note }
    }

    /// The row's foreign keys and its holder.
    fn private_fields(&self, cells: &Cells) -> Vec<(Text, Text)> {
        let foreign_key = |(field, place): &(Text, usize)| {
            let value = self.columns[*place].foreign_key_value(cells[*place].as_ref()?);
            Some((field.clone(), value.unwrap_or(ANY_FOREIGN_KEY.into())))
        };
        let holder = self.holder.iter().map(|label| (HOLDER.into(), label.clone()));
        self.foreign_keys.iter().filter_map(foreign_key).chain(holder).collect()
    }

    fn fields_beside_json(&self, cells: &Cells) -> Vec<(Text, Text)> {
        let mut fields = Vec::new();
        for (field, place) in &self.fields {
            let column = &self.columns[*place];
            let Some(text) = cells[*place].as_ref().map(|cell| column.show(cell, self.zone())) else { continue };
            let is_set = matches!(column.kind, Kind::Set(_));
            let values = text.split(|c| is_set && c == ',').map(normalize).filter(|value| !value.is_empty());
            fields.extend(values.map(|value| (field.clone(), Text::from(value))));
        }
        fields
    }

    fn document_of(&self, cells: &Cells) -> Result<Document, Flaw> {
        let size = |(field, place): &(Text, usize)| 6 + field.len() + cells[*place].as_ref().map_or(4, Text::len);
        let members = self.fields.iter().map(|(field, place)| (field.as_str(), self.member(*place, &cells[*place])));
        Document::read(MapDeserializer::new(members), self.fields.iter().map(size).sum(), &self.schema.fields)
    }

    fn member<'a>(&self, place: usize, cell: &'a Option<Text>) -> Member<'a> {
        let Some(text) = cell else { return Member::Json(Value::Null) };
        let column = &self.columns[place];
        let json = match &column.kind {
            kind if kind.is_number() => exact_number(text).map(Value::Number),
            Kind::Set(_) => Some(text.split_terminator(',').collect()),
            Kind::Json => serde_json::from_str(text).ok(),
            _ if self.json_texts.contains(&place) => parse_keeping_digits(text.as_bytes()).ok(),
            _ => None,
        };
        json.map_or_else(|| Member::Text(column.show(text, self.zone())), Member::Json)
    }
}

/// Nothing for a DECIMAL that a double would round. It stays text, and so keeps its digits.
fn exact_number(text: &str) -> Option<Number> {
    const DIGITS_OF_A_DOUBLE: usize = 15;
    let integer = text.parse::<i64>().map(Number::from).or_else(|_| text.parse::<u64>().map(Number::from));
    let is_exact = |&double: &f64| text.len() <= DIGITS_OF_A_DOUBLE || decimal(double) == text;
    integer.ok().or_else(|| Number::from_f64(parse_double(text).filter(is_exact)?))
}

/// A column's value in a document, as a serde source. Text is not copied.
enum Member<'a> {
    Text(Cow<'a, str>),
    Json(Value),
}

impl<'de> Deserializer<'de> for Member<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Self::Text(text) => visitor.visit_str(&text),
            Self::Json(json) => json.deserialize_any(visitor),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

impl IntoDeserializer<'_, Error> for Member<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
