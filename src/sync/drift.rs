//! Compares the whole index with MySQL now and then, for changes that bypassed the log.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::ledger::PULSE;
use super::{Index, Term, outlived};
use crate::admin::verify::differences;
use crate::coordination::checkpoint::PendingRepair;
use crate::error::Result;
use crate::model::scope::{Cause, Scope};
use crate::sync::compare::Comparison;

/// After a comparison, rest this many times as long as it took.
const REST: u32 = 20;

/// An index that `is_doubted` is compared at once, and at full speed.
pub async fn run(term: Arc<Term>, index: usize, is_doubted: bool) -> Result<()> {
    if is_doubted {
        compare(&term, index, false).await;
        term.doubted.fetch_sub(1, Ordering::Relaxed);
    }
    let interval = Duration::from_secs(term.access.config.drift.interval_seconds.into());
    let mut pause = interval;
    while !interval.is_zero() {
        tokio::time::sleep(pause).await;
        pause = interval.max(compare(&term, index, true).await * REST);
    }
    outlived().await
}

/// Tries until it gets through, and returns how long that attempt took.
async fn compare(term: &Term, index: usize, is_paced: bool) -> Duration {
    let Index { table, keys, .. } = &term.indexes[index];
    let comparison = Comparison { db: &term.db, redis: &term.redis, table, keys, scope: &Scope::All, is_paced };
    loop {
        while term.ledger.owes(index) {
            tokio::time::sleep(PULSE).await;
        }
        let started = Instant::now();
        match differences(&term.access, index, &comparison, &|_| {}).await {
            Ok(found) if found.count() == 0 => {}
            Ok(found) => {
                tracing::warn!(index = keys.name, rows = found.count(), "the index has drifted from MySQL");
                metrics::counter!("facetsync_drift_rows_total", "index" => keys.name.clone())
                    .increment(found.count() as u64);
                term.ledger.owe(index, PendingRepair { scope: found.scope(), cause: Cause::Drift });
            }
            Err(error) => {
                tracing::warn!(%error, "the background comparison must start again");
                tokio::time::sleep(PULSE.max(started.elapsed())).await;
                continue;
            }
        }
        return started.elapsed();
    }
}
