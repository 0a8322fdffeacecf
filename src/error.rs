//! The one error type. Each message names its cause and, where there is one, the remedy.
//!
//! It shows no type of a driver, so that upgrading one breaks no caller.

use std::io;

#[cfg(feature = "worker")]
use crate::model::repair::Cause;
#[cfg(feature = "worker")]
use crate::mysql::error::MySqlError;
use crate::redis::error::RedisError;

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
    /// Something got in the way that may not be there the next time.
    #[error("{0}")]
    Interrupted(String),
    /// The worker must leave the changes that are waiting, and reconcile instead.
    #[cfg(feature = "worker")]
    #[doc(hidden)]
    #[error("{why}")]
    Unfollowable { why: &'static str, cause: Cause },
    /// Only the binary imports files.
    #[cfg(feature = "cli")]
    #[doc(hidden)]
    #[error(transparent)]
    Refused(Box<crate::transfer::refusal::Refusal>),
    #[cfg(feature = "worker")]
    #[error(transparent)]
    MySql(MySqlError),
    #[error(transparent)]
    Redis(RedisError),
    #[error("{action}: {source}")]
    Io { action: String, source: io::Error },
}

impl Error {
    pub(crate) fn io(action: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { action: action.into(), source }
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Interrupted(format!("a task failed: {error}"))
    }
}
