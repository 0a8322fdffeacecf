//! The writer's part in caching pages: storing what has been built, and keeping it alive.

use std::sync::Arc;
use std::time::Instant;

use super::Index;
use super::pipeline::Pipeline;
use super::state::TenantStates;
use crate::model::HashMap;
use crate::model::row::Tenant;
use crate::page_cache::{Draft, PageCache, PageEdits, Pause};
use crate::query::State;
use crate::redis::commit::Commands;
use crate::redis::connection::Redis;
use crate::redis::pages;

pub struct CachedPages {
    pub cache: PageCache,
    index: Arc<Index>,
    pauses: HashMap<Tenant, Pause>,
    /// What the tenants' readers were last told.
    announced: TenantStates,
}

impl CachedPages {
    pub fn new(index: Arc<Index>, cache: PageCache) -> Self {
        let announced = index.state().tenant_states();
        Self { cache, index, pauses: HashMap::default(), announced }
    }

    /// Begins or ends a build for which the tenant's rows wait.
    pub fn pause(&mut self, tenant: &Tenant, step: fn(&mut Pause, Instant)) {
        let now = Instant::now();
        let pause = self.pauses.entry(tenant.clone()).or_insert_with(|| Pause::new(now));
        step(pause, now);
        self.index.state().backlog.pause(tenant.clone(), pause.ends);
    }

    pub async fn end_build(&mut self, pipeline: &mut Pipeline, tenant: &Tenant, draft: Option<Draft>) {
        let version = pipeline.stamps.get(tenant).map(|stamp| stamp.version);
        let edits = self.cache.end_build(tenant, draft, version, self.state_of(pipeline, tenant));
        self.commit(pipeline, edits).await;
    }

    /// Drops the blocks that have expired, and tells Redis that the rest are still maintained.
    pub async fn tend(&mut self, pipeline: &mut Pipeline, redis: &Redis) {
        let now = Instant::now();
        self.pauses.retain(|_, pause| !pause.is_rested(now));
        let due = self.cache.due();
        let keys: Vec<_> = due.iter().map(|(tenant, name)| (self.index.keys.tenant(tenant), name.clone())).collect();
        match pages::lifetimes(redis, &keys).await {
            Ok(lifetimes) => {
                let edits = self.cache.tend(due.into_iter().zip(lifetimes));
                self.commit(pipeline, edits).await;
            }
            Err(error) => tracing::warn!(%error, "cannot tell which cached pages have expired"),
        }
        self.announce(pipeline).await;
        self.index.state().cached_pages = self.cache.count();
    }

    /// A table of a pattern may bring new columns, by whose types conditions are read.
    pub async fn follow_schema(&mut self, pipeline: &mut Pipeline) {
        if let Some(set) = self.index.tables() {
            let edits = self.cache.set_schemas(&set.schemas);
            self.commit(pipeline, edits).await;
        }
    }

    pub async fn announce_if_changed(&mut self, pipeline: &mut Pipeline) {
        let states = self.index.state().tenant_states();
        if states != self.announced {
            self.announce(pipeline).await;
        }
    }

    async fn announce(&mut self, pipeline: &mut Pipeline) {
        self.announced = self.index.state().tenant_states();
        let edits = self.cache.announce(|tenant| self.state_of(pipeline, tenant));
        self.commit(pipeline, edits).await;
    }

    fn state_of(&self, pipeline: &Pipeline, tenant: &Tenant) -> State {
        if self.index.state().trouble.as_ref().is_some_and(|trouble| trouble.stale.contains(tenant)) {
            return State::Stale;
        }
        let is_pending = pipeline.stamps.get(tenant).is_some_and(|stamp| stamp.is_pending);
        if is_pending { self.announced.pending } else { self.announced.current }
    }

    async fn commit(&mut self, pipeline: &mut Pipeline, edits: PageEdits) {
        for tenant in pipeline.commit_page_edits(edits).await {
            // The pipeline sees to Redis's side of this.
            self.cache.drop_all(&tenant, &mut Commands::default());
        }
    }
}
