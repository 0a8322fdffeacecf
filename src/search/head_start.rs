//! An evaluation that starts while Redis is still being asked for the cached page and the tenant's version.
//!
//! The columns in memory are mostly current, so this hides the wait for another thread behind the wait for Redis.
//! Its outcome is used only if Redis confirms the version, so a wrong guess costs time and nothing else.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::fast::RandomState;
use tokio_util::task::AbortOnDropHandle;

use super::load::Source;
use super::page::Evaluated;
use crate::error::Result;
use crate::model::schema::IndexSchema;

const REMEMBERED_LISTINGS: usize = 1 << 14;

pub struct HeadStart {
    pub version: u64,
    pub schema: Arc<IndexSchema>,
    /// Dropping it stops the work.
    pub task: AbortOnDropHandle<Result<Evaluated>>,
}

impl HeadStart {
    /// The evaluation, if it is of the tenant as the query has found it.
    pub async fn finish(self, source: &Source) -> Option<Evaluated> {
        if source.version != Some(self.version) || source.schema != self.schema {
            return None;
        }
        self.task.await.ok()?.ok().filter(|evaluated| evaluated.version == self.version)
    }
}

/// Which listings this process has been asked for lately. Those are probably cached by now.
pub struct RecentListings {
    hasher: RandomState,
    hashes: Box<[AtomicU64]>,
}

impl Default for RecentListings {
    fn default() -> Self {
        Self { hasher: RandomState::default(), hashes: (0..REMEMBERED_LISTINGS).map(|_| AtomicU64::new(0)).collect() }
    }
}

impl RecentListings {
    /// Remembers the listing in place of whichever had its slot, and returns whether it was there already.
    pub fn note(&self, listing: impl Hash) -> bool {
        let hash = self.hasher.hash_one(listing);
        self.hashes[hash as usize % REMEMBERED_LISTINGS].swap(hash, Ordering::Relaxed) == hash
    }
}
