//! Reads the members of a query that say which rows are meant.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use super::members::{Members, invalid, is_unset, items, list, object};
use crate::error::Result;
use crate::model::Text;
use crate::model::pattern::Pattern;
use crate::model::text::{normalize, parse_double};
use crate::model::upload::UPLOAD_FIELD;
use crate::model::value::fold;
use crate::query::filter::{Clause, Condition, Filter, ScoreRange, Test, cheapest_first};
use crate::query::search::Search;

/// In the whole query.
const MAX_CONDITIONS: usize = 512;
const MAX_LIST: usize = 10_000;
const MAX_ALTERNATIVES: usize = 100;
const MAX_NOT_DEPTH: usize = 8;
/// The sum of their grades must fit a byte.
const MAX_WORDS: usize = 32;
const MAX_SEARCHED_FIELDS: usize = 1000;
const MAX_SEARCH_CHARS: usize = 1000;

const OPERATORS: &[&str] = &["match", "contains", "not", "blank", "gt", "gte", "lt", "lte"];
const BOUNDS: &[&str] = &["gt", "gte", "lt", "lte"];

pub fn read_filter(query: &Members<'_>) -> Result<Filter> {
    let mut reader = ConditionReader::default();
    let mut clauses = reader.fields(query.get("filter"), "filter")?;
    if let Some(scope) = query.get_even_if_unset("scope") {
        clauses.push(reader.scope(scope)?);
    }
    clauses.extend(read_upload(query)?);
    if let Some(alternatives) = query.get("any") {
        clauses.extend(reader.any(alternatives)?);
    }
    if let Some(condition) = query.get("id") {
        clauses.extend(reader.conditions(condition, "id", 0)?.into_iter().map(Clause::Id));
    }
    clauses.extend(read_order_value(query)?);
    Ok(Filter { clauses: cheapest_first(clauses), search: read_search(query)?.map(Arc::new) })
}

pub fn check_scope(scope: &Value) -> Result<()> {
    ConditionReader::default().scope(scope).map(drop)
}

/// Makes a scope hold for a query besides any that it has.
pub fn add_scope(query: &mut Value, scope: &Value) -> Result<()> {
    let mut members = object(Some(query), "the query")?.cloned().unwrap_or_default();
    let scopes = members.get("scope").into_iter().chain([scope]).flat_map(parts_of_scope).cloned().collect();
    members.insert("scope".into(), scopes);
    *query = members.into();
    Ok(())
}

/// A scope is an object, or a list of them. It always has a part, so that an empty one is refused.
fn parts_of_scope(scope: &Value) -> &[Value] {
    match scope {
        Value::Array(parts) if !parts.is_empty() => parts,
        _ => std::slice::from_ref(scope),
    }
}

#[derive(Default)]
struct ConditionReader {
    count: usize,
}

impl ConditionReader {
    /// Reads an object that has a condition for each field.
    fn fields(&mut self, json: Option<&Value>, place: &str) -> Result<Vec<Clause>> {
        let mut clauses = Vec::new();
        for (name, condition) in object(json, place)?.into_iter().flatten() {
            let name = Text::from(normalize(name));
            let conditions = self.conditions(condition, &format!("the condition on {name:?}"), 0)?;
            clauses.extend(conditions.into_iter().map(|condition| Clause::Field(name.clone(), condition)));
        }
        Ok(clauses)
    }

    /// What is no condition in a filter is an error here, so that a missing user id never opens the tenant.
    fn scope(&mut self, json: &Value) -> Result<Clause> {
        let mut clauses = Vec::new();
        for part in parts_of_scope(json) {
            let Some(conditions) = object(Some(part), "scope")?.filter(|conditions| !conditions.is_empty()) else {
                return invalid("the scope has no condition; leave `scope` out to ask for all rows".into());
            };
            if let Some((name, _)) = conditions.iter().find(|(_, condition)| has_an_empty_part(condition)) {
                return invalid(format!("the scope's condition on {name:?} is empty, or has an empty part"));
            }
            clauses.extend(self.fields(Some(part), "scope")?);
        }
        Ok(Clause::Scope(cheapest_first(clauses)))
    }

    /// Nothing for an empty list.
    fn any(&mut self, json: &Value) -> Result<Option<Clause>> {
        if !json.is_array() {
            return invalid("`any` must be a list of filters".into());
        }
        let mut alternatives = Vec::new();
        for alternative in items(json, "any", MAX_ALTERNATIVES)? {
            let clauses = self.fields(Some(alternative), "each item of `any`")?;
            // An input that was left empty in a form must not make the whole list hold.
            let was_left_empty = clauses.is_empty() && alternative.as_object().is_some_and(|fields| !fields.is_empty());
            if !was_left_empty {
                alternatives.push(cheapest_first(clauses));
            }
        }
        Ok((!alternatives.is_empty()).then_some(Clause::Any(alternatives)))
    }

    /// All of them must hold. `depth` counts the `not`s around them.
    fn conditions(&mut self, json: &Value, place: &str, depth: usize) -> Result<Vec<Condition>> {
        if depth > MAX_NOT_DEPTH {
            return invalid(format!("`not` in {place} is nested more than {MAX_NOT_DEPTH} deep"));
        }
        if is_unset(json) {
            return Ok(Vec::new());
        }
        if !json.is_object() {
            let values = list(json, place, MAX_LIST)?.into_iter().collect();
            return Ok(vec![self.counted(Test::AnyOf(values))?]);
        }

        let operators = Members::of(Some(json), place, OPERATORS)?;
        let bounds = operators.bounds()?;
        let tests = [
            operators.pattern("match", Pattern::new)?.map(Test::Matches),
            operators.pattern("contains", Pattern::containing)?.map(Test::Matches),
            (!bounds.is_empty()).then_some(Test::Within(bounds)),
        ];
        let mut conditions = Vec::new();
        for test in tests.into_iter().flatten() {
            conditions.push(self.counted(test)?);
        }
        if let Some(is_blank) = operators.boolean("blank")? {
            let present = self.counted(Test::Present)?;
            conditions.push(if is_blank { Condition::Not(vec![present]) } else { present });
        }
        if let Some(negated) = operators.get("not") {
            let negated = self.conditions(negated, place, depth + 1)?;
            conditions.extend((!negated.is_empty()).then_some(Condition::Not(negated)));
        }
        Ok(conditions)
    }

    fn counted(&mut self, test: Test) -> Result<Condition> {
        self.count += 1;
        if self.count > MAX_CONDITIONS {
            return invalid(format!("the query has more than {MAX_CONDITIONS} conditions"));
        }
        Ok(Condition::Passes(test))
    }
}

/// Whether a part of the condition would be passed over, or would hold for every value.
fn has_an_empty_part(condition: &Value) -> bool {
    let lacks_text = |pattern: Pattern| pattern.required().is_none();
    let is_empty = |(operator, operand): (&String, &Value)| match (operator.as_str(), operand) {
        ("match", Value::String(pattern)) => lacks_text(Pattern::new(pattern)),
        ("contains", Value::String(text)) => lacks_text(Pattern::containing(&normalize(text))),
        ("not", Value::Array(values)) if values.is_empty() => true,
        _ => has_an_empty_part(operand),
    };
    match condition {
        Value::Object(operators) => operators.is_empty() || operators.iter().any(is_empty),
        Value::Array(values) => values.iter().any(is_unset),
        _ => is_unset(condition),
    }
}

/// It is a scope, so an empty one is refused too.
fn read_upload(query: &Members<'_>) -> Result<Option<Clause>> {
    if query.get_even_if_unset("upload").is_none() {
        return Ok(None);
    }
    let Some(name) = query.text("upload")? else {
        return invalid("`upload` is empty; leave it out for all uploads".into());
    };
    let is_of_it = Condition::Passes(Test::AnyOf([name].into()));
    Ok(Some(Clause::Scope(vec![Clause::Field(UPLOAD_FIELD.into(), is_of_it)])))
}

fn read_order_value(query: &Members<'_>) -> Result<Option<Clause>> {
    let mut range = ScoreRange::ALL;
    for bound in Members::of(query.get("order_value"), "order_value", BOUNDS)?.bounds()? {
        let Some(limit) = parse_double(&bound.text) else {
            return invalid("the bounds of order_value must be numbers; give a time as Unix seconds".into());
        };
        range = range.narrowed(bound.comparison, limit);
    }
    Ok((range != ScoreRange::ALL).then_some(Clause::OrderValue(range)))
}

/// Nothing if there is no word.
fn read_search(query: &Members<'_>) -> Result<Option<Search>> {
    let text = query.text("q")?.unwrap_or_default();
    if text.chars().count() > MAX_SEARCH_CHARS {
        return invalid(format!("`q` is longer than {MAX_SEARCH_CHARS} characters"));
    }
    let folded = fold(&text);
    let words: Vec<_> = folded.split_whitespace().collect();
    if words.len() > MAX_WORDS {
        return invalid(format!("`q` has more than {MAX_WORDS} words"));
    }
    let fields =
        query.names("q_fields", MAX_SEARCHED_FIELDS)?.filter(|fields| !fields.is_empty()).map(BTreeSet::from_iter);
    let is_fuzzy = query.boolean("fuzzy")?.unwrap_or(true);
    Ok((!words.is_empty()).then(|| Search::new(words, fields, is_fuzzy)))
}
