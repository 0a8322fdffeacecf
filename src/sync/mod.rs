//! The leader: one leadership, from taking the lease to the first error that concerns every index.
//!
//! ```text
//! lease
//! heartbeat ─► stream ─┬─► index ─► Redis
//!                      ├─► index ─► Redis
//!                      └─► checkpointer ─► MySQL
//! ```
//!
//! An [`index`] deals with trouble in its own table by itself. Any other error ends the leadership, and the next one
//! starts from the checkpoint as if after a crash. So recovery is tested by every start.

mod checkpointer;
pub(crate) mod compare;
mod failure_point;
mod heartbeat;
mod index;
mod recovery;
mod relay;
mod reload;
mod servers;
mod start;
mod stream;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, mpsc};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use self::checkpointer::Checkpointer;
use self::heartbeat::Heartbeat;
use self::index::{Index, Supervisor};
pub use self::recovery::Handover;
pub use self::start::Election;
use self::start::Start;
use self::stream::Stream;
use crate::error::{Error, Result};
use crate::model::repair::PendingRepair;
use crate::page_cache::Message;
use crate::redis::index_meta::IndexMeta;

/// For the last checkpoint, which the next leader can do without.
const STEP_DOWN: Duration = Duration::from_secs(3);

/// What the leader hears from readers.
pub struct Requests {
    /// For each index, the cached pages that are being built.
    pub pages: Vec<mpsc::Receiver<Message>>,
    /// Somebody has begun to wait.
    pub hurry: Arc<Notify>,
}

/// Leads until `until` is ready, or until an error. Either way `handover` is brought up to date.
pub async fn lead(
    election: Election,
    requests: Requests,
    handover: &mut Handover,
    until: impl Future<Output = ()>,
) -> Result<()> {
    let keeping = AbortOnDropHandle::new(tokio::spawn(election.lease.clone().keep()));
    let mut ending = Box::pin(async {
        tokio::select! {
            lost = keeping => Err(lost?),
            () = until => Ok(()),
        }
    });
    let start = tokio::select! {
        start = election.start(handover) => start?,
        ended = &mut ending => return ended,
    };
    let mut leadership = Leadership::begin(election, start, requests, handover.last_error.clone());

    metrics::gauge!("facetsync_leader").set(1);
    let outcome = tokio::select! {
        Some(first) = leadership.tasks.join_next() => first.map_err(Error::from).flatten(),
        error = leadership.checkpointer.run() => Err(error),
        ended = &mut ending => ended,
    };
    drop(ending);
    leadership.tasks.shutdown().await;
    metrics::gauge!("facetsync_leader").set(0);
    *handover = leadership.end(&outcome).await;
    outcome
}

struct Leadership {
    election: Election,
    indexes: Vec<Arc<Index>>,
    tasks: JoinSet<Result<()>>,
    checkpointer: Checkpointer,
}

impl Leadership {
    fn begin(election: Election, start: Start, requests: Requests, last_error: Option<String>) -> Self {
        let Election { access, holder, db, redis, lease, .. } = &election;
        let indexes: Vec<_> = start.indexes.iter().map(|started| started.index.clone()).collect();
        let (barriers, barrier_queue) = mpsc::unbounded_channel();
        let (checkpointer, frontier, saver) =
            Checkpointer::new(db.clone(), lease.clone(), indexes.clone(), start.checkpoint.clone(), start.news);
        let mut tasks = JoinSet::new();

        for (started, pages) in start.indexes.into_iter().zip(requests.pages) {
            let supervisor = Supervisor {
                access: access.clone(),
                holder: holder.clone(),
                db: db.with_own_pool(index::CONNECTIONS),
                lease: lease.clone(),
                saver: saver.clone(),
                last_error: last_error.clone(),
            };
            tasks.spawn(supervisor.run(started, pages));
        }
        let heartbeat = Heartbeat {
            db: db.clone(),
            redis: redis.clone(),
            lease: lease.clone(),
            indexes: indexes.clone(),
            log_end: start.log_end.clone(),
        };
        tasks.spawn(heartbeat.run(barriers, requests.hurry));
        let stream = Stream { db: db.clone(), lease: lease.clone(), indexes: indexes.clone(), frontier };
        tasks.spawn(stream.run(start.checkpoint, start.log_end, barrier_queue));
        tasks.spawn(servers::watch(access.clone(), db.clone(), redis.clone(), indexes.clone()));
        Self { election, indexes, tasks, checkpointer }
    }

    /// Call it once the tasks have ended.
    async fn end(mut self, outcome: &Result<()>) -> Handover {
        if let Err(Error::Unfollowable { cause, .. }) = outcome {
            for index in &self.indexes {
                index.schedule_repair(PendingRepair::of_index(*cause));
            }
        }
        let repair_of = |index: &Arc<Index>| Some((index.keys.name.clone(), index.state().repairs.pending()?));
        let handover = Handover {
            repairs: self.indexes.iter().filter_map(repair_of).collect(),
            read: self.checkpointer.read_so_far().map(|gtids| (self.election.lease.epoch, gtids)),
            last_error: None,
        };
        let last_steps = async {
            match outcome {
                Ok(()) => self.step_down().await,
                // A torn commit, for one, leaves no sign that another worker could find.
                Err(_) if !handover.repairs.is_empty() => self.checkpointer.save().await,
                Err(_) => Ok(()),
            }
        };
        if let Ok(Err(error)) = tokio::time::timeout(STEP_DOWN, last_steps).await {
            tracing::warn!(%error, "stopping without a last checkpoint");
        }
        handover
    }

    /// Spares the next leader some waiting and replaying.
    async fn step_down(&mut self) -> Result<()> {
        let Election { redis, lease, .. } = &self.election;
        self.checkpointer.save().await?;
        for index in &self.indexes {
            // A cancelled task may have left a commit unanswered, so the stamp is read anew.
            IndexMeta::claim(redis, &index.keys, lease.epoch).await?.withdraw().await?;
        }
        lease.release(self.checkpointer.is_at_rest()).await
    }
}

/// For a task whose partner has failed: it waits to be cancelled, so that the real cause is the one reported.
async fn wait_for_cancel<T>() -> T {
    std::future::pending().await
}
