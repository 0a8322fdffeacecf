//! Ids as numbers, so that sets of them are compressed bitmaps.

use parking_lot::RwLock;

use crate::model::HashMap;
use crate::model::row::{Id, IdKind};

pub type Ids = roaring::RoaringTreemap;

/// An integer id is its own number, in order. A text id gets the next free one.
pub struct Numbering {
    kind: IdKind,
    texts: RwLock<(HashMap<Id, u64>, Vec<Id>)>,
}

impl Numbering {
    pub fn new(kind: IdKind) -> Self {
        Self { kind, texts: RwLock::default() }
    }

    pub fn keeps_order(&self) -> bool {
        self.kind != IdKind::Text
    }

    /// Nothing for what cannot be an id of this index.
    pub fn number(&self, id: &str) -> Option<u64> {
        if self.keeps_order() {
            return self.kind.rank(id);
        }
        let (numbers, ids) = &mut *self.texts.write();
        Some(numbers.get(id).copied().unwrap_or_else(|| {
            ids.push(id.into());
            *numbers.entry(id.into()).or_insert(ids.len() as u64 - 1)
        }))
    }

    pub fn id(&self, number: u64) -> Id {
        if self.keeps_order() { self.kind.id_of(number) } else { self.texts.read().1[number as usize].clone() }
    }

    pub fn set<'a>(&self, ids: impl IntoIterator<Item = &'a Id>) -> Ids {
        sorted_set(ids.into_iter().filter_map(|id| self.number(id)).collect())
    }

    pub fn bytes(&self) -> usize {
        128 * self.texts.read().1.len()
    }
}

/// A bitmap fills much faster in order.
pub fn sorted_set(mut numbers: Vec<u64>) -> Ids {
    numbers.sort_unstable();
    numbers.dedup();
    Ids::from_sorted_iter(numbers).expect("the numbers were just sorted")
}

pub fn bytes_of(ids: &Ids) -> usize {
    let containers: usize = ids.bitmaps().map(|(_, bitmap)| 4 + bitmap.statistics().n_containers as usize).sum();
    ids.serialized_size() + 48 * containers
}
