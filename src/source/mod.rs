//! Everything that talks to MySQL.

pub mod binlog;
pub mod cascade;
pub mod checkpoint;
pub mod column;
pub mod db;
pub mod feed;
pub mod insert;
pub mod lease;
pub mod outbox;
pub mod requests;
pub mod select;
pub mod table;
mod url;
