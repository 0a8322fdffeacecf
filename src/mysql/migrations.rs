//! Applies the embedded `migrations/`.

use sqlx::migrate::MigrateError;

use super::db::Db;
use super::error::{is_missing_table, mysql_code};
use crate::error::{Error, Result};

const UNFINISHED: &str = "FROM facetsync_migrations WHERE NOT success";
const ER_TOO_LONG_KEY: u16 = 1071;
const ER_INDEX_COLUMN_TOO_LONG: u16 = 1709;

pub async fn migrate(db: &Db) -> Result<()> {
    forget_unfinished(db).await?;
    sqlx::migrate!().run(&db.pool).await.map_err(explained)
}

/// MySQL cannot roll a migration back, so sqlx refuses to go on after one has failed. Ours can all be run twice.
async fn forget_unfinished(db: &Db) -> Result<()> {
    match db.select(format!("SELECT version {UNFINISHED}")).await {
        Ok(unfinished) if unfinished.is_empty() => Ok(()),
        Ok(_) => db.select(format!("DELETE {UNFINISHED}")).await.map(drop),
        Err(error) if is_missing_table(&error) => Ok(()),
        Err(error) => Err(error),
    }
}

fn explained(error: MigrateError) -> Error {
    let code = match &error {
        MigrateError::Execute(cause) | MigrateError::ExecuteMigration(cause, _) => mysql_code(cause),
        _ => None,
    };
    let remedy = match code {
        Some(ER_TOO_LONG_KEY | ER_INDEX_COLUMN_TOO_LONG) => {
            "set innodb_large_prefix = ON and innodb_file_format = Barracuda"
        }
        _ => "check that the user has CREATE, ALTER, SELECT, INSERT, UPDATE and DELETE on the database",
    };
    Error::Setup(format!("cannot migrate MySQL: {error}; {remedy}, and run `facetsync migrate` again"))
}
