//! The schema by which each tenant is read. Where each has a table of its own, their columns may differ.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Text;
use super::row::Tenant;
use super::schema::IndexSchema;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Schemas {
    /// That of every tenant which is not among the exceptions.
    #[serde(flatten)]
    pub usual: Arc<IndexSchema>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    exceptions: Vec<Exception>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Exception {
    tenants: BTreeSet<Text>,
    schema: Arc<IndexSchema>,
}

impl Schemas {
    pub fn new(usual: IndexSchema) -> Self {
        Self { usual: Arc::new(usual), exceptions: Vec::new() }
    }

    pub fn add_exception(&mut self, tenants: BTreeSet<Text>, schema: IndexSchema) {
        self.exceptions.push(Exception { tenants, schema: Arc::new(schema) });
    }

    pub fn of(&self, tenant: &Tenant) -> &Arc<IndexSchema> {
        let Tenant::Named(name) = tenant else { return &self.usual };
        let exception = self.exceptions.iter().find(|exception| exception.tenants.contains(name));
        exception.map_or(&self.usual, |exception| &exception.schema)
    }
}
