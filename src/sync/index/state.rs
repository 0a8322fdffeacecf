//! All that an index's tasks know together, and the status that follows from it. It does no I/O.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::LoadedTables;
use super::backlog::{Backlog, FeedNumber, Moment, TurnReceipt};
use super::barriers::Barriers;
use super::doubts::Doubts;
use super::repairs::Repairs;
use crate::coordination::checkpoint::IndexCheckpoint;
use crate::model::change::Changes;
use crate::model::position::Position;
use crate::model::repair::{Cause, PendingRepair, TableTrouble};
use crate::model::row::Tenant;
use crate::mysql::feed::{Barrier, IndexFeed};
use crate::mysql::table_set::TableSet;
use crate::query::State;
use crate::redis::index_meta::{LeaderStatus, STATUS_SECONDS};

/// A `live` reply is never over 10 s old. A status holds for some seconds, and takes a moment to reach its readers.
const MAX_LAG: Duration = Duration::from_secs(10 - STATUS_SECONDS - 1);

/// Who has met a problem. The first one's is reported.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reporter {
    Replica,
    Table,
    Repairer,
}

pub struct IndexState {
    /// Nothing while the only one is missing.
    pub tables: Option<Arc<TableSet>>,
    pub doubts: Doubts,
    pub trouble: Option<TableTrouble>,
    pub backlog: Backlog,
    pub repairs: Repairs,
    pub barriers: Barriers,
    pub latest_marker: u64,
    pub cached_pages: usize,
    /// Changes that Redis may hold already are being applied again, so rows can show states of any age.
    pub is_replaying: bool,
    /// Where the binlog ended at the last barrier that the stream has passed.
    position: Option<Position>,
    problems: BTreeMap<Reporter, String>,
}

/// The state of a tenant, by whether it has changes pending.
#[derive(Clone, Copy, PartialEq)]
pub struct TenantStates {
    pub current: State,
    pub pending: State,
}

impl IndexState {
    /// Redis holds all before `applied_marker`, which was written `lag` ago.
    pub fn new(plan: &IndexCheckpoint, latest_marker: u64, applied_marker: u64, lag: Duration) -> Self {
        Self {
            tables: None,
            doubts: Doubts::default(),
            trouble: None,
            backlog: Backlog::default(),
            repairs: Repairs::new(plan),
            barriers: Barriers::new(applied_marker, lag),
            latest_marker,
            cached_pages: 0,
            is_replaying: false,
            position: None,
            problems: BTreeMap::new(),
        }
    }

    pub fn set_tables(&mut self, loaded: LoadedTables) {
        let pattern = loaded.as_ref().ok().filter(|set| set.settings.is_pattern());
        let trouble = pattern.and_then(|set| set.trouble());
        if let Some(TableTrouble { problem, .. }) = trouble.as_ref().filter(|_| trouble != self.trouble) {
            tracing::error!(problem, "one of an index's tables cannot be followed");
        }
        let problem = match &loaded {
            Ok(set) => set.problems().next().filter(|_| pattern.is_none()),
            Err(problem) => Some(problem.clone()),
        };
        self.note_problem(Reporter::Table, problem);
        self.trouble = trouble;
        self.tables = loaded.ok();
    }

    /// Starts over with tables of another definition. The pipeline must have stopped.
    pub fn replace_tables(&mut self, loaded: LoadedTables) {
        let old = self.tables.as_ref().and_then(|set| set.only_table());
        let new = loaded.as_ref().ok().and_then(|set| set.only_table());
        let has_other_triggers = old.zip(new).is_some_and(|(old, new)| old.triggers != new.triggers);
        self.repairs.interrupt();
        self.schedule_repair(PendingRepair::of_index(if has_other_triggers { Cause::Triggers } else { Cause::Schema }));
        self.backlog = Backlog::default();
        self.problems.clear();
        self.set_tables(loaded);
        self.advance_barriers();
    }

    pub fn note_problem(&mut self, reporter: Reporter, problem: Option<String>) {
        let Some(problem) = problem else {
            self.problems.remove(&reporter);
            return;
        };
        if self.problems.get(&reporter) != Some(&problem) {
            tracing::error!(problem, "an index cannot be followed");
        }
        self.problems.insert(reporter, problem);
    }

    pub fn has_problem(&self) -> bool {
        !self.problems.is_empty()
    }

    pub fn schedule_repair(&mut self, repair: PendingRepair) {
        self.repairs.schedule(repair, self.barriers.ticket());
    }

    /// Returns whether the repairer has new work.
    pub fn accept(&mut self, number: FeedNumber, feed: IndexFeed, is_open: bool) -> bool {
        self.doubts.note_feed(number, !feed.cascades.is_empty());
        if self.tables.is_none() {
            return false;
        }
        let has_repair = feed.repair.is_some();
        // The repairer drops emptied tenants too, and none may be held for the length of a repair.
        let may_hold = !self.repairs.is_running();
        let overflowed = self.backlog.push(number, feed.changes, may_hold);
        self.backlog.push_cascades(number, feed.cascades);
        if let Some(repair) = feed.repair {
            self.backlog.distrust_queued();
            self.schedule_repair(repair);
        }
        self.backlog.open_feed = is_open.then_some(number);
        let has_overflowed = !overflowed.is_empty();
        self.repair_instead(overflowed);
        has_repair || has_overflowed || self.backlog.has_suspects()
    }

    /// Queues rows that turned up while a feed was being applied.
    pub fn requeue(&mut self, feed: FeedNumber, changes: Changes) {
        let may_hold = false;
        let overflowed = self.backlog.push(feed, changes, may_hold);
        self.repair_instead(overflowed);
    }

    /// MySQL was seen to have no row of these tenants after `asked_at`.
    pub fn begin_emptying(&mut self, tenants: &[Tenant], asked_at: Moment) {
        self.repairs.begin_emptying(tenants, self.barriers.ticket());
        tenants.iter().for_each(|tenant| self.backlog.discard(tenant, asked_at));
        self.advance_barriers();
    }

    pub fn finish_emptying(&mut self, tenant: &Tenant) {
        self.repairs.finish_emptying(tenant);
        self.backlog.release(tenant);
    }

    /// Gives up on these tenants' queues.
    fn repair_instead(&mut self, tenants: Vec<Tenant>) {
        if tenants.is_empty() {
            return;
        }
        self.schedule_repair(PendingRepair::of_tenants(tenants.iter().cloned(), Cause::Overflow));
        for tenant in tenants {
            self.backlog.abandon(tenant);
        }
    }

    pub fn shed_backlog(&mut self) {
        self.repair_instead(self.backlog.tenants().cloned().collect());
    }

    pub fn pass_barrier(&mut self, feed: FeedNumber, barrier: &Barrier, ticket: u64) {
        self.position.clone_from(&barrier.position);
        self.backlog.has_passed_barrier = true;
        self.barriers.push(feed, barrier, ticket);
        self.advance_barriers();
    }

    /// Redis holds the turn's changes. Returns whether the status has changed.
    pub fn finish_turn(&mut self, receipt: TurnReceipt) -> bool {
        self.backlog.finish(receipt);
        self.advance_barriers()
    }

    pub fn finish_repair(&mut self) {
        self.repairs.finish();
        let remaining = self.repairs.pending();
        self.backlog.note_repaired(|tenant| !remaining.as_ref().is_some_and(|repair| repair.scope.contains(tenant)));
    }

    fn advance_barriers(&mut self) -> bool {
        let has_advanced = self.barriers.advance(self.backlog.oldest_unserved(), self.backlog.oldest_unapplied());
        self.is_replaying &= !has_advanced;
        has_advanced
    }

    /// For those who read the public keys directly, and so cannot know whether a worker is running.
    pub fn public_state(&self) -> State {
        match self.repairs.built && !self.repairs.lacks_tenants {
            true => self.state_if_current(),
            false => State::Incomplete,
        }
    }

    fn state_if_current(&self) -> State {
        if self.repairs.progress().is_some() { State::Rebuilding } else { State::Live }
    }

    pub fn tenant_states(&self) -> TenantStates {
        let state = |age| {
            if age > MAX_LAG || self.is_replaying || self.has_problem() {
                State::Stale
            } else {
                self.state_if_current()
            }
        };
        TenantStates { current: state(self.barriers.served.age()), pending: state(self.barriers.applied.age()) }
    }

    pub fn status(&self, leader: &str) -> LeaderStatus {
        let states = self.tenant_states();
        let estimated_rows = self.tables.as_ref().map_or(0, |set| set.estimated_rows);
        let mut progress = self.repairs.progress();
        if let Some(progress) = &mut progress {
            progress.estimated_rows = estimated_rows;
        }
        LeaderStatus {
            state: states.current,
            pending_state: Some(states.pending).filter(|&state| state != states.current),
            leader: leader.into(),
            position: self.position.as_ref().map(Position::to_string),
            lag_seconds: self.barriers.lag().as_secs_f64(),
            cached_pages: self.cached_pages,
            ticket: self.barriers.ticket().min(self.repairs.last_free_ticket()),
            tenant_ticket: self.barriers.tenant_ticket(),
            under_repair: self.repairs.pending().map(|repair| repair.scope),
            reconcile: progress,
            trouble: self.trouble.clone(),
            problem: self.problems.values().next().cloned(),
        }
    }
}
