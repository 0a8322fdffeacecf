//! A repair: the part of an index that it covers, and why it is needed.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::row::Tenant;

/// Past this, one pass over the table costs less than a pass for each tenant.
pub const MAX_TENANTS: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    All,
    Tenants(BTreeSet<Tenant>),
}

impl Scope {
    pub fn of(tenants: impl IntoIterator<Item = Tenant>) -> Self {
        let tenants: BTreeSet<_> = first_distinct(tenants, MAX_TENANTS + 1);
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

fn first_distinct(tenants: impl IntoIterator<Item = Tenant>, at_most: usize) -> BTreeSet<Tenant> {
    let mut distinct = BTreeSet::new();
    for tenant in tenants {
        distinct.insert(tenant);
        if distinct.len() == at_most {
            break;
        }
    }
    distinct
}

/// Some of a pattern's tables cannot be followed. The others are, so only these tenants are concerned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableTrouble {
    /// That of the first such table.
    pub problem: String,
    pub stale: Scope,
    /// Those whose rows are missing, and not only late.
    pub left_out: Option<Scope>,
}

/// Why a repair is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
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
    /// A tenant's changes came faster than they could be queued.
    Overflow,
    /// MySQL has no row of the tenant any more.
    Emptied,
}

impl Cause {
    pub fn label(self) -> String {
        super::to_json(&self).replace('"', "")
    }
}

/// A repair that has not finished.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingRepair {
    pub scope: Scope,
    pub cause: Cause,
}

impl PendingRepair {
    pub fn of_index(cause: Cause) -> Self {
        Self { scope: Scope::All, cause }
    }

    pub fn of_tenants(tenants: impl IntoIterator<Item = Tenant>, cause: Cause) -> Self {
        Self { scope: Scope::of(tenants), cause }
    }

    /// Only a repair that somebody asked for starts from an index that is believed to be right.
    pub fn may_lack_rows_of(&self, tenant: &Tenant) -> bool {
        self.cause != Cause::Requested && self.scope.contains(tenant)
    }

    pub fn distrusts_all(&self) -> bool {
        self.cause != Cause::Requested && self.scope == Scope::All
    }

    /// One repair that covers both. It has the first cause that is a reason for distrust.
    pub fn and(self, later: Self) -> Self {
        let cause = if self.cause == Cause::Requested { later.cause } else { self.cause };
        Self { scope: self.scope.union(later.scope), cause }
    }

    pub fn merged(repairs: impl IntoIterator<Item = Self>) -> Option<Self> {
        repairs.into_iter().reduce(Self::and)
    }

    pub fn merge_into(self, earlier: &mut Option<Self>) {
        *earlier = Self::merged(earlier.take().into_iter().chain([self]));
    }
}
