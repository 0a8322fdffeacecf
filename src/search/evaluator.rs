//! Runs an evaluation on current columns, off the threads that do I/O, within a deadline and a share of the permits.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::Semaphore;

use super::filler::Projection;
use super::load::{self, Source};
use super::memory::{Memory, Resident, Snapshot};
use crate::columns::{Budget, Exceeded};
use crate::error::{Error, Result};
use crate::model::Text;
use crate::query::filter::Filter;
use crate::query::{FacetQuery, Listing, OptionsQuery, Query};

/// The most that the documents and values in one reply may take. The page script has the same limit.
const MAX_REPLY_BYTES: usize = 128 << 20;
/// How many tenants can use their whole share of the permits at once.
const SHARES: usize = 4;

pub struct Evaluator {
    pub memory: Arc<Memory>,
    permits: Arc<Semaphore>,
    pub timeout: Duration,
}

/// What a query reads of a tenant.
pub struct Needs<'a> {
    pub filter: &'a Arc<Filter>,
    /// Each is counted without its own conditions.
    facets: &'a [FacetQuery],
    /// The fields that are sorted by, counted by or added up; nothing stands for every field.
    pub read: Option<Vec<&'a str>>,
}

impl Evaluator {
    pub fn new(memory_bytes: usize, timeout: Duration) -> Self {
        let share = std::thread::available_parallelism().map_or(2, |cores| cores.get().max(2));
        let memory = Arc::new(Memory::new(memory_bytes, share));
        Self { memory, permits: Arc::new(Semaphore::new(SHARES * share)), timeout }
    }

    /// Calls `work` with the tenant at one version, no older than the query, and with the filter to apply to it.
    pub async fn evaluate<T: Send + 'static>(
        &self,
        source: &Source,
        needs: Needs<'_>,
        work: impl FnOnce(&Snapshot, &Filter, &mut Budget) -> Result<T, Exceeded> + Send + 'static,
    ) -> Result<T> {
        let resident = self.memory.resident(&source.tenant);
        let is_cancelled = CancelOnDrop::default();
        let budget = || Budget::until_cancelled(is_cancelled.0.clone(), MAX_REPLY_BYTES);
        let evaluation = async {
            let share = resident.permits.clone().acquire_owned().await;
            let current = self.current(&resident, source).await?;
            let (snapshot, filter) = match current.filter(|snapshot| needs.are_met_by(snapshot)) {
                Some(snapshot) => (snapshot, needs.filter.clone()),
                None => self.scan(source, &needs, budget()).await?,
            };
            let permit = self.permits.clone().acquire_owned().await;
            let memory = self.memory.clone();
            let mut budget = budget();
            let working = tokio::task::spawn_blocking(move || {
                // The work may outlast its query by a moment, and holds the permits until it has ended.
                let _permits = (share, permit);
                let outcome = work(&snapshot, &filter, &mut budget);
                memory.weigh(&snapshot);
                outcome
            });
            Ok(working.await??)
        };
        let outcome = tokio::time::timeout_at(source.deadline.into(), evaluation).await;
        outcome.unwrap_or_else(|_| Err(self.timed_out(&resident)))
    }

    pub async fn preload(&self, source: &Source) -> Result<()> {
        self.current(&self.memory.resident(&source.tenant), source).await?;
        // The tenants come latest first, so each is the first to go if the next does not fit.
        self.memory.mark_unused(&source.tenant);
        Ok(())
    }

    /// The tenant's columns in memory, brought up to date; nothing if they do not fit.
    async fn current(&self, resident: &Arc<Resident>, source: &Source) -> Result<Option<Arc<Snapshot>>> {
        if let Some(snapshot) = resident.snapshot().filter(|snapshot| source.is_answered_by(snapshot)) {
            return Ok(Some(snapshot));
        }
        // A task of its own goes on when this query gives up, so that the next one finds the work done.
        let turn = resident.turn.clone().lock_owned().await;
        let updating = load::update(self.memory.clone(), resident.clone(), source.clone());
        let updating = tokio::spawn(async move {
            let _turn = turn;
            updating.await
        });
        updating.await?
    }

    /// Reads the tenant for this one query, and keeps only what that needs.
    async fn scan(&self, source: &Source, needs: &Needs<'_>, budget: Budget) -> Result<(Arc<Snapshot>, Arc<Filter>)> {
        let is_faceted = |field: &str| needs.facets.iter().any(|facet| facet.field == field);
        let is_kept = |field: &str| needs.read.as_ref().is_none_or(|fields| fields.contains(&field));
        let clauses = || needs.filter.clauses.iter().cloned();
        let while_reading = clauses().filter(|clause| !clause.own_field().is_some_and(is_faceted)).collect();
        let afterwards = clauses().filter(|clause| clause.own_field().is_some_and(is_kept)).collect();
        let projection = Projection {
            fields: needs.read.as_ref().map(|fields| fields.iter().map(Text::new).collect()),
            filter: Filter { clauses: while_reading, search: needs.filter.search.clone() },
            budget,
        };
        let snapshot = load::scan(&self.memory, source, projection).await?;
        Ok((Arc::new(snapshot), Arc::new(Filter { clauses: afterwards, search: None })))
    }

    fn timed_out(&self, resident: &Resident) -> Error {
        let seconds = self.timeout.as_secs();
        Error::Timeout(match resident.turn.try_lock() {
            Ok(_) => format!("the query was not done after {seconds} s; narrow it, or raise pages.timeout_seconds"),
            Err(_) => format!("the tenant was still being loaded after {seconds} s; ask again"),
        })
    }
}

impl<'a> Needs<'a> {
    pub fn of_listing(listing: &'a Listing) -> Self {
        Self { filter: &listing.filter, facets: &[], read: Some(listing.sort.fields().collect()) }
    }

    pub fn of_page(query: &'a Query) -> Self {
        Self { filter: &query.listing.filter, facets: &query.facets, read: Some(query.read_fields().collect()) }
    }

    pub fn of_options(query: &'a OptionsQuery) -> Self {
        Self { filter: &query.filter, facets: &[], read: query.field.as_deref().map(|field| vec![field]) }
    }

    fn are_met_by(&self, snapshot: &Snapshot) -> bool {
        let columns = &snapshot.columns;
        match &self.read {
            Some(read) if !self.filter.reads_every_field() => {
                self.filter.fields().chain(read.iter().copied()).all(|field| columns.knows(field))
            }
            _ => columns.knows_every_field(),
        }
    }
}

/// Stops the work of a query that has timed out, or whose client has gone.
#[derive(Default)]
struct CancelOnDrop(Arc<AtomicBool>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl From<Exceeded> for Error {
    fn from(exceeded: Exceeded) -> Self {
        match exceeded {
            Exceeded::Work => Self::Timeout("the query was given up".into()),
            Exceeded::ReplyBytes => Self::TooCostly(format!(
                "the reply would take over {} MiB; ask for fewer rows or values",
                MAX_REPLY_BYTES >> 20
            )),
        }
    }
}
