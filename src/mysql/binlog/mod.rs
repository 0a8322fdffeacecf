//! Follows the binlog.

mod decoder;
mod events;
mod followed;
mod image;
mod jsonb;
mod rows;
pub mod server;
mod statement;
mod stored_code;
mod tokens;
mod transaction;

use std::collections::VecDeque;

use mysql::binlog::events::RotateEvent;
use tokio::sync::mpsc::UnboundedReceiver;

use self::decoder::{Decoder, Question};
use self::events::{Events, Logged};
pub use self::followed::Followed;
use self::stored_code::StoredCode;
use super::db::Db;
use super::feed::{BATCH_BYTES, Barrier, Feed};
use crate::error::{Error, Result};
use crate::model::position::Position;
use crate::model::repair::Cause;

/// So that a flood of other tables' events still moves the checkpoint.
const MAX_EVENTS: usize = 10_000;

pub struct Binlog {
    db: Db,
    events: Events,
    decoder: Decoder,
    /// Loaded when a statement first needs it.
    stored_code: Option<StoredCode>,
    barriers: UnboundedReceiver<Barrier>,
    ahead: VecDeque<Barrier>,
}

impl Binlog {
    /// `server` is the one that we are connected to; `from` may be a position on another.
    pub async fn open(
        db: Db,
        indexes: Vec<Followed>,
        server: &str,
        from: &Position,
        barriers: UnboundedReceiver<Barrier>,
    ) -> Result<Self> {
        let mut events = Events::open(&db, server, from).await?;
        let Logged::Event(first) = events.next().await? else {
            return Err(Error::Interrupted("the binlog does not begin by naming its file".into()));
        };
        let mut start = Position { server: server.into(), ..from.clone() };
        if from.server != server {
            let rotate: RotateEvent<'_> =
                first.read_event().map_err(Error::io("cannot read the binlog's first event"))?;
            start.file_created_at = None;
            start.file = server::file_named(&db, &rotate.name()).await?;
        }
        let decoder = Decoder::new(&db.as_stored(db.schema()), indexes, db.ignores_case, start);
        Ok(Self { db, events, decoder, stored_code: None, barriers, ahead: VecDeque::new() })
    }

    /// One for each index.
    pub fn followed(&mut self) -> &mut [Followed] {
        &mut self.decoder.indexes
    }

    /// Waits for news, and then takes what has arrived, up to a batch.
    pub async fn next(&mut self) -> Result<Feed> {
        let mut feed = Feed::new(self.decoder.indexes.len());

        let mut first = tokio::select! {
            biased;
            logged = self.events.next() => Some(logged?),
            Some(barrier) = self.barriers.recv() => {
                self.ahead.push_back(barrier);
                None
            }
        };
        for _ in 0..MAX_EVENTS {
            let next = if first.is_some() { first.take() } else { self.events.next_now()? };
            match next {
                Some(Logged::Event(event)) => self.decoder.decode(&event, &mut feed)?,
                Some(Logged::Compressed { end }) => self.decoder.tracker.reach(end),
                None => break,
            }
            if let Some(question) = self.decoder.question.take()
                && self.may_have_changed_rows(question).await?
            {
                self.decoder.held_or(&mut feed).repair_all(Cause::Statement);
            }
            let needs_catalog = feed.has_new_grants || feed.indexes.iter().any(|index| !index.table_events.is_empty());
            if feed.bytes >= BATCH_BYTES || needs_catalog {
                break;
            }
        }

        let tracker = &self.decoder.tracker;
        feed.position = tracker.position().cloned();
        feed.is_open = tracker.is_in_transaction();
        self.ahead.extend(std::iter::from_fn(|| self.barriers.try_recv().ok()));
        let is_passed =
            |barrier: &mut Barrier| barrier.position.as_ref().is_some_and(|there| !tracker.is_before(there));
        feed.barrier = std::iter::from_fn(|| self.ahead.pop_front_if(is_passed)).last();
        Ok(feed)
    }

    async fn may_have_changed_rows(&mut self, question: Question) -> Result<bool> {
        match (question, self.stored_code.take()) {
            (Question::Indirect(names), known) => {
                let stored_code = match known {
                    Some(stored_code) => stored_code,
                    None => StoredCode::load(&self.db).await?,
                };
                Ok(!self.stored_code.insert(stored_code).is_unused_by(&names))
            }
            // Earlier statements were judged by a catalog that this one had already changed.
            (Question::StoredCodeChanged, known) => {
                Ok(known.is_some_and(|stored_code| self.decoder.tracker.is_within(&stored_code.read_at)))
            }
        }
    }
}
