//! What the worker reads of `facetsync_uploads`, to follow each upload's headers into Redis.

use super::db::{Db, TextRow, binary};
use super::error::{MySqlError, mysql_code};
use crate::error::{Error, Result};
use crate::model::HashMap;
use crate::model::row::Tenant;
use crate::model::upload::SheetHeaders;

/// Changes with any insert, update or delete. MySQL reads it from a narrow index.
const DIGEST: &str = "CONCAT_WS(' ', COUNT(*), SUM(id), SUM(digest))";
/// Of one tenant. Older uploads go by the order of these.
const MAX_UPLOADS: usize = 1000;
const ER_TABLEACCESS_DENIED_ERROR: u16 = 1142;
const ER_NO_SUCH_TABLE: u16 = 1146;

/// Of all the index's uploads; nothing if the table cannot be read, as before `migrate`.
pub async fn digest(db: &Db, index: &str) -> Result<Option<String>> {
    match db.select_one(format!("SELECT {DIGEST}, BIT_XOR(CRC32(CONCAT(id, tenant))) {}", of_index(db, index))).await {
        Err(Error::MySql(MySqlError(error)))
            if matches!(mysql_code(&error), Some(ER_NO_SUCH_TABLE | ER_TABLEACCESS_DENIED_ERROR)) =>
        {
            Ok(None)
        }
        row => row.map(|row| Some(format!("{} {}", row.text(0), row.text(1)))),
    }
}

pub async fn digests_by_tenant(db: &Db, index: &str) -> Result<HashMap<Tenant, String>> {
    let rows = db.select(format!("SELECT tenant, {DIGEST} {} GROUP BY tenant", of_index(db, index))).await?;
    Ok(rows.iter().map(|row| (Tenant::named(&row.text(0)), row.text(1))).collect())
}

/// The latest first.
pub async fn of_tenant(db: &Db, index: &str, tenant: &Tenant) -> Result<Vec<SheetHeaders>> {
    let Tenant::Named(tenant) = tenant else { return Ok(Vec::new()) };
    let (from, tenant) = (of_index(db, index), binary(tenant.as_bytes()));
    let sql = format!("SELECT id, name, headers {from} AND tenant = {tenant} ORDER BY id DESC LIMIT {MAX_UPLOADS}");
    let read = |row: &TextRow| SheetHeaders::new(row.number(0), &row.text(1), &row.text(2));
    Ok(db.select(sql).await?.iter().map(read).collect())
}

fn of_index(db: &Db, index: &str) -> String {
    format!("FROM facetsync_uploads WHERE prefix = {} AND index_name = {}", binary(&db.prefix), binary(index))
}
