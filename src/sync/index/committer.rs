//! Executes rounds of commits, in order. The commits within a round are for different tenants.

use std::sync::Arc;
use std::time::Instant;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesOrdered;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::task::coop::unconstrained;

use super::Index;
use crate::error::Result;
use crate::model::row::Tenant;
use crate::redis::commit::{self, Commit, Outcome};
use crate::redis::connection::Redis;
use crate::redis::wrong_type;
use crate::sync::checkpointer::Saver;
use crate::sync::wait_for_cancel;

pub enum Round {
    Rows(Vec<(Tenant, Commit)>),
    /// These change cached pages only, so one that fails costs no more than its tenant's pages.
    PageEdits(Vec<(Tenant, Commit)>),
}

pub struct FailedEdit {
    pub tenant: Tenant,
    /// Whether the commit has changed the stamp.
    pub has_run: bool,
}

pub struct Committer {
    pub index: Arc<Index>,
    pub redis: Redis,
    pub saver: Saver,
}

impl Committer {
    /// One server keeps the order of what it is sent, so a round goes out before the last has landed. A
    /// Cluster may resend, so there only the commits of one round overlap, across the shards.
    pub async fn run(
        self,
        mut rounds: UnboundedReceiver<Round>,
        landed: UnboundedSender<Vec<FailedEdit>>,
    ) -> Result<()> {
        let mut running = FuturesOrdered::new();
        loop {
            tokio::select! {
                biased;
                Some(outcome) = running.next() => match outcome {
                    Ok(failed_edits) => _ = landed.send(failed_edits),
                    Err(error) => {
                        // The next round may be torn, which must be noted.
                        running.count().await;
                        return Err(error);
                    }
                },
                // Left unconstrained, a round is sent when it is first polled, and so none overtakes another.
                Some(round) = rounds.recv(), if running.is_empty() || !self.redis.is_cluster() => {
                    running.push_back(unconstrained(self.execute(round)));
                }
                else => wait_for_cancel().await,
            }
        }
    }

    async fn execute(&self, round: Round) -> Result<Vec<FailedEdit>> {
        let started = Instant::now();
        let has_rows = matches!(round, Round::Rows(_));
        let (Round::Rows(commits) | Round::PageEdits(commits)) = round;
        let sends = match self.redis.is_cluster() {
            true => commits.into_iter().map(|commit| vec![commit]).collect(),
            false => vec![commits],
        };
        let sent = join_all(sends.into_iter().map(|commits| self.send(commits)).collect::<Vec<_>>()).await;
        metrics::histogram!("facetsync_commit_seconds").record(started.elapsed());

        // Every torn commit is noted, even after an error.
        let mut first_error = Ok(());
        let mut failed_edits = Vec::new();
        for outcomes in sent {
            let outcomes = match outcomes {
                Ok(outcomes) => outcomes,
                Err(error) => {
                    first_error = first_error.and(Err(error));
                    continue;
                }
            };
            for (tenant, outcome) in outcomes {
                let judged = match has_rows {
                    true => self.judge_rows(tenant, outcome).await,
                    false => self.judge_page_edits(tenant, outcome, &mut failed_edits).await,
                };
                first_error = first_error.and(judged);
            }
        }
        first_error.map(|()| failed_edits)
    }

    async fn send(&self, commits: Vec<(Tenant, Commit)>) -> Result<Vec<(Tenant, Outcome)>> {
        let (tenants, commits): (Vec<_>, Vec<_>) = commits.into_iter().unzip();
        Ok(tenants.into_iter().zip(commit::execute(&self.redis, commits).await?).collect())
    }

    async fn judge_rows(&self, tenant: Tenant, outcome: Outcome) -> Result<()> {
        if matches!(outcome, Outcome::Torn(_) | Outcome::WrongType(_)) {
            // A replay would see equal copies and leave the damage.
            self.index.tenants().note_lost(&tenant);
            self.index.change(|state| state.repairs.schedule_for_damage(&tenant, state.barriers.ticket()));
        }
        let Outcome::WrongType(keys) = outcome else { return outcome.into_result() };
        self.saver.save_now().await;
        wrong_type::clear(&self.redis, &keys).await
    }

    async fn judge_page_edits(&self, tenant: Tenant, outcome: Outcome, failed: &mut Vec<FailedEdit>) -> Result<()> {
        match &outcome {
            Outcome::Applied | Outcome::Fenced => return outcome.into_result(),
            Outcome::WrongType(keys) => wrong_type::clear(&self.redis, keys).await?,
            Outcome::Refused(error) | Outcome::Torn(error) => tracing::warn!(%error, "cannot cache a page"),
        }
        failed.push(FailedEdit { tenant, has_run: !matches!(outcome, Outcome::Refused(_)) });
        Ok(())
    }
}
