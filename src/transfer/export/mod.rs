//! Writes every row of a query to a file, in bounded memory.
//!
//! A table's headers come first, but are known only after its last row. So its rows pass through a [`spool`].

mod csv;
mod spool;
mod xlsx;

use std::io::{self, BufWriter, Write};
use std::pin::pin;

use futures_util::TryStreamExt;
use serde::Deserialize;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;

use self::spool::Spool;
pub(crate) use self::spool::cannot_spool;
use super::giving_up::guard_and_check;
use crate::error::{Error, Result};
use crate::model::row::{Content, Id};
use crate::query::{Hit, Query, State};
use crate::search::{AllRows, Chunk, Searcher};

const BUFFER_BYTES: usize = 256 << 10;
const CHUNKS_AHEAD: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum, utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ExportFormat {
    Csv,
    Xlsx,
    /// Each line is a row as a query gives it.
    Jsonl,
}

impl ExportFormat {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Csv => "csv",
            Self::Xlsx => "xlsx",
            Self::Jsonl => "jsonl",
        }
    }

    pub fn media_type(self) -> &'static str {
        match self {
            Self::Csv => "text/csv; charset=utf-8",
            Self::Xlsx => "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
            Self::Jsonl => "application/x-ndjson",
        }
    }
}

/// How far an export has got. CSV and xlsx go through all rows twice: to read them, and to write them.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ExportProgress {
    pub is_writing: bool,
    pub rows: u64,
    pub expected_rows: u64,
}

/// A finished export.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Exported {
    pub rows: u64,
    /// As in the reply to a query, when the export began.
    pub state: State,
    pub pending: bool,
}

impl Searcher {
    /// Writes every row that the query matches, in its order. Paging, facets and sums play no part.
    /// After an error, whatever has been written must be thrown away.
    pub async fn export(
        &self,
        index: &str,
        tenant: &str,
        query: &Query,
        format: ExportFormat,
        output: impl Write + Send + 'static,
        progress: impl Fn(ExportProgress) + Send + Sync + 'static,
    ) -> Result<Exported> {
        let rows = self.all_rows(index, tenant, &query.listing).await?;
        let AllRows { state, pending, .. } = rows;
        let expected_rows = rows.len() as u64;
        let report = move |is_writing, rows| progress(ExportProgress { is_writing, rows, expected_rows });
        let written = match format {
            ExportFormat::Jsonl => export_lines(rows, query, output, report).await,
            ExportFormat::Csv => export_table(rows, query, move |table| csv::write(table, output), report).await,
            ExportFormat::Xlsx => {
                xlsx::require_room_for(rows.len())?;
                export_table(rows, query, move |table| xlsx::write(table, output), report).await
            }
        };
        Ok(Exported { rows: written?, state, pending })
    }
}

async fn export_lines(
    rows: AllRows,
    query: &Query,
    output: impl Write + Send + 'static,
    report: impl Fn(bool, u64),
) -> Result<u64> {
    let schema = rows.schema.clone();
    let shown = query.shown.clone();
    let write_line = move |output: &mut BufWriter<_>, id: Id, content| {
        let hit = Hit::new(&id, Some(content), shown.as_deref(), Some(&schema));
        serde_json::to_writer(&mut *output, &hit).map_err(|error| cannot_write(error.into()))?;
        output.write_all(b"\n").map_err(cannot_write)
    };
    let output = BufWriter::with_capacity(BUFFER_BYTES, output);
    let (mut output, count) = feed(&rows, output, write_line, |count| report(true, count)).await?;
    spawn_blocking(move || output.flush()).await?.map_err(cannot_write)?;
    Ok(count)
}

async fn export_table(
    rows: AllRows,
    query: &Query,
    write: impl FnOnce(spool::Table<'_>) -> Result<()> + Send + 'static,
    report: impl Fn(bool, u64) + Send + Sync + 'static,
) -> Result<u64> {
    let spool = Spool::new(query.shown.clone())?;
    let rules = rows.schema.fields.clone();
    let add = move |spool: &mut Spool, _, content: Content| spool.add(&content.json, &rules);
    let (spool, count) = feed(&rows, spool, add, |count| report(false, count)).await?;
    let schema = rows.schema.clone();
    let sheet_order = rows.headers.clone();
    drop(rows);

    let (_gives_up_with_the_caller, go_on) = guard_and_check("export");
    let after_row = move |count| {
        report(true, count);
        go_on()
    };
    spawn_blocking(move || write(spool.into_table(&sheet_order, &schema.values, &after_row)?)).await??;
    Ok(count)
}

/// Adds each row to `target` on a thread of its own, while the next rows are on their way from Redis.
async fn feed<T: Send + 'static>(
    rows: &AllRows,
    mut target: T,
    mut add: impl FnMut(&mut T, Id, Content) -> Result<()> + Send + 'static,
    report: impl Fn(u64),
) -> Result<(T, u64)> {
    let (sender, mut queue) = mpsc::channel::<Chunk>(CHUNKS_AHEAD);
    let adding = spawn_blocking(move || {
        while let Some(chunk) = queue.blocking_recv() {
            chunk.into_iter().try_for_each(|(id, content)| add(&mut target, id, content))?;
        }
        Ok::<_, Error>(target)
    });
    let mut count = 0;
    let mut chunks = pin!(rows.chunks());
    while let Some(chunk) = chunks.try_next().await? {
        count += chunk.len() as u64;
        if sender.send(chunk).await.is_err() {
            // The thread says why.
            break;
        }
        report(count);
    }
    drop(sender);
    Ok((adding.await??, count))
}

fn cannot_write(error: io::Error) -> Error {
    Error::io("cannot write the export")(error)
}
