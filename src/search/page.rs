//! One page of rows. The columns say which rows, and only their documents are fetched from Redis.

use std::time::Instant;

use tokio_util::task::AbortOnDropHandle;

use super::evaluator::Needs;
use super::fetch::{self, RankedRow};
use super::head_start::HeadStart;
use super::load::Source;
use super::{Opened, Searcher};
use crate::columns::{Budget, Collected, Columns, Exceeded, Matches, Window};
use crate::error::Result;
use crate::model::row::{Content, TenantRef};
use crate::model::schema::IndexSchema;
use crate::query::order::{Cursor, Member};
use crate::query::{Hit, Page, Query};
use crate::redis::connection::Redis;
use crate::redis::pages::{self, CachedPage, PageRequest};
use crate::redis::stamp::Stamp;

/// How often a page is evaluated if its rows keep changing before they are fetched.
const ATTEMPTS: usize = 4;

/// All that the columns say about a page.
pub struct Evaluated {
    pub version: u64,
    collected: Collected,
    /// Nothing if the cached page is of the same version.
    ranked: Option<Ranked>,
}

struct Ranked {
    total: u64,
    rows: Vec<RankedRow>,
    /// The last row's member, if more rows follow.
    last: Option<Member>,
}

/// What the first round trip to Redis has brought.
struct FirstLook {
    stamp: Option<Stamp>,
    cached: Option<CachedPage>,
    head_start: Option<HeadStart>,
}

impl Searcher {
    pub(super) async fn read_page(&self, redis: Redis, tenant: &TenantRef, query: &Query) -> Result<Page> {
        let asked_at = Instant::now();
        let FirstLook { stamp, cached, head_start } = self.look(&redis, tenant, query).await?;
        if stamp.is_some() {
            self.note_use(&redis, tenant);
        }
        let cached = match cached {
            Some(cached) if !query.collects() && !self.may_have_columns(tenant, &cached) => {
                let pending = stamp.is_some_and(|stamp| stamp.is_pending);
                return Ok(Page { pending, ..cached_reply(query, cached, None) });
            }
            other => other,
        };

        let Opened { state, pending, schema, source } =
            self.open(redis, tenant, stamp, asked_at, Some(&Needs::of_page(query))).await?;
        let Some(source) = source else {
            let budget = &mut Budget::unlimited();
            let (_, Collected { facets, stats }) =
                Columns::new(schema).filter_and_collect(&query.listing.filter, &query.facets, &query.stats, budget)?;
            return Ok(Page { cached: cached.is_some(), state, facets, stats, ..Page::empty(query) });
        };
        // Without a stamp the page was that of a tenant without rows, which has got its first ones since.
        let cached = match cached.filter(|_| stamp.is_some()) {
            Some(cached) if !query.collects() => {
                return Ok(Page { pending, ..cached_reply(query, cached, Some(&schema)) });
            }
            other => other,
        };
        let early = match head_start {
            Some(head_start) => head_start.finish(&source).await,
            None => None,
        };
        let early = early.filter(|early| early.ranked.is_some() || cached.is_some());
        Ok(Page { state, pending, ..self.evaluate_page(source, query, cached, early).await? })
    }

    async fn look(&self, redis: &Redis, tenant: &TenantRef, query: &Query) -> Result<FirstLook> {
        let keys = self.access.tenant_keys(tenant);
        if query.after.is_some() {
            return Ok(FirstLook { stamp: Stamp::of(redis, &keys).await?, cached: None, head_start: None });
        }
        let canonical = query.listing.canonical();
        let is_likely_cached = self.recent.note((tenant, &canonical));
        let head_start = self.start_early(redis, tenant, query, is_likely_cached);
        // The page script would most likely miss, and the evaluation is under way anyway.
        if head_start.is_some() && !is_likely_cached {
            self.request_page(tenant, query);
            return Ok(FirstLook { stamp: Stamp::of(redis, &keys).await?, cached: None, head_start });
        }
        let (stamp, cached) = pages::read(redis, &keys, query, &canonical).await?;
        Ok(FirstLook { stamp, cached, head_start })
    }

    /// Showing a row's `columns` takes the index's schema, which most cached pages can do without.
    fn may_have_columns(&self, tenant: &TenantRef, cached: &CachedPage) -> bool {
        let mut contents = cached.rows.iter().filter_map(|(_, content)| content.as_ref());
        self.config().indexes[tenant.index].has_columns_beside_json()
            || contents.any(|content| !content.columns.is_empty())
    }

    fn request_page(&self, tenant: &TenantRef, query: &Query) {
        self.requests.add(PageRequest {
            index: self.config().indexes[tenant.index].name.clone(),
            tenant: tenant.tenant.clone(),
            offset: query.offset,
            page_size: query.page_size,
            query: query.listing.source.clone(),
            is_awaited: false,
        });
    }

    /// Nothing if the cached page is likely all that is needed, or the tenant is not in memory.
    fn start_early(
        &self,
        redis: &Redis,
        tenant: &TenantRef,
        query: &Query,
        is_likely_cached: bool,
    ) -> Option<HeadStart> {
        if is_likely_cached && !query.collects() {
            return None;
        }
        let snapshot =
            self.evaluator.memory.snapshot(tenant).filter(|snapshot| snapshot.columns.knows_every_field())?;
        let version = snapshot.version;
        let schema = snapshot.columns.schema().clone();
        let source = self.source(redis.clone(), tenant, schema.clone(), Instant::now(), version);
        let searcher = self.clone();
        let query = query.clone();
        let cached_version = is_likely_cached.then_some(version);
        let task = tokio::spawn(async move { searcher.rank(&source, &query, None, cached_version).await });
        Some(HeadStart { version, schema, task: AbortOnDropHandle::new(task) })
    }

    /// `early` is the first attempt's evaluation, if that has been made already.
    async fn evaluate_page(
        &self,
        mut source: Source,
        query: &Query,
        mut cached: Option<CachedPage>,
        mut early: Option<Evaluated>,
    ) -> Result<Page> {
        let sort = &query.listing.sort;
        let cursor = query.after.as_ref().map(|member| sort.cursor_in(member, &source.schema)).transpose()?;
        let mut attempt = 1;
        let mut last_version = None;
        loop {
            let cached_version = cached.as_ref().and(source.version);
            let Evaluated { version, collected: Collected { facets, stats }, ranked } = match early.take() {
                Some(evaluated) => evaluated,
                None => self.rank(&source, query, cursor.clone(), cached_version).await?,
            };
            let Some(ranked) = ranked else {
                let cached = cached.expect("rows go unranked only beside a cached page");
                return Ok(Page { facets, stats, ..cached_reply(query, cached, Some(&source.schema)) });
            };
            if let Some(rows) = fetch_hits(&source, query, &ranked.rows, attempt).await? {
                let next = ranked.last.map(|last| sort.write_next(&last));
                return Ok(Page { total: ranked.total, next, rows, facets, stats, ..Page::empty(query) });
            }
            if last_version == Some(version) {
                // The rows changed and the version did not, so something other than the worker has written them.
                self.evaluator.memory.resident(&source.tenant).forget();
            }
            last_version = Some(version);
            attempt += 1;
            cached = None;
            source.ask_again();
        }
    }

    async fn rank(
        &self,
        source: &Source,
        query: &Query,
        cursor: Option<Cursor>,
        cached_version: Option<u64>,
    ) -> Result<Evaluated> {
        let needs = Needs::of_page(query);
        let query = query.clone();
        let evaluation = self.evaluator.evaluate(source, needs, move |snapshot, filter, budget| {
            let columns = &snapshot.columns;
            let (matches, collected) = columns.filter_and_collect(filter, &query.facets, &query.stats, budget)?;
            let needs_rows = cached_version != Some(snapshot.version);
            let ranked =
                needs_rows.then(|| rank_page(columns, &matches, &query, cursor.as_ref(), budget)).transpose()?;
            Ok(Evaluated { version: snapshot.version, collected, ranked })
        });
        evaluation.await
    }
}

fn cached_reply(query: &Query, cached: CachedPage, schema: Option<&IndexSchema>) -> Page {
    let CachedPage { state, total, rows, last } = cached;
    let has_more = query.offset.saturating_add(query.page_size as u64) < total;
    let next = has_more.then(|| query.listing.sort.write_next(&last));
    let rows = rows.into_iter().map(|(id, content)| Hit::new(&id, content, query.shown.as_deref(), schema)).collect();
    Page { total, next, cached: true, state, rows, ..Page::empty(query) }
}

/// Nothing if a row has changed since it was evaluated. The last attempt takes the rows as they are.
async fn fetch_hits(source: &Source, query: &Query, rows: &[RankedRow], attempt: usize) -> Result<Option<Vec<Hit>>> {
    let hit = |row: &RankedRow, content: Option<Content>| {
        Hit::new(&row.id, content, query.shown.as_deref(), Some(&source.schema))
    };
    if query.ids_only {
        return Ok(Some(rows.iter().map(|row| hit(row, None)).collect()));
    }
    let mut contents = fetch::unchanged(source, rows).await?;
    if contents.iter().any(Option::is_none) {
        if attempt < ATTEMPTS {
            return Ok(None);
        }
        let ids: Vec<_> = rows.iter().map(|row| row.id.clone()).collect();
        contents = fetch::still_matching(source, query.listing.filter.clone(), &ids).await?;
    }
    let present = rows.iter().zip(contents).filter(|(_, content)| content.is_some());
    Ok(Some(present.map(|(row, content)| hit(row, content)).collect()))
}

fn rank_page(
    columns: &Columns,
    matches: &Matches,
    query: &Query,
    after: Option<&Cursor>,
    budget: &mut Budget,
) -> Result<Ranked, Exceeded> {
    let sort = &query.listing.sort;
    let skip = usize::try_from(query.offset).unwrap_or(usize::MAX);
    // One row more than the page tells whether it is the last.
    let mut page = columns.rank(matches, sort, Window { after, skip, take: query.page_size + 1 }, budget)?;
    let has_more = page.len() > query.page_size;
    page.truncate(query.page_size);
    if !query.ids_only {
        budget.add_to_reply(page.iter().map(|&row| columns.digest(row).bytes as usize).sum())?;
    }
    let last = page.last().filter(|_| has_more);
    Ok(Ranked {
        total: matches.count() as u64,
        rows: page.iter().map(|&row| RankedRow::of(columns, row)).collect(),
        last: last.map(|&row| columns.member(row, matches.grade_of(row), sort, budget)).transpose()?,
    })
}
