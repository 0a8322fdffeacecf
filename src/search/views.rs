//! The views of a process, within a memory budget.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::view::View;
use crate::model::HashMap;
use crate::model::row::{IdKind, Tenant};
use crate::redis::stamp::Stamp;

/// One tenant of one index.
pub type Slot = (usize, Tenant);

pub struct Views {
    budget: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The epoch in which this process is the leader.
    followed: Option<u64>,
    views: HashMap<Slot, Kept>,
    bytes: usize,
}

struct Kept {
    view: Arc<View>,
    stamp: Stamp,
    used_at: Instant,
    bytes: usize,
}

impl State {
    fn remove(&mut self, slot: &Slot) {
        if let Some(kept) = self.views.remove(slot) {
            kept.view.retire();
            self.bytes -= kept.bytes;
        }
    }
}

impl Views {
    pub fn new(budget: usize) -> Self {
        Self { budget, state: Mutex::default() }
    }

    /// Starts afresh, as the leader of `epoch` or as no leader.
    pub fn follow(&self, epoch: Option<u64>) {
        let earlier = std::mem::replace(&mut *self.state.lock(), State { followed: epoch, ..State::default() });
        earlier.views.values().for_each(|kept| kept.view.retire());
    }

    /// The view that goes with the tenant's stamp as a reader has just seen it.
    pub fn at(&self, slot: &Slot, stamp: Stamp, ids: IdKind) -> Arc<View> {
        let mut state = self.state.lock();
        let is_followed = state.followed == Some(stamp.epoch);
        let fits =
            |kept: &&mut Kept| kept.stamp.epoch == stamp.epoch && (is_followed || kept.stamp.version == stamp.version);
        if let Some(kept) = state.views.get_mut(slot).filter(fits) {
            kept.used_at = Instant::now();
            return kept.view.clone();
        }
        state.remove(slot);
        let view = Arc::new(View::new(ids, is_followed));
        state.views.insert(slot.clone(), Kept { view: view.clone(), stamp, used_at: Instant::now(), bytes: 0 });
        view
    }

    pub fn get(&self, slot: &Slot) -> Option<Arc<View>> {
        self.state.lock().views.get(slot).map(|kept| kept.view.clone())
    }

    pub fn forget(&self, slot: &Slot) {
        self.state.lock().remove(slot);
    }

    /// Call after a view may have grown. Past the budget, the views unused for longest go.
    pub fn weigh(&self, slot: &Slot) {
        let mut state = self.state.lock();
        let Some(kept) = state.views.get_mut(slot) else { return };
        let bytes = kept.view.bytes();
        let before = std::mem::replace(&mut kept.bytes, bytes);
        state.bytes = state.bytes + bytes - before;
        if state.bytes > self.budget {
            let mut oldest_last: Vec<_> = state.views.iter().map(|(slot, kept)| (kept.used_at, slot.clone())).collect();
            oldest_last.sort_unstable_by(|a, b| b.cmp(a));
            while let Some((_, slot)) = oldest_last.pop().filter(|_| state.bytes > self.budget / 8 * 7) {
                state.remove(&slot);
            }
        }
    }
}
