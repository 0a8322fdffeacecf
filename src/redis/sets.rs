//! Reads the sets of one tenant, a bounded amount at a time.

use redis::Value;

use super::CHUNK;
use super::connection::{Redis, count, items, on, text, with};
use crate::error::Result;
use crate::model::Text;

/// What one more key costs Redis, in members.
const KEY_COST: u64 = 4;
const BYTES_PER_HASH_READ: usize = 512 << 10;
const FIRST_HASH_READ: usize = 64;

pub async fn sizes(redis: &Redis, keys: &[String]) -> Result<Vec<u64>> {
    let mut sizes = Vec::with_capacity(keys.len());
    for keys in keys.chunks(CHUNK) {
        sizes.extend(redis.run_all(keys.iter().map(|key| on("SCARD", key))).await?.into_iter().map(count));
    }
    Ok(sizes)
}

pub async fn members(redis: &Redis, key: String) -> Result<Vec<Text>> {
    let (mut cursor, mut members) = (Cursor::new("SSCAN", key), Vec::new());
    while let Some(chunk) = cursor.next(redis).await? {
        members.extend(chunk.map(text));
    }
    members.sort_unstable();
    members.dedup();
    Ok(members)
}

/// Walks one key with `SSCAN`, `HSCAN` or `ZSCAN`. An item may come twice.
pub struct Cursor {
    command: &'static str,
    key: String,
    position: Option<Text>,
    count: usize,
    /// Whether each read goes by the size of the last one's items.
    adapts: bool,
}

impl Cursor {
    pub fn new(command: &'static str, key: String) -> Self {
        Self { command, key, position: Some("0".into()), count: CHUNK, adapts: false }
    }

    /// A hash holds documents of any size.
    pub fn of_hash(key: String) -> Self {
        Self { count: FIRST_HASH_READ, adapts: true, ..Self::new("HSCAN", key) }
    }

    pub fn is_done(&self) -> bool {
        self.position.is_none()
    }

    pub async fn next(&mut self, redis: &Redis) -> Result<Option<std::vec::IntoIter<Value>>> {
        let Some(position) = self.position.take() else { return Ok(None) };
        let mut command = with(self.command, &self.key, [position]);
        let mut reply = items(redis.run(command.arg("COUNT").arg(self.count)).await?);
        self.position = reply.next().map(text).filter(|position| position != "0");
        let chunk = reply.next().map(items);
        if let Some(entries) = chunk.as_ref().filter(|entries| self.adapts && entries.len() > 0) {
            self.count = fitting_count(entries.as_slice());
        }
        Ok(chunk)
    }
}

/// How many entries like these, which are names and values in turn, make one read of a hash.
fn fitting_count(entries: &[Value]) -> usize {
    let size = |item: &Value| if let Value::BulkString(bytes) = item { 32 + bytes.len() } else { 32 };
    let bytes: usize = entries.iter().map(size).sum();
    (BYTES_PER_HASH_READ * (entries.len() / 2) / bytes).clamp(1, CHUNK)
}

/// Reads many sets: the small ones together, the large ones in parts.
pub struct SetReader {
    sets: std::iter::Peekable<std::iter::Enumerate<std::vec::IntoIter<(String, u64)>>>,
    large: Option<(usize, Cursor)>,
}

impl SetReader {
    pub fn new(keys: Vec<String>, sizes: &[u64]) -> Self {
        let sets: Vec<_> = keys.into_iter().zip(sizes.iter().copied()).collect();
        Self { sets: sets.into_iter().enumerate().peekable(), large: None }
    }

    /// Some members, each list with the place of its set among the keys.
    pub async fn next(&mut self, redis: &Redis) -> Result<Option<Vec<(usize, Vec<Text>)>>> {
        loop {
            if let Some((place, cursor)) = &mut self.large
                && let Some(chunk) = cursor.next(redis).await?
            {
                return Ok(Some(vec![(*place, chunk.map(text).collect())]));
            }
            let mut budget = 2 * CHUNK as u64;
            let mut fits = |size: u64| budget.checked_sub(size + KEY_COST).map(|left| budget = left).is_some();
            let small: Vec<_> = std::iter::from_fn(|| self.sets.next_if(|(_, (_, size))| fits(*size))).collect();
            if !small.is_empty() {
                let replies = redis.run_all(small.iter().map(|(_, (key, _))| on("SMEMBERS", key))).await?;
                let lists = replies.into_iter().map(|reply| items(reply).map(text).collect());
                return Ok(Some(small.iter().map(|(place, _)| *place).zip(lists).collect()));
            }
            let Some((place, (key, _))) = self.sets.next() else { return Ok(None) };
            self.large = Some((place, Cursor::new("SSCAN", key)));
        }
    }
}

/// Which of the sets, in any hash slots, have which of the members: pairs of their places.
pub async fn find(redis: &Redis, keys: Vec<String>, members: &[Text]) -> Result<Vec<(usize, usize)>> {
    let (mut found, step) = (Vec::new(), (16 * CHUNK / members.len().max(1)).clamp(1, CHUNK));
    for (nth, keys) in keys.chunks(step).enumerate() {
        let replies = redis.run_anywhere(keys.iter().map(|key| with("SMISMEMBER", key, members)).collect()).await?;
        for (set, reply) in (nth * step..).zip(replies) {
            found.extend(
                items(reply).map(count).enumerate().filter(|(_, has)| *has == 1).map(|(member, _)| (set, member)),
            );
        }
    }
    Ok(found)
}

/// The set's size, and up to `limit` of its members.
pub async fn examples(redis: &Redis, key: &str, limit: usize) -> Result<(u64, Vec<String>)> {
    let mut replies =
        redis.run_all([on("SCARD", key), with("SRANDMEMBER", key, [limit.to_string()])]).await?.into_iter();
    let size = replies.next().map_or(0, count);
    let mut members: Vec<String> = replies.flat_map(items).map(|member| text(member).into()).collect();
    // Shorter ones first puts integers in order.
    members.sort_by(|a, b| a.len().cmp(&b.len()).then_with(|| a.cmp(b)));
    Ok((size, members))
}
