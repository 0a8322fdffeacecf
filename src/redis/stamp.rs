//! The stamp: who may write a hash slot's keys, and how far they have got.

use std::fmt;

use redis::Cmd;

use super::connection::{Redis, eval, on, parse, text};
use super::keys::TenantKeys;
use crate::error::{Error, Result};

const CLAIM: &str = include_str!("lua/claim.lua");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    /// The lease's epoch: microseconds on MySQL's clock, and higher with each leader.
    pub epoch: u64,
    /// Rises with each change to the rows, and is never reused: a leader's first is at least its epoch.
    pub version: u64,
    /// False until the tenant has been whole once.
    pub complete: bool,
    /// Counts this leader's changes to cached pages alone, which leave the version as it is.
    pub page_edits: u64,
}

/// A tenant's version before and after one commit.
#[derive(Clone, Copy, Debug)]
pub struct VersionStep {
    pub before: u64,
    pub after: u64,
}

impl Stamp {
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split(' ');
        let (epoch, version) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
        Some(Self { epoch, version, complete: parts.next()? == "1", page_edits: parts.next()?.parse().ok()? })
    }

    pub fn next(self) -> Self {
        Self { version: self.epoch.max(self.version + 1), ..self }
    }

    pub async fn of(redis: &Redis, keys: &TenantKeys) -> Result<Option<Self>> {
        Ok(Self::parse(&text(redis.ignoring_wrong_types().run(&on("GET", keys.stamp())).await?)))
    }

    pub async fn read(redis: &Redis, keys: Vec<String>) -> Result<Vec<Option<Self>>> {
        let replies =
            redis.ignoring_wrong_types().run_anywhere(keys.iter().map(|key| on("GET", key)).collect()).await?;
        Ok(replies.into_iter().map(|reply| Self::parse(&text(reply))).collect())
    }
}

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {} {}", self.epoch, self.version, u8::from(self.complete), self.page_edits)
    }
}

/// A stamp that now carries our epoch.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub stamp: Stamp,
    pub existed: bool,
    pub had_wrong_types: bool,
}

/// Takes over the tenants. Those without a stamp get one that says `complete`, or not.
pub async fn claim_tenants(redis: &Redis, tenants: &[TenantKeys], epoch: u64, complete: bool) -> Result<Vec<Claim>> {
    let command = |keys: &TenantKeys| {
        let typed = [
            (keys.rows(), "hash"),
            (keys.all(), "zset"),
            (keys.columns(), "hash"),
            (keys.fields(), "set"),
            (keys.foreign_keys(), "set"),
            (keys.blocks(), "hash"),
            (keys.alive(), "string"),
        ];
        claim_command(keys.stamp(), &typed, epoch, complete)
    };
    claim(redis, tenants.iter().map(command).collect(), epoch, complete).await
}

pub(super) fn claim_command(stamp: String, typed: &[(String, &str)], epoch: u64, complete: bool) -> Cmd {
    let keys: Vec<_> = [stamp].into_iter().chain(typed.iter().map(|(key, _)| key.clone())).collect();
    let mut command = eval(CLAIM, &keys);
    command.arg(epoch).arg(u8::from(complete)).arg(typed.iter().map(|(_, kind)| *kind).collect::<Vec<_>>());
    command
}

pub(super) async fn claim(redis: &Redis, commands: Vec<Cmd>, epoch: u64, complete: bool) -> Result<Vec<Claim>> {
    let read = |reply| {
        let (old, deleted): (String, u64) = parse(reply)?;
        let old = Stamp::parse(&old);
        if old.is_some_and(|old| old.epoch > epoch) {
            return Err(Error::Interrupted("a later worker has taken over the index".into()));
        }
        let (version, complete) = old.map_or((0, complete), |old| (old.version, old.complete));
        let stamp = Stamp { epoch, version, complete, page_edits: 0 };
        Ok(Claim { stamp, existed: old.is_some(), had_wrong_types: deleted > 0 })
    };
    redis.run_anywhere(commands).await?.into_iter().map(read).collect()
}
