//! The changes that a source reports, by tenant.

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::row::{Id, Record, RowKey, Tenant};
use super::{HashSet, Text};

/// One change to one row of a tenant.
#[derive(Debug)]
pub enum Change {
    /// The row is now this.
    Known(Box<Record>),
    Gone(Id),
    /// The row has changed somehow, and must be read again.
    Reread(Id),
    InTable(Box<TableChange>),
}

/// A change in one of an index's tables. The row may be in another one too.
#[derive(Debug)]
pub struct TableChange {
    label: Text,
    change: Change,
}

/// The rows that have a value in a private field have changed, and the log does not name them.
#[derive(Clone, Debug)]
pub struct Reached {
    pub field: Text,
    pub value: Text,
    /// Nothing if they may be any tenant's.
    pub tenant: Option<Tenant>,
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
        if matches!(change.bare(), Change::Known(_)) {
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
}

impl Change {
    /// `table` is nothing where a row can be in one table only.
    pub fn in_table(self, table: Option<&Text>) -> Self {
        match table {
            Some(label) => Self::InTable(Box::new(TableChange { label: label.clone(), change: self })),
            None => self,
        }
    }

    /// Undoes [`Self::in_table`].
    pub fn into_parts(self) -> (Option<Text>, Self) {
        match self {
            Self::InTable(inner) => (Some(inner.label), inner.change),
            bare => (None, bare),
        }
    }

    /// The change, whichever table it happened in.
    pub fn bare(&self) -> &Self {
        match self {
            Self::InTable(inner) => &inner.change,
            bare => bare,
        }
    }

    pub fn id(&self) -> &Id {
        match self {
            Self::Known(record) => &record.key.id,
            Self::Gone(id) | Self::Reread(id) => id,
            Self::InTable(_) => self.bare().id(),
        }
    }

    /// Keeps only the id and the table, so that the row is read again.
    pub fn distrust(&mut self) {
        match self {
            Self::InTable(inner) => inner.change.distrust(),
            bare => *bare = Self::Reread(bare.id().clone()),
        }
    }
}
