//! Reads queries from JSON, as loosely typed as a web form posts them.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::filter::{Clause, Filter, ScoreRange, Test};
use super::order::Sort;
use super::{Listing, OptionsQuery, Query, ValueWindow};
use crate::error::{Error, Result};
use crate::model::Text;
use crate::model::json::parse_keeping_digits;
use crate::model::pattern::Pattern;
use crate::model::text::{normalize, number_text, parse_double};
use crate::model::value::{Bound, Comparison};

pub const MAX_QUERY_BYTES: usize = 1 << 20;
const MAX_CONDITIONS: usize = 256;
const MAX_LIST: usize = 10_000;
const MAX_PATTERN_CHARS: usize = 256;
const MAX_PAGE_SIZE: u64 = 1000;
const MAX_FACETS: usize = 256;
const MAX_OPTIONS: u64 = 100_000;

const QUERY_MEMBERS: &[&str] =
    &["filter", "id", "order_value", "sort", "page", "page_size", "after", "ids_only", "facets"];
const OPTIONS_MEMBERS: &[&str] = &["filter", "id", "order_value", "field", "match", "offset", "limit"];
const OPERATORS: &[&str] = &["match", "contains", "not", "blank", "gt", "gte", "lt", "lte"];
const COMPARISONS: [(&str, Comparison); 4] =
    [("gt", Comparison::Gt), ("gte", Comparison::Gte), ("lt", Comparison::Lt), ("lte", Comparison::Lte)];

impl Query {
    /// Reads the body of a query request; `docs/queries.md` is the reference.
    pub fn from_json(json: &Value) -> Result<Self> {
        let query = Members::of(Some(json), "the query", QUERY_MEMBERS)?;
        let sort = Members::of(query.get("sort"), "sort", &["field", "descending"])?;
        let field = sort.text("field")?;
        let sort = Sort { descending: sort.boolean("descending")?.unwrap_or(field.is_none()), field };
        let page = query.integer("page", 1, u64::MAX)?;
        let after = query.text("after")?.map(|cursor| sort.read_next(&cursor)).transpose()?;
        if after.is_some() && page.is_some_and(|page| page > 1) {
            return invalid("send `after` or `page`, not both".into());
        }
        let facets = query.get("facets").map(|names| list(names, "facets", MAX_FACETS)).transpose()?;
        let listing_members = QUERY_MEMBERS[..4].iter().filter_map(|&name| Some((name, query.get(name)?.clone())));
        let source = listing_members.collect::<Value>().to_string();
        Ok(Self {
            listing: Arc::new(Listing { filter: filter(&query)?, sort, source }),
            page: page.unwrap_or(1),
            page_size: query.integer("page_size", 1, MAX_PAGE_SIZE)?.unwrap_or(20) as usize,
            after,
            ids_only: query.boolean("ids_only")?.unwrap_or(false),
            facets: facets.unwrap_or_default(),
        })
    }

    /// Reads JSON text. No text at all is the empty query.
    pub fn from_slice(text: &[u8]) -> Result<Self> {
        Self::from_json(&read_json(text)?)
    }
}

impl OptionsQuery {
    /// Reads the parameters of an options request; `docs/queries.md` is the reference.
    pub fn from_json(json: &Value) -> Result<Self> {
        let query = Members::of(Some(json), "the request", OPTIONS_MEMBERS)?;
        let values = ValueWindow {
            pattern: query.pattern("match", Pattern::new)?,
            offset: query.integer("offset", 0, u32::MAX.into())?.unwrap_or(0) as usize,
            limit: query.integer("limit", 0, MAX_OPTIONS)?.map_or(ValueWindow::default().limit, |limit| limit as usize),
        };
        Ok(Self { filter: filter(&query)?, field: query.text("field")?, values })
    }

    /// Reads JSON text. No text at all asks for every field.
    pub fn from_slice(text: &[u8]) -> Result<Self> {
        Self::from_json(&read_json(text)?)
    }
}

/// No text at all is `null`.
pub fn read_json(text: &[u8]) -> Result<Value> {
    match text.trim_ascii() {
        [] => Ok(Value::Null),
        text if text.len() > MAX_QUERY_BYTES => invalid(format!("the query is longer than {MAX_QUERY_BYTES} bytes")),
        text => parse_keeping_digits(text).or_else(|error| invalid(format!("the query is not JSON: {error}"))),
    }
}

fn filter(query: &Members<'_>) -> Result<Arc<Filter>> {
    let mut clauses = Vec::new();
    let mut add_field = |name: &str, condition| {
        let name = Text::from(normalize(name));
        let tests = tests(condition, &format!("the condition on {name:?}"))?;
        clauses.extend(tests.into_iter().map(|(test, negated)| Clause::Field { name: name.clone(), test, negated }));
        match clauses.len() > MAX_CONDITIONS {
            true => invalid(format!("filter has more than {MAX_CONDITIONS} conditions")),
            false => Ok(()),
        }
    };
    for (name, condition) in object(query.get("filter"), "filter")?.into_iter().flatten() {
        add_field(name, condition)?;
    }
    if let Some(condition) = query.get("id") {
        clauses.extend(tests(condition, "id")?.into_iter().map(|(test, negated)| Clause::Id { test, negated }));
    }
    let mut range = ScoreRange::ALL;
    for bound in Members::of(query.get("order_value"), "order_value", &OPERATORS[4..])?.bounds()? {
        let Some(limit) = parse_double(&bound.text) else {
            return invalid("the bounds of order_value must be numbers; give a time as Unix seconds".into());
        };
        range = range.narrowed(bound.comparison, limit);
    }
    clauses.extend((range != ScoreRange::ALL).then_some(Clause::OrderValue(range)));
    Ok(Arc::new(Filter::new(clauses)))
}

/// Each test, and whether it is negated.
fn tests(condition: &Value, place: &str) -> Result<Vec<(Test, bool)>> {
    let any_of = |values| Ok::<_, Error>(Test::AnyOf(list(values, place, MAX_LIST)?.into_iter().collect()));
    if is_unset(condition) {
        return Ok(Vec::new());
    }
    if !condition.is_object() {
        return Ok(vec![(any_of(condition)?, false)]);
    }
    let operators = Members::of(Some(condition), place, OPERATORS)?;
    let bounds = operators.bounds()?;
    let tests = [
        operators.pattern("match", Pattern::new)?.map(|pattern| (Test::Matches(pattern), false)),
        operators.pattern("contains", Pattern::containing)?.map(|pattern| (Test::Matches(pattern), false)),
        operators.get("not").map(any_of).transpose()?.map(|test| (test, true)),
        operators.boolean("blank")?.map(|blank| (Test::Present, blank)),
        (!bounds.is_empty()).then_some((Test::Within(bounds), false)),
    ];
    Ok(tests.into_iter().flatten().collect())
}

/// A JSON object whose members are all known.
struct Members<'a> {
    members: Option<&'a Map<String, Value>>,
    place: &'a str,
}

impl<'a> Members<'a> {
    fn of(json: Option<&'a Value>, place: &'a str, known: &[&str]) -> Result<Self> {
        let members = object(json, place)?;
        match members.into_iter().flat_map(Map::keys).find(|name| !known.contains(&name.as_str())) {
            Some(name) => invalid(format!("{place} has the unknown member {name:?}; known are {}", known.join(", "))),
            None => Ok(Self { members, place }),
        }
    }

    fn get(&self, name: &str) -> Option<&'a Value> {
        self.members?.get(name).filter(|value| !is_unset(value))
    }

    fn read<T>(
        &self,
        name: &str,
        expected: impl Fn() -> String,
        read: impl Fn(Text) -> Option<T>,
    ) -> Result<Option<T>> {
        let wrong = || Error::Invalid(format!("`{name}` in {} must be {}", self.place, expected()));
        self.get(name).map(|value| scalar(value).and_then(read).ok_or_else(wrong)).transpose()
    }

    fn text(&self, name: &str) -> Result<Option<Text>> {
        self.read(name, || "text or a number".into(), Some)
    }

    fn boolean(&self, name: &str) -> Result<Option<bool>> {
        let read = |text: Text| match text.as_str() {
            "true" | "1" => Some(true),
            "false" | "0" => Some(false),
            _ => None,
        };
        self.read(name, || "true or false".into(), read)
    }

    fn integer(&self, name: &str, min: u64, max: u64) -> Result<Option<u64>> {
        let expected = || match max {
            u64::MAX => format!("a whole number from {min}"),
            _ => format!("a whole number from {min} to {max}"),
        };
        self.read(name, expected, |text| text.parse().ok().filter(|number| (min..=max).contains(number)))
    }

    fn pattern(&self, name: &str, compile: fn(&str) -> Pattern) -> Result<Option<Pattern>> {
        let expected = || format!("text of at most {MAX_PATTERN_CHARS} characters");
        self.read(name, expected, |text| (text.chars().count() <= MAX_PATTERN_CHARS).then(|| compile(&text)))
    }

    fn bounds(&self) -> Result<Vec<Bound>> {
        let mut bounds = Vec::new();
        for (name, comparison) in COMPARISONS {
            if let Some(text) = self.text(name)? {
                let refused = |problem| Error::Invalid(format!("`{name}` in {} {problem}", self.place));
                bounds.push(Bound::new(comparison, text).map_err(refused)?);
            }
        }
        Ok(bounds)
    }
}

fn object<'a>(json: Option<&'a Value>, place: &str) -> Result<Option<&'a Map<String, Value>>> {
    match json {
        Some(Value::Object(members)) => Ok(Some(members)),
        // PHP encodes an empty map as a list.
        Some(Value::Array(list)) if list.is_empty() => Ok(None),
        None | Some(Value::Null) => Ok(None),
        Some(_) => invalid(format!("{place} must be a JSON object")),
    }
}

fn list(json: &Value, place: &str, max: usize) -> Result<Vec<Text>> {
    let items = json.as_array().map_or(std::slice::from_ref(json), Vec::as_slice);
    if items.len() > max {
        return invalid(format!("{place} lists more than {max} values"));
    }
    let values = items.iter().filter(|item| !item.is_null()).map(scalar).collect::<Option<_>>();
    values.ok_or_else(|| Error::Invalid(format!("{place} must list only text, numbers and booleans")))
}

fn scalar(json: &Value) -> Option<Text> {
    match json {
        Value::String(text) => Some(normalize(text).into()),
        Value::Number(number) => Some(number_text(number)),
        Value::Bool(value) => Some(value.to_string().into()),
        _ => None,
    }
}

fn is_unset(json: &Value) -> bool {
    json.is_null() || json.as_str().is_some_and(|text| text.trim().is_empty())
}

fn invalid<T>(message: String) -> Result<T> {
    Err(Error::Invalid(message))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn canonical(query: Value) -> String {
        Query::from_json(&query).unwrap().listing.canonical()
    }

    #[test]
    fn spellings_of_one_query_share_a_listing() {
        let plain = json!({"filter": {"a": [19, "x"], "b": {"gte": 5, "match": "*q*"}}, "sort": {"field": "b"}});
        let posted = json!({
            "filter": {"b": {"contains": "Q", "gte": "5.0", "lt": ""}, "c": null, " a ": ["x", 19.0, "19"]},
            "sort": {"field": "b", "descending": "0"}, "order_value": [], "page": "3", "page_size": 5,
        });
        assert_eq!(canonical(plain), canonical(posted));
        assert_ne!(canonical(json!({"filter": {"a": []}})), canonical(json!({"filter": []})));
    }

    #[test]
    fn a_long_integer_keeps_its_digits() {
        let typed = Query::from_slice(br#"{"id": {"gt": 89860000000000000011}}"#).unwrap();
        assert_eq!(typed.listing.canonical(), canonical(json!({"id": {"gt": "89860000000000000011"}})));
    }

    #[test]
    fn mistakes_name_their_place() {
        for (query, expected) in [
            (json!({"filtre": {}}), "filtre"),
            (json!({"page": 0}), "`page`"),
            (json!({"page_size": 1001}), "1 to 1000"),
            (json!({"filter": {"k": {"near": 1}}}), "near"),
            (json!({"filter": {"k": [[1]]}}), "\"k\""),
            (json!({"filter": {"k": {"match": "a".repeat(257)}}}), "256 characters"),
            (json!({"filter": {"k": vec![1; 10_001]}}), "10000"),
            (json!({"order_value": {"gt": "2024-01-01"}}), "Unix seconds"),
            (json!({"filter": {"k": {"gte": "3/1/2024"}}}), "year first"),
            (json!({"after": "zz"}), "`after`"),
            (json!([1]), "object"),
        ] {
            let message = Query::from_json(&query).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }
}
