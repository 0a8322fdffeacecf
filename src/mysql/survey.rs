//! Finds a pattern's tables, and tells which of them have changed, in a few queries for any number of tables.

use std::collections::{BTreeMap, BTreeSet};

use super::db::{Db, TextRow, string};
use super::settings::TableSettings;
use crate::error::Result;
use crate::model::table_name::{NamePattern, TableName};

/// For each table, checksums of its columns, its keys and its triggers.
#[derive(Debug, Default)]
pub struct Survey(BTreeMap<TableName, Vec<u64>>);

impl Survey {
    pub async fn take(db: &Db, settings: &TableSettings) -> Result<Self> {
        let mut tables: BTreeMap<_, _> =
            list_tables(db, settings).await?.into_iter().map(|name| (name, Vec::new())).collect();
        let parts = [
            ("columns", "table", "column_name, ordinal_position, column_type, is_nullable, collation_name"),
            ("key_column_usage", "table", "constraint_name, column_name, referenced_table_name"),
            ("triggers", "event_object", "trigger_name, created"),
        ];
        for (view, prefix, facts) in
            parts.into_iter().filter(|(view, ..)| *view != "triggers" || settings.needs_triggers)
        {
            let schema = format!("{prefix}_schema");
            let table = if view == "triggers" { "event_object_table" } else { "table_name" };
            // Some servers would take two names that differ in case for one group.
            let sql = format!(
                "SELECT MIN({schema}), MIN({table}), SUM(CRC32(CONCAT_WS(' ', {facts}))) FROM information_schema.{view} \
                 WHERE {} GROUP BY CAST({schema} AS BINARY), CAST({table} AS BINARY)",
                may_match(settings, &schema, table)
            );
            for row in db.select(sql).await? {
                if let Some(checksums) = tables.get_mut(&name_in(db, &row)) {
                    checksums.push(row.number(2));
                }
            }
        }
        Ok(Self(tables))
    }

    pub fn names(&self) -> impl Iterator<Item = &TableName> {
        self.0.keys()
    }

    /// The tables that have come, gone or changed.
    pub fn changes_since(&self, earlier: &Self) -> BTreeSet<TableName> {
        self.names().chain(earlier.names()).filter(|name| self.0.get(name) != earlier.0.get(name)).cloned().collect()
    }
}

/// Those that the pattern covers and the user may see.
pub async fn list_tables(db: &Db, settings: &TableSettings) -> Result<BTreeSet<TableName>> {
    let sql = format!(
        "SELECT table_schema, table_name FROM information_schema.tables WHERE {}",
        may_match(settings, "table_schema", "table_name")
    );
    Ok(db.select(sql).await?.iter().map(|row| name_in(db, row)).filter(|name| settings.covers(name)).collect())
}

fn name_in(db: &Db, row: &TextRow) -> TableName {
    TableName::new(&db.as_stored(&row.text(0)), &db.as_stored(&row.text(1)))
}

/// It may let in more than the pattern does, since `_` is a wildcard to MySQL.
fn may_match(settings: &TableSettings, schema_column: &str, table_column: &str) -> String {
    let condition = |column: &str, pattern: &NamePattern| match pattern.has_star() {
        true => format!("{column} LIKE {}", string(&pattern.filled_with("%").replace('\\', "_"))),
        false => format!("{column} = {}", string(&pattern.filled_with(""))),
    };
    let pattern = &settings.pattern;
    format!("{} AND {}", condition(schema_column, &pattern.schema), condition(table_column, &pattern.table))
}
