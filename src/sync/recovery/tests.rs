use super::*;
use crate::model::row::Tenant;
use crate::redis::index_meta::{LAYOUT, Origin};

const CHECKPOINT: u64 = 100;
const END: u64 = 200;

fn position(server: &str, offset: u64, gtids: &str) -> Position {
    let gtids = Some(GtidSet::from_mysql(gtids));
    Position { server: server.into(), file: "log.1".into(), offset, gtids, file_created_at: None }
}

/// Two indexes, `a` and `b`, after a crash that has lost nothing.
fn intact() -> Found {
    let saved = IndexCheckpoint { settings: "s".into(), schema: "f".into(), built: true, ..IndexCheckpoint::default() };
    let meta = Meta {
        layout: LAYOUT,
        origin: Origin { source: "ours".into(), marker: 5 },
        settings: "s".into(),
        schema: "d".into(),
        ownership: "o".into(),
        schemas: Default::default(),
        built: true,
        applied_marker: None,
    };
    let index = |name: &str| FoundIndex {
        name: name.into(),
        settings: "s".into(),
        ownership: "o".into(),
        table: Some(FoundTable { definition: "d".into(), fingerprint: "f".into() }),
        meta: Some(meta.clone()),
        lost: None,
        has_intact_tenant: true,
    };
    Found {
        checkpoint: Checkpoint {
            format: FORMAT,
            source: SourceKind::Binlog,
            position: Some(position("one", CHECKPOINT, "x:1-5")),
            indexes: [("a".into(), saved.clone()), ("b".into(), saved)].into(),
        },
        lease: LeaseRow { source: "ours".into(), epoch: 1, marker: 5, expires_at: 6, now: 7, ..LeaseRow::default() },
        uptime: Duration::from_secs(1000),
        log_end: Some(position("one", END, "x:1-9")),
        indexes: vec![index("a"), index("b")],
    }
}

fn saved_a(found: &mut Found) -> &mut IndexCheckpoint {
    found.checkpoint.indexes.get_mut("a").unwrap()
}

fn meta_a(found: &mut Found) -> &mut Meta {
    found.indexes[0].meta.as_mut().unwrap()
}

fn one_tenant() -> Scope {
    Scope::of([Tenant::named("7")])
}

/// Where the plan starts, and what it has in store for each index.
fn describe(plan: &Checkpoint) -> String {
    let index = |index: &IndexCheckpoint| {
        let repair = index.repair.as_ref().map(|repair| match repair.scope {
            Scope::All => repair.cause.label(),
            Scope::Tenants(_) => format!("tenant {}", repair.cause.label()),
        });
        let flags =
            [(!index.built, "unbuilt"), (index.schema.is_empty(), "guess"), (index.needs_comparison, "compare")];
        let flags = flags.into_iter().filter(|(holds, _)| *holds).map(|(_, flag)| flag.to_owned());
        let words: Vec<_> = repair.into_iter().chain(flags).collect();
        if words.is_empty() { "follow".into() } else { words.join(" ") }
    };
    let start = match plan.position.as_ref().map(|position| position.offset) {
        Some(CHECKPOINT) => "resume",
        Some(_) => "skip",
        None => "outbox",
    };
    format!("{start}: {}; {}", index(&plan.indexes["a"]), index(&plan.indexes["b"]))
}

type Case = (&'static str, fn(&mut Found), &'static str);

#[track_caller]
fn check(cases: &[Case]) {
    for (name, fault, expected) in cases {
        let mut found = intact();
        fault(&mut found);
        assert_eq!(describe(&plan(&found, &Handover::default())), *expected, "{name}");
    }
}

#[test]
fn one_index_s_trouble_leaves_the_other_its_backlog() {
    check(&[
        ("nothing", |_| {}, "resume: follow; follow"),
        ("a new index", |found| _ = found.checkpoint.indexes.remove("a"), "resume: first_build guess; follow"),
        ("other settings", |found| found.indexes[0].settings = "t".into(), "resume: settings; follow"),
        ("another owner column", |found| found.indexes[0].ownership = "p".into(), "resume: settings unbuilt; follow"),
        ("a missing table", |found| found.indexes[0].table = None, "resume: schema guess; follow"),
        ("moved columns", |found| saved_a(found).schema = "g".into(), "resume: schema guess; follow"),
        ("a lost tenant", |found| found.indexes[0].lost = Some(one_tenant()), "resume: tenant redis_loss; follow"),
        ("a dump from before an ALTER", |found| meta_a(found).schema = "e".into(), "resume: redis_loss; follow"),
        ("a lost shard", |found| found.indexes[0].meta = None, "resume: redis_loss; follow"),
        ("MySQL behind Redis", |found| meta_a(found).origin.marker = 6, "resume: lost_position; follow"),
    ]);
}

#[test]
fn a_log_is_resumed_only_if_it_has_all_that_was_applied() {
    const LOST: &str = "skip: lost_position; lost_position";
    check(&[
        ("a shorter log", |found| found.log_end = Some(position("one", 50, "x:1-9")), LOST),
        ("a reset log that has grown", |found| found.log_end = Some(position("one", END, "x:1-2")), LOST),
        ("a replica, after a crash", |found| found.log_end = Some(position("two", END, "x:1-9")), LOST),
        (
            "a replica, after a clean stop",
            |found| {
                found.log_end = Some(position("two", END, "x:1-9"));
                found.lease.expires_at = 0;
            },
            "resume: compare; compare",
        ),
        ("another source", |found| found.log_end = None, "outbox: settings; settings"),
        (
            "an empty Redis",
            |found| {
                for index in &mut found.indexes {
                    index.meta = None;
                    index.has_intact_tenant = false;
                }
            },
            "skip: redis_loss unbuilt; redis_loss unbuilt",
        ),
    ]);
}

#[test]
fn what_the_last_leader_left_undone_is_still_to_do() {
    check(&[
        ("a restart of MySQL", |found| found.uptime = Duration::from_secs(1), "resume: compare; compare"),
        ("a comparison", |found| saved_a(found).needs_comparison = true, "resume: compare; follow"),
        (
            "a reindex of everything",
            |found| {
                for saved in found.checkpoint.indexes.values_mut() {
                    saved.repair = Some(PendingRepair::of_index(Cause::Requested));
                }
            },
            "resume: requested; requested",
        ),
        (
            "a reindex, and a loss",
            |found| {
                saved_a(found).repair = Some(PendingRepair::of_index(Cause::Requested));
                found.indexes[0].lost = Some(one_tenant());
            },
            "resume: redis_loss; follow",
        ),
    ]);
}

#[test]
fn a_handover_counts_for_the_lease_that_it_came_from() {
    let found = Found { log_end: Some(position("two", END, "x:1-9")), ..intact() };
    for (epoch, read, expected) in [(1, "x:1-9", "resume"), (1, "x:1-10", "skip"), (0, "x:1-9", "skip")] {
        let handover = Handover { read: Some((epoch, GtidSet::from_mysql(read))), ..Handover::default() };
        assert!(describe(&plan(&found, &handover)).starts_with(expected), "{epoch} {read}");
    }
}
