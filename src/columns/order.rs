//! The numbered items of a growing list, sorted by their keys. The keys themselves are not kept.

use super::bytes_of;
use super::derived::Extent;

/// Finding one item's place costs about as many keys as this, so a larger share of new items is sorted with the old.
const KEYS_PER_SEARCH: usize = 20;
/// More keys than this that start alike are sorted by the bytes where they differ, in up to so many passes in all.
const MAX_WHOLE_KEYS: usize = 2000;
const MAX_PASSES: usize = 4;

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

/// Returns the items in order, and adds those that have a later equal to `replaced`.
fn sort(items: Vec<u32>, write_key: impl Fn(usize, &mut Vec<u8>), replaced: &mut Vec<usize>) -> Vec<u32> {
    let mut entries: Vec<_> = items.into_iter().map(|item| Entry { bytes: (0, 0), item }).collect();
    let mut sorter = Sorter { write_key, key: Vec::new(), sorted: Vec::with_capacity(entries.len()), replaced };
    sorter.sort_by_16_bytes(&mut entries, 0, MAX_PASSES);
    sorter.sorted
}

/// An item, and sixteen bytes of its key.
struct Entry {
    bytes: (u64, u64),
    item: u32,
}

/// Sixteen bytes mostly decide, so that few whole keys are in memory at once.
struct Sorter<'a, F> {
    write_key: F,
    key: Vec<u8>,
    sorted: Vec<u32>,
    replaced: &'a mut Vec<usize>,
}

impl<F: Fn(usize, &mut Vec<u8>)> Sorter<'_, F> {
    fn key_of(&mut self, entry: &Entry) -> &[u8] {
        self.key.clear();
        (self.write_key)(entry.item as usize, &mut self.key);
        &self.key
    }

    /// The keys are alike up to `start`.
    fn sort_by_16_bytes(&mut self, entries: &mut [Entry], start: usize, passes_left: usize) {
        for entry in entries.iter_mut() {
            let rest = &self.key_of(entry)[start..];
            let mut bytes = [0; 16];
            let length = rest.len().min(bytes.len());
            bytes[..length].copy_from_slice(&rest[..length]);
            let number = u128::from_be_bytes(bytes);
            entry.bytes = ((number >> 64) as u64, number as u64);
        }
        entries.sort_unstable_by_key(|entry| entry.bytes);

        for run in entries.chunk_by_mut(|a, b| a.bytes == b.bytes) {
            if let [entry] = run {
                self.sorted.push(entry.item);
            } else if run.len() > MAX_WHOLE_KEYS && passes_left > 1 {
                // Links and addresses start alike.
                let shared = self.shared_length(run);
                self.sort_by_16_bytes(run, shared, passes_left - 1);
            } else {
                self.sort_by_whole_keys(run);
            }
        }
    }

    fn shared_length(&mut self, entries: &[Entry]) -> usize {
        let mut shared = self.key_of(&entries[0]).to_vec();
        for entry in entries {
            let length = self.key_of(entry).iter().zip(&shared).take_while(|(a, b)| a == b).count();
            shared.truncate(length);
        }
        shared.len()
    }

    fn sort_by_whole_keys(&mut self, entries: &[Entry]) {
        let mut by_key: Vec<_> = entries.iter().map(|entry| (self.key_of(entry).to_vec(), entry.item)).collect();
        by_key.sort_unstable();
        for equals in by_key.chunk_by(|(a, _), (b, _)| a == b) {
            let ((_, latest), earlier) = equals.split_last().expect("a chunk is never empty");
            self.replaced.extend(earlier.iter().map(|&(_, item)| item as usize));
            self.sorted.push(*latest);
        }
    }
}

impl Extent for Order {
    fn covered(&self) -> usize {
        self.places.len()
    }

    fn bytes(&self) -> usize {
        bytes_of(&self.items) + bytes_of(&self.places)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_keys_that_start_alike_or_are_equal() {
        let key_of = |item: usize| match item % 3 {
            0 => "one and the same key, every time".to_owned(),
            _ => format!("https://example.com/{}/some/folder/{:05}", item % 3, item * 7 % 9000),
        };
        let mut order = Order::default();
        let replaced = order.extend(9000, |item, key| key.extend(key_of(item).bytes()));
        assert_eq!((order.len(), replaced.len()), (6001, 2999));
        assert!((0..order.len()).map(|place| key_of(order.item_at(place))).is_sorted());
        assert_eq!(order.place_of(8997), 6000);
    }
}
