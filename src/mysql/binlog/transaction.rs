//! Tracks where transactions end, which are the only places that a stream can resume from.

use crate::model::position::Position;

pub struct Tracker {
    /// The end of the last whole transaction.
    position: Position,
    /// The end of the last event.
    offset: u64,
    gtid: Option<(String, u64, u64)>,
    stage: Stage,
    /// Offsets wrap in a file past 4 GiB, and mean nothing until the next file.
    has_wrapped: bool,
    /// A stream that resumes by GTID starts at some place before its first transaction.
    has_started: bool,
}

#[derive(PartialEq)]
enum Stage {
    Between,
    /// A GTID has come, but no `BEGIN`: one statement may be all there is.
    Announced,
    Open,
}

impl Tracker {
    pub fn new(position: Position) -> Self {
        Self { offset: 0, position, gtid: None, stage: Stage::Between, has_wrapped: false, has_started: false }
    }

    /// Call before handling each event. Those inside a compressed transaction have no offset.
    pub fn reach(&mut self, offset: u32) {
        if offset != 0 {
            self.has_wrapped |= u64::from(offset) + (1 << 31) < self.offset;
            self.offset = offset.into();
        }
    }

    pub fn rotate(&mut self, file: String, offset: u64) {
        self.position.file = file;
        self.position.file_created_at = None;
        self.position.offset = offset;
        self.offset = offset;
        self.has_wrapped = false;
    }

    /// Takes the time from a file's first event. Returns false if the position was in another file of that name.
    pub fn open_file(&mut self, created_at: u32) -> bool {
        self.position.file_created_at.replace(created_at).is_none_or(|expected| expected == created_at)
    }

    pub fn is_in_transaction(&self) -> bool {
        self.stage != Stage::Between
    }

    /// Whether the last transaction lies before this place, or ends there.
    pub fn is_within(&self, end: &Position) -> bool {
        end.has_reached(&self.position)
    }

    /// Whether the stream may not have come as far as this.
    pub fn is_before(&self, position: &Position) -> bool {
        !self.position().is_some_and(|here| here.has_reached(position))
    }

    /// `gtid` is an origin and a range of its numbers.
    pub fn announce(&mut self, gtid: Option<(String, u64, u64)>) {
        (self.gtid, self.stage) = (gtid, Stage::Announced);
    }

    pub fn begin(&mut self) {
        self.stage = Stage::Open;
    }

    pub fn end(&mut self) {
        match (self.gtid.take(), &mut self.position.gtids) {
            (Some((origin, first, last)), Some(gtids)) => gtids.add(&origin, first, last),
            _ => self.position.gtids = None,
        }
        (self.stage, self.has_started) = (Stage::Between, true);
        self.pass();
    }

    /// A statement outside `BEGIN` is a transaction of its own.
    pub fn end_statement(&mut self) {
        if self.stage == Stage::Announced {
            self.end();
        }
    }

    /// Moves past an event that belongs to no transaction.
    pub fn pass(&mut self) {
        if self.stage == Stage::Between && self.has_started && !self.has_wrapped {
            self.position.offset = self.offset;
        }
    }

    /// Nothing until the first transaction has ended.
    pub fn position(&self) -> Option<&Position> {
        self.has_started.then_some(&self.position)
    }
}
