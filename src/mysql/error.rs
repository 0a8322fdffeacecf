//! What MySQL's drivers report, and the remedies.

use crate::error::Error;

/// MySQL could not be reached, or refused a statement.
#[derive(Debug, thiserror::Error)]
#[error("MySQL: {0}{hint}", hint = remedy(.0))]
pub struct MySqlError(pub(crate) sqlx::Error);

#[doc(hidden)]
impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        Self::MySql(MySqlError(error))
    }
}

#[doc(hidden)]
impl From<mysql::Error> for Error {
    fn from(error: mysql::Error) -> Self {
        Self::Interrupted(format!("MySQL binlog: {error}"))
    }
}

pub fn mysql_code(error: &sqlx::Error) -> Option<u16> {
    let error = error.as_database_error()?;
    Some(error.try_downcast_ref::<sqlx::mysql::MySqlDatabaseError>()?.number())
}

fn remedy(error: &sqlx::Error) -> &'static str {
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
