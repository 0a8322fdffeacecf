//! Tells MySQL how far Redis has got: tenants' versions, then the checkpoint, then what that lets it forget.
//!
//! The order matters. Whatever lets a change be forgotten must not be saved before the means to notice its loss.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, oneshot, watch};

use super::heartbeat::HEARTBEAT;
use super::index::{FeedNumber, Index};
use super::{failure_point, wait_for_cancel};
use crate::coordination::checkpoint::{Checkpoint, save_versions};
use crate::coordination::lease::Lease;
use crate::coordination::requests;
use crate::error::{Error, Result};
use crate::model::position::{GtidSet, Position};
use crate::mysql::db::Db;
use crate::mysql::outbox::Receipt;

/// An idle worker's position moves too, through its own markers and other tables' changes.
const IDLE_SAVE: Duration = Duration::from_secs(10);
const RECEIPT_POLL: Duration = Duration::from_millis(20);
/// Feeds that follow each other this closely are remembered as one.
const GRAIN: Duration = Duration::from_millis(20);

/// What has been achieved once every index has applied a feed, and all before it.
pub struct FeedEnd {
    pub number: FeedNumber,
    pub is_open: bool,
    pub position: Option<Position>,
    /// The fingerprint of each index's table at that position.
    pub schemas: Vec<String>,
    pub receipts: Vec<Receipt>,
}

/// The feeds that the stream has handed over and the checkpoint has not reached, each with when it came.
#[derive(Clone, Default)]
pub struct Frontier {
    feeds: Arc<Mutex<VecDeque<(Instant, FeedEnd)>>>,
    has_receipt: Arc<Notify>,
}

/// Lets a task store a reason for distrust before it erases the evidence.
#[derive(Clone)]
pub struct Saver(mpsc::UnboundedSender<oneshot::Sender<()>>);

pub struct Checkpointer {
    db: Db,
    lease: Lease,
    indexes: Vec<Arc<Index>>,
    frontier: Frontier,
    news: watch::Receiver<()>,
    save_requests: mpsc::UnboundedReceiver<oneshot::Sender<()>>,
    saved: Checkpoint,
    saved_at: Instant,
    /// What is to be saved next.
    checkpoint: Checkpoint,
    is_inside_transaction: bool,
    receipts: Vec<Receipt>,
    fulfilled: Vec<u64>,
}

impl Frontier {
    pub fn push(&self, mut end: FeedEnd) {
        if !end.receipts.is_empty() {
            self.has_receipt.notify_one();
        }
        let mut feeds = self.feeds.lock();
        let mut since = Instant::now();
        if let Some((earlier_since, mut earlier)) = feeds.pop_back_if(|(since, _)| since.elapsed() < GRAIN) {
            since = earlier_since;
            end.receipts.append(&mut earlier.receipts);
        }
        feeds.push_back((since, end));
    }
}

impl Saver {
    /// Returns once the checkpoint has every repair that was scheduled before.
    pub async fn save_now(&self) {
        let (done, saved) = oneshot::channel();
        _ = self.0.send(done);
        if saved.await.is_err() {
            wait_for_cancel().await
        }
    }
}

impl Checkpointer {
    pub fn new(
        db: Db,
        lease: Lease,
        indexes: Vec<Arc<Index>>,
        saved: Checkpoint,
        news: watch::Sender<()>,
    ) -> (Self, Frontier, Saver) {
        let frontier = Frontier::default();
        let (saver, save_requests) = mpsc::unbounded_channel();
        let checkpointer = Self {
            db,
            lease,
            indexes,
            frontier: frontier.clone(),
            news: news.subscribe(),
            save_requests,
            checkpoint: saved.clone(),
            saved,
            saved_at: Instant::now(),
            is_inside_transaction: false,
            receipts: Vec::new(),
            fulfilled: Vec::new(),
        };
        (checkpointer, frontier, Saver(saver))
    }

    pub async fn run(&mut self) -> Error {
        loop {
            let waiter = self.wait().await;
            self.gather();
            if (waiter.is_some() || self.is_due())
                && let Err(error) = self.save().await
            {
                return error;
            }
            if let Some(waiter) = waiter {
                _ = waiter.send(());
            }
        }
    }

    /// Returns whoever has asked for a save.
    async fn wait(&mut self) -> Option<oneshot::Sender<()>> {
        let awaits_receipt = self.frontier.feeds.lock().iter().any(|(_, end)| !end.receipts.is_empty());
        tokio::select! {
            Some(waiter) = self.save_requests.recv() => return Some(waiter),
            _ = self.news.changed() => {}
            () = self.frontier.has_receipt.notified(), if !awaits_receipt => {}
            () = tokio::time::sleep(if awaits_receipt { RECEIPT_POLL } else { HEARTBEAT }) => {}
        }
        None
    }

    fn is_due(&self) -> bool {
        let is_awaited = !self.receipts.is_empty() || !self.fulfilled.is_empty();
        let has_unsaved_versions = self.indexes.iter().any(|index| index.tenants().has_unsaved());
        let patience = if has_unsaved_versions { HEARTBEAT } else { IDLE_SAVE };
        is_awaited || self.checkpoint.indexes != self.saved.indexes || self.saved_at.elapsed() >= patience
    }

    /// Moves the next checkpoint up to the oldest feed that some index is still applying.
    fn gather(&mut self) {
        // While this is held, no feed can be added that the indexes have not been asked about.
        let mut feeds = self.frontier.feeds.lock();
        let mut oldest_unapplied = FeedNumber::MAX;
        for index in &self.indexes {
            let mut state = index.state();
            oldest_unapplied = oldest_unapplied.min(state.backlog.oldest_unapplied());
            self.fulfilled.append(&mut state.repairs.fulfilled);
            state.repairs.write_to(self.checkpoint.indexes.entry(index.keys.name.clone()).or_default());
        }
        while let Some((_, end)) = feeds.pop_front_if(|(_, end)| end.number < oldest_unapplied) {
            self.receipts.extend(end.receipts);
            self.is_inside_transaction = end.is_open;
            // The binlog has no position until its first transaction has ended.
            if end.position.is_some() == self.checkpoint.position.is_some() {
                self.checkpoint.position = end.position;
                for (index, schema) in self.indexes.iter().zip(end.schemas) {
                    self.checkpoint.indexes.entry(index.keys.name.clone()).or_default().schema = schema;
                }
            }
        }
    }

    /// It is safe to cancel.
    pub async fn save(&mut self) -> Result<()> {
        self.gather();
        let mut has_new_versions = false;
        for index in &self.indexes {
            let versions = index.tenants().unsaved();
            has_new_versions |= !versions.is_empty();
            save_versions(&self.db, &index.keys.name, &versions).await?;
            index.tenants().note_saved(&versions);
        }
        if has_new_versions {
            failure_point::reach("after_versions");
        }
        if self.checkpoint != self.saved {
            self.checkpoint.save(&self.lease).await?;
            self.saved = self.checkpoint.clone();
        }
        self.saved_at = Instant::now();
        if has_new_versions {
            failure_point::reach("after_checkpoint");
        }
        for receipt in std::mem::take(&mut self.receipts) {
            receipt.settle(&self.db).await?;
        }
        for request in std::mem::take(&mut self.fulfilled) {
            requests::close(&self.db, request).await?;
        }
        Ok(())
    }

    /// Every whole transaction that Redis may hold something of.
    pub fn read_so_far(&self) -> Option<GtidSet> {
        let feeds = self.frontier.feeds.lock();
        let latest = feeds.back().and_then(|(_, end)| end.position.as_ref());
        latest.or(self.checkpoint.position.as_ref())?.gtids.clone()
    }

    /// Whether Redis holds nothing that lies past the last save.
    pub fn is_at_rest(&self) -> bool {
        self.frontier.feeds.lock().is_empty() && !self.is_inside_transaction
    }
}
