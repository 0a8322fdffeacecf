//! Faceted search over JSON rows in MySQL, kept current in plain Redis.
//!
//! A `Worker` follows MySQL and writes the index. A [`Searcher`] reads it, and needs Redis only:
//!
//! ```no_run
//! # async fn example() -> facetsync::Result<()> {
//! use facetsync::{Config, Query, Searcher};
//!
//! let searcher = Searcher::connect(&Config::load(None)?).await?;
//! let query = Query::from_json(&serde_json::json!({"filter": {"省份": "安徽"}}))?;
//! println!("{} rows", searcher.page("details", "7", &query).await?.total);
//! # Ok(()) }
//! ```
//!
//! A reader needs none of the Cargo features, so it can set `default-features = false`:
//!
//! | Feature | Adds |
//! |---|---|
//! | `export` | `Searcher::export` |
//! | `worker` | `Worker`, and the MySQL drivers |
//! | `cli`, the default | both, and the binary with its HTTP server and its importer |
//!
//! Dependencies run one way, from top to bottom:
//!
//! | Module | Job |
//! |---|---|
//! | `cli` | the commands, one file each |
//! | `http` | routes, errors and the explorer |
//! | `worker` | stands by, leads, and starts over after an error |
//! | `admin`, `transfer` | `doctor`, `status`, `verify`, `explain` and `wait`; imports, uploads and exports |
//! | `sync` | the leader: recovers, follows MySQL, and has a pipeline that writes and repairs each index |
//! | `page_cache` | the leader's care of cached pages |
//! | `search` | answers queries; keeps each tenant's columns current and within memory |
//! | `coordination` | the lease, the checkpoint and reindex requests |
//! | `mysql`, `redis` | all that touches the two servers |
//! | `columns` | pure: one tenant in memory, and the evaluator |
//! | `query`, `model` | pure: conditions, order and replies; values, rows and diffs |

// Parts of the shared modules serve only the worker or the binary.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod admin;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod columns;
pub mod config;
#[cfg(feature = "worker")]
mod coordination;
mod error;
#[cfg(feature = "cli")]
mod http;
mod model;
#[cfg(feature = "worker")]
mod mysql;
mod page_cache;
mod query;
mod redis;
mod search;
#[cfg(feature = "worker")]
mod sync;
#[cfg(feature = "export")]
mod transfer;
#[cfg(feature = "worker")]
mod worker;

pub use tokio_util::sync::CancellationToken;

pub use self::config::Config;
pub use self::error::{Error, Result};
pub use self::model::value::Kind;
#[cfg(feature = "worker")]
pub use self::mysql::error::MySqlError;
pub use self::query::{
    Decimal, Facet, FacetValue, Hit, Options, OptionsQuery, Page, Query, State, Stats, StatsByField,
};
pub use self::redis::error::RedisError;
pub use self::search::Searcher;
#[cfg(feature = "export")]
pub use self::transfer::export::{ExportFormat, ExportProgress, Exported};
#[cfg(feature = "worker")]
pub use self::worker::Worker;

/// Returns once every index is built under the searcher's settings and holds all that was committed before the call.
pub async fn wait(searcher: &Searcher, timeout: std::time::Duration) -> Result<()> {
    wait_for(searcher, None, None, timeout).await
}

/// Like [`wait`], but only for the index and the tenant that are given, whatever the others are doing.
pub async fn wait_for(
    searcher: &Searcher,
    index: Option<&str>,
    tenant: Option<&str>,
    timeout: std::time::Duration,
) -> Result<()> {
    admin::wait::wait(searcher.access(), index, tenant, timeout).await
}
