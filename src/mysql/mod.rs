//! Everything that talks to MySQL.

pub mod binlog;
pub mod cascade;
pub mod column;
pub mod db;
pub mod details;
pub mod error;
pub mod feed;
pub mod headers;
#[cfg(feature = "cli")]
pub mod insert;
pub mod outbox;
pub mod select;
pub mod table;
#[cfg(feature = "cli")]
pub mod uploads;
mod url;
pub mod walk;
