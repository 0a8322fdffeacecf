//! Tells the world what the ledger says: a heartbeat in Redis, and a checkpoint in MySQL.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Term;
use super::ledger::{PULSE, Report, Unsaved};
use crate::coordination::checkpoint::{Checkpoint, save_versions};
use crate::coordination::requests;
use crate::error::Result;
use crate::redis::index_meta::{Meta, Origin};

/// An idle worker's position moves too, through its own markers and other tables' changes.
const IDLE_SAVE: Duration = Duration::from_secs(10);

pub async fn publish(term: Arc<Term>) -> Result<()> {
    let mut news = term.ledger.subscribe();
    let mut published = vec![None; term.indexes.len()];
    loop {
        for (place, index) in term.indexes.iter().enumerate() {
            let Report { state, built, marker, beat } =
                term.ledger.report(place, &term.holder, index.table.estimated_rows);
            let gist = (state, beat.state, beat.ticket, marker);
            if published[place].is_some_and(|(at, earlier): (Instant, _)| earlier == gist && at.elapsed() < PULSE) {
                continue;
            }
            let meta = Meta { built, origin: Origin { marker, ..index.meta.origin.clone() }, ..index.meta.clone() };
            index.home.lock().await.publish(state, &meta, &beat).await?;
            published[place] = Some((Instant::now(), gist));
        }
        _ = tokio::time::timeout(PULSE + PULSE / 8, news.changed()).await;
    }
}

pub async fn save_continually(term: Arc<Term>) -> Result<()> {
    let mut news = term.ledger.subscribe();
    let (mut saved, mut saved_at) = (term.ledger.checkpoint(), Instant::now());
    loop {
        let patience = if term.ledger.has_unsaved_versions() { PULSE } else { IDLE_SAVE };
        if term.ledger.is_urgent(&saved) || saved_at.elapsed() >= patience {
            saved = save(&term, Some(&saved)).await?;
            saved_at = Instant::now();
        } else {
            _ = tokio::time::timeout(PULSE, news.changed()).await;
        }
    }
}

/// Versions go first: whatever lets a change be forgotten must not be saved before the means to notice its loss.
pub async fn save(term: &Term, last: Option<&Checkpoint>) -> Result<Checkpoint> {
    let Unsaved { versions, checkpoint, receipts, fulfilled } = term.ledger.take_unsaved(last.is_none());
    for (index, versions) in term.indexes.iter().zip(versions) {
        save_versions(&term.db, &index.keys.name, &versions).await?;
    }
    if last != Some(&checkpoint) {
        checkpoint.save(&term.lease).await?;
    }
    for receipt in receipts {
        receipt.settle(&term.db).await?;
    }
    for request in fulfilled {
        requests::close(&term.db, request).await?;
    }
    Ok(checkpoint)
}
