//! Compares two large sets of facts about rows in fixed memory.
//!
//! Each fact is hashed into the bucket of its row's id: MySQL's are added, those in Redis subtracted.
//! A bucket that does not end at zero holds a row that differs, or that changed during the pass.

use std::hash::BuildHasher;

use foldhash::quality::RandomState;

use super::HashMap;
use super::row::{Row, RowKey, Tenant};
use super::terms::Term;

const BUCKETS: usize = 1 << 19;

/// One thing that the index says about a row.
#[derive(Clone, Copy, Debug, Hash)]
pub enum Fact<'a> {
    Copy(&'a [u8]),
    Columns(&'a [u8]),
    Score(u64),
    Member(Term<'a>),
}

pub struct Sketch {
    hasher: RandomState,
    buckets: Vec<u64>,
    tenants: HashMap<Tenant, u64>,
}

impl Default for Sketch {
    fn default() -> Self {
        Self { hasher: RandomState::default(), buckets: vec![0; BUCKETS], tenants: HashMap::default() }
    }
}

impl Sketch {
    /// Records what MySQL says.
    pub fn expect(&mut self, tenant: &Tenant, row: &Row) {
        let columns = (!row.columns.is_empty()).then_some(Fact::Columns(&row.columns));
        let facts = [Fact::Copy(&row.json), Fact::Score(row.score.to_bits())].into_iter().chain(columns);
        let facts = facts.chain(row.terms.iter().map(Fact::Member));
        self.record(tenant, facts.map(|fact| (row.id.as_str(), fact)), u64::wrapping_add);
    }

    /// Records what Redis holds.
    pub fn observe<'a>(&mut self, tenant: &Tenant, facts: impl Iterator<Item = (&'a str, Fact<'a>)>) {
        self.record(tenant, facts, u64::wrapping_sub);
    }

    fn record<'a>(
        &mut self,
        tenant: &Tenant,
        facts: impl Iterator<Item = (&'a str, Fact<'a>)>,
        combine: impl Fn(u64, u64) -> u64,
    ) {
        let salt = self.hasher.hash_one(tenant);
        let mut sum = 0;
        for (id, fact) in facts {
            let id = self.hasher.hash_one(id);
            let hash = self.hasher.hash_one((salt, id, fact));
            let bucket = &mut self.buckets[id as usize % BUCKETS];
            *bucket = combine(*bucket, hash);
            sum = combine(sum, hash);
        }
        let total = self.tenants.entry(tenant.clone()).or_default();
        *total = total.wrapping_add(sum);
    }

    pub fn suspects(&self, id: &str) -> bool {
        self.buckets[self.hasher.hash_one(id) as usize % BUCKETS] != 0
    }

    /// Whether the row or its note may differ.
    pub fn suspects_row(&self, key: &RowKey) -> bool {
        self.suspects(&key.id) || self.suspects(&key.note_id())
    }

    pub fn suspect_tenants(&self) -> Vec<Tenant> {
        self.tenants.iter().filter(|(_, sum)| **sum != 0).map(|(tenant, _)| tenant.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::document::FieldRules;
    use crate::model::row::RowCopy;

    #[test]
    fn a_missing_fact_points_at_its_row_and_tenant() {
        let (tenant, mut sketch) = (Tenant::named("7"), Sketch::default());
        let row = Row::from_copy("1".into(), RowCopy::of(1.0, r#"{"a":"b"}"#), &FieldRules::default());
        sketch.expect(&tenant, &row);
        sketch.observe(&tenant, [("1", Fact::Copy(&row.json)), ("1", Fact::Score(1f64.to_bits()))].into_iter());
        assert!(sketch.suspects("1"));
        assert_eq!(sketch.suspect_tenants(), std::slice::from_ref(&tenant));

        sketch.observe(&tenant, [("1", Fact::Member(("a", "b")))].into_iter());
        assert!(!sketch.suspects("1") && sketch.suspect_tenants().is_empty());
    }
}
