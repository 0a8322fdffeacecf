//! Answers queries from Redis alone: from a cached block where there is one, else by reading the sets.

mod count;
mod dictionary;
mod evaluate;
mod numbering;
mod reader;
mod select;
mod sort;
mod view;
mod views;

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc};

pub(crate) use self::evaluate::Draft;
pub(crate) use self::views::{Slot, Views};
use self::{reader::Reader, select::Selection};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::model::row::Tenant;
use crate::model::text::Natural;
use crate::model::{Text, to_json};
use crate::query::block::Block;
use crate::query::filter::Filter;
use crate::query::{Facet, Options, OptionsQuery, Page, Query, State, ValueWindow, refuse_unsearchable};
use crate::redis::access::Access;
use crate::redis::connection::Redis;
use crate::redis::pages::{self, PageRequest, Request};
use crate::redis::stamp::Stamp;
use crate::redis::{index_meta, sets};

/// Each may hold some large sets, so their number bounds memory.
const EVALUATIONS_AT_ONCE: usize = 8;

/// Reads the indexes. It needs Redis only, reconnects by itself, and is cheap to clone.
#[derive(Clone)]
pub struct Searcher(Arc<Shared>);

struct Shared {
    access: Arc<Access>,
    views: Views,
    /// Takes drafts while this process is the leader.
    writer: Mutex<Option<mpsc::Sender<Draft>>>,
    evaluations: Semaphore,
}

/// A tenant that has keys, as one query sees it.
struct Opened {
    reader: Reader,
    stamp: Stamp,
}

impl Searcher {
    pub async fn connect(config: &Config) -> Result<Self> {
        Ok(Self(Arc::new(Shared {
            access: Arc::new(Access::connect(config).await?),
            views: Views::new(config.pages.memory_mib << 20),
            writer: Mutex::default(),
            evaluations: Semaphore::new(EVALUATIONS_AT_ONCE),
        })))
    }

    pub fn config(&self) -> &Config {
        &self.0.access.config
    }

    pub(crate) fn access(&self) -> &Arc<Access> {
        &self.0.access
    }

    pub(crate) fn views(&self) -> &Views {
        &self.0.views
    }

    /// Call with the epoch and the writer on becoming the leader, and with nothing afterwards.
    pub(crate) fn lead(&self, leadership: Option<(u64, mpsc::Sender<Draft>)>) {
        let (epoch, writer) = leadership.unzip();
        self.0.views.follow(epoch);
        *self.0.writer.lock() = writer;
    }

    /// One page of one tenant's rows.
    pub async fn page(&self, index: &str, tenant: &str, query: &Query) -> Result<Page> {
        let slot = self.slot(index, tenant)?;
        let page = self.access().retrying(|redis| self.read_page(redis, &slot, query)).await?;
        let outcome = if page.cached { "facetsync_page_hits_total" } else { "facetsync_page_misses_total" };
        metrics::counter!(outcome).increment(1);
        Ok(page)
    }

    /// Dropdown values with their counts.
    pub async fn options(&self, index: &str, tenant: &str, query: &OptionsQuery) -> Result<Options> {
        let slot = self.slot(index, tenant)?;
        self.access().retrying(|redis| self.read_options(redis, &slot, query)).await
    }

    fn slot(&self, index: &str, tenant: &str) -> Result<Slot> {
        Ok((self.config().position_of(Some(index))?, Tenant::named(tenant)))
    }

    async fn read_page(&self, redis: Redis, slot: &Slot, query: &Query) -> Result<Page> {
        let keys = self.access().keys[slot.0].tenant(&slot.1);
        let listing = query.listing.canonical();
        let (stamp, hit) = match query.after {
            None => pages::read(&redis, &keys, &listing, query).await?,
            Some(_) => (Stamp::read(&redis, vec![keys.stamp()]).await?[0], None),
        };
        let (sort, (page, page_size)) = (&query.listing.sort, (query.page, query.page_size));
        let mut reply = Page {
            total: 0,
            page,
            page_size,
            next: None,
            cached: hit.is_some(),
            state: State::Live,
            rows: vec![],
            facets: vec![],
        };
        if let Some(hit) = hit {
            reply.next = (query.offset().saturating_add(page_size as u64) < hit.total).then(|| sort.cursor(&hit.last));
            (reply.total, reply.state, reply.rows) = (hit.total, hit.state, hit.rows);
            if query.facets.is_empty() {
                return Ok(reply);
            }
        }

        let fields = query.listing.fields().chain(query.facets.iter().map(Text::as_str));
        let (state, opened) = self.open(&redis, slot, stamp, fields.collect()).await?;
        reply.state = state;
        let Some(opened) = opened else {
            reply.facets = query.facets.iter().map(|name| empty_facet(name)).collect();
            if !reply.cached && self.0.writer.lock().is_some() {
                pages::leave_reply(&redis, &keys, &pages::name_of(&listing), "no_rows", state.as_str()).await.ok();
            }
            return Ok(reply);
        };
        let known = |field: &Text| opened.reader.view.facet(&facet_question(query, field), opened.stamp.version);
        if let Some(facets) = query.facets.iter().map(known).collect::<Option<_>>().filter(|_| reply.cached) {
            return Ok(Page { facets, ..reply });
        }
        let _permit = self.0.evaluations.acquire().await;
        self.evaluate(opened, slot, query, &listing, reply).await
    }

    /// Fills in what `reply` lacks: its facets, and its rows unless they were cached.
    async fn evaluate(
        &self,
        opened: Opened,
        slot: &Slot,
        query: &Query,
        listing: &str,
        mut reply: Page,
    ) -> Result<Page> {
        let (reader, sort) = (&opened.reader, &query.listing.sort);
        let selection = reader.select(&query.listing.filter).await?;
        for field in &query.facets {
            let filter = query.listing.filter.without_field(field);
            let same = (filter.clauses.len() == query.listing.filter.clauses.len()).then_some(&selection);
            reply.facets.push(opened.facet(facet_question(query, field), &filter, same, field).await?);
        }
        if std::mem::take(&mut reply.cached) {
            self.0.views.weigh(slot);
            return opened.confirm().await.map(|()| reply);
        }

        let capacity = Block::capacity_for(query.offset(), query.page_size).filter(|_| query.after.is_none());
        let writer = self.0.writer.lock().clone().filter(|writer| reader.view.is_followed && writer.capacity() > 0);
        let (skip, take) = match capacity.filter(|_| writer.is_some()) {
            Some(capacity) => (0, capacity),
            None => (query.offset(), query.page_size + 1),
        };
        let head = reader.window(&selection, sort, query.after.as_deref(), skip, take).await?;
        let from_page = head.get((query.offset() - skip) as usize..).unwrap_or_default();
        let (rows, last) = reader.fetch_page(query, &selection, from_page, head.len() == take).await?;
        opened.confirm().await?;
        (reply.total, reply.rows, reply.next) = (selection.len(), rows, last.map(|last| sort.cursor(&last)));

        match (capacity, writer) {
            (Some(capacity), Some(writer)) => {
                let (slot, name, listing) = (slot.clone(), pages::name_of(listing), query.listing.clone());
                let draft =
                    Draft { slot, name, alias: None, listing, capacity, head, selection, reader: opened.reader };
                // The writer weighs the view when it is done with it. If it is too busy, the next request tries again.
                if writer.try_send(draft).is_ok() {
                    return Ok(reply);
                }
            }
            (Some(_), None) if !reader.view.is_followed => {
                let request = PageRequest {
                    index: self.access().keys[slot.0].name.clone(),
                    tenant: slot.1.clone(),
                    offset: query.offset(),
                    page_size: query.page_size,
                    query: query.listing_json.to_string(),
                };
                Request::Page(request).publish(&reader.redis, &self.config().redis.prefix).await;
            }
            _ => {}
        }
        self.0.views.weigh(slot);
        Ok(reply)
    }

    /// Drafts the block that another process asked for, or leaves word of why there is none.
    pub(crate) async fn draft(&self, request: &PageRequest) -> Result<Option<Draft>> {
        let slot = (self.config().position_of(Some(&request.index))?, request.tenant.clone());
        let (keys, alias) = (self.access().keys[slot.0].tenant(&slot.1), pages::name_of(&request.query));
        let Some(capacity) = Block::capacity_for(request.offset, request.page_size) else { return Ok(None) };
        let drafting = |redis: Redis| async {
            let query = Query::from_slice(request.query.as_bytes())?;
            if query.page > 1 || query.after.is_some() || !query.facets.is_empty() {
                return Err(Error::Invalid("`page`, `after` and `facets` cannot be in the page script's query".into()));
            }
            let (redis, name) = (redis, pages::name_of(&query.listing.canonical()));
            let stamp = Stamp::read(&redis, vec![keys.stamp()]).await?[0];
            let (state, opened) = self.open(&redis, &slot, stamp, query.listing.fields().collect()).await?;
            let Some(Opened { reader, .. }) = opened else {
                pages::leave_reply(&redis, &keys, &name, "no_rows", state.as_str()).await?;
                return pages::leave_reply(&redis, &keys, &alias, "no_rows", state.as_str()).await.map(|()| None);
            };
            let selection = reader.select(&query.listing.filter).await?;
            let head = reader.window(&selection, &query.listing.sort, None, 0, capacity).await?;
            let (slot, alias) = (slot.clone(), Some(alias.clone()));
            Ok(Some(Draft { slot, name, alias, listing: query.listing, capacity, head, selection, reader }))
        };
        let (status, error) = match self.access().retrying(drafting).await {
            Err(error @ Error::Invalid(_)) => ("invalid_query", error.to_string()),
            Err(error @ Error::Incomplete) => ("index_incomplete", error.to_string()),
            other => return other.map(|draft| draft.filter(|draft| draft.reader.view.is_followed)),
        };
        pages::leave_reply(&self.access().redis(), &keys, &alias, status, &error).await.map(|()| None)
    }

    async fn read_options(&self, redis: Redis, slot: &Slot, query: &OptionsQuery) -> Result<Options> {
        let stamp = Stamp::read(&redis, vec![self.access().keys[slot.0].tenant(&slot.1).stamp()]).await?[0];
        let fields = query.filter.fields().chain(query.field.as_deref());
        let Some(opened) = self.open(&redis, slot, stamp, fields.collect()).await?.1 else {
            return Ok(Options { fields: query.field.iter().map(|name| empty_facet(name)).collect() });
        };
        let _permit = self.0.evaluations.acquire().await;
        let mut fields = match &query.field {
            Some(field) => vec![field.clone()],
            None => sets::members(&redis, opened.reader.keys.fields()).await?,
        };
        fields.sort_by_cached_key(|field| Natural::new(field.clone()));
        let selection = opened.reader.select(&query.filter).await?;
        let mut fields = opened.reader.count(&selection, &fields, &query.values).await?;
        fields.retain(|facet| facet.distinct > 0 || query.field.is_some());
        self.0.views.weigh(slot);
        opened.confirm().await.map(|()| Options { fields })
    }

    /// Tells a tenant without rows (nothing) from one whose keys are lost or unfinished (an error).
    async fn open(
        &self,
        redis: &Redis,
        slot: &Slot,
        mut stamp: Option<Stamp>,
        fields: Vec<&str>,
    ) -> Result<(State, Option<Opened>)> {
        let index = &self.access().keys[slot.0];
        let keys = index.tenant(&slot.1);
        if stamp.is_none() && index_meta::is_registered(redis, index, &slot.1).await? {
            // A new tenant gets its stamp first, so it has one by now.
            stamp = Some(Stamp::read(redis, vec![keys.stamp()]).await?[0].ok_or(Error::Incomplete)?);
        }
        let (state, shape) = self.access().condition(redis, slot.0, stamp.map(|stamp| stamp.epoch)).await?;
        refuse_unsearchable(fields.into_iter(), &shape.fields)?;
        let Some(stamp) = stamp else { return Ok((state, None)) };
        if !stamp.complete {
            return Err(Error::Incomplete);
        }
        let view = self.0.views.at(slot, stamp, shape.ids);
        let reader = Reader { redis: redis.clone(), keys, shape, watch: view.watch(), view };
        Ok((state, Some(Opened { reader, stamp })))
    }
}

impl Opened {
    /// Fails if Redis lost the tenant while it was being read.
    async fn confirm(&self) -> Result<()> {
        let now = Stamp::read(&self.reader.redis, vec![self.reader.keys.stamp()]).await?[0];
        now.filter(|now| now.complete && now.version >= self.stamp.version).map(drop).ok_or(Error::Incomplete)
    }

    async fn facet(
        &self,
        question: String,
        filter: &Filter,
        selection: Option<&Selection>,
        field: &Text,
    ) -> Result<Facet> {
        let Reader { view, watch, .. } = &self.reader;
        if let Some(facet) = view.facet(&question, self.stamp.version) {
            return Ok(facet);
        }
        let selection = match selection {
            Some(selection) => selection.clone(),
            None => self.reader.select(filter).await?,
        };
        let facet =
            self.reader.count(&selection, std::slice::from_ref(field), &ValueWindow::default()).await?.remove(0);
        view.keep_facet(question, self.stamp.version, &facet, watch);
        Ok(facet)
    }
}

fn facet_question(query: &Query, field: &str) -> String {
    to_json(&(field, query.listing.filter.without_field(field).canonical()))
}

fn empty_facet(name: &str) -> Facet {
    Facet { name: name.into(), distinct: 0, values: Vec::new() }
}
