//! Takes a tenant over before this leader first reads or writes its keys.
//!
//! Until then an earlier leader can still write to it, but only changes that this one will replay, and for that it claims
//! the tenant. Where changes are not replayed, a repair claims all that it covers.

use std::sync::Arc;

use super::Index;
use super::publisher::ToPublisher;
use crate::coordination::checkpoint::save_versions;
use crate::coordination::lease::Lease;
use crate::error::{Error, Result};
use crate::model::row::Tenant;
use crate::mysql::db::Db;
use crate::redis::connection::Redis;
use crate::redis::stamp::{Claim, Stamp, claim_tenants};
use crate::redis::{CHUNK, index_meta};

pub struct Claimer {
    pub index: Arc<Index>,
    pub db: Db,
    pub redis: Redis,
    pub lease: Lease,
    pub to_publisher: ToPublisher,
}

/// Who brings a tenant's rows.
#[derive(Clone, Copy, PartialEq)]
pub enum Bringer {
    Stream,
    Repair,
}

impl Claimer {
    /// For tenants that the index already has.
    pub async fn claim_known(&self, tenants: Vec<Tenant>) -> Result<Vec<(Tenant, Stamp)>> {
        let claims = self.claim(&tenants, false).await?;
        for (tenant, _) in tenants.iter().zip(&claims).filter(|(_, claim)| claim.stamp.is_pending) {
            self.index.change(|state| state.backlog.inherit_pending(tenant));
        }
        let mut known = self.index.tenants();
        for (tenant, claim) in tenants.iter().zip(&claims) {
            if known.expected_version(tenant).is_some_and(|version| !claim.existed || claim.stamp.version < version) {
                return Err(Error::Interrupted("Redis has lost writes".into()));
            }
            known.note_version(tenant, claim.stamp.version);
        }
        Ok(tenants.into_iter().zip(claims.iter().map(|claim| claim.stamp)).collect())
    }

    /// MySQL first, so that any later leader knows of the tenant; its stamp before the public list, so that a reader
    /// never takes it for a lost one.
    pub async fn register(&self, tenants: Vec<Tenant>, bringer: Bringer) -> Result<Vec<(Tenant, Stamp)>> {
        if tenants.is_empty() {
            return Ok(Vec::new());
        }
        let first_versions: Vec<_> = tenants.iter().map(|tenant| (tenant.clone(), 0)).collect();
        save_versions(&self.db, &self.index.keys.name, &first_versions).await?;
        self.lease.confirm().await?;

        let (whole, partial) = self.admit(&tenants, bringer);
        let mut stamps = Vec::new();
        for (tenants, are_whole) in [(whole, true), (partial, false)] {
            let claims = self.claim(&tenants, are_whole).await?;
            for (tenant, claim) in tenants.into_iter().zip(claims) {
                // Keys that neither server had listed are of unknown standing too.
                if claim.existed || !are_whole {
                    self.index.change(|state| state.repairs.cover(&tenant, state.barriers.ticket()));
                }
                stamps.push((tenant, claim.stamp));
            }
        }
        for tenants in tenants.chunks(CHUNK) {
            self.to_publisher.commit(vec![index_meta::register(&self.index.keys, tenants)]).await;
        }
        let mut known = self.index.tenants();
        stamps.iter().for_each(|(tenant, stamp)| known.note_version(tenant, stamp.version));
        Ok(stamps)
    }

    pub async fn unregister(&self, tenants: &[Tenant]) {
        tenants.iter().for_each(|tenant| self.index.tenants().forget(tenant));
        self.to_publisher.commit(vec![index_meta::unregister(&self.index.keys, tenants)]).await;
    }

    /// Those that are whole with their first rows, and the others.
    fn admit(&self, tenants: &[Tenant], bringer: Bringer) -> (Vec<Tenant>, Vec<Tenant>) {
        let mut state = self.index.state();
        tenants
            .iter()
            .cloned()
            .partition(|tenant| bringer == Bringer::Stream && state.repairs.admit_from_stream(tenant))
    }

    async fn claim(&self, tenants: &[Tenant], is_complete_if_missing: bool) -> Result<Vec<Claim>> {
        let keys = tenants.iter().map(|tenant| self.index.keys.tenant(tenant)).collect();
        claim_tenants(&self.redis, keys, self.lease.epoch, is_complete_if_missing).await
    }
}
