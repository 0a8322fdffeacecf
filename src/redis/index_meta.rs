//! The keys that describe a whole index: its state, its origin, its tenants and its worker's heartbeat.

use serde::{Deserialize, Serialize};

use super::CHUNK;
use super::commit::Commit;
use super::connection::{Redis, bytes, count, items, on, text, with};
use super::keys::IndexKeys;
use super::sets;
use super::stamp::{self, Stamp};
use crate::error::{Error, Result};
use crate::model::repair::{Cause, Scope, TableTrouble};
use crate::model::row::Tenant;
use crate::model::schemas::Schemas;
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
    pub schemas: Schemas,
    /// Whether a first build has finished.
    pub built: bool,
    /// The last marker before which Redis holds everything. Lag is measured from it, whoever leads.
    #[serde(default)]
    pub applied_marker: Option<u64>,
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
    /// The state of a tenant that has changes pending, where that is another.
    #[serde(default)]
    pub pending_state: Option<State>,
    pub leader: String,
    pub position: Option<String>,
    pub lag_seconds: f64,
    pub cached_pages: usize,
    /// Every `wait` with a ticket up to this one is over.
    pub ticket: u64,
    /// So is a `wait` for one tenant up to this one, unless that tenant has changes pending or is `under_repair`.
    #[serde(default)]
    pub tenant_ticket: u64,
    #[serde(default)]
    pub under_repair: Option<Scope>,
    pub reconcile: Option<RepairProgress>,
    pub problem: Option<String>,
    #[serde(default)]
    pub trouble: Option<TableTrouble>,
}

/// How far a reconcile has got.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
pub struct RepairProgress {
    pub cause: Cause,
    pub rows: u64,
    pub estimated_rows: u64,
}

#[derive(Clone, Debug)]
pub struct Summary {
    pub meta: Option<Meta>,
    pub leader: Option<LeaderStatus>,
    /// Why there is no leader, if a worker is trying to become it.
    pub obstacle: Option<String>,
    pub tickets: u64,
    pub stamp: Option<Stamp>,
}

impl Summary {
    pub async fn read(redis: &Redis, keys: &IndexKeys) -> Result<Self> {
        #[derive(Deserialize)]
        struct LayoutOnly {
            layout: u32,
        }
        let others = ["beat", "obstacle", "tickets", "stamp"].map(|leaf| keys.meta(leaf));
        let mut reply = items(redis.run(&with("MGET", keys.meta("meta"), others)).await?);
        let [meta, leader, obstacle, tickets, stamp] = [(); 5].map(|()| reply.next().unwrap_or_default());
        let meta = bytes(meta).unwrap_or_default();
        if serde_json::from_slice(&meta).is_ok_and(|LayoutOnly { layout }| layout > LAYOUT) {
            return Err(Error::Setup(format!("a later facetsync built the index {:?}; upgrade this one", keys.name)));
        }
        Ok(Self {
            meta: serde_json::from_slice(&meta).ok(),
            leader: bytes(leader).and_then(|json| serde_json::from_slice(&json).ok()),
            obstacle: bytes(obstacle).and_then(|text| String::from_utf8(text).ok()),
            tickets: text(tickets).parse().unwrap_or(0),
            stamp: Stamp::parse(&text(stamp)),
        })
    }

    /// That of the index as a whole.
    pub fn state(&self) -> State {
        self.state_if(self.trouble().is_some())
    }

    pub fn state_of(&self, tenant: &Tenant, is_pending: bool) -> State {
        let is_troubled = self.trouble().is_some_and(|trouble| trouble.stale.contains(tenant));
        let pending_state = self.leader.as_ref().and_then(|leader| leader.pending_state);
        pending_state.filter(|_| is_pending && !is_troubled).unwrap_or(self.state_if(is_troubled))
    }

    fn state_if(&self, is_troubled: bool) -> State {
        match self.meta.as_ref().is_some_and(|meta| meta.built) {
            true => self.leader.as_ref().filter(|_| !is_troubled).map_or(State::Stale, |leader| leader.state),
            false => State::Incomplete,
        }
    }

    pub fn trouble(&self) -> Option<&TableTrouble> {
        self.leader.as_ref()?.trouble.as_ref()
    }

    /// What keeps the index from being followed.
    pub fn problem(&self) -> Option<&String> {
        self.leader.as_ref().map_or(self.obstacle.as_ref(), |leader| leader.problem.as_ref())
    }
}

/// Says why this worker cannot lead. It is no part of the index, so it needs no fence.
pub async fn note_obstacle(redis: &Redis, keys: &IndexKeys, obstacle: &str) -> Result<()> {
    redis.run(with("SET", keys.meta("obstacle"), [obstacle, "EX"]).arg(STATUS_SECONDS)).await.map(drop)
}

pub async fn tenants(redis: &Redis, keys: &IndexKeys) -> Result<Vec<Tenant>> {
    tenants_in(redis, keys.meta("tenants")).await
}

async fn tenants_in(redis: &Redis, key: String) -> Result<Vec<Tenant>> {
    let escaped = sets::members(redis, key).await?;
    Ok(escaped.iter().map(|tenant| Tenant::from_escaped(tenant)).collect())
}

pub fn register(keys: &IndexKeys, tenants: &[Tenant]) -> redis::Cmd {
    with("SADD", keys.meta("tenants"), tenants.iter().map(Tenant::escaped))
}

pub fn unregister(keys: &IndexKeys, tenants: &[Tenant]) -> redis::Cmd {
    with("SREM", keys.meta("tenants"), tenants.iter().map(Tenant::escaped))
}

pub async fn is_registered(redis: &Redis, keys: &IndexKeys, tenant: &Tenant) -> Result<bool> {
    Ok(count(redis.run(&with("SISMEMBER", keys.meta("tenants"), [tenant.escaped()])).await?) == 1)
}

/// Tells the leader of a tenant that has rows and is not registered.
pub async fn report_stray(redis: &Redis, keys: &IndexKeys, tenant: &Tenant) -> Result<()> {
    redis.run(&with("SADD", keys.meta("strays"), [tenant.escaped()])).await.map(drop)
}

pub async fn strays(redis: &Redis, keys: &IndexKeys) -> Result<Vec<Tenant>> {
    tenants_in(redis, keys.meta("strays")).await
}

pub fn register_strays(keys: &IndexKeys, tenants: &[Tenant]) -> Vec<redis::Cmd> {
    vec![register(keys, tenants), with("SREM", keys.meta("strays"), tenants.iter().map(Tenant::escaped))]
}

/// Those of the tenants that are not registered.
pub async fn unregistered(redis: &Redis, keys: &IndexKeys, tenants: &[Tenant]) -> Result<Vec<Tenant>> {
    let question = with("SMISMEMBER", keys.meta("tenants"), tenants.iter().map(Tenant::escaped));
    let mut answers = items(redis.run(&question).await?).map(count);
    Ok(tenants.iter().filter(|_| answers.next() != Some(1)).cloned().collect())
}

pub async fn tenant_count(redis: &Redis, keys: &IndexKeys) -> Result<usize> {
    Ok(count(redis.run(&on("SCARD", keys.meta("tenants"))).await?) as usize)
}

/// A number that the leader's status reaches once it has caught up with everything committed before now.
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
        let is_complete = true;
        let stamp = stamp::claim(redis, &[keys.meta("stamp")], epoch, is_complete).await?.stamp;
        Ok(Self { redis: redis.clone(), keys: keys.clone(), stamp })
    }

    pub async fn register(&mut self, tenants: &[Tenant]) -> Result<()> {
        for tenants in tenants.chunks(CHUNK) {
            self.commit(vec![register(&self.keys, tenants)]).await?;
        }
        Ok(())
    }

    /// `state` is for those who read the public keys directly.
    pub async fn publish(&mut self, state: State, meta: &Meta, leader: &LeaderStatus) -> Result<()> {
        self.commit(vec![
            with("SET", self.keys.state(), [state.as_str()]),
            with("SET", self.keys.meta("meta"), [to_json(meta)]),
            with("SET", self.keys.meta("beat"), [to_json(leader), "EX".into(), STATUS_SECONDS.to_string()]),
        ])
        .await
    }

    /// Readers find the index incomplete from here on.
    pub async fn close(&mut self) -> Result<()> {
        self.commit(vec![with("UNLINK", self.keys.state(), [self.keys.meta("meta")])]).await
    }

    /// Call it once the index has been closed, and its tenants and their headers are gone.
    pub async fn remove(mut self) -> Result<()> {
        let others =
            ["tenants", "strays", "tickets", "obstacle", "in-use", "header-digests"].map(|leaf| self.keys.meta(leaf));
        self.commit(vec![with("UNLINK", self.keys.meta("stamp"), others)]).await
    }

    pub async fn withdraw(&mut self) -> Result<()> {
        self.commit(vec![on("UNLINK", self.keys.meta("beat"))]).await
    }

    pub async fn commit(&mut self, commands: Vec<redis::Cmd>) -> Result<()> {
        let next = self.stamp.next();
        let commit = Commit::new(self.keys.meta("stamp"), self.stamp, next, commands.into_iter().collect());
        commit.require(&self.redis).await?;
        self.stamp = next;
        Ok(())
    }
}
