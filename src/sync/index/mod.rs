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
mod doubts;
mod drift;
mod emptied;
mod feeder;
mod forget;
mod headers;
mod holders;
mod monitor;
mod pages;
mod pipeline;
mod publisher;
mod reconcile;
mod repairs;
mod sample;
mod state;
mod supervisor;
mod tenants;
mod writer;

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, mpsc, oneshot, watch};

pub use self::backlog::FeedNumber;
pub use self::state::{IndexState, Reporter};
pub use self::supervisor::{CONNECTIONS, Started, Supervisor};
pub use self::tenants::{Round, Tenants};
use super::wait_for_cancel;
use crate::error::Result;
use crate::model::repair::PendingRepair;
use crate::model::row::Tenant;
use crate::mysql::db::Db;
use crate::mysql::error::is_refusal;
use crate::mysql::feed::{Barrier, IndexFeed};
use crate::mysql::settings::TableSettings;
use crate::mysql::table_set::TableSet;
use crate::redis::keys::IndexKeys;

const ROOM_POLL: Duration = Duration::from_millis(10);
/// A backlog that has made no room for this long gives way to a repair.
const STUCK: Duration = Duration::from_secs(5);

/// An index's tables, or why it has none.
pub type LoadedTables = Result<Arc<TableSet>, String>;

/// Tables that need a new pipeline. `adopted` is told once the old one has stopped.
pub struct NewTables {
    tables: LoadedTables,
    adopted: oneshot::Sender<()>,
}

pub struct Index {
    /// Its place in the configuration.
    pub place: usize,
    pub keys: IndexKeys,
    pub settings: Arc<TableSettings>,
    state: Mutex<IndexState>,
    tenants: Mutex<Tenants>,
    /// Signals that some index's status or checkpoint may have changed.
    news: watch::Sender<()>,
    /// Signals that the backlog may have a turn to give.
    arrivals: Notify,
    new_tables: mpsc::UnboundedSender<NewTables>,
}

impl Index {
    pub fn new(
        place: usize,
        keys: IndexKeys,
        settings: Arc<TableSettings>,
        state: IndexState,
        tenants: Tenants,
        news: watch::Sender<()>,
    ) -> (Arc<Self>, mpsc::UnboundedReceiver<NewTables>) {
        let (new_tables, received) = mpsc::unbounded_channel();
        let index = Self {
            place,
            keys,
            settings,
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

    /// As [`Tenants::next`], without keeping the lock.
    pub fn next_tenants(&self, round: &mut Round, count: usize) -> Option<Vec<Tenant>> {
        self.tenants().next(round, count)
    }

    pub fn tables(&self) -> Option<Arc<TableSet>> {
        self.state().tables.clone()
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

    /// Goes on with the tables as they have just been loaded. Returns whether the pipeline has had to start over, in
    /// which case the backlog has been dropped for a repair.
    pub async fn update_tables(&self, tables: LoadedTables) -> bool {
        let can_go_on = match (self.tables(), &tables) {
            (Some(earlier), Ok(later)) => earlier.is_continued_by(later),
            (earlier, later) => earlier.is_none() && later.is_err(),
        };
        if can_go_on {
            self.change(|state| state.set_tables(tables));
            return false;
        }
        let (adopted, done) = oneshot::channel();
        _ = self.new_tables.send(NewTables { tables, adopted });
        if done.await.is_err() {
            wait_for_cancel().await
        }
        true
    }
}

/// What MySQL refuses is this index's problem. Not reaching MySQL is an error for all.
pub async fn load_tables(db: &Db, settings: &Arc<TableSettings>) -> Result<LoadedTables> {
    match TableSet::load(db, settings).await {
        Ok(set) => Ok(Ok(Arc::new(set))),
        Err(error) if is_refusal(&error) => Ok(Err(error.to_string())),
        Err(error) => Err(error),
    }
}
