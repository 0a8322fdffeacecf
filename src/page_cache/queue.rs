//! Which requested page to build next. Those that a caller waits for go first; the others are built at a pace.

use std::time::{Duration, Instant};

use hashlink::LinkedHashSet;

use crate::redis::pages::PageRequest;

/// Readers ask again, so requests past these limits can be dropped.
const MAX_QUEUED: usize = 1000;
const MAX_QUEUED_BYTES: usize = 8 << 20;
const MAX_BUILDS: usize = 8;
/// One tenant's slow builds leave room for the others.
const MAX_BUILDS_PER_TENANT: usize = 2;
/// Pages that nobody waits for get this many of the builds, and one for each tenant.
const MAX_UNAWAITED_BUILDS: usize = 4;
/// After such a page, the next waits this many times as long as it took, so that queries hardly notice them.
const REST: u32 = 9;
/// The rest is over once no request has come for this long.
const QUIET: Duration = Duration::from_millis(20);
const LONGEST_REST: Duration = Duration::from_millis(100);

pub struct Queue {
    awaited: Lane,
    unawaited: Lane,
    building: Vec<PageRequest>,
    rests_until: Instant,
    heard_at: Instant,
}

#[derive(Default)]
struct Lane {
    /// The latest comes last.
    requests: LinkedHashSet<PageRequest>,
    bytes: usize,
}

impl Queue {
    pub fn new(now: Instant) -> Self {
        Self {
            awaited: Lane::default(),
            unawaited: Lane::default(),
            building: Vec::new(),
            rests_until: now,
            heard_at: now,
        }
    }

    pub fn push(&mut self, request: PageRequest, now: Instant) {
        self.heard_at = now;
        if !self.building.contains(&request) {
            self.lane_of(&request).push(request);
        }
    }

    /// The next request to build now, if any. It counts as being built until [`Self::finish`].
    pub fn start(&mut self, now: Instant) -> Option<PageRequest> {
        if self.building.len() == MAX_BUILDS {
            return None;
        }
        let builds_for = |request: &PageRequest| {
            self.building.iter().filter(|other| other.index == request.index && other.tenant == request.tenant).count()
        };
        let mut next = self.awaited.requests.iter().find(|request| builds_for(request) < MAX_BUILDS_PER_TENANT);
        if next.is_none() && now >= self.rest_ends() && self.building.len() < MAX_UNAWAITED_BUILDS {
            // The page asked for last is the likeliest to be asked for again.
            next = self.unawaited.requests.iter().rfind(|request| builds_for(request) == 0);
        }
        let next = next?.clone();
        self.lane_of(&next).remove(&next);
        self.building.push(next.clone());
        Some(next)
    }

    pub fn finish(&mut self, request: &PageRequest, took: Duration, now: Instant) {
        self.building.retain(|other| other != request);
        if !request.is_awaited {
            self.rests_until = now + (REST * took).min(LONGEST_REST);
        }
    }

    /// When a request that only waits for the end of a rest can start.
    pub fn wakes_at(&self, now: Instant) -> Option<Instant> {
        Some(self.rest_ends()).filter(|&end| now < end && !self.unawaited.requests.is_empty())
    }

    fn rest_ends(&self) -> Instant {
        self.rests_until.min(self.heard_at + QUIET)
    }

    fn lane_of(&mut self, request: &PageRequest) -> &mut Lane {
        if request.is_awaited { &mut self.awaited } else { &mut self.unawaited }
    }
}

impl Lane {
    fn push(&mut self, request: PageRequest) {
        // A caller that asks again while it waits keeps its place.
        if request.is_awaited && self.requests.contains(&request) {
            return;
        }
        self.remove(&request);
        self.bytes += request.query.len();
        self.requests.insert(request);
        while (self.requests.len() > MAX_QUEUED || self.bytes > MAX_QUEUED_BYTES)
            && let Some(oldest) = self.requests.pop_front()
        {
            self.bytes -= oldest.query.len();
        }
    }

    fn remove(&mut self, request: &PageRequest) {
        if self.requests.remove(request) {
            self.bytes -= request.query.len();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::row::Tenant;

    fn request(tenant: &str, offset: u64, is_awaited: bool) -> PageRequest {
        let tenant = Tenant::named(tenant);
        PageRequest { index: "i".into(), tenant, offset, page_size: 1, query: "{}".into(), is_awaited }
    }

    #[test]
    fn a_waiting_caller_goes_before_any_number_of_other_pages() {
        let now = Instant::now();
        let mut queue = Queue::new(now);
        (0..2 * MAX_QUEUED as u64).rev().for_each(|offset| queue.push(request("a", offset, false), now));
        assert_eq!(queue.start(now), Some(request("a", 0, false)));
        assert_eq!(queue.start(now), None);

        queue.push(request("a", 7, true), now);
        queue.push(request("a", 8, true), now);
        queue.push(request("b", 9, true), now);
        assert_eq!(queue.start(now), Some(request("a", 7, true)));
        assert_eq!(queue.start(now), Some(request("b", 9, true)));

        queue.finish(&request("a", 0, false), Duration::from_millis(2), now);
        assert_eq!(queue.start(now), Some(request("a", 8, true)));
        assert_eq!(queue.wakes_at(now), Some(now + Duration::from_millis(18)));
    }
}
