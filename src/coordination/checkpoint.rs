//! What a leader leaves in MySQL for the next one.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sqlx::QueryBuilder;

use super::lease::{Lease, lost};
use crate::config::{IndexConfig, SourceKind};
use crate::error::{Error, Result};
use crate::model::position::Position;
use crate::model::repair::PendingRepair;
use crate::model::row::Tenant;
use crate::model::to_json;
use crate::mysql::db::{Db, binary};

pub const FORMAT: u32 = 1;

/// Redis holds everything before `position`, except for what each index's `repair` covers.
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
    /// The table's fingerprint at the checkpoint's position; empty if that is not known.
    pub schema: String,
    pub built: bool,
    #[serde(rename = "owed")]
    pub repair: Option<PendingRepair>,
    /// MySQL may have lost changes that Redis holds, and the comparison that would show it has not finished.
    #[serde(default)]
    pub needs_comparison: bool,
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

    /// Whether the index has been built under these settings.
    pub fn has_built(&self, index: &IndexConfig) -> bool {
        self.indexes.get(&index.name).is_some_and(|saved| saved.built && saved.settings == index.fingerprint())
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

/// The version that each tenant is known to have reached in Redis, for some thousands of the tenants that follow one.
pub async fn load_versions(db: &Db, index: &str, after: Option<&Tenant>) -> Result<Vec<(Tenant, u64)>> {
    let of_index = format!("prefix = {} AND index_name = {}", binary(&db.prefix), binary(index));
    let onwards = after.map_or("TRUE".into(), |tenant| format!("tenant > {}", binary(tenant.escaped())));
    let sql = format!(
        "SELECT tenant, version FROM facetsync_tenants WHERE {of_index} AND {onwards} ORDER BY tenant LIMIT 4000"
    );
    Ok(db.select(sql).await?.iter().map(|row| (Tenant::from_escaped(&row.text(0)), row.number(1))).collect())
}

/// A later leader may need those rows, so this is fenced.
pub async fn delete_versions(lease: &Lease, index: &str, tenants: &[Tenant]) -> Result<()> {
    let prefix = binary(&lease.db.prefix);
    let listed: Vec<_> = tenants.iter().map(|tenant| binary(tenant.escaped())).collect();
    let sql = format!(
        "DELETE FROM facetsync_tenants WHERE prefix = {prefix} AND index_name = {} AND tenant IN ({}) \
         AND EXISTS (SELECT 1 FROM facetsync_leases WHERE prefix = {prefix} AND epoch = {})",
        binary(index),
        listed.join(","),
        lease.epoch
    );
    lease.db.select(sql).await.map(drop)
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
