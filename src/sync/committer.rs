//! Executes rounds of commits, in order. The commits within a round are for different tenants.

use std::sync::Arc;
use std::time::Instant;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesOrdered;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::task::coop::unconstrained;

use super::{Term, outlived};
use crate::coordination::checkpoint::PendingRepair;
use crate::error::Result;
use crate::model::row::TenantRef;
use crate::model::scope::{Cause, Scope};
use crate::redis::commit::{self, Commit, Outcome};
use crate::redis::connection::Redis;

type Round = Vec<(TenantRef, Commit)>;

/// One server keeps the order of what it is sent, so a round goes out before the last has landed. A
/// Cluster may resend, so there only the commits of one round overlap, across the shards.
pub async fn run(
    term: Arc<Term>,
    redis: Redis,
    mut rounds: UnboundedReceiver<Round>,
    landed: UnboundedSender<()>,
) -> Result<()> {
    let mut running = FuturesOrdered::new();
    loop {
        tokio::select! {
            biased;
            Some(outcome) = running.next() => {
                if let Err(error) = outcome {
                    // The next round may be torn, which must be noted.
                    running.count().await;
                    return Err(error);
                }
                _ = landed.send(());
            }
            // Left unconstrained, a round is sent when it is first polled, and so none overtakes another.
            Some(round) = rounds.recv(), if running.is_empty() || !redis.is_cluster() => {
                running.push_back(unconstrained(execute(&term, &redis, round)));
            }
            else => outlived().await,
        }
    }
}

async fn execute(term: &Term, redis: &Redis, round: Round) -> Result<()> {
    let started = Instant::now();
    let sends = match redis.is_cluster() {
        true => round.into_iter().map(|commit| vec![commit]).collect(),
        false => vec![round],
    };
    let send = |commits: Round| async {
        let (tenants, commits): (Vec<_>, Vec<_>) = commits.into_iter().unzip();
        let outcomes = commit::execute(redis, commits).await?;
        for (TenantRef { index, tenant }, _) in
            tenants.into_iter().zip(&outcomes).filter(|(_, outcome)| matches!(outcome, Outcome::Torn(_)))
        {
            // A replay would see equal copies and leave the damage.
            term.ledger.owe(index, PendingRepair { scope: Scope::of([tenant]), cause: Cause::RedisLoss });
        }
        outcomes.into_iter().try_for_each(Outcome::into_result)
    };
    let outcomes = join_all(sends.into_iter().map(send).collect::<Vec<_>>()).await;
    metrics::histogram!("facetsync_commit_seconds").record(started.elapsed());
    outcomes.into_iter().collect()
}
