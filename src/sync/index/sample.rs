//! Compares a few rows with their copies. `TRUNCATE` fires no trigger, and may leave the outbox no other trace.

use futures_util::future::try_join_all;

use crate::error::Result;
use crate::model::row::{Expected, HOLDER, Id, Record, Row, RowKey, Tenant};
use crate::model::{HashMap, Text};
use crate::mysql::db::Db;
use crate::mysql::outbox;
use crate::mysql::select::reread_from;
use crate::mysql::table_set::TableSet;
use crate::redis::connection::Redis;
use crate::redis::keys::IndexKeys;
use crate::redis::{rows, sets};

/// Of each tenant's tables, where it has several.
const MAX_TABLES: usize = 100;
const ROWS_PER_TABLE: usize = 2;

pub struct Sampler<'a> {
    pub db: &'a Db,
    pub redis: &'a Redis,
    pub keys: &'a IndexKeys,
    pub set: &'a TableSet,
}

/// An entry in Redis.
struct Sampled {
    tenant: Tenant,
    id: Id,
    holder: Option<Text>,
}

impl Sampler<'_> {
    /// Those of the tenants that have a row which differs.
    pub async fn find_damage(&self, tenants: Vec<Tenant>) -> Result<Vec<Tenant>> {
        let picks = try_join_all(tenants.into_iter().map(|tenant| self.pick(tenant)).collect::<Vec<_>>()).await?;
        let sample: Vec<_> = picks.into_iter().flatten().collect();
        let mut damaged = Vec::new();
        let mut rest = sample.as_slice();
        while !rest.is_empty() {
            let records = self.read(rest).await?;
            let (read, unread) = rest.split_at(records.len());
            damaged.extend(self.differing(read, &Expected::of(&records)).await?);
            rest = unread;
        }
        Ok(damaged)
    }

    async fn pick(&self, tenant: Tenant) -> Result<Vec<Sampled>> {
        let keys = self.keys.tenant(&tenant);
        let sampled =
            |id: Id, holder: Option<&String>| Sampled { tenant: tenant.clone(), id, holder: holder.map(Text::from) };
        if !self.set.settings.rows_can_move() {
            return Ok(rows::sample(self.redis, &keys).await?.into_iter().map(|id| sampled(id, None)).collect());
        }
        let mut sample = Vec::new();
        let (_, holders) = sets::examples(self.redis, &keys.options(HOLDER), MAX_TABLES).await?;
        // A note may speak of several tables.
        for holder in holders.iter().filter(|_| tenant != Tenant::SkippedRows) {
            let (_, ids) = sets::examples(self.redis, &keys.search((HOLDER, holder)), ROWS_PER_TABLE).await?;
            sample.extend(ids.into_iter().map(|id| sampled(id.into(), Some(holder))));
        }
        Ok(sample)
    }

    /// The records of the first entries.
    async fn read(&self, sample: &[Sampled]) -> Result<Vec<Record>> {
        let keys: Vec<_> = sample.iter().map(Sampled::key).collect();
        let holders: HashMap<_, _> = keys.iter().zip(sample).map(|(key, entry)| (key, &entry.holder)).collect();
        let tables_of = |key: &RowKey| match holders[key] {
            Some(label) => Vec::from_iter(self.set.labelled(label)),
            None => self.set.of_tenant(&key.tenant),
        };
        reread_from(self.db, self.set, &keys, tables_of).await
    }

    /// The tenants of the entries that differ from rows that stand still.
    async fn differing(&self, sample: &[Sampled], before: &Expected) -> Result<Vec<Tenant>> {
        // An outbox entry is deleted only after Redis has its row, so a row without one must equal its copy.
        let Some(waiting) = outbox::waiting(self.db, self.set).await? else { return Ok(Vec::new()) };
        let mut tenants = Vec::new();
        for entry @ Sampled { tenant, id, holder } in sample {
            let keys = self.keys.tenant(tenant);
            let copies = rows::copies(self.redis, &keys, &self.set.schema, std::slice::from_ref(id)).await?;
            let has_stayed = |copy: &&Row| copy.terms.values(HOLDER).next() == holder.as_deref();
            let is_wrong = |copy: &Row| before.get(tenant, id).is_none_or(|row| !row.is_same(copy));
            if copies.iter().flatten().filter(has_stayed).any(is_wrong) && !waiting.contains(&entry.key()) {
                let after = Expected::of(&self.read(std::slice::from_ref(entry)).await?);
                tenants.extend(before.agrees_with(&after, tenant, id).then(|| tenant.clone()));
            }
        }
        Ok(tenants)
    }
}

impl Sampled {
    fn key(&self) -> RowKey {
        RowKey::of_entry(&self.tenant, &self.id)
    }
}
