//! The part of an index that a reconcile covers.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::row::Tenant;

/// Past this, one pass over the table costs less than a pass for each tenant.
const MAX_TENANTS: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    All,
    Tenants(BTreeSet<Tenant>),
}

impl Scope {
    pub fn of(tenants: impl IntoIterator<Item = Tenant>) -> Self {
        let tenants: BTreeSet<_> = tenants.into_iter().collect();
        // No WHERE clause finds the skipped rows.
        if tenants.len() > MAX_TENANTS || tenants.contains(&Tenant::SkippedRows) {
            Self::All
        } else {
            Self::Tenants(tenants)
        }
    }

    /// One tenant, or all of them.
    pub fn named(tenant: Option<&str>) -> Self {
        tenant.map_or(Self::All, |name| Self::of([Tenant::named(name)]))
    }

    pub fn contains(&self, tenant: &Tenant) -> bool {
        match self {
            Self::All => true,
            Self::Tenants(tenants) => tenants.contains(tenant),
        }
    }

    pub fn union(self, other: Self) -> Self {
        match (self, other) {
            (Self::Tenants(mine), Self::Tenants(theirs)) => Self::of(mine.into_iter().chain(theirs)),
            _ => Self::All,
        }
    }
}

/// Why a reconcile is owed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    FirstBuild,
    Requested,
    Settings,
    Schema,
    LostPosition,
    Statement,
    Unreadable,
    Cascade,
    Triggers,
    RedisLoss,
    Drift,
}

impl Cause {
    pub fn label(self) -> String {
        super::to_json(&self).replace('"', "")
    }
}
