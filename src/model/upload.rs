//! An upload is the rows that came from one sheet. MySQL forgets the order of their keys, so its headers are kept apart.

use std::cmp::Reverse;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Text;
use super::text::normalize;

/// Stands in a query for the field of the index's `upload_column`. Real names are trimmed, so none is this.
pub const UPLOAD_FIELD: &str = "\tupload";
/// As many as a sheet in Excel can have.
pub const MAX_COLUMNS: usize = 16_384;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SheetHeaders {
    /// Higher for a later upload.
    pub number: u64,
    pub upload: Text,
    pub headers: Vec<Text>,
}

impl SheetHeaders {
    /// An app may have written the JSON. What is no list of names gives no headers.
    pub fn new(number: u64, upload: &str, json: &str) -> Self {
        let name = |header: Value| match header {
            Value::String(name) => Some(normalize(&name).into()),
            Value::Number(number) => Some(number.to_string().into()),
            _ => None,
        };
        let headers = serde_json::from_str::<Vec<Value>>(json).unwrap_or_default().into_iter().filter_map(name);
        Self { number, upload: normalize(upload).into(), headers: headers.take(MAX_COLUMNS).collect() }
    }

    /// The headers of the latest sheet, then those that each earlier one adds.
    pub fn merged(mut sheets: Vec<Self>) -> Self {
        sheets.sort_by_key(|sheet| Reverse(sheet.number));
        let headers: IndexSet<_> = sheets.into_iter().flat_map(|sheet| sheet.headers).collect();
        Self { number: 0, upload: Text::default(), headers: headers.into_iter().take(MAX_COLUMNS).collect() }
    }
}
