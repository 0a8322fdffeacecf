//! Answers, as they are sent.

use std::fmt;

use bigdecimal::BigDecimal;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Query;
use crate::model::value::{Kind, Total};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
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
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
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
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    #[cfg_attr(feature = "cli", schema(value_type = HashMap<String, Stats>))]
    pub stats: StatsByField,
}

impl Page {
    pub(crate) fn empty(query: &Query) -> Self {
        Self {
            total: 0,
            page: (query.offset / query.page_size as u64).saturating_add(1),
            page_size: query.page_size,
            next: None,
            cached: false,
            state: State::Live,
            pending: false,
            rows: vec![],
            facets: vec![],
            stats: StatsByField::new(),
        }
    }
}

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Hit {
    pub id: String,
    /// Absent with `ids_only`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "cli", schema(value_type = Option<Object>))]
    pub details: Option<Box<RawValue>>,
    /// The index's `columns`, by name. Absent where it lists none, and with `ids_only`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "cli", schema(value_type = Option<Object>))]
    pub columns: Option<Box<RawValue>>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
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
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct FacetValue {
    pub value: String,
    pub count: u64,
    /// Of the rows that have this value.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    #[cfg_attr(feature = "cli", schema(value_type = HashMap<String, Stats>))]
    pub stats: StatsByField,
}

/// In the order in which the query names the fields.
pub type StatsByField = IndexMap<String, Stats>;

/// Of a field's values that read as numbers. Without any, all but the count are null.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Stats {
    pub count: u64,
    pub sum: Option<Decimal>,
    /// Rounded to twenty digits.
    pub avg: Option<Decimal>,
    pub min: Option<Decimal>,
    pub max: Option<Decimal>,
}

impl Stats {
    pub(crate) fn of(total: &Total) -> Self {
        Self {
            count: total.count(),
            sum: total.sum().map(Decimal::new),
            avg: total.average().map(Decimal::new),
            min: total.min().map(Decimal::new),
            max: total.max().map(Decimal::new),
        }
    }

    /// Roughly the memory that it takes.
    pub(crate) fn bytes(&self) -> usize {
        let figures = [&self.sum, &self.avg, &self.min, &self.max].into_iter().flatten();
        size_of::<Self>() + figures.map(|figure| figure.as_str().len()).sum::<usize>()
    }
}

/// An exact number. In JSON it is a number with all its digits.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema), schema(value_type = f64))]
pub struct Decimal(Box<RawValue>);

impl Decimal {
    fn new(number: BigDecimal) -> Self {
        Self(RawValue::from_string(number.normalized().to_plain_string()).expect("a plain decimal is JSON"))
    }

    /// Its digits, without an exponent.
    pub fn as_str(&self) -> &str {
        self.0.get()
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Options {
    pub state: State,
    /// The worker knows of a burst of this tenant's changes that it has not applied yet.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub pending: bool,
    pub fields: Vec<Facet>,
}
