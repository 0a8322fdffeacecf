//! Once a second, and at once when somebody waits: writes a marker, and sends a barrier down the stream.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use tokio::sync::mpsc::UnboundedSender;

use super::index::Index;
use crate::coordination::lease::Lease;
use crate::coordination::requests;
use crate::error::{Error, Result};
use crate::model::position::Position;
use crate::model::repair::Cause;
use crate::mysql::binlog::server;
use crate::mysql::db::Db;
use crate::mysql::feed::Barrier;
use crate::redis::connection::Redis;
use crate::redis::index_meta::Summary;

/// The time between two barriers.
pub const HEARTBEAT: Duration = Duration::from_secs(1);

pub struct Heartbeat {
    pub db: Db,
    pub redis: Redis,
    pub lease: Lease,
    pub indexes: Vec<Arc<Index>>,
    /// Where the binlog was last seen to end; nothing for the outbox.
    pub log_end: Option<Position>,
}

impl Heartbeat {
    pub async fn run(mut self, barriers: UnboundedSender<Barrier>, hurry: Arc<Notify>) -> Result<()> {
        loop {
            let at = Instant::now();
            let tickets = self.read_tickets().await?;
            accept_requests(&self.db, &self.indexes).await?;
            let marker = self.lease.mark().await?;
            for index in &self.indexes {
                index.state().latest_marker = marker;
            }
            self.read_log_end().await?;
            _ = barriers.send(Barrier { at, marker, position: self.log_end.clone(), tickets });
            _ = tokio::time::timeout_at((at + HEARTBEAT).into(), hurry.notified()).await;
        }
    }

    async fn read_tickets(&self) -> Result<Vec<u64>> {
        let mut tickets = Vec::new();
        for index in &self.indexes {
            let ticket = Summary::read(&self.redis, &index.keys).await?.tickets;
            if index.state().barriers.latest_ticket != ticket {
                index.change(|state| state.barriers.latest_ticket = ticket);
            }
            tickets.push(ticket);
        }
        Ok(tickets)
    }

    async fn read_log_end(&mut self) -> Result<()> {
        let Some(earlier) = &mut self.log_end else { return Ok(()) };
        let end = server::end(&self.db).await?;
        if end.server != earlier.server {
            return Err(Error::Interrupted("mysql.url now leads to another server".into()));
        }
        if !end.has_reached(earlier) {
            return Err(Error::Unfollowable { why: "the binlog has been reset", cause: Cause::LostPosition });
        }
        *earlier = end;
        Ok(())
    }
}

/// Schedules the repairs that `reindex` has asked for. One for an index that we lack is left for another worker.
pub async fn accept_requests(db: &Db, indexes: &[Arc<Index>]) -> Result<()> {
    for request in requests::open(db).await? {
        if let Some(index) = indexes.iter().find(|index| index.keys.name == request.index) {
            index.change(|state| state.repairs.accept(request, state.barriers.ticket()));
        }
    }
    Ok(())
}
