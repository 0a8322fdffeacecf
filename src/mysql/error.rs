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

/// Whether MySQL or the settings have refused one table, as opposed to MySQL being out of reach.
pub fn is_refusal(error: &Error) -> bool {
    matches!(error, Error::Setup(_) | Error::MySql(MySqlError(sqlx::Error::Database(_) | sqlx::Error::RowNotFound)))
}

pub fn is_missing_table(error: &Error) -> bool {
    const NO_SUCH_DATABASE: u16 = 1049;
    const NO_SUCH_TABLE: u16 = 1146;
    matches!(error, Error::MySql(MySqlError(error)) if matches!(mysql_code(error), Some(NO_SUCH_DATABASE | NO_SUCH_TABLE)))
}

pub fn is_lock_timeout(error: &Error) -> bool {
    const LOCK_WAIT_TIMEOUT: u16 = 1205;
    matches!(error, Error::MySql(MySqlError(error)) if mysql_code(error) == Some(LOCK_WAIT_TIMEOUT))
}

fn remedy(error: &sqlx::Error) -> &'static str {
    match (mysql_code(error), error) {
        (Some(1045), _) => "; check the user and password in mysql.url",
        (Some(1044 | 1049), _) => "; check the database in mysql.url and the user's grants on it",
        (Some(1142 | 1143 | 1227), _) => "; GRANT that right to the user (docs/setup.md lists them all)",
        (Some(1146), _) if error.to_string().contains("facetsync_") => "; run `facetsync migrate`",
        (Some(1290 | 1836), _) => "; mysql.url must name the primary",
        _ if error.to_string().contains("UnsupportedCertVersion") => {
            "; a certificate is X.509 version 1, which our TLS library cannot read; issue it again with a \
             subjectAltName (see docs/servers.md), or add ssl-mode=disabled to the URL"
        }
        (_, sqlx::Error::Io(_) | sqlx::Error::Tls(_) | sqlx::Error::PoolTimedOut) => {
            "; check that the server is up, and the host, port, ssl-mode and ssl-ca in mysql.url"
        }
        _ => "",
    }
}
