//! A one-shot reindex: it files requests, and leads until they are done unless another worker does.

use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::{STANDBY_POLL, Worker, pauses};
use crate::admin::doctor;
use crate::admin::wait::wait_for;
use crate::coordination::checkpoint::Checkpoint;
use crate::coordination::requests;
use crate::error::{Error, Result};
use crate::mysql::db::Db;
use crate::mysql::table_set::TableSet;
use crate::redis::access::Access;
use crate::redis::pages;

const POLL: Duration = Duration::from_millis(10);
/// Longer than any takeover.
const MAX_SILENCE: Duration = Duration::from_secs(20);
const ATTEMPTS: usize = 8;
const CATCH_UP: Duration = Duration::from_secs(86_400);

impl Worker {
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
        let indexes = access.config.positions_of(index)?;
        let checkpoint = Checkpoint::load(&db).await?;
        let mut filed = Vec::new();
        for &index in &indexes {
            let set = TableSet::of_index(&db, &access.config, index).await?;
            doctor::require_followable(&set, checkpoint.has_built(&set.settings.config))?;
            refuse_other_settings(&access, index).await?;
            let tenant = tenant.map(|name| set.schema.tenant_type.spell(name, &set.schema.values));
            filed.push(requests::file(&db, &set.settings.config.name, tenant.as_deref()).await?);
        }
        pages::hurry(&redis, &access.config.redis.prefix).await;

        let done = CancellationToken::new();
        let watching = async {
            let _stops_the_worker = done.drop_guard_ref();
            watch(&access, &db, &indexes, &filed, progress).await?;
            wait_for(&access, &indexes, None, CATCH_UP).await
        };
        tokio::try_join!(watching, self.lead_until(&done)).map(drop)
    }

    async fn lead_until(&mut self, done: &CancellationToken) -> Result<()> {
        let mut pauses = pauses().take(ATTEMPTS);
        while let Some(election) = done.run_until_cancelled(self.stand_by()).await {
            let Err(error) = self.lead(election, done.cancelled()).await else { break };
            let Some(pause) = pauses.next().filter(|_| !matches!(error, Error::Setup(_))) else { return Err(error) };
            self.recover(&error);
            tokio::time::sleep(pause).await;
        }
        Ok(())
    }
}

/// Waits until the requests are done, and fails if nobody works on one of their indexes.
async fn watch(access: &Access, db: &Db, indexes: &[usize], filed: &[u64], progress: impl Fn(u64, u64)) -> Result<()> {
    let started = Instant::now();
    let mut heard_at = vec![started; indexes.len()];
    while requests::open(db).await?.iter().any(|request| filed.contains(&request.id)) {
        for (&index, heard_at) in indexes.iter().zip(&mut heard_at) {
            let leader = access.summary(index).await.ok().and_then(|summary| summary.leader);
            if let Some(repair) = leader.as_ref().and_then(|leader| leader.reconcile) {
                progress(repair.rows, repair.estimated_rows);
            }
            match leader.map(|leader| leader.problem) {
                Some(None) => *heard_at = Instant::now(),
                _ if heard_at.elapsed() < MAX_SILENCE => {}
                problem => return Err(not_followed(&access.config.indexes[index].name, problem.flatten())),
            }
        }
        tokio::time::sleep((started.elapsed() / 100).clamp(POLL, STANDBY_POLL)).await;
    }
    Ok(())
}

fn not_followed(index: &str, problem: Option<String>) -> Error {
    let advice = problem.unwrap_or("see its log, or restart it with these settings".into());
    Error::Setup(format!("the worker that holds the lease is not following the index {index:?}: {advice}"))
}

/// A leader would do the reindex under its own settings, not ours.
async fn refuse_other_settings(access: &Access, index: usize) -> Result<()> {
    let config = &access.config.indexes[index];
    let summary = access.summary(index).await?;
    match summary.leader.zip(summary.meta).filter(|(_, meta)| meta.settings != config.fingerprint()) {
        Some((status, _)) => Err(Error::Setup(format!(
            "the worker {} has other settings for the index {:?}; restart it with these, and it reconciles by itself",
            status.leader, config.name
        ))),
        None => Ok(()),
    }
}
