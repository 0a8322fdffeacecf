//! The numbered items of a growing list, sorted by their keys. The keys themselves are not kept.

use super::bytes_of;
use super::derived::Extent;

/// Finding one item's place costs about as many keys as this, so a larger share of new items is sorted with the old.
const KEYS_PER_SEARCH: usize = 20;

/// Of items with equal keys, only the one with the highest number has a place.
#[derive(Clone, Default)]
pub struct Order {
    /// The item at each place.
    items: Vec<u32>,
    /// The place of each item.
    places: Vec<u32>,
}

impl Order {
    /// How many places there are.
    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn item_at(&self, place: usize) -> usize {
        self.items[place] as usize
    }

    pub fn place_of(&self, item: usize) -> usize {
        self.places[item] as usize
    }

    /// How many items come before the first one that is not `is_before`.
    pub fn count_before(&self, mut is_before: impl FnMut(usize) -> bool) -> usize {
        self.items.partition_point(|&item| is_before(item as usize))
    }

    /// Takes in the items up to `length`. Returns those that have lost their place to an equal.
    pub fn extend(&mut self, length: usize, write_key: impl Fn(usize, &mut Vec<u8>)) -> Vec<usize> {
        let mut new: Vec<_> = (self.places.len() as u32..length as u32).collect();
        if new.len() * KEYS_PER_SEARCH > self.len() {
            new.append(&mut self.items);
        }
        self.places.resize(length, 0);
        let mut replaced = Vec::new();
        let new = sort(new, &write_key, &mut replaced);

        let mut insertions = Vec::new();
        for item in new {
            match self.search(item, &write_key) {
                Ok(place) => {
                    replaced.push(self.item_at(place));
                    self.items[place] = item;
                    self.places[item as usize] = place as u32;
                }
                Err(place) => insertions.push((place, item)),
            }
        }
        self.insert(&insertions);
        replaced
    }

    /// The place of the item's equal, or as an error the place that the item would take.
    fn search(&self, item: u32, write_key: impl Fn(usize, &mut Vec<u8>)) -> Result<usize, usize> {
        if self.items.is_empty() {
            return Err(0);
        }
        let mut key = Vec::new();
        write_key(item as usize, &mut key);
        let mut other_key = Vec::new();
        self.items.binary_search_by(|&other| {
            other_key.clear();
            write_key(other as usize, &mut other_key);
            other_key.cmp(&key)
        })
    }

    /// Puts each item before the one that is now at its place. They must be in order.
    fn insert(&mut self, insertions: &[(usize, u32)]) {
        let Some(&(first_moved, _)) = insertions.first() else { return };
        let mut end = self.len();
        self.items.resize(end + insertions.len(), 0);
        for (earlier, &(place, item)) in insertions.iter().enumerate().rev() {
            self.items.copy_within(place..end, place + earlier + 1);
            self.items[place + earlier] = item;
            end = place;
        }
        for (place, &item) in self.items.iter().enumerate().skip(first_moved) {
            self.places[item as usize] = place as u32;
        }
    }
}

/// Sorts by the first bytes of the keys, which mostly decide, so that few whole keys are in memory at once.
fn sort(items: Vec<u32>, write_key: impl Fn(usize, &mut Vec<u8>), replaced: &mut Vec<usize>) -> Vec<u32> {
    let mut key = Vec::new();
    let mut by_prefix = Vec::with_capacity(items.len());
    for item in items {
        key.clear();
        write_key(item as usize, &mut key);
        by_prefix.push((prefix_of(&mut key), item));
    }
    by_prefix.sort_unstable_by_key(|&(prefix, _)| prefix);

    let mut sorted = Vec::with_capacity(by_prefix.len());
    for run in by_prefix.chunk_by(|a, b| a.0 == b.0) {
        if let [(_, item)] = run {
            sorted.push(*item);
            continue;
        }
        let with_key = |&(_, item): &(_, u32)| {
            let mut key = Vec::new();
            write_key(item as usize, &mut key);
            (key, item)
        };
        let mut by_key: Vec<_> = run.iter().map(with_key).collect();
        by_key.sort_unstable();
        for equals in by_key.chunk_by(|a, b| a.0 == b.0) {
            let ((_, latest), earlier) = equals.split_last().expect("a chunk is never empty");
            replaced.extend(earlier.iter().map(|&(_, item)| item as usize));
            sorted.push(*latest);
        }
    }
    sorted
}

fn prefix_of(key: &mut Vec<u8>) -> (u64, u64) {
    key.resize(16, 0);
    let prefix = u128::from_be_bytes(*key.first_chunk().expect("the key has just been given this length"));
    ((prefix >> 64) as u64, prefix as u64)
}

impl Extent for Order {
    fn covered(&self) -> usize {
        self.places.len()
    }

    fn bytes(&self) -> usize {
        bytes_of(&self.items) + bytes_of(&self.places)
    }
}
