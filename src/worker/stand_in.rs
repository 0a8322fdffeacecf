//! What a worker does while an error keeps it from leading: it names the cause, and builds `stale` pages.

use futures_util::future::join_all;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::page_builder;
use crate::page_cache::stale;
use crate::redis::access::Access;
use crate::redis::index_meta::{STATUS_SECONDS, note_obstacle};
use crate::search::Searcher;

/// It stops when it is dropped.
pub struct StandIn {
    obstacle: watch::Sender<String>,
    _tasks: JoinSet<()>,
}

impl StandIn {
    pub fn start(searcher: &Searcher, holder: &str) -> Self {
        let (obstacle, reported) = watch::channel(String::new());
        let (builder, mut requests) = page_builder(searcher);
        let access = searcher.access().clone();
        let holder = holder.to_owned();
        let mut tasks = JoinSet::new();
        tasks.spawn(builder.run());
        tasks.spawn(async move {
            let indexes = access.keys.iter().zip(&mut requests.pages);
            let serving: Vec<_> = indexes.map(|(keys, pages)| stale::serve(&access, keys, &holder, pages)).collect();
            tokio::join!(join_all(serving), keep_reporting(&access, reported));
        });
        Self { obstacle, _tasks: tasks }
    }

    pub fn report(&self, obstacle: String) {
        self.obstacle.send_replace(obstacle);
    }
}

async fn keep_reporting(access: &Access, mut reported: watch::Receiver<String>) {
    let renewal = std::time::Duration::from_secs(STATUS_SECONDS / 2);
    _ = reported.changed().await;
    loop {
        let obstacle = &reported.borrow().clone();
        for keys in &access.keys {
            // If Redis is the obstacle, the log has said so.
            _ = access.retrying(|redis| async move { note_obstacle(&redis, keys, obstacle).await }).await;
        }
        tokio::time::sleep(renewal).await;
    }
}
