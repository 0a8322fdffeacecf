//! Lists and deletes a tenant's uploads. Both go by MySQL, not by the index.

use serde::Serialize;
use utoipa::ToSchema;

use super::refusal::Refusal;
use crate::config::Config;
use crate::error::Result;
use crate::mysql::column::Column;
use crate::mysql::db::Db;
use crate::mysql::table::Table;
use crate::mysql::uploads::{TenantUploads, Upload};

#[derive(Debug, Serialize, ToSchema)]
pub struct Uploads {
    /// The oldest first.
    pub uploads: Vec<Upload>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Deleted {
    pub upload: String,
    pub rows: u64,
}

pub async fn list(config: &Config, index: &str, tenant: &str) -> Result<Uploads> {
    Ok(Uploads { uploads: open(config, index, tenant).await?.list().await? })
}

pub async fn delete(config: &Config, index: &str, tenant: &str, upload: &str) -> Result<Deleted> {
    let mut uploads = open(config, index, tenant).await?;
    let column = require_upload_column(&uploads)?;
    uploads.begin().await?;
    let was_listed = uploads.delete_entry(upload).await?;
    let rows = uploads.delete_rows(&column, upload).await?;
    if !was_listed && rows == 0 {
        return Err(Refusal::new("unknown_upload", format!("the tenant has no upload {upload:?}")).into());
    }
    uploads.commit().await?;
    Ok(Deleted { upload: upload.into(), rows })
}

pub(super) async fn open(config: &Config, index: &str, tenant: &str) -> Result<TenantUploads> {
    let index = &config.indexes[config.position_of(Some(index))?];
    let db = Db::connect(config).await?;
    let table = Table::load(&db, index, &config.mysql).await?;
    let uploads = TenantUploads::open(&db, table, tenant).await;
    db.pool.close().await;
    uploads
}

pub(super) fn require_upload_column(uploads: &TenantUploads) -> Result<Column> {
    let message = "nothing says which rows are of an upload; give the index an upload_column (see docs/import.md)";
    uploads.table.upload_column().cloned().ok_or_else(|| Refusal::new("no_upload_column", message).into())
}
