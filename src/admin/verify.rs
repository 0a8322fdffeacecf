//! Names the rows that differ between MySQL and Redis.
//!
//! A suspect is reported only if it stands still in MySQL while the worker catches up, and Redis
//! differs all the same; so live writes raise no false alarms.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::wait::wait_for;
use crate::error::Result;
use crate::model::Text;
use crate::model::repair::Scope;
use crate::model::row::{Expected, Id, Record, RowKey, Tenant};
use crate::model::sketch::Fact;
use crate::mysql::db::Db;
use crate::mysql::select::{IDS_PER_SELECT, reread};
use crate::mysql::table_set::TableSet;
use crate::mysql::walk::Walk;
use crate::redis::access::Access;
use crate::redis::inspect;
use crate::redis::scan::Depth;
use crate::redis::stamp::Stamp;
use crate::sync::compare::{Comparison, OnProgress};

/// The search stops after this many rows.
pub const MAX_ROWS: usize = 1000;
/// A row that flips between two values can look still; not this many times running.
const MAX_ROUNDS: usize = 8;
const CATCH_UP: Duration = Duration::from_secs(300);

/// The fields and values of the sets that a row was seen in.
type SeenIn = Vec<(Text, Text)>;
type Suspects = BTreeMap<(Tenant, Id), SeenIn>;

/// What is wrong with each row that differs.
#[derive(Debug, Default)]
pub struct Differences {
    pub(crate) rows: BTreeMap<(Tenant, Id), Vec<String>>,
    /// The rows that several tables have, each with the labels of those. No repair can mend that.
    in_several_tables: BTreeMap<(Tenant, Id), String>,
    /// Why each table that is left out cannot be indexed.
    refused_tables: Vec<String>,
}

impl Differences {
    pub fn count(&self) -> usize {
        self.rows.len()
    }

    /// One line for each thing that differs.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        self.rows.iter().flat_map(|((tenant, id), problems)| {
            let id = RowKey::of_entry(tenant, id).id;
            let row = if id.is_empty() { String::new() } else { format!(", row {id:?}") };
            problems.iter().map(move |problem| format!("{tenant}{row}: {problem}"))
        })
    }

    /// One line for each thing that has to change in MySQL.
    pub fn table_problems(&self) -> impl Iterator<Item = String> {
        let line = |((tenant, id), tables): (&(Tenant, Id), _)| {
            format!("{tenant}, row {id:?}: is in {tables}; the first one counts")
        };
        self.refused_tables.iter().cloned().chain(self.in_several_tables.iter().map(line))
    }

    /// Takes two reads of each row, since one that is moving may be seen in both its tables.
    fn note_holders<'a>(&mut self, reads: impl Iterator<Item = (&'a Record, &'a Record)>) {
        for (record, _) in reads.filter(|(first, second)| first.holders() == second.holders()) {
            let holders = Vec::from_iter(record.holders());
            if holders.len() > 1 && self.in_several_tables.len() < MAX_ROWS {
                self.in_several_tables
                    .insert((record.key.tenant.clone(), record.key.id.clone()), holders.join(" and "));
            }
        }
    }

    pub(crate) fn scope(&self) -> Scope {
        if self.count() >= MAX_ROWS {
            Scope::All
        } else {
            Scope::of(self.rows.keys().map(|(tenant, _)| tenant.clone()))
        }
    }
}

/// Compares one index, or one tenant of it. `progress` is told the rows read and the rows expected.
pub async fn verify(
    access: &Access,
    index: &str,
    tenant: Option<&str>,
    progress: impl Fn(u64, u64) + Sync,
) -> Result<Differences> {
    let config = &access.config;
    let index = config.position_of(Some(index))?;
    let db = &Db::connect(config).await?;
    catch_up(access, index).await?;
    let tables = &TableSet::of_index(db, config, index).await?;
    let scope = &tenant.map_or(Scope::All, |name| Scope::of([tables.schema.tenant_named(name)]));
    let redis = &access.another().await?;
    let comparison = Comparison { db, redis, tables, keys: &access.keys[index], scope, is_paced: false };
    let found = differences(access, index, &comparison, &|rows| progress(rows, tables.estimated_rows)).await?;
    let is_in_scope = |name| tables.settings.tenant_of(name).is_none_or(|tenant| scope.contains(&tenant));
    let refused = tables.refused().iter().filter(|(name, _)| is_in_scope(name));
    Ok(Differences { refused_tables: refused.map(|(_, reason)| reason.clone()).collect(), ..found })
}

pub(crate) async fn differences(
    access: &Access,
    index: usize,
    comparison: &Comparison<'_>,
    progress: OnProgress<'_>,
) -> Result<Differences> {
    let sketch = comparison.sketch(progress).await?;
    let mut trial = Trial { access, index, comparison, suspects: Suspects::new(), found: Differences::default() };
    let Some(scope) = comparison.narrowed_to(&sketch) else { return Ok(trial.found) };

    let (mut walk, mut pace) = (Walk::new(comparison.tables, &scope), comparison.pace());
    while let Some(rows) = walk.next(comparison.db).await?.filter(|_| !trial.is_over()) {
        for record in rows.records(|key| sketch.suspects_row(key)) {
            for (tenant, row) in record.entries().filter(|(tenant, _)| comparison.scope.contains(tenant)) {
                trial.suspects.entry((tenant.clone(), row.id.clone())).or_default();
            }
        }
        trial.hear(IDS_PER_SELECT).await?;
        pace.rest().await;
    }
    let mut scan = comparison.scan(sketch.suspect_tenants(), Depth::Everything);
    while let Some((tenant, chunk)) = scan.next().await?.filter(|_| !trial.is_over()) {
        for (id, fact) in chunk.facts().filter(|(id, _)| sketch.suspects(id)) {
            let seen_in = trial.suspects.entry((tenant.clone(), id.into())).or_default();
            if let Fact::Member((field, value)) = fact {
                seen_in.push((field.into(), value.into()));
            }
        }
        trial.hear(IDS_PER_SELECT).await?;
    }
    trial.hear(1).await?;
    Ok(trial.found)
}

/// Without a worker there is nothing to wait for, and whatever differs does so for good.
async fn catch_up(access: &Access, index: usize) -> Result<()> {
    let has_worker = || async { access.summary(index).await.map(|summary| summary.leader.is_some()) };
    let worker_gone = async {
        while has_worker().await? {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        Ok(())
    };
    if !has_worker().await? {
        return Ok(());
    }
    tokio::select! {
        caught_up = wait_for(access, std::slice::from_ref(&index), None, CATCH_UP) => caught_up,
        gone = worker_gone => gone,
    }
}

struct Trial<'a> {
    access: &'a Access,
    index: usize,
    comparison: &'a Comparison<'a>,
    suspects: Suspects,
    found: Differences,
}

impl Trial<'_> {
    fn is_over(&self) -> bool {
        self.found.count() >= MAX_ROWS
    }

    /// Decides on the suspects in batches, for as long as there are `at_least` of them.
    async fn hear(&mut self, at_least: usize) -> Result<()> {
        while self.suspects.len() >= at_least && !self.is_over() {
            let mut batch: Suspects = std::iter::from_fn(|| self.suspects.pop_first()).take(IDS_PER_SELECT).collect();
            let (mut problems, mut stamps) = (Vec::new(), Vec::new());
            for round in 0..MAX_ROUNDS {
                problems = self.examine(&mut batch, round > 0).await?;
                let earlier = std::mem::replace(&mut stamps, self.versions(&batch).await?);
                if batch.is_empty() || round > 1 && earlier == stamps {
                    break;
                }
            }
            for (row, mut problems) in batch.into_keys().zip(problems) {
                let known = self.found.rows.entry(row).or_default();
                problems.retain(|problem| !known.contains(problem));
                known.extend(problems);
            }
        }
        Ok(())
    }

    /// Keeps the suspects that differ although they stood still, and returns what is wrong with each.
    async fn examine(&mut self, batch: &mut Suspects, waits: bool) -> Result<Vec<Vec<String>>> {
        let mut problems = Vec::new();
        let suspects: Vec<_> = batch.iter().collect();
        while problems.len() < suspects.len() {
            problems.extend(self.examine_some(&suspects[problems.len()..], waits).await?);
        }
        let mut verdicts = problems.iter();
        batch.retain(|_, _| verdicts.next().is_some_and(|problems| !problems.is_empty()));
        problems.retain(|problems| !problems.is_empty());
        Ok(problems)
    }

    /// What is wrong with each of the first suspects, as many as one read of MySQL takes.
    async fn examine_some(&mut self, suspects: &[(&(Tenant, Id), &SeenIn)], waits: bool) -> Result<Vec<Vec<String>>> {
        let Comparison { db, redis, tables, keys, .. } = *self.comparison;
        let row_keys: Vec<_> = suspects.iter().map(|((tenant, id), _)| RowKey::of_entry(tenant, id)).collect();
        let first_read = reread(db, tables, &row_keys).await?;
        let before = Expected::of(&first_read);
        if waits {
            catch_up(self.access, self.index).await?;
        }
        let mut problems = Vec::new();
        for ((tenant, id), seen_in) in &suspects[..first_read.len()] {
            let seen_in: Vec<_> = seen_in.iter().map(|(field, value)| (field.as_str(), value.as_str())).collect();
            let expected = before.get(tenant, id).map(Arc::as_ref);
            problems.push(inspect::differences(redis, &keys.tenant(tenant), id, expected, &seen_in).await?);
        }

        let second_read = reread(db, tables, &row_keys[..first_read.len()]).await?;
        let after = Expected::of(&second_read);
        self.found.note_holders(first_read.iter().zip(&second_read));
        problems.truncate(second_read.len());
        for (problems, ((tenant, id), _)) in problems.iter_mut().zip(suspects) {
            problems.retain(|_| before.agrees_with(&after, tenant, id));
        }
        Ok(problems)
    }

    async fn versions(&self, batch: &Suspects) -> Result<Vec<Option<u64>>> {
        let mut keys: Vec<_> = batch.keys().map(|(tenant, _)| self.comparison.keys.tenant(tenant).stamp()).collect();
        keys.dedup();
        Ok(Stamp::read(self.comparison.redis, keys).await?.into_iter().map(|stamp| Some(stamp?.version)).collect())
    }
}
