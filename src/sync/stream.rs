//! Reads the binlog or the outbox, and hands each index its changes. It never waits for Redis, so it runs ahead.

use std::sync::Arc;

use tokio::sync::mpsc::UnboundedReceiver;

use super::checkpointer::{FeedEnd, Frontier};
use super::index::{FeedNumber, Index};
use super::reload::Reloader;
use crate::coordination::checkpoint::{Checkpoint, IndexCheckpoint};
use crate::coordination::lease::Lease;
use crate::error::Result;
use crate::model::position::Position;
use crate::model::repair::PendingRepair;
use crate::mysql::binlog::{Binlog, Followed};
use crate::mysql::db::Db;
use crate::mysql::feed::{Barrier, Feed, IndexFeed, TableEvent};
use crate::mysql::outbox::Outbox;

pub struct Stream {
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
            Followed::new(index.settings.clone(), index.tables(), must_guess.then_some(&log_end))
        };
        let followed = self.indexes.iter().map(follow).collect();
        let source = self.db.source().clone();
        self.follow_binlog(Binlog::open(source, followed, &log_end.server, from, barriers).await?).await
    }

    async fn follow_binlog(&self, mut binlog: Binlog) -> Result<()> {
        for number in 1.. {
            let mut feed = binlog.next().await?;
            for ((index, followed), part) in self.indexes.iter().zip(binlog.followed()).zip(&mut feed.indexes) {
                let reloader = self.reloader(index);
                if feed.barrier.is_some() && index.tables().is_none() {
                    reloader.look_for_missing(followed).await?;
                }
                if feed.has_new_grants {
                    reloader.note_new_grants(part).await?;
                }
                note_doubted_tables(index, part);
                reloader.reload(part, Some(followed)).await?;
                followed.wants_rows = index.state().backlog.has_room_for_rows();
            }
            let schemas = binlog.followed().iter().map(Followed::fingerprint).collect();
            self.hand_over(number, feed, schemas).await;
        }
        Ok(())
    }

    async fn follow_outbox(&self, mut outbox: Outbox) -> Result<()> {
        for number in 1.. {
            let mut feed = outbox.next(|| self.indexes.iter().map(|index| index.tables()).collect()).await?;
            let mut schemas = Vec::new();
            for (index, part) in self.indexes.iter().zip(&mut feed.indexes) {
                note_doubted_tables(index, part);
                self.reloader(index).reload(part, None).await?;
                schemas.push(index.tables().map(|set| set.fingerprint()).unwrap_or_default());
            }
            self.hand_over(number, feed, schemas).await;
        }
        Ok(())
    }

    fn reloader<'a>(&'a self, index: &'a Index) -> Reloader<'a> {
        Reloader { db: &self.db, lease: &self.lease, index }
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

/// Takes over the tables that the monitor has seen change, and those that a read has found gone.
fn note_doubted_tables(index: &Index, feed: &mut IndexFeed) {
    for name in index.state().doubts.take() {
        feed.note_table_event(&name, TableEvent::Reopened);
    }
    for name in index.tables().iter().flat_map(|set| set.take_missed()) {
        feed.note_table_event(&name, TableEvent::Rewritten);
    }
}
