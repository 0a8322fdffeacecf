//! Asks the leader to cache the pages that this process has evaluated for the first time.
//!
//! A request wakes Redis and the leader, which would slow down the very query that sends it. So requests wait a
//! moment, and go together.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::redis::access::Access;
use crate::redis::pages::{self, PageRequest};

const DELAY: Duration = Duration::from_millis(10);

pub struct PageRequests {
    access: Arc<Access>,
    waiting: Mutex<Vec<PageRequest>>,
}

impl PageRequests {
    pub fn new(access: Arc<Access>) -> Self {
        Self { access, waiting: Mutex::default() }
    }

    pub fn add(self: &Arc<Self>, request: PageRequest) {
        let mut waiting = self.waiting.lock();
        waiting.push(request);
        if waiting.len() == 1 {
            tokio::spawn(self.clone().send_soon());
        }
    }

    async fn send_soon(self: Arc<Self>) {
        tokio::time::sleep(DELAY).await;
        let requests = std::mem::take(&mut *self.waiting.lock());
        pages::request(&self.access.redis(), &self.access.config.redis.prefix, &requests).await;
    }
}
