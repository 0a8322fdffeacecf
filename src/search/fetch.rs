//! Fetches the documents of a page's rows, which may have changed since they were evaluated.

use super::load::Source;
use crate::columns::{Budget, Columns, Digest};
use crate::error::Result;
use crate::model::row::Id;
use crate::query::order::Member;
use crate::query::{Hit, Query};
use crate::redis::rows;

/// About a second, for testing one page's rows after the last attempt.
const RETEST_WORK: usize = 1_000_000_000;

/// The rows of one page.
pub struct Ranked {
    pub total: u64,
    pub ids: Vec<Id>,
    pub digests: Vec<Digest>,
    /// The last row's member, if more rows follow.
    pub last: Option<Member>,
}

/// The page's rows; nothing if one of them is no longer as it was evaluated.
pub async fn unchanged(source: &Source, query: &Query, ranked: &Ranked) -> Result<Option<Vec<Hit>>> {
    if query.ids_only {
        return Ok(Some(ranked.ids.iter().map(|id| Hit::new(id.to_string(), None)).collect()));
    }
    let documents = rows::documents(&source.redis, &source.keys, &ranked.ids).await?;
    let hit = |((id, &expected), json): ((&Id, &Digest), Option<Vec<u8>>)| {
        let json = json.filter(|json| Digest::of(json) == expected)?;
        Some(Hit::new(id.to_string(), Some(json)))
    };
    Ok(ranked.ids.iter().zip(&ranked.digests).zip(documents).map(hit).collect())
}

/// The page's rows as they are now, without those that have been deleted or no longer meet the conditions.
pub async fn still_matching(source: &Source, query: &Query, ranked: &Ranked) -> Result<Vec<Hit>> {
    let stored = rows::stored(&source.redis, &source.keys, &source.schema, &ranked.ids).await?;
    let schema = source.schema.clone();
    let listing = query.listing.clone();
    let testing = tokio::task::spawn_blocking(move || {
        let matching =
            Columns::matching_among(&stored, schema, &listing.filter.clauses, &mut Budget::of_work(RETEST_WORK))?;
        let kept = stored.into_iter().enumerate().filter(|(place, _)| matching.contains(*place));
        Ok(kept.map(|(_, (id, copy))| Hit::new(id.into(), copy.map(|copy| copy.json))).collect())
    });
    testing.await?
}
