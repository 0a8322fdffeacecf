//! Passes the source's changes on to the writer, reading MySQL where the source names rows but does not show them.

use std::sync::Arc;

use tokio::sync::mpsc::UnboundedReceiver;

use super::pipeline::Then;
use super::writer::Work;
use super::{Term, Turn};
use crate::error::Result;
use crate::model::position::Position;
use crate::model::row::{Stale, Tenant};
use crate::model::{HashMap, Text};
use crate::mysql::binlog::Binlog;
use crate::mysql::feed::{Barrier, Feed, IndexFeed};
use crate::mysql::outbox::Outbox;
use crate::mysql::select::{batches, reread};
use crate::mysql::table::ANY_FOREIGN_KEY;
use crate::redis::connection::text;
use crate::redis::sets::{self, Cursor};

pub async fn run(
    term: Arc<Term>,
    stream: Option<(String, Position)>,
    barriers: UnboundedReceiver<Barrier>,
) -> Result<()> {
    let (db, tables) = (term.db.clone(), term.indexes.iter().map(|index| index.table.clone()).collect());
    match stream {
        Some((server, from)) => {
            let mut binlog = Binlog::open(db, tables, &server, &from, barriers).await?;
            loop {
                pass_on(&term, binlog.next().await?, true).await?;
            }
        }
        None => {
            let mut outbox = Outbox::new(db, tables, barriers);
            loop {
                pass_on(&term, outbox.next().await?, false).await?;
            }
        }
    }
}

/// The binlog `runs_ahead` of what `SELECT` sees; an outbox entry is seen together with its row.
async fn pass_on(term: &Term, feed: Feed, runs_ahead: bool) -> Result<()> {
    feed.progress.position.iter().for_each(|position| term.ledger.note_read(position));
    for (index, IndexFeed { changes, stale, cascades, owed }) in feed.indexes.into_iter().enumerate() {
        if !(changes.is_empty() && stale.is_empty() && cascades.is_empty()) {
            let mut turn = term.turn.lock().await;
            turn.is_marked &= !runs_ahead;
            if !changes.is_empty() {
                term.send(Work::Rows { index, changes, repair: false }).await;
            }
            if runs_ahead && !stale.is_empty() {
                term.mark(&mut turn).await?;
            }
            refresh(term, index, &stale).await?;
            follow_cascades(term, index, cascades, &mut turn).await?;
        }
        owed.into_iter().for_each(|owed| term.ledger.owe(index, owed));
    }
    term.send(Work::Then(Then::Record(feed.progress))).await;
    Ok(())
}

async fn refresh(term: &Term, index: usize, stale: &[Stale]) -> Result<()> {
    let table = &term.indexes[index].table;
    for stale in batches(table, stale) {
        let changes = reread(&term.db, table, stale).await?;
        term.send(Work::Rows { index, changes, repair: false }).await;
    }
    Ok(())
}

/// MySQL no longer has the rows that a cascade deleted, but Redis knows which rows had its key.
async fn follow_cascades(term: &Term, index: usize, cascades: Vec<(Text, Text)>, turn: &mut Turn) -> Result<()> {
    if cascades.is_empty() {
        return Ok(());
    }
    term.mark(turn).await?;
    term.flush().await;
    let mut keys_by_field: HashMap<Text, Vec<Text>> = HashMap::default();
    for (field, key) in cascades {
        keys_by_field.entry(field).or_insert_with(|| vec![ANY_FOREIGN_KEY.into()]).push(key);
    }
    let tenants: Vec<Tenant> = term.ledger.versions(index).into_iter().map(|(tenant, _)| tenant).collect();
    let index_keys = &term.indexes[index].keys;
    for (field, values) in keys_by_field {
        let options = tenants.iter().map(|tenant| index_keys.tenant(tenant).options(&field)).collect();
        for (tenant, value) in sets::find(&term.redis, options, &values).await? {
            let (tenant, value) = (&tenants[tenant], values[value].as_str());
            let mut cursor = Cursor::new("SSCAN", index_keys.tenant(tenant).search((&field, value)));
            while let Some(ids) = cursor.next(&term.redis).await? {
                refresh(
                    term,
                    index,
                    &ids.map(|id| Stale { was: Some(tenant.clone()), id: text(id) }).collect::<Vec<_>>(),
                )
                .await?;
            }
        }
    }
    Ok(())
}
