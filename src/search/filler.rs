//! Adds rows to columns on a thread of its own, while the next rows are on their way from Redis.

use std::sync::Arc;

use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::memory::{Charge, Memory};
use crate::columns::{Budget, Columns, RowState};
use crate::error::{Error, Result};
use crate::model::Text;
use crate::model::row::StoredRow;
use crate::model::schema::IndexSchema;
use crate::query::filter::Filter;

const CHUNKS_AHEAD: usize = 4;

pub struct Filler {
    pub columns: Columns,
    pub charge: Charge,
    /// The most bytes that the columns may take.
    pub limit: usize,
    /// Without one, all rows are kept, and as many fields as fit.
    pub projection: Option<Projection>,
}

/// The part of a tenant that one query needs.
pub struct Projection {
    /// Nothing stands for every field.
    pub fields: Option<Vec<Text>>,
    /// Rows that fail it are passed over.
    pub filter: Filter,
    pub budget: Budget,
}

/// A filler at work.
pub struct Filling {
    chunks: mpsc::Sender<Vec<StoredRow>>,
    task: JoinHandle<Result<Filler>>,
}

impl Filler {
    pub fn new(schema: &Arc<IndexSchema>, charge: Charge, limit: usize, projection: Option<Projection>) -> Self {
        let fields = projection.as_ref().and_then(|projection| projection.fields.as_ref());
        let columns = Columns::of_fields(schema.clone(), fields.map(|fields| fields.iter().map(Text::as_str)));
        Self { columns, charge, limit, projection }
    }

    /// The same without any row.
    pub fn emptied(self) -> Self {
        Self::new(self.columns.schema(), self.charge, self.limit, self.projection)
    }

    pub fn start(mut self, memory: &Arc<Memory>) -> Filling {
        let (chunks, mut queue) = mpsc::channel::<Vec<StoredRow>>(CHUNKS_AHEAD);
        let memory = memory.clone();
        let task = tokio::task::spawn_blocking(move || {
            let is_load = self.columns.added_count() == 0;
            while let Some(rows) = queue.blocking_recv() {
                self.add(&rows)?;
                self.keep_to_limit(&memory)?;
            }
            self.columns.settle();
            if is_load {
                self.columns.renumber_values();
            }
            self.keep_to_limit(&memory)?;
            Ok(self)
        });
        Filling { chunks, task }
    }

    fn add(&mut self, rows: &[StoredRow]) -> Result<()> {
        match &mut self.projection {
            Some(Projection { filter, budget, .. }) if !filter.is_empty() => {
                let matches = Columns::matching_among(rows, self.columns.schema().clone(), filter, budget)?;
                self.columns.extend_with_matches(rows, &matches);
            }
            _ => self.columns.extend(rows.iter().map(|(id, copy)| (id, RowState::of_copy(copy)))),
        }
        Ok(())
    }

    fn keep_to_limit(&mut self, memory: &Memory) -> Result<()> {
        if self.projection.is_none() {
            self.columns.drop_largest_fields(self.limit);
        }
        let bytes = self.columns.bytes();
        if bytes > self.limit {
            return Err(Error::TooCostly(format!(
                "the query needs over {} MiB of this tenant in memory; narrow it, or raise pages.memory_mib",
                self.limit >> 20
            )));
        }
        memory.set(&self.charge, bytes);
        Ok(())
    }
}

impl Filling {
    pub async fn add(&self, rows: Vec<StoredRow>) {
        // If the filler has stopped, `finish` says why.
        _ = self.chunks.send(rows).await;
    }

    pub fn has_stopped(&self) -> bool {
        self.chunks.is_closed()
    }

    pub async fn finish(self) -> Result<Filler> {
        drop(self.chunks);
        self.task.await?
    }
}
