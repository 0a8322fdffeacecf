//! Watches for what no stream reports about the two servers: a failover, and settings that lose changes.

use std::sync::Arc;
use std::time::Duration;

use super::heartbeat::HEARTBEAT;
use super::index::Index;
use crate::config::SourceKind;
use crate::error::{Error, Result};
use crate::model::repair::{Cause, PendingRepair};
use crate::mysql::binlog;
use crate::mysql::db::Db;
use crate::redis::access::Access;
use crate::redis::connection::Redis;
use crate::redis::server;

const SETTINGS_CHECK: Duration = Duration::from_secs(5);

pub async fn watch(access: Arc<Access>, db: Db, redis: Redis, indexes: Vec<Arc<Index>>) -> Result<()> {
    tokio::select! {
        error = watch_sentinel(&access, &redis), if !access.config.redis.sentinels.is_empty() => Err(error),
        outcome = watch_settings(&access, &db, &redis, &indexes) => outcome,
    }
}

async fn watch_sentinel(access: &Access, redis: &Redis) -> Error {
    while !access.connector.has_moved(redis).await {
        tokio::time::sleep(HEARTBEAT).await;
    }
    Error::Interrupted("Sentinel has promoted another Redis".into())
}

async fn watch_settings(access: &Access, db: &Db, redis: &Redis, indexes: &[Arc<Index>]) -> Result<()> {
    // Nothing says what has been lost since the last look.
    let repair_if_refused = |checked: Result<()>, cause| {
        if matches!(checked, Err(Error::Setup(_))) {
            indexes.iter().for_each(|index| index.schedule_repair(PendingRepair::of_index(cause)));
        }
        checked
    };
    loop {
        tokio::time::sleep(SETTINGS_CHECK).await;
        repair_if_refused(server::require_no_eviction(redis, &access.config.redis).await, Cause::RedisLoss)?;
        if access.config.mysql.source == SourceKind::Binlog {
            repair_if_refused(binlog::server::require_logged_replication(db).await, Cause::LostPosition)?;
        }
    }
}
