//! The first rows of a listing, which the leader stores as a cached page.

use std::sync::Arc;

use super::evaluator::Needs;
use super::{Opened, Searcher};
use crate::columns::{Budget, Columns, Exceeded, Matches, Window};
use crate::error::Result;
use crate::model::row::TenantRef;
use crate::model::schema::IndexSchema;
use crate::query::order::{Member, Sort};
use crate::query::{Listing, State};

/// The first rows of a listing, at one version of the tenant.
pub struct Head {
    pub total: u64,
    pub members: Vec<Member>,
    pub version: u64,
    pub schema: Arc<IndexSchema>,
}

impl Searcher {
    /// The first `length` rows of a listing, for a cached page. A tenant without rows has no head.
    pub(crate) async fn head(
        &self,
        tenant: &TenantRef,
        listing: &Listing,
        length: usize,
    ) -> Result<(State, Option<Head>)> {
        let read = |redis| async move {
            let needs = Needs::of_listing(listing);
            let Opened { state, source, .. } = self.open_now(redis, tenant, Some(&needs)).await?;
            let Some(source) = source else { return Ok((state, None)) };
            self.note_use(&source.redis, tenant);
            let sort = listing.sort.clone();
            let head = self.evaluator.evaluate(&source, needs, move |snapshot, filter, budget| {
                let columns = &snapshot.columns;
                let matches = columns.filter(filter, budget)?;
                let members = first_members(columns, &matches, &sort, length, budget)?;
                let total = matches.count() as u64;
                Ok(Head { total, members, version: snapshot.version, schema: columns.schema().clone() })
            });
            Ok((state, Some(head.await?)))
        };
        self.access.retrying(read).await
    }
}

fn first_members(
    columns: &Columns,
    matches: &Matches,
    sort: &Sort,
    take: usize,
    budget: &mut Budget,
) -> Result<Vec<Member>, Exceeded> {
    let mut members = Vec::new();
    for row in columns.rank(matches, sort, Window::first(take), budget)? {
        let member = columns.member(row, matches.grade_of(row), sort, budget)?;
        budget.add_to_reply(member.len())?;
        members.push(member);
    }
    Ok(members)
}
