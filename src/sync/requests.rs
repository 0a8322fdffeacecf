//! Listens to readers in other processes, and builds the blocks that they ask for.

use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::mpsc::Sender;

use super::Term;
use crate::error::{Error, Result};
use crate::redis::keys::requests_channel;
use crate::redis::pages::{PageRequest, Request};
use crate::search::Draft;

/// Few enough to leave the stream its share of Redis. Readers ask again, so the rest can be dropped.
const BUILDS_AT_ONCE: usize = 4;
const MAX_WAITING: usize = 64;
const PING: Duration = Duration::from_secs(5);

pub async fn serve(term: Arc<Term>, drafts: Sender<Draft>) -> Result<()> {
    loop {
        // Only speed depends on this subscription, so losing it does not end the term.
        if let Err(error) = listen(&term, &drafts).await {
            tracing::warn!(%error, "cannot hear requests for cached pages");
        }
        tokio::time::sleep(super::ledger::PULSE).await;
    }
}

async fn listen(term: &Term, drafts: &Sender<Draft>) -> Result<()> {
    let channel = requests_channel(&term.access.config.redis.prefix);
    let (mut sink, mut messages) = term.access.connector.subscribe(&term.redis, &channel).await?.split();
    let (mut waiting, mut building, mut builds) = (Vec::new(), Vec::new(), FuturesUnordered::new());
    let mut pings = tokio::time::interval(PING);
    let lost = || Error::Interrupted("the subscription has ended".into());
    loop {
        tokio::select! {
            message = messages.next() => match Request::parse(&String::from_utf8_lossy(message.ok_or_else(lost)?.get_payload_bytes())) {
                Some(Request::Hurry) => term.hurry.notify_one(),
                Some(Request::Page(request)) if waiting.len() < MAX_WAITING && !waiting.contains(&request) && !building.contains(&request) => {
                    waiting.push(request);
                }
                _ => {}
            },
            Some(done) = builds.next() => building.retain(|request| *request != done),
            _ = pings.tick() => tokio::time::timeout(PING, sink.ping::<redis::Value>()).await.map_err(|_| lost())?.map(drop)?,
        }
        while building.len() < BUILDS_AT_ONCE && !waiting.is_empty() {
            let request = waiting.remove(0);
            building.push(request.clone());
            builds.push(build(term, drafts, request).boxed());
        }
    }
}

async fn build(term: &Term, drafts: &Sender<Draft>, request: PageRequest) -> PageRequest {
    match term.searcher.draft(&request).await {
        Ok(Some(draft)) => _ = drafts.send(draft).await,
        Ok(None) => {}
        Err(error) => tracing::debug!(%error, "cannot build a cached page"),
    }
    request
}
