//! What the index and a query must hold, worked out the slow, plain way. It shares no code with the product.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use unicode_normalization::UnicodeNormalization;

use super::values::{KINDS, compare_with_bound, fold, kind, natural};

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
    let listed = condition.as_array().map_or(std::slice::from_ref(condition), Vec::as_slice);
    listed.iter().filter(|value| !value.is_object()).map(text).collect()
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

pub fn matching<'a>(rows: &'a [Row], query: &Value, but: Option<&str>) -> Vec<&'a Row> {
    let conditions =
        || query["filter"].as_object().into_iter().flatten().filter(|(field, _)| Some(field.as_str()) != but);
    let holds = |row: &&Row| {
        conditions().all(|(field, condition)| meets(condition, &row.values(field)))
            && query.get("id").is_none_or(|condition| meets(condition, std::slice::from_ref(&row.id)))
            && query.get("order_value").is_none_or(|bounds| within(bounds, &row.score.to_string()))
    };
    rows.iter().filter(holds).collect()
}

pub fn ordered<'a>(rows: &'a [Row], query: &Value) -> Vec<&'a Row> {
    let field = query["sort"]["field"].as_str();
    let descending = query["sort"]["descending"].as_bool().unwrap_or(field.is_none());
    let directed = |order: Ordering| if descending { order.reverse() } else { order };
    let key = |row: &Row| match field {
        Some(field) => row.values(field).into_iter().min_by(|a, b| directed(natural(a, b))),
        None => Some(row.score.to_string()),
    };
    let mut hits: Vec<_> = matching(rows, query, None).into_iter().map(|row| (key(row), row)).collect();
    hits.sort_by(|(a_key, a), (b_key, b)| {
        let by_key = a_key.as_ref().zip(b_key.as_ref()).map_or(Ordering::Equal, |(a, b)| natural(a, b));
        let by_id = a.id.parse::<i128>().ok().cmp(&b.id.parse().ok()).then(a.id.cmp(&b.id));
        a_key.is_none().cmp(&b_key.is_none()).then(directed(by_key.then(by_id)))
    });
    hits.into_iter().map(|(_, row)| row).collect()
}

/// `condition` is the filter's own on the field.
pub fn facet(rows: &[&Row], field: &str, condition: &Value) -> Value {
    let mut counts: BTreeMap<String, u64> = BTreeMap::new();
    rows.iter().flat_map(|row| row.values(field)).for_each(|value| *counts.entry(value).or_default() += 1);
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by(|a, b| natural(&a.0, &b.0));
    let is_listed = |(place, (value, _)): &(usize, &(String, u64))| *place < 1000 || chosen(condition).contains(value);
    let listed = counts.iter().enumerate().filter(is_listed);
    let values: Vec<_> = listed.map(|(_, (value, count))| json!({"value": value, "count": count})).collect();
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
    let page: Vec<_> = page.map(|row| json!({"id": row.id, "details": row.details})).collect();
    let fields = query["facets"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let facets = fields.map(|field| facet(&matching(rows, query, Some(field)), field, &query["filter"][field]));
    gist(&json!({"total": hits.len(), "rows": page, "facets": Vec::from_iter(facets)}))
}

/// The parts of a reply that depend on the rows.
pub fn gist(reply: &Value) -> Value {
    let facets = reply.get("facets").cloned().unwrap_or(json!([]));
    json!({"total": reply["total"], "rows": comparable(reply["rows"].clone()), "facets": facets})
}

fn page_size_of(query: &Value) -> usize {
    query["page_size"].as_u64().unwrap_or(20) as usize
}

fn offset_of(query: &Value) -> usize {
    (query["page"].as_u64().unwrap_or(1) as usize - 1) * page_size_of(query)
}

/// Checks a reply against one tenant's rows.
#[track_caller]
pub fn assert_answers(rows: &[Row], query: &Value, reply: &Value) {
    let context = format!("for {query}, cached: {}", reply["cached"]);
    let (found, expected) = (gist(reply), answer(rows, query));
    assert_eq!(ids(&found), ids(&expected), "{context}");
    for part in ["total", "rows", "facets"] {
        assert_eq!(found[part], expected[part], "{context}");
    }
    if let Some(next) = reply.get("next") {
        let is_last = offset_of(query) + page_size_of(query) >= reply["total"].as_u64().unwrap() as usize;
        assert_eq!(next.is_null(), is_last, "{context}");
    }
}
