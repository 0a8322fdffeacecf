//! All of an index's tables: the one that `table` names, or those that its pattern covers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::db::Db;
use super::error::{is_missing_table, is_refusal};
use super::select::BatchSize;
use super::settings::TableSettings;
use super::survey::Survey;
use super::table::Table;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::model::repair::{Scope, TableTrouble};
use crate::model::row::Tenant;
use crate::model::schema::IndexSchema;
use crate::model::schemas::Schemas;
use crate::model::table_name::TableName;
use crate::model::{Text, fingerprint};

const LOADS_AT_ONCE: usize = 4;

/// It never changes. When a table does, there is a new set that shares all the others.
#[derive(Clone, Debug)]
pub struct TableSet {
    pub settings: Arc<TableSettings>,
    /// By their labels.
    tables: BTreeMap<Text, Arc<Table>>,
    /// The tables of a pattern that cannot be indexed, each with the reason. They count as empty.
    refused: BTreeMap<TableName, String>,
    /// The fingerprint of each table's schema, with the tables that have it.
    by_schema: BTreeMap<String, BTreeSet<Text>>,
    /// It takes in all the tables.
    pub schema: IndexSchema,
    pub schemas: Schemas,
    /// Of the tables' definitions, and of their fingerprints.
    definition_sum: u64,
    fingerprint_sum: u64,
    without_triggers: BTreeSet<Text>,
    pub estimated_rows: u64,
    /// A pattern's tables just before the set was first loaded.
    pub survey: Arc<Survey>,
    pub batch_size: Arc<BatchSize>,
    /// The tables that a read has found gone. Later sets share it.
    missed: Arc<Mutex<BTreeSet<TableName>>>,
}

impl TableSet {
    /// Without a pattern, a table that cannot be indexed is an error.
    pub async fn load(db: &Db, settings: &Arc<TableSettings>) -> Result<Self> {
        let db = db.source();
        let mut set = Self::empty(settings.clone());
        if let Some(name) = settings.pattern.only_table() {
            set.add(Arc::new(load_existing(db, settings, &name).await?));
            set.merge_schemas();
            return Ok(set);
        }
        set.survey = Arc::new(Survey::take(db, settings, &BTreeSet::new()).await?);
        set.reloaded(db, set.survey.names()).await
    }

    /// Loads those of the index at this place in the configuration.
    pub async fn of_index(db: &Db, config: &Config, place: usize) -> Result<Self> {
        Self::load(db, &TableSettings::new(db, config, place)?).await
    }

    fn empty(settings: Arc<TableSettings>) -> Self {
        Self {
            schema: settings.schema.clone(),
            settings,
            tables: BTreeMap::new(),
            refused: BTreeMap::new(),
            by_schema: BTreeMap::new(),
            schemas: Schemas::default(),
            definition_sum: 0,
            fingerprint_sum: 0,
            without_triggers: BTreeSet::new(),
            estimated_rows: 0,
            survey: Arc::default(),
            batch_size: Arc::default(),
            missed: Arc::default(),
        }
    }

    /// The same pattern's set, with these tables as they are now.
    pub async fn reloaded(&self, db: &Db, names: BTreeSet<TableName>) -> Result<Self> {
        let load = |name: TableName| async move {
            match Table::load(db.source(), &self.settings, &name).await {
                Err(error) if !is_refusal(&error) => Err(error),
                outcome => Ok((name, outcome)),
            }
        };
        let loaded: Vec<_> = stream::iter(names).map(load).buffer_unordered(LOADS_AT_ONCE).try_collect().await?;
        let mut set = self.clone();
        for (name, outcome) in loaded {
            set.remove(&name);
            match outcome {
                Ok(Some(table)) => set.add(Arc::new(table)),
                Ok(None) => {}
                Err(error) => _ = set.refused.insert(name, error.to_string()),
            }
        }
        set.merge_schemas();
        Ok(set)
    }

    /// What has kept a table out may lie elsewhere, such as in a lock or in the grants on a table that cascades into it.
    pub async fn refused_no_longer(&self, db: &Db) -> Result<Vec<TableName>> {
        let retried = Self::empty(self.settings.clone()).reloaded(db, self.refused.keys().cloned().collect()).await?;
        let has_changed = |name: &&TableName| retried.refused.get(name) != self.refused.get(name);
        Ok(self.refused.keys().filter(has_changed).cloned().collect())
    }

    fn add(&mut self, table: Arc<Table>) {
        let label = table.name.label();
        self.definition_sum ^= digest(&label, &table.definition);
        self.fingerprint_sum ^= digest(&label, &table.fingerprint);
        self.estimated_rows += table.estimated_rows;
        self.by_schema.entry(fingerprint(&table.schema)).or_default().insert(label.clone());
        if !table.triggers.missing.is_empty() {
            self.without_triggers.insert(label.clone());
        }
        self.tables.insert(label, table);
    }

    fn remove(&mut self, name: &TableName) {
        self.refused.remove(name);
        let Some((label, table)) = self.tables.remove_entry(&name.label()) else { return };
        self.definition_sum ^= digest(&label, &table.definition);
        self.fingerprint_sum ^= digest(&label, &table.fingerprint);
        self.estimated_rows -= table.estimated_rows;
        self.by_schema.retain(|_, labels| {
            labels.remove(&label);
            !labels.is_empty()
        });
        self.without_triggers.remove(&label);
    }

    fn merge_schemas(&mut self) {
        let mut schemas = self.by_schema.values().filter_map(BTreeSet::first).map(|label| &self.tables[label].schema);
        let mut merged = schemas.next().unwrap_or(&self.settings.schema).clone();
        schemas.for_each(|schema| merged.include(schema));
        self.schema = merged;
        self.schemas = self.schemas_by_tenant().unwrap_or_else(|| Schemas::new(self.schema.clone()));
    }

    /// Nothing unless there are tables that each have a tenant of their own.
    fn schemas_by_tenant(&self) -> Option<Schemas> {
        let mut groups: Vec<_> = self.by_schema.values().filter(|_| self.settings.config.tenant_from_name).collect();
        groups.sort_by_key(|labels| labels.len());
        let schema_of = |labels: &BTreeSet<Text>| {
            let own = self.tables[labels.first()?].schema.clone();
            // The writer stores every tenant's rows in one way.
            Some(IndexSchema { ids: self.schema.ids, has_columns: self.schema.has_columns, ..own })
        };
        let tenant_of = |label: &Text| match self.tables[label].only_tenant()? {
            Tenant::Named(name) => Some(name),
            Tenant::SkippedRows => None,
        };
        let mut schemas = Schemas::new(schema_of(groups.pop()?)?);
        for labels in groups {
            schemas.add_exception(labels.iter().filter_map(tenant_of).collect(), schema_of(labels)?);
        }
        Some(schemas)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.tables.values()
    }

    /// With those that are refused.
    pub fn names(&self) -> BTreeSet<TableName> {
        self.all().map(|table| &table.name).chain(self.refused.keys()).cloned().collect()
    }

    /// The tables that cascade into these.
    pub fn ancestors(&self) -> BTreeSet<TableName> {
        self.all().flat_map(|table| table.ancestors()).cloned().collect()
    }

    /// The index's tables, known or not, that a change to these tables concerns.
    pub fn concerned_by(&self, changed: &BTreeSet<TableName>) -> BTreeSet<TableName> {
        let below = self.all().filter(|table| table.ancestors().any(|name| changed.contains(name)));
        let covered = changed.iter().filter(|name| self.settings.covers(name));
        below.map(|table| &table.name).chain(covered).cloned().collect()
    }

    pub fn get(&self, name: &TableName) -> Option<&Arc<Table>> {
        self.labelled(&name.label())
    }

    pub fn labelled(&self, label: &str) -> Option<&Arc<Table>> {
        self.tables.get(label)
    }

    /// Those that may have rows of the tenant.
    pub fn of_tenant(&self, tenant: &Tenant) -> Vec<&Arc<Table>> {
        match tenant {
            _ if !self.settings.config.tenant_from_name => self.all().collect(),
            Tenant::Named(name) => Vec::from_iter(self.get(&self.settings.pattern.filled_with(name))),
            Tenant::SkippedRows => Vec::new(),
        }
    }

    /// A pattern's table may be dropped at any time. It then reads as empty, so that the others need not wait.
    pub(super) fn unless_gone<T>(&self, table: &Table, read: Result<T>) -> Result<Option<T>> {
        match read {
            Err(error) if is_missing_table(&error) && self.settings.is_pattern() => {
                self.missed.lock().insert(table.name.clone());
                Ok(None)
            }
            read => read.map(Some),
        }
    }

    /// The tables that have been read as empty for that reason. One may be back, and then needs a repair.
    pub fn take_missed(&self) -> BTreeSet<TableName> {
        std::mem::take(&mut self.missed.lock())
    }

    /// Differs whenever some row would give another record, or its changes would arrive in another way.
    pub fn definition(&self) -> String {
        self.only_table().map_or_else(|| format!("{:016x}", self.definition_sum), |table| table.definition.clone())
    }

    /// Also differs when a column that is read from row events has moved.
    pub fn fingerprint(&self) -> String {
        self.only_table().map_or_else(|| format!("{:016x}", self.fingerprint_sum), |table| table.fingerprint.clone())
    }

    /// Nothing for a pattern.
    pub fn only_table(&self) -> Option<&Arc<Table>> {
        self.all().next().filter(|_| !self.settings.is_pattern())
    }

    /// Whether the index's pipeline can go on with the later set. If not, it starts over with a whole repair.
    pub fn is_continued_by(&self, later: &Self) -> bool {
        match self.settings.is_pattern() {
            true => self.schema.ids == later.schema.ids && self.schema.has_columns == later.schema.has_columns,
            false => self.definition() == later.definition(),
        }
    }

    pub fn without_triggers(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.without_triggers.iter().map(|label| &self.tables[label])
    }

    /// Why each table that cannot be indexed or followed is so.
    pub fn problems(&self) -> impl Iterator<Item = String> {
        let of_triggers = self.without_triggers().filter_map(|table| table.triggers.problem(table));
        self.refused.values().cloned().chain(of_triggers)
    }

    pub fn refused(&self) -> &BTreeMap<TableName, String> {
        &self.refused
    }

    /// The tenants that those problems concern.
    pub fn trouble(&self) -> Option<TableTrouble> {
        let left_out = self.refused.keys().map(|name| self.settings.scope_of(name)).reduce(Scope::union);
        let stale = self.without_triggers().map(|table| table.scope()).chain(left_out.clone()).reduce(Scope::union)?;
        Some(TableTrouble { problem: self.problems().next()?, stale, left_out })
    }
}

pub async fn load_existing(db: &Db, settings: &Arc<TableSettings>, name: &TableName) -> Result<Table> {
    let advice = "check `table` and the grants, or run `facetsync migrate`";
    let missing = || Error::Setup(format!("MySQL has no table {name} that this user may read; {advice}"));
    Table::load(db, settings, name).await?.ok_or_else(missing)
}

fn digest(label: &str, fingerprint: &str) -> u64 {
    xxhash_rust::xxh3::xxh3_64([label, fingerprint].concat().as_bytes())
}
