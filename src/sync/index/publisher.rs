//! The one task that writes an index's own keys: its status, its description, its list of tenants and their headers.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::{mpsc, oneshot};

use super::Index;
use crate::error::Result;
use crate::model::repair::TableTrouble;
use crate::query::State;
use crate::redis::index_meta::{IndexMeta, LeaderStatus, Meta};
use crate::sync::heartbeat::HEARTBEAT;
use crate::sync::wait_for_cancel;

/// The sender is told once the commands have landed.
type Work = (Vec<redis::Cmd>, oneshot::Sender<()>);

/// Lets the other tasks write those keys.
#[derive(Clone)]
pub struct ToPublisher(pub mpsc::Sender<Work>);

pub struct Publisher {
    pub index: Arc<Index>,
    pub index_meta: IndexMeta,
    pub meta: Meta,
    pub holder: String,
    /// Why the last leadership ended. That explains a lag until this one has caught up.
    pub last_error: Option<String>,
}

/// What readers must not learn late.
#[derive(PartialEq)]
struct Gist {
    public_state: State,
    states: (State, Option<State>),
    tickets: (u64, u64),
    applied_marker: Option<u64>,
    is_under_repair: bool,
    trouble: Option<TableTrouble>,
}

impl ToPublisher {
    pub async fn commit(&self, commands: Vec<redis::Cmd>) {
        let (done, landed) = oneshot::channel();
        _ = self.0.send((commands, done)).await;
        if landed.await.is_err() {
            wait_for_cancel().await
        }
    }
}

impl Publisher {
    pub async fn run(mut self, mut work: mpsc::Receiver<Work>) -> Result<()> {
        let mut news = self.index.news.subscribe();
        let mut published: Option<(Instant, Gist)> = None;
        loop {
            let (status, gist) = self.describe();
            if published.as_ref().is_none_or(|(at, earlier)| *earlier != gist || at.elapsed() >= HEARTBEAT) {
                self.index_meta.publish(gist.public_state, &self.meta, &status).await?;
                published = Some((Instant::now(), gist));
            }
            tokio::select! {
                Some((commands, done)) = work.recv() => {
                    self.index_meta.commit(commands).await?;
                    _ = done.send(());
                }
                _ = news.changed() => {}
                () = tokio::time::sleep(HEARTBEAT + HEARTBEAT / 8) => {}
            }
        }
    }

    /// Also brings `meta` up to date.
    fn describe(&mut self) -> (LeaderStatus, Gist) {
        let state = self.index.state();
        self.meta.built = state.repairs.built;
        self.meta.origin.marker = state.latest_marker;
        if self.meta.applied_marker.replace(state.barriers.applied.marker) != self.meta.applied_marker {
            self.last_error = None;
        }
        if let Some(set) = &state.tables {
            self.meta.schema = set.definition();
            self.meta.schemas = set.schemas.clone();
        }
        let mut status = state.status(&self.holder);
        if status.state == State::Stale {
            status.problem = status.problem.or(self.last_error.clone());
        }
        let gist = Gist {
            public_state: state.public_state(),
            states: (status.state, status.pending_state),
            tickets: (status.ticket, status.tenant_ticket),
            applied_marker: self.meta.applied_marker,
            is_under_repair: status.under_repair.is_some(),
            trouble: status.trouble.clone(),
        };
        (status, gist)
    }
}
