//! Every row of a listing, for an export: ranked once, then fetched a chunk at a time.
//!
//! No copy of the tenant is kept meanwhile. A row that has changed is given as it is now, in the place that it had,
//! or left out if it is gone or no longer passes the filter.

use std::sync::Arc;

use futures_util::{Stream, StreamExt, stream};

use super::evaluator::Needs;
use super::fetch::{self, RankedRow};
use super::load::Source;
use super::{Opened, Searcher};
use crate::columns::Window;
use crate::error::{Error, Result};
use crate::model::Text;
use crate::model::row::{Content, Id};
use crate::model::schema::IndexSchema;
use crate::query::filter::Filter;
use crate::query::shown::FieldList;
use crate::query::{Listing, State};
use crate::redis::connection::Redis;
use crate::redis::stamp::Stamp;

/// One chunk holds Redis for about a millisecond.
const CHUNK_ROWS: usize = 1000;
const CHUNK_BYTES: usize = 1 << 20;
const CHUNKS_AT_ONCE: usize = 2;

pub type Chunk = Vec<(Id, Content)>;

pub struct AllRows {
    pub state: State,
    pub pending: bool,
    pub schema: Arc<IndexSchema>,
    /// In the order of the rows' sheets.
    pub headers: FieldList,
    ranked: Ranked,
    /// Nothing for a tenant that has never had a row.
    source: Option<Source>,
    filter: Arc<Filter>,
    searcher: Searcher,
}

#[derive(Default)]
struct Ranked {
    rows: Vec<RankedRow>,
    uploads: Vec<Text>,
    /// That of the tenant.
    version: u64,
}

impl Searcher {
    pub(crate) async fn all_rows(&self, index: &str, tenant: &str, listing: &Listing) -> Result<AllRows> {
        let tenant = &self.tenant_ref(index, tenant).await?;
        let read = |redis: Redis| async move {
            let Opened { state, pending, schema, source } =
                self.open_now(redis.clone(), tenant, Some(&Needs::of_listing(listing))).await?;
            let ranked = match &source {
                Some(source) => self.rank_all(source, listing).await?,
                None => Ranked::default(),
            };
            let headers = self.read_headers(&redis, tenant, &ranked.uploads).await?;
            let filter = listing.filter.clone();
            Ok(AllRows { state, pending, schema, headers, ranked, source, filter, searcher: self.clone() })
        };
        self.access.retrying(read).await
    }

    async fn rank_all(&self, source: &Source, listing: &Listing) -> Result<Ranked> {
        self.note_use(&source.redis, &source.tenant);
        let mut needs = Needs::of_listing(listing);
        needs.read.get_or_insert_default().extend(source.schema.upload_field.as_deref());
        let sort = listing.sort.clone();
        let ranking = self.evaluator.evaluate(source, needs, move |snapshot, filter, budget| {
            let columns = &snapshot.columns;
            let matches = columns.filter(filter, budget)?;
            let rows = columns.rank(&matches, &sort, Window::first(matches.count()), budget)?;
            let rows = rows.into_iter().map(|row| RankedRow::of(columns, row)).collect();
            Ok(Ranked { rows, uploads: columns.uploads_of(&matches.rows), version: snapshot.version })
        });
        ranking.await
    }
}

impl AllRows {
    /// How many matched when they were ranked.
    pub fn len(&self) -> usize {
        self.ranked.rows.len()
    }

    /// In order.
    pub fn chunks(&self) -> impl Stream<Item = Result<Chunk>> {
        let mut fetches = Vec::new();
        let mut rest = self.ranked.rows.as_slice();
        while let Some(source) = self.source.as_ref().filter(|_| !rest.is_empty()) {
            let (chunk, later) = rest.split_at(chunk_length(rest));
            fetches.push(
                self.searcher.access.retrying(move |redis| self.fetch(Source { redis, ..source.clone() }, chunk)),
            );
            rest = later;
        }
        stream::iter(fetches).buffered(CHUNKS_AT_ONCE)
    }

    async fn fetch(&self, source: Source, ranked: &[RankedRow]) -> Result<Chunk> {
        let mut contents = fetch::unchanged(&source, ranked).await?;
        let changed: Vec<_> = (0..ranked.len()).filter(|&place| contents[place].is_none()).collect();
        if !changed.is_empty() {
            let ids: Vec<_> = changed.iter().map(|&place| ranked[place].id.clone()).collect();
            let current = fetch::still_matching(&source, self.filter.clone(), &ids).await?;
            self.require_that_rows_are_not_lost(&source).await?;
            changed.into_iter().zip(current).for_each(|(place, content)| contents[place] = content);
        }
        Ok(ranked.iter().zip(contents).filter_map(|(row, content)| Some((row.id.clone(), content?))).collect())
    }

    /// A row that Redis has lost must not pass for one that was deleted, which would have raised the version.
    async fn require_that_rows_are_not_lost(&self, source: &Source) -> Result<()> {
        let stamp = Stamp::of(&source.redis, &source.keys).await?;
        match stamp {
            Some(stamp) if stamp.complete && stamp.version > self.ranked.version => Ok(()),
            _ => {
                self.searcher.evaluator.memory.resident(&source.tenant).forget();
                Err(Error::Interrupted("Redis lost rows during the export; ask again".into()))
            }
        }
    }
}

/// How many of the first rows make a chunk. It is at least one.
fn chunk_length(rows: &[RankedRow]) -> usize {
    let mut bytes = 0;
    for (place, row) in rows.iter().enumerate() {
        if place == CHUNK_ROWS || bytes >= CHUNK_BYTES {
            return place;
        }
        bytes += row.digest.bytes as usize;
    }
    rows.len()
}
