//! The changes that a source reports, by tenant.

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::HashSet;
use super::row::{Id, Record, RowKey, Tenant};

/// One change to one row of a tenant.
#[derive(Debug)]
pub enum Change {
    /// The row is now this.
    Known(Box<Record>),
    Gone(Id),
    /// The row has changed somehow, and must be read again.
    Reread(Id),
}

/// One tenant's changes, oldest first.
#[derive(Debug, Default)]
pub struct TenantChanges {
    pub changes: Vec<Change>,
    /// About how many bytes the rows have in MySQL, which says how much work they are.
    pub weight: usize,
    /// The part of the weight that is in memory, as [`Change::Known`].
    pub known_weight: usize,
}

#[derive(Debug, Default)]
pub struct Changes {
    pub by_tenant: IndexMap<Tenant, TenantChanges, RandomState>,
    /// The tenants that a row has moved out of or into.
    pub moved: HashSet<Tenant>,
}

impl Changes {
    pub fn push(&mut self, tenant: Tenant, change: Change, weight: usize) {
        let of_tenant = self.by_tenant.entry(tenant).or_default();
        of_tenant.weight += weight;
        if matches!(change, Change::Known(_)) {
            of_tenant.known_weight += weight;
        }
        of_tenant.changes.push(change);
    }

    pub fn reread(&mut self, key: RowKey, weight: usize) {
        self.push(key.tenant, Change::Reread(key.id), weight);
    }

    pub fn note_move(&mut self, from: &Tenant, to: &Tenant) {
        if from != to {
            self.moved.extend([from.clone(), to.clone()]);
        }
    }

    pub fn append(&mut self, later: Self) {
        self.moved.extend(later.moved);
        for (tenant, later) in later.by_tenant {
            let of_tenant = self.by_tenant.entry(tenant).or_default();
            of_tenant.changes.extend(later.changes);
            of_tenant.weight += later.weight;
            of_tenant.known_weight += later.known_weight;
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = RowKey> {
        self.by_tenant.iter().flat_map(|(tenant, of_tenant)| {
            of_tenant.changes.iter().map(|change| RowKey { tenant: tenant.clone(), id: change.id().clone() })
        })
    }
}

impl Change {
    pub fn id(&self) -> &Id {
        match self {
            Self::Known(record) => &record.key.id,
            Self::Gone(id) | Self::Reread(id) => id,
        }
    }

    /// Keeps only the id, so that the row is read again.
    pub fn distrust(&mut self) {
        *self = Self::Reread(self.id().clone());
    }
}
