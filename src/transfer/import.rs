//! Adds a spreadsheet's rows to an index's table as one upload, in one transaction.

use std::fs::File;
use std::io;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use serde::Serialize;
use serde_json::value::RawValue;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use utoipa::ToSchema;
use xxhash_rust::xxh3::Xxh3;

use super::giving_up::{guard_and_check, was_given_up};
use super::naming::{checked_name, free_name, name_to_replace, refuse_a_repeat};
use super::refusal::Refusal;
use super::sheet::{Layout, Sheet, SheetOptions};
use super::uploads::{open, require_upload_column};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::mysql::insert::Insertion;
use crate::mysql::uploads::TenantUploads;

/// One statement's worth: well under the 4 MiB that MySQL 5.7 accepts by default.
const BATCH_BYTES: usize = 1 << 20;
const BATCH_ROWS: usize = 2000;
const DEFAULT_NAME: &str = "upload";

pub struct Import<'a> {
    pub file: PathBuf,
    /// What the upload is called unless told.
    pub file_name: Option<String>,
    pub index: &'a str,
    pub tenant: &'a str,
    pub upload: Option<String>,
    pub replace: bool,
    pub dry_run: bool,
    pub sheet: SheetOptions,
    /// Values for the table's other columns.
    pub values: Vec<(String, String)>,
    /// Is kept while the file is read, which may go on for a moment after the caller has given up.
    pub turn: Box<dyn Send>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Imported {
    pub upload: String,
    pub rows: u64,
    pub headers: Vec<String>,
    /// What the user may not have expected.
    pub notes: Vec<String>,
    /// The first ten rows, as they are stored; fewer past 1 MiB.
    #[schema(value_type = Vec<Object>)]
    pub preview: Vec<Box<RawValue>>,
    #[serde(skip)]
    pub header_rows: RangeInclusive<u64>,
}

/// `progress` is told the rows added, and how many there are.
pub async fn import(config: &Config, import: Import<'_>, progress: impl Fn(u64, u64)) -> Result<Imported> {
    let given_name = import.upload.as_deref().or(import.file_name.as_deref()).map(checked_name).transpose()?;
    let wanted_name = given_name.as_deref().unwrap_or(DEFAULT_NAME);
    let mut uploads = open(config, import.index, import.tenant).await?;
    let replaced_by = import.replace.then(|| require_upload_column(&uploads)).transpose()?;
    let (sheet, layout, checksum, _turn) = survey(import.file, import.sheet, import.turn).await?;

    uploads.begin().await?;
    if import.upload.is_none() && !import.replace {
        refuse_a_repeat(&mut uploads, &checksum, &layout).await?;
    }
    let upload = match import.upload {
        _ if !import.replace => free_name(&mut uploads, wanted_name).await?,
        Some(_) => wanted_name.into(),
        None => name_to_replace(&mut uploads, given_name.as_deref(), &checksum).await?,
    };
    let insertion = Insertion::prepare(&mut uploads, &upload, &import.values).await?;
    if !import.dry_run {
        uploads.put_entry(&upload, &layout.headers, &checksum).await?;
        if let Some(column) = replaced_by {
            uploads.delete_rows(&column, &upload).await?;
        }
        let added = add_rows(sheet, &insertion, &mut uploads, |added| progress(added, layout.rows)).await?;
        if added != layout.rows {
            return Err(Refusal::new("invalid_file", "it changed while it was read").into());
        }
        uploads.commit().await?;
    }
    let Layout { rows, headers, header_rows, notes, preview, .. } = layout;
    let preview = preview.into_iter().filter_map(|document| RawValue::from_string(document).ok()).collect();
    Ok(Imported { upload, rows, headers, notes, preview, header_rows })
}

/// Also returns a checksum of the file and of which sheet is read, and the turn.
async fn survey<T: Send + 'static>(
    file: PathBuf,
    options: SheetOptions,
    turn: T,
) -> Result<(Sheet, Layout, String, T)> {
    let (_gives_up_with_the_caller, go_on) = guard_and_check("import");
    let surveying = spawn_blocking(move || {
        let (sheet, layout) = Sheet::open(&file, &options, &go_on)?;
        let mut checksum = Xxh3::new();
        checksum.update(layout.sheet.as_bytes());
        let summing = File::open(&file).and_then(|mut file| io::copy(&mut file, &mut checksum));
        summing.map_err(Error::io(format!("cannot read {}", file.display())))?;
        Ok((sheet, layout, format!("{:032x}", checksum.digest128()), turn))
    });
    surveying.await?
}

/// Reads the sheet on a thread of its own, while MySQL takes the rows before. Returns how many they were.
async fn add_rows(
    sheet: Sheet,
    insertion: &Insertion,
    uploads: &mut TenantUploads,
    progress: impl Fn(u64),
) -> Result<u64> {
    let (batches, mut queue) = mpsc::channel::<Vec<String>>(2);
    let reading = spawn_blocking(move || {
        let mut batch = Vec::new();
        let mut bytes = 0;
        let send = |batch| batches.blocking_send(batch).map_err(|_| was_given_up("import"));
        sheet.for_each_document(|document| {
            if !batch.is_empty() && (batch.len() == BATCH_ROWS || bytes + document.len() > BATCH_BYTES) {
                bytes = 0;
                send(std::mem::take(&mut batch))?;
            }
            bytes += document.len();
            batch.push(document);
            Ok(())
        })?;
        if batch.is_empty() { Ok(()) } else { send(batch) }
    });
    let mut added = 0;
    while let Some(documents) = queue.recv().await {
        insertion.add(uploads, &documents).await?;
        added += documents.len() as u64;
        progress(added);
    }
    reading.await?.map(|()| added)
}
