//! The commits that are on their way to Redis, and what follows once they have landed. It lets the
//! writer prepare one round while Redis executes another.

use std::collections::VecDeque;
use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};

use super::{Term, committer, outlived};
use crate::error::Result;
use crate::model::HashMap;
use crate::model::batch::Batch;
use crate::model::row::{Id, Row, TenantRef};
use crate::mysql::feed::Progress;
use crate::page_cache::PageEdits;
use crate::redis::commit::{Commands, Commit};
use crate::redis::connection::Redis;
use crate::redis::stamp::{Stamp, VersionStep};

const ROUNDS_IN_FLIGHT: usize = 2;

pub struct Sealed {
    tenant: TenantRef,
    commit: Commit,
    /// Nothing if the commit leaves the rows as they are.
    version: Option<u64>,
}

/// What is to happen once all earlier rounds have landed.
pub enum Then {
    Record(Progress),
    Tell(oneshot::Sender<()>),
    /// Until then, these rows are newer than their copies in Redis.
    Forget(usize, Batch),
}

struct InFlight {
    versions: Vec<(TenantRef, u64)>,
    then: Vec<Then>,
}

pub struct Pipeline {
    term: Arc<Term>,
    /// As they will be once everything in flight has landed.
    pub stamps: HashMap<TenantRef, Stamp>,
    in_flight: VecDeque<InFlight>,
    rounds: mpsc::UnboundedSender<Vec<(TenantRef, Commit)>>,
    landings: mpsc::UnboundedReceiver<()>,
}

/// The pipeline, and the task that executes its rounds.
pub fn new(
    term: Arc<Term>,
    redis: Redis,
    stamps: HashMap<TenantRef, Stamp>,
) -> (Pipeline, impl Future<Output = Result<()>>) {
    let (rounds, queue) = mpsc::unbounded_channel();
    let (landed, landings) = mpsc::unbounded_channel();
    let pipeline = Pipeline { term: term.clone(), stamps, in_flight: VecDeque::new(), rounds, landings };
    (pipeline, committer::run(term, redis, queue, landed))
}

impl Pipeline {
    /// What the tenant's next commit of rows will do to its version.
    pub fn next_step(&self, tenant: &TenantRef) -> VersionStep {
        let stamp = self.stamps[tenant];
        VersionStep { before: stamp.version, after: stamp.next().version }
    }

    /// Puts the commands behind a fence. Commits must be submitted in the order in which they were sealed.
    pub fn seal(&mut self, tenant: TenantRef, commands: Commands, advance: impl FnOnce(Stamp) -> Stamp) -> Sealed {
        let stamp = self.stamps.get_mut(&tenant).expect("a tenant is registered before its first commit");
        let expected = std::mem::replace(stamp, advance(*stamp));
        let commit = Commit::new(self.term.access.tenant_keys(&tenant).stamp(), expected, *stamp, commands);
        let version = (stamp.version != expected.version).then_some(stamp.version);
        Sealed { tenant, commit, version }
    }

    pub async fn submit_page_edits(&mut self, edits: PageEdits) {
        let count_edit = |stamp: Stamp| Stamp { page_edits: stamp.page_edits + 1, ..stamp };
        let mut round = Vec::new();
        for (tenant, commands) in edits {
            round.push(self.seal(tenant, commands, count_edit));
        }
        self.submit(round).await;
    }

    pub async fn submit(&mut self, round: Vec<Sealed>) {
        if round.is_empty() {
            return;
        }
        while self.in_flight.len() >= ROUNDS_IN_FLIGHT {
            self.land().await;
        }
        let versions = round.iter().filter_map(|sealed| Some((sealed.tenant.clone(), sealed.version?))).collect();
        self.in_flight.push_back(InFlight { versions, then: Vec::new() });
        let commits = round.into_iter().map(|sealed| (sealed.tenant, sealed.commit)).collect();
        _ = self.rounds.send(commits);
    }

    pub fn then(&mut self, then: Then) {
        match (self.in_flight.back_mut(), then) {
            (Some(last), then) => last.then.push(then),
            (None, then) => self.perform(then),
        }
    }

    /// The row as it will be once everything in flight has landed, if any of that touches it.
    pub fn upcoming(&self, TenantRef { index, tenant }: &TenantRef) -> impl Fn(&Id) -> Option<Option<Arc<Row>>> {
        let batches = self.in_flight.iter().flat_map(|round| &round.then).rev().filter_map(|then| match then {
            Then::Forget(of, batch) if of == index => batch.0.get(tenant),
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
    pub async fn land(&mut self) {
        let landed = self.landings.recv().await.and_then(|()| self.in_flight.pop_front());
        let Some(InFlight { versions, then }) = landed else { return outlived().await };
        for (tenant, version) in versions {
            self.term.ledger.note_version(&tenant, version);
        }
        then.into_iter().for_each(|then| self.perform(then));
    }

    fn perform(&self, then: Then) {
        match then {
            Then::Record(progress) => self.term.ledger.note_progress(progress),
            Then::Tell(waiter) => _ = waiter.send(()),
            Then::Forget(..) => {}
        }
    }
}
