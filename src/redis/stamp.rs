//! The stamp: who may write a hash slot's keys, and how far they have got.

use std::fmt;
use std::sync::LazyLock;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::connection::{OVERLAP, Redis, Script, on, text};
use super::keys::TenantKeys;
use crate::error::{Error, Result};

static CLAIM: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("lua/claim.lua")));
const PENDING: &str = "pending";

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
    /// The leader has more changes of the tenant than one turn could apply.
    pub is_pending: bool,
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
        Some(Self {
            epoch: parts.next()?.parse().ok()?,
            version: parts.next()?.parse().ok()?,
            complete: parts.next()? == "1",
            page_edits: parts.next()?.parse().ok()?,
            is_pending: parts.next() == Some(PENDING),
        })
    }

    pub fn next(self) -> Self {
        Self { version: self.epoch.max(self.version + 1), ..self }
    }

    pub async fn of(redis: &Redis, keys: &TenantKeys) -> Result<Option<Self>> {
        Ok(Self::parse(&text(redis.run(&on("GET", keys.stamp())).await?)))
    }

    pub async fn read(redis: &Redis, keys: Vec<String>) -> Result<Vec<Option<Self>>> {
        let replies = redis.run_anywhere(keys.iter().map(|key| on("GET", key)).collect()).await?;
        Ok(replies.into_iter().map(|reply| Self::parse(&text(reply))).collect())
    }
}

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {} {}", self.epoch, self.version, u8::from(self.complete), self.page_edits)?;
        if self.is_pending { write!(f, " {PENDING}") } else { Ok(()) }
    }
}

/// A stamp that now carries our epoch.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub stamp: Stamp,
    pub existed: bool,
}

/// Takes over the tenants. Those without a stamp get one that says `complete`, or not.
pub async fn claim_tenants(redis: &Redis, tenants: Vec<TenantKeys>, epoch: u64, complete: bool) -> Result<Vec<Claim>> {
    let claim = |keys: TenantKeys| async move { claim(redis, &[keys.stamp(), keys.blocks()], epoch, complete).await };
    stream::iter(tenants).map(claim).buffered(OVERLAP).try_collect().await
}

pub(super) async fn claim(redis: &Redis, keys: &[String], epoch: u64, complete: bool) -> Result<Claim> {
    let old = Stamp::parse(&text(redis.call(&CLAIM, keys, (epoch, complete)).await?));
    if old.is_some_and(|old| old.epoch > epoch) {
        return Err(Error::Interrupted("a later worker has taken over the index".into()));
    }
    let version = old.map_or(0, |old| old.version);
    let complete = old.map_or(complete, |old| old.complete);
    let is_pending = old.is_some_and(|old| old.is_pending);
    Ok(Claim { stamp: Stamp { epoch, version, complete, page_edits: 0, is_pending }, existed: old.is_some() })
}
