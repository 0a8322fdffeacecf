//! Tells how far a replica has come, by the leader's own writes to the lease row.
//!
//! Those are written on the primary. A replica commits in the order of its log, so once it shows one, it shows all that
//! came before.

use std::time::{Duration, Instant};

use super::lease::Lease;
use crate::error::{Error, Result};
use crate::mysql::db::{Db, TextRow, binary};

/// The lease is renewed every 1.5 s, so a replica that shows no change for this long has stopped, or has just begun to lag.
pub const STALLED: Duration = Duration::from_secs(5);
pub const STALLED_PROBLEM: &str =
    "the replica has applied nothing for 5 s; see SHOW REPLICA STATUS on it, and check mysql.replica_url";
const POLL: Duration = Duration::from_millis(2);
/// While somebody waits, writes follow each other this closely. On a lagging replica they shorten the later waits.
const WRITE_PAUSE: Duration = Duration::from_millis(25);

impl Lease {
    /// The last marker that the replica shows.
    pub async fn marker_on(&self, replica: &Db) -> Result<u64> {
        Ok(self.read_on(replica, "marker", "").await?.map_or(0, |row| row.number(1)))
    }

    /// Returns once `SELECT` on the replica sees all that the replica had logged before the call.
    ///
    /// That takes the next write to arrive there, which is no later for a replica that lags.
    pub(super) async fn wait_for_next_write(&self, replica: &Db) -> Result<()> {
        let writes = |row: Option<TextRow>| row.map(|row| row.text(1));
        let read = |lock| self.read_on(replica, "CONCAT_WS(' ', marker, expires_at)", lock);
        // The lock waits for a write that has been logged and is not visible yet.
        let logged = writes(read("LOCK IN SHARE MODE").await?);
        let started = Instant::now();
        let mut next_write = started;
        while started.elapsed() < STALLED {
            if Instant::now() >= next_write {
                self.renew().await?;
                next_write = Instant::now() + WRITE_PAUSE.max(started.elapsed() / 4);
            }
            if writes(read("").await?) != logged {
                return Ok(());
            }
            tokio::time::sleep(POLL.max(started.elapsed() / 20)).await;
        }
        Err(Error::Timeout(STALLED_PROBLEM.into()))
    }

    /// The row's source, and then `column`. Nothing until the replica has the row.
    async fn read_on(&self, replica: &Db, column: &str, lock: &str) -> Result<Option<TextRow>> {
        let sql =
            format!("SELECT source, {column} FROM facetsync_leases WHERE prefix = {} {lock}", binary(&replica.prefix));
        match replica.select(sql).await?.pop() {
            Some(row) if row.text(0) != self.source => Err(foreign()),
            row => Ok(row),
        }
    }
}

fn foreign() -> Error {
    Error::Setup("mysql.replica_url leads to a server that is no replica of mysql.url".into())
}
