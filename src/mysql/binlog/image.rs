//! Splits a row event into its row images, borrowing each document from the event.

use std::io;

use mysql::binlog::events::{BinlogEventHeader, Event, RowsEventData, TableMapEvent};
use mysql::binlog::value::BinlogValue;
use mysql::consts::ColumnType;
use mysql_common::binlog::BinlogCtx;
use mysql_common::io::ParseBuf;
use xxhash_rust::xxh3::Xxh3;

use crate::model::Text;
use crate::mysql::cell::Undecodable;
use crate::mysql::column::Column;
use crate::mysql::feed::ROW_BYTES;

/// How the columns of a table are encoded, from its table map.
pub struct Encodings(Vec<(ColumnType, Vec<u8>)>);

/// A value for each column of the table; nothing for one that was not logged.
pub struct Image<'a> {
    values: Vec<Option<BinlogValue<'a>>>,
    pub bytes: usize,
}

pub struct RowChange<'a> {
    pub before: Option<Image<'a>>,
    pub after: Option<Image<'a>>,
}

impl Encodings {
    pub fn new(map: &TableMapEvent<'_>, event: &Event) -> Option<Self> {
        Self::of_known_types(map).or_else(|| Self::of_known_types(&without_compression(map, event)?))
    }

    fn of_known_types(map: &TableMapEvent<'_>) -> Option<Self> {
        let column = |place| match map.get_column_type(place).ok()?? {
            // The hidden column of a multi-valued index, which is logged as JSON.
            ColumnType::MYSQL_TYPE_TYPED_ARRAY => Some((ColumnType::MYSQL_TYPE_BLOB, vec![4])),
            kind => Some((kind, map.get_column_metadata(place)?.to_vec())),
        };
        (0..map.columns_count() as usize).map(column).collect::<Option<_>>().map(Self)
    }

    pub fn checksum(&self) -> u64 {
        let mut hasher = Xxh3::new();
        for (kind, metadata) in &self.0 {
            hasher.update(&[*kind as u8]);
            hasher.update(metadata);
        }
        hasher.digest()
    }

    pub fn rows<'a>(&'a self, event: &'a RowsEventData<'a>) -> io::Result<Vec<RowChange<'a>>> {
        let logged = [event.columns_before_image(), event.columns_after_image()];
        let [before, after] =
            logged.map(|bits| Some(bits?.iter_ones().filter(|&place| place < self.0.len()).collect::<Vec<_>>()));
        let may_be_partial = matches!(event, RowsEventData::PartialUpdateRowsEvent(_));
        let (mut rest, mut rows) = (ParseBuf(event.rows_data()), Vec::new());
        while !rest.is_empty() {
            let start = rest.len();
            let before = before.as_ref().map(|logged| self.image(&mut rest, logged, false)).transpose()?;
            let after = after.as_ref().map(|logged| self.image(&mut rest, logged, may_be_partial)).transpose()?;
            if rest.len() == start {
                return Err(io::ErrorKind::InvalidData.into());
            }
            rows.push(RowChange { before, after });
        }
        Ok(rows)
    }

    fn image<'a>(&'a self, rest: &mut ParseBuf<'a>, logged: &[usize], may_be_partial: bool) -> io::Result<Image<'a>> {
        let start = rest.len();
        let documents_before =
            |place| self.0[..place].iter().filter(|(kind, _)| *kind == ColumnType::MYSQL_TYPE_JSON).count();
        let has_partials =
            may_be_partial && rest.checked_eat_lenenc_int().ok_or(io::ErrorKind::UnexpectedEof)? & 1 == 1;
        let partials: &[u8] = if has_partials { rest.parse(documents_before(self.0.len()).div_ceil(8))? } else { &[] };
        let nulls: &[u8] = rest.parse(logged.len().div_ceil(8))?;

        let mut values = vec![None; self.0.len()];
        for (nth, &place) in logged.iter().enumerate() {
            let (kind, metadata) = &self.0[place];
            let is_partial =
                has_partials && *kind == ColumnType::MYSQL_TYPE_JSON && bit(partials, documents_before(place));
            values[place] = Some(match bit(nulls, nth) {
                true => BinlogValue::Value(mysql::Value::NULL),
                false => rest.parse((*kind, metadata.as_slice(), false, is_partial))?,
            });
        }
        Ok(Image { values, bytes: start - rest.len() })
    }
}

/// The driver does not know MariaDB's compressed columns, which are laid out like the plain ones.
fn without_compression(map: &TableMapEvent<'_>, event: &Event) -> Option<TableMapEvent<'static>> {
    const BLOB_COMPRESSED: u8 = 140;
    const VARCHAR_COMPRESSED: u8 = 141;
    /// The table's number, the flags, and a length and an end for each of the two names.
    const FIXED_BYTES: usize = 12;

    let mut data = event.data().to_vec();
    let mut rest = ParseBuf(data.get(FIXED_BYTES + map.database_name_raw().len() + map.table_name_raw().len()..)?);
    let column_count = rest.checked_eat_lenenc_int()? as usize;
    let first_type = data.len() - rest.len();
    for kind in data.get_mut(first_type..first_type + column_count)? {
        match *kind {
            BLOB_COMPRESSED => *kind = ColumnType::MYSQL_TYPE_BLOB as u8,
            VARCHAR_COMPRESSED => *kind = ColumnType::MYSQL_TYPE_VARCHAR as u8,
            _ => {}
        }
    }
    let context = BinlogCtx::new(BinlogEventHeader::LEN + data.len(), event.fde(), event.header().event_type_raw());
    ParseBuf(&data).parse(context).ok().map(TableMapEvent::into_owned)
}

impl RowChange<'_> {
    pub fn weight(&self) -> usize {
        ROW_BYTES + self.before.iter().chain(&self.after).map(|image| image.bytes).max().unwrap_or(0)
    }
}

impl<'a> Image<'a> {
    /// Whether this image, taken after an update, may differ from the one before in this column.
    pub fn changes(&self, before: &Self, place: usize) -> bool {
        self.raw(place).is_some_and(|new| before.raw(place) != Some(new))
    }

    pub fn surely_changes_several(&self, before: &Self) -> bool {
        let changed =
            (0..self.values.len()).filter(|&place| before.raw(place).is_some() && self.changes(before, place));
        changed.count() > 1
    }

    pub fn raw(&self, place: usize) -> Option<&BinlogValue<'a>> {
        self.values.get(place)?.as_ref()
    }

    pub fn cell(&self, columns: &[Column], place: usize) -> Result<Option<Text>, Undecodable> {
        match self.raw(place) {
            Some(BinlogValue::Value(value)) => columns[place].decode(value),
            _ => Err(Undecodable),
        }
    }
}

fn bit(bits: &[u8], place: usize) -> bool {
    bits[place / 8] >> (place % 8) & 1 == 1
}
