//! Reads the copies of rows.

use redis::Value;

use super::connection::{Redis, bytes, count, items, on, score, text, with};
use super::keys::TenantKeys;
use super::sets::Cursor;
use crate::error::Result;
use crate::model::document::FieldRules;
use crate::model::row::{Content, Id, Row, RowCopy, StoredRow};
use crate::model::schema::IndexSchema;

/// The parsed copies; nothing for an id without a row.
pub async fn copies(redis: &Redis, keys: &TenantKeys, schema: &IndexSchema, ids: &[Id]) -> Result<Vec<Option<Row>>> {
    // Notes are ours, so the user's field rules do not apply to them.
    let rules = if keys.are_skipped_rows { &FieldRules::default() } else { &schema.fields };
    let parse = |(id, copy): StoredRow| Some(Row::from_copy(id, copy?, rules));
    Ok(stored(redis, keys, schema, ids).await?.into_iter().map(parse).collect())
}

pub async fn stored(redis: &Redis, keys: &TenantKeys, schema: &IndexSchema, ids: &[Id]) -> Result<Vec<StoredRow>> {
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let commands = [with("HMGET", keys.rows(), ids)].into_iter().chain(extras(keys, schema, ids));
    let mut replies = redis.run_all(commands).await?.into_iter();
    let documents = items(replies.next().unwrap_or_default());
    Ok(assemble(ids.iter().cloned(), documents, sort_extras(replies, schema), schema))
}

/// Each row's [`Row::columns`]; empty for an id without a row. There must be at least one id.
pub async fn columns(
    redis: &Redis,
    keys: &TenantKeys,
    ids: impl ExactSizeIterator<Item = &Id>,
) -> Result<Vec<Vec<u8>>> {
    let count = ids.len();
    let mut columns = items(redis.run(&with("HMGET", keys.columns(), ids)).await?);
    Ok((0..count).map(|_| columns.next().and_then(bytes).unwrap_or_default()).collect())
}

/// What a reply shows of each row; nothing for an id without a row.
pub async fn contents(
    redis: &Redis,
    keys: &TenantKeys,
    schema: &IndexSchema,
    ids: &[&str],
) -> Result<Vec<Option<Content>>> {
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let columns = schema.has_columns.then(|| with("HMGET", keys.columns(), ids));
    let mut replies = redis.run_all([with("HMGET", keys.rows(), ids)].into_iter().chain(columns)).await?.into_iter();
    let documents = replies.next().unwrap_or_default();
    Ok(contents_of(documents, replies.next().unwrap_or_default()).collect())
}

/// Pairs two lists that are in the order of the same ids. That of the columns may be missing.
pub(super) fn contents_of(documents: Value, columns: Value) -> impl Iterator<Item = Option<Content>> {
    let mut columns = items(columns);
    items(documents).map(move |document| {
        let columns = columns.next().and_then(bytes).unwrap_or_default();
        Some(Content { json: bytes(document)?, columns })
    })
}

/// Reads all of a tenant's rows, a bounded amount at a time. A row may come twice.
pub struct RowScan {
    cursor: Cursor,
}

impl RowScan {
    pub fn new(keys: &TenantKeys) -> Self {
        Self { cursor: Cursor::of_hash(keys.rows()) }
    }

    pub async fn next(
        &mut self,
        redis: &Redis,
        keys: &TenantKeys,
        schema: &IndexSchema,
    ) -> Result<Option<Vec<StoredRow>>> {
        let Some(mut entries) = self.cursor.next(redis).await? else { return Ok(None) };
        let entry = || Some((text(entries.next()?), entries.next()?));
        let (ids, documents): (Vec<_>, Vec<_>) = std::iter::from_fn(entry).unzip();
        let replies = if ids.is_empty() { Vec::new() } else { redis.run_all(extras(keys, schema, &ids)).await? };
        Ok(Some(assemble(ids.into_iter(), documents.into_iter(), sort_extras(replies.into_iter(), schema), schema)))
    }
}

/// The commands for the order values and the columns, where the index has them.
fn extras(keys: &TenantKeys, schema: &IndexSchema, ids: &[Id]) -> impl Iterator<Item = redis::Cmd> + use<> {
    let scores = schema.has_order_column.then(|| with("ZMSCORE", keys.all(), ids));
    let columns = schema.has_columns.then(|| with("HMGET", keys.columns(), ids));
    scores.into_iter().chain(columns)
}

/// The order values and the columns among the replies to [`extras`].
fn sort_extras(mut replies: impl Iterator<Item = Value>, schema: &IndexSchema) -> [Value; 2] {
    let scores = if schema.has_order_column { replies.next() } else { None };
    [scores.unwrap_or_default(), replies.next().unwrap_or_default()]
}

/// Puts rows together from lists that are all in the order of the ids.
pub(super) fn assemble(
    ids: impl Iterator<Item = Id>,
    documents: impl Iterator<Item = Value>,
    [scores, columns]: [Value; 2],
    schema: &IndexSchema,
) -> Vec<StoredRow> {
    let mut scores = items(scores);
    let mut columns = items(columns);
    let row = |(id, document): (Id, Value)| {
        let score = scores.next().map_or_else(|| schema.implied_score(&id), |stored| score(stored).unwrap_or(f64::NAN));
        let columns = columns.next().and_then(bytes).unwrap_or_default();
        (id, bytes(document).map(|json| RowCopy { score, json, columns }))
    };
    ids.zip(documents).map(row).collect()
}

/// How many rows each tenant has.
pub async fn counts(redis: &Redis, tenants: impl Iterator<Item = TenantKeys>) -> Result<Vec<u64>> {
    let replies = redis.run_anywhere(tenants.map(|keys| on("HLEN", keys.rows())).collect()).await?;
    Ok(replies.into_iter().map(count).collect())
}

/// The first row, the last, and two at random.
pub async fn sample(redis: &Redis, keys: &TenantKeys) -> Result<Vec<Id>> {
    let all = keys.all();
    let commands =
        [with("ZRANGE", &all, ["0", "0"]), with("ZRANGE", &all, ["-1", "-1"]), with("ZRANDMEMBER", &all, ["2"])];
    Ok(redis.run_all(commands).await?.into_iter().flat_map(items).map(text).collect())
}
