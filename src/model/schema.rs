//! What it takes to read an index back: the order of its ids, its fields and the types of its columns.

use std::cmp::Ordering;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::Text;
use super::column_type::ColumnType;
use super::document::FieldRules;
use super::row::{Id, Tenant, escape, unescape};
use super::upload::UPLOAD_FIELD;
use super::value::{ValueRules, write_code_point_key};

/// Stands between the parts of an id that has several.
pub const ID_SEPARATOR: &str = ":";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum IdKind {
    Signed,
    Unsigned,
    #[default]
    Text,
    /// Ids of several columns, or of tables that differ in their kind. They compare part by part, integers first.
    Parts,
}

impl IdKind {
    pub fn is_integer(self) -> bool {
        matches!(self, Self::Signed | Self::Unsigned)
    }

    /// A number that orders integer ids by size.
    fn rank(self, id: &str) -> Option<u64> {
        match self {
            Self::Signed => id.parse::<i64>().ok().map(|id| id.cast_unsigned() ^ (1 << 63)),
            Self::Unsigned => id.parse().ok(),
            Self::Text | Self::Parts => None,
        }
    }

    /// Integers compare by size, and text by code point.
    pub fn compare(self, a: &str, b: &str) -> Ordering {
        if self == Self::Parts {
            return id_parts(a).cmp(id_parts(b));
        }
        self.rank(a).zip(self.rank(b)).map_or_else(|| a.cmp(b), |(a, b)| a.cmp(&b))
    }

    /// Appends bytes that sort as the ids do.
    pub fn write_sort_key(self, id: &str, key: &mut Vec<u8>) {
        if self == Self::Parts {
            id_parts(id).for_each(|part| part.write_sort_key(key));
            return key.push(0);
        }
        match self.rank(id) {
            Some(rank) => key.extend(rank.to_be_bytes()),
            None => write_code_point_key(id, key),
        }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum IdPart<'a> {
    Negative(i64),
    Natural(u64),
    Text(&'a str),
}

impl<'a> IdPart<'a> {
    /// `007` and `+7` are text, so that no two ids take one place.
    fn of(text: &'a str) -> Self {
        let is_plain = text == "0" || !text.trim_start_matches('-').starts_with(['0', '+']);
        let integer = text.parse().map(Self::Natural).or_else(|_| text.parse().map(Self::Negative));
        integer.ok().filter(|_| is_plain).unwrap_or(Self::Text(text))
    }

    fn write_sort_key(&self, key: &mut Vec<u8>) {
        match *self {
            Self::Negative(number) => key.extend([1].into_iter().chain(number.to_be_bytes())),
            Self::Natural(number) => key.extend([2].into_iter().chain(number.to_be_bytes())),
            Self::Text(text) => {
                key.push(3);
                write_code_point_key(text, key);
            }
        }
    }
}

fn id_parts(id: &str) -> impl Iterator<Item = IdPart<'_>> {
    id.split(ID_SEPARATOR).map(IdPart::of)
}

/// The id of a row that has these values in its id columns.
pub fn join_id(mut values: Vec<Text>) -> Id {
    if values.len() == 1 {
        return values.swap_remove(0);
    }
    values.iter().map(|value| escape(value)).collect::<Vec<_>>().join(ID_SEPARATOR).into()
}

/// Undoes [`join_id`]; nothing if the id has another number of parts.
pub fn split_id(id: &str, part_count: usize) -> Option<Vec<Text>> {
    if part_count == 1 {
        return Some(vec![id.into()]);
    }
    Some(id.split(ID_SEPARATOR).map(unescape).collect::<Vec<_>>()).filter(|values| values.len() == part_count)
}

/// It is stored in Redis, so that readers need no MySQL.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct IndexSchema {
    pub ids: IdKind,
    pub has_order_column: bool,
    pub has_columns: bool,
    pub fields: FieldRules,
    /// By the field of each indexed column, in the columns' order.
    #[serde(default)]
    pub column_types: IndexMap<Text, ColumnType>,
    /// One for each part of an id.
    #[serde(default)]
    pub id_types: Vec<ColumnType>,
    #[serde(default)]
    pub tenant_type: ColumnType,
    /// That of the `upload_column`.
    #[serde(default)]
    pub upload_field: Option<Text>,
    #[serde(default)]
    pub values: ValueRules,
    /// Whether commits are noted in the change log. Those of release 0.1 were not.
    #[serde(default)]
    pub has_change_log: bool,
}

impl IndexSchema {
    /// The order value of a row where there is no order column.
    pub fn implied_score(&self, id: &str) -> f64 {
        if self.ids == IdKind::Text { 0.0 } else { id.parse::<i128>().map_or(0.0, |id| id as f64) }
    }

    /// The field that a name in a query stands for.
    pub fn resolve<'a>(&'a self, name: &'a str) -> &'a str {
        self.upload_field.as_deref().filter(|_| name == UPLOAD_FIELD).unwrap_or(name)
    }

    /// The fields of the columns that are stored beside the document.
    pub fn column_fields(&self) -> impl Iterator<Item = &Text> {
        self.fields.reserved.iter().filter(|field| self.fields.is_searchable(field))
    }

    /// The fields of a document that is made of columns, in their order; none if documents come from JSON.
    pub fn document_columns(&self) -> impl Iterator<Item = &Text> {
        self.column_types.keys().filter(|field| !self.fields.is_reserved(field))
    }

    /// A field that is no column is text, whose every spelling is a value of its own.
    pub fn type_of(&self, field: &str) -> ColumnType {
        self.column_types.get(self.resolve(field)).copied().unwrap_or_default()
    }

    /// The id that a user means, such as one with a UUID in dashes.
    pub fn id_named(&self, id: &str) -> Id {
        let Some(values) = split_id(id, self.id_types.len()) else { return id.into() };
        join_id(values.iter().zip(&self.id_types).map(|(value, kind)| kind.spell(value, &self.values)).collect())
    }

    pub fn tenant_named(&self, name: &str) -> Tenant {
        Tenant::Named(self.tenant_type.spell(name, &self.values))
    }

    /// Takes in another table of the same index.
    pub fn include(&mut self, other: &Self) {
        if self.ids != other.ids {
            self.ids = IdKind::Parts;
        }
        self.has_columns |= other.has_columns;
        for field in &other.fields.reserved {
            if !self.fields.reserved.contains(field) {
                self.fields.reserved.push(field.clone());
            }
        }
        for (field, &other_type) in &other.column_types {
            let own_type = self.column_types.entry(field.clone()).or_insert(other_type);
            *own_type = own_type.combined_with(other_type);
        }
        self.id_types.iter_mut().zip(&other.id_types).for_each(|(own, &other)| narrow(own, other));
        narrow(&mut self.tenant_type, other.tenant_type);
    }
}

/// Where tables disagree on the type of a key, it is taken as it is spelled.
fn narrow(own: &mut ColumnType, other: ColumnType) {
    if *own != other {
        *own = ColumnType::Text;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_and_their_sort_keys_have_one_order() {
        for (kind, ids) in [
            (IdKind::Signed, vec!["-9223372036854775808", "-1", "0", "10"]),
            (IdKind::Parts, vec!["-10:a", "-9:a", "0", "9", "9:2", "9:10", "9:-0", "9:02", "9:a", "10:a", "a:1"]),
        ] {
            let key = |id: &&str| {
                let mut key = Vec::new();
                kind.write_sort_key(id, &mut key);
                key
            };
            assert!(ids.is_sorted_by(|a, b| kind.compare(a, b).is_lt() && key(a) < key(b)), "{kind:?}");
        }
    }

    #[test]
    fn no_two_rows_share_an_id() {
        let values = vec![Text::from("a:b"), "%3A".into()];
        assert_eq!(join_id(values.clone()), "a%3Ab:%253A");
        assert_eq!(split_id("a%3Ab:%253A", 2), Some(values));
        assert_eq!(split_id("a:b:c", 2), None);
    }
}
