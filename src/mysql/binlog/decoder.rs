//! Turns binlog events into a feed. Whatever it cannot follow row by row, it turns into a repair.

use mysql::binlog::EventFlags;
use mysql::binlog::events::{Event, EventData, GtidEvent, QueryEvent, RowsEventData, TableMapEvent};

use super::followed::{Description, Followed, depends_on};
use super::image::Encodings;
use super::rows::{self, Taking};
use super::statement::{Names, Statement, classify};
use super::tokens;
use super::transaction::Tracker;
use crate::error::{Error, Result};
use crate::model::position::Position;
use crate::model::repair::Cause;
use crate::model::table_name::TableName;
use crate::model::{HashMap, HashSet};
use crate::mysql::db::WORKER_TABLES;
use crate::mysql::feed::{Feed, TableEvent};
use crate::mysql::table::Table;

/// Past these, prepared XA transactions are forgotten, and their commit causes a reconcile.
const MAX_PREPARED: usize = 1000;
const MAX_PREPARED_BYTES: usize = 16 << 20;

/// The numbers of the events that `mysql` leaves raw.
mod raw {
    pub const HEARTBEAT_V2: u8 = 41;
    pub const MARIADB_GTID: u8 = 162;
    pub const MARIADB_NOTICES: [u8; 4] = [160, 161, 163, 164];
    pub const MARIADB_COMPRESSED_QUERY: u8 = 165;
    pub const MARIADB_COMPRESSED_ROWS: std::ops::RangeInclusive<u8> = 166..=171;
    pub const STANDALONE: u8 = 1;
    pub const PREPARED_XA: u8 = 64;
}

/// A table that the open transaction has described, and that some index watches.
struct Mapped {
    name: TableName,
    encodings: Option<Encodings>,
}

/// What only the catalog can say about a statement.
pub enum Question {
    /// Does a trigger, a view or a function among these names lead to an indexed table?
    Indirect(Vec<String>),
    /// The answers to that may be other from here on.
    StoredCodeChanged,
}

pub struct Decoder {
    pub indexes: Vec<Followed>,
    pub tracker: Tracker,
    /// The worker's own.
    schema: String,
    ignores_case: bool,
    mapped: HashMap<u64, Mapped>,
    /// The tables that the open transaction has given rows of.
    given_rows: HashSet<TableName>,
    /// XA rows are logged when they are prepared, so their keys wait here for the verdict.
    preparing: Option<(String, Feed)>,
    prepared: HashMap<String, Feed>,
    pub question: Option<Question>,
}

impl Decoder {
    pub fn new(schema: &str, indexes: Vec<Followed>, ignores_case: bool, from: Position) -> Self {
        Self {
            indexes,
            tracker: Tracker::new(from),
            schema: schema.into(),
            ignores_case,
            mapped: HashMap::default(),
            given_rows: HashSet::default(),
            preparing: None,
            prepared: HashMap::default(),
            question: None,
        }
    }

    pub fn decode(&mut self, event: &Event, feed: &mut Feed) -> Result<()> {
        let data = event.read_data();
        let header = event.header();
        match &data {
            Ok(Some(EventData::HeartbeatEvent)) => return Ok(()),
            _ if header.event_type_raw() == raw::HEARTBEAT_V2 => return Ok(()),
            _ => self.tracker.reach(header.log_pos()),
        }
        match data {
            Ok(Some(EventData::FormatDescriptionEvent(_))) if !self.tracker.open_file(header.timestamp()) => {
                return Err(unfollowable("the binlog has been reset since the checkpoint", Cause::LostPosition));
            }
            Ok(Some(EventData::TableMapEvent(map))) => self.map(&map, event, feed),
            Ok(Some(data)) => self.known(data, feed),
            // The server says so of an event that a replica which does not know it can do without.
            Ok(None) | Err(_) if header.flags().contains(EventFlags::LOG_EVENT_IGNORABLE_F) => {}
            Ok(None) => self.mariadb(event, feed),
            Err(_) => return Err(unfollowable("the binlog has an event that cannot be read", Cause::Unreadable)),
        }
        self.tracker.pass();
        if let Some(position) = self.tracker.position().filter(|_| !self.tracker.is_in_transaction()) {
            // A statement that has just changed the table may show that the guesses before it were wrong.
            let undisturbed =
                self.indexes.iter_mut().zip(&feed.indexes).filter(|(_, feed)| feed.table_events.is_empty());
            undisturbed.for_each(|(index, _)| index.reach(position));
        }
        Ok(())
    }

    fn known(&mut self, data: EventData<'_>, feed: &mut Feed) {
        match data {
            EventData::RotateEvent(rotate) => self.tracker.rotate(rotate.name().into(), rotate.position()),
            EventData::GtidEvent(gtid) => self.announce(Some((origin(&gtid), gtid.gno(), gtid.gno()))),
            EventData::AnonymousGtidEvent(_) => self.announce(None),
            EventData::RowsEvent(rows) => self.rows(&rows, feed),
            EventData::XidEvent(_) => self.tracker.end(),
            EventData::QueryEvent(query) => self.statement(&query, feed),
            EventData::XaPrepareLogEvent(body) => self.prepare(body.first() == Some(&1), feed),
            EventData::FormatDescriptionEvent(_)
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
            _ => self.held_or(feed).repair_all(Cause::Unreadable),
        }
    }

    fn mariadb(&mut self, event: &Event, feed: &mut Feed) {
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
            raw::MARIADB_COMPRESSED_QUERY => self.unreadable_statement(feed),
            kind if raw::MARIADB_COMPRESSED_ROWS.contains(&kind) => {
                if let Some(name) = self.mapped.get(&number(0..6)).map(|mapped| mapped.name.clone()) {
                    self.repair_table(&name, Cause::Unreadable, feed);
                }
            }
            kind if raw::MARIADB_NOTICES.contains(&kind) => {}
            _ => self.held_or(feed).repair_all(Cause::Unreadable),
        }
    }

    /// Where a change goes: an XA transaction's are held back.
    pub fn held_or<'a>(&'a mut self, feed: &'a mut Feed) -> &'a mut Feed {
        self.preparing.as_mut().map_or(feed, |(_, held)| held)
    }

    fn announce(&mut self, gtid: Option<(String, u64, u64)>) {
        self.tracker.announce(gtid);
        self.mapped.clear();
        self.given_rows.clear();
        self.preparing = None;
    }

    fn names<'a>(&self, default_schema: &'a str) -> Names<'a> {
        Names { default_schema, ignores_case: self.ignores_case }
    }

    fn map(&mut self, map: &TableMapEvent<'_>, event: &Event, feed: &mut Feed) {
        let names = self.names("");
        let name = TableName { schema: names.stored(&map.database_name()), table: names.stored(&map.table_name()) };
        if !self.indexes.iter().any(|followed| followed.cares_about(&name)) {
            return;
        }
        let encodings = Encodings::new(map, event);
        let description = Description {
            table_id: map.table_id(),
            column_count: map.columns_count() as usize,
            checksum: encodings.as_ref().map_or(0, Encodings::checksum),
        };
        for (followed, feed) in self.indexes.iter_mut().zip(&mut feed.indexes) {
            if followed.cares_about(&name) {
                followed.note_description(&name, description, feed);
            }
        }
        self.mapped.insert(map.table_id(), Mapped { name, encodings });
    }

    fn rows(&mut self, event: &RowsEventData<'_>, feed: &mut Feed) {
        let Some(Mapped { name, encodings }) = self.mapped.get(&event.table_id()) else { return };
        let is_tentative = self.preparing.is_some();
        let feed = self.preparing.as_mut().map_or(feed, |(_, held)| held);
        let encodings = encodings.as_ref().filter(|_| !is_tentative || feed.bytes <= MAX_PREPARED_BYTES);
        let changed = encodings.and_then(|encodings| encodings.rows(event).ok());
        feed.bytes += changed.iter().flatten().map(|row| row.weight()).sum::<usize>();
        self.given_rows.insert(name.clone());

        for (followed, feed) in self.indexes.iter_mut().zip(&mut feed.indexes) {
            for own_table in followed.concerned_by(name) {
                let is_guess = followed.note_rows(&own_table);
                let taking = match followed.wants_rows {
                    _ if is_tentative || is_guess => Taking::Keys,
                    true => Taking::Rows,
                    false => Taking::KeysAndDeletes,
                };
                // One that is missing is repaired when it comes back.
                let Some(table) = followed.table(&own_table) else { continue };
                match &changed {
                    Some(changed) => rows::take(table, name, changed, taking, feed),
                    None => feed.repair(table.scope(), Cause::Unreadable),
                }
            }
        }
    }

    /// Repairs whatever the rows of the table of this name matter to.
    fn repair_table(&mut self, name: &TableName, cause: Cause, feed: &mut Feed) {
        let feed = self.preparing.as_mut().map_or(feed, |(_, held)| held);
        for (followed, feed) in self.indexes.iter().zip(&mut feed.indexes) {
            for table in followed.concerned_by(name).iter().filter_map(|own_table| followed.table(own_table)) {
                feed.repair(table.scope(), cause);
            }
        }
    }

    fn statement(&mut self, event: &QueryEvent<'_>, feed: &mut Feed) {
        let Some(sql) = tokens::text_of(event) else { return self.unreadable_statement(feed) };
        match classify(&sql, self.names(&event.schema()), tokens::has_backslash_escapes(event)) {
            Statement::Begin => self.tracker.begin(),
            Statement::Commit => self.tracker.end(),
            Statement::Rollback { ends } => {
                for name in self.given_rows.clone() {
                    self.repair_table(&name, Cause::Statement, feed);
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
                    None => feed.repair_all(Cause::Statement),
                }
                self.tracker.end();
            }
            Statement::XaRollback(xid) => {
                self.prepared.remove(&xid);
                self.tracker.end();
            }
            Statement::Harmless => {}
            Statement::Writes { targets, names } => self.writes(&targets, names, &event.schema().to_lowercase(), feed),
            Statement::Alters { table, columns, moves_columns } => self.note_event(&table, feed, |own_table| {
                let is_hit = |own_table| columns.iter().any(|column| depends_on(own_table, &table, column));
                match moves_columns {
                    _ if own_table.is_some_and(is_hit) => TableEvent::Rewritten,
                    true => TableEvent::ColumnsMoved,
                    false => TableEvent::Altered,
                }
            }),
            Statement::Creates(table) => self.note_event(&table, feed, |_| TableEvent::Created),
            Statement::Rewrites(tables) => self.note_rewrites(&tables, feed),
            Statement::DropsSchema(schema) => self.note_rewrites(&self.watched_in(Some(&schema)), feed),
            Statement::ChangesStoredCode => self.question = Some(Question::StoredCodeChanged),
            Statement::ChangesGrants => {
                self.question = Some(Question::StoredCodeChanged);
                feed.has_new_grants = true;
            }
        }
        self.tracker.end_statement();
    }

    /// A statement that was logged in place of its rows.
    fn writes(&mut self, targets: &[TableName], names: Vec<String>, default_schema: &str, feed: &mut Feed) {
        for target in targets {
            self.repair_table(target, Cause::Statement, feed);
        }
        let is_watched = |schema: &str| self.indexes.iter().any(|followed| followed.watches_schema(schema));
        let is_in_reach = is_watched(default_schema) || names.iter().any(|name| is_watched(name));
        let is_ours = |target: &TableName| target.schema == self.schema;
        let is_by_worker =
            matches!(targets, [target] if is_ours(target) && WORKER_TABLES.contains(&target.table.as_str()));
        if is_by_worker || !is_in_reach {
            return;
        }
        if targets.iter().all(is_ours) {
            self.question = Some(Question::Indirect(names));
        } else {
            self.held_or(feed).repair_all(Cause::Statement);
        }
    }

    fn unreadable_statement(&mut self, feed: &mut Feed) {
        self.held_or(feed).repair_all(Cause::Unreadable);
        self.note_rewrites(&self.watched_in(None), feed);
        self.tracker.end_statement();
    }

    fn watched_in(&self, schema: Option<&str>) -> Vec<TableName> {
        self.indexes.iter().flat_map(|followed| followed.watched_in(schema)).cloned().collect()
    }

    fn note_rewrites(&mut self, tables: &[TableName], feed: &mut Feed) {
        // Triggers go with their table when it is renamed.
        self.question = Some(Question::StoredCodeChanged);
        for table in tables {
            self.note_event(table, feed, |_| TableEvent::Rewritten);
        }
    }

    fn note_event(&self, table: &TableName, feed: &mut Feed, event_for: impl Fn(Option<&Table>) -> TableEvent) {
        for (followed, feed) in self.indexes.iter().zip(&mut feed.indexes) {
            followed.note_event(table, feed, &event_for);
        }
    }

    fn start_xa(&mut self) {
        self.tracker.begin();
        self.preparing = Some((String::new(), Feed::new(self.indexes.len())));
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
}

fn origin(gtid: &GtidEvent) -> String {
    let uuid = hex::encode(gtid.sid());
    gtid.tag().map_or_else(|| uuid.clone(), |tag| format!("{uuid}:{}", tag.as_str()))
}

pub fn unfollowable(why: &'static str, cause: Cause) -> Error {
    Error::Unfollowable { why, cause }
}

#[cfg(test)]
mod tests {
    use mysql::binlog::BinlogVersion;
    use mysql::binlog::events::FormatDescriptionEvent;

    use super::*;

    #[test]
    fn an_unknown_event_costs_a_repair_unless_it_is_ignorable() {
        const HEADER_BYTES: u8 = 19;
        for (flags, needs_repair) in [(0, true), (EventFlags::LOG_EVENT_IGNORABLE_F.bits() as u8, false)] {
            let header = [0, 0, 0, 0, 120, 1, 0, 0, 0, HEADER_BYTES, 0, 0, 0, 99, 0, 0, 0, flags, 0];
            let event = Event::read(&FormatDescriptionEvent::new(BinlogVersion::Version4), &header[..]).unwrap();
            let from =
                Position { server: "a".into(), file: "log.1".into(), offset: 4, gtids: None, file_created_at: None };
            let mut feed = Feed::new(1);
            Decoder::new("app", Vec::new(), false, from).decode(&event, &mut feed).unwrap();
            assert_eq!(feed.indexes[0].repair.is_some(), needs_repair);
        }
    }
}
