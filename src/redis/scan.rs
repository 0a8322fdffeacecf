//! Reads everything that Redis holds for some tenants, through their lists of fields and options.

use futures_util::{StreamExt, TryStreamExt, stream};
use redis::Value;
use tokio::sync::mpsc::Sender;

use super::connection::{Redis, bytes, score, text};
use super::keys::{IndexKeys, TenantKeys};
use super::sets::{self, Cursor, SetReader};
use crate::error::{Error, Result};
use crate::model::Text;
use crate::model::row::{Id, Tenant};
use crate::model::sketch::Fact;

/// Enough for Redis to work on one read while another is parsed.
const TENANTS_AT_ONCE: usize = 8;
const READS_AT_ONCE: usize = 3;

/// Stands for the row of an option that has no rows, and for the value of a field that has no options.
pub const NOTHING: &str = "";

pub enum Chunk {
    Copies(Vec<(Id, Vec<u8>)>),
    Columns(Vec<(Id, Vec<u8>)>),
    Scores(Vec<(Id, f64)>),
    Members { field: Text, sets: Vec<(Text, Vec<Id>)> },
}

impl Chunk {
    pub fn facts(&self) -> Box<dyn Iterator<Item = (&str, Fact<'_>)> + '_> {
        match self {
            Self::Copies(rows) => Box::new(rows.iter().map(|(id, json)| (id.as_str(), Fact::Copy(json)))),
            Self::Columns(rows) => Box::new(rows.iter().map(|(id, json)| (id.as_str(), Fact::Columns(json)))),
            Self::Scores(rows) => Box::new(rows.iter().map(|(id, score)| (id.as_str(), Fact::Score(score.to_bits())))),
            Self::Members { field, sets } => Box::new(
                sets.iter().flat_map(|(value, ids)| ids.iter().map(|id| (id.as_str(), Fact::Member((field, value))))),
            ),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    Copies,
    Everything,
}

/// Sends a tenant's rows before its sets.
pub async fn scan(
    redis: Redis,
    index: IndexKeys,
    tenants: Vec<Tenant>,
    depth: Depth,
    found: Sender<(Tenant, Chunk)>,
) -> Result<()> {
    let scan = |tenant| Scan { redis: &redis, keys: index.tenant(&tenant), tenant, found: &found }.run(depth);
    stream::iter(tenants).map(scan).buffer_unordered(TENANTS_AT_ONCE).try_collect().await
}

/// The tenant's fields, with the private ones that hold foreign keys.
pub async fn fields(redis: &Redis, keys: &TenantKeys) -> Result<Vec<Text>> {
    let mut fields = sets::members(redis, keys.fields()).await?;
    fields.extend(sets::members(redis, keys.foreign_keys()).await?);
    Ok(fields)
}

struct Scan<'a> {
    redis: &'a Redis,
    keys: TenantKeys,
    tenant: Tenant,
    found: &'a Sender<(Tenant, Chunk)>,
}

impl Scan<'_> {
    async fn run(self, depth: Depth) -> Result<()> {
        self.hash(self.keys.rows(), Chunk::Copies).await?;
        if depth == Depth::Copies {
            return Ok(());
        }
        self.hash(self.keys.columns(), Chunk::Columns).await?;
        let mut cursor = Cursor::new("ZSCAN", self.keys.all());
        while let Some(chunk) = cursor.next(self.redis).await? {
            self.send(Chunk::Scores(pairs(chunk, score))).await?;
        }
        let fields = fields(self.redis, &self.keys).await?;
        let keys: Vec<_> = fields.iter().map(|field| self.keys.options(field)).collect();
        let sizes = sets::sizes(self.redis, &keys).await?;
        for (field, _) in fields.iter().zip(&sizes).filter(|(_, size)| **size == 0) {
            let sets = vec![(NOTHING.into(), vec![NOTHING.into()])];
            self.send(Chunk::Members { field: field.clone(), sets }).await?;
        }
        let options = stream::try_unfold(SetReader::new(keys, &sizes), |mut reader| async {
            Ok(reader.next(self.redis).await?.map(|lists| (lists, reader)))
        });
        options.try_for_each_concurrent(READS_AT_ONCE, |lists| self.search_sets(&fields, lists)).await
    }

    async fn hash(&self, key: String, wrap: fn(Vec<(Id, Vec<u8>)>) -> Chunk) -> Result<()> {
        let mut cursor = Cursor::of_hash(key);
        while let Some(chunk) = cursor.next(self.redis).await? {
            self.send(wrap(pairs(chunk, bytes))).await?;
        }
        Ok(())
    }

    /// `options` are some values, each list with the place of its field.
    async fn search_sets(&self, fields: &[Text], options: Vec<(usize, Vec<Text>)>) -> Result<()> {
        let (mut keys, mut terms) = (Vec::new(), Vec::new());
        for (field, values) in options {
            keys.extend(self.keys.search_sets(&fields[field], &values));
            terms.extend(values.into_iter().map(|value| (field, value)));
        }
        let sizes = sets::sizes(self.redis, &keys).await?;
        let mut reader = SetReader::new(keys, &sizes);
        while let Some(mut lists) = reader.next(self.redis).await? {
            for lists in lists.chunk_by_mut(|a, b| terms[a.0].0 == terms[b.0].0) {
                let field = fields[terms[lists[0].0].0].clone();
                let set = |(place, ids): &mut (usize, Vec<Id>)| {
                    let ids = if sizes[*place] == 0 { vec![NOTHING.into()] } else { std::mem::take(ids) };
                    (terms[*place].1.clone(), ids)
                };
                let sets = lists.iter_mut().map(set).collect();
                self.send(Chunk::Members { field, sets }).await?;
            }
        }
        Ok(())
    }

    async fn send(&self, chunk: Chunk) -> Result<()> {
        let abandoned = |_| Error::Interrupted("the comparison was abandoned".into());
        self.found.send((self.tenant.clone(), chunk)).await.map_err(abandoned)
    }
}

fn pairs<T>(mut items: impl Iterator<Item = Value>, read: fn(Value) -> Option<T>) -> Vec<(Id, T)> {
    std::iter::from_fn(|| Some((text(items.next()?), read(items.next()?)?))).collect()
}
