//! The cached pages of one index: installing them, keeping them current, and letting idle ones go.
//!
//! It does no I/O. It returns commands, or adds them to the commit that changes the rows.

use std::time::{Duration, Instant};

use super::Draft;
use super::block::Block;
use super::journal::Journal;
use super::upkeep::{Allowance, Blocks};
use crate::config::PagesConfig;
use crate::model::diff::Delta;
use crate::model::row::Tenant;
use crate::model::schemas::Schemas;
use crate::model::{HashMap, Text};
use crate::query::State;
use crate::redis::commit::Commands;
use crate::redis::keys::IndexKeys;
use crate::redis::stamp::VersionStep;

/// For all of an index's blocks together, and about the same again in Redis.
pub const MAX_BYTES: usize = 32 << 20;
/// In one commit. Blocks that a bulk change would rewrite past this are dropped, and built again on their next use.
const MAX_EDITED_MEMBERS: usize = 10_000;
const MAX_ALIASES: usize = 16;

/// Commands that change cached pages only, for each tenant.
pub type PageEdits = HashMap<Tenant, Commands>;

/// A block's tenant and name.
pub type BlockRef = (Tenant, Text);

pub struct PageCache {
    config: PagesConfig,
    keys: IndexKeys,
    schemas: Schemas,
    tenants: HashMap<Tenant, Blocks>,
    entries: HashMap<BlockRef, CacheEntry>,
    journals: HashMap<Tenant, Journal>,
    allowance: Allowance,
    bytes: usize,
}

struct CacheEntry {
    /// Hits renew it in Redis, so it is only the time to look again.
    expires_at: Instant,
    aliases: Vec<Text>,
    bytes: usize,
}

impl PageCache {
    pub fn new(config: PagesConfig, keys: IndexKeys, schemas: Schemas) -> Self {
        Self {
            config,
            keys,
            schemas,
            tenants: HashMap::default(),
            entries: HashMap::default(),
            journals: HashMap::default(),
            allowance: Allowance::new(Instant::now()),
            bytes: 0,
        }
    }

    /// Drops the blocks of each tenant whose schema is new.
    pub fn set_schemas(&mut self, schemas: &Schemas) -> PageEdits {
        let mut edits = PageEdits::default();
        if self.schemas != *schemas {
            let earlier = std::mem::replace(&mut self.schemas, schemas.clone());
            let outdated = self.entries.keys().filter(|(tenant, _)| earlier.of(tenant) != schemas.of(tenant));
            for block in Vec::from_iter(outdated.cloned()) {
                self.evict(block, &mut edits);
            }
        }
        edits
    }

    /// From now until [`Self::end_build`], the tenant's latest commits are remembered.
    pub fn begin_build(&mut self, tenant: Tenant) {
        self.journals.entry(tenant).or_default().builds += 1;
    }

    /// Installs the draft, if it can be brought up to `version`, which the tenant has once its commits have landed.
    pub fn end_build(
        &mut self,
        tenant: &Tenant,
        draft: Option<Draft>,
        version: Option<u64>,
        state: State,
    ) -> PageEdits {
        let Some(mut journal) = self.journals.remove(tenant) else { return PageEdits::default() };
        let schema = self.schemas.of(tenant);
        let current = draft.filter(|draft| draft.schema == *schema).zip(version).and_then(|(mut draft, version)| {
            let commits = journal.between(draft.version, version)?;
            draft.block = self.allowance.replay(draft.block, commits, schema, Instant::now())?;
            Some(draft)
        });
        journal.builds -= 1;
        if journal.builds > 0 {
            self.journals.insert(tenant.clone(), journal);
        }
        current.map_or_else(PageEdits::default, |draft| self.install(tenant, draft, state))
    }

    fn install(&mut self, tenant: &Tenant, Draft { name, alias, block, .. }: Draft, state: State) -> PageEdits {
        let mut aliases = self.forget(tenant, &name);
        let bytes = block.bytes();
        let mut edits = PageEdits::default();
        self.shrink_to(self.config.max_queries - 1, MAX_BYTES.saturating_sub(bytes), &mut edits);

        let keys = self.keys.tenant(tenant);
        let ttl = self.config.ttl_seconds;
        let commands = edits.entry(tenant.clone()).or_default();
        commands.put_block(&keys, &name, &block, ttl);
        commands.keep_alive(&keys, state, ttl);
        if let Some(alias) = alias.filter(|alias| !aliases.contains(alias)) {
            let oldest = (aliases.len() == MAX_ALIASES).then(|| aliases.remove(0));
            commands.put_alias(&keys, &alias, &name, oldest.as_deref());
            aliases.push(alias);
        }
        self.bytes += bytes;
        let expires_at = Instant::now() + Duration::from_secs(ttl.into());
        self.entries.insert((tenant.clone(), name.clone()), CacheEntry { expires_at, aliases, bytes });
        self.tenants.entry(tenant.clone()).or_default().insert(name, block);
        edits
    }

    /// Adds what the rows do to the tenant's blocks to the commit that changes the rows.
    pub fn follow(&mut self, tenant: &Tenant, step: VersionStep, deltas: Vec<Delta>, commands: &mut Commands) {
        if self.tenants.contains_key(tenant) {
            self.edit_blocks(tenant, &deltas, commands);
        }
        if let Some(journal) = self.journals.get_mut(tenant) {
            journal.push(step, deltas);
        }
    }

    fn edit_blocks(&mut self, tenant: &Tenant, deltas: &[Delta], commands: &mut Commands) {
        let keys = self.keys.tenant(tenant);
        let Some(blocks) = self.tenants.get_mut(tenant) else { return };
        let (mut edits, mut too_costly) =
            self.allowance.follow(blocks, deltas, self.schemas.of(tenant), Instant::now());

        edits.sort_unstable_by_key(|(_, edit)| edit.len());
        let mut edited_members = 0;
        let mut affordable: Vec<(&str, &Block, _)> = Vec::new();
        for (name, edit) in &edits {
            edited_members += edit.len();
            match blocks.get(name) {
                Some(block) if edited_members <= MAX_EDITED_MEMBERS => affordable.push((name, block, edit)),
                _ => too_costly.push(name.clone()),
            }
        }
        commands.edit_blocks(&keys, &affordable, self.config.ttl_seconds);
        for name in too_costly {
            self.drop_block(tenant, &name, commands);
        }
    }

    pub fn drop_all(&mut self, tenant: &Tenant, commands: &mut Commands) {
        let names: Vec<_> = self.tenants.get(tenant).into_iter().flat_map(Blocks::names).cloned().collect();
        for name in names {
            self.drop_block(tenant, &name, commands);
        }
    }

    /// The blocks whose lifetimes [`Self::tend`] needs to know.
    pub fn due(&self) -> Vec<BlockRef> {
        // Near a limit the true deadlines decide which block goes.
        let is_crowded = 2 * self.entries.len() > self.config.max_queries || 2 * self.bytes > MAX_BYTES;
        let now = Instant::now();
        let due = self.entries.iter().filter(|(_, entry)| is_crowded || entry.expires_at <= now);
        due.map(|(block, _)| block.clone()).collect()
    }

    /// Drops the blocks that have no lifetime left, and those past the limits.
    pub fn tend(&mut self, lifetimes: impl Iterator<Item = (BlockRef, Option<Duration>)>) -> PageEdits {
        let mut edits = PageEdits::default();
        for (block, left) in lifetimes {
            match left.zip(self.entries.get_mut(&block)) {
                Some((left, entry)) => entry.expires_at = Instant::now() + left,
                None => self.evict(block, &mut edits),
            }
        }
        // Blocks that started short grow as rows arrive.
        for ((tenant, name), entry) in &mut self.entries {
            entry.bytes = self.tenants[tenant].get(name).map_or(0, Block::bytes);
        }
        self.bytes = self.entries.values().map(|entry| entry.bytes).sum();
        self.shrink_to(self.config.max_queries, MAX_BYTES, &mut edits);
        edits
    }

    /// Tells Redis that the blocks are still maintained, and in which state each tenant is.
    pub fn announce(&self, state_of: impl Fn(&Tenant) -> State) -> PageEdits {
        let mut edits = PageEdits::default();
        for tenant in self.tenants.keys() {
            let commands = edits.entry(tenant.clone()).or_default();
            commands.keep_alive(&self.keys.tenant(tenant), state_of(tenant), self.config.ttl_seconds);
        }
        edits
    }

    pub fn count(&self) -> usize {
        self.entries.len()
    }

    /// Drops the blocks unused for longest.
    fn shrink_to(&mut self, count: usize, bytes: usize, edits: &mut PageEdits) {
        while self.entries.len() > count || self.bytes > bytes {
            let Some((oldest, _)) = self.entries.iter().min_by_key(|(_, entry)| entry.expires_at) else { return };
            self.evict(oldest.clone(), edits);
        }
    }

    fn evict(&mut self, (tenant, name): BlockRef, edits: &mut PageEdits) {
        self.drop_block(&tenant, &name, edits.entry(tenant.clone()).or_default());
    }

    fn drop_block(&mut self, tenant: &Tenant, name: &Text, commands: &mut Commands) {
        let aliases = self.forget(tenant, name);
        commands.drop_block(&self.keys.tenant(tenant), name, &aliases);
    }

    /// Returns the block's aliases.
    fn forget(&mut self, tenant: &Tenant, name: &Text) -> Vec<Text> {
        let Some(entry) = self.entries.remove(&(tenant.clone(), name.clone())) else { return Vec::new() };
        self.bytes -= entry.bytes;
        if let Some(blocks) = self.tenants.get_mut(tenant) {
            blocks.remove(name);
            if blocks.is_empty() {
                self.tenants.remove(tenant);
            }
        }
        entry.aliases
    }
}
