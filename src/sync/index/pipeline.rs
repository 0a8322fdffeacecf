//! The commits that are on their way to Redis, and what follows once they have landed. It lets the
//! writer prepare one round while Redis executes another.

use std::collections::VecDeque;
use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};

use super::Index;
use super::backlog::TurnReceipt;
use super::committer::{Committer, FailedEdit, Round};
use crate::error::Result;
use crate::model::batch::Batch;
use crate::model::row::{Id, Row, Tenant};
use crate::model::{HashMap, HashSet};
use crate::page_cache::PageEdits;
use crate::redis::commit::{Commands, Commit};
use crate::redis::stamp::{Stamp, VersionStep};
use crate::sync::{failure_point, wait_for_cancel};

const ROUNDS_IN_FLIGHT: usize = 2;

pub struct Sealed {
    tenant: Tenant,
    commit: Commit,
    /// Nothing if the commit leaves the rows as they are.
    version: Option<u64>,
}

/// What is to happen once all earlier rounds have landed.
pub enum AfterCommit {
    FinishTurn(TurnReceipt),
    Tell(oneshot::Sender<()>),
    /// Until then, these rows are newer than their copies in Redis.
    Forget(Batch),
}

struct InFlight {
    versions: Vec<(Tenant, u64)>,
    after: Vec<AfterCommit>,
}

pub struct Pipeline {
    index: Arc<Index>,
    /// Of the tenants that have been claimed, as they will be once everything in flight has landed.
    pub stamps: HashMap<Tenant, Stamp>,
    /// Redis may hold blocks of these that nobody maintains. Their next commit forgets them all.
    with_stray_blocks: HashSet<Tenant>,
    in_flight: VecDeque<InFlight>,
    rounds: mpsc::UnboundedSender<Round>,
    landings: mpsc::UnboundedReceiver<Vec<FailedEdit>>,
}

impl Pipeline {
    /// The pipeline, and the task that executes its rounds.
    pub fn new(index: Arc<Index>, committer: Committer) -> (Self, impl Future<Output = Result<()>>) {
        let (rounds, queue) = mpsc::unbounded_channel();
        let (landed, landings) = mpsc::unbounded_channel();
        let pipeline = Self {
            index,
            stamps: HashMap::default(),
            with_stray_blocks: HashSet::default(),
            in_flight: VecDeque::new(),
            rounds,
            landings,
        };
        (pipeline, committer.run(queue, landed))
    }

    /// What the tenant's next commit of rows will do to its version.
    pub fn next_step(&self, tenant: &Tenant) -> VersionStep {
        let stamp = self.stamps[tenant];
        VersionStep { before: stamp.version, after: stamp.next().version }
    }

    /// Puts the commands behind a fence. Commits must be submitted in the order in which they were sealed.
    pub fn seal(&mut self, tenant: Tenant, commands: Commands, advance: impl FnOnce(Stamp) -> Stamp) -> Sealed {
        let keys = self.index.keys.tenant(&tenant);
        let mut all_commands = Commands::default();
        if self.with_stray_blocks.remove(&tenant) {
            all_commands.forget_blocks(&keys);
        }
        all_commands.append(commands);

        let stamp = self.stamps.get_mut(&tenant).expect("a tenant is claimed before its first commit");
        let expected = std::mem::replace(stamp, advance(*stamp));
        let commit = Commit::new(keys.stamp(), expected, *stamp, all_commands);
        let version = (stamp.version != expected.version).then_some(stamp.version);
        Sealed { tenant, commit, version }
    }

    /// Commits edits of cached pages alone, and returns the tenants for which that failed. Rows go on all the same.
    pub async fn commit_page_edits(&mut self, edits: PageEdits) -> Vec<Tenant> {
        if edits.is_empty() {
            return Vec::new();
        }
        let count_edit = |stamp: Stamp| Stamp { page_edits: stamp.page_edits + 1, ..stamp };
        let mut round = Vec::new();
        for (tenant, commands) in edits {
            round.push(self.seal(tenant, commands, count_edit));
        }
        self.send(round, Round::PageEdits).await;
        // The next commit must know which stamp to expect.
        let mut failed_edits = Vec::new();
        while !self.in_flight.is_empty() {
            failed_edits = self.land().await;
        }
        for FailedEdit { tenant, has_run } in &failed_edits {
            self.with_stray_blocks.insert(tenant.clone());
            if let Some(stamp) = self.stamps.get_mut(tenant).filter(|_| !has_run) {
                stamp.page_edits -= 1;
            }
        }
        failed_edits.into_iter().map(|failed| failed.tenant).collect()
    }

    pub async fn submit(&mut self, round: Vec<Sealed>) {
        if !round.is_empty() {
            self.send(round, Round::Rows).await;
        }
    }

    async fn send(&mut self, round: Vec<Sealed>, kind: fn(Vec<(Tenant, Commit)>) -> Round) {
        while self.in_flight.len() >= ROUNDS_IN_FLIGHT {
            self.land().await;
        }
        let versions: Vec<_> =
            round.iter().filter_map(|sealed| Some((sealed.tenant.clone(), sealed.version?))).collect();
        if !versions.is_empty() {
            failure_point::reach("before_commit");
        }
        self.in_flight.push_back(InFlight { versions, after: Vec::new() });
        _ = self.rounds.send(kind(round.into_iter().map(|sealed| (sealed.tenant, sealed.commit)).collect()));
    }

    pub fn after_commit(&mut self, step: AfterCommit) {
        match self.in_flight.back_mut() {
            Some(last) => last.after.push(step),
            None => self.perform(step),
        }
    }

    /// The row as it will be once everything in flight has landed, if any of that touches it.
    pub fn upcoming(&self, tenant: &Tenant) -> impl Fn(&Id) -> Option<Option<Arc<Row>>> {
        let batches = self.in_flight.iter().flat_map(|round| &round.after).rev().filter_map(|step| match step {
            AfterCommit::Forget(batch) => batch.0.get(tenant),
            _ => None,
        });
        let batches: Vec<_> = batches.collect();
        move |id| batches.iter().find_map(|rows| rows.get(id)).cloned()
    }

    pub async fn drain(&mut self) {
        while !self.in_flight.is_empty() {
            self.land().await;
        }
    }

    /// Waits for the oldest round. It is safe to cancel.
    pub async fn land(&mut self) -> Vec<FailedEdit> {
        let failed_edits = self.landings.recv().await;
        let Some((failed_edits, landed)) = failed_edits.zip(self.in_flight.pop_front()) else {
            return wait_for_cancel().await;
        };
        for (tenant, version) in landed.versions {
            failure_point::reach("after_commit");
            self.index.tenants().note_version(&tenant, version);
        }
        landed.after.into_iter().for_each(|step| self.perform(step));
        failed_edits
    }

    fn perform(&self, step: AfterCommit) {
        match step {
            AfterCommit::FinishTurn(receipt) => {
                let is_news = self.index.state().finish_turn(receipt);
                if is_news {
                    self.index.news.send_replace(());
                }
            }
            AfterCommit::Tell(waiter) => _ = waiter.send(()),
            AfterCommit::Forget(_) => {}
        }
    }
}
