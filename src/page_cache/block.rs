//! Cached queries: the head of a result and its total, kept current row by row.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::query::Listing;
use crate::query::order::Member;

/// Pages past this row are evaluated uncached.
pub const MAX_BLOCK_ROWS: usize = 10_000;

/// Invariant: `members` are the first `members.len()` rows of the listing.
#[derive(Debug)]
pub struct Block {
    pub listing: Arc<Listing>,
    pub total: u64,
    pub members: BTreeSet<Member>,
    pub capacity: usize,
}

/// What a commit does to a block's ZSET, before cutting it to the block's new length.
#[derive(Debug, Default)]
pub struct Edit {
    pub removed: Vec<Member>,
    pub added: Vec<Member>,
    pub trimmed: bool,
}

impl Edit {
    pub fn len(&self) -> usize {
        self.removed.len() + self.added.len()
    }
}

impl Block {
    /// Enough rows for ten pages, and for two past the one asked for.
    pub fn capacity_for(offset: u64, page_size: usize) -> Option<usize> {
        let end = usize::try_from(offset).ok()?.checked_add(page_size).filter(|&end| end <= MAX_BLOCK_ROWS)?;
        Some((end + 2 * page_size).max(10 * page_size).clamp(200, MAX_BLOCK_ROWS))
    }

    /// Rows past the last member are unknown, so nothing may be placed among them.
    pub fn reaches(&self, member: &Member) -> bool {
        self.members.len() as u64 == self.total || self.members.last().is_some_and(|last| member <= last)
    }

    /// An estimate from a few members.
    pub fn bytes(&self) -> usize {
        let ends = self.members.iter().take(2).chain(self.members.iter().rev().take(2));
        let typical = 32 + ends.map(|member| member.len()).sum::<usize>() / 4;
        self.listing.source.len() + self.listing.filter.bytes() + typical * self.members.len()
    }

    /// Takes the members that left and entered the part that the block [reaches](Self::reaches), and the new total.
    /// Returns what that does to its ZSET.
    pub fn apply(&mut self, mut edit: Edit, total: u64) -> Edit {
        self.total = total;
        edit.removed.retain(|member| self.members.remove(member));
        edit.added.sort_unstable();
        // Some slack spares most commits the trim.
        let limit = self.capacity + self.capacity / 4;
        edit.added.truncate(limit + 1);
        self.members.extend(edit.added.iter().cloned());
        let kept = if self.members.len() > limit { self.capacity } else { limit };
        while self.members.len() > kept {
            let last = self.members.pop_last();
            edit.trimmed |= edit.added.pop_if(|added| Some(&*added) == last.as_ref()).is_none();
        }
        edit
    }
}
