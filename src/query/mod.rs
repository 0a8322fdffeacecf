//! Queries: what they ask, how they are read, and their replies. Nothing here does I/O.

pub(crate) mod filter;
pub(crate) mod order;
mod parse;
mod reply;

use std::sync::Arc;

use serde_json::json;

pub use self::parse::{MAX_QUERY_BYTES, read_json};
pub use self::reply::{Facet, FacetValue, Hit, Options, Page, State};
use self::{filter::Filter, order::Sort};
use crate::error::{Error, Result};
use crate::model::Text;
use crate::model::document::FieldRules;
use crate::model::pattern::Pattern;

/// A request for one page. See [`Query::from_json`].
#[derive(Clone, Debug)]
pub struct Query {
    pub(crate) listing: Arc<Listing>,
    pub(crate) page: u64,
    pub(crate) page_size: usize,
    pub(crate) after: Option<Vec<u8>>,
    pub(crate) ids_only: bool,
    pub(crate) facets: Vec<Text>,
}

impl Query {
    /// How many rows come before the page.
    pub(crate) fn offset(&self) -> u64 {
        (self.page - 1).saturating_mul(self.page_size as u64)
    }

    pub(crate) fn fields(&self) -> impl Iterator<Item = &str> {
        self.listing.fields().chain(self.facets.iter().map(Text::as_str))
    }
}

/// A request for dropdown values. See [`OptionsQuery::from_json`].
#[derive(Clone, Debug)]
pub struct OptionsQuery {
    pub(crate) filter: Arc<Filter>,
    pub(crate) field: Option<Text>,
    pub(crate) values: ValueWindow,
}

impl OptionsQuery {
    /// Those that it names.
    pub(crate) fn fields(&self) -> impl Iterator<Item = &str> {
        self.filter.fields().chain(self.field.as_deref())
    }
}

/// Which of a field's values to list.
#[derive(Clone, Debug)]
pub(crate) struct ValueWindow {
    pub pattern: Option<Pattern>,
    pub offset: usize,
    pub limit: usize,
}

impl Default for ValueWindow {
    fn default() -> Self {
        Self { pattern: None, offset: 0, limit: 1000 }
    }
}

/// Which rows, in which order: the part of a query that all its pages share.
#[derive(Clone, Debug)]
pub(crate) struct Listing {
    pub filter: Arc<Filter>,
    pub sort: Sort,
    /// The JSON that it was read from, to pass on to the leader.
    pub source: String,
}

impl Listing {
    /// The same for every spelling of the query.
    pub fn canonical(&self) -> String {
        json!([self.filter.canonical(), self.sort.field, self.sort.descending]).to_string()
    }

    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.filter.fields().chain(self.sort.field.as_deref())
    }
}

/// Such a field would look blank in every row, which is a wrong answer rather than an empty one.
pub(crate) fn refuse_unsearchable<'a>(mut fields: impl Iterator<Item = &'a str>, rules: &FieldRules) -> Result<()> {
    match fields.find(|field| rules.is_unindexed(field) || rules.is_excluded(field)) {
        Some(field) => Err(Error::Invalid(format!(
            "the field {field:?} cannot be searched: it is in unindexed_fields or exclude_fields"
        ))),
        None => Ok(()),
    }
}
