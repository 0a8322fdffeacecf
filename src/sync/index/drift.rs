//! Compares the whole index with MySQL now and then, for changes that bypassed the log.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::feeder::Feeder;
use crate::admin::verify::differences;
use crate::error::Result;
use crate::model::repair::{Cause, PendingRepair, Scope};
use crate::redis::access::Access;
use crate::sync::compare::Comparison;
use crate::sync::heartbeat::HEARTBEAT;
use crate::sync::wait_for_cancel;

/// After a comparison, rest this many times as long as it took.
const REST: u32 = 20;

#[derive(Clone, Copy, PartialEq)]
enum Speed {
    Full,
    Paced,
}

pub async fn run(feeder: Feeder, access: Arc<Access>) -> Result<()> {
    let needs_comparison = feeder.index.state().repairs.needs_comparison;
    if needs_comparison {
        feeder.claim(&Scope::All).await;
        compare(&feeder, &access, Speed::Full).await;
        feeder.index.change(|state| state.repairs.needs_comparison = false);
    }
    let interval = Duration::from_secs(access.config.drift.interval_seconds.into());
    let mut pause = interval;
    while !interval.is_zero() {
        tokio::time::sleep(pause).await;
        pause = interval.max(compare(&feeder, &access, Speed::Paced).await * REST);
    }
    wait_for_cancel().await
}

/// Tries until it gets through, and returns how long that attempt took.
async fn compare(feeder: &Feeder, access: &Access, speed: Speed) -> Duration {
    let Feeder { index, db, redis, .. } = feeder;
    let name = &index.keys.name;
    loop {
        index.until(|state| state.repairs.pending().is_none().then_some(())).await;
        let started = Instant::now();
        let tables = &feeder.tables();
        let comparison =
            Comparison { db, redis, tables, keys: &index.keys, scope: &Scope::All, is_paced: speed == Speed::Paced };
        match differences(access, index.place, &comparison, &|_| {}).await {
            Ok(found) if found.count() == 0 => {}
            Ok(found) => {
                tracing::warn!(index = name, rows = found.count(), "the index has drifted from MySQL");
                metrics::counter!("facetsync_drift_rows_total", "index" => name.clone())
                    .increment(found.count() as u64);
                index.schedule_repair(PendingRepair { scope: found.scope(), cause: Cause::Drift });
            }
            Err(error) => {
                tracing::warn!(%error, "the background comparison must start again");
                tokio::time::sleep(HEARTBEAT.max(started.elapsed())).await;
                continue;
            }
        }
        return started.elapsed();
    }
}
