//! Reconciles that `reindex` asks the leader for. A request stays until its reconcile has finished.

use crate::error::Result;
use crate::model::repair::Scope;
use crate::mysql::db::{Db, binary};

pub struct Request {
    pub id: u64,
    pub index: String,
    pub scope: Scope,
}

pub async fn file(db: &Db, index: &str, tenant: Option<&str>) -> Result<u64> {
    let insert = sqlx::query("INSERT INTO facetsync_requests (prefix, index_name, tenant) VALUES (?, ?, ?)");
    Ok(db.execute(insert.bind(&db.prefix).bind(index).bind(tenant)).await?.last_insert_id())
}

pub async fn open(db: &Db) -> Result<Vec<Request>> {
    let sql = format!("SELECT id, index_name, tenant FROM facetsync_requests WHERE prefix = {}", binary(&db.prefix));
    let request = |row: &crate::mysql::db::TextRow| {
        let tenant = row.bytes(2).map(|_| row.text(2));
        Request { id: row.number(0), index: row.text(1), scope: Scope::named(tenant.as_deref()) }
    };
    Ok(db.select(sql).await?.iter().map(request).collect())
}

pub async fn close(db: &Db, id: u64) -> Result<()> {
    db.execute(sqlx::query("DELETE FROM facetsync_requests WHERE id = ?").bind(id)).await.map(drop)
}
