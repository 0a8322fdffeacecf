//! The flags that `query`, `options` and `export` share, and the JSON that they stand for.

use serde_json::{Map, Value, json};

use super::assignment;
use crate::query::{add_scope, read_json};
use crate::{Error, Query, Result};

pub type Members = Map<String, Value>;

/// Which rows are meant.
#[derive(clap::Args)]
pub struct FilterFlags {
    /// The search box: each word must be found in some field
    #[arg(long, short = 'q', value_name = "WORDS", allow_hyphen_values = true)]
    search: Option<String>,
    /// Search only this field; can be repeated
    #[arg(long, value_name = "FIELD")]
    search_in: Vec<String>,
    /// Do not take a word for pinyin, or forgive it a slip
    #[arg(long)]
    exact: bool,
    /// Only the rows of this upload
    #[arg(long, value_name = "NAME")]
    upload: Option<String>,
    /// Also FIELD!=VALUE, FIELD~PATTERN, and >, >=, <, <=. Repeat it for more conditions or more values
    #[arg(long = "where", value_name = "FIELD=VALUE", value_parser = condition)]
    conditions: Vec<Condition>,
    /// Like --where, but only one of these must hold
    #[arg(long, value_name = "FIELD=VALUE", value_parser = condition)]
    any: Vec<Condition>,
    /// Like --where, but it holds for facets too, and an empty value is an error
    #[arg(long, value_name = "FIELD=VALUE", value_parser = condition)]
    scope: Vec<Condition>,
}

/// Which rows are meant, in which order, and what of them is shown.
#[derive(clap::Args)]
pub struct ListingFlags {
    /// The query as JSON; the flags add to it
    #[arg(value_name = "QUERY_JSON")]
    query: Option<String>,
    #[command(flatten)]
    filter: FilterFlags,
    /// Sort by this field, or by FIELD:desc; can be repeated
    #[arg(long, value_name = "FIELD")]
    sort: Vec<String>,
    /// Put the highest value first, wherever --sort has no :asc
    #[arg(long, requires = "sort")]
    descending: bool,
    /// Show only this field; can be repeated
    #[arg(long = "field", value_name = "FIELD")]
    fields: Vec<String>,
}

#[derive(Clone)]
struct Condition {
    field: String,
    /// Nothing for equality.
    operator: Option<&'static str>,
    value: String,
}

impl ListingFlags {
    pub fn into_query(self) -> Result<Members> {
        let given = read_json(self.query.unwrap_or_default().as_bytes())?;
        Query::from_json(&given)?;
        let mut query = self.filter.add_to(given.as_object().cloned().unwrap_or_default())?;
        let keys = self.sort.iter().map(|key| sort_key(key, self.descending));
        set_list(&mut query, "sort", keys.collect());
        set_list(&mut query, "fields", self.fields);
        Ok(query)
    }
}

impl FilterFlags {
    pub fn add_to(self, mut query: Members) -> Result<Members> {
        set(&mut query, "q", self.search);
        set(&mut query, "upload", self.upload);
        set(&mut query, "fuzzy", self.exact.then_some(false));
        set_list(&mut query, "q_fields", self.search_in);
        if !self.conditions.is_empty() {
            let given = query.get("filter").and_then(Value::as_object).cloned().unwrap_or_default();
            query.insert("filter".into(), with_conditions(given, self.conditions)?);
        }
        if !self.any.is_empty() {
            let mut alternatives = query.get("any").and_then(Value::as_array).cloned().unwrap_or_default();
            for condition in self.any {
                alternatives.push(with_conditions(Members::new(), vec![condition])?);
            }
            set_list(&mut query, "any", alternatives);
        }
        if self.scope.is_empty() {
            return Ok(query);
        }
        let mut scoped = query.into();
        add_scope(&mut scoped, &with_conditions(Members::new(), self.scope)?)?;
        Ok(scoped.as_object().cloned().unwrap_or_default())
    }
}

/// Sets the member if its flag was given.
pub fn set(query: &mut Members, name: &str, value: Option<impl Into<Value>>) {
    query.extend(value.map(|value| (name.into(), value.into())));
}

pub fn set_list(query: &mut Members, name: &str, values: Vec<impl Into<Value>>) {
    set(query, name, Some(values).filter(|values| !values.is_empty()));
}

fn sort_key(text: &str, descending: bool) -> Value {
    let (field, descending) = match text.rsplit_once(':') {
        Some((field, "desc")) => (field, true),
        Some((field, "asc")) => (field, false),
        _ => (text, descending),
    };
    json!({"field": field, "descending": descending})
}

fn with_conditions(mut filter: Members, conditions: Vec<Condition>) -> Result<Value> {
    for Condition { field, operator, value } in conditions {
        let clash =
            || Error::Invalid(format!("flags cannot combine these conditions on {field:?}; write the query as JSON"));
        let mut place = filter.entry(&field).or_insert(Value::Null);
        if let Some(operator) = operator {
            if place.is_null() {
                *place = Members::new().into();
            }
            place = place.as_object_mut().ok_or_else(clash)?.entry(operator).or_insert(Value::Null);
        }
        let takes_a_list = matches!(operator, None | Some("not"));
        match place {
            Value::Array(values) if takes_a_list => values.push(value.into()),
            Value::Null if takes_a_list => *place = vec![value].into(),
            Value::Null => *place = value.into(),
            _ => return Err(clash()),
        }
    }
    Ok(filter.into())
}

fn condition(text: &str) -> Result<Condition, &'static str> {
    const OPERATORS: [(&str, &str); 6] =
        [("!=", "not"), (">=", "gte"), ("<=", "lte"), (">", "gt"), ("<", "lt"), ("~", "match")];
    let first = OPERATORS
        .iter()
        .filter_map(|(sign, name)| Some((text.split_once(sign)?, *name)))
        .min_by_key(|((field, _), _)| field.len());
    match first.filter(|((field, _), _)| !field.contains('=')) {
        Some(((field, value), operator)) => {
            Ok(Condition { field: field.into(), operator: Some(operator), value: value.into() })
        }
        None => assignment(text).map(|(field, value)| Condition { field, operator: None, value }),
    }
}
