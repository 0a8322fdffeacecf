//! Turns binlog events into a feed. Whatever it cannot follow row by row, it turns into a reconcile.

use std::sync::Arc;

use mysql_async::binlog::events::{Event, EventData, GtidEvent, RowsEventData, TableMapEvent};

use super::image::Encodings;
use super::rows;
use super::statement::{Statement, classify};
use super::transaction::Tracker;
use crate::coordination::checkpoint::PendingRepair;
use crate::error::{Error, Result};
use crate::model::HashMap;
use crate::model::position::Position;
use crate::model::scope::Cause;
use crate::mysql::feed::{Feed, ROW_BYTES};
use crate::mysql::table::Table;

/// Past these, prepared XA transactions are forgotten, and their commit causes a reconcile.
const MAX_PREPARED: usize = 1000;
const MAX_PREPARED_BYTES: usize = 16 << 20;

/// The numbers of the events that `mysql_async` leaves raw.
mod raw {
    pub const HEARTBEAT_V2: u8 = 41;
    pub const MARIADB_GTID: u8 = 162;
    pub const MARIADB_NOTICES: [u8; 4] = [160, 161, 163, 164];
    pub const MARIADB_COMPRESSED_QUERY: u8 = 165;
    pub const MARIADB_COMPRESSED_ROWS: std::ops::RangeInclusive<u8> = 166..=171;
    pub const STANDALONE: u8 = 1;
    pub const PREPARED_XA: u8 = 64;
}

/// A table whose rows matter to an index: its own, or the top of one of its cascades.
struct Watch {
    schema: String,
    table: String,
    index: usize,
    cascade: Option<usize>,
    table_id: Option<u64>,
}

struct Mapped {
    encodings: Option<Encodings>,
    watches: Vec<usize>,
}

pub struct Decoder {
    tables: Vec<Arc<Table>>,
    watches: Vec<Watch>,
    ignores_case: bool,
    mapped: HashMap<u64, Mapped>,
    pub tracker: Tracker,
    /// Whether the open transaction has given any rows.
    has_rows: bool,
    /// XA rows are logged when they are prepared, so their keys wait here for the verdict.
    preparing: Option<(String, Feed)>,
    prepared: HashMap<String, Feed>,
    /// A watched table was opened anew, perhaps by a change that was not logged.
    pub doubts_schema: bool,
}

impl Decoder {
    pub fn new(schema: &str, tables: Vec<Arc<Table>>, ignores_case: bool, from: Position) -> Self {
        let mut watches = Vec::new();
        for (index, table) in tables.iter().enumerate() {
            let watch = |schema: &str, table: &str, cascade| Watch {
                schema: schema.into(),
                table: table.into(),
                index,
                cascade,
                table_id: None,
            };
            watches.push(watch(schema, &table.config.table, None));
            let parents = table.cascades.iter().map(|cascade| &cascade.last().parent).enumerate();
            watches.extend(parents.map(|(place, parent)| watch(&parent.schema, &parent.table, Some(place))));
        }
        Self {
            tables,
            watches,
            ignores_case,
            mapped: HashMap::default(),
            tracker: Tracker::new(from),
            has_rows: false,
            preparing: None,
            prepared: HashMap::default(),
            doubts_schema: false,
        }
    }

    pub fn decode(&mut self, event: &Event, feed: &mut Feed) -> Result<()> {
        let data = event.read_data();
        let kind = event.header().event_type_raw();
        match &data {
            Ok(Some(EventData::HeartbeatEvent)) => return Ok(()),
            _ if kind == raw::HEARTBEAT_V2 => return Ok(()),
            _ => self.tracker.reach(event.header().log_pos()),
        }
        match data {
            Ok(Some(data)) => self.known(data, feed)?,
            Ok(None) => self.mariadb(event, feed)?,
            Err(_) => return Err(unfollowable("the binlog has an event that cannot be read", Cause::Unreadable)),
        }
        self.tracker.pass();
        Ok(())
    }

    fn known(&mut self, data: EventData<'_>, feed: &mut Feed) -> Result<()> {
        match data {
            EventData::RotateEvent(rotate) => self.tracker.rotate(rotate.name().into(), rotate.position()),
            EventData::GtidEvent(gtid) => self.announce(Some((origin(&gtid), gtid.gno(), gtid.gno()))),
            EventData::AnonymousGtidEvent(_) => self.announce(None),
            EventData::TableMapEvent(map) => self.map(&map),
            EventData::RowsEvent(rows) => self.rows(&rows, feed),
            EventData::XidEvent(_) => self.tracker.end(),
            EventData::QueryEvent(query) => self.statement(&query.query(), &query.schema(), feed)?,
            EventData::XaPrepareLogEvent(body) => self.prepare(body.first() == Some(&1), feed),
            EventData::TransactionPayloadEvent(_)
            | EventData::FormatDescriptionEvent(_)
            | EventData::PreviousGtidsEvent(_)
            | EventData::StopEvent
            | EventData::RowsQueryEvent(_)
            | EventData::IgnorableEvent(_)
            | EventData::TransactionContextEvent(_)
            | EventData::ViewChangeEvent(_)
            // These only prepare for a statement.
            | EventData::IntvarEvent(_)
            | EventData::RandEvent(_)
            | EventData::UserVarEvent(_)
            | EventData::BeginLoadQueryEvent(_) => {}
            _ => self.owe_all(Cause::Unreadable, feed),
        }
        Ok(())
    }

    fn mariadb(&mut self, event: &Event, feed: &mut Feed) -> Result<()> {
        let number = |range: std::ops::Range<usize>| {
            event.data().get(range).unwrap_or_default().iter().rfold(0, |number, &byte| number << 8 | u64::from(byte))
        };
        match event.header().event_type_raw() {
            raw::MARIADB_GTID => {
                self.announce(Some((format!("{}-{}", number(8..12), event.header().server_id()), 1, number(0..8))));
                let flags = number(12..13) as u8;
                if flags & raw::STANDALONE == 0 {
                    self.tracker.begin();
                }
                if flags & raw::PREPARED_XA != 0 {
                    self.start_xa();
                }
            }
            raw::MARIADB_COMPRESSED_QUERY => {
                return Err(unfollowable("MariaDB logged a compressed statement", Cause::Unreadable));
            }
            kind if raw::MARIADB_COMPRESSED_ROWS.contains(&kind) => {
                for &watch in self.mapped.get(&number(0..6)).iter().flat_map(|mapped| &mapped.watches) {
                    let feed = self.preparing.as_mut().map_or(&mut *feed, |(_, held)| held);
                    feed.owe(self.watches[watch].index, PendingRepair::all(Cause::Unreadable));
                }
            }
            kind if raw::MARIADB_NOTICES.contains(&kind) => {}
            _ => self.owe_all(Cause::Unreadable, feed),
        }
        Ok(())
    }

    fn announce(&mut self, gtid: Option<(String, u64, u64)>) {
        self.tracker.announce(gtid);
        self.mapped.clear();
        (self.has_rows, self.preparing) = (false, None);
    }

    fn map(&mut self, map: &TableMapEvent<'_>) {
        let ignores_case = self.ignores_case;
        let same = |name: &str, logged: &[u8]| {
            name.as_bytes() == logged || ignores_case && name.as_bytes().eq_ignore_ascii_case(logged)
        };
        let mut watches = Vec::new();
        for (place, watch) in self.watches.iter_mut().enumerate() {
            if same(&watch.table, map.table_name_raw()) && same(&watch.schema, map.database_name_raw()) {
                self.doubts_schema |= watch.table_id.replace(map.table_id()) != Some(map.table_id());
                watches.push(place);
            }
        }
        if !watches.is_empty() {
            self.mapped.insert(map.table_id(), Mapped { encodings: Encodings::new(map), watches });
        }
    }

    fn rows(&mut self, event: &RowsEventData<'_>, feed: &mut Feed) {
        let Some(Mapped { encodings, watches }) = self.mapped.get(&event.table_id()) else { return };
        self.has_rows = true;
        let is_tentative = self.preparing.is_some();
        let feed = self.preparing.as_mut().map_or(feed, |(_, held)| held);
        let encodings = encodings.as_ref().filter(|_| !is_tentative || feed.bytes <= MAX_PREPARED_BYTES);
        let Some(rows) = encodings.and_then(|encodings| encodings.rows(event).ok()) else {
            return watches
                .iter()
                .for_each(|&watch| feed.owe(self.watches[watch].index, PendingRepair::all(Cause::Unreadable)));
        };
        for row in rows {
            feed.bytes += ROW_BYTES + row.before.iter().chain(&row.after).map(|image| image.bytes).max().unwrap_or(0);
            for &Watch { index, cascade, .. } in watches.iter().map(|&watch| &self.watches[watch]) {
                let table = &self.tables[index];
                match cascade {
                    None => rows::own(table, index, &row, is_tentative, feed),
                    Some(cascade) => rows::ancestor(table, index, &table.cascades[cascade], &row, feed),
                }
            }
        }
    }

    fn statement(&mut self, sql: &str, schema: &str, feed: &mut Feed) -> Result<()> {
        let watched: Vec<_> = self.watches.iter().map(|watch| (watch.schema.as_str(), watch.table.as_str())).collect();
        match classify(sql, schema, &watched) {
            Statement::Begin => self.tracker.begin(),
            Statement::Commit => self.tracker.end(),
            Statement::Rollback { ends } => {
                if self.has_rows {
                    self.owe_all(Cause::Statement, feed);
                }
                if ends {
                    self.tracker.end();
                }
            }
            Statement::XaStart => self.start_xa(),
            Statement::XaEnd(xid) => self.preparing.iter_mut().for_each(|(name, _)| name.clone_from(&xid)),
            Statement::XaCommit(xid) => {
                match self.prepared.remove(&xid) {
                    Some(held) => feed.append(held),
                    None => self.owe_all(Cause::Statement, feed),
                }
                self.tracker.end();
            }
            Statement::XaRollback(xid) => {
                self.prepared.remove(&xid);
                self.tracker.end();
            }
            Statement::Harmless => {}
            Statement::Data => self.owe_all(Cause::Statement, feed),
            Statement::Definition => {
                return Err(unfollowable("a table was altered, replaced or emptied", Cause::Schema));
            }
        }
        self.tracker.end_statement();
        Ok(())
    }

    fn start_xa(&mut self) {
        self.tracker.begin();
        self.preparing = Some((String::new(), Feed::new(self.tables.len())));
    }

    fn prepare(&mut self, commits_at_once: bool, feed: &mut Feed) {
        if self.prepared.len() >= MAX_PREPARED
            || self.prepared.values().map(|held| held.bytes).sum::<usize>() > MAX_PREPARED_BYTES
        {
            self.prepared.clear();
        }
        match self.preparing.take() {
            Some((_, held)) if commits_at_once => feed.append(held),
            held => self.prepared.extend(held),
        }
        self.tracker.end();
    }

    fn owe_all(&mut self, cause: Cause, feed: &mut Feed) {
        let feed = self.preparing.as_mut().map_or(feed, |(_, held)| held);
        (0..self.tables.len()).for_each(|index| feed.owe(index, PendingRepair::all(cause)));
    }
}

fn origin(gtid: &GtidEvent) -> String {
    let uuid = hex::encode(gtid.sid());
    gtid.tag().map_or_else(|| uuid.clone(), |tag| format!("{uuid}:{}", tag.as_str()))
}

pub fn unfollowable(why: &'static str, cause: Cause) -> Error {
    Error::Unfollowable { why, cause }
}
