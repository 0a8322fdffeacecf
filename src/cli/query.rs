use indexmap::IndexSet;
use serde_json::{Map, Value};

use super::options::facet_lines;
use super::terminal::{print, print_json, table};
use super::{Target, assignment};
use crate::model::json::parse_keeping_digits;
use crate::query::read_json;
use crate::{Config, Error, Page, Query, Result, Searcher};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    target: Target,
    /// The query as JSON; the flags add to it
    #[arg(value_name = "QUERY_JSON")]
    query: Option<String>,
    #[command(flatten)]
    conditions: Conditions,
    /// Sort by this field
    #[arg(long, value_name = "FIELD")]
    sort: Option<String>,
    /// Put the highest value first
    #[arg(long, requires = "sort")]
    descending: bool,
    /// Counted from 1
    #[arg(long)]
    page: Option<u64>,
    /// 20 unless told
    #[arg(long, value_name = "ROWS")]
    page_size: Option<u64>,
    /// Also count the rows by this field's values
    #[arg(long = "facet", value_name = "FIELD")]
    facets: Vec<String>,
    /// Print the HTTP reply's body
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct Conditions {
    /// Also FIELD!=VALUE, FIELD~PATTERN, and >, >=, <, <=. Repeat it for more conditions or more values
    #[arg(long = "where", value_name = "FIELD=VALUE", value_parser = condition)]
    conditions: Vec<(String, &'static str, String)>,
}

impl Conditions {
    pub fn add_to(self, query: &mut Map<String, Value>) -> Result<()> {
        for (field, operator, value) in self.conditions {
            let clash = || {
                Error::Invalid(format!("--where cannot combine these conditions on {field:?}; write the query as JSON"))
            };
            let filter = query.entry("filter").or_insert(Map::new().into()).as_object_mut().ok_or_else(clash)?;
            let mut place = filter.entry(&field).or_insert(Value::Null);
            if !operator.is_empty() {
                *place = if place.is_null() { Map::new().into() } else { place.take() };
                place = place.as_object_mut().ok_or_else(clash)?.entry(operator).or_insert(Value::Null);
            }
            match (place, matches!(operator, "" | "not")) {
                (Value::Array(values), true) => values.push(value.into()),
                (place @ Value::Null, true) => *place = vec![value].into(),
                (place @ Value::Null, false) => *place = value.into(),
                _ => return Err(clash()),
            }
        }
        Ok(())
    }
}

fn condition(text: &str) -> Result<(String, &'static str, String), &'static str> {
    const OPERATORS: [(&str, &str); 6] =
        [("!=", "not"), (">=", "gte"), ("<=", "lte"), (">", "gt"), ("<", "lt"), ("~", "match")];
    let first = OPERATORS
        .iter()
        .filter_map(|(sign, name)| Some((text.split_once(sign)?, *name)))
        .min_by_key(|((field, _), _)| field.len());
    match first.filter(|((field, _), _)| !field.contains('=')) {
        Some(((field, value), operator)) => Ok((field.into(), operator, value.into())),
        None => assignment(text).map(|(field, value)| (field, "", value)),
    }
}

pub async fn run(config: &Config, arguments: Arguments) -> Result<()> {
    let text = arguments.query.as_deref().unwrap_or("{}");
    let given = read_json(text.as_bytes())?;
    Query::from_json(&given)?;
    let mut query = given.as_object().cloned().unwrap_or_default();
    arguments.conditions.add_to(&mut query)?;
    let flags = [
        ("sort", arguments.sort.map(|field| serde_json::json!({"field": field, "descending": arguments.descending}))),
        ("page", arguments.page.map(Value::from)),
        ("page_size", arguments.page_size.map(Value::from)),
        ("facets", (!arguments.facets.is_empty()).then(|| arguments.facets.into())),
    ];
    query.extend(flags.into_iter().filter_map(|(name, value)| Some((name.into(), value?))));

    let (query, target) = (Query::from_json(&query.into())?, arguments.target);
    let page = Searcher::connect(config).await?.page(target.index(config)?, &target.tenant, &query).await?;
    if arguments.json { print_json(&page) } else { print(describe(&page)) }
}

fn describe(page: &Page) -> Vec<String> {
    let document =
        |json: &serde_json::value::RawValue| parse_keeping_digits(json.get().as_bytes()).ok()?.as_object().cloned();
    let documents: Vec<_> =
        page.rows.iter().map(|row| row.details.as_deref().and_then(document).unwrap_or_default()).collect();
    let headers: IndexSet<_> = documents.iter().flat_map(Map::keys).collect();
    let cell = |value: Option<&Value>| match value {
        Some(Value::String(text)) => text.clone(),
        None | Some(Value::Null) => String::new(),
        Some(other) => other.to_string(),
    };
    let mut rows = vec![["id".to_owned()].into_iter().chain(headers.iter().map(|name| (*name).clone())).collect()];
    for (row, document) in page.rows.iter().zip(&documents) {
        rows.push([row.id.clone()].into_iter().chain(headers.iter().map(|name| cell(document.get(*name)))).collect());
    }
    let mut lines = if page.rows.is_empty() { Vec::new() } else { table(&rows) };
    let (pages, cached) = (page.total.div_ceil(page.page_size as u64), if page.cached { ", cached" } else { "" });
    let pending = if page.pending { ", more changes pending" } else { "" };
    lines.push(format!(
        "{} row(s), page {} of {} ({}{pending}{cached})",
        page.total,
        page.page,
        pages.max(1),
        page.state.as_str()
    ));
    lines.extend(page.facets.iter().flat_map(facet_lines));
    lines
}
