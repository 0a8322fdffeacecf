//! Waits until the index holds everything that MySQL has committed.
//!
//! The waiter draws a ticket in Redis. The leader reads the tickets, then writes a marker in MySQL,
//! and reports a ticket once its stream has passed that marker and the changes and repairs before it are done.
//! It also reports the ticket up to which each tenant has had a turn. A tenant that is not left pending is then current.

use std::time::Duration;

use crate::error::{Error, Result};
use crate::model::repair::TableTrouble;
use crate::model::row::Tenant;
use crate::redis::access::Access;
use crate::redis::index_meta::{LeaderStatus, take_ticket};
use crate::redis::keys::IndexKeys;
use crate::redis::pages;
use crate::redis::stamp::Stamp;

pub const DEFAULT_TIMEOUT_SECONDS: f64 = 30.0;
const FIRST_POLL: Duration = Duration::from_millis(1);
const LAST_POLL: Duration = Duration::from_millis(50);

/// Returns once the index, or each, is built under these settings and holds all that was committed before the call:
/// to the tenant, or to any.
pub async fn wait(access: &Access, index: Option<&str>, tenant: Option<&str>, timeout: Duration) -> Result<()> {
    let indexes = access.config.positions_of(index)?;
    wait_for(access, &indexes, tenant, timeout).await?;
    for index in indexes {
        require_every_table(access, index, tenant).await?;
    }
    Ok(())
}

/// The rows of a table that cannot be indexed will not come, however long one waits.
async fn require_every_table(access: &Access, index: usize, tenant: Option<&str>) -> Result<()> {
    if !access.config.indexes[index].table.contains('*') {
        return Ok(());
    }
    let summary = access.summary(index).await?;
    let Some(TableTrouble { problem, left_out: Some(scope), .. }) = summary.trouble() else { return Ok(()) };
    match tenant.is_none_or(|name| scope.contains(&Tenant::named(name))) {
        true => Err(Error::Timeout(format!("the index {:?} leaves a table out: {problem}", access.keys[index].name))),
        false => Ok(()),
    }
}

pub(crate) async fn wait_for(
    access: &Access,
    indexes: &[usize],
    tenant: Option<&str>,
    timeout: Duration,
) -> Result<()> {
    let mut obstacle = String::from("Redis has not answered");
    let waiting = async {
        let started = tokio::time::Instant::now();
        for &index in indexes {
            let mut ticket = None;
            loop {
                match poll(access, index, tenant, &mut ticket).await {
                    Ok(None) => break,
                    Ok(Some(reason)) => obstacle = reason,
                    Err(error) => obstacle = error.to_string(),
                }
                tokio::time::sleep((started.elapsed() / 50).clamp(FIRST_POLL, LAST_POLL)).await;
            }
        }
    };
    let outcome = tokio::time::timeout(timeout, waiting).await;
    outcome.map_err(|_| Error::Timeout(format!("not caught up after {} s: {obstacle}", timeout.as_secs_f32())))
}

/// What is still in the way, if anything.
async fn poll(access: &Access, index: usize, tenant: Option<&str>, ticket: &mut Option<u64>) -> Result<Option<String>> {
    let config = &access.config;
    let keys = &access.keys[index];
    let mine = match *ticket {
        Some(mine) => mine,
        None => {
            let mine = access.retrying(|redis| async move { take_ticket(&redis, keys).await }).await?;
            pages::hurry(&access.redis(), &config.redis.prefix).await;
            mine
        }
    };
    let summary = access.summary(index).await?;
    // A Redis that has lost the ticket will never report it.
    *ticket = Some(mine).filter(|&mine| mine <= summary.tickets);
    let name = &keys.name;
    let problem = summary.problem().map(|problem| format!("the index {name:?} is not being followed: {problem}"));
    let Some((meta, leader)) = summary.meta.zip(summary.leader) else {
        return Ok(problem.or(Some(format!("no worker is following the index {name:?}; start `facetsync run`"))));
    };
    if meta.settings != config.indexes[index].fingerprint() {
        return Ok(Some(format!("the worker has other settings for the index {name:?}; restart it with these")));
    }
    let tenant = tenant.map(|name| meta.schemas.usual.tenant_named(name));
    if meta.built && ticket.is_some() && has_reached(access, keys, &leader, tenant.as_ref(), mine).await? {
        return Ok(None);
    }
    Ok(problem.or(Some(match leader.reconcile {
        Some(_) => format!("the index {name:?} is being reconciled; allow more time"),
        None => format!("the index {name:?} is {:.1} s behind; see `facetsync status`", leader.lag_seconds),
    })))
}

async fn has_reached(
    access: &Access,
    keys: &IndexKeys,
    leader: &LeaderStatus,
    tenant: Option<&Tenant>,
    ticket: u64,
) -> Result<bool> {
    if leader.ticket >= ticket {
        return Ok(true);
    }
    let Some(tenant) = tenant.filter(|_| leader.tenant_ticket >= ticket) else { return Ok(false) };
    if leader.under_repair.as_ref().is_some_and(|scope| scope.contains(tenant)) {
        return Ok(false);
    }
    let stamp = Stamp::of(&access.redis(), &keys.tenant(tenant)).await?;
    Ok(!stamp.is_some_and(|stamp| stamp.is_pending))
}
