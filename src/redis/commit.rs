//! The one way in which the index changes.
//!
//! A commit is `WATCH stamp`, a script that touches the stamp unless it is the expected one, and
//! `MULTI … EXEC`, all sent at once. That is a compare-and-set without a round trip of its own, at the
//! speed of plain commands. Since the `WATCH` travels with its transaction, a resend is fenced too.

use redis::{Cmd, Pipeline, RedisError, Value};

use super::connection::{Redis, eval, on, with};
use super::keys::TenantKeys;
use super::stamp::Stamp;
use super::wrong_type::{self, is_wrong_type};
use crate::error::{Error, Result};
use crate::model::Text;
use crate::model::diff::{Diff, Memberships};
use crate::model::row::Row;

const FENCE: &str = include_str!("lua/fence.lua");
const PRUNE: &str = include_str!("lua/prune.lua");
/// Few, so that one value which defies the rest makes the script look at few singly.
const VALUES_PER_SCRIPT: usize = 64;
/// `WATCH`, the fence and `MULTI`.
const PREAMBLE: usize = 3;

/// What a commit does.
#[derive(Default)]
pub struct Commands(Vec<Cmd>);

/// Commands behind their fence, from `WATCH` on.
pub struct Commit(Vec<Cmd>);

/// How a commit that got its reply ended.
#[derive(Debug)]
pub enum Outcome {
    Applied,
    /// Nothing was written, as the stamp was not the expected one.
    Fenced,
    /// Nothing was written, as Redis would not take a command.
    Refused(Error),
    /// Some commands ran and others did not. Redis does not roll back.
    Torn(Error),
    /// It was torn because some of these keys have the wrong type.
    WrongType(Vec<String>),
}

impl Commit {
    pub fn new(stamp_key: String, expected: Stamp, next: Stamp, commands: Commands) -> Self {
        let mut fence = eval(FENCE, std::slice::from_ref(&stamp_key));
        fence.arg(expected.to_string());
        let start = [on("WATCH", &stamp_key), fence, redis::cmd("MULTI"), with("SET", &stamp_key, [next.to_string()])];
        Self(start.into_iter().chain(commands.0).collect())
    }

    /// Executes a commit that leaves nothing to repair if it is torn.
    pub async fn require(self, redis: &Redis) -> Result<()> {
        for outcome in execute(redis, vec![self]).await? {
            if let Outcome::WrongType(keys) = &outcome {
                wrong_type::clear(redis, keys).await?;
            }
            outcome.into_result()?;
        }
        Ok(())
    }
}

impl Commands {
    /// How many commands its commit has.
    pub fn count(&self) -> usize {
        PREAMBLE + 1 + self.0.len()
    }

    pub fn append(&mut self, later: Self) {
        self.0.extend(later.0);
    }

    pub fn push(&mut self, command: Cmd) {
        self.0.push(command);
    }

    /// Adds `name key arguments…`, unless there are no arguments.
    pub fn push_each(&mut self, name: &str, key: String, arguments: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        let command = with(name, key, arguments);
        if command.args_iter().len() > 2 {
            self.push(command);
        }
    }

    pub fn write_rows(&mut self, keys: &TenantKeys, diff: &Diff<'_>) {
        self.set_each(keys.rows(), &diff.copies, |row| &row.json);
        self.set_each(keys.columns(), &diff.columns, |row| &row.columns);
        if !diff.scores.is_empty() {
            let mut command = on("ZADD", keys.all());
            for row in &diff.scores {
                command.arg(row.score).arg(row.id.as_str());
            }
            self.push(command);
        }
        self.push_each("HDEL", keys.rows(), &diff.removed);
        self.push_each("ZREM", keys.all(), &diff.removed);
        self.push_each("HDEL", keys.columns(), &diff.removed_columns);

        self.change_sets("SADD", keys, &diff.joined);
        for (field, values) in &diff.joined.0 {
            self.push(with("SADD", keys.options(field), values.keys()));
        }
        let fields = diff.joined.0.keys().map(|field| (keys.list_of(field), field));
        let (public, private): (Vec<_>, Vec<_>) = fields.partition(|(list, _)| *list == keys.fields());
        self.push_each("SADD", keys.fields(), public.iter().map(|(_, field)| field));
        self.push_each("SADD", keys.foreign_keys(), private.iter().map(|(_, field)| field));
        self.leave(keys, &diff.left, &diff.joined);
    }

    /// Removes memberships, and the options and fields that go with their last row.
    pub fn leave(&mut self, keys: &TenantKeys, left: &Memberships<'_>, joined: &Memberships<'_>) {
        self.change_sets("SREM", keys, left);
        for (field, values) in &left.0 {
            let kept = joined.0.get(field);
            let doubtful: Vec<_> =
                values.keys().filter(|value| kept.is_none_or(|kept| !kept.contains_key(*value))).collect();
            // Where most rows have a value of their own, it is quicker to unlist all, and list the survivors again.
            let are_rare = doubtful.len() > 32 && 4 * values.len() > 3 * values.values().map(Vec::len).sum::<usize>();
            for values in doubtful.chunks(VALUES_PER_SCRIPT) {
                if are_rare {
                    self.push(with("SREM", keys.options(field), values));
                }
                let lists = [keys.options(field), keys.list_of(field)];
                let mut prune = eval(PRUNE, &[&lists[..], &keys.search_sets(field, values)].concat());
                prune.arg(field).arg(keys.search_prefix(field).len()).arg(are_rare);
                self.push(prune);
            }
        }
    }

    /// Queries find no row from here on. The tenant's sets are left for [`Self::drop_search_sets`].
    pub fn drop_rows(&mut self, keys: &TenantKeys) {
        self.push(with("UNLINK", keys.rows(), [keys.all(), keys.columns(), keys.changes()]));
    }

    /// The last keys of a tenant that has no rows and no sets. Nothing can be committed to it afterwards.
    pub fn drop_stamp(&mut self, keys: &TenantKeys) {
        self.push(with("UNLINK", keys.stamp(), [keys.changes(), keys.blocks(), keys.alive()]));
    }

    pub fn drop_search_sets(&mut self, keys: &TenantKeys, field: &str, values: &[Text]) {
        if let [first, rest @ ..] = keys.search_sets(field, values).as_slice() {
            self.push(with("UNLINK", first, rest));
        }
    }

    /// Call it once the field's search sets are gone, since its options are all that names them.
    pub fn drop_field(&mut self, keys: &TenantKeys, field: &str) {
        self.push(on("UNLINK", keys.options(field)));
        self.push(with("SREM", keys.list_of(field), [field]));
    }

    fn change_sets(&mut self, name: &str, keys: &TenantKeys, memberships: &Memberships<'_>) {
        for (field, values) in &memberships.0 {
            let mut key = keys.search_prefix(field);
            let prefix = key.len();
            for (value, ids) in values {
                key.replace_range(prefix.., value);
                self.push(with(name, &key, ids));
            }
        }
    }

    fn set_each(&mut self, key: String, rows: &[&Row], value: impl Fn(&Row) -> &[u8]) {
        self.push_each("HSET", key, rows.iter().flat_map(|row| [row.id.as_bytes(), value(row)]));
    }
}

impl FromIterator<Cmd> for Commands {
    fn from_iter<I: IntoIterator<Item = Cmd>>(commands: I) -> Self {
        Self(commands.into_iter().collect())
    }
}

/// Sends the commits at once, so on a Cluster they must be for one slot. Each is a transaction of its own.
pub async fn execute(redis: &Redis, commits: Vec<Commit>) -> Result<Vec<Outcome>> {
    let lengths: Vec<_> = commits.iter().map(|commit| commit.0.len() + 1).collect();
    let mut pipeline = Pipeline::with_capacity(lengths.iter().sum());
    for command in commits.into_iter().flat_map(|commit| commit.0.into_iter().chain([redis::cmd("EXEC")])) {
        pipeline.add_command(command);
    }
    let replies = redis.send(&pipeline).await?;
    let commands: Vec<_> = pipeline.cmd_iter().collect();
    let mut outcomes = Vec::new();
    let mut start = 0;
    for length in lengths {
        let places = start..start + length;
        outcomes.push(Outcome::of(&commands[places.clone()], replies.get(places).unwrap_or_default()));
        start += length;
    }
    Ok(outcomes)
}

impl Outcome {
    /// Reads the replies from `WATCH` to `EXEC`.
    fn of(commands: &[&Cmd], replies: &[Value]) -> Self {
        let is_in_transaction = replies.get(PREAMBLE - 1).is_some_and(|multi| failure(multi).is_none());
        match (replies.iter().find_map(failure), replies.last()) {
            (None, Some(Value::Array(results))) => Self::of_transaction(&commands[PREAMBLE..], results),
            (None, _) => Self::Fenced,
            (Some(error), Some(Value::ServerError(_) | Value::Nil)) if is_in_transaction => Self::Refused(error),
            // The commands ran without their fence, or without their transaction.
            (Some(error), _) => Self::Torn(error),
        }
    }

    fn of_transaction(commands: &[&Cmd], results: &[Value]) -> Self {
        if let Some(error) = results.iter().filter(|result| !is_wrong_type(result)).find_map(failure) {
            return Self::Torn(error);
        }
        let failed = commands.iter().zip(results).filter(|(_, result)| is_wrong_type(result));
        let keys: Vec<_> = failed.flat_map(|(command, _)| wrong_type::keys_of(command)).collect();
        if keys.is_empty() { Self::Applied } else { Self::WrongType(keys) }
    }

    pub fn into_result(self) -> Result<()> {
        match self {
            Self::Applied => Ok(()),
            Self::Fenced => Err(Error::Interrupted("Redis lost writes, or another worker took over".into())),
            Self::Refused(error) | Self::Torn(error) => Err(error),
            Self::WrongType(keys) => Err(Error::Interrupted(format!("a key among {keys:?} had the wrong type"))),
        }
    }
}

fn failure(reply: &Value) -> Option<Error> {
    match reply {
        Value::ServerError(error) => Some(RedisError::from(error.clone()).into()),
        _ => None,
    }
}
