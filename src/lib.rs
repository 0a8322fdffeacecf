//! Faceted search over JSON rows in MySQL, kept current in plain Redis.
//!
//! A [`Worker`] follows MySQL and writes the index. A [`Searcher`] reads it, and needs Redis only:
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
//! Dependencies run one way, from top to bottom:
//!
//! | Module | Job |
//! |---|---|
//! | `cli` | the commands, one file each |
//! | `http` | routes, errors and the explorer |
//! | `engine` | following, reconciling, searching |
//! | `source`, `store`, `sheet` | all that touches MySQL, Redis and spreadsheet files |
//! | `query`, `model` | pure logic: conditions and order; rows, terms and diffs |

#[doc(hidden)]
pub mod cli;
pub mod config;
mod engine;
mod error;
mod http;
mod model;
mod query;
mod sheet;
mod source;
mod store;

pub use tokio_util::sync::CancellationToken;

pub use self::config::Config;
pub use self::engine::search::Searcher;
pub use self::engine::wait::wait;
pub use self::engine::worker::Worker;
pub use self::error::{Error, Result};
#[doc(hidden)]
pub use self::model::scope::Cause;
pub use self::query::{Facet, FacetValue, Hit, Options, OptionsQuery, Page, Query, State};
