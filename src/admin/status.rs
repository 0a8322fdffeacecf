//! What Redis says about each index.

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

use crate::error::Result;
use crate::model::document::Flaw;
use crate::model::row::{Note, REASON, RowKey, TABLES, Tenant};
use crate::query::State;
use crate::redis::access::Access;
use crate::redis::connection::Redis;
pub use crate::redis::index_meta::RepairProgress;
use crate::redis::index_meta::{self, Summary};
use crate::redis::keys::IndexKeys;
use crate::redis::{rows, sets};

const LARGEST: usize = 10;
const EXAMPLES: usize = 10;

#[derive(Debug, Serialize, ToSchema)]
#[non_exhaustive]
pub struct Status {
    pub indexes: Vec<IndexStatus>,
}

#[derive(Debug, Serialize, ToSchema)]
#[non_exhaustive]
pub struct IndexStatus {
    pub name: String,
    pub state: State,
    pub leader: Option<String>,
    pub position: Option<String>,
    pub lag_seconds: Option<f64>,
    pub reconcile: Option<RepairProgress>,
    pub problem: Option<String>,
    pub rows: u64,
    pub tenants: usize,
    pub cached_pages: usize,
    pub skipped_rows: u64,
    /// The skipped rows, and those whose document is not an object, by reason.
    pub odd_rows: BTreeMap<String, OddRows>,
    pub largest_tenants: Vec<TenantSize>,
    /// By number of values, within the largest tenants.
    pub largest_fields: Vec<FieldSize>,
}

#[derive(Debug, Serialize, ToSchema)]
#[non_exhaustive]
pub struct OddRows {
    pub count: u64,
    /// Some of their ids.
    pub ids: Vec<String>,
    /// For rows that are in several tables, some of those tables.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tables: Vec<String>,
}

#[derive(Debug, Serialize, ToSchema)]
#[non_exhaustive]
pub struct TenantSize {
    pub tenant: String,
    pub rows: u64,
}

#[derive(Debug, Serialize, ToSchema)]
#[non_exhaustive]
pub struct FieldSize {
    pub tenant: String,
    pub field: String,
    pub values: u64,
}

pub async fn status(access: &Access) -> Result<Status> {
    let mut indexes = Vec::new();
    for keys in &access.keys {
        indexes.push(access.retrying(|redis| index_status(redis.ignoring_wrong_types(), keys)).await?);
    }
    Ok(Status { indexes })
}

async fn index_status(redis: Redis, keys: &IndexKeys) -> Result<IndexStatus> {
    let redis = &redis;
    let summary = Summary::read(redis, keys).await?;
    let mut tenants = tenant_sizes(redis, keys).await?;
    let (rows, tenant_count) = (tenants.iter().map(|tenant| tenant.rows).sum(), tenants.len());
    tenants.truncate(LARGEST);
    let odd_rows = odd_rows(redis, keys).await?;
    let skipped = odd_rows.iter().filter(|(reason, _)| *reason != Note::Document(Flaw::NotAnObject).reason());
    let leader = summary.leader.as_ref();
    Ok(IndexStatus {
        name: keys.name.clone(),
        state: summary.state(),
        leader: leader.map(|leader| leader.leader.clone()),
        position: leader.and_then(|leader| leader.position.clone()),
        lag_seconds: leader.map(|leader| leader.lag_seconds),
        reconcile: leader.and_then(|leader| leader.reconcile),
        cached_pages: leader.map_or(0, |leader| leader.cached_pages),
        problem: summary.problem().or(summary.trouble().map(|trouble| &trouble.problem)).cloned(),
        rows,
        tenants: tenant_count,
        skipped_rows: skipped.map(|(_, rows)| rows.count).sum(),
        odd_rows,
        largest_fields: largest_fields(redis, keys, &tenants).await?,
        largest_tenants: tenants,
    })
}

/// Those that have rows, the largest first.
async fn tenant_sizes(redis: &Redis, keys: &IndexKeys) -> Result<Vec<TenantSize>> {
    let tenants = index_meta::tenants(redis, keys).await?;
    let sizes = rows::counts(redis, tenants.iter().map(|tenant| keys.tenant(tenant))).await?;
    let size = |(tenant, rows)| match tenant {
        Tenant::Named(name) if rows > 0 => Some(TenantSize { tenant: name.into(), rows }),
        _ => None,
    };
    let mut sizes: Vec<_> = tenants.into_iter().zip(sizes).filter_map(size).collect();
    sizes.sort_by_key(|size| std::cmp::Reverse(size.rows));
    Ok(sizes)
}

async fn largest_fields(redis: &Redis, keys: &IndexKeys, tenants: &[TenantSize]) -> Result<Vec<FieldSize>> {
    let mut largest = Vec::new();
    for TenantSize { tenant, .. } in tenants {
        let keys = keys.tenant(&Tenant::named(tenant));
        let fields = sets::members(redis, keys.fields()).await?;
        let sizes = sets::sizes(redis, &fields.iter().map(|field| keys.options(field)).collect::<Vec<_>>()).await?;
        largest.extend(fields.into_iter().zip(sizes).map(|(field, values)| FieldSize {
            tenant: tenant.clone(),
            field: field.into(),
            values,
        }));
    }
    largest.sort_by_key(|size| std::cmp::Reverse(size.values));
    largest.truncate(LARGEST);
    Ok(largest)
}

async fn odd_rows(redis: &Redis, keys: &IndexKeys) -> Result<BTreeMap<String, OddRows>> {
    let (keys, mut odd) = (keys.tenant(&Tenant::SkippedRows), BTreeMap::new());
    for reason in sets::members(redis, keys.options(REASON)).await? {
        let (count, ids) = sets::examples(redis, &keys.search((REASON, &reason)), EXAMPLES).await?;
        let ids = ids.iter().map(|id| RowKey::of_entry(&Tenant::SkippedRows, id).id.into()).collect();
        let tables = match reason == Note::InSeveralTables.reason() {
            true => sets::examples(redis, &keys.options(TABLES), EXAMPLES).await?.1,
            false => Vec::new(),
        };
        odd.insert(reason.into(), OddRows { count, ids, tables });
    }
    Ok(odd)
}
