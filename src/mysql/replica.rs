//! What a replica's settings must be for the worker to read from it.

use sqlx::{Column, Row};

use super::db::{Db, TextRow};
use super::error::{is_missing_table, is_refusal};
use crate::error::Result;

/// Each setting that would make rows go missing unnoticed, with its fix.
pub async fn problems(replica: &Db) -> Result<Vec<String>> {
    let mut problems = Vec::new();
    match replica.select("SELECT 1 FROM facetsync_leases LIMIT 1").await {
        Err(error) if is_missing_table(&error) => {
            problems.push("the replica lacks the worker's tables; let it catch up, and replicate facetsync_*".into())
        }
        outcome => drop(outcome?),
    }
    let workers = variable(replica, "parallel_workers").await?.and_then(|count| count.parse().ok()).unwrap_or(0);
    if workers > 1 && variable(replica, "preserve_commit_order").await?.as_deref() == Some("OFF") {
        problems.push("the replica commits in any order; set replica_preserve_commit_order = ON".into());
    }
    Ok(problems)
}

/// What keeps the replica from applying all of its primary's changes now. None are found without the right to ask.
pub async fn replication_problems(replica: &Db) -> Result<Vec<String>> {
    let channels = match channels(replica).await {
        Err(error) if is_refusal(&error) => return Ok(Vec::new()),
        channels => channels?,
    };
    let mut problems = Vec::new();
    if channels.is_empty() {
        problems.push("mysql.replica_url leads to a server that replicates nothing".into());
    }
    for channel in &channels {
        let cells = channel.0.columns().iter().map(|column| (column.name(), channel.text(column.ordinal())));
        for (name, value) in cells {
            if name.ends_with("_Running") && value != "Yes" {
                problems
                    .push(format!("the replica has {name} = {value}; see SHOW REPLICA STATUS, and run START REPLICA"));
            } else if name.starts_with("Replicate_") && name.contains("_Do_") && !value.is_empty() {
                problems.push(format!(
                    "the replica has {name} = {value}; it must include facetsync_* and each indexed table"
                ));
            }
        }
    }
    Ok(problems)
}

/// One row for each source that the server replicates.
pub(super) async fn channels(db: &Db) -> Result<Vec<TextRow>> {
    let is_recent = !db.is_mariadb && db.version >= [8, 1];
    db.select(if is_recent { "SHOW REPLICA STATUS" } else { "SHOW SLAVE STATUS" }).await
}

/// Its name starts with `replica_` from MySQL 8.0.26 on.
async fn variable(db: &Db, name: &str) -> Result<Option<String>> {
    match db.variable(&format!("replica_{name}")).await? {
        Some(value) => Ok(Some(value)),
        None => db.variable(&format!("slave_{name}")).await.map(|value| value.filter(|_| !db.is_mariadb)),
    }
}
