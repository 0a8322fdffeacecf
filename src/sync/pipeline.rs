//! The commits that are on their way to Redis, and what follows once they have landed. It lets the
//! writer prepare one round while Redis executes another.

use std::collections::VecDeque;
use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};

use super::{Term, committer, outlived};
use crate::error::Result;
use crate::model::HashMap;
use crate::model::batch::Batch;
use crate::model::diff::Delta;
use crate::model::row::{Id, Row};
use crate::mysql::feed::Progress;
use crate::redis::commit::Commit;
use crate::redis::connection::Redis;
use crate::redis::stamp::Stamp;
use crate::search::Slot;

const ROUNDS_IN_FLIGHT: usize = 2;

/// What a commit does to its tenant's rows.
pub enum Effect {
    None,
    Rows(Vec<Delta>),
    /// The sets may not have been what the copies said, so nothing remembered of them holds.
    Repair,
}

pub struct Sealed {
    pub slot: Slot,
    pub commit: Commit,
    pub effect: Effect,
}

/// What is to happen once all earlier rounds have landed.
pub enum Then {
    Record(Progress),
    Tell(oneshot::Sender<()>),
    /// Until then, these rows are newer than their copies in Redis.
    Forget(usize, Batch),
}

struct InFlight {
    effects: Vec<(Slot, u64, Effect)>,
    then: Vec<Then>,
}

pub struct Pipeline {
    term: Arc<Term>,
    /// As they will be once everything in flight has landed.
    pub stamps: HashMap<Slot, Stamp>,
    in_flight: VecDeque<InFlight>,
    rounds: mpsc::UnboundedSender<Vec<(Slot, Commit)>>,
    landings: mpsc::UnboundedReceiver<()>,
}

/// The pipeline, and the task that executes its rounds.
pub fn new(
    term: Arc<Term>,
    redis: Redis,
    stamps: HashMap<Slot, Stamp>,
) -> (Pipeline, impl Future<Output = Result<()>>) {
    let (rounds, queue) = mpsc::unbounded_channel();
    let (landed, landings) = mpsc::unbounded_channel();
    let pipeline = Pipeline { term: term.clone(), stamps, in_flight: VecDeque::new(), rounds, landings };
    (pipeline, committer::run(term, redis, queue, landed))
}

impl Pipeline {
    /// Starts a commit that changes rows.
    pub fn for_rows(&mut self, slot: &Slot) -> Commit {
        self.begin(slot, Stamp::next)
    }

    /// Starts a commit that changes cached pages only.
    pub fn for_pages(&mut self, slot: &Slot) -> Commit {
        self.begin(slot, |stamp| Stamp { page_edits: stamp.page_edits + 1, ..stamp })
    }

    pub fn begin(&mut self, slot: &Slot, advance: impl FnOnce(Stamp) -> Stamp) -> Commit {
        let stamp = self.stamps.get_mut(slot).expect("a tenant is registered before its first commit");
        let expected = std::mem::replace(stamp, advance(*stamp));
        Commit::new(self.term.indexes[slot.0].keys.tenant(&slot.1).stamp(), expected, *stamp)
    }

    pub async fn submit(&mut self, round: Vec<Sealed>) {
        if round.is_empty() {
            return;
        }
        while self.in_flight.len() >= ROUNDS_IN_FLIGHT {
            self.land().await;
        }
        let split = |Sealed { slot, commit, effect }| {
            ((slot.clone(), commit), (slot.clone(), self.stamps[&slot].version, effect))
        };
        let (commits, effects) = round.into_iter().map(split).unzip();
        self.in_flight.push_back(InFlight { effects, then: Vec::new() });
        _ = self.rounds.send(commits);
    }

    pub fn then(&mut self, then: Then) {
        match (self.in_flight.back_mut(), then) {
            (Some(last), then) => last.then.push(then),
            (None, then) => self.perform(then),
        }
    }

    /// The row as it will be once everything in flight has landed, if any of that touches it.
    pub fn upcoming(&self, (index, tenant): &Slot) -> impl Fn(&Id) -> Option<Option<Arc<Row>>> {
        let batches = self.in_flight.iter().flat_map(|round| &round.then).rev().filter_map(|then| match then {
            Then::Forget(of, batch) if of == index => batch.0.get(tenant),
            _ => None,
        });
        let batches: Vec<_> = batches.collect();
        move |id| batches.iter().find_map(|rows| rows.get(id)).cloned()
    }

    pub fn is_changing(&self, slot: &Slot) -> bool {
        let mut effects = self.in_flight.iter().flat_map(|round| &round.effects);
        effects.any(|(changed, _, effect)| changed == slot && !matches!(effect, Effect::None))
    }

    pub async fn drain(&mut self) {
        while !self.in_flight.is_empty() {
            self.land().await;
        }
    }

    /// Waits for the oldest round. It is safe to cancel.
    pub async fn land(&mut self) {
        let landed = self.landings.recv().await.and_then(|()| self.in_flight.pop_front());
        let Some(InFlight { effects, then }) = landed else { return outlived().await };
        let views = self.term.searcher.views();
        for (slot, version, effect) in effects {
            match effect {
                Effect::None => continue,
                Effect::Repair => views.forget(&slot),
                Effect::Rows(deltas) => {
                    if let Some(view) = views.get(&slot) {
                        view.apply(&deltas);
                        views.weigh(&slot);
                    }
                }
            }
            self.term.ledger.note_version(&slot, version);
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
