use std::collections::BTreeMap;

use compact_str::ToCompactString;
use fastrand::Rng;

use super::*;
use crate::model::Text;

const ROW_WEIGHT: usize = TURN_WEIGHT / 10;

fn tenant(number: u8) -> Tenant {
    Tenant::named(&number.to_string())
}

fn changes_of(number: u8, count: usize, change: fn(Text) -> Change) -> Changes {
    let mut changes = Changes::default();
    (0..count).for_each(|id| changes.push(tenant(number), change(id.to_compact_string()), ROW_WEIGHT));
    changes
}

fn take(backlog: &mut Backlog) -> Option<Turn> {
    backlog.take_turn(Instant::now())
}

#[test]
fn a_small_tenant_is_served_after_one_turn_of_a_burst() {
    let mut backlog = Backlog::default();
    for feed in 1..=50 {
        backlog.push(feed, changes_of(8, 10, Change::Reread), true);
    }
    backlog.push(51, changes_of(7, 1, Change::Reread), true);

    let first = take(&mut backlog).unwrap();
    assert_eq!(first.now_pending, [tenant(8)]);
    let second = take(&mut backlog).unwrap();
    assert_eq!((&second.changes[0].0, second.now_pending.len()), (&tenant(7), 0));
    backlog.finish(first.receipt);
    backlog.finish(second.receipt);
    assert_eq!(backlog.oldest_unserved(), FeedNumber::MAX);
    assert!(backlog.oldest_unapplied() < 10);
}

#[test]
fn a_tenant_with_many_deletes_is_held_and_pending_until_it_is_released() {
    let mut backlog = Backlog::default();
    backlog.push(1, changes_of(8, MANY_DELETES, Change::Gone), true);
    assert_eq!(backlog.take_suspects(10), [tenant(8)]);
    let turn = take(&mut backlog).unwrap();
    assert_eq!((turn.changes.len(), turn.now_pending), (0, vec![tenant(8)]));

    let checked_at = backlog.now();
    backlog.push(2, changes_of(8, 1, Change::Reread), true);
    backlog.discard(&tenant(8), checked_at);
    assert!(take(&mut backlog).is_none());
    backlog.release(&tenant(8));
    let turn = take(&mut backlog).unwrap();
    assert_eq!((turn.changes[0].1.len(), turn.no_longer_pending), (1, vec![tenant(8)]));
}

#[test]
fn a_queue_that_overflows_stays_pending_until_its_repair_is_over() {
    let mut backlog = Backlog::default();
    let overflows = |feed: &u64| !backlog.push(*feed, changes_of(8, 1 << 16, Change::Reread), true).is_empty();
    assert_eq!((1..100).find(overflows), Some(32));
    backlog.abandon(tenant(8));
    assert_eq!((backlog.bytes, backlog.oldest_unapplied()), (0, FeedNumber::MAX));
    assert_eq!(take(&mut backlog).unwrap().now_pending, [tenant(8)]);
    assert!(take(&mut backlog).is_none());
    backlog.note_repaired(|_| true);
    assert_eq!(take(&mut backlog).unwrap().no_longer_pending, [tenant(8)]);
}

/// What Redis would hold, and what it has been told.
#[derive(Default)]
struct Applied {
    rows: HashSet<(Tenant, Text)>,
    pending: HashSet<Tenant>,
    counts: HashMap<Tenant, usize>,
}

impl Applied {
    fn apply(&mut self, turn: &mut Turn) {
        self.pending.extend(turn.now_pending.drain(..));
        for (tenant, changes) in turn.changes.drain(..) {
            *self.counts.entry(tenant.clone()).or_default() += changes.len();
            for change in changes {
                match change {
                    Change::Gone(id) => self.rows.remove(&(tenant.clone(), id)),
                    other => self.rows.insert((tenant.clone(), other.id().clone())),
                };
            }
        }
        turn.no_longer_pending.iter().for_each(|tenant| assert!(self.pending.remove(tenant)));
    }
}

#[test]
fn any_order_of_feeds_and_turns_keeps_moves_marks_and_progress_true() {
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let mut backlog = Backlog::default();
        let mut owners: BTreeMap<Text, Tenant> = BTreeMap::new();
        let mut applied = Applied::default();
        // How many changes each tenant had been sent, after each feed.
        let mut sent = vec![HashMap::<Tenant, usize>::default()];

        for feed in 1..=60 {
            let mut changes = Changes::default();
            for _ in 0..rng.usize(..25) {
                let id = rng.u8(..40).to_compact_string();
                let new_owner = if rng.u8(..20) == 0 { tenant(rng.u8(..4)) } else { tenant(0) };
                let new_owner = owners.get(&id).filter(|_| rng.u8(..15) > 0).cloned().unwrap_or(new_owner);
                if let Some(old) = owners.insert(id.clone(), new_owner.clone()).filter(|old| *old != new_owner) {
                    changes.note_move(&old, &new_owner);
                    changes.push(old, Change::Gone(id.clone()), ROW_WEIGHT);
                }
                changes.push(new_owner, Change::Reread(id), ROW_WEIGHT);
            }
            let mut counts = sent[sent.len() - 1].clone();
            for (tenant, part) in &changes.by_tenant {
                *counts.entry(tenant.clone()).or_default() += part.changes.len();
            }
            sent.push(counts);
            backlog.push(feed, changes, false);
            backlog.open_feed = (feed < 60 && rng.bool()).then_some(feed);

            for _ in 0..if feed < 60 { rng.usize(..3) } else { usize::MAX } {
                let Some(mut turn) = take(&mut backlog) else { break };
                applied.apply(&mut turn);
                backlog.finish(turn.receipt);
                let ids: HashSet<_> = applied.rows.iter().map(|(_, id)| id).collect();
                assert_eq!(ids.len(), applied.rows.len(), "seed {seed}: a row is under two tenants");

                let before = |oldest: FeedNumber| &sent[(oldest - 1).min(feed) as usize];
                let has = |tenant: &Tenant, count: &usize| applied.counts.get(tenant) >= Some(count);
                assert!(
                    before(backlog.oldest_unapplied()).iter().all(|(tenant, count)| has(tenant, count)),
                    "seed {seed}"
                );
                let is_served = |(tenant, count)| has(tenant, count) || applied.pending.contains(tenant);
                assert!(before(backlog.oldest_unserved()).iter().all(is_served), "seed {seed}");
            }
        }
        assert_eq!(applied.rows, owners.into_iter().map(|(id, tenant)| (tenant, id)).collect(), "seed {seed}");
        assert!(backlog.is_empty() && applied.pending.is_empty() && backlog.bytes == 0, "seed {seed}");
    }
}

#[test]
fn changes_from_before_a_statement_are_read_again() {
    let mut backlog = Backlog::default();
    backlog.push(1, changes_of(7, 1, Change::Gone), true);
    backlog.distrust_queued();
    backlog.push(2, changes_of(7, 1, Change::Gone), true);
    let changes: Vec<_> = take(&mut backlog).unwrap().changes.into_iter().flat_map(|(_, changes)| changes).collect();
    assert!(matches!(changes[..], [Change::Reread(_), Change::Gone(_)]), "{changes:?}");
}

#[test]
fn a_tenant_that_was_left_pending_stays_so_until_the_stream_has_caught_up() {
    let mut backlog = Backlog::default();
    backlog.inherit_pending(&tenant(7));
    assert!(take(&mut backlog).unwrap().no_longer_pending.is_empty());
    assert!(take(&mut backlog).is_none());
    backlog.has_passed_barrier = true;
    assert_eq!(take(&mut backlog).unwrap().no_longer_pending, [tenant(7)]);
}
