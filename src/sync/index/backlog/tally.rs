//! Counts what is outstanding of each feed, to know the oldest that is not done.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::FeedNumber;

#[derive(Default)]
pub struct Tally(BTreeMap<FeedNumber, usize>);

impl Tally {
    pub fn add(&mut self, feed: FeedNumber) {
        *self.0.entry(feed).or_default() += 1;
    }

    pub fn remove(&mut self, feed: FeedNumber) {
        if let Entry::Occupied(mut count) = self.0.entry(feed) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
    }

    /// Past every feed if nothing is outstanding.
    pub fn oldest(&self) -> FeedNumber {
        self.0.first_key_value().map_or(FeedNumber::MAX, |(&feed, _)| feed)
    }
}
