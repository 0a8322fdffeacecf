//! Which tenants have been queried lately, so that a process that starts can load them before it takes requests.

use std::time::{Duration, SystemTime};

use super::connection::{Redis, items, on, text};
use super::keys::IndexKeys;
use crate::error::Result;
use crate::model::row::Tenant;

/// A tenant counts as in use for this long after a query.
const LIFETIME: Duration = Duration::from_secs(3600);
const MAX_TENANTS: i64 = 10_000;

pub async fn note(redis: &Redis, keys: &IndexKeys, tenant: &Tenant) -> Result<()> {
    let key = keys.meta("in-use");
    let commands = [
        on("ZADD", &key).arg(unix_seconds()).arg(tenant.escaped().as_str()).take(),
        on("ZREMRANGEBYRANK", &key).arg(0).arg(-1 - MAX_TENANTS).take(),
        on("EXPIRE", &key).arg(LIFETIME.as_secs()).take(),
    ];
    redis.run_all(commands).await.map(drop)
}

/// The latest first.
pub async fn tenants(redis: &Redis, keys: &IndexKeys) -> Result<Vec<Tenant>> {
    let since = unix_seconds().saturating_sub(LIFETIME.as_secs());
    let reply = redis.run(on("ZREVRANGEBYSCORE", keys.meta("in-use")).arg("+inf").arg(since)).await?;
    Ok(items(reply).map(|escaped| Tenant::from_escaped(&text(escaped))).collect())
}

fn unix_seconds() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
