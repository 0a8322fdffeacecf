//! Queries: what they ask, how they are read, and their replies. Nothing here does I/O.

pub(crate) mod filter;
pub(crate) mod order;
mod parse;
mod reply;
pub(crate) mod search;
pub(crate) mod shown;

use std::sync::Arc;

use serde_json::json;

pub use self::parse::{MAX_QUERY_BYTES, read_json};
pub(crate) use self::parse::{add_scope, check_scope};
pub use self::reply::{Decimal, Facet, FacetValue, Hit, Options, Page, State, Stats, StatsByField};
use self::{filter::Filter, order::Sort, shown::FieldList};
use crate::error::{Error, Result};
use crate::model::Text;
use crate::model::pattern::Pattern;
use crate::model::schema::IndexSchema;
use crate::model::upload::UPLOAD_FIELD;

/// A request for one page. See [`Query::from_json`].
#[derive(Clone, Debug)]
pub struct Query {
    pub(crate) listing: Arc<Listing>,
    /// How many rows come before the page.
    pub(crate) offset: u64,
    pub(crate) page_size: usize,
    pub(crate) after: Option<Vec<u8>>,
    pub(crate) ids_only: bool,
    /// Nothing stands for all of `details`.
    pub(crate) shown: Option<Arc<FieldList>>,
    pub(crate) facets: Vec<FacetQuery>,
    /// The fields to add up.
    pub(crate) stats: Vec<Text>,
}

impl Query {
    /// Whether it asks for facets or sums, which no cached page has.
    pub(crate) fn collects(&self) -> bool {
        !self.facets.is_empty() || !self.stats.is_empty()
    }

    /// The fields that it sorts by, counts by or adds up.
    pub(crate) fn read_fields(&self) -> impl Iterator<Item = &str> {
        let of_facets = self.facets.iter().flat_map(|facet| facet.stats.iter().chain([&facet.field]));
        self.listing.sort.fields().chain(of_facets.chain(&self.stats).map(Text::as_str))
    }
}

/// A field to count the rows by.
#[derive(Clone, Debug)]
pub(crate) struct FacetQuery {
    pub field: Text,
    pub values: ValueWindow,
    /// The fields to add up for each value.
    pub stats: Vec<Text>,
}

/// A request for dropdown values. See [`OptionsQuery::from_json`].
#[derive(Clone, Debug)]
pub struct OptionsQuery {
    pub(crate) filter: Arc<Filter>,
    pub(crate) field: Option<Text>,
    pub(crate) values: ValueWindow,
}

/// Which of a field's values to list.
#[derive(Clone, Debug)]
pub(crate) struct ValueWindow {
    pub pattern: Option<Pattern>,
    pub order: ValueOrder,
    pub offset: usize,
    pub limit: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ValueOrder {
    Natural,
    /// Most rows first, and equals in natural order.
    Count,
}

impl Default for ValueWindow {
    fn default() -> Self {
        Self { pattern: None, order: ValueOrder::Natural, offset: 0, limit: 1000 }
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
        json!([self.filter.canonical(), self.sort]).to_string()
    }

    /// Those that it reads; nothing stands for every field.
    pub fn fields(&self) -> Option<impl Iterator<Item = &str>> {
        (!self.filter.reads_every_field()).then(|| self.filter.fields().chain(self.sort.fields()))
    }
}

/// Refuses a field that would look blank in every row, which is a wrong answer rather than an empty one.
/// `others` are the fields that the query names besides those of its filter.
pub(crate) fn check_fields(filter: &Filter, others: &[&str], schema: &IndexSchema) -> Result<()> {
    let rules = &schema.fields;
    if schema.upload_field.is_none() && filter.scope_fields().any(|field| field == UPLOAD_FIELD) {
        return Err(Error::Invalid("`upload` needs an index that has an upload_column".into()));
    }
    let mut fields = filter.fields().chain(others.iter().copied()).map(|field| schema.resolve(field));
    if let Some(field) = fields.find(|field| !rules.is_searchable(field)) {
        let message = format!("the field {field:?} cannot be searched: it is in unindexed_fields or exclude_fields");
        return Err(Error::Invalid(message));
    }
    // A document could give itself such a member, and so choose its own scope.
    if let Some(field) = filter.scope_fields().find(|field| field.starts_with('@') && !rules.is_column(field)) {
        return Err(Error::Invalid(format!("the scope names {field:?}, which is not among the index's `columns`")));
    }
    Ok(())
}
