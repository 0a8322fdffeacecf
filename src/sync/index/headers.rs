//! Follows the headers of an index's uploads into Redis.
//!
//! Their table is small and seldom changes, and with the outbox it has no triggers. So it is compared by digests: one for
//! the index, and when that differs, one for each tenant.

use std::time::{Duration, Instant};

use super::publisher::ToPublisher;
use crate::error::Result;
use crate::model::HashMap;
use crate::model::row::Tenant;
use crate::mysql::db::Db;
use crate::mysql::headers as table;
use crate::redis::connection::Redis;
use crate::redis::headers;
use crate::redis::keys::IndexKeys;

/// Unless somebody waits, looking takes at most one part in this many of the time.
const SHARE_OF_TIME: u32 = 100;
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

pub struct HeaderFollower {
    keys: IndexKeys,
    publisher: ToPublisher,
    /// Of the index's rows in the table, as Redis has them.
    digest: Option<String>,
    /// Nothing until they have been read from Redis.
    digests: Option<HashMap<Tenant, String>>,
    due_at: Instant,
}

impl HeaderFollower {
    pub fn new(keys: IndexKeys, publisher: ToPublisher) -> Self {
        Self { keys, publisher, digest: None, digests: None, due_at: Instant::now() }
    }

    pub async fn follow(&mut self, db: &Db, redis: &Redis, is_awaited: bool) -> Result<()> {
        let started = Instant::now();
        if !is_awaited && started < self.due_at {
            return Ok(());
        }
        let digest = table::digest(db, &self.keys.name).await?;
        self.due_at = started + (SHARE_OF_TIME * started.elapsed()).min(LONGEST_PAUSE);
        if digest.is_some() && digest != self.digest {
            self.copy_changes(db, redis).await?;
            self.digest = digest;
        }
        Ok(())
    }

    async fn copy_changes(&mut self, db: &Db, redis: &Redis) -> Result<()> {
        let keys = &self.keys;
        // After an error they are read again.
        let mut copied = match self.digests.take() {
            Some(copied) => copied,
            None => headers::digests(redis, keys).await?,
        };
        let wanted = table::digests_by_tenant(db, &keys.name).await?;
        if copied.is_empty() && !wanted.is_empty() {
            // A key of another type reads as empty, and would refuse the writes.
            self.publisher.commit(vec![headers::forget_digests(keys)]).await;
        }
        for (tenant, digest) in &wanted {
            if copied.remove(tenant).as_ref() != Some(digest) {
                let sheets = table::of_tenant(db, &keys.name, tenant).await?;
                self.publisher.commit(headers::replace(keys, tenant, digest, sheets)).await;
            }
        }
        for tenant in copied.keys() {
            self.publisher.commit(headers::remove(keys, tenant)).await;
        }
        self.digests = Some(wanted);
        Ok(())
    }
}
