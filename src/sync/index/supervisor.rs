//! Runs an index's tasks, and starts its pipeline again whenever its tables need a new one.

use std::sync::Arc;

use tokio::sync::mpsc::{self, Receiver, UnboundedReceiver};
use tokio::task::JoinSet;

use super::claims::Claimer;
use super::committer::Committer;
use super::feeder::Feeder;
use super::forget::Forgetter;
use super::monitor::Monitor;
use super::pipeline::Pipeline;
use super::publisher::{Publisher, ToPublisher};
use super::writer::{self, Writer};
use super::{Index, NewTables, applier, drift, reconcile};
use crate::coordination::lease::Lease;
use crate::error::{Error, Result};
use crate::mysql::db::Db;
use crate::mysql::table_set::TableSet;
use crate::page_cache::{Message, stale};
use crate::redis::access::Access;
use crate::redis::connection::Redis;
use crate::redis::index_meta::{IndexMeta, Meta};
use crate::sync::checkpointer::Saver;
use crate::sync::wait_for_cancel;

/// One each for the applier or the repairer, the comparison, the monitor and the writer, and one to spare.
pub const CONNECTIONS: u32 = 5;

/// An index as a new leader has taken it over.
pub struct Started {
    pub index: Arc<Index>,
    pub index_meta: IndexMeta,
    pub meta: Meta,
    pub new_tables: UnboundedReceiver<NewTables>,
}

pub struct Supervisor {
    pub access: Arc<Access>,
    pub holder: String,
    pub db: Db,
    pub lease: Lease,
    pub saver: Saver,
    /// Why the last leadership ended.
    pub last_error: Option<String>,
}

/// What outlasts a pipeline.
struct Handles {
    index: Arc<Index>,
    reads: Redis,
    /// A connection of their own, so that reads do not queue behind them.
    commits: Redis,
    to_publisher: ToPublisher,
}

impl Supervisor {
    pub async fn run(self, started: Started, mut pages: Receiver<Message>) -> Result<()> {
        let Started { index, index_meta, meta, mut new_tables } = started;
        let (to_publisher, work_to_publish) = mpsc::channel(1);
        let reads = self.access.another().await?;
        let commits = self.access.another().await?;
        let publisher = Publisher {
            index: index.clone(),
            index_meta,
            meta,
            holder: self.holder.clone(),
            last_error: self.last_error.clone(),
        };
        let to_publisher = ToPublisher(to_publisher);
        let monitor = Monitor::new(index.clone(), self.db.clone(), reads.clone(), to_publisher.clone());
        let mut lasting = JoinSet::new();
        lasting.spawn(publisher.run(work_to_publish));
        lasting.spawn(monitor.run());

        let handles = Handles { index, reads, commits, to_publisher };
        loop {
            let mut tasks = JoinSet::new();
            let new_table = tokio::select! {
                Some(first) = lasting.join_next() => return first.map_err(Error::from).flatten(),
                outcome = self.follow(&handles, &mut tasks, &mut pages) => return outcome,
                Some(new_table) = new_tables.recv() => new_table,
            };
            tasks.shutdown().await;
            handles.index.change(|state| state.replace_tables(new_table.tables));
            _ = new_table.adopted.send(());
            // The last pipeline's commits must have landed before the next one claims their tenants.
            handles.commits.run(&redis::cmd("PING")).await?;
        }
    }

    async fn follow(
        &self,
        handles: &Handles,
        tasks: &mut JoinSet<Result<()>>,
        pages: &mut Receiver<Message>,
    ) -> Result<()> {
        let Some(tables) = handles.index.tables() else {
            stale::serve(&self.access, &handles.index.keys, &self.holder, pages).await;
            return wait_for_cancel().await;
        };
        let writer = self.start_pipeline(handles, &tables, tasks);
        tokio::select! {
            Some(first) = tasks.join_next() => first.map_err(Error::from).flatten(),
            outcome = writer.run(pages) => outcome,
        }
    }

    fn start_pipeline(&self, handles: &Handles, tables: &TableSet, tasks: &mut JoinSet<Result<()>>) -> Writer {
        let Handles { index, reads, commits, to_publisher } = handles;
        let config = &self.access.config;
        let committer = Committer { index: index.clone(), redis: commits.clone(), saver: self.saver.clone() };
        let (pipeline, committing) = Pipeline::new(index.clone(), committer);
        tasks.spawn(committing);

        let (to_writer, work) = writer::channel();
        let feeder = Feeder::new(
            index.clone(),
            self.db.clone(),
            reads.clone(),
            self.lease.clone(),
            to_writer,
            config.mysql.source,
        );
        tasks.spawn(applier::run(feeder.clone()));
        tasks.spawn(reconcile::run(feeder.clone(), self.saver.clone(), Forgetter::new(config.drift)));
        tasks.spawn(drift::run(feeder, self.access.clone()));

        let claimer = Claimer {
            index: index.clone(),
            db: self.db.clone(),
            redis: reads.clone(),
            lease: self.lease.clone(),
            to_publisher: to_publisher.clone(),
        };
        Writer::new(claimer, pipeline, tables, config.pages, work)
    }
}
