//! Answers, as they are sent.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Query;
use crate::model::value::Kind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Live,
    /// A repair is under way.
    Rebuilding,
    /// No worker is keeping up.
    Stale,
    /// The index has never been complete. Queries are refused, so only a status shows this.
    Incomplete,
}

impl State {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Live => "live",
            Self::Rebuilding => "rebuilding",
            Self::Stale => "stale",
            Self::Incomplete => "incomplete",
        }
    }

    pub(crate) fn parse(text: &str) -> Self {
        [Self::Live, Self::Rebuilding].into_iter().find(|state| state.as_str() == text).unwrap_or(Self::Stale)
    }
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Page {
    pub total: u64,
    pub page: u64,
    pub page_size: usize,
    /// Send it as `after` to get the rows that follow.
    pub next: Option<String>,
    pub cached: bool,
    pub state: State,
    /// The worker knows of a burst of this tenant's changes that it has not applied yet.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub pending: bool,
    pub rows: Vec<Hit>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub facets: Vec<Facet>,
}

impl Page {
    pub(crate) fn empty(query: &Query) -> Self {
        let Query { page, page_size, .. } = *query;
        Self {
            total: 0,
            page,
            page_size,
            next: None,
            cached: false,
            state: State::Live,
            pending: false,
            rows: vec![],
            facets: vec![],
        }
    }
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Hit {
    pub id: String,
    /// Absent with `ids_only`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub details: Option<Box<RawValue>>,
}

impl Hit {
    pub(crate) fn new(id: String, json: Option<Vec<u8>>) -> Self {
        let parse = |json| RawValue::from_string(String::from_utf8(json).ok()?).ok();
        Self { id, details: json.map(|json| parse(json).unwrap_or_default()) }
    }
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Facet {
    pub name: String,
    /// How many values there are, listed or not.
    pub distinct: usize,
    /// How many of the counted rows have no value.
    pub blank: u64,
    /// What most of the counted values read as.
    pub kind: Kind,
    /// The first value of that kind, unless it is text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<String>,
    /// The last value of that kind, unless it is text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<String>,
    pub values: Vec<FacetValue>,
}

impl Facet {
    pub(crate) fn without_values(name: &str, blank: u64) -> Self {
        Self { name: name.into(), distinct: 0, blank, kind: Kind::Text, min: None, max: None, values: Vec::new() }
    }
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FacetValue {
    pub value: String,
    pub count: u64,
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Options {
    pub state: State,
    /// The worker knows of a burst of this tenant's changes that it has not applied yet.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub pending: bool,
    pub fields: Vec<Facet>,
}
