//! `/metrics`, for Prometheus. No label names a tenant.

use std::time::Duration;

use metrics::{counter, describe_counter, describe_gauge, describe_histogram, gauge};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};

use crate::error::{Error, Result};
use crate::query;
use crate::search::Searcher;

const COMMIT_SECONDS: &[f64] = &[0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 1.0];
const UPKEEP: Duration = Duration::from_secs(5);

pub struct Metrics(PrometheusHandle);

impl Metrics {
    pub fn install() -> Result<Self> {
        let recorder =
            PrometheusBuilder::new().set_buckets(COMMIT_SECONDS).and_then(PrometheusBuilder::install_recorder);
        let handle = recorder.map_err(|error| Error::Setup(format!("cannot record metrics: {error}")))?;
        describe_gauge!("facetsync_leader", "1 while this process writes the index");
        describe_gauge!("facetsync_state", "1 for the state that the index is in");
        describe_gauge!(
            "facetsync_lag_seconds",
            "How far Redis is behind MySQL, also on an idle table; NaN without a leader"
        );
        describe_counter!("facetsync_rows_applied_total", "Rows written to Redis or removed from it");
        describe_counter!("facetsync_rows_skipped_total", "Rows left out, or stored without fields");
        describe_counter!("facetsync_reconciles_total", "Reconciles started, by cause");
        describe_counter!("facetsync_drift_rows_total", "Differing rows that the background comparison found");
        describe_counter!("facetsync_page_hits_total", "Queries answered from a cached page");
        describe_counter!("facetsync_page_misses_total", "Queries that were evaluated");
        describe_counter!("facetsync_tenant_loads_total", "Times that this process read a whole tenant from Redis");
        describe_gauge!("facetsync_column_bytes", "What the tenants in this process's memory take");
        describe_histogram!("facetsync_commit_seconds", "How long Redis takes for one round of commits");

        // Samples pile up until they are folded into their buckets.
        let upkeep = handle.clone();
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(UPKEEP).await;
                upkeep.run_upkeep();
            }
        });
        Ok(Self(handle))
    }

    pub async fn render(&self, searcher: &Searcher) -> String {
        use query::State::{Incomplete, Live, Rebuilding, Stale};
        for (place, index) in searcher.config().indexes.iter().enumerate() {
            let summary = searcher.access().summary(place).await.ok();
            let (current, index) =
                (summary.as_ref().map_or(Stale, |summary| summary.state()), [("index", index.name.clone())]);
            for state in [Live, Rebuilding, Stale, Incomplete] {
                gauge!("facetsync_state", "index" => index[0].1.clone(), "state" => state.as_str())
                    .set(u8::from(state == current));
            }
            gauge!("facetsync_lag_seconds", &index)
                .set(summary.and_then(|summary| summary.leader).map_or(f64::NAN, |leader| leader.lag_seconds));
            // `increase()` misses the first step of a series that did not start at zero.
            for name in ["facetsync_rows_applied_total", "facetsync_rows_skipped_total", "facetsync_drift_rows_total"] {
                counter!(name, &index).increment(0);
            }
        }
        for name in ["facetsync_page_hits_total", "facetsync_page_misses_total", "facetsync_tenant_loads_total"] {
            counter!(name).increment(0);
        }
        gauge!("facetsync_column_bytes").set(searcher.column_bytes() as f64);
        self.0.render()
    }
}
