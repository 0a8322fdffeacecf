//! What the Redis servers say about themselves. `INFO` works where `CONFIG` is blocked.

use redis::Value;

use super::connection::{Redis, parse};
use crate::config::RedisConfig;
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

    /// Only a policy that spares keys without a lifetime is safe.
    fn eviction_problem(&self, is_vouched_for: bool) -> Option<String> {
        let policies: Vec<_> = self.values("maxmemory_policy").collect();
        if let Some(policy) =
            policies.iter().find(|policy| **policy != "noeviction" && !policy.starts_with("volatile-"))
        {
            return Some(format!(
                "Redis has maxmemory-policy {policy}, which could evict parts of the index unnoticed; \
                 run CONFIG SET maxmemory-policy volatile-lru (or noeviction)"
            ));
        }
        let unknown = "Redis does not say what its maxmemory-policy is; \
            make sure that it is noeviction or volatile-*, then set redis.never_evicts = true";
        (policies.len() < self.0.len() && !is_vouched_for).then(|| unknown.into())
    }
}

pub async fn require_version(redis: &Redis) -> Result<()> {
    let is_old = |version: &&str| version.split('.').map(|part| part.parse().unwrap_or(0)).lt([6, 2]);
    match Info::read(redis, "server").await?.values("redis_version").find(is_old) {
        Some(version) => Err(Error::Setup(format!("Redis {version} is not supported; upgrade to 6.2 or later"))),
        None => Ok(()),
    }
}

pub async fn require_no_eviction(redis: &Redis, config: &RedisConfig) -> Result<()> {
    match Info::read(redis, "memory").await?.eviction_problem(config.never_evicts) {
        Some(problem) => Err(Error::Setup(problem)),
        None => Ok(()),
    }
}

/// Nothing where `CONFIG` is blocked.
pub async fn intset_limit(redis: &Redis) -> Option<u64> {
    let reply = redis.get::<(String, u64)>(redis::cmd("CONFIG").arg("GET").arg("set-max-intset-entries")).await;
    reply.ok().map(|(_, limit)| limit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_policy_that_is_known_to_be_safe_passes() {
        for (info, is_vouched_for, is_safe) in [
            ("maxmemory_policy:noeviction", false, true),
            ("maxmemory_policy:volatile-ttl", false, true),
            ("maxmemory_policy:allkeys-lfu", true, false),
            ("maxmemory_policy:eviction", false, false),
            ("used_memory:1", false, false),
            ("used_memory:1", true, true),
        ] {
            assert_eq!(Info(vec![info.into()]).eviction_problem(is_vouched_for).is_none(), is_safe, "{info}");
        }
    }
}
