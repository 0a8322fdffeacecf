//! Removes an index that has left the configuration, from Redis and from the worker's tables.
//!
//! Every write is a fenced commit, so a worker that takes the index up again meanwhile stops the removal. That worker
//! finds the index without its description, and builds it anew.

use futures_util::{StreamExt, TryStreamExt, stream};

use crate::config::{Config, is_plain_name};
use crate::coordination::checkpoint::load_versions;
use crate::coordination::lease::LeaseRow;
use crate::error::{Error, Result};
use crate::model::HashSet;
use crate::model::row::Tenant;
use crate::mysql::db::{Db, binary};
use crate::redis::commit::{Commands, Commit};
use crate::redis::connect::Connector;
use crate::redis::connection::Redis;
use crate::redis::index_meta::{self, IndexMeta, Summary};
use crate::redis::keys::{IndexKeys, TenantKeys};
use crate::redis::removal::SetRemoval;
use crate::redis::stamp::{Stamp, claim_tenants};
use crate::redis::{CHUNK, headers};

const TENANTS_AT_ONCE: usize = 16;

/// Returns how many tenants it had. It can be run again after an interruption.
pub async fn remove_index(config: &Config, name: &str) -> Result<usize> {
    if config.position_of(Some(name)).is_ok() {
        return Err(Error::Invalid(format!("the index {name:?} is still configured; take its [[index]] out first")));
    }
    let db = Db::connect_primary(config).await?;
    let redis = Connector::new(&config.redis)?.connect().await?.ignoring_wrong_types();
    let keys = IndexKeys::new(&config.redis.prefix, name);
    let summary = Summary::read(&redis, &keys).await?;
    let lease = LeaseRow::read(&db).await?;
    let tenants = all_tenants(&db, &redis, &keys).await?;
    if !is_plain_name(name) || summary.stamp.is_none() && tenants.is_empty() {
        return Err(Error::Invalid(format!("neither server has an index named {name:?} under this redis.prefix")));
    }
    require_abandoned(name, &summary, &lease)?;

    let epoch = lease.epoch.max(summary.stamp.map_or(0, |stamp| stamp.epoch));
    let mut index_meta = IndexMeta::claim(&redis, &keys, epoch).await?;
    index_meta.close().await?;
    let removals = tenants.iter().map(|tenant| remove_tenant(&redis, keys.tenant(tenant), epoch)).collect::<Vec<_>>();
    stream::iter(removals).buffer_unordered(TENANTS_AT_ONCE).try_collect::<()>().await?;
    for tenants in Vec::from_iter(headers::digests(&redis, &keys).await?.into_keys()).chunks(CHUNK) {
        index_meta.commit(tenants.iter().flat_map(|tenant| headers::remove(&keys, tenant)).collect()).await?;
    }
    delete_rows(&db, name).await?;
    index_meta.remove().await?;
    Ok(tenants.iter().filter(|tenant| **tenant != Tenant::SkippedRows).count())
}

fn require_abandoned(name: &str, summary: &Summary, lease: &LeaseRow) -> Result<()> {
    if let Some(status) = &summary.leader {
        let worker = &status.leader;
        return Err(Error::Setup(format!(
            "the worker {worker} still follows the index {name:?}; restart it without that"
        )));
    }
    if summary.meta.as_ref().is_some_and(|meta| meta.origin.source != lease.source) {
        return Err(Error::Setup(format!("the index {name:?} in this Redis was built from another MySQL")));
    }
    Ok(())
}

/// Those that either server knows.
async fn all_tenants(db: &Db, redis: &Redis, keys: &IndexKeys) -> Result<HashSet<Tenant>> {
    let mut tenants: HashSet<_> = index_meta::tenants(redis, keys).await?.into_iter().collect();
    let mut last = None;
    loop {
        let versions = load_versions(db, &keys.name, last.as_ref()).await?;
        let Some((tenant, _)) = versions.last() else { return Ok(tenants) };
        last = Some(tenant.clone());
        tenants.extend(versions.into_iter().map(|(tenant, _)| tenant));
    }
}

async fn remove_tenant(redis: &Redis, keys: TenantKeys, epoch: u64) -> Result<()> {
    let is_complete = false;
    let claimed = claim_tenants(redis, vec![keys.clone()], epoch, is_complete).await?[0].stamp;
    let closed = Stamp { complete: false, ..claimed };
    let mut commands = Commands::default();
    commands.drop_rows(&keys);
    Commit::new(keys.stamp(), claimed, closed, commands).require(redis).await?;

    let mut removal = SetRemoval::new(keys.clone());
    while let Some(commands) = removal.next(redis).await? {
        Commit::new(keys.stamp(), closed, closed, commands).require(redis).await?;
    }
    let mut commands = Commands::default();
    commands.drop_stamp(&keys);
    Commit::new(keys.stamp(), closed, closed, commands).require(redis).await
}

/// The headers of uploads describe rows that are still in MySQL, so they stay.
async fn delete_rows(db: &Db, name: &str) -> Result<()> {
    for table in ["facetsync_tenants", "facetsync_requests"] {
        db.select(format!(
            "DELETE FROM {table} WHERE prefix = {} AND index_name = {}",
            binary(&db.prefix),
            binary(name)
        ))
        .await?;
    }
    Ok(())
}
