//! What the index and a query must hold, worked out the slow, plain way. It shares no code with the product.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use unicode_normalization::UnicodeNormalization;

use super::values::{KINDS, compare_with_bound, fold, kind, natural, number};
use super::words;

#[derive(Clone, Debug)]
pub struct Row {
    pub id: String,
    pub tenant: String,
    pub score: f64,
    pub details: Value,
    pub fields: BTreeMap<String, BTreeSet<String>>,
}

/// Each key's members, with their values or scores.
pub type Keys = BTreeMap<String, BTreeMap<String, Value>>;

impl Row {
    pub fn new(id: String, tenant: String, score: f64, document: Option<&str>) -> Self {
        let details =
            document.and_then(|text| serde_json::from_str(text).ok()).filter(Value::is_object).unwrap_or_default();
        let mut row = Self { id, tenant, score, details, fields: BTreeMap::new() };
        row.walk(None, &row.details.clone());
        row
    }

    fn walk(&mut self, name: Option<&str>, value: &Value) {
        match (value, name) {
            (Value::Object(members), _) => {
                for (key, member) in members {
                    let key = text(&json!(key));
                    self.walk(Some(&name.map_or(key.clone(), |name| format!("{name}.{key}"))), member);
                }
            }
            (Value::Array(elements), _) => elements.iter().for_each(|element| self.walk(name, element)),
            (_, Some(name)) if !text(value).is_empty() => {
                _ = self.fields.entry(name.into()).or_default().insert(text(value))
            }
            _ => {}
        }
    }

    fn values(&self, field: &str) -> Vec<String> {
        self.fields.get(field).into_iter().flatten().cloned().collect()
    }
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.trim().nfc().collect(),
        Value::Number(number) if number.is_f64() => (number.as_f64().unwrap() + 0.0).to_string(),
        other => other.to_string(),
    }
}

fn escape(part: &str) -> String {
    part.replace('%', "%25").replace(':', "%3A").replace('{', "%7B").replace('}', "%7D")
}

/// `19` and `19.0` are the same JSON.
pub fn comparable(value: Value) -> Value {
    match value {
        Value::Object(members) => members.into_iter().map(|(key, member)| (key, comparable(member))).collect(),
        Value::Array(elements) => elements.into_iter().map(comparable).collect(),
        Value::Number(_) => json!({"number": text(&value)}),
        other => other,
    }
}

pub fn public_keys(index: &str, rows: &[Row]) -> Keys {
    let mut keys = Keys::new();
    for row in rows {
        let mut put = |leaf: &str, member: &str, value: Value| {
            let key = format!("fs:{{{index}:{}}}:{leaf}", escape(&row.tenant));
            keys.entry(key).or_default().insert(member.into(), value);
        };
        put("rows", &row.id, comparable(row.details.clone()));
        put("all", &row.id, row.score.into());
        for (field, values) in &row.fields {
            put("fields", field, Value::Null);
            for value in values {
                put(&format!("option:{}", escape(field)), value, Value::Null);
                put(&format!("search:{}:{value}", escape(field)), &row.id, Value::Null);
            }
        }
    }
    keys
}

fn glob(pattern: &[char], value: &[char]) -> bool {
    match (pattern, value) {
        (['*', rest @ ..], _) => (0..=value.len()).any(|skipped| glob(rest, &value[skipped..])),
        ([wanted, rest @ ..], [found, others @ ..]) => (*wanted == '?' || wanted == found) && glob(rest, others),
        _ => pattern.is_empty() && value.is_empty(),
    }
}

fn within(bounds: &Value, value: &str) -> bool {
    bounds.as_object().unwrap().iter().all(|(name, bound)| {
        let Some(order) = compare_with_bound(value, &text(bound)) else { return false };
        (order.is_eq() && name.ends_with('e'))
            || order == if name.starts_with('g') { Ordering::Greater } else { Ordering::Less }
    })
}

/// The values that a condition lists.
fn chosen(condition: &Value) -> Vec<String> {
    listed(condition).iter().filter(|value| !value.is_object()).map(text).collect()
}

/// A list, one item alone, or nothing.
fn listed(json: &Value) -> &[Value] {
    match json {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

fn meets(condition: &Value, values: &[String]) -> bool {
    let lower = |text: &str| fold(text).chars().collect::<Vec<_>>();
    let Some((operator, operand)) = condition.as_object().and_then(|operators| operators.iter().next()) else {
        return chosen(condition).iter().any(|wanted| values.contains(wanted));
    };
    match operator.as_str() {
        "not" => !meets(operand, values),
        "blank" => *operand == values.is_empty(),
        "contains" => values.iter().any(|value| fold(value).contains(&fold(&text(operand)))),
        "match" => values.iter().any(|value| glob(&lower(&text(operand)), &lower(value))),
        _ => values.iter().any(|value| within(condition, value)),
    }
}

fn holds(filter: &Value, row: &Row, but: Option<&str>) -> bool {
    let mut conditions = filter.as_object().into_iter().flatten();
    conditions.all(|(field, condition)| Some(field.as_str()) == but || meets(condition, &row.values(field)))
}

/// The sum of each word's best grade; nothing if one is not found.
fn grade(row: &Row, query: &Value) -> Option<u8> {
    let is_searched = |field: &String| query.get("q_fields").is_none_or(|fields| chosen(fields).contains(field));
    let values = || row.fields.iter().filter(|(field, _)| is_searched(field)).flat_map(|(_, values)| values);
    let best = |word| values().filter_map(|value| words::grade(word, &fold(value), query["fuzzy"] != false)).min();
    fold(&text(&query["q"])).split_whitespace().map(best).sum()
}

pub fn matching<'a>(rows: &'a [Row], query: &Value, but: Option<&str>) -> Vec<&'a Row> {
    let passes = |row: &&Row| {
        holds(&query["filter"], row, but)
            && holds(&query["scope"], row, None)
            && query.get("any").is_none_or(|filters| listed(filters).iter().any(|filter| holds(filter, row, None)))
            && query.get("id").is_none_or(|condition| meets(condition, std::slice::from_ref(&row.id)))
            && query.get("order_value").is_none_or(|bounds| within(bounds, &row.score.to_string()))
            && grade(row, query).is_some()
    };
    rows.iter().filter(passes).collect()
}

/// Each stable sort decides before those that have been made.
pub fn ordered<'a>(rows: &'a [Row], query: &Value) -> Vec<&'a Row> {
    let default = json!({"descending": true});
    let keys = listed(query.get("sort").unwrap_or(&default));
    let directed = |key: &Value, order: Ordering| if key["descending"] == true { order.reverse() } else { order };
    let mut hits = matching(rows, query, None);
    hits.sort_by_cached_key(|row| (row.id.parse::<i128>().ok(), row.id.clone()));
    if keys.last().unwrap()["descending"] == true {
        hits.reverse();
    }
    for key in keys.iter().rev() {
        let value = |row: &Row| match key["field"].as_str() {
            Some(field) => row.values(field).into_iter().min_by(|a, b| directed(key, natural(a, b))),
            None => Some(row.score.to_string()),
        };
        let mut valued: Vec<_> = hits.into_iter().map(|row| (value(row), row)).collect();
        valued.sort_by(|(a, _), (b, _)| {
            let by_value = a.as_ref().zip(b.as_ref()).map_or(Ordering::Equal, |(a, b)| natural(a, b));
            a.is_none().cmp(&b.is_none()).then(directed(key, by_value))
        });
        hits = valued.into_iter().map(|(_, row)| row).collect();
    }
    if query.get("sort").is_none() {
        hits.sort_by_cached_key(|row| grade(row, query));
    }
    hits
}

/// The sheets' numbers are halves, which doubles add exactly.
fn stats<'a>(rows: impl Iterator<Item = &'a Row> + Clone, fields: &Value) -> Value {
    let of_field = |field: String| {
        let sizes: Vec<_> =
            rows.clone().flat_map(|row| row.values(&field)).filter_map(|value| number(&value)).collect();
        let fold = |step: fn(f64, f64) -> f64| sizes.iter().copied().reduce(step);
        let sum = fold(|a, b| a + b);
        let avg = sum.map(|sum| sum / sizes.len() as f64);
        (field, json!({"count": sizes.len(), "sum": sum, "avg": avg, "min": fold(f64::min), "max": fold(f64::max)}))
    };
    chosen(fields).into_iter().map(of_field).collect()
}

/// `condition` is the filter's own on the field.
pub fn facet(rows: &[&Row], field: &str, condition: &Value) -> Value {
    facet_as_asked(rows, &json!({"field": field}), condition)
}

fn facet_as_asked(rows: &[&Row], asked: &Value, condition: &Value) -> Value {
    let field = asked["field"].as_str().unwrap();
    let mut counts: BTreeMap<String, u64> = BTreeMap::new();
    rows.iter().flat_map(|row| row.values(field)).for_each(|value| *counts.entry(value).or_default() += 1);
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by(|a, b| natural(&a.0, &b.0));
    let mut in_order = counts.clone();
    if asked["order"] == "count" {
        in_order.sort_by_key(|&(_, count)| Reverse(count));
    }
    let limit = asked["limit"].as_u64().unwrap_or(1000);
    let mut values = Vec::new();
    for (place, (value, count)) in (0..).zip(in_order) {
        let mut entry = json!({"value": value, "count": count});
        if place >= limit && !chosen(condition).contains(&value) {
            continue;
        }
        if let Some(fields) = asked.get("stats") {
            entry["stats"] = stats(rows.iter().copied().filter(|row| row.values(field).contains(&value)), fields);
        }
        values.push(entry);
    }
    let blank = rows.iter().filter(|row| row.values(field).is_empty()).count();
    let mut facet = json!({"name": field, "distinct": counts.len(), "blank": blank, "kind": "text", "values": values});

    let of_kind = |wanted: &str| Vec::from_iter(counts.iter().filter(|(value, _)| kind(value) == wanted));
    let total = |kind: &&str| of_kind(kind).iter().map(|(_, count)| count).sum::<u64>();
    let commonest = KINDS.into_iter().rev().max_by_key(total).unwrap();
    let ends = of_kind(commonest);
    if let (Some((min, _)), Some((max, _))) = (ends.first(), ends.last())
        && commonest != "text"
    {
        facet["kind"] = commonest.into();
        facet["min"] = min.as_str().into();
        facet["max"] = max.as_str().into();
    }
    facet
}

pub fn ids(reply: &Value) -> Vec<&str> {
    reply["rows"].as_array().unwrap().iter().map(|row| row["id"].as_str().unwrap()).collect()
}

/// What the [`gist`] of a reply must be, given one tenant's rows.
pub fn answer(rows: &[Row], query: &Value) -> Value {
    let hits = ordered(rows, query);
    let page = hits.iter().skip(offset_of(query)).take(page_size_of(query));
    let page: Vec<_> = page.map(|row| json!({"id": row.id, "details": shown(&row.details, query)})).collect();
    let facet = |asked: &Value| {
        let asked = if asked.is_object() { asked.clone() } else { json!({"field": asked}) };
        let field = asked["field"].as_str().unwrap();
        facet_as_asked(&matching(rows, query, Some(field)), &asked, &query["filter"][field])
    };
    let facets: Vec<_> = listed(&query["facets"]).iter().map(facet).collect();
    let stats = stats(hits.iter().copied(), &query["stats"]);
    gist(&json!({"total": hits.len(), "rows": page, "facets": facets, "stats": stats}))
}

/// It knows `fields` for members at the top only.
fn shown(details: &Value, query: &Value) -> Value {
    let mut details = details.clone();
    if let (Some(members), Some(fields)) = (details.as_object_mut(), query.get("fields")) {
        members.retain(|name, _| chosen(fields).contains(name));
    }
    details
}

/// The parts of a reply that depend on the rows.
pub fn gist(reply: &Value) -> Value {
    let facets = comparable(reply.get("facets").cloned().unwrap_or(json!([])));
    let stats = comparable(reply.get("stats").cloned().unwrap_or(json!({})));
    json!({"total": reply["total"], "rows": comparable(reply["rows"].clone()), "facets": facets, "stats": stats})
}

fn page_size_of(query: &Value) -> usize {
    query["page_size"].as_u64().unwrap_or(20) as usize
}

fn offset_of(query: &Value) -> usize {
    let of_page = (query["page"].as_u64().unwrap_or(1) as usize - 1) * page_size_of(query);
    query["offset"].as_u64().map_or(of_page, |offset| offset as usize)
}

/// Checks a reply against one tenant's rows.
#[track_caller]
pub fn assert_answers(rows: &[Row], query: &Value, reply: &Value) {
    let context = format!("for {query}, cached: {}", reply["cached"]);
    let (found, expected) = (gist(reply), answer(rows, query));
    assert_eq!(ids(&found), ids(&expected), "{context}");
    for part in ["total", "rows", "facets", "stats"] {
        assert_eq!(found[part], expected[part], "{context}");
    }
    if let Some(next) = reply.get("next") {
        let is_last = offset_of(query) + page_size_of(query) >= reply["total"].as_u64().unwrap() as usize;
        assert_eq!(next.is_null(), is_last, "{context}");
    }
}
