//! Everything that talks to MySQL.

pub mod binlog;
pub mod cascade;
pub mod column;
pub mod db;
pub mod error;
pub mod feed;
pub mod insert;
pub mod outbox;
pub mod select;
pub mod table;
mod url;
pub mod walk;
