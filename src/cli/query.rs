use indexmap::IndexSet;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Target;
use super::options::{facet_lines, stats_cells};
use super::query_flags::{ListingFlags, Members, set, set_list};
use super::terminal::{print, print_json, table};
use crate::config::IndexConfig;
use crate::model::Text;
use crate::model::json::parse_keeping_digits;
use crate::model::text::normalize;
use crate::query::shown::FieldList;
use crate::{Config, Hit, Page, Query, Result, Searcher};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    listing: ListingFlags,
    /// Counted from 1
    #[arg(long)]
    page: Option<u64>,
    /// Pass over this many rows, in place of --page
    #[arg(long, value_name = "ROWS")]
    offset: Option<u64>,
    /// 20 unless told
    #[arg(long, value_name = "ROWS")]
    page_size: Option<u64>,
    /// Also count the rows by this field's values; can be repeated
    #[arg(long = "facet", value_name = "FIELD")]
    facets: Vec<String>,
    /// List each facet's commonest values only, this many
    #[arg(long, value_name = "VALUES", requires = "facets")]
    top: Option<u64>,
    /// Also add this field up, in all and for each value of a facet; can be repeated
    #[arg(long, visible_alias = "sum", value_name = "FIELD")]
    stats: Vec<String>,
    /// Print the HTTP reply's body
    #[arg(long)]
    json: bool,
}

pub async fn run(config: &Config, arguments: Arguments) -> Result<()> {
    let Arguments { target, listing, page, offset, page_size, facets, top, stats, json } = arguments;
    let mut query = listing.into_query()?;
    set(&mut query, "page", page);
    set(&mut query, "offset", offset);
    set(&mut query, "page_size", page_size);
    let facet = |field| json!({"field": field, "order": top.map(|_| "count"), "limit": top, "stats": stats});
    set_list(&mut query, "facets", facets.into_iter().map(facet).collect());
    set_list(&mut query, "stats", stats);

    let query = Query::from_json(&query.into())?;
    let searcher = Searcher::connect(config).await?;
    let index = &config.indexes[config.position_of(target.index.as_deref())?];
    let page = searcher.page(&index.name, &target.tenant, &query).await?;
    if json {
        return print_json(&page);
    }
    let documents: Vec<_> = page.rows.iter().map(members_of).collect();
    let order = match query.shown.as_deref() {
        Some(fields) => fields.clone(),
        None => searcher.headers(&index.name, &target.tenant, &uploads_of(&documents, index)).await?,
    };
    print([row_lines(&page.rows, &documents, &order), summary_lines(&page)].concat())
}

fn uploads_of(documents: &[Members], index: &IndexConfig) -> Vec<Text> {
    let Some(field) = index.upload_column.as_ref().map(|column| format!("@{column}")) else { return Vec::new() };
    let names: IndexSet<_> = documents.iter().map(|document| cell(document.get(&field)).into()).collect();
    names.into_iter().collect()
}

fn summary_lines(page: &Page) -> Vec<String> {
    let mut lines = Vec::new();
    let pages = page.total.div_ceil(page.page_size as u64).max(1);
    let cached = if page.cached { ", cached" } else { "" };
    let pending = if page.pending { ", more changes pending" } else { "" };
    let state = page.state.as_str();
    lines.push(format!("{} row(s), page {} of {pages} ({state}{pending}{cached})", page.total, page.page));
    let stats: Vec<_> = page.stats.iter().map(|(field, stats)| stats_cells(field, stats)).collect();
    lines.extend(table(&stats));
    lines.extend(page.facets.iter().flat_map(facet_lines));
    lines
}

fn row_lines(hits: &[Hit], documents: &[Members], order: &FieldList) -> Vec<String> {
    if hits.is_empty() {
        return Vec::new();
    }
    let mut headers: IndexSet<_> = documents.iter().flat_map(Members::keys).collect();
    headers.sort_by_cached_key(|header| order.sort_key(&normalize(header)));
    let mut rows = vec![["id".to_owned()].into_iter().chain(headers.iter().map(|name| (*name).clone())).collect()];
    for (hit, document) in hits.iter().zip(documents) {
        rows.push([hit.id.clone()].into_iter().chain(headers.iter().map(|name| cell(document.get(*name)))).collect());
    }
    table(&rows)
}

/// A table of documents under these headers.
pub fn document_lines(headers: &[String], documents: &[Box<RawValue>]) -> Vec<String> {
    let cells = |document: Members| headers.iter().map(|name| cell(document.get(name))).collect();
    let rows = documents.iter().filter_map(|json| object(json)).map(cells);
    table(&Vec::from_iter([headers.to_vec()].into_iter().chain(rows)))
}

fn cell(value: Option<&Value>) -> String {
    match value {
        Some(Value::String(text)) => text.clone(),
        None | Some(Value::Null) => String::new(),
        Some(other) => other.to_string(),
    }
}

fn object(json: &RawValue) -> Option<Members> {
    parse_keeping_digits(json.get().as_bytes()).ok()?.as_object().cloned()
}

/// Those of the document, then the indexed columns under the names of their fields.
fn members_of(hit: &Hit) -> Members {
    let mut members = hit.details.as_deref().and_then(object).unwrap_or_default();
    let columns = hit.columns.as_deref().and_then(object).unwrap_or_default();
    members.extend(columns.into_iter().map(|(name, value)| (format!("@{name}"), value)));
    members
}
