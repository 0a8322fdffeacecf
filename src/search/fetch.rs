//! Fetches the contents of ranked rows, which may have changed since they were evaluated.

use std::sync::Arc;

use super::load::Source;
use crate::columns::{Budget, Columns, Digest};
use crate::error::Result;
use crate::model::row::{Content, Id, RowCopy};
use crate::query::filter::Filter;
use crate::redis::rows;

/// Some seconds, for testing a page's worth of rows again.
const RETEST_WORK: usize = 5_000_000_000;

/// A row as it was evaluated.
pub struct RankedRow {
    pub id: Id,
    pub digest: Digest,
}

impl RankedRow {
    pub fn of(columns: &Columns, row: usize) -> Self {
        Self { id: columns.id(row).into(), digest: columns.digest(row) }
    }
}

/// The content of each row; nothing for one that is no longer as it was evaluated.
pub async fn unchanged(source: &Source, ranked: &[RankedRow]) -> Result<Vec<Option<Content>>> {
    let ids: Vec<_> = ranked.iter().map(|row| row.id.as_str()).collect();
    let contents = rows::contents(&source.redis, &source.keys, &source.schema, &ids).await?;
    let if_unchanged = |(content, row): (Option<Content>, &RankedRow)| {
        content.filter(|content| Digest::of(&content.json, &content.columns) == row.digest)
    };
    Ok(contents.into_iter().zip(ranked).map(if_unchanged).collect())
}

/// The content of each row as it is now; nothing for one that has been deleted or no longer passes the filter.
pub async fn still_matching(source: &Source, filter: Arc<Filter>, ids: &[Id]) -> Result<Vec<Option<Content>>> {
    let stored = rows::stored(&source.redis, &source.keys, &source.schema, ids).await?;
    let schema = source.schema.clone();
    let testing = tokio::task::spawn_blocking(move || {
        let matches = Columns::matching_among(&stored, schema, &filter, &mut Budget::of_work(RETEST_WORK))?;
        let copies =
            stored.into_iter().enumerate().map(|(place, (_, copy))| copy.filter(|_| matches.rows.contains(place)));
        Ok(copies.map(|copy| copy.map(RowCopy::into_content)).collect())
    });
    testing.await?
}
