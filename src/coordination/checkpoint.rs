//! What a leader leaves in MySQL for the next one.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sqlx::QueryBuilder;

use super::lease::{Lease, lost};
use crate::config::SourceKind;
use crate::error::{Error, Result};
use crate::model::position::Position;
use crate::model::row::Tenant;
use crate::model::scope::{Cause, Scope};
use crate::model::to_json;
use crate::mysql::db::{Db, binary};

pub const FORMAT: u32 = 1;

/// Redis holds everything before `position`, except for what is `owed`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub format: u32,
    pub source: SourceKind,
    pub position: Option<Position>,
    pub indexes: BTreeMap<String, IndexCheckpoint>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct IndexCheckpoint {
    pub settings: String,
    pub schema: String,
    pub built: bool,
    pub owed: Option<PendingRepair>,
}

/// A reconcile that has not finished.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingRepair {
    pub scope: Scope,
    pub cause: Cause,
}

impl PendingRepair {
    pub fn all(cause: Cause) -> Self {
        Self { scope: Scope::All, cause }
    }

    pub fn and(self, later: Option<Self>) -> Self {
        match later {
            Some(later) => Self { scope: self.scope.union(later.scope), cause: self.cause },
            None => self,
        }
    }
}

impl Checkpoint {
    pub async fn load(db: &Db) -> Result<Self> {
        let sql = format!("SELECT checkpoint FROM facetsync_checkpoints WHERE prefix = {}", binary(&db.prefix));
        let json = db.select(sql).await?.first().map(|row| row.text(0)).unwrap_or_default();
        let json: serde_json::Value = serde_json::from_str(&json).unwrap_or_default();
        if json["format"].as_u64() > Some(FORMAT.into()) {
            return Err(Error::Setup("a later facetsync wrote the checkpoint; upgrade this one".into()));
        }
        // Without a checkpoint everything is reconciled, so an unreadable one loses nothing.
        Ok(serde_json::from_value(json).unwrap_or_default())
    }

    pub async fn save(&self, lease: &Lease) -> Result<()> {
        let json = to_json(self);
        let upsert = sqlx::query(
            "INSERT INTO facetsync_checkpoints (prefix, checkpoint) \
             SELECT prefix, ? FROM facetsync_leases WHERE prefix = ? AND epoch = ? \
             ON DUPLICATE KEY UPDATE checkpoint = ?",
        );
        let upsert = upsert.bind(&json).bind(&lease.db.prefix).bind(lease.epoch).bind(&json);
        if lease.db.execute(upsert).await?.rows_affected() == 0 { Err(lost()) } else { Ok(()) }
    }
}

/// The version that each tenant is known to have reached in Redis.
pub async fn load_versions(db: &Db, index: &str) -> Result<Vec<(Tenant, u64)>> {
    let (prefix, index) = (binary(&db.prefix), binary(index));
    let sql = format!("SELECT tenant, version FROM facetsync_tenants WHERE prefix = {prefix} AND index_name = {index}");
    Ok(db.select(sql).await?.iter().map(|row| (Tenant::from_escaped(&row.text(0)), row.number(1))).collect())
}

/// Needs no fence: versions only rise, and each was really written.
pub async fn save_versions(db: &Db, index: &str, versions: &[(Tenant, u64)]) -> Result<()> {
    for versions in versions.chunks(1000) {
        let mut upsert = QueryBuilder::new("INSERT INTO facetsync_tenants (prefix, index_name, tenant, version) ");
        upsert.push_values(versions, |mut row, (tenant, version)| {
            row.push_bind(&db.prefix).push_bind(index).push_bind(String::from(tenant.clone())).push_bind(version);
        });
        upsert.push(" ON DUPLICATE KEY UPDATE version = GREATEST(version, VALUES(version))");
        db.execute(upsert.build().persistent(versions.len() == 1)).await?;
    }
    Ok(())
}
