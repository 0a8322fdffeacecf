//! The changes that the stream has read and Redis does not hold yet: a queue for each tenant, served in turn.
//!
//! Each tenant's changes keep their order. Those of different tenants need none, except when a row moves: it must leave
//! one before it joins the other. So a feed's changes to such tenants make one chunk that stands in all their queues,
//! and is taken when it is the first in each.
//!
//! Memory is bounded in three steps. Past a few thousand rows the stream hands over only ids. A tenant with millions of
//! those is repaired instead. And if many tenants fill the backlog together, the stream waits.

mod tally;

use std::collections::VecDeque;
use std::time::Instant;

use hashlink::LinkedHashMap;

use self::tally::Tally;
use crate::model::change::{Change, Changes, Reached, TableChange, TenantChanges};
use crate::model::row::Tenant;
use crate::model::{HashMap, HashSet};
use crate::mysql::feed::BATCH_BYTES;

/// Feeds are numbered from 1, as the stream reads them.
pub type FeedNumber = u64;
type ChunkNumber = u64;

const TURN_WEIGHT: usize = BATCH_BYTES;
/// Rows take some three times their weight in memory.
const MAX_KNOWN_WEIGHT: usize = 8 << 20;
const MAX_TENANT_BYTES: usize = 64 << 20;
const MAX_BYTES: usize = 2 * MAX_TENANT_BYTES;
/// What a tenant's part of a chunk takes besides its changes.
const PART_BYTES: usize = 256;
/// With this many deletes queued, it pays to ask whether the tenant has any row left.
const MANY_DELETES: usize = 500;

#[derive(Default)]
pub struct Backlog {
    chunks: HashMap<ChunkNumber, Chunk>,
    next_chunk: ChunkNumber,
    /// What the chunks before this one say about their rows may be out of date.
    first_trusted_chunk: ChunkNumber,
    /// The tenant whose turn is next comes first.
    queues: LinkedHashMap<Tenant, Queue>,
    cascades: Vec<Reached>,
    /// The feed of the oldest of those.
    cascades_since: Option<FeedNumber>,
    /// The latest feed, if more of its transaction is to come. It waits for that, so that a turn knows it is not the last.
    pub open_feed: Option<FeedNumber>,
    /// The last feed that brought any work.
    pub latest_feed: FeedNumber,
    /// The feeds of all that Redis does not hold yet, queued or taken.
    unapplied: Tally,
    /// The feed since which each tenant has been waiting for its first turn to land.
    unserved: Tally,
    /// Held tenants that MySQL may have emptied.
    suspects: Vec<Tenant>,
    held: HashSet<Tenant>,
    paused_until: HashMap<Tenant, Instant>,
    /// These stay pending until the repair that has replaced their queues is over.
    abandoned: HashSet<Tenant>,
    /// Whether the stream has caught up since the backlog was made.
    pub has_passed_barrier: bool,
    bytes: usize,
    known_weight: usize,
}

struct Chunk {
    feed: FeedNumber,
    parts: Vec<(Tenant, TenantChanges)>,
}

#[derive(Default)]
struct Queue {
    chunks: VecDeque<ChunkNumber>,
    bytes: usize,
    /// Nothing once readers have been told that the tenant is pending.
    unserved_since: Option<FeedNumber>,
    /// An earlier leader or pipeline has left the tenant marked as pending.
    is_inherited: bool,
    deletes: usize,
    /// How often the tenant has been suspected of being empty. Each time takes more deletes.
    suspicions: u32,
}

/// What to apply next, in the order of these fields.
#[derive(Default)]
pub struct Turn {
    pub now_pending: Vec<Tenant>,
    pub changes: Vec<(Tenant, Vec<Change>)>,
    pub no_longer_pending: Vec<Tenant>,
    pub cascades: Vec<Reached>,
    pub receipt: TurnReceipt,
    weight: usize,
}

/// To be given back once Redis holds the turn.
#[derive(Default)]
pub struct TurnReceipt {
    unapplied: Vec<FeedNumber>,
    unserved: Vec<FeedNumber>,
}

/// The backlog at one moment: all that is queued later comes after it.
#[derive(Clone, Copy)]
pub struct Moment(ChunkNumber);

impl TurnReceipt {
    /// The feed that further work which follows from the turn belongs to.
    pub fn oldest_feed(&self) -> FeedNumber {
        self.unapplied.iter().copied().min().unwrap_or(FeedNumber::MAX)
    }
}

impl Backlog {
    /// Returns the tenants whose queues have overflowed. With `may_hold`, those that may have been emptied are held.
    pub fn push(&mut self, feed: FeedNumber, changes: Changes, may_hold: bool) -> Vec<Tenant> {
        let mut overflowed = Vec::new();
        let mut shared = Vec::new();
        for (tenant, part) in changes.by_tenant {
            self.count(feed, &tenant, &part, may_hold);
            if self.queues[&tenant].bytes > MAX_TENANT_BYTES {
                overflowed.push(tenant.clone());
            }
            match changes.moved.contains(&tenant) {
                true => shared.push((tenant, part)),
                false => self.add_chunk(Chunk { feed, parts: vec![(tenant, part)] }),
            }
        }
        if !shared.is_empty() {
            self.add_chunk(Chunk { feed, parts: shared });
        }
        overflowed
    }

    fn count(&mut self, feed: FeedNumber, tenant: &Tenant, part: &TenantChanges, may_hold: bool) {
        self.bytes += bytes_of(part);
        self.known_weight += part.known_weight;
        let queue = self.queue(tenant, feed);
        queue.bytes += bytes_of(part);
        queue.deletes += part.changes.iter().filter(|change| matches!(change.bare(), Change::Gone(_))).count();
        if may_hold && queue.deletes >= MANY_DELETES << (2 * queue.suspicions) {
            queue.suspicions += 1;
            self.suspect(tenant);
        }
    }

    /// The tenant's queue, which now waits for a turn since `feed` at the latest.
    fn queue(&mut self, tenant: &Tenant, feed: FeedNumber) -> &mut Queue {
        if !self.queues.contains_key(tenant) {
            self.unserved.add(feed);
            self.queues.insert(tenant.clone(), Queue { unserved_since: Some(feed), ..Queue::default() });
        }
        let queue = &mut self.queues[tenant];
        if let Some(since) = queue.unserved_since.filter(|&since| since > feed) {
            self.unserved.remove(since);
            self.unserved.add(feed);
            queue.unserved_since = Some(feed);
        }
        queue
    }

    fn add_chunk(&mut self, chunk: Chunk) {
        for (tenant, _) in &chunk.parts {
            self.queues[tenant].chunks.push_back(self.next_chunk);
        }
        self.unapplied.add(chunk.feed);
        self.latest_feed = self.latest_feed.max(chunk.feed);
        self.chunks.insert(self.next_chunk, chunk);
        self.next_chunk += 1;
    }

    /// The tenant has been found marked as pending. It stays so until its changes have been read again and applied.
    pub fn inherit_pending(&mut self, tenant: &Tenant) {
        self.queue(tenant, self.latest_feed.max(1)).is_inherited = true;
    }

    pub fn push_cascades(&mut self, feed: FeedNumber, cascades: Vec<Reached>) {
        if cascades.is_empty() {
            return;
        }
        self.latest_feed = feed;
        self.bytes += cascades.len() * size_of::<Reached>();
        self.cascades.extend(cascades);
        if self.cascades_since.is_none() {
            self.cascades_since = Some(feed);
            self.unapplied.add(feed);
            self.unserved.add(feed);
        }
    }

    /// The next tenants' changes, about a batch in all; nothing if there is nothing to do now.
    pub fn take_turn(&mut self, now: Instant) -> Option<Turn> {
        self.paused_until.retain(|_, until| *until > now);
        let mut turn = Turn::default();
        for _ in 0..self.queues.len() {
            let Some((tenant, _)) = self.queues.front().filter(|_| turn.weight < TURN_WEIGHT) else { break };
            self.serve(tenant.clone(), &mut turn);
        }
        self.take_cascades(&mut turn);
        let has_news = !(turn.receipt.unserved.is_empty() && turn.no_longer_pending.is_empty());
        (has_news || !turn.receipt.unapplied.is_empty()).then_some(turn)
    }

    fn serve(&mut self, tenant: Tenant, turn: &mut Turn) {
        let first_part = turn.changes.len();
        let weight_before = turn.weight;
        while turn.weight - weight_before < TURN_WEIGHT
            && let Some(chunk) = self.take_chunk(&tenant)
        {
            turn.receipt.unapplied.push(chunk.feed);
            for (tenant, part) in chunk.parts {
                self.uncount(&tenant, &part);
                turn.weight += part.weight;
                turn.changes.push((tenant, part.changes));
            }
        }
        let mut served: Vec<_> = turn.changes[first_part..].iter().map(|(tenant, _)| tenant.clone()).collect();
        // Waiting a moment for the rest of a transaction is no burst.
        if served.is_empty() && self.first_chunk(&tenant).is_none_or(|chunk| Some(chunk.feed) != self.open_feed) {
            served.push(tenant.clone());
        }
        self.queues.to_back(&tenant);
        for tenant in served {
            self.end_turn(tenant, turn);
        }
    }

    fn first_chunk(&self, tenant: &Tenant) -> Option<&Chunk> {
        self.chunks.get(self.queues.get(tenant)?.chunks.front()?)
    }

    fn take_chunk(&mut self, tenant: &Tenant) -> Option<Chunk> {
        let number = *self.queues[tenant].chunks.front()?;
        let chunk = &self.chunks[&number];
        let is_ready = |tenant: &Tenant| {
            let is_stopped = self.held.contains(tenant) || self.paused_until.contains_key(tenant);
            !is_stopped && self.queues[tenant].chunks.front() == Some(&number)
        };
        if Some(chunk.feed) == self.open_feed || !chunk.parts.iter().all(|(tenant, _)| is_ready(tenant)) {
            return None;
        }
        for (tenant, _) in &chunk.parts {
            self.queues[tenant].chunks.pop_front();
        }
        let mut chunk = self.chunks.remove(&number)?;
        if number < self.first_trusted_chunk {
            chunk.parts.iter_mut().flat_map(|(_, part)| &mut part.changes).for_each(Change::distrust);
        }
        Some(chunk)
    }

    fn uncount(&mut self, tenant: &Tenant, part: &TenantChanges) {
        self.bytes -= bytes_of(part);
        self.known_weight -= part.known_weight;
        self.queues[tenant].bytes -= bytes_of(part);
    }

    /// After a turn a tenant is either current or pending.
    fn end_turn(&mut self, tenant: Tenant, turn: &mut Turn) {
        let Some(queue) = self.queues.get_mut(&tenant) else { return };
        let is_inherited = queue.is_inherited;
        let awaits_replay = is_inherited && !self.has_passed_barrier;
        let is_kept_waiting = awaits_replay || self.held.contains(&tenant) || self.abandoned.contains(&tenant);
        let is_current = queue.chunks.is_empty() && !is_kept_waiting;
        let unserved_since = queue.unserved_since.take();
        let is_first_turn = unserved_since.is_some();
        turn.receipt.unserved.extend(unserved_since);
        if is_current {
            self.queues.remove(&tenant);
        }
        match is_current {
            false if is_first_turn => turn.now_pending.push(tenant),
            true if is_inherited || !is_first_turn => turn.no_longer_pending.push(tenant),
            _ => {}
        }
    }

    fn take_cascades(&mut self, turn: &mut Turn) {
        let Some(feed) = self.cascades_since.take() else { return };
        turn.cascades = std::mem::take(&mut self.cascades);
        self.bytes -= turn.cascades.len() * size_of::<Reached>();
        turn.receipt.unapplied.push(feed);
        turn.receipt.unserved.push(feed);
        // A cascade's rows are found through Redis, which knows nothing of the queued ones.
        self.distrust_queued();
    }

    /// Rows have changed in a way that gives no change of its own, so all that is queued must be read again.
    pub fn distrust_queued(&mut self) {
        self.first_trusted_chunk = self.next_chunk;
    }

    pub fn finish(&mut self, receipt: TurnReceipt) {
        receipt.unapplied.into_iter().for_each(|feed| self.unapplied.remove(feed));
        receipt.unserved.into_iter().for_each(|feed| self.unserved.remove(feed));
    }

    pub fn now(&self) -> Moment {
        Moment(self.next_chunk)
    }

    /// Forgets the tenant's changes from before a moment. Something else must make up for them.
    pub fn discard(&mut self, tenant: &Tenant, Moment(end): Moment) {
        while let Some(number) =
            self.queues.get_mut(tenant).and_then(|queue| queue.chunks.pop_front_if(|first| *first < end))
        {
            let Some(mut chunk) = self.chunks.remove(&number) else { continue };
            for (_, part) in chunk.parts.extract_if(.., |(owner, _)| owner == tenant) {
                self.uncount(tenant, &part);
            }
            match chunk.parts.is_empty() {
                true => self.unapplied.remove(chunk.feed),
                false => _ = self.chunks.insert(number, chunk),
            }
        }
    }

    /// Forgets all the tenant's changes in favour of a repair.
    pub fn abandon(&mut self, tenant: Tenant) {
        self.discard(&tenant, self.now());
        self.abandoned.insert(tenant);
    }

    pub fn note_repaired(&mut self, is_repaired: impl Fn(&Tenant) -> bool) {
        self.abandoned.retain(|tenant| !is_repaired(tenant));
    }

    /// Holds the tenant's changes back until [`Self::release`], and names it in [`Self::take_suspects`].
    pub fn suspect(&mut self, tenant: &Tenant) {
        if self.held.insert(tenant.clone()) {
            self.suspects.push(tenant.clone());
        }
    }

    pub fn has_suspects(&self) -> bool {
        !self.suspects.is_empty()
    }

    pub fn take_suspects(&mut self, at_most: usize) -> Vec<Tenant> {
        self.suspects.drain(..at_most.min(self.suspects.len())).collect()
    }

    pub fn release(&mut self, tenant: &Tenant) {
        self.held.remove(tenant);
    }

    pub fn pause(&mut self, tenant: Tenant, until: Instant) {
        self.paused_until.insert(tenant, until);
    }

    pub fn paused(&self, now: Instant) -> impl Iterator<Item = &Tenant> {
        self.paused_until.iter().filter(move |(_, until)| **until > now).map(|(tenant, _)| tenant)
    }

    pub fn tenants(&self) -> impl Iterator<Item = &Tenant> {
        self.queues.keys()
    }

    pub fn is_empty(&self) -> bool {
        self.queues.is_empty() && self.cascades.is_empty()
    }

    pub fn has_room_for_rows(&self) -> bool {
        self.known_weight < MAX_KNOWN_WEIGHT
    }

    pub fn is_full(&self) -> bool {
        self.bytes > MAX_BYTES
    }

    pub fn oldest_unapplied(&self) -> FeedNumber {
        self.unapplied.oldest()
    }

    pub fn oldest_unserved(&self) -> FeedNumber {
        self.unserved.oldest()
    }
}

fn bytes_of(part: &TenantChanges) -> usize {
    let are_boxed = matches!(part.changes.first(), Some(Change::InTable(_)));
    let boxed_bytes = if are_boxed { part.changes.len() * size_of::<TableChange>() } else { 0 };
    PART_BYTES + part.changes.capacity() * size_of::<Change>() + boxed_bytes
}

#[cfg(test)]
mod tests;
