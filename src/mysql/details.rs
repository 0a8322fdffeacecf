//! The table of the default index, which `migrate` creates.

use super::column::columns_of;
use super::db::Db;
use crate::error::Result;
use crate::model::table_name::TableName;

pub const ADD_UPLOAD_COLUMN: &str = "ALTER TABLE details ADD upload VARCHAR(255) NULL, ADD KEY (tenant_id, upload)";

/// Whether `details` is as the migrations made it, and empty. Nobody can depend on its columns then.
pub async fn is_untouched(db: &Db) -> Result<bool> {
    let columns = columns_of(db, &TableName::new(db.schema(), "details")).await?;
    // MariaDB's JSON is a long text, and older servers give integers a width.
    let plain = |declared: &str| declared.replace("longtext", "json").replace("bigint(20)", "bigint");
    let found: Vec<_> = columns.iter().map(|column| format!("{} {}", column.name, plain(&column.declared))).collect();
    if found != ["id bigint unsigned", "tenant_id varchar(64)", "details json", "created_at timestamp"] {
        return Ok(false);
    }
    Ok(db.select("SELECT 1 FROM details LIMIT 1").await?.is_empty())
}
