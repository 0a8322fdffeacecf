//! One index's pipeline. Each index has its own tasks and connections, so its trouble stays its own.
//!
//! ```text
//! stream ─► backlog ─► applier ───┐
//! monitor ─► repairs ─► repairer ─┼─► writer ─► committer ─► Redis
//! drift ──────┘    page builder ──┘
//!                        state ─► publisher ─► Redis
//! ```
//!
//! The tasks share an [`Index`]: what is queued, what must be repaired, and how far Redis has got.

mod applier;
mod backlog;
mod barriers;
mod cascades;
mod claims;
mod committer;
mod drift;
mod emptied;
mod feeder;
mod headers;
mod monitor;
mod pages;
mod pipeline;
mod publisher;
mod reconcile;
mod repairs;
mod state;
mod supervisor;
mod tenants;
mod writer;

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, mpsc, oneshot, watch};

pub use self::backlog::FeedNumber;
pub use self::state::IndexState;
pub use self::supervisor::{CONNECTIONS, Started, Supervisor};
pub use self::tenants::Tenants;
use super::wait_for_cancel;
use crate::config::{IndexConfig, MySqlConfig};
use crate::error::{Error, Result};
use crate::model::repair::PendingRepair;
use crate::mysql::db::Db;
use crate::mysql::error::MySqlError;
use crate::mysql::feed::{Barrier, IndexFeed};
use crate::mysql::table::Table;
use crate::redis::keys::IndexKeys;

const ROOM_POLL: Duration = Duration::from_millis(10);
/// A backlog that has made no room for this long gives way to a repair.
const STUCK: Duration = Duration::from_secs(5);

/// A table, or why it cannot be indexed.
pub type LoadedTable = Result<Arc<Table>, String>;

/// A table of another definition. `adopted` is told once the pipeline for the old one has stopped.
pub struct NewTable {
    table: LoadedTable,
    adopted: oneshot::Sender<()>,
}

pub struct Index {
    /// Its place in the configuration.
    pub place: usize,
    pub keys: IndexKeys,
    state: Mutex<IndexState>,
    tenants: Mutex<Tenants>,
    /// Signals that some index's status or checkpoint may have changed.
    news: watch::Sender<()>,
    /// Signals that the backlog may have a turn to give.
    arrivals: Notify,
    new_tables: mpsc::UnboundedSender<NewTable>,
}

impl Index {
    pub fn new(
        place: usize,
        keys: IndexKeys,
        state: IndexState,
        tenants: Tenants,
        news: watch::Sender<()>,
    ) -> (Arc<Self>, mpsc::UnboundedReceiver<NewTable>) {
        let (new_tables, received) = mpsc::unbounded_channel();
        let index = Self {
            place,
            keys,
            state: state.into(),
            tenants: tenants.into(),
            news,
            arrivals: Notify::new(),
            new_tables,
        };
        (Arc::new(index), received)
    }

    /// For reading, and for changes that no task waits for.
    pub fn state(&self) -> MutexGuard<'_, IndexState> {
        self.state.lock()
    }

    pub fn tenants(&self) -> MutexGuard<'_, Tenants> {
        self.tenants.lock()
    }

    pub fn table(&self) -> Option<Arc<Table>> {
        self.state().table.clone()
    }

    /// Changes the state, and wakes every task that watches it.
    pub fn change<T>(&self, change: impl FnOnce(&mut IndexState) -> T) -> T {
        let outcome = change(&mut self.state());
        self.news.send_replace(());
        self.arrivals.notify_one();
        outcome
    }

    /// Waits until `find` finds something in the state.
    async fn until<T>(&self, mut find: impl FnMut(&mut IndexState) -> Option<T>) -> T {
        let mut news = self.news.subscribe();
        loop {
            if let Some(found) = find(&mut self.state()) {
                return found;
            }
            _ = news.changed().await;
        }
    }

    pub fn schedule_repair(&self, repair: PendingRepair) {
        self.change(|state| state.schedule_repair(repair));
    }

    /// Takes this index's part of a feed, and the barrier that the feed has passed.
    pub fn accept(&self, number: FeedNumber, feed: IndexFeed, is_open: bool, barrier: Option<&Barrier>) {
        let mut state = self.state();
        let mut is_news = state.accept(number, feed, is_open);
        if let Some(barrier) = barrier {
            state.pass_barrier(number, barrier, barrier.tickets[self.place]);
            is_news = true;
        }
        let has_work = !state.backlog.is_empty();
        drop(state);
        if is_news {
            self.news.send_replace(());
        }
        if has_work {
            self.arrivals.notify_one();
        }
    }

    /// Waits while the backlog is full of many tenants' changes. An index that is stuck is not waited for.
    pub async fn room(&self) {
        let started = Instant::now();
        while self.state().backlog.is_full() {
            if started.elapsed() > STUCK {
                return self.change(IndexState::shed_backlog);
            }
            tokio::time::sleep(ROOM_POLL).await;
        }
    }

    /// Goes on with the table as it has just been loaded. Returns whether its definition is new, in which case the
    /// backlog has been dropped for a repair.
    pub async fn update_table(&self, table: LoadedTable) -> bool {
        let definition = table.as_ref().ok().map(|table| table.definition());
        if self.table().map(|table| table.definition()) == definition {
            self.change(|state| state.set_table(table));
            return false;
        }
        let (adopted, done) = oneshot::channel();
        _ = self.new_tables.send(NewTable { table, adopted });
        if done.await.is_err() {
            wait_for_cancel().await
        }
        true
    }
}

/// What MySQL refuses is this table's problem. Not reaching MySQL is an error for all.
pub async fn load_table(db: &Db, index: &IndexConfig, mysql: &MySqlConfig) -> Result<LoadedTable> {
    match Table::load(db, index, mysql).await {
        Ok(table) => Ok(Ok(Arc::new(table))),
        Err(
            error @ (Error::Setup(_) | Error::MySql(MySqlError(sqlx::Error::Database(_) | sqlx::Error::RowNotFound))),
        ) => Ok(Err(error.to_string())),
        Err(error) => Err(error),
    }
}
