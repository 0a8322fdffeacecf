//! What a source hands over: the binlog and the outbox speak this one language.

use super::outbox::Receipt;
use crate::coordination::checkpoint::PendingRepair;
use crate::model::Text;
use crate::model::position::Position;
use crate::model::row::{Change, Stale};

/// How much a source reads for one batch: about a thousand rows of ten cells.
pub const BATCH_BYTES: usize = 256 << 10;
/// What a row counts for besides its document.
pub const ROW_BYTES: usize = 40;

/// A point in time. A source passes it back once it has handed over everything committed before.
#[derive(Clone, Debug)]
pub struct Barrier {
    pub number: u64,
    /// The end of the binlog at that time.
    pub position: Option<Position>,
}

#[derive(Debug, Default)]
pub struct Feed {
    /// One for each index.
    pub indexes: Vec<IndexFeed>,
    pub progress: Progress,
    pub bytes: usize,
}

/// To be handled in this order, since each part reads MySQL later than the one before.
#[derive(Debug, Default)]
pub struct IndexFeed {
    pub changes: Vec<Change>,
    pub stale: Vec<Stale>,
    /// The rows with these values in their link fields were reached by a cascade.
    pub cascades: Vec<(Text, Text)>,
    pub owed: Option<PendingRepair>,
}

/// What has been achieved once Redis holds the feed.
#[derive(Debug, Default)]
pub struct Progress {
    pub position: Option<Position>,
    pub receipt: Option<Receipt>,
    pub barrier: Option<u64>,
}

impl Feed {
    pub fn new(indexes: usize) -> Self {
        Self { indexes: std::iter::repeat_with(IndexFeed::default).take(indexes).collect(), ..Self::default() }
    }

    pub fn append(&mut self, other: Self) {
        self.bytes += other.bytes;
        for (index, IndexFeed { changes, stale, cascades, owed }) in other.indexes.into_iter().enumerate() {
            self.indexes[index].changes.extend(changes);
            self.indexes[index].stale.extend(stale);
            self.indexes[index].cascades.extend(cascades);
            owed.into_iter().for_each(|owed| self.owe(index, owed));
        }
    }

    pub fn owe(&mut self, index: usize, owed: PendingRepair) {
        let earlier = &mut self.indexes[index].owed;
        *earlier = Some(owed.and(earlier.take()));
    }
}
