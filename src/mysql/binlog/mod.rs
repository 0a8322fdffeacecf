//! Follows the binlog.
//!
//! Events are read with the columns that the tables have now. That is right because a stream only
//! ever starts where the tables were as they are now, and ends at the first sign of a change to one.

mod decoder;
mod image;
mod jsonb;
mod rows;
pub mod server;
mod statement;
mod transaction;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use mysql_async::BinlogStream;
use mysql_async::binlog::events::{Event, RotateEvent};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep_until};

use self::decoder::{Decoder, unfollowable};
use super::db::Db;
use super::feed::{BATCH_BYTES, Barrier, Feed};
use super::table::Table;
use crate::config::SourceKind;
use crate::error::{Error, Result};
use crate::model::position::Position;
use crate::model::scope::Cause;

/// The server sends a heartbeat every two seconds.
const SILENCE: Duration = Duration::from_secs(10);
const GRACE: Duration = Duration::from_millis(200);
/// So that a flood of other tables' events still moves the checkpoint.
const MAX_EVENTS: usize = 10_000;
const ER_MASTER_FATAL_ERROR_READING_BINLOG: u16 = 1236;

pub struct Binlog {
    db: Db,
    tables: Vec<Arc<Table>>,
    stream: BinlogStream,
    decoder: Decoder,
    barriers: UnboundedReceiver<Barrier>,
    ahead: VecDeque<Barrier>,
    heard_at: Instant,
}

impl Binlog {
    /// `server` is the one that we are connected to; `from` may be a position on another.
    pub async fn open(
        db: Db,
        tables: Vec<Arc<Table>>,
        server: &str,
        from: &Position,
        barriers: UnboundedReceiver<Barrier>,
    ) -> Result<Self> {
        let ignores_case = db.variable("lower_case_table_names").await?.as_deref() != Some("0");
        let mut stream = server::stream(&db, server, from).await?;
        let first = received(super::db::within(SILENCE, stream.next().map(Ok::<_, Error>)).await?)?;
        let mut start = Position { server: server.into(), ..from.clone() };
        if from.server != server {
            let rotate: RotateEvent<'_> =
                first.read_event().map_err(Error::io("cannot read the binlog's first event"))?;
            start.file = server::file_named(&db, &rotate.name()).await?;
        }
        let decoder = Decoder::new(db.schema(), tables.clone(), ignores_case, start);
        Ok(Self { db, tables, stream, decoder, barriers, ahead: VecDeque::new(), heard_at: Instant::now() })
    }

    /// Waits for news, and then takes what has arrived, up to a batch.
    pub async fn next(&mut self) -> Result<Feed> {
        let mut feed = Feed::new(self.tables.len());

        let mut event = tokio::select! {
            biased;
            event = self.stream.next() => Some(event),
            Some(barrier) = self.barriers.recv() => {
                self.ahead.push_back(barrier);
                None
            }
            () = sleep_until(self.heard_at + SILENCE) => {
                // If it is we who were held up, something has arrived meanwhile.
                let silent = |_| Error::Timeout("the binlog has gone silent".into());
                Some(tokio::time::timeout(GRACE, self.stream.next()).await.map_err(silent)?)
            }
        };
        for _ in 0..MAX_EVENTS {
            let Some(next) = event.take().or_else(|| self.stream.next().now_or_never()) else { break };
            self.heard_at = Instant::now();
            self.decoder.decode(&received(next)?, &mut feed)?;
            if std::mem::take(&mut self.decoder.doubts_schema) {
                self.confirm_schema().await?;
            }
            if feed.bytes >= BATCH_BYTES {
                break;
            }
        }

        self.ahead.extend(std::iter::from_fn(|| self.barriers.try_recv().ok()));
        feed.progress.position = self.decoder.tracker.position().cloned();
        let is_passed = |barrier: &mut Barrier| {
            feed.progress
                .position
                .as_ref()
                .zip(barrier.position.as_ref())
                .is_some_and(|(here, there)| here.has_reached(there))
        };
        feed.progress.barrier =
            std::iter::from_fn(|| self.ahead.pop_front_if(is_passed)).last().map(|barrier| barrier.number);
        Ok(feed)
    }

    async fn confirm_schema(&mut self) -> Result<()> {
        for table in &self.tables {
            if Table::load(&self.db, &table.config, SourceKind::Binlog).await?.fingerprint() != table.fingerprint() {
                return Err(unfollowable("a table was altered", Cause::Schema));
            }
        }
        Ok(())
    }
}

fn received(event: Option<mysql_async::Result<Event>>) -> Result<Event> {
    match event {
        Some(Ok(event)) => Ok(event),
        Some(Err(mysql_async::Error::Server(error))) if error.code == ER_MASTER_FATAL_ERROR_READING_BINLOG => {
            tracing::warn!(error.message, "MySQL cannot send its binlog from the checkpoint");
            Err(unfollowable("the binlog no longer holds the checkpoint", Cause::LostPosition))
        }
        Some(Err(error)) => Err(error.into()),
        None => Err(Error::Interrupted("MySQL closed the binlog stream".into())),
    }
}
