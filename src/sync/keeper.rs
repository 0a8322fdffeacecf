//! Looks after the cached pages: installs them, keeps them current, and lets idle ones go.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Term;
use super::pipeline::{Effect, Pipeline, Sealed};
use crate::config::PagesConfig;
use crate::error::Result;
use crate::model::diff::Delta;
use crate::model::{HashMap, Text};
use crate::query::State;
use crate::query::block::Blocks;
use crate::redis::commit::Commit;
use crate::redis::keys::TenantKeys;
use crate::redis::pages;
use crate::search::{Draft, Slot};

/// For all blocks together, and about the same again in Redis.
const MAX_BYTES: usize = 32 << 20;
/// In one commit. Blocks that a bulk change would rewrite past this are dropped, and built again on their next use.
const MAX_EDITED_MEMBERS: usize = 10_000;
const MAX_ALIASES: usize = 16;

pub struct Keeper {
    term: Arc<Term>,
    config: PagesConfig,
    tenants: HashMap<Slot, Blocks>,
    tenancies: HashMap<(Slot, Text), Tenancy>,
    bytes: usize,
    /// Each index's state, as its tenants' readers were last told.
    announced: Vec<State>,
}

struct Tenancy {
    /// Hits renew it in Redis, so it is only the time to look again.
    expires_at: Instant,
    aliases: Vec<Text>,
    bytes: usize,
}

impl Keeper {
    pub fn new(term: Arc<Term>) -> Self {
        let (config, announced) = (term.access.config.pages, states(&term));
        Self { term, config, tenants: HashMap::default(), tenancies: HashMap::default(), bytes: 0, announced }
    }

    fn keys(&self, (index, tenant): &Slot) -> TenantKeys {
        self.term.indexes[*index].keys.tenant(tenant)
    }

    pub async fn install(&mut self, mut draft: Draft, pipeline: &mut Pipeline) -> Result<()> {
        if pipeline.is_changing(&draft.slot) {
            pipeline.drain().await;
        }
        let block = draft.finish().await?;
        self.term.searcher.views().weigh(&draft.slot);
        let Some(block) = block.filter(|_| pipeline.stamps.contains_key(&draft.slot)) else { return Ok(()) };
        let (Draft { slot, name, alias, .. }, bytes) = (draft, block.bytes());
        if bytes > MAX_BYTES / 4 {
            let (asked, why) = (alias.unwrap_or(name), "the sort values are too long to cache; ask the HTTP API");
            return pages::leave_reply(&self.term.redis, &self.keys(&slot), &asked, "page_too_deep", why).await;
        }
        let mut aliases = self.forget(&slot, &name);
        self.make_room(bytes, pipeline).await;

        let (keys, ttl, mut commit) = (self.keys(&slot), self.config.ttl_seconds, pipeline.for_pages(&slot));
        commit.put_block(&keys, &name, &block, ttl);
        commit.keep_alive(&keys, self.announced[slot.0], ttl);
        if let Some(alias) = alias.filter(|alias| !aliases.contains(alias)) {
            let oldest = (aliases.len() == MAX_ALIASES).then(|| aliases.remove(0));
            commit.put_alias(&keys, &alias, &name, oldest.as_deref());
            aliases.push(alias);
        }
        self.bytes += bytes;
        let expires_at = Instant::now() + Duration::from_secs(ttl.into());
        self.tenancies.insert((slot.clone(), name.clone()), Tenancy { expires_at, aliases, bytes });
        self.tenants.entry(slot.clone()).or_default().insert(name, block);
        pipeline.submit(vec![Sealed { slot, commit, effect: Effect::None }]).await;
        Ok(())
    }

    /// Adds what the rows do to the tenant's blocks to the commit that changes the rows.
    pub fn follow(&mut self, slot: &Slot, deltas: &[Delta], commit: &mut Commit) {
        let index = &self.term.indexes[slot.0];
        let Some(blocks) = self.tenants.get_mut(slot) else { return };
        let mut edits = blocks.apply(deltas, &index.table.shape);
        edits.sort_unstable_by_key(|(_, edit)| edit.len());
        let mut budget = MAX_EDITED_MEMBERS;
        let affordable = edits
            .iter()
            .take_while(|(_, edit)| budget.checked_sub(edit.len()).map(|left| budget = left).is_some())
            .count();
        let overrun = edits.split_off(affordable);
        let edits: Vec<_> =
            edits.iter().filter_map(|(name, edit)| Some((name.as_str(), blocks.get(name)?, edit))).collect();
        commit.edit_blocks(&index.keys.tenant(&slot.1), &edits, self.config.ttl_seconds);
        for (name, _) in overrun {
            commit.drop_block(&self.keys(slot), &name, &self.forget(slot, &name));
        }
    }

    pub fn drop_all(&mut self, slot: &Slot, commit: &mut Commit) {
        let names: Vec<_> = self.tenants.get(slot).iter().flat_map(|blocks| blocks.names()).cloned().collect();
        for name in names {
            commit.drop_block(&self.keys(slot), &name, &self.forget(slot, &name));
        }
    }

    /// Drops the blocks that have expired, and tells Redis that the rest are still maintained.
    pub async fn tend(&mut self, pipeline: &mut Pipeline) -> Result<()> {
        // Near a limit the true deadlines decide which block goes.
        let is_crowded = 2 * self.tenancies.len() > self.config.max_queries || 2 * self.bytes > MAX_BYTES;
        let due = self.tenancies.iter().filter(|(_, tenancy)| is_crowded || tenancy.expires_at <= Instant::now());
        let due: Vec<_> = due.map(|(block, _)| block.clone()).collect();
        if !due.is_empty() {
            pipeline.drain().await;
        }
        let keys: Vec<_> = due.iter().map(|(slot, name)| (self.keys(slot), name.clone())).collect();
        let mut expired = Vec::new();
        for (block, left) in due.into_iter().zip(pages::lifetimes(&self.term.redis, &keys).await?) {
            match left.zip(self.tenancies.get_mut(&block)) {
                Some((left, tenancy)) => tenancy.expires_at = Instant::now() + left,
                None => expired.push(block),
            }
        }
        self.evict(expired, pipeline).await;
        self.recount();
        self.make_room(0, pipeline).await;
        self.announce(pipeline).await;
        Ok(())
    }

    pub async fn announce_changes(&mut self, pipeline: &mut Pipeline) {
        if states(&self.term) != self.announced {
            self.announce(pipeline).await;
        }
    }

    async fn announce(&mut self, pipeline: &mut Pipeline) {
        self.announced = states(&self.term);
        let seal = |slot: &Slot| {
            let mut commit = pipeline.for_pages(slot);
            commit.keep_alive(&self.keys(slot), self.announced[slot.0], self.config.ttl_seconds);
            Sealed { slot: slot.clone(), commit, effect: Effect::None }
        };
        let round = self.tenants.keys().map(seal).collect();
        pipeline.submit(round).await;
    }

    /// Blocks that started short grow as rows arrive.
    fn recount(&mut self) {
        let mut counts = vec![0; self.term.indexes.len()];
        for ((slot, name), tenancy) in &mut self.tenancies {
            counts[slot.0] += 1;
            tenancy.bytes = self.tenants[slot].get(name).map_or(0, |block| block.bytes());
        }
        self.bytes = self.tenancies.values().map(|tenancy| tenancy.bytes).sum();
        counts.into_iter().enumerate().for_each(|(index, count)| self.term.ledger.note_cached_pages(index, count));
    }

    /// Makes room for a block of `bytes`, or with none just keeps to the limit, by dropping those unused for longest.
    async fn make_room(&mut self, bytes: usize, pipeline: &mut Pipeline) {
        while self.tenancies.len() + usize::from(bytes > 0) > self.config.max_queries || self.bytes + bytes > MAX_BYTES
        {
            let oldest =
                self.tenancies.iter().min_by_key(|(_, tenancy)| tenancy.expires_at).map(|(block, _)| block.clone());
            self.evict(oldest.into_iter().collect(), pipeline).await;
        }
    }

    async fn evict(&mut self, blocks: Vec<(Slot, Text)>, pipeline: &mut Pipeline) {
        let mut commits = HashMap::default();
        for (slot, name) in blocks {
            let (keys, aliases) = (self.keys(&slot), self.forget(&slot, &name));
            commits.entry(slot).or_insert_with_key(|slot| pipeline.for_pages(slot)).drop_block(&keys, &name, &aliases);
        }
        pipeline
            .submit(commits.into_iter().map(|(slot, commit)| Sealed { slot, commit, effect: Effect::None }).collect())
            .await;
    }

    /// Returns the block's aliases.
    fn forget(&mut self, slot: &Slot, name: &Text) -> Vec<Text> {
        let Some(tenancy) = self.tenancies.remove(&(slot.clone(), name.clone())) else { return Vec::new() };
        self.bytes -= tenancy.bytes;
        if self.tenants.get_mut(slot).is_some_and(|blocks| blocks.remove(name) == 0) {
            self.tenants.remove(slot);
        }
        tenancy.aliases
    }
}

fn states(term: &Term) -> Vec<State> {
    (0..term.indexes.len()).map(|index| term.ledger.report(index, "", 0).beat.state).collect()
}
