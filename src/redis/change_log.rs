//! The change log, by which every process keeps its columns current.
//!
//! It is a ZSET in the tenant's slot, scored by version. Each commit adds its version before, its version after and its
//! ids, so a reader sees any gap in the chain, whatever the cause, and loads the tenant again. Only a reader creates
//! the log, and it expires after the last one, so a tenant that nobody reads has none.

use std::sync::LazyLock;
use std::time::Duration;

use redis::Value;

use super::commit::Commands;
use super::connection::{Redis, Script, eval, items, parse, text};
use super::keys::TenantKeys;
use super::rows;
use super::stamp::{Stamp, VersionStep};
use crate::error::Result;
use crate::model::row::{Id, StoredRow};
use crate::model::schema::IndexSchema;
use crate::model::to_json;

const APPEND: &str = include_str!("lua/log_append.lua");
static OPEN: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("lua/log_open.lua")));
static READ: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("lua/log_read.lua")));

/// How long a log outlives the last call of [`open`].
pub const LIFETIME: Duration = Duration::from_secs(3600);
/// The log is cut to about this size, going by the size of its latest entry.
const MAX_BYTES: usize = 4 << 20;
/// What an entry costs besides its text.
const ENTRY_BYTES: usize = 256;
const MIN_ENTRIES: usize = 16;

impl Commands {
    /// It must follow the commands that change the rows.
    pub fn log_change<'a>(&mut self, keys: &TenantKeys, step: VersionStep, ids: impl IntoIterator<Item = &'a Id>) {
        // Lua's numbers would print a version with an exponent.
        let entry = to_json(&(step.before.to_string(), step.after.to_string(), Vec::from_iter(ids)));
        let most_entries = (MAX_BYTES / (ENTRY_BYTES + entry.len())).max(MIN_ENTRIES);
        let mut append = eval(APPEND, &[keys.changes(), keys.rows()]);
        append.arg(step.after).arg(entry).arg(most_entries);
        self.push(append);
    }
}

/// The tenant at a moment from which its commits are logged.
pub struct LogStart {
    pub stamp: Option<Stamp>,
    pub row_count: usize,
}

pub async fn open(redis: &Redis, keys: &TenantKeys) -> Result<LogStart> {
    let script_keys = [keys.changes(), keys.stamp(), keys.rows()];
    let (stamp, row_count) = parse(redis.call(&OPEN, &script_keys, LIFETIME.as_secs()).await?)?;
    Ok(LogStart { stamp: Stamp::parse(&text(stamp)), row_count })
}

/// Rows that have changed, as they were at one moment.
pub struct Changes {
    pub rows: Vec<StoredRow>,
    /// Where to go on from.
    pub version: u64,
    /// Whether that was the tenant's version at that moment. Until it is, the rows read so far are of no one version.
    pub is_latest: bool,
    /// How many rows the tenant had at that moment.
    pub row_count: usize,
}

/// Some of the changes since a version; nothing if the log has a gap.
pub async fn read(redis: &Redis, keys: &TenantKeys, schema: &IndexSchema, since: u64) -> Result<Option<Changes>> {
    let script_keys = [keys.stamp(), keys.changes(), keys.rows(), keys.all(), keys.columns()];
    let reply = redis.call(&READ, &script_keys, (since, schema.has_order_column, schema.has_columns)).await?;
    if reply == Value::Nil {
        return Ok(None);
    }
    let (version, is_latest, row_count, batches) = parse(reply)?;
    let mut rows = Vec::new();
    for batch in items(batches) {
        let (ids, documents, scores, columns) = parse(batch)?;
        rows.extend(rows::assemble(items(ids).map(text), items(documents), [scores, columns], schema));
    }
    Ok(Some(Changes { rows, version, is_latest, row_count }))
}
