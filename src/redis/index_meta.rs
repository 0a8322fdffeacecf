//! The keys that describe a whole index: its state, its origin, its tenants and its worker's heartbeat.

use serde::{Deserialize, Serialize};

use super::CHUNK;
use super::commit::Commit;
use super::connection::{Redis, bytes, count, items, on, text, with};
use super::keys::IndexKeys;
use super::sets;
use super::stamp::{self, Stamp};
use crate::error::{Error, Result};
use crate::model::row::{IndexSchema, Tenant};
use crate::model::scope::Cause;
use crate::model::to_json;
use crate::query::State;

/// The version of the key layout.
pub const LAYOUT: u32 = 1;
/// How long a sign of life holds. It is shorter than the lease, so that it ends before a standby starts.
pub const STATUS_SECONDS: u64 = 4;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Meta {
    pub layout: u32,
    pub origin: Origin,
    /// Fingerprints of the `[[index]]` section and of the table that shaped the keys.
    pub settings: String,
    pub schema: String,
    /// Of the settings that say whose each row is.
    pub ownership: String,
    #[serde(rename = "shape")]
    pub index_schema: IndexSchema,
    /// Whether a first build has finished.
    pub built: bool,
}

/// Which MySQL the index comes from, and how far that had got.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub source: String,
    pub marker: u64,
}

/// The leader's report. It expires, so its absence means that there is no leader.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LeaderStatus {
    pub state: State,
    pub leader: String,
    pub position: Option<String>,
    pub lag_seconds: f64,
    pub cached_pages: usize,
    /// Every `wait` with a ticket up to this one is over.
    pub ticket: u64,
    pub reconcile: Option<RepairProgress>,
    pub problem: Option<String>,
}

/// How far a reconcile has got.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RepairProgress {
    pub cause: Cause,
    pub rows: u64,
    pub estimated_rows: u64,
}

#[derive(Clone, Debug)]
pub struct Summary {
    pub meta: Option<Meta>,
    pub beat: Option<LeaderStatus>,
    pub tickets: u64,
    pub stamp: Option<Stamp>,
}

impl Summary {
    pub async fn read(redis: &Redis, keys: &IndexKeys) -> Result<Self> {
        #[derive(Deserialize)]
        struct LayoutOnly {
            layout: u32,
        }
        let others = ["beat", "tickets", "stamp"].map(|leaf| keys.meta(leaf));
        let mut reply = items(redis.run(&with("MGET", keys.meta("meta"), others)).await?);
        let [meta, beat, tickets, stamp] = [(); 4].map(|()| reply.next().unwrap_or_default());
        let meta = bytes(meta).unwrap_or_default();
        if serde_json::from_slice(&meta).is_ok_and(|LayoutOnly { layout }| layout > LAYOUT) {
            return Err(Error::Setup(format!("a later facetsync built the index {:?}; upgrade this one", keys.name)));
        }
        Ok(Self {
            meta: serde_json::from_slice(&meta).ok(),
            beat: bytes(beat).and_then(|json| serde_json::from_slice(&json).ok()),
            tickets: text(tickets).parse().unwrap_or(0),
            stamp: Stamp::parse(&text(stamp)),
        })
    }

    pub fn state(&self) -> State {
        match self.meta.as_ref().is_some_and(|meta| meta.built) {
            true => self.beat.as_ref().map_or(State::Stale, |beat| beat.state),
            false => State::Incomplete,
        }
    }
}

pub async fn tenants(redis: &Redis, keys: &IndexKeys) -> Result<Vec<Tenant>> {
    let escaped = sets::members(&redis.ignoring_wrong_types(), keys.meta("tenants")).await?;
    Ok(escaped.iter().map(|tenant| Tenant::from_escaped(tenant)).collect())
}

pub async fn is_registered(redis: &Redis, keys: &IndexKeys, tenant: &Tenant) -> Result<bool> {
    Ok(count(redis.run(&with("SISMEMBER", keys.meta("tenants"), [tenant.escaped()])).await?) == 1)
}

/// A number that the leader's beat reaches once it has caught up with everything committed before now.
pub async fn take_ticket(redis: &Redis, keys: &IndexKeys) -> Result<u64> {
    redis.get(&on("INCR", keys.meta("tickets"))).await
}

/// The leader's hold on these keys. Each write moves the stamp, so a Redis that went back in time is noticed.
pub struct IndexMeta {
    redis: Redis,
    keys: IndexKeys,
    stamp: Stamp,
}

impl IndexMeta {
    pub async fn claim(redis: &Redis, keys: &IndexKeys, epoch: u64) -> Result<Self> {
        let typed = [(keys.meta("tenants"), "set"), (keys.meta("tickets"), "string")];
        let command = stamp::claim_command(keys.meta("stamp"), &typed, epoch, true);
        let stamp = stamp::claim(redis, vec![command], epoch, true).await?[0].stamp;
        Ok(Self { redis: redis.clone(), keys: keys.clone(), stamp })
    }

    pub async fn register(&mut self, tenants: &[Tenant]) -> Result<()> {
        for tenants in tenants.chunks(CHUNK) {
            self.commit(vec![with("SADD", self.keys.meta("tenants"), tenants.iter().map(Tenant::escaped))]).await?;
        }
        Ok(())
    }

    /// `state` is for those who read the public keys directly.
    pub async fn publish(&mut self, state: State, meta: &Meta, beat: &LeaderStatus) -> Result<()> {
        self.commit(vec![
            with("SET", self.keys.state(), [state.as_str()]),
            with("SET", self.keys.meta("meta"), [to_json(meta)]),
            with("SET", self.keys.meta("beat"), [to_json(beat), "EX".into(), STATUS_SECONDS.to_string()]),
        ])
        .await
    }

    pub async fn withdraw(&mut self) -> Result<()> {
        self.commit(vec![on("UNLINK", self.keys.meta("beat"))]).await
    }

    async fn commit(&mut self, commands: Vec<redis::Cmd>) -> Result<()> {
        let next = self.stamp.next();
        let commit = Commit::new(self.keys.meta("stamp"), self.stamp, next, commands.into_iter().collect());
        commit.require(&self.redis).await?;
        self.stamp = next;
        Ok(())
    }
}
