//! Reads both sides of an index once, to find the rows that may differ. It changes nothing.

use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::error::{Error, Result};
use crate::model::repair::Scope;
use crate::model::row::Tenant;
use crate::model::sketch::Sketch;
use crate::mysql::db::Db;
use crate::mysql::table_set::TableSet;
use crate::mysql::walk::Walk;
use crate::redis::connection::Redis;
use crate::redis::index_meta;
use crate::redis::keys::IndexKeys;
use crate::redis::scan::{Chunk, Depth, scan};

/// A paced comparison rests this many times as long as it works.
const REST: u32 = 9;

/// Is told how many of the table's rows have been read.
pub type OnProgress<'a> = &'a (dyn Fn(u64) + Sync);

#[derive(Clone, Copy)]
pub struct Comparison<'a> {
    pub db: &'a Db,
    pub redis: &'a Redis,
    pub tables: &'a TableSet,
    pub keys: &'a IndexKeys,
    pub scope: &'a Scope,
    pub is_paced: bool,
}

impl Comparison<'_> {
    /// Those in the scope that Redis has keys for.
    pub async fn tenants(&self) -> Result<Vec<Tenant>> {
        Ok(index_meta::tenants(self.redis, self.keys)
            .await?
            .into_iter()
            .filter(|tenant| self.scope.contains(tenant))
            .collect())
    }

    pub async fn sketch(&self, progress: OnProgress<'_>) -> Result<Sketch> {
        let sketch = Mutex::new(Sketch::default());
        let mysql = async {
            let (mut walk, mut walked, mut pace) = (Walk::new(self.tables, self.scope), 0, self.pace());
            while let Some(rows) = walk.next(self.db).await? {
                for record in rows.records(|_| true) {
                    let entries = record.entries().filter(|(tenant, _)| self.scope.contains(tenant));
                    entries.for_each(|(tenant, row)| sketch.lock().expect(tenant, row));
                }
                walked += rows.len() as u64;
                progress(walked);
                pace.rest().await;
            }
            Ok::<_, Error>(())
        };
        let redis = async {
            let mut scan = self.scan(self.tenants().await?, Depth::Everything);
            while let Some((tenant, chunk)) = scan.next().await? {
                sketch.lock().observe(&tenant, chunk.facts());
            }
            Ok(())
        };
        tokio::try_join!(mysql, redis)?;
        Ok(sketch.into_inner())
    }

    /// The scope of the sketch's suspects; nothing if both sides agree.
    pub fn narrowed_to(&self, sketch: &Sketch) -> Option<Scope> {
        Some(sketch.suspect_tenants()).filter(|tenants| !tenants.is_empty()).map(Scope::of)
    }

    pub fn scan(&self, tenants: Vec<Tenant>, depth: Depth) -> Scan {
        let (found, chunks) = mpsc::channel(2);
        let task = tokio::spawn(scan(self.redis.clone(), self.keys.clone(), tenants, depth, found));
        Scan { chunks, task: AbortOnDropHandle::new(task), pace: self.pace() }
    }

    pub fn pace(&self) -> Pace {
        Pace(self.is_paced.then(Instant::now))
    }
}

pub struct Scan {
    chunks: mpsc::Receiver<(Tenant, Chunk)>,
    task: AbortOnDropHandle<Result<()>>,
    pace: Pace,
}

impl Scan {
    pub async fn next(&mut self) -> Result<Option<(Tenant, Chunk)>> {
        self.pace.rest().await;
        match self.chunks.recv().await {
            Some(found) => Ok(Some(found)),
            None => (&mut self.task).await?.map(|()| None),
        }
    }
}

/// When the current stretch of work began, if there is a pace to keep.
pub struct Pace(Option<Instant>);

impl Pace {
    pub async fn rest(&mut self) {
        if let Some(since) = self.0.filter(|since| since.elapsed().as_millis() >= 5) {
            tokio::time::sleep(since.elapsed() * REST).await;
            self.0 = Some(Instant::now());
        }
    }
}
