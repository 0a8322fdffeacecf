//! Lists and deletes a tenant's uploads. Both go by MySQL, not by the index.

use serde::Serialize;
use utoipa::ToSchema;

use super::refusal::Refusal;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::mysql::column::Column;
use crate::mysql::db::Db;
use crate::mysql::settings::TableSettings;
use crate::mysql::table_set::load_existing;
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
    let index = config.position_of(Some(index))?;
    let db = Db::connect_primary(config).await?;
    let settings = TableSettings::new(&db, config, index)?;
    if settings.rows_can_move() {
        return Err(Error::Invalid("an upload needs one table for its tenant, and this index has several".into()));
    }
    let name = settings.pattern.filled_with(tenant);
    if !settings.covers(&name) || settings.is_pattern() && db.as_stored(tenant) != tenant {
        return Err(Error::Invalid(format!("the tenant {tenant:?} can have no table in this index")));
    }
    let table = load_existing(&db, &settings, &name).await?;
    let uploads = TenantUploads::open(&db, table, tenant).await;
    db.pool.close().await;
    uploads
}

pub(super) fn require_upload_column(uploads: &TenantUploads) -> Result<Column> {
    let message = "nothing says which rows are of an upload; give the index an upload_column (see docs/import.md)";
    uploads.table.upload_column().cloned().ok_or_else(|| Refusal::new("no_upload_column", message).into())
}
