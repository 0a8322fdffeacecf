//! A worker's life: check both servers, stand by until the lease is free, lead, and start over after any error.

mod reindex;
mod stand_in;

use std::sync::Arc;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::sync::{Notify, mpsc};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::stand_in::StandIn;
use crate::admin::doctor;
use crate::config::SourceKind;
use crate::coordination::origin::survey;
use crate::error::{Error, Result};
use crate::mysql::binlog;
use crate::mysql::db::Db;
use crate::page_cache::builder::Builder;
use crate::redis::access::Access;
use crate::redis::connection::Redis;
use crate::redis::server;
use crate::search::Searcher;
use crate::sync::{self, Election, Handover, Requests};

const STANDBY_POLL: Duration = Duration::from_millis(400);
/// A leadership that lasted this long was no part of a series of failures.
const HEALTHY_LEADERSHIP: Duration = Duration::from_secs(5);
const QUEUED_BUILDS: usize = 16;

pub struct Worker {
    /// Builds cached pages, from the same columns that answer this process's queries.
    searcher: Searcher,
    /// The worker's own, so that it never queues behind a reader.
    access: Arc<Access>,
    holder: String,
    adopts: bool,
    /// Kept for as long as they work.
    connections: Option<(Db, Redis)>,
    handover: Handover,
    /// Runs from an error until this worker or another leads.
    stand_in: Option<StandIn>,
}

impl Worker {
    /// Checks both servers, and fails on anything that would keep a worker from doing its job.
    ///
    /// With `adopts`, an index that was built from another MySQL is taken over instead of refused.
    pub async fn prepare(searcher: &Searcher, adopts: bool) -> Result<Self> {
        let access = Arc::new(Access::connect(searcher.config()).await?);
        let db = Db::connect(&access.config).await?;
        let redis = access.another().await?;
        doctor::require_ready(searcher.config(), &db, &redis).await?;
        let holder = format!("pid {} ({:08x})", std::process::id(), fastrand::u32(..));
        let connections = Some((db.clone(), redis.clone()));
        survey(&access, &db, &redis, adopts).await?;
        let worker = Self {
            searcher: searcher.clone(),
            access,
            holder,
            adopts,
            connections,
            handover: Handover::default(),
            stand_in: None,
        };
        metrics::gauge!("facetsync_leader").set(0);
        Ok(worker)
    }

    /// Leads whenever it can, until `stop`. No error ends it: each is logged, and retried with back-off.
    pub async fn run(mut self, stop: CancellationToken) {
        let mut pauses = pauses();
        loop {
            let Some(election) = stop.run_until_cancelled(self.stand_by()).await else { return };
            let started = Instant::now();
            let Err(error) = self.lead(election, stop.cancelled()).await else { return };
            if started.elapsed() > HEALTHY_LEADERSHIP {
                pauses = self::pauses();
            }
            self.recover(&error);
            stop.run_until_cancelled(tokio::time::sleep(pauses.next().unwrap_or_default())).await;
        }
    }

    async fn lead(&mut self, election: Result<Election>, until: impl Future<Output = ()>) -> Result<()> {
        let election = election?;
        tracing::info!(epoch = election.lease.epoch, "leading");
        self.stand_in = None;
        let (builder, requests) = page_builder(&self.searcher);
        let _building = AbortOnDropHandle::new(tokio::spawn(builder.run()));
        sync::lead(election, requests, &mut self.handover, until).await
    }

    fn recover(&mut self, error: &Error) {
        match error {
            Error::Unfollowable { why, .. } => return tracing::info!("{why}"),
            Error::Setup(_) => tracing::error!(%error, "cannot go on until this is fixed"),
            _ => tracing::warn!(%error, "starting again from the checkpoint"),
        }
        self.connections = None;
        self.handover.last_error = Some(error.to_string());
        let stand_in = self.stand_in.get_or_insert_with(|| StandIn::start(&self.searcher, &self.holder));
        stand_in.report(error.to_string());
    }

    async fn connect(&mut self) -> Result<(Db, Redis)> {
        let connections = match self.connections.take() {
            Some(connections) => connections,
            None => (Db::connect(&self.access.config).await?, self.access.another().await?),
        };
        Ok(self.connections.insert(connections).clone())
    }

    async fn stand_by(&mut self) -> Result<Election> {
        let (db, redis) = self.connect().await?;
        server::require_no_eviction(&redis, &self.access.config.redis).await?;
        if self.access.config.mysql.source == SourceKind::Binlog {
            binlog::server::require_logged_replication(&db).await?;
        }
        let mut is_announced = false;
        loop {
            let (summaries, before) = survey(&self.access, &db, &redis, self.adopts).await?;
            let floor =
                summaries.iter().filter_map(|summary| summary.stamp).map(|stamp| stamp.epoch).max().unwrap_or(0);
            if let Some(lease) = before.acquire(&db, &self.holder, floor).await? {
                let access = self.access.clone();
                let holder = self.holder.clone();
                return Ok(Election { access, holder, db, redis, lease, before, summaries });
            }
            if !is_announced {
                is_announced = true;
                self.stand_in = None;
                self.handover.last_error = None;
                tracing::info!(leader = before.holder, "standing by");
            }
            tokio::time::sleep(STANDBY_POLL).await;
        }
    }
}

/// A builder of cached pages, and the ends of its channels.
fn page_builder(searcher: &Searcher) -> (Builder, Requests) {
    let (to_writers, pages) = searcher.config().indexes.iter().map(|_| mpsc::channel(QUEUED_BUILDS)).unzip();
    let hurry = Arc::new(Notify::new());
    (Builder::new(searcher.clone(), to_writers, hurry.clone()), Requests { pages, hurry })
}

fn pauses() -> impl Iterator<Item = Duration> + Send {
    let backoff =
        ExponentialBuilder::new().with_min_delay(Duration::from_millis(20)).with_max_delay(Duration::from_secs(1));
    backoff.with_jitter().without_max_times().build()
}
