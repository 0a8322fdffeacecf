//! Refuses an index that another MySQL has built, as when staging is pointed at production's Redis.
//!
//! A database and its replicas share the random `source` in the lease row. So does a clone, which
//! gives itself away by being far behind the index, or by the original's worker carrying on.

use std::time::Duration;

use crate::coordination::lease::LeaseRow;
use crate::error::{Error, Result};
use crate::mysql::db::Db;
use crate::redis::access::Access;
use crate::redis::connection::Redis;
use crate::redis::index_meta::{Origin, Summary};

/// A promoted replica lacks seconds of its primary's history. A restored or cloned database lacks more.
const MAX_LOST_HISTORY: Duration = Duration::from_secs(600);
/// Long enough for a live worker to publish a new marker.
const OBSERVATION: Duration = Duration::from_millis(2500);

/// Both servers' view of who leads. With `adopts`, nothing is refused.
pub async fn survey(access: &Access, db: &Db, redis: &Redis, adopts: bool) -> Result<(Vec<Summary>, LeaseRow)> {
    let (mut summaries, mut row) = read(access, db, redis).await?;
    if adopts {
        return Ok((summaries, row));
    }
    let marker = |summary: &Summary| summary.meta.as_ref().map(|meta| meta.origin.marker);
    let earlier: Vec<_> = summaries.iter().map(marker).collect();
    // A leader's status ends before its lease does, unless that lease is in another database.
    if !row.is_held() && summaries.iter().any(|summary| summary.leader.is_some()) {
        tokio::time::sleep(OBSERVATION).await;
        (summaries, row) = read(access, db, redis).await?;
    }
    for ((summary, earlier), index) in summaries.iter().zip(earlier).zip(&access.config.indexes) {
        let Some(Origin { source, marker }) = summary.meta.as_ref().map(|meta| &meta.origin) else { continue };
        let ahead = Duration::from_micros(marker.saturating_sub(row.marker));
        if *source != row.source || ahead > MAX_LOST_HISTORY || !ahead.is_zero() && earlier < Some(*marker) {
            return Err(Error::Setup(format!(
                "the index {:?} in this Redis was built from another MySQL; give this one its own redis.prefix, \
                 or run `facetsync reindex --adopt` to replace that index",
                index.name
            )));
        }
    }
    Ok((summaries, row))
}

/// Redis first: its marker then cannot be ahead of that of its own MySQL.
async fn read(access: &Access, db: &Db, redis: &Redis) -> Result<(Vec<Summary>, LeaseRow)> {
    let mut summaries = Vec::new();
    for keys in &access.keys {
        summaries.push(Summary::read(redis, keys).await?);
    }
    Ok((summaries, LeaseRow::read(db).await?))
}
