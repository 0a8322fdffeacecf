//! The barriers that the stream has passed, and which of them Redis has reached. Lag and `wait` both go by them.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::backlog::FeedNumber;
use crate::mysql::feed::Barrier;
use crate::sync::heartbeat::HEARTBEAT;

pub struct Barriers {
    /// The last one before which each tenant's changes are in Redis, or that tenant is marked as pending.
    pub served: Passed,
    /// The last one before which all changes are in Redis.
    pub applied: Passed,
    /// How long that one took.
    took: Duration,
    unserved: VecDeque<Passed>,
    unapplied: VecDeque<Passed>,
    /// That of the last barrier which the stream has passed. A replica shows all that was committed before it.
    pub latest_ticket: u64,
    /// The last one since which the monitor has looked for changes that no stream reports.
    pub monitored_ticket: u64,
}

#[derive(Clone, Copy)]
pub struct Passed {
    /// The feed that passed it.
    feed: FeedNumber,
    at: Instant,
    /// How old it was by then, if it is an earlier leader's.
    inherited_age: Duration,
    pub marker: u64,
    ticket: u64,
}

impl Passed {
    pub fn age(&self) -> Duration {
        self.inherited_age + self.at.elapsed()
    }
}

impl Barriers {
    pub fn new(marker: u64, age: Duration) -> Self {
        let inherited = Passed { feed: 0, at: Instant::now(), inherited_age: age, marker, ticket: 0 };
        Self {
            served: inherited,
            applied: inherited,
            took: Duration::ZERO,
            unserved: VecDeque::new(),
            unapplied: VecDeque::new(),
            latest_ticket: 0,
            monitored_ticket: 0,
        }
    }

    pub fn push(&mut self, feed: FeedNumber, barrier: &Barrier, ticket: u64) {
        let passed = Passed { feed, at: barrier.at, inherited_age: Duration::ZERO, marker: barrier.marker, ticket };
        self.latest_ticket = ticket;
        self.unserved.push_back(passed);
        self.unapplied.push_back(passed);
    }

    /// Returns whether Redis has reached another barrier.
    pub fn advance(&mut self, oldest_unserved: FeedNumber, oldest_unapplied: FeedNumber) -> bool {
        let waiting = self.unserved.len() + self.unapplied.len();
        while let Some(passed) = self.unserved.pop_front_if(|passed| passed.feed < oldest_unserved) {
            self.served = passed;
        }
        while let Some(passed) = self.unapplied.pop_front_if(|passed| passed.feed < oldest_unapplied) {
            self.applied = passed;
            self.took = passed.age();
        }
        self.unserved.len() + self.unapplied.len() < waiting
    }

    /// How long a change takes to arrive. The time until the next barrier is due does not count.
    pub fn lag(&self) -> Duration {
        self.applied.age().saturating_sub(HEARTBEAT + HEARTBEAT / 4).max(self.took)
    }

    /// The last `wait` that has nothing but repairs left to wait for.
    pub fn ticket(&self) -> u64 {
        self.applied.ticket.min(self.monitored_ticket)
    }

    /// The same for a `wait` on a tenant that is not pending.
    pub fn tenant_ticket(&self) -> u64 {
        self.served.ticket.min(self.monitored_ticket)
    }
}
