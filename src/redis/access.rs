//! A reader's way to Redis: a connection that is replaced when it breaks, and each index's condition.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::config::Config;
use crate::error::{Error, Result};
use crate::model::column_type::uuid_digits;
use crate::model::row::{Tenant, TenantRef};
use crate::model::schema::IndexSchema;
use crate::model::schemas::Schemas;
use crate::query::State;
use crate::redis::connect::Connector;
use crate::redis::connection::Redis;
use crate::redis::error::RedisError;
use crate::redis::index_meta::Summary;
use crate::redis::keys::{IndexKeys, TenantKeys};
use crate::redis::stamp::Stamp;

const CONDITION_LIFE: Duration = Duration::from_millis(200);

pub struct Access {
    pub config: Config,
    pub connector: Connector,
    pub keys: Vec<IndexKeys>,
    /// With the number of connections made so far.
    redis: Mutex<(u64, Redis)>,
    reconnecting: tokio::sync::Mutex<()>,
    live: Mutex<Vec<Option<Live>>>,
    schemas: Mutex<Vec<Option<SeenSchema>>>,
}

/// With when it was read.
type SeenSchema = (Instant, Arc<IndexSchema>);

/// An index was seen to be live.
#[derive(Clone)]
struct Live {
    at: Instant,
    epoch: u64,
    schemas: Arc<Schemas>,
}

impl Access {
    pub async fn connect(config: &Config) -> Result<Self> {
        let connector = Connector::new(&config.redis)?;
        Ok(Self {
            redis: Mutex::new((0, connector.connect().await?)),
            keys: config.indexes.iter().map(|index| IndexKeys::new(&config.redis.prefix, &index.name)).collect(),
            live: Mutex::new(vec![None; config.indexes.len()]),
            schemas: Mutex::new(vec![None; config.indexes.len()]),
            reconnecting: tokio::sync::Mutex::default(),
            config: config.clone(),
            connector,
        })
    }

    pub fn redis(&self) -> Redis {
        self.redis.lock().1.clone()
    }

    pub fn tenant_keys(&self, tenant: &TenantRef) -> TenantKeys {
        self.keys[tenant.index].tenant(&tenant.tenant)
    }

    /// A connection of the caller's own, for the index's upkeep: a key of the wrong type reads as missing on it.
    pub async fn another(&self) -> Result<Redis> {
        Ok(self.connector.reconnect(Some(&self.redis())).await?.ignoring_wrong_types())
    }

    /// Runs `read`, and once more on a new connection if the old one turns out to be useless.
    pub async fn retrying<T, F: Future<Output = Result<T>>>(&self, read: impl Fn(Redis) -> F) -> Result<T> {
        let (generation, redis) = self.redis.lock().clone();
        match read(redis).await {
            Err(Error::Redis(RedisError(error)))
                if error.is_io_error() || error.is_unrecoverable_error() || error.code() == Some("READONLY") =>
            {
                let turn = self.reconnecting.lock().await;
                if self.redis.lock().0 == generation {
                    let redis = self.connector.reconnect(Some(&self.redis())).await?;
                    // It may have come back with an old dump.
                    self.live.lock().fill(None);
                    *self.redis.lock() = (generation + 1, redis);
                }
                drop(turn);
                read(self.redis()).await
            }
            outcome => outcome,
        }
    }

    pub async fn summary(&self, index: usize) -> Result<Summary> {
        self.retrying(|redis| async move { Summary::read(&redis, &self.keys[index]).await }).await
    }

    /// The tenant that a user means. How a UUID is spelled depends on the type of the tenant column.
    pub async fn tenant_named(&self, index: usize, name: &str) -> Result<Tenant> {
        if uuid_digits(name).is_none() {
            return Ok(Tenant::named(name));
        }
        let known = self.schemas.lock()[index].clone().filter(|(at, _)| at.elapsed() < CONDITION_LIFE);
        if let Some((_, schema)) = known {
            return Ok(schema.tenant_named(name));
        }
        let Some(meta) = self.summary(index).await?.meta else { return Ok(Tenant::named(name)) };
        let tenant = meta.schemas.usual.tenant_named(name);
        self.schemas.lock()[index] = Some((Instant::now(), meta.schemas.usual));
        Ok(tenant)
    }

    /// The state and the schema of a tenant that has this stamp, if its index can be queried.
    ///
    /// Good news is believed for a moment, unless a later leader has touched the tenant or it has changes pending.
    pub async fn condition(
        &self,
        redis: &Redis,
        tenant: &TenantRef,
        stamp: Option<Stamp>,
    ) -> Result<(State, Arc<IndexSchema>)> {
        let index = tenant.index;
        let is_covered = |live: &Live| stamp.is_some_and(|stamp| stamp.epoch <= live.epoch && !stamp.is_pending);
        let is_fresh = |live: &Live| is_covered(live) && live.at.elapsed() < CONDITION_LIFE;
        if let Some(live) = self.live.lock()[index].clone().filter(is_fresh) {
            return Ok((State::Live, live.schemas.of(&tenant.tenant).clone()));
        }
        let summary = Summary::read(redis, &self.keys[index]).await?;
        let state = summary.state_of(&tenant.tenant, stamp.is_some_and(|stamp| stamp.is_pending));
        let is_all_live = summary.state() == State::Live;
        let schemas = Arc::new(summary.meta.filter(|meta| meta.built).ok_or(Error::Incomplete)?.schemas);
        let schema = schemas.of(&tenant.tenant).clone();
        let live = summary.stamp.map(|stamp| Live { at: Instant::now(), epoch: stamp.epoch, schemas });
        self.live.lock()[index] = live.filter(|_| is_all_live && state == State::Live);
        Ok((state, schema))
    }
}
