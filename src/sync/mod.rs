//! One term as the leader, from taking the lease to the first error.
//!
//! ```text
//! follow ────┐                              ┌─► Redis
//! reconcile ─┼─► writer ─► pipeline ─► committer
//! pages ─────┘      └────► ledger ─► checkpoint in MySQL, heartbeat in Redis
//! ```
//!
//! There is one way to recover from anything: the term ends, and the next one starts from the
//! checkpoint as if after a crash. So no task here retries, and recovery is tested by every start.

mod committer;
pub(crate) mod compare;
mod drift;
mod follow;
mod ledger;
mod pipeline;
mod pulse;
mod reconcile;
mod report;
pub(super) mod start;
mod watch;
mod writer;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use tokio::sync::{Mutex, Notify, mpsc, oneshot};
use tokio::task::JoinSet;

use self::ledger::Ledger;
use self::pipeline::Then;
use self::start::{Handover, Start};
use self::writer::{Work, Writer};
use crate::coordination::lease::Lease;
use crate::error::{Error, Result};
use crate::mysql::db::Db;
use crate::mysql::table::Table;
use crate::page_cache::Message;
use crate::redis::access::Access;
use crate::redis::connection::Redis;
use crate::redis::index_meta::{IndexMeta, Meta};
use crate::redis::keys::IndexKeys;

const FAREWELL: Duration = Duration::from_secs(3);

/// What the tasks of a term share.
struct Term {
    access: Arc<Access>,
    holder: String,
    db: Db,
    lease: Lease,
    /// For reads. Commits have a connection of their own, so that reads do not queue behind them.
    redis: Redis,
    indexes: Vec<Index>,
    ledger: Ledger,
    work: mpsc::Sender<Work>,
    turn: Mutex<Turn>,
    hurry: Arc<Notify>,
    /// How many indexes may hold changes that MySQL has lost, and have not been compared since.
    doubted: AtomicUsize,
}

struct Index {
    table: Arc<Table>,
    keys: IndexKeys,
    home: Mutex<IndexMeta>,
    meta: Meta,
}

/// Held from reading rows until the writer has them, so that no older state of a row overtakes a newer one.
#[derive(Default)]
struct Turn {
    /// Whether `SELECT` is known to see everything that the writer has been given.
    is_marked: bool,
}

impl Term {
    async fn send(&self, work: Work) {
        if self.work.send(work).await.is_err() {
            outlived().await
        }
    }

    /// Waits until Redis holds everything sent so far.
    async fn flush(&self) {
        let (done, flushed) = oneshot::channel();
        self.send(Work::Then(Then::Tell(done))).await;
        if flushed.await.is_err() {
            outlived().await
        }
    }

    async fn mark(&self, turn: &mut Turn) -> Result<()> {
        if !turn.is_marked {
            self.lease.mark().await?;
            turn.is_marked = true;
        }
        Ok(())
    }
}

/// Leads until `until` is ready, or until an error. Either way `handover` is brought up to date.
pub(super) async fn lead(
    start: Start,
    pages: mpsc::Receiver<Message>,
    hurry: Arc<Notify>,
    handover: &mut Handover,
    until: impl Future<Output = ()>,
) -> Result<()> {
    let (work, work_queue) = mpsc::channel(2);
    let (barriers, barrier_queue) = mpsc::unbounded_channel();
    let Start { access, holder, db, lease, redis, indexes, ledger, stamps, unproven, stream, triggers, doubts } = start;
    let commits = access.another().await?;
    let turn = Mutex::default();
    let doubted = AtomicUsize::new(if doubts { indexes.len() } else { 0 });
    let term = Arc::new(Term { access, holder, db, lease, redis, indexes, ledger, work, turn, hurry, doubted });

    let mut tasks = JoinSet::new();
    let (pipeline, committer) = pipeline::new(term.clone(), commits, stamps);
    tasks.spawn(committer);
    tasks.spawn(Writer::new(term.clone(), pipeline, unproven).run(work_queue, pages));
    tasks.spawn(pulse::run(term.clone(), stream.clone().map(|(server, _)| server), triggers, barriers));
    tasks.spawn(follow::run(term.clone(), stream, barrier_queue));
    tasks.spawn(report::publish(term.clone()));
    tasks.spawn(report::save_continually(term.clone()));
    for index in 0..term.indexes.len() {
        tasks.spawn(reconcile::run(term.clone(), index));
        tasks.spawn(drift::run(term.clone(), index, doubts));
    }
    metrics::gauge!("facetsync_leader").set(1);

    let outcome = tokio::select! {
        Some(first) = tasks.join_next() => first.map_err(Error::from).flatten(),
        () = until => Ok(()),
    };
    tasks.shutdown().await;
    metrics::gauge!("facetsync_leader").set(0);
    handover.remember(&term);
    if outcome.is_ok() {
        farewell(&term).await;
    } else if (0..term.indexes.len()).any(|index| term.ledger.owes(index)) {
        // A torn commit leaves no sign that the next leader could find.
        _ = tokio::time::timeout(FAREWELL, report::save(&term, None)).await;
    }
    outcome
}

/// Spares the next leader some waiting and replaying. It can do without.
async fn farewell(term: &Term) {
    let steps = async {
        report::save(term, None).await?;
        for index in &term.indexes {
            // A cancelled task may have left a commit unanswered, so the stamp is read anew.
            IndexMeta::claim(&term.redis, &index.keys, term.lease.epoch).await?.withdraw().await?;
        }
        term.lease.release(term.ledger.is_at_rest()).await
    };
    if let Ok(Err(error)) = tokio::time::timeout(FAREWELL, steps).await {
        tracing::warn!(%error, "stopping without a last checkpoint");
    }
}

/// For a task whose partner has failed: it waits to be cancelled, so that the real cause is what ends the term.
async fn outlived<T>() -> T {
    std::future::pending().await
}
