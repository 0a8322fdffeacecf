//! Everything that talks to Redis. `SCAN` and `KEYS` are never sent, and no command grows with a tenant.

pub mod access;
pub mod change_log;
pub mod commit;
pub mod connect;
pub mod connection;
pub mod error;
pub mod headers;
pub mod in_use;
pub mod index_meta;
pub mod inspect;
pub mod keys;
pub mod pages;
pub mod probe;
pub mod removal;
pub mod rows;
pub mod scan;
pub mod server;
pub mod sets;
pub mod stamp;
pub mod wrong_type;

/// How many members one command reads at most: about a millisecond of Redis.
pub const CHUNK: usize = 4096;
