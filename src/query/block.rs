//! Cached queries: the head of a result and its total, kept current row by row.

use std::collections::BTreeSet;

use super::Listing;
use super::filter::{Clause, Test};
use super::order::Member;
use crate::model::diff::Delta;
use crate::model::pattern::fold;
use crate::model::row::{IndexSchema, Row};
use crate::model::{HashMap, Text};

/// Pages past this row are evaluated uncached.
pub const MAX_BLOCK_ROWS: usize = 10_000;

/// Invariant: `members` are the first `members.len()` rows of the listing.
#[derive(Debug)]
pub struct Block {
    pub listing: Listing,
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

    pub fn member_of(&self, row: Option<&Row>, shape: &IndexSchema) -> Option<Member> {
        row.filter(|row| self.listing.filter.matches(row)).map(|row| self.listing.sort.member_of(row, shape))
    }

    /// An estimate from a few members.
    pub fn bytes(&self) -> usize {
        let ends = self.members.iter().take(2).chain(self.members.iter().rev().take(2));
        let typical = 32 + ends.map(|member| member.len()).sum::<usize>() / 4;
        self.listing.filter.bytes() + typical * self.members.len()
    }

    /// Takes the rows that left the result and those that entered it; returns the part of that within the head.
    pub fn apply(&mut self, mut edit: Edit) -> Edit {
        // Rows past the last member are unknown, so nothing may be placed among them.
        let is_whole = self.members.len() as u64 == self.total;
        self.total = (self.total + edit.added.len() as u64).saturating_sub(edit.removed.len() as u64);
        edit.added.retain(|member| is_whole || self.members.last().is_some_and(|last| member <= last));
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

/// The blocks of one tenant by name, indexed so that a row is tested against few of them.
#[derive(Debug, Default)]
pub struct Blocks {
    blocks: HashMap<Text, Block>,
    /// Built when a commit needs it.
    triggers: Option<Triggers>,
}

impl Blocks {
    pub fn get(&self, name: &str) -> Option<&Block> {
        self.blocks.get(name)
    }

    pub fn names(&self) -> impl Iterator<Item = &Text> {
        self.blocks.keys()
    }

    pub fn insert(&mut self, name: Text, block: Block) {
        self.triggers = None;
        self.blocks.insert(name, block);
    }

    /// Returns how many blocks are left.
    pub fn remove(&mut self, name: &str) -> usize {
        self.triggers = None;
        self.blocks.remove(name);
        self.blocks.len()
    }

    /// Updates the blocks that the rows touch, and returns what changed in each.
    pub fn apply(&mut self, deltas: &[Delta], shape: &IndexSchema) -> Vec<(Text, Edit)> {
        let triggers = self.triggers.get_or_insert_with(|| Triggers::new(&self.blocks));
        let blocks: Vec<_> = triggers.names.iter().map(|name| &self.blocks[name]).collect();
        let mut edits: HashMap<usize, Edit> = HashMap::default();
        let (mut candidates, mut tested) = (Vec::new(), HashMap::default());
        for Delta { old, new, .. } in deltas {
            candidates.clone_from(&triggers.always);
            for row in [old, new].into_iter().flatten() {
                triggers.collect(row, &mut tested, &mut candidates);
            }
            candidates.sort_unstable();
            candidates.dedup();
            for &place in &candidates {
                let [before, after] = [old, new].map(|row| blocks[place].member_of(row.as_deref(), shape));
                if before != after {
                    let edit = edits.entry(place).or_default();
                    edit.removed.extend(before);
                    edit.added.extend(after);
                }
            }
        }
        let edits = edits.into_iter().map(|(place, edit)| (&triggers.names[place], edit));
        edits.filter_map(|(name, edit)| Some((name.clone(), self.blocks.get_mut(name)?.apply(edit)))).collect()
    }
}

/// Files each block under one clause that all its rows meet.
#[derive(Debug, Default)]
struct Triggers {
    names: Vec<Text>,
    fields: HashMap<Text, FieldTriggers>,
    always: Vec<usize>,
}

#[derive(Debug, Default)]
struct FieldTriggers {
    by_value: HashMap<Text, Vec<usize>>,
    /// Patterns by their first character; the other tests under `None`.
    by_initial: HashMap<Option<char>, Vec<(usize, Test)>>,
}

impl Triggers {
    fn new(blocks: &HashMap<Text, Block>) -> Self {
        let mut triggers = Self::default();
        for (place, (name, block)) in blocks.iter().enumerate() {
            triggers.names.push(name.clone());
            let required = block.listing.filter.clauses.iter().filter_map(|clause| match clause {
                Clause::Field { name, test, negated: false } => Some((name, test)),
                _ => None,
            });
            let Some((field, test)) = required.min_by_key(|(field, test)| triggers.crowding(field, test)) else {
                triggers.always.push(place);
                continue;
            };
            let field = triggers.fields.entry(field.clone()).or_default();
            match test {
                Test::AnyOf(values) => {
                    values.iter().for_each(|value| field.by_value.entry(value.clone()).or_default().push(place));
                }
                _ => field.by_initial.entry(initial(test)).or_default().push((place, test.clone())),
            }
        }
        triggers
    }

    /// How many blocks are filed there already. A value that many queries share is likely common among rows too.
    fn crowding(&self, field: &str, test: &Test) -> usize {
        let Some(field) = self.fields.get(field) else { return 0 };
        match test {
            Test::AnyOf(values) => values.iter().filter_map(|value| field.by_value.get(value)).map(Vec::len).sum(),
            _ => field.by_initial.get(&initial(test)).map_or(0, Vec::len),
        }
    }

    /// `tested` remembers the outcome for each term, since the rows of a batch share most of theirs.
    fn collect<'a>(&self, row: &'a Row, tested: &mut HashMap<(&'a str, &'a str), Vec<usize>>, found: &mut Vec<usize>) {
        for (name, value) in row.terms.iter() {
            let Some(field) = self.fields.get(name) else { continue };
            found.extend(field.by_value.get(value).into_iter().flatten());
            if !field.by_initial.is_empty() {
                found.extend(tested.entry((name, value)).or_insert_with(|| field.passed_by(value)).iter());
            }
        }
    }
}

impl FieldTriggers {
    fn passed_by(&self, value: &str) -> Vec<usize> {
        let lists = [None, value.chars().next().map(fold)].map(|initial| self.by_initial.get(&initial));
        let tests = lists.into_iter().flatten().flatten();
        tests.filter(|(_, test)| test.passes(value)).map(|(place, _)| *place).collect()
    }
}

fn initial(test: &Test) -> Option<char> {
    match test {
        Test::Matches(pattern) => pattern.prefix().next(),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;
    use crate::query::Query;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), ..ProptestConfig::default() })]

        #[test]
        fn a_block_stays_the_head_of_its_result(
            commits in prop::collection::vec(prop::collection::btree_map(0..12u8, prop::option::of("[ab][1-3]"), 1..8), 1..20),
        ) {
            let shape = IndexSchema::default();
            let conditions = [json!(["a1", "b2"]), json!({"match": "A*"}), json!({"gt": "a2"}), json!({"not": "b1"})];
            let mut blocks = Blocks::default();
            for condition in &conditions {
                let query = Query::from_json(&json!({"filter": {"k": condition}, "sort": {"field": "k"}})).unwrap();
                let block = Block { listing: query.listing, total: 0, members: BTreeSet::new(), capacity: 4 };
                blocks.insert(condition.to_string().into(), block);
            }
            let mut rows: HashMap<u8, Option<Arc<Row>>> = HashMap::default();
            let mut zsets: HashMap<Text, BTreeSet<Member>> = HashMap::default();

            for commit in commits {
                let deltas: Vec<_> = commit.into_iter().map(|(key, value)| {
                    let id = Text::from(key.to_string());
                    let json = value.map(|value| json!({"k": value}).to_string().into_bytes());
                    let new = json.map(|json| Arc::new(Row::from_copy(id.clone(), 0.0, json, vec![], &shape.fields)));
                    Delta { id, old: rows.insert(key, new.clone()).flatten(), new }
                }).collect();
                for (name, edit) in blocks.apply(&deltas, &shape) {
                    let zset = zsets.entry(name.clone()).or_default();
                    zset.retain(|member| !edit.removed.contains(member));
                    zset.extend(edit.added);
                    while edit.trimmed && zset.len() > blocks.blocks[&name].members.len() {
                        zset.pop_last();
                    }
                }
                for (name, block) in &blocks.blocks {
                    let all: BTreeSet<_> = rows.values().filter_map(|row| block.member_of(row.as_deref(), &shape)).collect();
                    prop_assert_eq!(block.total, all.len() as u64);
                    prop_assert!(block.members.iter().eq(all.iter().take(block.members.len())));
                    prop_assert_eq!(&block.members, &zsets.get(name).cloned().unwrap_or_default());
                }
            }
        }
    }
}
