//! Finds the server: by its URL, through Sentinel, or as one node of a Cluster.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use indexmap::IndexSet;
use redis::aio::{MultiplexedConnection, PubSub};
use redis::cluster::{ClusterClientBuilder, NodeAddress};
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, ConnectionInfo, IntoConnectionInfo, ProtocolVersion,
    TlsCertificates, Value,
};

use super::connection::{Connection, Redis, count, items, text};
use super::server::Info;
use crate::config::{RedisConfig, Secret, read_password};
use crate::error::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(10);
/// Redis's specification for Sentinel clients asks for a few hundred milliseconds.
const SENTINEL_TIMEOUT: Duration = Duration::from_millis(800);

#[derive(Clone)]
pub struct Connector {
    server: ConnectionInfo,
    certificates: TlsCertificates,
    sentinels: Vec<ConnectionInfo>,
    /// The place of the sentinel that answered last, which is asked first.
    first_sentinel: Arc<AtomicUsize>,
    master: String,
    /// Whether some of a Cluster's nodes are reached under the URL's host, and not under the address that they announce.
    has_renamed_nodes: Arc<AtomicBool>,
}

impl Connector {
    pub fn new(config: &RedisConfig) -> Result<Self> {
        let missing = || Error::Setup("no Redis is configured; set redis.url in facetsync.toml, or REDIS_URL".into());
        let mut server = parse_url(config.url.as_ref().ok_or_else(missing)?, "redis.url")?;
        if let Some(file) = &config.password_file {
            let settings = server.redis_settings().clone().set_password(read_password(file)?);
            server = server.set_redis_settings(settings);
        }
        if config.ca_file.is_some() && !matches!(server.addr(), ConnectionAddr::TcpTls { .. }) {
            return Err(Error::Setup("redis.ca_file is set, so redis.url must start with rediss://".into()));
        }
        let read = |file| std::fs::read(file).map_err(Error::io("cannot read redis.ca_file"));
        Ok(Self {
            server,
            certificates: TlsCertificates {
                client_tls: None,
                root_cert: config.ca_file.as_ref().map(read).transpose()?,
            },
            sentinels: config.sentinels.iter().map(|url| parse_url(url, "redis.sentinels")).collect::<Result<_>>()?,
            first_sentinel: Arc::default(),
            has_renamed_nodes: Arc::default(),
            master: config.master.clone().unwrap_or_default(),
        })
    }

    pub async fn connect(&self) -> Result<Redis> {
        let server = self.primary().await?;
        let single = Redis::new(Connection::Single(self.open(&server).await?), server.addr().to_string());
        if !self.sentinels.is_empty()
            && Info::read(&single, "replication").await?.values("role").any(|role| role != "master")
        {
            // That sentinel is out of date.
            self.first_sentinel.fetch_add(1, Relaxed);
            return Err(Error::Interrupted(format!("Sentinel names {}, which is not the primary", single.address)));
        }
        if Info::read(&single, "cluster").await?.lowest("cluster_enabled") != Some(1) {
            return Ok(single);
        }
        self.join_cluster(single).await
    }

    /// Like `connect`, but a Cluster is kept: it finds its nodes again by itself, even if the one in the URL is gone.
    pub async fn reconnect(&self, previous: Option<&Redis>) -> Result<Redis> {
        match previous {
            // It cannot learn the names of new nodes.
            Some(_) if self.has_renamed_nodes.load(Relaxed) => self.connect().await,
            Some(cluster) if cluster.is_cluster() => Ok(cluster.clone()),
            _ => self.connect().await,
        }
    }

    /// Whether Sentinel names another primary than the one that `redis` is connected to.
    pub async fn has_moved(&self, redis: &Redis) -> bool {
        self.primary().await.is_ok_and(|primary| primary.addr().to_string() != redis.address)
    }

    /// A Cluster passes each message to all its nodes, so any will do.
    pub async fn subscribe(&self, redis: &Redis, channel: &str) -> Result<PubSub> {
        let shards = if redis.is_cluster() { cluster_shards(redis).await? } else { Vec::new() };
        let server = match fastrand::choice(primaries(&shards)) {
            Some(node) => self.at(self.renamed(&shards).await?.get(node).unwrap_or(node)),
            None => self.primary().await?,
        };
        let subscribing = async {
            let mut subscription = self.client(&server)?.get_async_pubsub().await?;
            subscription.subscribe(channel).await?;
            Ok(subscription)
        };
        let late = |_| Error::Timeout("Redis did not confirm a subscription".into());
        tokio::time::timeout(RESPONSE_TIMEOUT, subscribing).await.map_err(late)?
    }

    async fn primary(&self) -> Result<ConnectionInfo> {
        let mut failure = None;
        let first = self.first_sentinel.load(Relaxed);
        for place in (0..self.sentinels.len()).map(|nth| (first + nth) % self.sentinels.len()) {
            match tokio::time::timeout(SENTINEL_TIMEOUT, self.ask(&self.sentinels[place])).await {
                Ok(Ok(primary)) => {
                    self.first_sentinel.store(place, Relaxed);
                    return Ok(primary);
                }
                Ok(Err(error)) => failure = Some(error),
                Err(_) => failure = Some(Error::Timeout("no sentinel answers; check redis.sentinels".into())),
            }
        }
        failure.map_or_else(|| Ok(self.server.clone()), Err)
    }

    async fn ask(&self, sentinel: &ConnectionInfo) -> Result<ConnectionInfo> {
        let mut question = redis::cmd("SENTINEL");
        question.arg("GET-MASTER-ADDR-BY-NAME").arg(&self.master);
        let answer: Option<(String, u16)> = question.query_async(&mut self.open(sentinel).await?).await?;
        let unknown =
            || Error::Setup(format!("no sentinel knows a master named {:?}; check redis.master", self.master));
        answer.map(|(host, port)| self.at(&NodeAddress::new(host, port))).ok_or_else(unknown)
    }

    /// Some services announce addresses that their certificate lacks. A node at an address of the URL's own host is
    /// reached, and so verified, under that host's name.
    async fn renamed(&self, shards: &[Shard]) -> Result<HashMap<NodeAddress, NodeAddress>> {
        let ConnectionAddr::TcpTls { host, port, .. } = self.server.addr() else { return Ok(HashMap::new()) };
        let own =
            tokio::net::lookup_host((host.as_str(), *port)).await.map_err(Error::io("cannot look up redis.url"))?;
        let own: Vec<_> = own.map(|address| address.ip().to_string()).filter(|address| address != host).collect();
        let nodes = shards.iter().flatten().filter(|node| own.iter().any(|address| address == node.host()));
        Ok(nodes.map(|node| (node.clone(), NodeAddress::new(host.as_str(), node.port()))).collect())
    }

    async fn join_cluster(&self, first_node: Redis) -> Result<Redis> {
        let shards = cluster_shards(&first_node).await?;
        let renamed = self.renamed(&shards).await?;
        self.has_renamed_nodes.store(!renamed.is_empty(), Relaxed);
        let seeds: Vec<_> =
            primaries(&shards).into_iter().map(|node| self.at(node)).chain([self.server.clone()]).collect();
        let mut builder = ClusterClientBuilder::new(seeds)
            .node_address_map(renamed)
            .connection_timeout(CONNECT_TIMEOUT)
            .response_timeout(RESPONSE_TIMEOUT)
            .tcp_settings(self.server.tcp_settings().clone())
            .min_retry_wait(10)
            .max_retry_wait(250)
            .retries(12);
        if self.certificates.root_cert.is_some() {
            builder = builder.certs(self.certificates.clone());
        }
        Ok(Redis::new(Connection::Cluster(builder.build()?.get_async_connection().await?), first_node.address))
    }

    /// Another node, with the credentials and the TLS of the URL.
    fn at(&self, node: &NodeAddress) -> ConnectionInfo {
        let host = node.host().into();
        let port = node.port();
        self.server.clone().set_addr(match self.server.addr() {
            ConnectionAddr::TcpTls { .. } => ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None },
            _ => ConnectionAddr::Tcp(host, port),
        })
    }

    fn client(&self, server: &ConnectionInfo) -> Result<Client> {
        Ok(match server.addr() {
            ConnectionAddr::TcpTls { .. } => Client::build_with_tls(server.clone(), self.certificates.clone())?,
            _ => Client::open(server.clone())?,
        })
    }

    async fn open(&self, server: &ConnectionInfo) -> Result<MultiplexedConnection> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(CONNECT_TIMEOUT))
            .set_response_timeout(Some(RESPONSE_TIMEOUT))
            .set_pipeline_buffer_size(1024);
        Ok(self.client(server)?.get_multiplexed_async_connection_with_config(&config).await?)
    }
}

/// The nodes that hold some slots, the primary first.
type Shard = Vec<NodeAddress>;

async fn cluster_shards(redis: &Redis) -> Result<Vec<Shard>> {
    let node = |node: Value| {
        let mut parts = items(node);
        let host = Some(text(parts.next()?)).filter(|host| !host.is_empty())?;
        Some(NodeAddress::new(host.as_str(), count(parts.next()?).try_into().ok()?))
    };
    let ranges = items(redis.run(redis::cmd("CLUSTER").arg("SLOTS")).await?);
    Ok(ranges.map(|range| items(range).skip(2).map_while(node).collect()).collect())
}

fn primaries(shards: &[Shard]) -> Vec<&NodeAddress> {
    IndexSet::<_>::from_iter(shards.iter().filter_map(|shard| shard.first())).into_iter().collect()
}

fn parse_url(url: &Secret, setting: &str) -> Result<ConnectionInfo> {
    let invalid = |_| Error::Setup(format!("{setting} is not valid; write it as redis://user:password@host:6379/0"));
    let server = url.0.as_str().into_connection_info().map_err(invalid)?;
    let settings = server.redis_settings().clone().set_protocol(ProtocolVersion::RESP2).set_skip_set_lib_name();
    Ok(server.set_redis_settings(settings).set_tcp_settings(TcpSettings::default().set_nodelay(true)))
}
