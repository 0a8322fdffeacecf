//! Finds a pattern's tables, and tells which of them have changed, in a few queries for any number of tables.

use std::collections::{BTreeMap, BTreeSet};

use super::db::{Db, TextRow, string};
use super::settings::TableSettings;
use crate::error::Result;
use crate::model::table_name::{NamePattern, TableName};

/// For each table, checksums of its columns, its keys and its triggers.
type Checksums = BTreeMap<TableName, Vec<u64>>;

#[derive(Debug, Default)]
pub struct Survey {
    tables: Checksums,
    /// Of the tables that cascade into those.
    ancestors: Checksums,
}

impl Survey {
    pub async fn take(db: &Db, settings: &TableSettings, ancestors: &BTreeSet<TableName>) -> Result<Self> {
        let names = list_tables(db, settings).await?;
        Ok(Self {
            tables: checksums(db, settings, &names, |schema, table| may_match(settings, schema, table)).await?,
            ancestors: checksums(db, settings, ancestors, |schema, table| may_be_among(ancestors, schema, table))
                .await?,
        })
    }

    /// The pattern's tables.
    pub fn names(&self) -> BTreeSet<TableName> {
        self.tables.keys().cloned().collect()
    }

    /// The tables and ancestors that have come, gone or changed.
    pub fn changes_since(&self, earlier: &Self) -> BTreeSet<TableName> {
        differing(&self.tables, &earlier.tables)
            .chain(differing(&self.ancestors, &earlier.ancestors))
            .cloned()
            .collect()
    }
}

fn differing<'a>(now: &'a Checksums, earlier: &'a Checksums) -> impl Iterator<Item = &'a TableName> {
    now.keys().chain(earlier.keys()).filter(|name| now.get(name) != earlier.get(name))
}

/// `condition` is given the columns that name a database and a table, and must let in all of `names`.
async fn checksums(
    db: &Db,
    settings: &TableSettings,
    names: &BTreeSet<TableName>,
    condition: impl Fn(&str, &str) -> String,
) -> Result<Checksums> {
    let mut tables: Checksums = names.iter().map(|name| (name.clone(), Vec::new())).collect();
    if names.is_empty() {
        return Ok(tables);
    }
    let mut views = vec![
        (
            "columns",
            "table_schema",
            "table_name",
            "column_name, ordinal_position, column_type, is_nullable, collation_name",
        ),
        ("key_column_usage", "table_schema", "table_name", "constraint_name, column_name, referenced_table_name"),
    ];
    if settings.needs_triggers {
        views.push(("triggers", "event_object_schema", "event_object_table", "trigger_name, created"));
    }
    for (view, schema, table, facts) in views {
        // Some servers would take two names that differ in case for one group.
        let sql = format!(
            "SELECT MIN({schema}), MIN({table}), SUM(CRC32(CONCAT_WS(' ', {facts}))) FROM information_schema.{view} \
             WHERE {} GROUP BY CAST({schema} AS BINARY), CAST({table} AS BINARY)",
            condition(schema, table)
        );
        for row in db.select(sql).await? {
            if let Some(checksums) = tables.get_mut(&name_in(db, &row)) {
                checksums.push(row.number(2));
            }
        }
    }
    Ok(tables)
}

/// Those that the pattern covers and the user may see.
pub async fn list_tables(db: &Db, settings: &TableSettings) -> Result<BTreeSet<TableName>> {
    let sql = format!(
        "SELECT table_schema, table_name FROM information_schema.tables WHERE {} AND table_type <> 'VIEW'",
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

fn may_be_among(names: &BTreeSet<TableName>, schema_column: &str, table_column: &str) -> String {
    let list = |part: fn(&TableName) -> &str| {
        let distinct: BTreeSet<_> = names.iter().map(|name| string(part(name))).collect();
        Vec::from_iter(distinct).join(", ")
    };
    format!("{schema_column} IN ({}) AND {table_column} IN ({})", list(|name| &name.schema), list(|name| &name.table))
}
