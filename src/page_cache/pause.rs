//! A pause in the writing of one tenant's rows, for a page-script caller whose page a bulk change keeps destroying.
//!
//! Such a caller only looks now and then, so its page must stand still until it has looked again.

use std::time::{Duration, Instant};

/// Longer than the clients wait between two calls.
const AFTER_BUILD: Duration = Duration::from_millis(150);
const LONGEST: Duration = Duration::from_secs(3);
/// Rows are then written for this many times as long as the pause took.
const REST: u32 = 4;

pub struct Pause {
    started: Instant,
    /// Rows wait until then.
    pub ends: Instant,
    builds: usize,
    /// The latest build has started the pause, and not joined it.
    is_new: bool,
}

impl Pause {
    pub fn new(now: Instant) -> Self {
        Self { started: now, ends: now, builds: 0, is_new: false }
    }

    /// Starts a pause or joins the one under way, unless the last one was too recent.
    pub fn begin_build(&mut self, now: Instant) {
        self.builds += 1;
        self.is_new = self.is_rested(now);
        if self.is_new {
            self.started = now;
        } else if now >= self.ends {
            return;
        }
        self.ends = self.started + LONGEST;
    }

    /// Rows were still being written until now, so a new pause counts from here.
    pub fn start_later(&mut self, now: Instant) {
        if self.is_new {
            self.started = now;
            self.ends = now + LONGEST;
        }
    }

    pub fn is_rested(&self, now: Instant) -> bool {
        now >= self.ends + REST * (self.ends - self.started)
    }

    pub fn end_build(&mut self, now: Instant) {
        self.builds = self.builds.saturating_sub(1);
        if self.builds == 0 {
            self.ends = self.ends.min(now + AFTER_BUILD);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_take_a_fifth_of_the_time_at_most() {
        let start = Instant::now();
        let at = |millis| start + Duration::from_millis(millis);
        let mut pause = Pause::new(start);
        pause.begin_build(at(0));
        assert_eq!(pause.ends, at(3000));
        pause.end_build(at(50));
        assert_eq!(pause.ends, at(200));

        pause.begin_build(at(999));
        pause.end_build(at(999));
        assert_eq!(pause.ends, at(200));
        pause.begin_build(at(1000));
        assert_eq!(pause.ends, at(4000));
    }

    #[test]
    fn only_a_new_pause_can_start_later() {
        let start = Instant::now();
        let at = |millis| start + Duration::from_millis(millis);
        let mut pause = Pause::new(start);
        pause.begin_build(at(0));
        pause.start_later(at(2000));
        assert_eq!(pause.ends, at(5000));
        pause.begin_build(at(2500));
        pause.start_later(at(4000));
        assert_eq!(pause.ends, at(5000));
    }
}
