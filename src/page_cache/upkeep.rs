//! Keeps a tenant's blocks current, within a budget.
//!
//! The old and new states of a commit's rows become small columns of their own, and each block's conditions are
//! evaluated on those. So a value is tested once for all rows, by the same code that answers queries.

use std::sync::Arc;
use std::time::Instant;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::block::{Block, Edit};
use super::journal::weight_of;
use crate::columns::{Budget, Columns, Exceeded, RowState};
use crate::model::diff::Delta;
use crate::model::schema::IndexSchema;
use crate::model::{HashMap, HashSet, Text};
use crate::query::order::{Member, Sort};

/// Upkeep may cost about as much as writing the rows does, in the units of [`Budget`] for each unit of their weight.
const WORK_PER_WEIGHT: usize = 500;
/// Besides that it may take one part in this many of the time, and save up this much of it.
const SHARE_OF_TIME: usize = 10;
const MAX_SAVED_WORK: usize = 20_000_000;
/// Each named field costs every commit a column, whether or not a row has it.
const MAX_NAMED_FIELDS: usize = 64;
const MATCH_WORK: usize = 30;

/// The blocks of one tenant, by name.
#[derive(Default)]
pub struct Blocks {
    blocks: IndexMap<Text, Block, RandomState>,
    /// While this is known, the blocks that are cheapest to keep come first.
    read: Option<ReadFields>,
}

/// The fields that any block reads.
enum ReadFields {
    Every,
    Only(HashSet<Text>),
}

impl ReadFields {
    fn of<'a>(blocks: impl Iterator<Item = &'a Block>) -> Self {
        let mut all = HashSet::default();
        for block in blocks {
            let Some(fields) = block.listing.fields() else { return Self::Every };
            all.extend(fields.map(Text::new));
            if all.len() > MAX_NAMED_FIELDS {
                return Self::Every;
            }
        }
        Self::Only(all)
    }

    fn names(&self) -> Option<impl Iterator<Item = &str>> {
        match self {
            Self::Every => None,
            Self::Only(fields) => Some(fields.iter().map(Text::as_str)),
        }
    }
}

impl Blocks {
    pub fn get(&self, name: &str) -> Option<&Block> {
        self.blocks.get(name)
    }

    pub fn names(&self) -> impl Iterator<Item = &Text> {
        self.blocks.keys()
    }

    pub fn is_empty(&self) -> bool {
        self.blocks.is_empty()
    }

    pub fn insert(&mut self, name: Text, block: Block) {
        self.read = None;
        self.blocks.insert(name, block);
    }

    pub fn remove(&mut self, name: &str) {
        self.read = None;
        self.blocks.swap_remove(name);
    }

    /// Returns what changed in each block, and the blocks that the budget did not reach, which are now out of date.
    fn apply(
        &mut self,
        deltas: &[Delta],
        schema: &Arc<IndexSchema>,
        budget: &mut Budget,
    ) -> (Vec<(Text, Edit)>, Vec<Text>) {
        let read = self.read.get_or_insert_with(|| {
            self.blocks.sort_by_cached_key(|_, block| block.listing.filter.cost());
            ReadFields::of(self.blocks.values())
        });
        let mut changed = ChangedRows::new(deltas, schema, read.names());
        let mut edits = Vec::new();
        let mut too_costly = Vec::new();
        for (name, block) in &mut self.blocks {
            match changed.apply_to(block, budget) {
                Ok(Some(edit)) => edits.push((name.clone(), edit)),
                Ok(None) => {}
                Err(_) => too_costly.push(name.clone()),
            }
        }
        (edits, too_costly)
    }
}

/// The work that upkeep has saved up. However many blocks there are, they cannot multiply the cost of writes.
pub struct Allowance {
    saved: usize,
    saved_at: Instant,
}

impl Allowance {
    pub fn new(now: Instant) -> Self {
        Self { saved: MAX_SAVED_WORK, saved_at: now }
    }

    /// Returns what a commit changed in each block, and the blocks that must be dropped instead.
    pub fn follow(
        &mut self,
        blocks: &mut Blocks,
        deltas: &[Delta],
        schema: &Arc<IndexSchema>,
        now: Instant,
    ) -> (Vec<(Text, Edit)>, Vec<Text>) {
        self.spend(deltas, now, |budget| blocks.apply(deltas, schema, budget))
    }

    /// Applies the commits that a block has missed; nothing if that costs too much.
    pub fn replay(
        &mut self,
        mut block: Block,
        commits: Vec<&[Delta]>,
        schema: &Arc<IndexSchema>,
        now: Instant,
    ) -> Option<Block> {
        for deltas in commits {
            let mut changed = ChangedRows::new(deltas, schema, block.listing.fields());
            self.spend(deltas, now, |budget| changed.apply_to(&mut block, budget)).ok()?;
        }
        Some(block)
    }

    fn spend<T>(&mut self, deltas: &[Delta], now: Instant, work: impl FnOnce(&mut Budget) -> T) -> T {
        let earned = now.duration_since(self.saved_at).as_nanos() / SHARE_OF_TIME as u128;
        let saved = (self.saved as u128 + earned).min(MAX_SAVED_WORK as u128) as usize;
        let mut budget = Budget::of_work(saved + WORK_PER_WEIGHT * weight_of(deltas));
        let outcome = work(&mut budget);
        self.saved = budget.work_left();
        self.saved_at = now;
        outcome
    }
}

/// Each row of a commit twice: as it was under an even number, and as it is under the next.
struct ChangedRows {
    columns: Columns,
    /// Blocks share few sorts, so a row's member is written once for each sort and grade.
    members: HashMap<Sort, Vec<Option<(u8, Member)>>>,
}

impl ChangedRows {
    fn new<'a>(deltas: &[Delta], schema: &Arc<IndexSchema>, fields: Option<impl Iterator<Item = &'a str>>) -> Self {
        let mut columns = Columns::of_fields(schema.clone(), fields);
        let states = deltas.iter().flat_map(|Delta { id, old, new }| [(id, old), (id, new)]);
        columns.extend(states.map(|(id, row)| (id, RowState::of_row(row))));
        Self { columns, members: HashMap::default() }
    }

    /// Nothing if the block stays as it is.
    fn apply_to(&mut self, block: &mut Block, budget: &mut Budget) -> Result<Option<Edit>, Exceeded> {
        let Self { columns, members } = self;
        let sort = &block.listing.sort;
        let matches = columns.filter(&block.listing.filter, budget)?;
        if matches.rows.is_clear() {
            return Ok(None);
        }
        budget.spend(MATCH_WORK * matches.count())?;
        let members = members.entry(sort.clone()).or_insert_with(|| vec![None; columns.added_count()]);

        let mut edit = Edit::default();
        let mut total = block.total;
        for row in matches.rows.ones() {
            let other_state = row ^ 1;
            let grade = matches.grade_of(row);
            let keeps_its_place = matches.rows.contains(other_state)
                && matches.grade_of(other_state) == grade
                && columns.have_equal_keys(row, other_state, sort);
            if keeps_its_place {
                continue;
            }
            let member = match members[row].take() {
                Some((known_grade, member)) if known_grade == grade => member,
                _ => columns.member(row, grade, sort, budget)?,
            };
            let (_, member) = members[row].insert((grade, member));
            let is_old = row % 2 == 0;
            total = if is_old { total.saturating_sub(1) } else { total + 1 };
            if block.reaches(member) {
                let list = if is_old { &mut edit.removed } else { &mut edit.added };
                list.push(member.clone());
            }
        }
        Ok((total != block.total || edit.len() > 0).then(|| block.apply(edit, total)))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;
    use crate::model::row::{Row, RowCopy};
    use crate::query::Query;

    fn empty_block(query: &Value) -> Block {
        Block { listing: Query::from_json(query).unwrap().listing, total: 0, members: BTreeSet::new(), capacity: 4 }
    }

    fn row(id: &Text, document: Value) -> Arc<Row> {
        Arc::new(Row::from_copy(id.clone(), RowCopy::of(0.0, document), &Default::default()))
    }

    #[test]
    fn patterns_past_the_budget_are_dropped_and_cheap_blocks_kept() {
        let mut blocks = Blocks::default();
        for number in 0..1000 {
            let query = json!({"filter": {"text": {"contains": format!("word{number}")}}});
            blocks.insert(number.to_string().into(), empty_block(&query));
        }
        blocks.insert("cheap".into(), empty_block(&json!({"filter": {"k": 1}})));
        let insert = |number: usize| {
            let id = Text::from(number.to_string());
            Delta { new: Some(row(&id, json!({"k": 1, "text": format!("{number:x>1000}")}))), old: None, id }
        };
        let now = Instant::now();
        let mut allowance = Allowance::new(now);

        let (_, dropped) = allowance.follow(&mut blocks, &[insert(0)], &Arc::default(), now);
        assert!(dropped.is_empty());
        let (_, dropped) = allowance.follow(&mut blocks, &Vec::from_iter((1..2000).map(insert)), &Arc::default(), now);
        assert!(dropped.len() > 850, "{}", dropped.len());
        assert_eq!(blocks.get("cheap").unwrap().total, 2000);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), ..ProptestConfig::default() })]

        #[test]
        fn a_block_stays_the_head_of_its_result(
            commits in prop::collection::vec(
                prop::collection::btree_map(0..12u8, prop::option::of(prop::collection::vec("[ab][1-3]?a?", 0..3)), 1..8),
                1..20,
            ),
        ) {
            let schema = Arc::new(IndexSchema::default());
            let mut blocks = Blocks::default();
            for condition in [json!(["a1", "b2"]), json!({"match": "A*"}), json!({"gt": "a2"}), json!({"not": "b1"})] {
                for sort in [json!({"field": "k"}), json!({})] {
                    let query = json!({"filter": {"k": condition}, "sort": sort});
                    blocks.insert(query.to_string().into(), empty_block(&query));
                }
            }
            for query in [json!({"q": "a"}), json!({"q": "a1 2"}), json!({"sort": [{"field": "k"}, {"descending": true}]})] {
                blocks.insert(query.to_string().into(), empty_block(&query));
            }
            let mut rows: HashMap<Text, Option<Arc<Row>>> = HashMap::default();
            let mut zsets: HashMap<Text, BTreeSet<Member>> = HashMap::default();

            for commit in commits {
                let mut deltas = Vec::new();
                for (key, values) in commit {
                    let id = Text::from(key.to_string());
                    let new = values.map(|values| row(&id, json!({"k": values})));
                    deltas.push(Delta { old: rows.insert(id.clone(), new.clone()).flatten(), id, new });
                }
                let (edits, _) = blocks.apply(&deltas, &schema, &mut Budget::unlimited());
                for (name, edit) in edits {
                    let zset = zsets.entry(name.clone()).or_default();
                    zset.retain(|member| !edit.removed.contains(member));
                    zset.extend(edit.added);
                    while edit.trimmed && zset.len() > blocks.blocks[&name].members.len() {
                        zset.pop_last();
                    }
                }

                let mut columns = Columns::new(schema.clone());
                columns.extend(rows.iter().map(|(id, row)| (id, RowState::of_row(row))));
                for (name, block) in &blocks.blocks {
                    let budget = &mut Budget::unlimited();
                    let matches = columns.filter(&block.listing.filter, budget).unwrap();
                    let member = |row| columns.member(row, matches.grade_of(row), &block.listing.sort, budget).unwrap();
                    let all: BTreeSet<_> = matches.rows.ones().map(member).collect();
                    prop_assert_eq!(block.total, all.len() as u64);
                    prop_assert!(block.members.iter().eq(all.iter().take(block.members.len())));
                    prop_assert_eq!(&block.members, &zsets.get(name).cloned().unwrap_or_default());
                }
            }
        }
    }
}
