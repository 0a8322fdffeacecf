//! What the tasks that feed the writer have in common: their connections, and the order of their reads.
//!
//! A row that is read from MySQL must not overtake a newer state of it. So a task holds the [`ReadOrder`] from reading
//! until the writer has the rows, and first makes sure that `SELECT` sees all that the writer has been given. A change
//! that is still queued may be older than such a read, but the last change to a row is always the latest.

use std::sync::Arc;

use tokio::sync::{Mutex, MutexGuard};

use super::backlog::FeedNumber;
use super::writer::{ToWriter, Work};
use super::{Index, Round};
use crate::config::SourceKind;
use crate::coordination::lease::Lease;
use crate::error::Result;
use crate::model::repair::Scope;
use crate::mysql::db::Db;
use crate::mysql::table_set::TableSet;
use crate::redis::connection::Redis;

const CLAIMS_AT_ONCE: usize = 1000;

#[derive(Clone)]
pub struct Feeder {
    pub index: Arc<Index>,
    pub db: Db,
    pub redis: Redis,
    pub lease: Lease,
    pub writer: ToWriter,
    order: Arc<Mutex<ReadOrder>>,
}

pub struct ReadOrder {
    /// `SELECT` is known to see the changes of all feeds up to this one.
    visible_feed: FeedNumber,
}

impl Feeder {
    pub fn new(index: Arc<Index>, db: Db, redis: Redis, lease: Lease, writer: ToWriter, source: SourceKind) -> Self {
        // The binlog runs ahead of `SELECT`. An outbox entry is seen together with its row.
        let visible_feed = if source == SourceKind::Outbox { FeedNumber::MAX } else { 0 };
        Self { index, db, redis, lease, writer, order: Arc::new(Mutex::new(ReadOrder { visible_feed })) }
    }

    pub fn tables(&self) -> Arc<TableSet> {
        self.index.tables().expect("a pipeline is stopped before its table goes")
    }

    pub async fn read_order(&self) -> MutexGuard<'_, ReadOrder> {
        self.order.lock().await
    }

    /// Call it before each read.
    pub async fn make_visible(&self, order: &mut ReadOrder) -> Result<()> {
        let latest_feed = self.index.state().backlog.latest_feed;
        if latest_feed > order.visible_feed {
            self.lease.make_visible().await?;
            order.visible_feed = latest_feed;
        }
        Ok(())
    }

    /// Fences earlier leaders out of the tenants, so that a comparison of their keys stays true.
    pub async fn claim(&self, scope: &Scope) {
        if let Scope::Tenants(tenants) = scope {
            self.writer.send(Work::Claim(tenants.iter().cloned().collect())).await;
        } else {
            let mut round = Round::default();
            while let Some(tenants) = self.index.next_tenants(&mut round, CLAIMS_AT_ONCE) {
                self.writer.send(Work::Claim(tenants)).await;
            }
        }
        self.writer.flush().await;
    }
}
