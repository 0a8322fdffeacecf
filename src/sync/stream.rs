//! Reads the binlog or the outbox, and hands each index its changes. It never waits for Redis, so it runs ahead.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;

use super::checkpointer::{FeedEnd, Frontier};
use super::index::{FeedNumber, Index, load_table};
use crate::config::{Config, SourceKind};
use crate::coordination::checkpoint::{Checkpoint, IndexCheckpoint};
use crate::coordination::lease::Lease;
use crate::error::{Error, Result};
use crate::model::change::{Change, Changes};
use crate::model::position::Position;
use crate::model::repair::{Cause, PendingRepair};
use crate::model::row::RowKey;
use crate::model::{HashMap, HashSet};
use crate::mysql::binlog::{Binlog, Followed, server};
use crate::mysql::db::{Db, within};
use crate::mysql::error::MySqlError;
use crate::mysql::feed::{Barrier, Feed, IndexFeed, TYPICAL_ROW_BYTES, TableEvent};
use crate::mysql::outbox::Outbox;
use crate::mysql::select::keys_with_ids;
use crate::mysql::table::Table;

/// A locked table must not hold the other indexes up for longer.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(4);

pub struct Stream {
    pub config: Config,
    pub db: Db,
    pub lease: Lease,
    pub indexes: Vec<Arc<Index>>,
    pub frontier: Frontier,
}

impl Stream {
    pub async fn run(
        self,
        plan: Checkpoint,
        log_end: Option<Position>,
        barriers: UnboundedReceiver<Barrier>,
    ) -> Result<()> {
        let Some((from, log_end)) = plan.position.as_ref().zip(log_end) else {
            return self.follow_outbox(Outbox::new(self.db.clone(), barriers)).await;
        };
        let follow = |index: &Arc<Index>| {
            let IndexCheckpoint { schema, repair, .. } = &plan.indexes[&index.keys.name];
            // A stream that skips its backlog starts just before the table was loaded.
            let must_guess = schema.is_empty() || repair.as_ref().is_some_and(PendingRepair::distrusts_all);
            Followed::new(self.db.schema(), index.table(), must_guess.then(|| log_end.clone()))
        };
        let followed = self.indexes.iter().map(follow).collect();
        self.follow_binlog(Binlog::open(self.db.clone(), followed, &log_end.server, from, barriers).await?).await
    }

    async fn follow_binlog(&self, mut binlog: Binlog) -> Result<()> {
        for number in 1.. {
            let mut feed = binlog.next().await?;
            for ((index, followed), part) in self.indexes.iter().zip(binlog.followed()).zip(&mut feed.indexes) {
                // A table that is missing is looked for at each barrier, however it may come back.
                let may_be_back = followed.table.is_none() && feed.barrier.is_some();
                if let Some(event) = part.table_event.or(may_be_back.then_some(TableEvent::Reopened)) {
                    self.reload(index, followed, event, part).await?;
                }
                followed.wants_rows = index.state().backlog.has_room_for_rows();
            }
            let schemas = binlog.followed().iter().map(|followed| followed.fingerprint().into()).collect();
            self.hand_over(number, feed, schemas).await;
        }
        Ok(())
    }

    async fn reload(
        &self,
        index: &Index,
        followed: &mut Followed,
        event: TableEvent,
        feed: &mut IndexFeed,
    ) -> Result<()> {
        if event != TableEvent::Reopened {
            // A statement is in the binlog before the catalog shows it.
            self.lease.mark().await?;
        }
        let loaded = load_table(&self.db, &self.config.indexes[index.place], &self.config.mysql).await?;
        let log_end = server::end(&self.db).await?;
        let needs_repair = followed.replace(self.db.schema(), loaded.clone().ok(), event, log_end);
        if index.update_table(loaded).await {
            // These were read with the old definition, and the repair that comes with the new one covers them.
            *feed = IndexFeed::default();
        } else if needs_repair {
            feed.repair_all(Cause::Schema);
        }
        Ok(())
    }

    async fn follow_outbox(&self, mut outbox: Outbox) -> Result<()> {
        for number in 1.. {
            let tables = || self.indexes.iter().map(|index| index.table()).collect();
            let (mut feed, tables) = outbox.next(tables).await?;
            for (table, part) in tables.iter().zip(&mut feed.indexes) {
                if let Some(table) = table.as_ref().filter(|_| !part.changes.by_tenant.is_empty()) {
                    self.locate(table, part).await?;
                }
            }
            let fingerprint = |table: &Arc<Table>| table.fingerprint(SourceKind::Outbox);
            let schemas = tables.iter().map(|table| table.as_ref().map(fingerprint).unwrap_or_default()).collect();
            self.hand_over(number, feed, schemas).await;
        }
        Ok(())
    }

    /// An entry names only the tenant that its row had. This finds out which rows are gone, and where the others are now.
    async fn locate(&self, table: &Table, feed: &mut IndexFeed) -> Result<()> {
        let named: Vec<_> = feed.changes.keys().collect();
        let ids: Vec<_> = named.iter().map(|key| key.id.clone()).collect();
        match within(LOOKUP_TIMEOUT, keys_with_ids(&self.db, table, &ids)).await {
            Ok(found) => feed.changes = located(named, found),
            Err(error @ (Error::Timeout(_) | Error::MySql(MySqlError(sqlx::Error::Database(_))))) => {
                tracing::warn!(%error, "cannot look the outbox's rows up");
                feed.repair_all(Cause::Unreadable);
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    async fn hand_over(&self, number: FeedNumber, feed: Feed, schemas: Vec<String>) {
        let Feed { indexes, is_open, position, receipt, barrier, .. } = feed;
        for (index, part) in self.indexes.iter().zip(indexes) {
            index.accept(number, part, is_open, barrier.as_ref());
        }
        self.frontier.push(FeedEnd { number, is_open, position, schemas, receipts: Vec::from_iter(receipt) });
        for index in &self.indexes {
            index.room().await;
        }
    }
}

fn located(named: Vec<RowKey>, found: Vec<RowKey>) -> Changes {
    let mut changes = Changes::default();
    let is_found: HashSet<_> = found.iter().collect();
    let mut left = HashMap::default();
    for key in named.into_iter().filter(|key| !is_found.contains(key)) {
        changes.push(key.tenant.clone(), Change::Gone(key.id.clone()), TYPICAL_ROW_BYTES);
        left.insert(key.id, key.tenant);
    }
    for key in found {
        if let Some(from) = left.get(&key.id) {
            changes.note_move(from, &key.tenant);
        }
        changes.reread(key, TYPICAL_ROW_BYTES);
    }
    changes
}
