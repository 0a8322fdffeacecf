//! Cached pages in Redis: reading one through the page script, and the commands that maintain them.

use std::sync::LazyLock;
use std::time::Duration;

use redis::Value;

use super::commit::Commands;
use super::connection::{Redis, Script, bytes, count, items, on, sha1, text, with};
use super::index_meta::STATUS_SECONDS;
use super::keys::{TenantKeys, requests_channel};
use super::rows::contents_of;
use super::stamp::Stamp;
use crate::error::Result;
use crate::model::Text;
use crate::model::row::{Content, Id, Tenant};
use crate::page_cache::block::{Block, Edit};
use crate::query::order::Member;
use crate::query::{Query, State};

static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("../../clients/page.lua")));
/// What the page script puts before a request that nobody waits for.
const UNAWAITED: &str = "later:";
const HURRY: &str = "hurry";

/// The name under which the page script looks a query's text up.
pub fn name_of(text: &str) -> Text {
    sha1(text)
}

pub struct CachedPage {
    pub state: State,
    pub total: u64,
    /// Without content if only the ids were asked for.
    pub rows: Vec<(Id, Option<Content>)>,
    pub last: Vec<u8>,
}

/// One round trip: the tenant's stamp, and the page if it is cached. If it is not, the leader is asked to cache it.
/// `canonical` is that of the query's listing.
pub async fn read(
    redis: &Redis,
    keys: &TenantKeys,
    query: &Query,
    canonical: &str,
) -> Result<(Option<Stamp>, Option<CachedPage>)> {
    let arguments = (canonical, start_at(query.offset), query.page_size, query.ids_only, &query.listing.source);
    Ok(parse_reply(redis.call(&SCRIPT, &[keys.stamp()], arguments).await?))
}

/// The tenant's stamp, and whether a page is cached under this text. It asks for nothing.
pub async fn look(
    redis: &Redis,
    keys: &TenantKeys,
    text: &str,
    offset: u64,
    page_size: usize,
) -> Result<(Option<Stamp>, bool)> {
    let ids_only = true;
    let (stamp, page) =
        parse_reply(redis.call(&SCRIPT, &[keys.stamp()], (text, start_at(offset), page_size, ids_only, "")).await?);
    Ok((stamp, page.is_some()))
}

/// What the page script takes in place of a page's number.
fn start_at(offset: u64) -> String {
    format!("offset:{offset}")
}

fn parse_reply(reply: Value) -> (Option<Stamp>, Option<CachedPage>) {
    let mut reply = items(reply);
    let [status, state, total, ids, documents, stamp, last, columns] =
        [(); 8].map(|()| reply.next().unwrap_or_default());
    let contents = contents_of(documents, columns).chain(std::iter::repeat(None));
    let page = (text(status) == "hit").then(|| CachedPage {
        state: State::parse(&text(state)),
        total: count(total),
        rows: items(ids).map(text).zip(contents).collect(),
        last: bytes(last).unwrap_or_default(),
    });
    (Stamp::parse(&text(stamp)), page)
}

/// What readers tell the leader.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Request {
    /// Somebody is waiting for it to catch up.
    Hurry,
    Page(PageRequest),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PageRequest {
    pub index: String,
    pub tenant: Tenant,
    pub offset: u64,
    pub page_size: usize,
    pub query: String,
    /// A client of the page script has no answer until the page is built. A process of ours has evaluated its own.
    pub is_awaited: bool,
}

impl Request {
    /// Reads what the page script publishes, or [`hurry`] does.
    pub fn parse(message: &str) -> Option<Self> {
        if message == HURRY {
            return Some(Self::Hurry);
        }
        let unawaited = message.strip_prefix(UNAWAITED);
        let (head, query) = unawaited.unwrap_or(message).split_once('}')?;
        let mut parts = head.splitn(4, ':');
        Some(Self::Page(PageRequest {
            offset: parts.next()?.parse().ok()?,
            page_size: parts.next()?.parse().ok()?,
            index: parts.next()?.into(),
            tenant: Some(Tenant::from_escaped(parts.next()?)).filter(|tenant| *tenant != Tenant::SkippedRows)?,
            query: query.into(),
            is_awaited: unawaited.is_none(),
        }))
    }
}

/// Tells the leader that somebody is waiting.
pub async fn hurry(redis: &Redis, prefix: &str) {
    publish(redis, prefix, vec![HURRY.into()]).await;
}

/// Asks the leader for pages as the page script would, but without waiting for them.
pub async fn request(redis: &Redis, prefix: &str, requests: &[PageRequest]) {
    let message = |PageRequest { index, tenant, offset, page_size, query, .. }: &PageRequest| {
        format!("{UNAWAITED}{offset}:{page_size}:{index}:{}}}{query}", tenant.escaped())
    };
    publish(redis, prefix, requests.iter().map(message).collect()).await;
}

/// These messages only speed things up, so a refusal is no error.
async fn publish(redis: &Redis, prefix: &str, messages: Vec<String>) {
    let commands = messages.iter().map(|message| with("PUBLISH", requests_channel(prefix), [message]));
    if let Err(error) = redis.run_anywhere(commands.collect()).await {
        tracing::debug!(%error, "cannot reach the leader");
    }
}

/// Answers a request that gets no block: `status` and `detail` as the page script returns them.
pub async fn leave_reply(redis: &Redis, keys: &TenantKeys, name: &str, status: &str, detail: &str) -> Result<()> {
    // An error may end at any moment, and need only outlast a client's pause between two calls.
    let millis = if status == "no_rows" { 2000 } else { 150 };
    redis.run(with("SET", keys.reply(name), [format!("{status} {detail}")]).arg("PX").arg(millis)).await.map(drop)
}

/// How long each block has left; nothing for one that has expired.
pub async fn lifetimes(redis: &Redis, blocks: &[(TenantKeys, Text)]) -> Result<Vec<Option<Duration>>> {
    let replies = redis.run_anywhere(blocks.iter().map(|(keys, name)| on("PTTL", keys.used(name))).collect()).await?;
    let left = |reply: Value| Some(count(reply)).filter(|&millis| millis > 0).map(Duration::from_millis);
    Ok(replies.into_iter().map(left).collect())
}

impl Commands {
    pub fn put_block(&mut self, keys: &TenantKeys, name: &str, block: &Block, ttl_seconds: u32) {
        self.push(on("UNLINK", keys.page(name)));
        self.add_members(keys, name, block.members.iter());
        self.push(on("EXPIRE", keys.page(name)).arg(ttl_seconds).take());
        self.push(with("SET", keys.used(name), ["", "EX"]).arg(ttl_seconds).take());
        self.push(with("HSET", keys.blocks(), [name, &header(block)]));
    }

    /// Lets another spelling of a query find its block.
    pub fn put_alias(&mut self, keys: &TenantKeys, alias: &str, name: &str, replaced: Option<&str>) {
        self.push_each("HDEL", keys.blocks(), replaced);
        self.push(with("HSET", keys.blocks(), [alias, name]));
    }

    pub fn edit_blocks(&mut self, keys: &TenantKeys, edits: &[(&str, &Block, &Edit)], ttl_seconds: u32) {
        for &(name, block, edit) in edits {
            self.push_each("ZREM", keys.page(name), &edit.removed);
            self.add_members(keys, name, edit.added.iter());
            if edit.trimmed {
                self.push(on("ZREMRANGEBYRANK", keys.page(name)).arg(block.members.len()).arg(-1).take());
            } else if !edit.added.is_empty() && edit.added.len() == block.members.len() {
                // The ZSET was empty, so it is a new key.
                self.push(on("EXPIRE", keys.page(name)).arg(ttl_seconds).take());
            }
        }
        self.push_each("HSET", keys.blocks(), edits.iter().flat_map(|&(name, block, _)| [name.into(), header(block)]));
    }

    pub fn drop_block(&mut self, keys: &TenantKeys, name: &str, aliases: &[Text]) {
        self.push(with("UNLINK", keys.page(name), [keys.used(name)]));
        self.push(with("HDEL", keys.blocks(), aliases.iter().map(Text::as_str).chain([name])));
    }

    /// None of the tenant's blocks is found after this. Their ZSETs expire.
    pub fn forget_blocks(&mut self, keys: &TenantKeys) {
        self.push(on("UNLINK", keys.blocks()));
    }

    /// For blocks that no leader will drop.
    pub fn expire_blocks(&mut self, keys: &TenantKeys, ttl_seconds: u32) {
        self.push(on("EXPIRE", keys.blocks()).arg(ttl_seconds).take());
    }

    /// The tenant's blocks are served for as long as this is repeated.
    pub fn keep_alive(&mut self, keys: &TenantKeys, state: State, ttl_seconds: u32) {
        let value = format!("{} {ttl_seconds}", state.as_str());
        self.push(with("SET", keys.alive(), [value]).arg("EX").arg(STATUS_SECONDS).take());
    }

    fn add_members<'a>(&mut self, keys: &TenantKeys, name: &str, members: impl Iterator<Item = &'a Member>) {
        self.push_each("ZADD", keys.page(name), members.flat_map(|member| [b"0".as_slice(), member]));
    }
}

fn header(block: &Block) -> String {
    format!("{} {}", block.total, block.members.len())
}
