//! Everything that talks to MySQL.

pub mod binlog;
pub mod cascade;
mod cell;
mod charset;
pub mod column;
mod condition;
pub mod db;
mod definition;
pub mod details;
pub mod error;
pub mod feed;
mod finder;
pub mod headers;
#[cfg(feature = "cli")]
pub mod insert;
mod keys;
#[cfg(feature = "cli")]
pub mod migrations;
pub mod outbox;
pub mod record;
pub mod replica;
pub mod retention;
pub mod select;
pub mod settings;
pub mod survey;
pub mod table;
pub mod table_set;
#[cfg(feature = "cli")]
pub mod uploads;
mod url;
pub mod walk;
