//! One open connection, to a single server or to a Cluster.

use futures_util::{StreamExt, TryStreamExt, stream};
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::cluster_async::ClusterConnection;
use redis::{Cmd, ErrorKind, FromRedisValue, Pipeline, RedisError, ServerErrorKind, ToRedisArgs, Value};

use super::wrong_type::is_wrong_type;
use crate::error::{Error, Result};
use crate::model::Text;

/// How many commands for different slots are under way at once.
pub(super) const OVERLAP: usize = 512;

#[derive(Clone)]
pub(super) enum Connection {
    Single(MultiplexedConnection),
    Cluster(ClusterConnection),
}

#[derive(Clone)]
pub struct Redis {
    connection: Connection,
    /// The node that it was opened to.
    pub(super) address: String,
    ignores_wrong_types: bool,
}

impl Redis {
    pub(super) fn new(connection: Connection, address: String) -> Self {
        Self { connection, address, ignores_wrong_types: false }
    }

    pub fn is_cluster(&self) -> bool {
        matches!(self.connection, Connection::Cluster(_))
    }

    /// The same connection, on which a key of the wrong type reads as nil.
    pub fn ignoring_wrong_types(&self) -> Self {
        Self { ignores_wrong_types: true, ..self.clone() }
    }

    pub async fn run(&self, command: &Cmd) -> Result<Value> {
        self.checked(match self.connection.clone() {
            Connection::Single(mut connection) => connection.req_packed_command(command).await?,
            Connection::Cluster(mut connection) => connection.req_packed_command(command).await?,
        })
    }

    pub async fn get<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        parse(self.run(command).await?)
    }

    /// Runs a script by its digest, and sends its text only if the server lacks it.
    pub async fn call(&self, script: &Script, keys: &[String], arguments: impl ToRedisArgs) -> Result<Value> {
        let command = |name: &str, script: &str| on(name, script).arg(keys.len()).arg(keys).arg(&arguments).take();
        let by_digest = command("EVALSHA", &script.digest);
        match self.run(&by_digest).await {
            Err(Error::Redis(super::error::RedisError(error)))
                if error.kind() == ErrorKind::Server(ServerErrorKind::NoScript) =>
            {
                let by_text = command("EVAL", script.text);
                self.run(&by_text).await
            }
            reply => reply,
        }
    }

    /// Sends commands for one hash slot in one round trip. A command's error is its reply.
    pub async fn send(&self, pipeline: &Pipeline) -> Result<Vec<Value>> {
        Ok(match self.connection.clone() {
            _ if pipeline.is_empty() => Vec::new(),
            Connection::Single(mut connection) => connection.req_packed_commands(pipeline, 0, pipeline.len()).await?,
            Connection::Cluster(mut connection) => connection.req_packed_commands(pipeline, 0, pipeline.len()).await?,
        })
    }

    /// Runs commands for one hash slot in one round trip.
    pub async fn run_all(&self, commands: impl IntoIterator<Item = Cmd>) -> Result<Vec<Value>> {
        let mut pipeline = Pipeline::new();
        for command in commands {
            pipeline.add_command(command);
        }
        self.send(&pipeline).await?.into_iter().map(|reply| self.checked(reply)).collect()
    }

    /// Runs commands for any hash slots, without a round trip for each.
    pub async fn run_anywhere(&self, commands: Vec<Cmd>) -> Result<Vec<Value>> {
        if !self.is_cluster() {
            return self.run_all(commands).await;
        }
        stream::iter(commands)
            .map(|command| async move { self.run(&command).await })
            .buffered(OVERLAP)
            .try_collect()
            .await
    }

    fn checked(&self, reply: Value) -> Result<Value> {
        match reply {
            reply if self.ignores_wrong_types && is_wrong_type(&reply) => Ok(Value::Nil),
            Value::ServerError(error) => Err(RedisError::from(error).into()),
            reply => Ok(reply),
        }
    }
}

/// The driver's own scripts need `SCRIPT LOAD`, which is not among the user's rights.
pub struct Script {
    text: &'static str,
    digest: Text,
}

impl Script {
    pub fn new(text: &'static str) -> Self {
        Self { text, digest: sha1(text) }
    }
}

/// In hexadecimal, as Redis writes it.
pub fn sha1(text: &str) -> Text {
    sha1_smol::Sha1::from(text).digest().to_string().into()
}

pub fn parse<T: FromRedisValue>(reply: Value) -> Result<T> {
    Ok(T::from_redis_value(reply).map_err(RedisError::from)?)
}

pub fn items(reply: Value) -> std::vec::IntoIter<Value> {
    match reply {
        Value::Array(items) => items.into_iter(),
        _ => Vec::new().into_iter(),
    }
}

pub fn bytes(reply: Value) -> Option<Vec<u8>> {
    match reply {
        Value::BulkString(bytes) => Some(bytes),
        _ => None,
    }
}

pub fn text(reply: Value) -> Text {
    let bytes = bytes(reply).unwrap_or_default();
    Text::from_utf8(&bytes).unwrap_or_else(|_| Text::from_utf8_lossy(&bytes))
}

pub fn count(reply: Value) -> u64 {
    match reply {
        Value::Int(count) => count.try_into().unwrap_or(0),
        _ => 0,
    }
}

pub fn score(reply: Value) -> Option<f64> {
    text(reply).parse().ok()
}

/// A command on one key.
pub fn on(name: &str, key: impl AsRef<str>) -> Cmd {
    with(name, key, std::iter::empty::<&str>())
}

/// A command on one key, with more arguments.
pub fn with(name: &str, key: impl AsRef<str>, arguments: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Cmd {
    let (key, arguments) = (key.as_ref(), arguments.into_iter());
    let expected = arguments.size_hint().0;
    let mut command = Cmd::with_capacity(2 + expected, 16 + key.len() + 8 * expected);
    command.arg(name).arg(key);
    for argument in arguments {
        command.arg(argument.as_ref());
    }
    command
}

/// Runs a script by its text, which cannot go missing half-way through a transaction as a cached one can.
pub fn eval(script: &str, keys: &[String]) -> Cmd {
    let mut command = redis::cmd("EVAL");
    command.arg(script).arg(keys.len()).arg(keys);
    command
}
