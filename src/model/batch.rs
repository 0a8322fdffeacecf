//! Changes merged by tenant and id: only the last state of each row is written.

use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::diff::Delta;
use super::row::{Id, Record, Row, Tenant};
use super::{HashMap, HashSet};

/// In the order of arrival, since Redis appends rising ids fastest.
pub type TenantRows = IndexMap<Id, Option<Arc<Row>>, RandomState>;

#[derive(Debug, Default)]
pub struct Batch(pub HashMap<Tenant, TenantRows>);

impl Batch {
    /// The record replaces whatever was said before about its row, and about that row's note.
    pub fn add(&mut self, Record { key, row, note }: Record) {
        self.put(&Tenant::SkippedRows, key.note_id(), note);
        if key.tenant != Tenant::SkippedRows {
            self.put(&key.tenant, key.id, row);
        }
    }

    pub fn put(&mut self, tenant: &Tenant, id: Id, row: Option<Arc<Row>>) {
        self.0.entry(tenant.clone()).or_default().insert(id, row);
    }
}

impl Extend<Record> for Batch {
    fn extend<I: IntoIterator<Item = Record>>(&mut self, records: I) {
        for record in records {
            self.add(record);
        }
    }
}

/// Deltas that can be committed side by side: each tenant appears once.
pub type Round = Vec<(Tenant, Vec<Delta>)>;

/// Splits deltas into phases, each of which must have landed before the next is sent. A row that moves
/// leaves its old tenant in an earlier phase than it joins the new one, so that it never shows under both.
pub fn phases(mut deltas: Round) -> Vec<Round> {
    let is_removal = |delta: &Delta| delta.new.is_none();
    let named = || deltas.iter().filter(|(tenant, _)| *tenant != Tenant::SkippedRows).flat_map(|(_, deltas)| deltas);
    let removed: HashSet<_> =
        named().filter(|delta| deltas.len() > 1 && is_removal(delta)).map(|delta| &delta.id).collect();
    if removed.is_empty() || !named().any(|delta| !is_removal(delta) && removed.contains(&delta.id)) {
        return vec![deltas];
    }
    let removals = deltas
        .iter_mut()
        .map(|(tenant, deltas)| (tenant.clone(), deltas.extract_if(.., |delta| is_removal(delta)).collect()));
    vec![removals.collect(), deltas]
}

/// Splits deltas evenly into rounds of at most about `max_weight`.
pub fn rounds(deltas: Round, max_weight: usize) -> Vec<Round> {
    let total: usize = deltas.iter().flat_map(|(_, deltas)| deltas).map(Delta::weight).sum();
    let share = total.div_ceil(total.div_ceil(max_weight).max(1));
    let (mut rounds, mut weight) = (Vec::<Round>::new(), usize::MAX);
    for (tenant, deltas) in deltas {
        for delta in deltas {
            if weight >= share {
                rounds.push(Vec::new());
                weight = 0;
            }
            weight += delta.weight();
            let round = rounds.last_mut().expect("one was just added");
            match round.last_mut().filter(|(last, _)| *last == tenant) {
                Some((_, deltas)) => deltas.push(delta),
                None => round.push((tenant.clone(), vec![delta])),
            }
        }
    }
    rounds
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::document::Document;

    #[test]
    fn a_moving_row_leaves_before_it_joins() {
        let row = Some(Arc::new(Row::new("1".into(), 1.0, Document::null(), &[], &Default::default())));
        let joins = (Tenant::named("b"), vec![Delta { id: "1".into(), old: None, new: row.clone() }]);
        let leaves = (Tenant::named("a"), vec![Delta { id: "1".into(), old: row, new: None }]);
        let order: Vec<Vec<_>> = phases(vec![joins, leaves])
            .into_iter()
            .map(|phase| rounds(phase, 1000).concat().into_iter().map(|(tenant, _)| tenant).collect())
            .collect();
        assert_eq!(order, [[Tenant::named("a")], [Tenant::named("b")]]);
    }
}
