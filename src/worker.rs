//! A worker's life: check both servers, stand by until the lease is free, lead, and start over after any error.

use std::sync::Arc;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::sync::{Notify, mpsc};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::admin::doctor;
use crate::admin::wait::wait_for;
use crate::coordination::origin::survey;
use crate::coordination::requests;
use crate::error::{Error, Result};
use crate::mysql::db::Db;
use crate::page_cache::builder::Builder;
use crate::redis::access::Access;
use crate::redis::connection::Redis;
use crate::redis::pages;
use crate::redis::server;
use crate::search::Searcher;
use crate::sync::lead;
use crate::sync::start::{Election, Handover};

const STANDBY_POLL: Duration = Duration::from_millis(400);
const REINDEX_POLL: Duration = Duration::from_millis(10);
/// A term that lasted this long was no part of a series of failures.
const HEALTHY_TERM: Duration = Duration::from_secs(5);
/// Longer than any takeover.
const MAX_SILENCE: Duration = Duration::from_secs(20);
const REINDEX_ATTEMPTS: usize = 8;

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
}

impl Worker {
    /// Checks both servers, and fails on anything that would keep a worker from doing its job.
    ///
    /// With `adopts`, an index that was built from another MySQL is taken over instead of refused.
    pub async fn prepare(searcher: &Searcher, adopts: bool) -> Result<Self> {
        let access = Arc::new(Access::connect(searcher.config()).await?);
        let db = Db::connect(&access.config).await?;
        let redis = access.another().await?;
        if let Some(problem) = doctor::blockers(searcher.config(), &db, &redis).await.into_iter().next() {
            return Err(problem);
        }
        let holder = format!("pid {} ({:08x})", std::process::id(), fastrand::u32(..));
        let connections = Some((db.clone(), redis.clone()));
        survey(&access, &db, &redis, adopts).await?;
        let worker =
            Self { searcher: searcher.clone(), access, holder, adopts, connections, handover: Handover::default() };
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
            if started.elapsed() > HEALTHY_TERM {
                pauses = self::pauses();
            }
            self.recover(&error);
            stop.run_until_cancelled(tokio::time::sleep(pauses.next().unwrap_or_default())).await;
        }
    }

    /// Reconciles one index or all, whole or one tenant: through the leader if there is one, else as the leader.
    /// `progress` is told the rows read and the rows expected.
    pub async fn reindex(
        mut self,
        index: Option<&str>,
        tenant: Option<&str>,
        progress: impl Fn(u64, u64),
    ) -> Result<()> {
        let access = self.access.clone();
        let (db, redis) = self.connect().await?;
        let (indexes, mut filed) = (access.config.positions_of(index)?, Vec::new());
        for &index in &indexes {
            refuse_other_settings(&access, index).await?;
            filed.push(requests::file(&db, &access.config.indexes[index].name, tenant).await?);
        }
        pages::hurry(&redis, &access.config.redis.prefix).await;

        let done = CancellationToken::new();
        let watching = async {
            let _stops_the_worker = done.drop_guard_ref();
            let (started, mut heard) = (Instant::now(), vec![Instant::now(); indexes.len()]);
            while requests::open(&db).await?.iter().any(|request| filed.contains(&request.id)) {
                for (&index, heard) in indexes.iter().zip(&mut heard) {
                    let beat = access.summary(index).await.ok().and_then(|summary| summary.beat);
                    if beat.is_some() {
                        *heard = Instant::now();
                    } else if heard.elapsed() > MAX_SILENCE {
                        let name = &access.config.indexes[index].name;
                        return Err(Error::Setup(format!(
                            "the worker that holds the lease is not following the index {name:?}; see its log, or restart it with these settings"
                        )));
                    }
                    beat.and_then(|beat| beat.reconcile).iter().for_each(|run| progress(run.rows, run.estimated_rows));
                }
                tokio::time::sleep((started.elapsed() / 100).clamp(REINDEX_POLL, STANDBY_POLL)).await;
            }
            wait_for(&access, &indexes, Duration::from_secs(86_400)).await
        };
        let working = async {
            let mut pauses = pauses().take(REINDEX_ATTEMPTS);
            while let Some(election) = done.run_until_cancelled(self.stand_by()).await {
                let Err(error) = self.lead(election, done.cancelled()).await else { break };
                let Some(pause) = pauses.next().filter(|_| !matches!(error, Error::Setup(_))) else {
                    return Err(error);
                };
                self.recover(&error);
                tokio::time::sleep(pause).await;
            }
            Ok(())
        };
        tokio::try_join!(watching, working).map(drop)
    }

    async fn lead(&mut self, election: Result<Election>, until: impl Future<Output = ()>) -> Result<()> {
        let (election, mut until) = (election?, std::pin::pin!(until));
        tracing::info!(epoch = election.lease.epoch, "leading");
        let start = tokio::select! {
            start = election.start(&self.handover) => start?,
            () = &mut until => return Ok(()),
        };
        let (to_writer, from_builder) = mpsc::channel(16);
        let hurry = Arc::new(Notify::new());
        let builder = Builder::new(self.searcher.clone(), to_writer, hurry.clone());
        let _builder = AbortOnDropHandle::new(tokio::spawn(builder.run()));
        lead(start, from_builder, hurry, &mut self.handover, until).await
    }

    fn recover(&mut self, error: &Error) {
        match error {
            Error::Unfollowable { why, cause } => {
                tracing::info!("{why}");
                self.handover.dropped = Some(*cause);
                return;
            }
            Error::Setup(_) => tracing::error!(%error, "cannot go on until this is fixed"),
            _ => tracing::warn!(%error, "starting again from the checkpoint"),
        }

        self.connections = None;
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
            if !std::mem::replace(&mut is_announced, true) {
                tracing::info!(leader = before.holder, "standing by");
            }
            tokio::time::sleep(STANDBY_POLL).await;
        }
    }
}

/// A leader would do the reindex under its own settings, not ours.
async fn refuse_other_settings(access: &Access, index: usize) -> Result<()> {
    let config = &access.config.indexes[index];
    let summary = access.summary(index).await?;
    match summary.beat.zip(summary.meta).filter(|(_, meta)| meta.settings != config.fingerprint()) {
        Some((beat, _)) => Err(Error::Setup(format!(
            "the worker {} has other settings for the index {:?}; restart it with these, and it reconciles by itself",
            beat.leader, config.name
        ))),
        None => Ok(()),
    }
}

fn pauses() -> impl Iterator<Item = Duration> + Send {
    let backoff =
        ExponentialBuilder::new().with_min_delay(Duration::from_millis(20)).with_max_delay(Duration::from_secs(1));
    backoff.with_jitter().without_max_times().build()
}
