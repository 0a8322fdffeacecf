//! One page of rows. The columns say which rows, and only their documents are fetched from Redis.

use std::time::Instant;

use tokio_util::task::AbortOnDropHandle;

use super::evaluator::Needs;
use super::fetch::{self, Ranked};
use super::head_start::HeadStart;
use super::load::Source;
use super::{Opened, Searcher};
use crate::columns::{Budget, Columns, Exceeded, RowSet, Window};
use crate::error::Result;
use crate::model::row::TenantRef;
use crate::query::order::Cursor;
use crate::query::{Facet, Page, Query};
use crate::redis::connection::Redis;
use crate::redis::pages::{self, CachedPage, PageRequest};
use crate::redis::stamp::Stamp;

/// How often a page is evaluated if its rows keep changing before they are fetched.
const ATTEMPTS: usize = 4;

/// All that the columns say about a page.
pub struct Evaluated {
    pub version: u64,
    facets: Vec<Facet>,
    /// Nothing if the cached page is of the same version.
    ranked: Option<Ranked>,
}

impl Searcher {
    pub(super) async fn read_page(&self, redis: Redis, tenant: &TenantRef, query: &Query) -> Result<Page> {
        let keys = self.access.tenant_keys(tenant);
        let asked_at = Instant::now();
        let mut head_start = None;
        let (stamp, cached) = if query.after.is_none() {
            let canonical = query.listing.canonical();
            let is_likely_cached = self.recent.note((tenant, &canonical));
            head_start = self.start_early(&redis, tenant, query, is_likely_cached);
            if head_start.is_some() && !is_likely_cached {
                self.request_page(tenant, query);
                (Stamp::of(&redis, &keys).await?, None)
            } else {
                pages::read(&redis, &keys, query, &canonical).await?
            }
        } else {
            (Stamp::of(&redis, &keys).await?, None)
        };
        if stamp.is_some() {
            self.note_use(&redis, tenant);
        }
        let cached = match cached {
            Some(cached) if query.facets.is_empty() => {
                let pending = stamp.is_some_and(|stamp| stamp.is_pending);
                return Ok(Page { pending, ..cached_reply(query, cached) });
            }
            other => other,
        };

        let Opened { state, pending, source } =
            self.open(redis, tenant, stamp, asked_at, query.fields().collect()).await?;
        let Some(source) = source else {
            let facets = query.facets.iter().map(|name| Facet::without_values(name, 0)).collect();
            return Ok(Page { cached: cached.is_some(), state, facets, ..Page::empty(query) });
        };
        // Without a stamp the page was that of a tenant without rows, which has got its first ones since.
        let cached = cached.filter(|_| stamp.is_some());
        let early = match head_start {
            Some(head_start) => head_start.finish(&source).await,
            None => None,
        };
        let early = early.filter(|early| early.ranked.is_some() || cached.is_some());
        Ok(Page { state, pending, ..self.evaluate_page(source, query, cached, early).await? })
    }

    fn request_page(&self, tenant: &TenantRef, query: &Query) {
        self.requests.add(PageRequest {
            index: self.config().indexes[tenant.index].name.clone(),
            tenant: tenant.tenant.clone(),
            offset: query.offset(),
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
        if is_likely_cached && query.facets.is_empty() {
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
            let Evaluated { version, facets, ranked } = match early.take() {
                Some(evaluated) => evaluated,
                None => self.rank(&source, query, cursor.clone(), cached_version).await?,
            };
            let Some(ranked) = ranked else {
                let cached = cached.expect("rows go unranked only beside a cached page");
                return Ok(Page { facets, ..cached_reply(query, cached) });
            };
            let rows = match fetch::unchanged(&source, query, &ranked).await? {
                None if attempt == ATTEMPTS => Some(fetch::still_matching(&source, query, &ranked).await?),
                rows => rows,
            };
            if let Some(rows) = rows {
                let next = ranked.last.map(|last| sort.write_next(&last));
                return Ok(Page { total: ranked.total, next, rows, facets, ..Page::empty(query) });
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
        let needs = Needs::of_listing(&query.listing, &query.facets);
        let query = query.clone();
        let evaluation = self.evaluator.evaluate(source, needs, move |snapshot, filter, budget| {
            let columns = &snapshot.columns;
            let rows = columns.filter(&filter.clauses, budget)?;
            let facets = columns.facets(&query.facets, filter, &rows, budget)?;
            let needs_rows = cached_version != Some(snapshot.version);
            let ranked = needs_rows.then(|| rank_page(columns, &rows, &query, cursor.as_ref(), budget)).transpose()?;
            Ok(Evaluated { version: snapshot.version, facets, ranked })
        });
        evaluation.await
    }
}

fn cached_reply(query: &Query, cached: CachedPage) -> Page {
    let CachedPage { state, total, rows, last } = cached;
    let has_more = query.offset().saturating_add(query.page_size as u64) < total;
    let next = has_more.then(|| query.listing.sort.write_next(&last));
    Page { total, next, cached: true, state, rows, ..Page::empty(query) }
}

fn rank_page(
    columns: &Columns,
    rows: &RowSet,
    query: &Query,
    after: Option<&Cursor>,
    budget: &mut Budget,
) -> Result<Ranked, Exceeded> {
    let sort = &query.listing.sort;
    let skip = usize::try_from(query.offset()).unwrap_or(usize::MAX);
    // One row more than the page tells whether it is the last.
    let mut page = columns.rank(rows, sort, Window { after, skip, take: query.page_size + 1 }, budget)?;
    let has_more = page.len() > query.page_size;
    page.truncate(query.page_size);
    if !query.ids_only {
        budget.add_to_reply(page.iter().map(|&row| columns.digest(row).bytes as usize).sum())?;
    }
    Ok(Ranked {
        total: rows.count_ones(..) as u64,
        ids: page.iter().map(|&row| columns.id(row).into()).collect(),
        digests: page.iter().map(|&row| columns.digest(row)).collect(),
        last: page.last().filter(|_| has_more).map(|&row| columns.member(row, sort, budget)).transpose()?,
    })
}
