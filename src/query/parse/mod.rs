//! Reads queries from JSON. `docs/queries.md` is the reference.

mod filter;
mod members;

use std::sync::Arc;

use indexmap::IndexSet;
use serde_json::Value;

use self::filter::read_filter;
pub use self::filter::{add_scope, check_scope};
use self::members::{Members, invalid, items, scalar};
use super::order::{Sort, SortKey};
use super::shown::FieldList;
use super::{FacetQuery, Listing, OptionsQuery, Query, ValueOrder, ValueWindow};
use crate::error::{Error, Result};
use crate::model::Text;
use crate::model::json::parse_keeping_digits;
use crate::model::pattern::Pattern;
use crate::model::upload::MAX_COLUMNS;

pub const MAX_QUERY_BYTES: usize = 1 << 20;
const MAX_PAGE_SIZE: u64 = 1000;
const MAX_SORT_KEYS: usize = 8;
const MAX_FACETS: usize = 256;
const MAX_OPTIONS: u64 = 100_000;
/// For the query, and again for all its facets together.
const MAX_STATS: usize = 256;

/// Those that say which rows are meant.
const FILTER_MEMBERS: &[&str] = &["q", "q_fields", "fuzzy", "scope", "upload", "filter", "any", "id", "order_value"];
const PAGE_MEMBERS: &[&str] =
    &["sort", "page", "page_size", "offset", "after", "ids_only", "fields", "facets", "stats"];
const OPTIONS_MEMBERS: &[&str] = &["field", "match", "order", "offset", "limit"];

impl Query {
    /// Reads the body of a query request; `docs/queries.md` is the reference.
    pub fn from_json(json: &Value) -> Result<Self> {
        let known = [FILTER_MEMBERS, PAGE_MEMBERS].concat();
        let query = Members::of(Some(json), "the query", &known)?;
        let listing = read_listing(&query)?;
        let page_size = query.integer("page_size", 1, MAX_PAGE_SIZE)?.unwrap_or(20);
        let page = query.integer("page", 1, u64::MAX)?.filter(|&page| page > 1);
        let offset = query.integer("offset", 0, u64::MAX)?.filter(|&offset| offset > 0);
        let after = query.text("after")?.map(|cursor| listing.sort.read_next(&cursor)).transpose()?;
        if [page.is_some(), offset.is_some(), after.is_some()].iter().filter(|&&is_given| is_given).count() > 1 {
            return invalid("send only one of `page`, `offset` and `after`".into());
        }
        let offset_of_page = page.map(|page| (page - 1).saturating_mul(page_size));
        Ok(Self {
            listing: Arc::new(listing),
            offset: offset.or(offset_of_page).unwrap_or(0),
            page_size: page_size as usize,
            after,
            ids_only: query.boolean("ids_only")?.unwrap_or(false),
            shown: query.names("fields", MAX_COLUMNS)?.map(FieldList::new).map(Arc::new),
            facets: query.get("facets").map(read_facets).transpose()?.unwrap_or_default(),
            stats: read_stats(&query)?,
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
        let known = [FILTER_MEMBERS, OPTIONS_MEMBERS].concat();
        let query = Members::of(Some(json), "the request", &known)?;
        Ok(Self { filter: Arc::new(read_filter(&query)?), field: query.text("field")?, values: read_window(&query)? })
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

fn read_listing(query: &Members<'_>) -> Result<Listing> {
    let filter = read_filter(query)?;
    let mut keys = query.get("sort").map(read_sort_keys).transpose()?.unwrap_or_default();
    let by_relevance = keys.is_empty() && filter.search.is_some();
    if keys.is_empty() {
        keys.push(SortKey { field: None, descending: true });
    }
    let members = FILTER_MEMBERS.iter().chain(&["sort"]).filter_map(|&name| Some((name, query.get(name)?.clone())));
    let source = members.collect::<Value>().to_string();
    Ok(Listing { filter: Arc::new(filter), sort: Sort { by_relevance, keys }, source })
}

/// A key that says nothing is passed over.
fn read_sort_keys(json: &Value) -> Result<Vec<SortKey>> {
    let mut keys = Vec::new();
    for key in items(json, "sort", MAX_SORT_KEYS)? {
        let key = Members::of(Some(key), "sort", &["field", "descending"])?;
        let field = key.text("field")?;
        let descending = key.boolean("descending")?;
        if field.is_some() || descending.is_some() {
            keys.push(SortKey { field, descending: descending.unwrap_or(false) });
        }
    }
    Ok(keys)
}

fn read_facets(json: &Value) -> Result<Vec<FacetQuery>> {
    let facets = items(json, "facets", MAX_FACETS)?.map(read_facet).collect::<Result<Vec<_>>>()?;
    if facets.iter().map(|facet| facet.stats.len()).sum::<usize>() > MAX_STATS {
        return invalid(format!("the facets have more than {MAX_STATS} `stats` in all"));
    }
    Ok(facets)
}

fn read_facet(json: &Value) -> Result<FacetQuery> {
    if let Some(field) = scalar(json) {
        return Ok(FacetQuery { field, values: ValueWindow::default(), stats: Vec::new() });
    }
    let facet = Members::of(Some(json), "a facet", &["field", "order", "limit", "stats"])?;
    let field = facet.get_even_if_unset("field").and_then(scalar);
    let field = field.ok_or_else(|| Error::Invalid("a facet needs a `field`".into()))?;
    Ok(FacetQuery { field, values: read_window(&facet)?, stats: read_stats(&facet)? })
}

fn read_stats(members: &Members<'_>) -> Result<Vec<Text>> {
    let distinct: IndexSet<_> = members.names("stats", MAX_STATS)?.into_iter().flatten().collect();
    Ok(distinct.into_iter().collect())
}

fn read_window(members: &Members<'_>) -> Result<ValueWindow> {
    let order = |text: Text| match text.as_str() {
        "natural" => Some(ValueOrder::Natural),
        "count" => Some(ValueOrder::Count),
        _ => None,
    };
    let default = ValueWindow::default();
    Ok(ValueWindow {
        pattern: members.pattern("match", Pattern::new)?,
        order: members.read("order", || "natural or count".into(), order)?.unwrap_or(default.order),
        offset: members.integer("offset", 0, u32::MAX.into())?.map_or(default.offset, |offset| offset as usize),
        limit: members.integer("limit", 0, MAX_OPTIONS)?.map_or(default.limit, |limit| limit as usize),
    })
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
        assert_eq!(canonical(json!({"any": [{"a": ""}, {"b": 1}]})), canonical(json!({"any": [{"b": 1}]})));
        assert_ne!(canonical(json!({"filter": {"a": []}})), canonical(json!({"filter": []})));
    }

    #[test]
    fn what_shapes_a_page_is_part_of_its_listing() {
        let queries = [
            json!({}),
            json!({"filter": {"a": 1}}),
            json!({"scope": {"a": 1}}),
            json!({"scope": {"a": 2}}),
            json!({"any": [{"a": 1}]}),
            json!({"filter": {"a": {"not": 1}}}),
            json!({"id": 1}),
            json!({"q": "a"}),
            json!({"q": "a a"}),
            json!({"q": "a", "fuzzy": false}),
            json!({"q": "a", "q_fields": ["a"]}),
            json!({"q": "a", "sort": {"descending": true}}),
            json!({"sort": [{"field": "a"}, {"field": "b"}]}),
            json!({"sort": [{"field": "b"}, {"field": "a"}]}),
        ];
        let distinct: IndexSet<_> = queries.iter().cloned().map(canonical).collect();
        assert_eq!(distinct.len(), queries.len());
        for query in queries {
            let source = Query::from_json(&query).unwrap().listing.source.clone();
            assert_eq!(canonical(source.parse().unwrap()), canonical(query));
        }
        assert_eq!(canonical(json!({"q": "Ｂ\u{3000}é", "sort": {"field": ""}})), canonical(json!({"q": "e b"})));
        assert_eq!(canonical(json!({"q": " ", "any": [], "filter": {"a": {"not": {"gt": ""}}}})), canonical(json!({})));
    }

    #[test]
    fn a_scope_that_says_nothing_in_any_part_is_refused() {
        let conditions = [
            json!(null),
            json!(" "),
            json!({}),
            json!([null]),
            json!([1, ""]),
            json!({"contains": ""}),
            json!({"contains": "\u{301}"}),
            json!({"match": "**"}),
            json!({"not": []}),
            json!({"not": [""]}),
            json!({"not": {"gt": null}}),
            json!({"gte": 1, "lte": null}),
        ];
        let scopes = conditions.map(|condition| json!({"a": 1, "b": condition}));
        for scope in scopes.into_iter().chain([json!(null), json!(""), json!({}), json!([]), json!([{"a": 1}, null])]) {
            let mut query = json!({"scope": scope});
            assert!(Query::from_json(&query).is_err() && OptionsQuery::from_json(&query).is_err(), "{query}");
            add_scope(&mut query, &json!({"owner": 1})).unwrap();
            assert!(Query::from_json(&query).is_err(), "{query}");
        }
    }

    #[test]
    fn a_scope_is_added_to_any_spelling_of_a_query() {
        for (mut query, expected) in [
            (json!(null), json!({"a": 1})),
            (json!([]), json!({"a": 1})),
            (json!({"scope": {"a": 2}}), json!([{"a": 1}, {"a": 2}])),
            (json!({"scope": [{"b": 1}, {"c": 1}]}), json!({"a": 1, "b": 1, "c": 1})),
        ] {
            add_scope(&mut query, &json!([{"a": 1}])).unwrap();
            assert_eq!(canonical(query), canonical(json!({"scope": expected})));
        }
        assert!(add_scope(&mut json!("text"), &json!({"a": 1})).is_err());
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
            (json!({"page": 2, "offset": 5}), "only one of"),
            (json!({"q": "a ".repeat(33)}), "32 words"),
            (json!({"q": "a".repeat(1001)}), "1000 characters"),
            (json!({"any": vec![json!({"k": 1}); 101]}), "100 items"),
            (json!({"any": vec![json!({"a": 1, "b": 1, "c": 1, "d": 1, "e": 1, "f": 1}); 100]}), "512 conditions"),
            (json!({"any": {"a": 1, "b": 2}}), "list"),
            (json!({"filter": {"k": (0..9).fold(json!(1), |inner, _| json!({"not": inner}))}}), "8 deep"),
            (json!({"sort": vec![json!({"field": "k"}); 9]}), "8 items"),
            (json!({"sort": "k"}), "object"),
            (json!({"upload": null}), "`upload` is empty"),
            (json!({"facets": [{"order": "count"}]}), "`field`"),
            (json!({"facets": [{"field": "k", "order": "size"}]}), "natural or count"),
            (json!({"facets": vec![json!({"field": "k", "stats": ["a", "b"]}); 129]}), "256 `stats`"),
        ] {
            let message = Query::from_json(&query).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }
}
