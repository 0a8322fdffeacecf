//! Fills columns from Redis, and keeps them current.
//!
//! Loading is one pass over the tenant's rows while they may be changing, and reading the change log meanwhile. Each
//! read gives rows as they are at that moment, and a later state of a row replaces an earlier one. The last read of the
//! log is atomic and reaches the tenant's present version, so it leaves every row as it is at that version.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::filler::{Filler, Filling, Projection};
use super::memory::{Charge, Memory, Resident, Snapshot};
use crate::columns::Columns;
use crate::error::{Error, Result};
use crate::model::row::{StoredRow, TenantRef};
use crate::model::schema::IndexSchema;
use crate::redis::change_log::{self, LogStart};
use crate::redis::connection::Redis;
use crate::redis::keys::TenantKeys;
use crate::redis::rows::RowScan;

/// How often a load starts over when the log has a gap.
const ATTEMPTS: usize = 5;
/// A load reads the log after this many chunks of rows, so that a burst of changes cannot outrun it.
const CHUNKS_PER_LOG_READ: usize = 8;
/// Earlier states of rows may outnumber the rows by this many, and during a burst of changes by that many.
const MIN_GARBAGE_ROWS: usize = 1000;
const BURST_GARBAGE_ROWS: usize = 1_000_000;
const BURST_ROWS: usize = 100;
/// Waiting this long for the queries on a snapshot to end is cheaper than copying it.
const PATIENCE: Duration = Duration::from_millis(10);

/// A tenant that has keys, as one query has found it.
#[derive(Clone)]
pub struct Source {
    pub tenant: TenantRef,
    pub redis: Redis,
    pub keys: TenantKeys,
    pub schema: Arc<IndexSchema>,
    /// The query must see every commit that had landed by then.
    pub asked_at: Instant,
    /// A version that the tenant has had since then.
    pub version: Option<u64>,
    /// When the query is given up, however often it asks again.
    pub deadline: Instant,
}

impl Source {
    /// A higher version alone would not do: Redis may have gone back in time.
    pub fn is_answered_by(&self, snapshot: &Snapshot) -> bool {
        let is_current = self.version == Some(snapshot.version) || snapshot.as_of >= self.asked_at;
        is_current && *snapshot.columns.schema() == self.schema
    }

    pub fn ask_again(&mut self) {
        self.asked_at = Instant::now();
        self.version = None;
    }
}

/// Brings the resident's columns up to date, or loads them; nothing if they do not fit. The caller has its turn.
pub async fn update(memory: Arc<Memory>, resident: Arc<Resident>, source: Source) -> Result<Option<Arc<Snapshot>>> {
    if let Some(snapshot) = resident.snapshot().filter(|snapshot| source.is_answered_by(snapshot)) {
        return Ok(Some(snapshot));
    }
    if resident.is_too_large() {
        return Ok(None);
    }
    let outcome = match catch_up(&memory, &resident, &source).await {
        Ok(Some(snapshot)) => Ok(snapshot),
        Ok(None) => {
            resident.forget();
            load(&memory, &source, Filler::new(&source.schema, memory.new_charge(), memory.load_limit(), None)).await
        }
        Err(error) => Err(error),
    };
    match outcome {
        Ok(snapshot) => {
            let snapshot = Arc::new(snapshot);
            resident.keep(snapshot.clone());
            Ok(Some(snapshot))
        }
        Err(Error::TooCostly(_)) => {
            resident.note_too_large();
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

/// Loads columns that serve one query only.
pub async fn scan(memory: &Arc<Memory>, source: &Source, projection: Projection) -> Result<Snapshot> {
    let charge = memory.new_scan_charge().await;
    load(memory, source, Filler::new(&source.schema, charge, memory.scan_limit(), Some(projection))).await
}

/// Nothing if the tenant must be loaded instead.
async fn catch_up(memory: &Arc<Memory>, resident: &Resident, source: &Source) -> Result<Option<Snapshot>> {
    let usable = resident.snapshot().filter(|snapshot| *snapshot.columns.schema() == source.schema);
    let Some(version) = usable.map(|snapshot| snapshot.version) else { return Ok(None) };
    // The columns stay in place until there is something to add, so that a Redis that is down does not cost them.
    let mut log = LogReader::new(source, version);
    let Some(first_rows) = log.next().await? else { return Ok(None) };
    let Some(snapshot) = resident.take_snapshot() else { return Ok(None) };
    if has_too_much_garbage(&snapshot.columns, first_rows.len(), memory) {
        return Ok(None);
    }
    let (columns, charge) = into_parts(memory, snapshot).await?;

    let filling = Filler { columns, charge, limit: memory.ceiling(), projection: None }.start(memory);
    filling.add(first_rows).await;
    if log.row_count.is_none() {
        log.read_to_end(&filling).await?;
    }
    let filler = filling.finish().await?;
    Ok(log.has_reached(&filler.columns).then(|| log.seal(filler)))
}

/// Whether to be rid of the earlier states of rows by loading the tenant again.
fn has_too_much_garbage(columns: &Columns, changed_rows: usize, memory: &Memory) -> bool {
    let rows = columns.row_count();
    let garbage = columns.added_count() - rows;
    // During a burst Redis is busy and a load slow, so the load is put off for as long as there is room.
    let is_put_off = changed_rows >= BURST_ROWS && columns.bytes() < memory.load_limit();
    garbage > rows + if is_put_off { BURST_GARBAGE_ROWS } else { MIN_GARBAGE_ROWS }
}

/// Takes a snapshot apart, or copies it if a slow query is still reading it.
async fn into_parts(memory: &Arc<Memory>, snapshot: Arc<Snapshot>) -> Result<(Columns, Charge)> {
    let started = Instant::now();
    while Arc::strong_count(&snapshot) > 1 && started.elapsed() < PATIENCE {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    match Arc::try_unwrap(snapshot) {
        Ok(snapshot) => Ok((snapshot.columns, snapshot.charge)),
        Err(shared) => {
            let charge = memory.new_charge();
            memory.set(&charge, shared.columns.bytes());
            Ok((tokio::task::spawn_blocking(move || shared.columns.clone()).await?, charge))
        }
    }
}

async fn load(memory: &Arc<Memory>, source: &Source, mut filler: Filler) -> Result<Snapshot> {
    let Source { redis, keys, schema, .. } = source;
    metrics::counter!("facetsync_tenant_loads_total").increment(1);
    for _ in 0..ATTEMPTS {
        let LogStart { stamp, row_count } = change_log::open(redis, keys).await?;
        let stamp = stamp.filter(|stamp| stamp.complete).ok_or(Error::Incomplete)?;
        let mut log = LogReader::new(source, stamp.version);
        let mut scan = RowScan::new(keys);
        let first_rows = scan.next(redis, keys, schema).await?.unwrap_or_default();
        let is_scan = filler.projection.is_some();
        let _admission = if is_scan { None } else { memory.admit_load(row_count * mean_bytes(&first_rows)).await };

        let filling = filler.start(memory);
        filling.add(first_rows).await;
        read_rest(source, scan, &mut log, &filling).await?;
        filler = filling.finish().await?;
        // A leader that keeps no log allows no better than rows that are each at least as new as the version.
        if log.has_reached(&filler.columns) || !schema.has_change_log {
            return Ok(log.seal(filler));
        }
        filler = filler.emptied();
    }
    Err(Error::Interrupted("the tenant's change log kept breaking off while it was loaded; ask again".into()))
}

/// Stops early at a gap in the log.
async fn read_rest(source: &Source, mut scan: RowScan, log: &mut LogReader<'_>, filling: &Filling) -> Result<()> {
    let Source { redis, keys, schema, .. } = source;
    let mut chunks = 0;
    while let Some(rows) = scan.next(redis, keys, schema).await?
        && !filling.has_stopped()
    {
        filling.add(rows).await;
        chunks += 1;
        if chunks % CHUNKS_PER_LOG_READ == 0 && schema.has_change_log {
            log.read_to_end(filling).await?;
            if log.row_count.is_none() {
                return Ok(());
            }
        }
    }
    log.read_to_end(filling).await
}

fn mean_bytes(rows: &[StoredRow]) -> usize {
    let bytes = |(id, copy): &StoredRow| 32 + id.len() + copy.as_ref().map_or(0, |copy| copy.json.len());
    rows.iter().map(bytes).sum::<usize>() / rows.len().max(1)
}

/// Follows the change log from a version on.
struct LogReader<'a> {
    source: &'a Source,
    version: u64,
    /// When the last read was sent.
    as_of: Instant,
    /// The tenant's number of rows, if the last read reached its present version.
    row_count: Option<usize>,
}

impl<'a> LogReader<'a> {
    fn new(source: &'a Source, version: u64) -> Self {
        Self { source, version, as_of: Instant::now(), row_count: None }
    }

    /// Nothing if the log has a gap.
    async fn next(&mut self) -> Result<Option<Vec<StoredRow>>> {
        let Source { redis, keys, schema, .. } = self.source;
        let sent_at = Instant::now();
        self.row_count = None;
        let Some(changes) = change_log::read(redis, keys, schema, self.version).await? else { return Ok(None) };
        self.version = changes.version;
        self.as_of = sent_at;
        self.row_count = changes.is_latest.then_some(changes.row_count);
        Ok(Some(changes.rows))
    }

    /// Reads until it has the present version, or meets a gap.
    async fn read_to_end(&mut self, filling: &Filling) -> Result<()> {
        while let Some(rows) = self.next().await? {
            filling.add(rows).await;
            if self.row_count.is_some() || filling.has_stopped() {
                break;
            }
        }
        Ok(())
    }

    /// Whether the columns are exactly of this version. The count also shows a scan that a failover has led astray.
    fn has_reached(&self, columns: &Columns) -> bool {
        self.row_count == Some(columns.row_count())
    }

    fn seal(self, Filler { columns, charge, .. }: Filler) -> Snapshot {
        Snapshot { columns, version: self.version, as_of: self.as_of, charge }
    }
}
