//! Reads the copies of rows, and their order.

use super::CHUNK;
use super::connection::{Redis, bytes, count, items, on, score, text, with};
use super::keys::TenantKeys;
use crate::error::Result;
use crate::model::document::FieldRules;
use crate::model::row::{Id, IndexSchema, Row};
use crate::query::filter::ScoreRange;

pub async fn copies(redis: &Redis, keys: &TenantKeys, shape: &IndexSchema, ids: &[Id]) -> Result<Vec<Option<Row>>> {
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let commands = [
        Some(with("HMGET", keys.rows(), ids)),
        shape.has_order_column.then(|| with("ZMSCORE", keys.all(), ids)),
        shape.has_columns.then(|| with("HMGET", keys.columns(), ids)),
    ];
    let mut replies = redis.run_all(commands.into_iter().flatten()).await?.into_iter();
    let [mut documents, mut scores, mut columns] = [true, shape.has_order_column, shape.has_columns]
        .map(|asked| items(asked.then(|| replies.next()).flatten().unwrap_or_default()));
    // Notes are ours, so the user's field rules do not apply to them.
    let rules = if keys.are_notes { &FieldRules::default() } else { &shape.fields };
    let copy = |id: &Id| {
        let score = scores.next().map_or_else(|| shape.implied_score(id), |stored| score(stored).unwrap_or(f64::NAN));
        let columns = columns.next().and_then(bytes).unwrap_or_default();
        Some(Row::from_copy(id.clone(), score, documents.next().and_then(bytes)?, columns, rules))
    };
    Ok(ids.iter().map(copy).collect())
}

pub async fn scores(redis: &Redis, keys: &TenantKeys, ids: &[Id]) -> Result<Vec<Option<f64>>> {
    let replies = redis.run_all(ids.chunks(CHUNK).map(|ids| with("ZMSCORE", keys.all(), ids))).await?;
    Ok(replies.into_iter().flat_map(items).map(score).collect())
}

/// How many rows each tenant has.
pub async fn counts(redis: &Redis, tenants: impl Iterator<Item = TenantKeys>) -> Result<Vec<u64>> {
    Ok(redis
        .run_anywhere(tenants.map(|keys| on("HLEN", keys.rows())).collect())
        .await?
        .into_iter()
        .map(count)
        .collect())
}

pub async fn count_in(redis: &Redis, keys: &TenantKeys, range: ScoreRange) -> Result<u64> {
    Ok(count(redis.run(on("ZCOUNT", keys.all()).arg(range.min).arg(range.max)).await?))
}

/// The first `limit` rows of a range, from either end.
pub async fn head(
    redis: &Redis,
    keys: &TenantKeys,
    shape: &IndexSchema,
    range: ScoreRange,
    descending: bool,
    limit: usize,
) -> Result<Vec<(Id, f64)>> {
    let (name, bounds) = match descending {
        true => ("ZREVRANGEBYSCORE", [range.max, range.min]),
        false => ("ZRANGEBYSCORE", [range.min, range.max]),
    };
    let mut command = on(name, keys.all());
    command.arg(&bounds).arg("LIMIT").arg(0).arg(limit);
    scored(redis, command, shape).await
}

/// The first `limit` rows past an id, where all scores are equal.
pub async fn head_by_id(
    redis: &Redis,
    keys: &TenantKeys,
    shape: &IndexSchema,
    after: Option<Id>,
    descending: bool,
    limit: usize,
) -> Result<Vec<(Id, f64)>> {
    let (name, first, last) = if descending { ("ZREVRANGEBYLEX", "+", "-") } else { ("ZRANGEBYLEX", "-", "+") };
    let mut command = on(name, keys.all());
    command.arg(after.map_or(first.into(), |id| format!("({id}"))).arg(last).arg("LIMIT").arg(0).arg(limit);
    scored(redis, command, shape).await
}

/// The first row, the last, and two at random.
pub async fn sample(redis: &Redis, keys: &TenantKeys) -> Result<Vec<Id>> {
    let all = keys.all();
    let commands =
        [with("ZRANGE", &all, ["0", "0"]), with("ZRANGE", &all, ["-1", "-1"]), with("ZRANDMEMBER", &all, ["2"])];
    Ok(redis.run_all(commands).await?.into_iter().flat_map(items).map(text).collect())
}

async fn scored(redis: &Redis, mut command: redis::Cmd, shape: &IndexSchema) -> Result<Vec<(Id, f64)>> {
    let mut reply = items(redis.run(command.arg(shape.has_order_column.then_some("WITHSCORES"))).await?);
    let entry = || {
        let id = text(reply.next()?);
        let score = if shape.has_order_column { score(reply.next()?)? } else { shape.implied_score(&id) };
        Some((id, score))
    };
    Ok(std::iter::from_fn(entry).collect())
}

/// Reads a range of order values in chunks.
///
/// Only ranks can page through many equal scores, and ranks shift under writes. So each chunk overlaps
/// the last, and one that starts too late is read again from further back.
pub struct RangeReader {
    range: ScoreRange,
    rank: Option<u64>,
    last: Option<(f64, Id)>,
}

impl RangeReader {
    pub async fn open(redis: &Redis, keys: &TenantKeys, range: ScoreRange) -> Result<Self> {
        let below = count_in(redis, keys, ScoreRange { max: range.min.next_down(), ..ScoreRange::ALL }).await?;
        Ok(Self { range, rank: Some(below.saturating_sub(1)), last: None })
    }

    pub async fn next(&mut self, redis: &Redis, keys: &TenantKeys, shape: &IndexSchema) -> Result<Option<Vec<Id>>> {
        while let Some(rank) = self.rank {
            let mut command = on("ZRANGE", keys.all());
            command.arg(rank).arg(rank + CHUNK as u64);
            let mut chunk = scored(redis, command, shape).await?;
            if rank > 0 && chunk.first().is_none_or(|first| self.is_new(first)) {
                self.rank = Some(rank.saturating_sub(CHUNK as u64 / 2));
                continue;
            }
            let goes_on = chunk.get(CHUNK).is_some_and(|(_, score)| *score <= self.range.max);
            self.rank = goes_on.then_some(rank + CHUNK as u64);
            chunk.retain(|entry| self.is_new(entry) && entry.1 <= self.range.max);
            self.last = chunk.last().map(|(id, score)| (*score, id.clone())).or(self.last.take());
            return Ok(Some(chunk.into_iter().map(|(id, _)| id).collect()));
        }
        Ok(None)
    }

    fn is_new(&self, (id, score): &(Id, f64)) -> bool {
        *score >= self.range.min
            && self.last.as_ref().is_none_or(|(last_score, last_id)| (score, id) > (last_score, last_id))
    }
}
