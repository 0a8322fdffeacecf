//! Rows to and from files.

pub mod import;
mod sheet;
