//! Makes Redis equal to MySQL, in place and between live changes.
//!
//! A first pass over both sides only finds suspects; it races with live changes and may name too
//! many. Each suspect is then read again in turn with the stream and written whole, which is right
//! whether or not it was wrong. A row that changes meanwhile reaches Redis through the stream.

use std::sync::Arc;
use std::time::Instant;

use super::writer::Work;
use super::{Index, Term};
use crate::coordination::checkpoint::PendingRepair;
use crate::error::Result;
use crate::model::row::{Change, Id, Stale, Tenant, TenantRef};
use crate::model::scope::Scope;
use crate::model::sketch::Sketch;
use crate::mysql::select::{Walk, batches, reread};
use crate::redis::scan::{Chunk, Depth};
use crate::sync::compare::Comparison;

/// After rewriting more rows than this, a new sketch costs less than checking their sets one by one.
const MANY_ROWS: usize = 10_000;

pub async fn run(term: Arc<Term>, index: usize) -> Result<()> {
    let (mut news, name) = (term.ledger.subscribe(), &term.indexes[index].keys.name);
    loop {
        let Some(PendingRepair { scope, cause }) = term.ledger.begin(index) else {
            _ = news.changed().await;
            continue;
        };
        let (started, cause) = (Instant::now(), cause.label());
        tracing::info!(index = name, cause, whole = scope == Scope::All, "reconciling");
        metrics::counter!("facetsync_reconciles_total", "index" => name.clone(), "cause" => cause).increment(1);
        Reconcile { term: &term, index, scope: &scope }.run().await?;
        term.send(Work::Reconciled { index, scope }).await;
        term.flush().await;
        tracing::info!(index = name, millis = started.elapsed().as_millis() as u64, "reconciled");
    }
}

struct Reconcile<'a> {
    term: &'a Term,
    index: usize,
    scope: &'a Scope,
}

impl Reconcile<'_> {
    async fn run(&self) -> Result<()> {
        let (term, Index { table, keys, .. }) = (self.term, &self.term.indexes[self.index]);
        // What caused this reconcile may be in the binlog and not yet visible.
        term.lease.mark().await?;
        term.flush().await;
        let comparison =
            Comparison { db: &term.db, redis: &term.redis, table, keys, scope: self.scope, is_paced: false };
        if comparison.tenants().await?.is_empty() {
            return self.rewrite(self.scope, None).await.map(drop);
        }

        if *self.scope != Scope::All {
            // Nothing says which tenant a skipped row is of.
            self.remove_strangers(&comparison, vec![Tenant::SkippedRows], |_| true).await?;
        }
        let progress = |rows| term.ledger.advance(self.index, rows);
        let mut sketch = comparison.sketch(&progress).await?;
        let Some(suspects) = comparison.narrowed_to(&sketch) else { return Ok(()) };
        // First, so that a row which has moved never shows under both tenants.
        self.remove_strangers(&comparison, sketch.suspect_tenants(), |id| sketch.suspects(id)).await?;
        let rewritten = self.rewrite(&suspects, Some(&sketch)).await?;
        term.flush().await;
        if rewritten > MANY_ROWS {
            sketch = Comparison { scope: &suspects, ..comparison }.sketch(&progress).await?;
        }
        let mut scan = comparison.scan(sketch.suspect_tenants(), Depth::Everything);
        while let Some((tenant, chunk)) = scan.next().await? {
            self.sweep(tenant, chunk, &sketch).await?;
        }
        Ok(())
    }

    /// Writes the table's suspect rows, or without a sketch all of them. Returns how many.
    async fn rewrite(&self, scope: &Scope, sketch: Option<&Sketch>) -> Result<usize> {
        let (term, index) = (self.term, self.index);
        let (mut walk, mut walked, mut written) = (Walk::new(&term.indexes[index].table, scope), 0, 0);
        loop {
            let mut turn = term.turn.lock().await;
            term.mark(&mut turn).await?;
            let Some(rows) = walk.next(&term.db).await? else { return Ok(written) };
            let records = rows.records(|id| sketch.is_none_or(|sketch| sketch.suspects(id)));
            let records = records.filter(|record| record.entries().any(|(tenant, _)| scope.contains(tenant)));
            let changes: Vec<_> = records.map(|record| Change { was: None, record }).collect();
            (walked, written) = (walked + rows.len(), written + changes.len());
            term.send(Work::Rows { index, changes, repair: true }).await;
            term.ledger.advance(index, walked as u64);
        }
    }

    /// Takes the suspects out of the tenants that they no longer belong to.
    async fn remove_strangers(
        &self,
        comparison: &Comparison<'_>,
        tenants: Vec<Tenant>,
        suspects: impl Fn(&str) -> bool,
    ) -> Result<()> {
        let mut scan = comparison.scan(tenants, Depth::Copies);
        while let Some((tenant, chunk)) = scan.next().await? {
            self.refresh(&tenant, &chunk, &suspects, |change| change.record.in_tenant(&tenant).is_none()).await?;
        }
        Ok(())
    }

    /// Removes what Redis holds without reason.
    async fn sweep(&self, tenant: Tenant, chunk: Chunk, sketch: &Sketch) -> Result<()> {
        let Chunk::Members { field, mut sets } = chunk else {
            return self.refresh(&tenant, &chunk, |id| sketch.suspects(id), |_| true).await;
        };
        sets.iter_mut().for_each(|(_, ids)| ids.retain(|id| sketch.suspects(id)));
        self.term.send(Work::Prune { tenant: TenantRef { index: self.index, tenant }, field, sets }).await;
        Ok(())
    }

    /// Reads the chunk's suspects again, and writes those that are `wanted`.
    async fn refresh(
        &self,
        tenant: &Tenant,
        chunk: &Chunk,
        suspects: impl Fn(&str) -> bool,
        wanted: impl Fn(&Change) -> bool,
    ) -> Result<()> {
        let (term, index, table) = (self.term, self.index, &self.term.indexes[self.index].table);
        let ids = chunk.facts().map(|(id, _)| id).filter(|id| suspects(id));
        let stale: Vec<_> = ids.map(|id| Stale { was: Some(tenant.clone()), id: Id::from(id) }).collect();
        for stale in batches(table, &stale) {
            let mut turn = term.turn.lock().await;
            term.mark(&mut turn).await?;
            let mut changes = reread(&term.db, table, stale).await?;
            changes.retain(&wanted);
            term.send(Work::Rows { index, changes, repair: true }).await;
        }
        Ok(())
    }
}
