//! The triggers, views and functions through which a statement on one table can change another.

use super::server;
use crate::error::Result;
use crate::model::HashSet;
use crate::model::position::Position;
use crate::mysql::db::{Db, identifier, string};

pub struct StoredCode {
    /// The views, the functions and the tables that have triggers; nothing if we may not see them all.
    names: Option<HashSet<String>>,
    /// The end of the log after the catalog was read. For earlier statements, the catalog may have been another.
    pub read_at: Position,
}

impl StoredCode {
    pub async fn load(db: &Db) -> Result<Self> {
        let names = if sees_everything(db).await? { Some(names(db).await?) } else { None };
        Ok(Self { names, read_at: server::end(db).await? })
    }

    /// Whether a statement on tables of our schema that has these names in it changes only those tables.
    pub fn is_unused_by(&self, names: &[String]) -> bool {
        self.names.as_ref().is_some_and(|known| !names.iter().any(|name| known.contains(name)))
    }
}

/// The catalog hides triggers from a user without `TRIGGER`, and functions from one without `EXECUTE`.
async fn sees_everything(db: &Db) -> Result<bool> {
    let grants: Vec<_> = db.select("SHOW GRANTS").await?.iter().map(|row| row.text(0).replace('\\', "")).collect();
    let on_schema = format!(" ON {}.* ", identifier(db.schema()));
    let rights = grants.iter().filter_map(|grant| grant.split_once(" ON *.* ").or(grant.split_once(&on_schema)));
    let rights: String = rights.map(|(rights, _)| rights).collect();
    let has_both = rights.contains("ALL PRIVILEGES") || rights.contains("TRIGGER") && rights.contains("EXECUTE");
    Ok(has_both && !rights.contains("REVOKE"))
}

async fn names(db: &Db) -> Result<HashSet<String>> {
    let schema = string(db.schema());
    let sql = format!(
        "SELECT event_object_table FROM information_schema.triggers WHERE trigger_schema = {schema}; \
         SELECT table_name FROM information_schema.views WHERE table_schema = {schema}; \
         SELECT routine_name FROM information_schema.routines WHERE routine_type = 'FUNCTION' AND routine_schema <> 'sys'"
    );
    Ok(db.select(sql).await?.iter().map(|row| row.text(0).to_lowercase()).collect())
}
