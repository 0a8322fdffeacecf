//! What the Redis servers say about themselves. `INFO` works where `CONFIG` is blocked.

use redis::Value;

use super::connection::{Redis, parse};
use crate::error::{Error, Result};

/// One section of `INFO`, from each primary.
pub struct Info(Vec<String>);

impl Info {
    pub async fn read(redis: &Redis, section: &str) -> Result<Self> {
        let replies = match redis.run(redis::cmd("INFO").arg(section)).await? {
            Value::Map(by_node) => by_node.into_iter().map(|(_, reply)| reply).collect(),
            reply => vec![reply],
        };
        replies.into_iter().map(parse).collect::<Result<_>>().map(Self)
    }

    pub fn values<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter_map(move |node| node.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')))
    }

    pub fn numbers<'a>(&'a self, name: &'a str) -> impl Iterator<Item = u64> {
        self.values(name).filter_map(|value| value.parse().ok())
    }

    pub fn lowest(&self, name: &str) -> Option<u64> {
        self.numbers(name).min()
    }
}

pub async fn require_version(redis: &Redis) -> Result<()> {
    let is_old = |version: &&str| version.split('.').map(|part| part.parse().unwrap_or(0)).lt([6, 2]);
    match Info::read(redis, "server").await?.values("redis_version").find(is_old) {
        Some(version) => Err(Error::Setup(format!("Redis {version} is not supported; upgrade to 6.2 or later"))),
        None => Ok(()),
    }
}

pub async fn require_no_eviction(redis: &Redis) -> Result<()> {
    match Info::read(redis, "memory").await?.values("maxmemory_policy").find(|policy| policy.starts_with("allkeys")) {
        Some(policy) => Err(Error::Setup(format!(
            "Redis has maxmemory-policy {policy}, which could evict parts of the index unnoticed; \
             run CONFIG SET maxmemory-policy volatile-lru (or noeviction)"
        ))),
        None => Ok(()),
    }
}

/// Nothing where `CONFIG` is blocked.
pub async fn intset_limit(redis: &Redis) -> Option<u64> {
    let reply = redis.get::<(String, u64)>(redis::cmd("CONFIG").arg("GET").arg("set-max-intset-entries")).await;
    reply.ok().map(|(_, limit)| limit)
}
