//! Once a second, and at once when somebody waits: writes a marker, and sends a barrier down the stream.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use tokio::sync::mpsc::{self, Sender, UnboundedSender};

use super::index::Index;
use super::relay::Relay;
use crate::coordination::lease::Lease;
use crate::coordination::requests;
use crate::error::Result;
use crate::model::position::Position;
use crate::mysql::db::Db;
use crate::mysql::feed::Barrier;
use crate::redis::connection::Redis;
use crate::redis::index_meta::Summary;

/// The time between two barriers.
pub const HEARTBEAT: Duration = Duration::from_secs(1);
/// Barriers that a replica has not reached: about a day of them.
const MAX_UNSHOWN: usize = 100_000;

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
        let (written, unshown) = mpsc::channel(MAX_UNSHOWN);
        let relay = Relay {
            db: self.db.clone(),
            lease: self.lease.clone(),
            indexes: self.indexes.clone(),
            log_end: self.log_end.take(),
        };
        tokio::select! {
            outcome = self.beat(written, hurry) => outcome,
            outcome = relay.run(unshown, barriers) => outcome,
        }
    }

    async fn beat(&self, written: Sender<Barrier>, hurry: Arc<Notify>) -> Result<()> {
        loop {
            let at = Instant::now();
            let tickets = self.read_tickets().await?;
            accept_requests(&self.db, &self.indexes).await?;
            let marker = self.lease.mark().await?;
            for index in &self.indexes {
                index.state().latest_marker = marker;
            }
            // A later barrier covers all that this one does.
            _ = written.try_send(Barrier { at, marker, position: None, tickets });
            _ = tokio::time::timeout_at((at + HEARTBEAT).into(), hurry.notified()).await;
        }
    }

    async fn read_tickets(&self) -> Result<Vec<u64>> {
        let mut tickets = Vec::new();
        for index in &self.indexes {
            tickets.push(Summary::read(&self.redis, &index.keys).await?.tickets);
        }
        Ok(tickets)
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
