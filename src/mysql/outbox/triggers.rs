//! The triggers that fill the outbox. Each is a single statement, so none needs `DELIMITER`.

use crate::error::Result;
use crate::model::fingerprint;
use crate::mysql::cascade::{Cascade, TableName};
use crate::mysql::column::Kind;
use crate::mysql::db::{Db, identifier, string};
use crate::mysql::table::Table;

pub struct Trigger {
    pub name: String,
    on: TableName,
    timing: &'static str,
    body: String,
}

/// Which of a table's triggers are in place.
#[derive(Debug, Default, PartialEq)]
pub struct Installed {
    /// Changes whenever one is dropped, moved or made anew.
    pub fingerprint: String,
    pub missing: Vec<String>,
}

impl Installed {
    pub fn problem(&self, table: &Table) -> Option<String> {
        let (first, table) = (self.missing.first()?, &table.config.table);
        Some(format!(
            "the outbox trigger {first} for `{table}` is missing or out of date; apply the SQL that `facetsync outbox-sql` \
             prints and grant TRIGGER, or set mysql.app_writes_outbox"
        ))
    }
}

impl Trigger {
    pub fn sql(&self, db: &Db) -> String {
        let [name, table] = [&self.name, &self.on.table].map(|name| qualified(db.schema(), &self.on.schema, name));
        let Self { timing, body, .. } = self;
        format!("DROP TRIGGER IF EXISTS {name};\nCREATE TRIGGER {name} {timing} ON {table} FOR EACH ROW\n  {body};\n")
    }
}

pub fn of(db: &Db, table: &Table) -> Vec<Trigger> {
    let ours = TableName { schema: db.schema().into(), table: table.config.table.clone() };
    let index = &table.config.name;
    let trigger = |on: &TableName, path: &[&String], timing, label: &str, source: String| {
        let outbox = qualified(&on.schema, db.schema(), "facetsync_outbox");
        let unique = &fingerprint(&(&db.prefix, index, path))[..8];
        Trigger {
            name: format!("facetsync_{}_{unique}_{label}", &index.replace(['.', '-'], "_")[..index.len().min(32)]),
            on: on.clone(),
            timing,
            body: format!("INSERT INTO {outbox} (prefix, index_name, tenant, row_id) {source}"),
        }
    };
    let entry = |row: &str| {
        let tenant = table.tenant.map_or("NULL".into(), |tenant| as_text(table, row, tenant));
        format!("'{}', '{index}', {tenant}, {}", db.prefix, as_text(table, row, table.id))
    };
    let rekeyed = changed(std::slice::from_ref(&table.columns[table.id].name));
    let mut triggers = vec![
        trigger(&ours, &[], "AFTER INSERT", "insert", format!("VALUES ({})", entry("NEW"))),
        trigger(&ours, &[], "AFTER UPDATE", "update", format!("VALUES ({})", entry("OLD"))),
        trigger(&ours, &[], "AFTER UPDATE", "rekey", format!("SELECT {} FROM DUAL WHERE {rekeyed}", entry("NEW"))),
        trigger(&ours, &[], "AFTER DELETE", "delete", format!("VALUES ({})", entry("OLD"))),
    ];
    for cascade in &table.cascades {
        let (key, path) = (cascade.last(), cascade.path.iter().map(|key| &key.name).collect::<Vec<_>>());
        let reconcile = format!("SELECT '{}', '{index}', NULL, NULL FROM DUAL WHERE TRUE", db.prefix);
        let reached =
            if cascade.is_cyclic { reconcile.clone() } else { reached_rows(db, table, cascade, &entry("t0")) };
        if cascade.on_delete {
            triggers.push(trigger(&key.parent, &path, "BEFORE DELETE", "delete", reached.clone()));
        }
        if cascade.on_update {
            let changes_ids = cascade.changes_ids_of(table);
            let source =
                format!("{} AND {}", if changes_ids { reconcile } else { reached }, changed(&key.parent_columns));
            triggers.push(trigger(&key.parent, &path, "BEFORE UPDATE", "update", source));
        }
    }
    triggers
}

pub async fn installed(db: &Db, table: &Table) -> Result<Installed> {
    let triggers = of(db, table);
    let mut schemas: Vec<_> = triggers.iter().map(|trigger| string(&trigger.on.schema)).collect();
    schemas.dedup();
    let sql = format!(
        "SELECT trigger_name, event_object_table, action_statement, created FROM information_schema.triggers \
         WHERE trigger_schema IN ({}) AND trigger_name LIKE 'facetsync%'",
        schemas.join(",")
    );
    let found = db.select(sql).await?;
    let essence = |sql: &str| sql.chars().filter(char::is_ascii_alphanumeric).collect::<String>();
    let (mut created, mut missing) = (Vec::new(), Vec::new());
    for trigger in triggers {
        let row = found.iter().find(|row| row.text(0) == trigger.name && row.text(1) == trigger.on.table);
        match row.filter(|row| essence(&row.text(2)) == essence(&trigger.body)) {
            Some(row) => created.push(row.text(3)),
            None => missing.push(trigger.name),
        }
    }
    Ok(Installed { fingerprint: fingerprint(&(created, &missing)), missing })
}

/// Joins from our table, `t0`, up to the ancestor's `OLD` row.
fn reached_rows(db: &Db, table: &Table, cascade: &Cascade, entry: &str) -> String {
    let here = &cascade.last().parent.schema;
    let mut sql = format!("SELECT {entry} FROM {} t0", qualified(here, db.schema(), &table.config.table));
    for (depth, key) in cascade.path.iter().enumerate() {
        let is_last = depth + 1 == cascade.path.len();
        let parent = if is_last { "OLD".into() } else { format!("t{}", depth + 1) };
        let pairs = key.columns.iter().zip(&key.parent_columns);
        let equal = pairs.map(|(own, its)| format!("t{depth}.{} = {parent}.{}", identifier(own), identifier(its)));
        let equal = equal.collect::<Vec<_>>().join(" AND ");
        sql += &match is_last {
            true => format!(" WHERE {equal}"),
            false => format!(" JOIN {} {parent} ON {equal}", qualified(here, &key.parent.schema, &key.parent.table)),
        };
    }
    sql
}

fn as_text(table: &Table, row: &str, column: usize) -> String {
    let cell = format!("{row}.{}", identifier(&table.columns[column].name));
    match table.columns[column].kind {
        Kind::Integer { .. } => cell,
        Kind::Binary { .. } => format!("HEX({cell})"),
        _ => format!("CONVERT({cell} USING utf8mb4)"),
    }
}

/// Byte for byte: a collation would miss a change of case.
fn changed(columns: &[String]) -> String {
    let same = |column: String| format!("CAST(OLD.{column} AS BINARY) <=> CAST(NEW.{column} AS BINARY)");
    format!("NOT ({})", columns.iter().map(|name| same(identifier(name))).collect::<Vec<_>>().join(" AND "))
}

/// Leaves the schema out where it is `here`, so that one migration serves databases of any name.
fn qualified(here: &str, schema: &str, name: &str) -> String {
    if schema == here { identifier(name) } else { format!("{}.{}", identifier(schema), identifier(name)) }
}
