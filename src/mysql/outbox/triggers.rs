//! The triggers that fill the outbox. Each is a single statement, so none needs `DELIMITER`.

use std::collections::BTreeSet;

use super::entry::LABEL_END;
use crate::error::Result;
use crate::model::fingerprint;
use crate::model::row::{Tenant, escape};
use crate::model::schema::ID_SEPARATOR;
use crate::model::table_name::TableName;
use crate::mysql::cascade::Cascade;
use crate::mysql::column::Kind;
use crate::mysql::db::{Db, TextRow, binary, identifier, string};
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
        let (first, table) = (self.missing.first()?, &table.name);
        Some(format!(
            "the outbox trigger {first} for {table} is missing or out of date; apply the SQL that `facetsync outbox-sql` \
             prints and grant TRIGGER, or set mysql.app_writes_outbox"
        ))
    }
}

impl Trigger {
    pub fn sql(&self, db: &Db) -> String {
        let [name, table] = [self.name.as_str(), &self.on.table]
            .map(|name| qualified(&db.as_stored(db.schema()), &self.on.schema, name));
        let Self { timing, body, .. } = self;
        format!("DROP TRIGGER IF EXISTS {name};\nCREATE TRIGGER {name} {timing} ON {table} FOR EACH ROW\n  {body};\n")
    }
}

pub fn of(db: &Db, table: &Table) -> Vec<Trigger> {
    let ours = &table.name;
    let index = &table.settings.config.name;
    let trigger = |on: &TableName, path: &[&String], timing, label: &str, source: String| {
        let outbox = qualified(&on.schema, &db.as_stored(db.schema()), "facetsync_outbox");
        // Names are for a whole database, which may have several tables of one pattern.
        let unique = match table.settings.is_pattern() {
            true => fingerprint(&(&db.prefix, index, path, ours)),
            false => fingerprint(&(&db.prefix, index, path)),
        };
        let readable = &index.replace(['.', '-'], "_")[..index.len().min(32)];
        let length = if table.settings.is_pattern() { 12 } else { 8 };
        Trigger {
            name: format!("facetsync_{readable}_{}_{label}", &unique[..length]),
            on: on.clone(),
            timing,
            body: format!("INSERT INTO {outbox} (prefix, index_name, tenant, row_id) {source}"),
        }
    };
    let named_tenant = match table.settings.tenant_of(ours) {
        Some(Tenant::Named(name)) => quoted(&name),
        _ => "NULL".into(),
    };
    let entry = |row: &str| {
        let tenant = table.tenant.map_or(named_tenant.clone(), |tenant| as_text(table, row, tenant));
        format!("'{}', '{index}', {tenant}, {}", db.prefix, row_id(table, row))
    };
    let rekeyed = changed(&Vec::from_iter(table.identifying_columns().map(|column| column.name.clone())));
    let mut triggers = vec![
        trigger(ours, &[], "AFTER INSERT", "insert", format!("VALUES ({})", entry("NEW"))),
        trigger(ours, &[], "AFTER UPDATE", "update", format!("VALUES ({})", entry("OLD"))),
        trigger(ours, &[], "AFTER UPDATE", "rekey", format!("SELECT {} FROM DUAL WHERE {rekeyed}", entry("NEW"))),
        trigger(ours, &[], "AFTER DELETE", "delete", format!("VALUES ({})", entry("OLD"))),
    ];
    for cascade in &table.cascades {
        let (key, path) = (cascade.last(), cascade.path.iter().map(|key| &key.name).collect::<Vec<_>>());
        let reconcile = format!("SELECT '{}', '{index}', {named_tenant}, NULL FROM DUAL WHERE TRUE", db.prefix);
        let reached = if cascade.is_cyclic { reconcile.clone() } else { reached_rows(table, cascade, &entry("t0")) };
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
    let mut found = Vec::new();
    for on in triggers.iter().map(|trigger| &trigger.on).collect::<BTreeSet<_>>() {
        let sql = format!(
            "SELECT trigger_name, action_statement, created FROM information_schema.triggers \
             WHERE event_object_schema = {} AND event_object_table = {} AND trigger_name LIKE 'facetsync%'",
            string(&on.schema),
            string(&on.table)
        );
        found.extend(db.select(sql).await?.into_iter().map(|row| (on.clone(), row)));
    }
    let essence = |sql: &str| db.as_stored(sql).chars().filter(char::is_ascii_alphanumeric).collect::<String>();
    let (mut created, mut missing) = (Vec::new(), Vec::new());
    for trigger in triggers {
        let row = found.iter().find(|(on, row)| row.text(0) == trigger.name && *on == trigger.on).map(|(_, row)| row);
        match row.filter(|row| essence(&row.text(1)) == essence(&trigger.body)) {
            Some(row) => created.push(row.text(2)),
            None => missing.push(trigger.name),
        }
    }
    Ok(Installed { fingerprint: fingerprint(&(created, &missing)), missing })
}

/// Joins from our table, `t0`, up to the ancestor's `OLD` row.
fn reached_rows(table: &Table, cascade: &Cascade, entry: &str) -> String {
    let here = &cascade.last().parent.schema;
    let mut sql = format!("SELECT {entry} FROM {} t0", qualified(here, &table.name.schema, &table.name.table));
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

/// The id as [`crate::model::schema::join_id`] makes it. Where that does not tell the table, its label comes first.
fn row_id(table: &Table, row: &str) -> String {
    let escaped = |&place: &usize| {
        let escape = |sql: String, sign: char| format!("REPLACE({sql}, '{sign}', '{}')", escape(&sign.to_string()));
        "%:{}".chars().fold(as_text(table, row, place), escape)
    };
    let id = match table.ids[..] {
        [only] => as_text(table, row, only),
        _ => format!("CONCAT_WS('{ID_SEPARATOR}', {})", Vec::from_iter(table.ids.iter().map(escaped)).join(", ")),
    };
    table.holder.as_ref().map_or(id.clone(), |label| format!("CONCAT({}, CHAR({LABEL_END}), {id})", quoted(label)))
}

/// Readable where that means the same in every SQL mode and character set.
fn quoted(text: &str) -> String {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
    if is_plain { format!("'{text}'") } else { binary(text) }
}

fn as_text(table: &Table, row: &str, column: usize) -> String {
    let cell = format!("{row}.{}", identifier(&table.columns[column].name));
    match table.columns[column].kind {
        Kind::Integer { .. } => cell,
        Kind::Binary { .. } => format!("HEX({cell})"),
        // Whatever the time zone of the app's session.
        Kind::Timestamp => {
            format!("CAST(TIMESTAMP'1970-01-01 00:00:00' + INTERVAL UNIX_TIMESTAMP({cell}) SECOND AS CHAR)")
        }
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

/// What keeps a user without SUPER from making triggers.
pub async fn obstacle(db: &Db) -> Result<Option<String>> {
    let is_logging = db.variable("log_bin").await?.as_deref() == Some("ON");
    let distrusts = db.variable("log_bin_trust_function_creators").await?.as_deref() == Some("OFF");
    let advice = "creating triggers takes SUPER on this server; without it, set log_bin_trust_function_creators = 1, \
        which a managed service offers among its parameters";
    Ok((is_logging && distrusts).then(|| advice.into()))
}

/// The statements that drop an index's triggers, whichever tables they are on.
pub async fn drop_statements(db: &Db, index: &str) -> Result<Vec<String>> {
    let sql = format!(
        "SELECT trigger_schema, trigger_name FROM information_schema.triggers \
         WHERE trigger_name LIKE 'facetsync%' AND INSTR(CAST(action_statement AS BINARY), {}) ORDER BY 1, 2",
        binary(format!("'{}', '{index}',", db.prefix))
    );
    let statement = |row: &TextRow| format!("DROP TRIGGER {}.{};", identifier(&row.text(0)), identifier(&row.text(1)));
    Ok(db.select(sql).await?.iter().map(statement).collect())
}
