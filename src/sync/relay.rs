//! Passes each barrier on to the stream, with the end of the log, once the server that is read shows its marker.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::{Receiver, UnboundedSender};

use super::index::{Index, Reporter};
use crate::coordination::lease::Lease;
use crate::coordination::replica::{STALLED, STALLED_PROBLEM};
use crate::error::{Error, Result};
use crate::model::position::Position;
use crate::model::repair::Cause;
use crate::mysql::binlog::server;
use crate::mysql::db::Db;
use crate::mysql::feed::Barrier;

const FIRST_POLL: Duration = Duration::from_millis(1);
const LAST_POLL: Duration = Duration::from_millis(50);

pub struct Relay {
    pub db: Db,
    pub lease: Lease,
    pub indexes: Vec<Arc<Index>>,
    /// Where the binlog was last seen to end; nothing for the outbox.
    pub log_end: Option<Position>,
}

impl Relay {
    pub async fn run(mut self, mut written: Receiver<Barrier>, barriers: UnboundedSender<Barrier>) -> Result<()> {
        let mut shown_marker = 0;
        while let Some(barrier) = written.recv().await {
            if barrier.marker > shown_marker {
                shown_marker = self.wait_for(&barrier).await?;
                self.read_log_end().await?;
            }
            _ = barriers.send(Barrier { position: self.log_end.clone(), ..barrier });
        }
        Ok(())
    }

    /// Returns the last marker that the server shows.
    async fn wait_for(&self, barrier: &Barrier) -> Result<u64> {
        let Some(replica) = &self.db.replica else { return Ok(barrier.marker) };
        let mut shown = self.lease.marker_on(replica).await?;
        let mut shown_since = Instant::now();
        while shown < barrier.marker {
            tokio::time::sleep((barrier.at.elapsed() / 10).clamp(FIRST_POLL, LAST_POLL)).await;
            let latest = self.lease.marker_on(replica).await?;
            if latest != shown {
                shown = latest;
                shown_since = Instant::now();
            }
            self.report(shown_since.elapsed() > STALLED);
        }
        Ok(shown)
    }

    fn report(&self, has_stalled: bool) {
        for index in &self.indexes {
            index.state().note_problem(Reporter::Replica, has_stalled.then(|| STALLED_PROBLEM.into()));
        }
    }

    async fn read_log_end(&mut self) -> Result<()> {
        let Some(earlier) = &mut self.log_end else { return Ok(()) };
        let end = server::end(self.db.source()).await?;
        if end.server != earlier.server {
            return Err(Error::Interrupted("MySQL's URL now leads to another server".into()));
        }
        if !end.has_reached(earlier) {
            return Err(Error::Unfollowable { why: "the binlog has been reset", cause: Cause::LostPosition });
        }
        *earlier = end;
        Ok(())
    }
}
