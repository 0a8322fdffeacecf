//! What a reply shows of a stored row.

use std::collections::BTreeMap;

use compact_str::format_compact;
use indexmap::IndexMap;
use serde_json::value::{RawValue, to_raw_value};

use super::Hit;
use crate::model::Text;
use crate::model::column_type::ColumnType;
use crate::model::row::Content;
use crate::model::schema::IndexSchema;
use crate::model::text::normalize;
use crate::model::text::parse_double;

/// Members of `details` in an order: those that a query asks for, or the headers of a sheet.
/// `outer.inner` names a nested one.
#[derive(Clone, Debug, Default)]
pub struct FieldList {
    /// Each with its place in the list.
    names: BTreeMap<Text, usize>,
}

impl FieldList {
    pub fn new(names: Vec<Text>) -> Self {
        // Of two equal names the later one collected wins, which is to be the first of the list.
        Self { names: names.into_iter().enumerate().rev().map(|(place, name)| (name, place)).collect() }
    }

    /// The place in the list of the first name that shows this field; nothing if none does.
    pub fn place_of(&self, field: &str) -> Option<usize> {
        let parents = field.match_indices('.').map(|(dot, _)| &field[..dot]);
        parents.chain([field]).filter_map(|name| self.names.get(name).copied()).min()
    }

    /// Sorts the list's own fields in its order, and any others after them.
    pub fn sort_key(&self, field: &str) -> usize {
        self.place_of(field).unwrap_or(usize::MAX)
    }

    fn names_a_member_of(&self, parent: &str) -> bool {
        let start = format_compact!("{parent}.");
        self.names.range(start.clone()..).next().is_some_and(|(name, _)| name.starts_with(&*start))
    }

    /// `path` is the name of the member that `json` is the value of. Nothing for a value that has no members.
    fn select(&self, json: &RawValue, path: Option<&str>) -> Option<Box<RawValue>> {
        if json.get().starts_with('[') {
            let elements: Vec<&RawValue> = serde_json::from_str(json.get()).ok()?;
            let selected: Vec<_> = elements.into_iter().filter_map(|element| self.select(element, path)).collect();
            return to_raw_value(&selected).ok();
        }
        let members: IndexMap<Text, &RawValue> = serde_json::from_str(json.get()).ok()?;
        let mut selected = IndexMap::new();
        for (key, member) in &members {
            let name = normalize(key);
            let name = path.map_or(name.clone(), |path| format!("{path}.{name}").into());
            if self.names.contains_key(&*name) {
                selected.insert(key, (*member).to_owned());
            } else if self.names_a_member_of(&name) {
                selected.extend(self.select(member, Some(&name)).map(|part| (key, part)));
            }
        }
        to_raw_value(&selected).ok()
    }
}

impl Hit {
    /// Without `content` it is only the id. Without `schema` it has no `columns`.
    pub(crate) fn new(
        id: &str,
        content: Option<Content>,
        fields: Option<&FieldList>,
        schema: Option<&IndexSchema>,
    ) -> Self {
        let Some(Content { json, columns }) = content else {
            return Self { id: id.into(), details: None, columns: None };
        };
        let document = String::from_utf8(json).ok().and_then(|json| RawValue::from_string(json).ok());
        let details = match fields {
            Some(fields) => document.and_then(|document| fields.select(&document, None)),
            None => document,
        };
        let columns = schema.and_then(|schema| shown_columns(&columns, schema));
        Self { id: id.into(), details: Some(details.unwrap_or_default()), columns }
    }
}

/// The indexed columns under their own names; nothing for an index without any.
fn shown_columns(stored: &[u8], schema: &IndexSchema) -> Option<Box<RawValue>> {
    let mut fields = schema.column_fields().peekable();
    fields.peek()?;
    let values = Content::read_columns(stored);
    let mut columns = IndexMap::new();
    for field in fields {
        // A SET has several values.
        let own: Vec<_> = values.iter().filter(|(name, _)| name == field).map(|(_, value)| value.as_str()).collect();
        let value = (!own.is_empty()).then(|| own.join(","));
        let number =
            value.clone().filter(|value| schema.type_of(field) == ColumnType::Number && parse_double(value).is_some());
        let number = number.and_then(|number| RawValue::from_string(number).ok());
        columns.insert(field.strip_prefix('@')?, number.or_else(|| to_raw_value(&value).ok()));
    }
    to_raw_value(&columns).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::document::FieldRules;
    use crate::model::to_json;

    #[test]
    fn a_name_of_many_dots_costs_no_more_than_its_length() {
        let fields = FieldList::new(vec![".".repeat(1_000_000).into(), "a".into(), "a".into()]);
        assert_eq!([fields.place_of("a.b"), fields.place_of("..")], [Some(1), None]);
    }

    #[test]
    fn fields_keep_their_digits_and_columns_their_types() {
        let json = r#"{" a ":89860000000000000011,"b":1,"o":[{"x":1,"y":2},3],"p":{"x":{"z":1}}}"#;
        let columns = r#"[["@price","12345678901234567890.5"],["@code","007"],[" owner","3"]]"#;
        let reserved = ["@price", "@code", "@owner"].map(Text::new).to_vec();
        let schema = IndexSchema {
            fields: FieldRules { reserved, ..FieldRules::default() },
            column_types: ["@price", "@owner"].map(|field| (field.into(), ColumnType::Number)).into(),
            ..IndexSchema::default()
        };
        let fields = FieldList::new(["p.x", "o.y", "a", "b.c", "absent"].map(Text::new).to_vec());
        let content = Content { json: json.into(), columns: columns.into() };
        assert_eq!(
            to_json(&Hit::new("1", Some(content), Some(&fields), Some(&schema))),
            r#"{"id":"1","details":{" a ":89860000000000000011,"o":[{"y":2}],"p":{"x":{"z":1}}},"#.to_owned()
                + r#""columns":{"price":12345678901234567890.5,"code":"007","owner":null}}"#
        );
    }
}
