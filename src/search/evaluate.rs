//! Answers a query that no block covers, and drafts the block that will.

use super::reader::Reader;
use super::select::Selection;
use super::views::Slot;
use crate::error::Result;
use crate::model::Text;
use crate::model::row::Id;
use crate::query::block::{Block, Edit};
use crate::query::order::{Member, id_in};
use crate::query::{Hit, Listing, Query};
use crate::redis::rows;

/// A page's rows, and the last one's member if more follow.
pub type Rows = (Vec<Hit>, Option<Member>);

/// A block as it was read, while its tenant may have been changing.
pub struct Draft {
    pub slot: Slot,
    pub name: Text,
    /// The name that the requester looks it up by, where that is another.
    pub alias: Option<Text>,
    pub listing: Listing,
    pub capacity: usize,
    pub head: Vec<Member>,
    pub selection: Selection,
    pub reader: Reader,
}

impl Draft {
    /// Makes the block exact. No commit for its tenant may be under way.
    ///
    /// The rows that stayed as they were have been read correctly, and the watch has all the others.
    pub async fn finish(&mut self) -> Result<Option<Block>> {
        let Some(changed) = self.reader.watch.take() else { return Ok(None) };
        let stayed = self.head.drain(..).filter(|member| id_in(member).is_some_and(|id| !changed.contains_key(id)));
        let mut block =
            Block { listing: self.listing.clone(), total: 0, members: stayed.collect(), capacity: self.capacity };
        let added: Vec<_> =
            changed.values().filter_map(|row| block.member_of(row.as_deref(), &self.reader.shape)).collect();
        block.total = match &self.selection {
            Selection::Whole(source, _) => self.reader.size(source).await?.saturating_sub(added.len() as u64),
            Selection::Ids(ids) => ids.difference_len(&self.reader.view.numbering.set(changed.keys())),
        };
        block.apply(Edit { added, ..Edit::default() });
        Ok(Some(block))
    }
}

impl Reader {
    /// Fetches a page's rows and tests them once more. `members` start at the page; those that have
    /// moved meanwhile are dropped, and later ones fill their place.
    pub async fn fetch_page(
        &self,
        query: &Query,
        selection: &Selection,
        members: &[Member],
        mut may_go_on: bool,
    ) -> Result<Rows> {
        let Listing { filter, sort } = &query.listing;
        let (mut members, mut hits, mut last) = (members.to_vec(), Vec::new(), None);
        loop {
            // One more than the page tells whether it is the last.
            let rest = members.split_off(members.len().min(query.page_size + 1 - hits.len()));
            let ids: Vec<Id> = members.iter().map(|member| id_in(member).unwrap_or_default().into()).collect();
            for (member, row) in members.iter().zip(rows::copies(&self.redis, &self.keys, &self.shape, &ids).await?) {
                let Some(row) = row.filter(|row| filter.matches(row) && sort.member_of(row, &self.shape) == *member)
                else {
                    continue;
                };
                if hits.len() == query.page_size {
                    return Ok((hits, last));
                }
                hits.push(Hit::new(row.id.into(), (!query.ids_only).then_some(row.json)));
                last = Some(member.clone());
            }
            members = match members.last() {
                _ if !rest.is_empty() => rest,
                Some(after) if may_go_on => {
                    let more = self.window(selection, sort, Some(after), 0, query.page_size + 1).await?;
                    may_go_on = more.len() > query.page_size;
                    more
                }
                _ => return Ok((hits, None)),
            };
        }
    }
}
