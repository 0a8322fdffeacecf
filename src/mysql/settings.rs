//! What an index's settings say about its tables, before any of them has been looked at.

use std::sync::Arc;

use super::db::Db;
use super::finder::is_column_pattern;
use crate::config::{Config, IndexConfig, SourceKind};
use crate::error::Result;
use crate::model::document::FieldRules;
use crate::model::pattern::Pattern;
use crate::model::repair::Scope;
use crate::model::row::Tenant;
use crate::model::schema::IndexSchema;
use crate::model::table_name::{TableName, TablePattern};

const SYSTEM_SCHEMAS: [&str; 4] = ["mysql", "sys", "information_schema", "performance_schema"];

#[derive(Debug)]
pub struct TableSettings {
    pub config: IndexConfig,
    pub source: SourceKind,
    pub needs_triggers: bool,
    pub pattern: TablePattern,
    /// That of an index without any table.
    pub schema: IndexSchema,
}

impl TableSettings {
    /// Those of the index at this place in the configuration.
    pub fn new(db: &Db, Config { mysql, indexes, .. }: &Config, place: usize) -> Result<Arc<Self>> {
        let config = &indexes[place];
        let pattern = TablePattern::parse(&db.as_stored(&config.table), &db.as_stored(db.schema()));
        let patterns = |patterns: &[String]| patterns.iter().map(|pattern| Pattern::new(pattern)).collect();
        let fields = FieldRules {
            query_only: patterns(&config.query_only_fields),
            unindexed: patterns(&config.unindexed_fields),
            excluded: patterns(&config.exclude_fields),
            reserved: Vec::new(),
            reserves_all: config.json_column.is_some() && config.columns.iter().any(|name| is_column_pattern(name)),
        };
        Ok(Arc::new(Self {
            config: config.clone(),
            source: mysql.source,
            needs_triggers: mysql.needs_triggers(),
            pattern: pattern.map_err(|problem| config.error(problem))?,
            schema: IndexSchema {
                has_order_column: config.order_column.is_some(),
                fields,
                values: config.value_rules()?,
                has_change_log: true,
                ..IndexSchema::default()
            },
        }))
    }

    pub fn is_pattern(&self) -> bool {
        self.pattern.star_count() > 0
    }

    /// Whether a tenant's rows may be in several tables.
    pub fn rows_can_move(&self) -> bool {
        self.is_pattern() && !self.config.tenant_from_name
    }

    /// A `*` never stands for the server's own tables, nor for the worker's.
    pub fn covers(&self, name: &TableName) -> bool {
        let is_reserved = SYSTEM_SCHEMAS.contains(&name.schema.as_str()) || name.table.starts_with("facetsync_");
        let lacks_tenant = self.config.tenant_from_name && self.tenant_of(name).is_none();
        self.pattern.matches(name) && !(self.is_pattern() && is_reserved) && !lacks_tenant
    }

    /// The tenant that a table's name gives.
    pub fn tenant_of(&self, name: &TableName) -> Option<Tenant> {
        let star = self.pattern.star_of(name).filter(|star| self.config.tenant_from_name && !star.is_empty());
        star.map(Tenant::named)
    }

    /// What a repair of all of a table's rows has to cover.
    pub fn scope_of(&self, name: &TableName) -> Scope {
        self.tenant_of(name).map_or(Scope::All, |tenant| Scope::of([tenant]))
    }
}
