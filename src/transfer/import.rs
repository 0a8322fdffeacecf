//! Adds a spreadsheet's rows to an index's table, in one transaction.

use std::path::Path;

use tokio::sync::mpsc;

use crate::config::Config;
use crate::error::{Error, Result};
use crate::mysql::db::Db;
use crate::mysql::insert::Insertion;
use crate::mysql::table::Table;
use crate::transfer::sheet::{self, Reading};

pub use crate::transfer::sheet::{Dates, Layout, SheetOptions};

/// One statement's worth: well under the 4 MiB that MySQL 5.7 accepts by default.
const BATCH_BYTES: usize = 1 << 20;
const BATCH_ROWS: usize = 2000;

pub struct Import<'a> {
    pub file: &'a Path,
    pub index: &'a str,
    pub tenant: &'a str,
    pub sheet: SheetOptions,
    /// Values for the table's other columns.
    pub values: Vec<(String, String)>,
}

/// Returns how the file was read. `progress` is told the rows added and the share of the file read.
pub async fn import(config: &Config, import: Import<'_>, progress: impl Fn(u64, f64)) -> Result<Layout> {
    let db = Db::connect(config).await?;
    let table = Table::load(&db, &config.indexes[config.position_of(Some(import.index))?], &config.mysql).await?;
    let mut insertion = Insertion::begin(&db, &table, import.tenant, &import.values).await?;

    let (batches, mut queue) = mpsc::channel(2);
    let (file, options) = (import.file.to_owned(), import.sheet);
    let reading = tokio::task::spawn_blocking(move || {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        let send = |batch, share| {
            batches.blocking_send((batch, share)).map_err(|_| Error::Interrupted("the import has failed".into()))
        };
        let layout = sheet::read(&file, &options, &mut |Reading { document, share }| {
            if !batch.is_empty() && (batch.len() == BATCH_ROWS || bytes + document.len() > BATCH_BYTES) {
                bytes = 0;
                send(std::mem::take(&mut batch), share)?;
            }
            bytes += document.len();
            batch.push(document);
            Ok(())
        })?;
        send(batch, 1.0).map(|()| layout)
    });

    let mut added = 0;
    while let Some((documents, share)) = queue.recv().await {
        insertion.add(&documents).await?;
        added += documents.len() as u64;
        progress(added, share);
    }
    let layout = reading.await??;
    insertion.commit().await.map(|()| layout)
}
