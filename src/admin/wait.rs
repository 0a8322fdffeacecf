//! Waits until the index holds everything that MySQL has committed.
//!
//! The waiter draws a ticket in Redis. The leader reads the tickets, then writes a marker in MySQL,
//! and reports a ticket once its stream has passed that marker and the repairs before it are done.

use std::time::Duration;

use crate::error::{Error, Result};
use crate::redis::access::Access;
use crate::redis::index_meta::{Summary, take_ticket};
use crate::redis::pages;

pub const DEFAULT_TIMEOUT_SECONDS: f64 = 30.0;
const FIRST_POLL: Duration = Duration::from_millis(1);
const LAST_POLL: Duration = Duration::from_millis(50);

/// Returns once every index is built under these settings and holds all that was committed before the call.
pub async fn wait(access: &Access, timeout: Duration) -> Result<()> {
    wait_for(access, &access.config.positions_of(None)?, timeout).await
}

pub(crate) async fn wait_for(access: &Access, indexes: &[usize], timeout: Duration) -> Result<()> {
    let mut obstacle = String::from("Redis has not answered");
    let waiting = async {
        let started = tokio::time::Instant::now();
        for &index in indexes {
            let mut ticket = None;
            loop {
                match poll(access, index, &mut ticket).await {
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
async fn poll(access: &Access, index: usize, ticket: &mut Option<u64>) -> Result<Option<String>> {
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
    let Summary { meta, beat, tickets, .. } = access.summary(index).await?;
    // A Redis that has lost the ticket will never report it.
    *ticket = Some(mine).filter(|&mine| mine <= tickets);
    let name = &keys.name;
    Ok(Some(match meta.zip(beat) {
        None => format!("no worker is following the index {name:?}; start `facetsync run`"),
        Some((meta, _)) if meta.settings != config.indexes[index].fingerprint() => {
            format!("the worker has other settings for the index {name:?}; restart it with these")
        }
        Some((meta, beat)) if meta.built && beat.ticket >= mine && ticket.is_some() => return Ok(None),
        Some((_, beat)) if beat.reconcile.is_some() => {
            format!("the index {name:?} is being reconciled; allow more time")
        }
        Some((_, beat)) => format!("the worker is {:.1} s behind; see `facetsync status`", beat.lag_seconds),
    }))
}
