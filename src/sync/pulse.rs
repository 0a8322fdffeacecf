//! Once a second, and at once when somebody waits: look for trouble, renew the lease, and send a barrier.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::mpsc::UnboundedSender;

use super::Term;
use super::ledger::PULSE;
use super::watch::Watch;
use crate::coordination::requests;
use crate::error::{Error, Result};
use crate::mysql::binlog::server;
use crate::mysql::feed::Barrier;
use crate::mysql::outbox::triggers::Installed;
use crate::redis::index_meta::Summary;

/// `server` is the one whose binlog is being read.
pub async fn run(
    term: Arc<Term>,
    server: Option<String>,
    triggers: Vec<Installed>,
    barriers: UnboundedSender<Barrier>,
) -> Result<()> {
    let (mut watch, mut served) = (Watch::new(&term, triggers), Vec::new());
    loop {
        let (at, mut tickets) = (Instant::now(), Vec::new());
        for index in &term.indexes {
            tickets.push(Summary::read(&term.redis, &index.keys).await?.tickets);
        }
        watch.look(tickets != served).await?;
        term.ledger.accept(requests::open(&term.db).await?);

        let marker = term.lease.mark().await?;
        let position = if server.is_some() { Some(server::end(&term.db).await?) } else { None };
        if position.as_ref().map(|position| &position.server) != server.as_ref() {
            return Err(Error::Interrupted("mysql.url now leads to another server".into()));
        }
        term.ledger.issue(marker, at, tickets.clone());
        _ = barriers.send(Barrier { number: marker, position });
        served = tickets;
        _ = tokio::time::timeout_at((at + PULSE).into(), term.hurry.notified()).await;
    }
}
