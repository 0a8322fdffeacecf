//! Forgets the tenants that have long had no rows: their places in the list, their stamps, and their versions in MySQL.
//!
//! That order matters. A reader never takes the tenant for a lost one, and after a crash the next leader still knows it.

use std::time::{Duration, Instant};

use super::Round;
use super::feeder::Feeder;
use super::writer::{Work, Writer};
use crate::config::DriftConfig;
use crate::coordination::checkpoint::delete_versions;
use crate::error::Result;
use crate::model::HashMap;
use crate::model::row::Tenant;
use crate::redis::commit::Commands;
use crate::redis::rows;
use crate::redis::stamp::Stamp;

const TENANTS_AT_ONCE: usize = 1000;

pub struct Forgetter {
    pause: Duration,
    pub due_at: Instant,
    round: Round,
    /// Those that had no rows in the last round, and in this one so far, with their versions.
    were_empty: HashMap<Tenant, u64>,
    are_empty: HashMap<Tenant, u64>,
}

impl Forgetter {
    pub fn new(config: DriftConfig) -> Self {
        let pause = Duration::from_secs(config.empty_tenant_seconds.into());
        // The first round comes soon, or a worker that is restarted often would never have two.
        let due_at = Instant::now() + pause / 60;
        Self { pause, due_at, round: Round::default(), were_empty: HashMap::default(), are_empty: HashMap::default() }
    }

    /// Looks at the next tenants. It runs between repairs, so that none meets a tenant that is half gone.
    pub async fn look(&mut self, feeder: &Feeder) -> Result<()> {
        let index = &feeder.index;
        let Some(tenants) = index.next_tenants(&mut self.round, TENANTS_AT_ONCE) else {
            self.round = Round::default();
            self.were_empty = std::mem::take(&mut self.are_empty);
            self.due_at = Instant::now() + self.pause;
            return Ok(());
        };
        let counts = rows::counts(&feeder.redis, tenants.iter().map(|tenant| index.keys.tenant(tenant))).await?;
        let mut long_empty = Vec::new();
        for (tenant, _) in tenants.into_iter().zip(counts).filter(|(_, count)| *count == 0) {
            let Some(version) = index.tenants().saved_version(&tenant) else { continue };
            if self.were_empty.get(&tenant) == Some(&version) {
                long_empty.push((tenant.clone(), version));
            }
            self.are_empty.insert(tenant, version);
        }
        if !long_empty.is_empty() {
            feeder.writer.send(Work::Forget(long_empty)).await;
            feeder.writer.flush().await;
        }
        Ok(())
    }
}

impl Writer {
    pub(super) async fn forget(&mut self, candidates: Vec<(Tenant, u64)>) -> Result<()> {
        self.claim(candidates.iter().map(|(tenant, _)| tenant)).await?;
        let is_unchanged = |(tenant, version): &(Tenant, u64)| {
            self.pipeline.stamps.get(tenant).is_some_and(|stamp| stamp.version == *version && !stamp.is_pending)
        };
        let tenants: Vec<_> = candidates.into_iter().filter(is_unchanged).map(|(tenant, _)| tenant).collect();
        if tenants.is_empty() {
            return Ok(());
        }
        self.claimer.unregister(&tenants).await;
        let drop_keys = |writer: &mut Self, tenant: &Tenant, commands: &mut Commands| {
            writer.pages.cache.drop_all(tenant, commands);
            commands.drop_stamp(&writer.index.keys.tenant(tenant));
        };
        self.change_stamps(tenants.clone(), drop_keys, |stamp| stamp).await;
        self.pipeline.drain().await;
        for tenant in &tenants {
            self.pipeline.stamps.remove(tenant);
        }
        delete_versions(&self.claimer.lease, &self.index.keys.name, &tenants).await
    }

    /// A new tenant may have been forgotten, and a reader may still have its rows of some version from before that.
    pub(super) async fn pass_forgotten_versions(&mut self, new_tenants: Vec<Tenant>) {
        let forgotten = self.index.tenants().forgotten_version;
        let pass = |stamp: Stamp| Stamp { version: stamp.version.max(forgotten), ..stamp }.next();
        if forgotten > 0 {
            self.change_stamps(new_tenants, |_, _, _| {}, pass).await;
        }
    }
}
