//! Rows to and from files.

pub mod export;
#[cfg(feature = "cli")]
pub mod import;
#[cfg(feature = "cli")]
mod sheet;
