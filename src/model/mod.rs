//! Rows, documents, values and positions. Nothing here does I/O.

pub mod batch;
pub mod change;
pub mod column_type;
pub mod diff;
pub mod document;
pub mod json;
pub mod pattern;
pub mod position;
pub mod repair;
pub mod row;
pub mod schema;
pub mod schemas;
pub mod sketch;
pub mod table_name;
pub mod terms;
pub mod text;
pub mod upload;
pub mod value;

pub use foldhash::{HashMap, HashSet};

/// Ids, field names and values are mostly short enough to need no allocation.
pub type Text = compact_str::CompactString;

/// A short digest that is the same in every process.
pub fn fingerprint(value: &impl serde::Serialize) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(to_json(value).as_bytes()))
}

pub fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("our types have text keys and no fallible serializer")
}
