//! Listens to the page script's requests, and builds the blocks that they ask for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, oneshot};

use super::block::Block;
use super::cache::MAX_BYTES;
use super::queue::Queue;
use super::{Draft, Message};
use crate::error::{Error, Result};
use crate::model::row::{Tenant, TenantRef};
use crate::model::{HashMap, Text};
use crate::query::{Listing, Query};
use crate::redis::keys::{TenantKeys, requests_channel};
use crate::redis::pages::{self, PageRequest, Request};
use crate::search::{Head, Searcher};

const PING: Duration = Duration::from_secs(5);
const RESUBSCRIBE: Duration = Duration::from_secs(1);
/// A caller that asks again within this time of its page's build has not got that page.
const STILL_WAITING: Duration = Duration::from_secs(2);

pub struct Builder {
    searcher: Searcher,
    /// One for each index.
    writers: Vec<mpsc::Sender<Message>>,
    /// Told when somebody waits for the leader to catch up. Such word comes on the same channel as the requests.
    hurry: Arc<Notify>,
    /// When each awaited page was last built, and the tenant's version before that.
    built: Mutex<HashMap<PageRequest, (Instant, Option<u64>)>>,
}

impl Builder {
    pub fn new(searcher: Searcher, writers: Vec<mpsc::Sender<Message>>, hurry: Arc<Notify>) -> Self {
        Self { searcher, writers, hurry, built: Mutex::default() }
    }

    /// Runs until it is dropped.
    pub async fn run(self) {
        let (requests, heard) = mpsc::channel(256);
        tokio::join!(self.keep_listening(requests), self.build_in_turn(heard));
    }

    async fn keep_listening(&self, requests: mpsc::Sender<PageRequest>) {
        loop {
            // Only speed depends on this subscription, so losing it ends nothing else.
            if let Err(error) = self.listen(&requests).await {
                tracing::warn!(%error, "cannot hear requests for cached pages");
            }
            tokio::time::sleep(RESUBSCRIBE).await;
        }
    }

    async fn listen(&self, requests: &mpsc::Sender<PageRequest>) -> Result<()> {
        let access = self.searcher.access();
        let channel = requests_channel(&access.config.redis.prefix);
        let (mut sink, mut messages) = access.connector.subscribe(&access.redis(), &channel).await?.split();
        let mut pings = tokio::time::interval(PING);
        let lost = || Error::Interrupted("the subscription has ended".into());
        loop {
            tokio::select! {
                message = messages.next() => {
                    match Request::parse(&String::from_utf8_lossy(message.ok_or_else(lost)?.get_payload_bytes())) {
                        Some(Request::Hurry) => self.hurry.notify_one(),
                        Some(Request::Page(request)) => _ = requests.send(request).await,
                        None => {}
                    }
                }
                _ = pings.tick() => {
                    tokio::time::timeout(PING, sink.ping::<redis::Value>()).await.map_err(|_| lost())??;
                }
            }
        }
    }

    async fn build_in_turn(&self, mut heard: mpsc::Receiver<PageRequest>) {
        let mut queue = Queue::new(Instant::now());
        let mut builds = FuturesUnordered::new();
        loop {
            let now = Instant::now();
            while let Some(request) = queue.start(now) {
                builds.push(async move {
                    if let Err(error) = self.serve(&request).await {
                        tracing::debug!(%error, "cannot build a cached page");
                    }
                    (request, now.elapsed())
                });
            }
            let wakes_at = queue.wakes_at(now);
            tokio::select! {
                Some(request) = heard.recv() => queue.push(request, Instant::now()),
                Some((request, took)) = builds.next() => queue.finish(&request, took, Instant::now()),
                () = tokio::time::sleep_until(wakes_at.unwrap_or(now).into()), if wakes_at.is_some() => {}
                else => return,
            }
        }
    }

    /// Builds the page, or leaves word of why there is none.
    async fn serve(&self, request: &PageRequest) -> Result<()> {
        let access = self.searcher.access();
        let tenant = TenantRef::new(access.config.position_of(Some(&request.index))?, &request.tenant);
        let keys = access.tenant_keys(&tenant);
        let (status, error) = match self.build(request, &tenant, &keys).await {
            Err(error @ Error::Invalid(_)) => ("invalid_query", error),
            Err(error @ Error::Incomplete) => ("index_incomplete", error),
            Err(error @ Error::TooCostly(_)) => ("page_too_deep", error),
            other => return other,
        };
        pages::leave_reply(&access.redis(), &keys, &pages::name_of(&request.query), status, &error.to_string()).await
    }

    async fn build(&self, request: &PageRequest, tenant: &TenantRef, keys: &TenantKeys) -> Result<()> {
        let Some(capacity) = Block::capacity_for(request.offset, request.page_size) else { return Ok(()) };
        self.require_stored_spelling(tenant).await?;
        let listing = listing_of(request)?;
        let canonical = listing.canonical();
        let asked_by = if request.is_awaited { &request.query } else { &canonical };

        // A request may have been on its way while its page was installed.
        let access = self.searcher.access();
        let look = |redis| async move { pages::look(&redis, keys, asked_by, request.offset, request.page_size).await };
        let (stamp, is_cached) = access.retrying(look).await?;
        if is_cached {
            return Ok(());
        }
        let version = stamp.map(|stamp| stamp.version);
        let pauses = request.is_awaited && self.was_lost_to_changes(request, version);

        self.tell(tenant.index, |ready| Message::Begin { tenant: tenant.tenant.clone(), pauses, ready }).await;
        let names = [pages::name_of(&canonical), pages::name_of(asked_by)];
        let (draft, outcome) = match self.draft(tenant, keys, listing, capacity, names).await {
            Ok(draft) => (draft, Ok(())),
            Err(error) => (None, Err(error)),
        };
        // A query that cannot be answered must not earn a pause.
        let has_draft = draft.is_some();
        self.tell(tenant.index, |landed| Message::End { tenant: tenant.tenant.clone(), pauses, draft, landed }).await;
        if request.is_awaited && has_draft {
            self.built.lock().insert(request.clone(), (Instant::now(), version));
        }
        outcome
    }

    /// The page script goes by the key that it is given, and would find no row under a UUID in another spelling.
    async fn require_stored_spelling(&self, TenantRef { index, tenant }: &TenantRef) -> Result<()> {
        let Tenant::Named(name) = tenant else { return Ok(()) };
        match self.searcher.access().tenant_named(*index, name).await? {
            stored if stored == *tenant => Ok(()),
            stored => Err(Error::Invalid(format!("the page script must be asked for the {stored}"))),
        }
    }

    /// Nothing for a tenant that has never had a row, which has no stamp to fence a block with.
    async fn draft(
        &self,
        tenant: &TenantRef,
        keys: &TenantKeys,
        listing: Arc<Listing>,
        capacity: usize,
        [name, asked_name]: [Text; 2],
    ) -> Result<Option<Draft>> {
        let (state, head) = self.searcher.head(tenant, &listing, capacity).await?;
        let Some(Head { total, members, version, schema }) = head else {
            pages::leave_reply(&self.searcher.access().redis(), keys, &asked_name, "no_rows", state.as_str()).await?;
            return Ok(None);
        };
        let block = Block { listing, total, members: members.into_iter().collect(), capacity };
        if block.bytes() > MAX_BYTES / 4 {
            return Err(Error::TooCostly("the sort values are too long to cache; ask the HTTP API".into()));
        }
        let alias = (asked_name != name).then_some(asked_name);
        Ok(Some(Draft { name, alias, block, version, schema }))
    }

    /// Whether the page was built a moment ago, and the tenant has changed since.
    fn was_lost_to_changes(&self, request: &PageRequest, version: Option<u64>) -> bool {
        let mut built = self.built.lock();
        built.retain(|_, (at, _)| at.elapsed() < STILL_WAITING);
        built.get(request).is_some_and(|(_, earlier_version)| *earlier_version != version)
    }

    /// Sends the writer a message, and waits for its answer. One that has been restarted meanwhile gives none.
    async fn tell(&self, index: usize, message: impl FnOnce(oneshot::Sender<()>) -> Message) {
        let (answer, answered) = oneshot::channel();
        _ = self.writers[index].send(message(answer)).await;
        _ = answered.await;
    }
}

fn listing_of(request: &PageRequest) -> Result<Arc<Listing>> {
    let query = Query::from_slice(request.query.as_bytes())?;
    if query.offset > 0 || query.after.is_some() || query.shown.is_some() || query.collects() {
        let members = "`page`, `offset`, `after`, `fields`, `facets` and `stats`";
        return Err(Error::Invalid(format!("{members} cannot be in the page script's query")));
    }
    Ok(query.listing)
}
