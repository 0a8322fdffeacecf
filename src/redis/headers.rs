//! The order of each upload's headers. They lie among the index's own keys, since a tenant may have them before any row.

use redis::Cmd;

use super::connection::{Redis, bytes, items, on, text, with};
use super::keys::IndexKeys;
use super::sets::Cursor;
use crate::error::Result;
use crate::model::row::Tenant;
use crate::model::upload::SheetHeaders;
use crate::model::{HashMap, Text, to_json};

/// The entry for all of a tenant's uploads together.
const ALL_UPLOADS: &str = "";

/// The headers of these uploads, or without any those of all the tenant's.
pub async fn read(redis: &Redis, keys: &IndexKeys, tenant: &Tenant, uploads: &[Text]) -> Result<Vec<Text>> {
    let names = uploads.iter().map(Text::as_str).chain(uploads.is_empty().then_some(ALL_UPLOADS));
    let entries = items(redis.ignoring_wrong_types().run(&with("HMGET", keys.headers(tenant), names)).await?);
    let sheets = entries.filter_map(bytes).filter_map(|json| serde_json::from_slice(&json).ok());
    Ok(SheetHeaders::merged(sheets.collect()).headers)
}

/// For each tenant that has headers, the digest of the rows in MySQL that they were made from.
pub async fn digests(redis: &Redis, keys: &IndexKeys) -> Result<HashMap<Tenant, String>> {
    let mut cursor = Cursor::of_hash(keys.header_digests());
    let mut digests = HashMap::default();
    while let Some(mut entries) = cursor.next(redis).await? {
        while let Some((tenant, digest)) = entries.next().zip(entries.next()) {
            digests.insert(Tenant::from_escaped(&text(tenant)), text(digest).into());
        }
    }
    Ok(digests)
}

pub fn forget_digests(keys: &IndexKeys) -> Cmd {
    on("UNLINK", keys.header_digests())
}

pub fn replace(keys: &IndexKeys, tenant: &Tenant, digest: &str, mut sheets: Vec<SheetHeaders>) -> Vec<Cmd> {
    sheets.push(SheetHeaders::merged(sheets.clone()));
    let entries = sheets.iter().flat_map(|sheet| [sheet.upload.to_string(), to_json(sheet)]);
    vec![
        on("UNLINK", keys.headers(tenant)),
        with("HSET", keys.headers(tenant), entries),
        with("HSET", keys.header_digests(), [&tenant.escaped(), digest]),
    ]
}

pub fn remove(keys: &IndexKeys, tenant: &Tenant) -> Vec<Cmd> {
    vec![on("UNLINK", keys.headers(tenant)), with("HDEL", keys.header_digests(), [tenant.escaped()])]
}
