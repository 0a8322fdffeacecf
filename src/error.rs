//! The one error type. Each message names its cause and, where there is one, the remedy.

use std::io;

use crate::model::repair::Cause;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The configuration, a server's settings or a table has to change first.
    #[error("{0}")]
    Setup(String),
    /// A query or a file is not acceptable.
    #[error("{0}")]
    Invalid(String),
    #[error("no index is named {0:?}; see the [[index]] sections of the configuration")]
    UnknownIndex(String),
    /// Any answer now could be partial.
    #[error("the index is not complete yet; start `facetsync run` and wait for it, or run `facetsync reindex`")]
    Incomplete,
    #[error("{0}")]
    Timeout(String),
    /// A query would take more memory than it may.
    #[error("{0}")]
    TooCostly(String),
    /// The worker must take the lease again and carry on from its checkpoint.
    #[error("{0}")]
    Interrupted(String),
    /// The worker must leave the changes that are waiting, and reconcile instead.
    #[error("{why}")]
    Unfollowable { why: &'static str, cause: Cause },
    #[error("MySQL: {0}{hint}", hint = mysql_remedy(.0))]
    MySql(#[from] sqlx::Error),
    #[error("MySQL binlog: {0}")]
    Binlog(#[from] mysql::Error),
    #[error("Redis: {0}{hint}", hint = redis_remedy(.0))]
    Redis(#[from] redis::RedisError),
    #[error("a task failed: {0}")]
    Task(#[from] tokio::task::JoinError),
    #[error("{action}: {source}")]
    Io { action: String, source: io::Error },
}

impl Error {
    pub(crate) fn io(action: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { action: action.into(), source }
    }
}

pub(crate) fn mysql_code(error: &sqlx::Error) -> Option<u16> {
    let error = error.as_database_error()?;
    Some(error.try_downcast_ref::<sqlx::mysql::MySqlDatabaseError>()?.number())
}

fn mysql_remedy(error: &sqlx::Error) -> &'static str {
    match (mysql_code(error), error) {
        (Some(1045), _) => "; check the user and password in mysql.url",
        (Some(1044 | 1049), _) => "; check the database in mysql.url and the user's grants on it",
        (Some(1142 | 1143 | 1227), _) => "; GRANT that right to the user (docs/setup.md lists them all)",
        (Some(1146), _) if error.to_string().contains("facetsync_") => "; run `facetsync migrate`",
        (Some(1290 | 1836), _) => "; mysql.url must name the primary",
        (_, sqlx::Error::Io(_) | sqlx::Error::Tls(_) | sqlx::Error::PoolTimedOut) => {
            "; check that the server is up, and the host, port, ssl-mode and ssl-ca in mysql.url"
        }
        _ => "",
    }
}

fn redis_remedy(error: &redis::RedisError) -> &'static str {
    match error.code() {
        Some("NOAUTH" | "WRONGPASS") => "; check the user and password in redis.url",
        Some("NOPERM") => "; docs/servers.md lists the rights that the Redis user needs",
        Some("OOM") => "; raise maxmemory or free some memory",
        Some("READONLY") => "; redis.url must name the primary",
        _ if error.kind() == redis::ErrorKind::AuthenticationFailed => "; check the user and password in redis.url",
        _ if error.is_io_error() => "; check that the server is up, and redis.url and redis.ca_file",
        _ => "",
    }
}
