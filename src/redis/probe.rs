//! Tries on scratch keys what a worker and a reader do, to find a server or a user that cannot serve them.

use std::sync::Arc;

use super::change_log;
use super::commit::{Commands, Commit};
use super::connection::{Redis, with};
use super::keys::{IndexKeys, TenantKeys};
use super::stamp::{Stamp, VersionStep, claim_tenants};
use super::{pages, rows};
use crate::error::{Error, Result};
use crate::model::diff::{Delta, Diff};
use crate::model::row::{Row, RowCopy, Tenant};
use crate::model::schema::IndexSchema;
use crate::page_cache::block::Block;
use crate::query::{Query, State};

/// No index can have a `%` in its name.
const SCRATCH_INDEX: &str = "%doctor";
const TERM: (&str, &str) = ("field", "value");
const PAGE_QUERY: &str = "{}";
const PAGE_SECONDS: u32 = 5;

pub async fn probe(redis: &Redis, prefix: &str) -> Result<()> {
    let keys = IndexKeys::new(prefix, SCRATCH_INDEX).tenant(&Tenant::named(&fastrand::u64(..).to_string()));
    let outcome = write_and_read(redis, &keys).await;
    let lists = [keys.all(), keys.fields(), keys.options(TERM.0), keys.search(TERM), keys.changes(), keys.blocks()];
    let cleanup = redis.run(&with("UNLINK", keys.stamp(), lists.into_iter().chain([keys.rows()]))).await;
    outcome.and(cleanup.map(drop))
}

async fn write_and_read(redis: &Redis, keys: &TenantKeys) -> Result<()> {
    let schema = IndexSchema::default();
    let json = serde_json::json!({TERM.0: TERM.1}).to_string().into_bytes();
    let row = Arc::new(Row::from_copy("1".into(), RowCopy { score: 0.0, json, columns: Vec::new() }, &schema.fields));
    let is_complete = true;
    let claimed = claim_tenants(redis, vec![keys.clone()], 1, is_complete).await?[0].stamp;
    change_log::open(redis, keys).await?;

    let insert = Delta { id: row.id.clone(), old: None, new: Some(row.clone()) };
    let stamp = commit(redis, keys, claimed, insert, cache_a_page(keys)?).await?;
    let has_copy = rows::copies(redis, keys, &schema, std::slice::from_ref(&row.id)).await?[0].is_some();
    let is_logged = change_log::read(redis, keys, &schema, claimed.version).await?.is_some();
    let (_, has_page) = pages::look(redis, keys, PAGE_QUERY, 0, 1).await?;

    let delete = Delta { id: row.id.clone(), old: Some(row), new: None };
    commit(redis, keys, stamp, delete, Commands::default()).await?;
    if has_copy && is_logged && has_page {
        return Ok(());
    }
    Err(Error::Setup("Redis does not show a write at once; redis.url must not send reads to a replica".into()))
}

fn cache_a_page(keys: &TenantKeys) -> Result<Commands> {
    let listing = Query::from_slice(PAGE_QUERY.as_bytes())?.listing;
    let block = Block { listing, total: 0, members: Default::default(), capacity: 1 };
    let mut commands = Commands::default();
    commands.put_block(keys, &pages::name_of(PAGE_QUERY), &block, PAGE_SECONDS);
    commands.keep_alive(keys, State::Live, PAGE_SECONDS);
    Ok(commands)
}

async fn commit(redis: &Redis, keys: &TenantKeys, stamp: Stamp, delta: Delta, mut commands: Commands) -> Result<Stamp> {
    let next = stamp.next();
    let is_repair = false;
    commands.write_rows(keys, &Diff::new(std::slice::from_ref(&delta), is_repair));
    commands.log_change(keys, VersionStep { before: stamp.version, after: next.version }, [&delta.id]);
    Commit::new(keys.stamp(), stamp, next, commands).require(redis).await?;
    Ok(next)
}
