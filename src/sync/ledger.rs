//! The leader's books: what Redis holds, what is owed, and whose `wait` is over. It does no I/O.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::config::SourceKind;
use crate::coordination::checkpoint::{Checkpoint, FORMAT, IndexCheckpoint, PendingRepair};
use crate::coordination::requests::Request;
use crate::model::position::Position;
use crate::model::row::{Tenant, TenantRef};
use crate::model::scope::{Cause, Scope};
use crate::model::{HashMap, HashSet};
use crate::mysql::feed;
use crate::mysql::outbox::Receipt;
use crate::query::State;
use crate::redis::index_meta::{LeaderStatus, RepairProgress};
use crate::redis::stamp::Stamp;

/// The time between two barriers.
pub const PULSE: Duration = Duration::from_secs(1);
/// A leader further behind than this is not keeping up.
const MAX_LAG: Duration = Duration::from_secs(10);

pub struct Ledger {
    books: Mutex<Books>,
    changed: watch::Sender<()>,
}

struct Books {
    source: SourceKind,
    position: Option<Position>,
    read: Option<Position>,
    marker: u64,
    indexes: Vec<IndexBooks>,
    barriers: VecDeque<Issued>,
    /// When the last barrier to pass was issued, and how long it took.
    passed: (Instant, Duration),
    requests: HashSet<u64>,
    fulfilled: Vec<u64>,
    receipts: Vec<Receipt>,
}

struct Issued {
    number: u64,
    at: Instant,
    tickets: Vec<u64>,
}

#[derive(Default)]
struct IndexBooks {
    name: String,
    /// Without `owed`.
    saved: IndexCheckpoint,
    running: Option<Debt>,
    pending: Option<Debt>,
    /// The backlog may have been dropped, so a tenant that looks new may have older rows.
    has_gap: bool,
    has_lost_tenants: bool,
    ticket: u64,
    versions: HashMap<Tenant, u64>,
    unsaved: HashSet<Tenant>,
    problem: Option<String>,
    cached_pages: usize,
}

struct Debt {
    owed: PendingRepair,
    /// The last ticket that does not have to wait for it.
    ticket: u64,
    requests: Vec<u64>,
    rows: u64,
}

/// What MySQL has yet to be told, in the order of these fields.
pub struct Unsaved {
    pub versions: Vec<Vec<(Tenant, u64)>>,
    pub checkpoint: Checkpoint,
    pub receipts: Vec<Receipt>,
    pub fulfilled: Vec<u64>,
}

pub struct Report {
    /// For the state key.
    pub state: State,
    pub built: bool,
    pub marker: u64,
    pub beat: LeaderStatus,
}

impl IndexBooks {
    fn owe(&mut self, owed: PendingRepair) -> &mut Debt {
        let debt =
            self.pending.get_or_insert(Debt { owed: owed.clone(), ticket: self.ticket, requests: vec![], rows: 0 });
        debt.owed = debt.owed.clone().and(Some(owed));
        debt
    }

    fn owed(&self) -> Option<PendingRepair> {
        self.running.iter().chain(&self.pending).map(|debt| debt.owed.clone()).reduce(|owed, more| owed.and(Some(more)))
    }

    fn owes_all(&self) -> bool {
        self.owed().is_some_and(|owed| owed.scope == Scope::All)
    }
}

impl Books {
    fn checkpoint(&self) -> Checkpoint {
        let index =
            |index: &IndexBooks| (index.name.clone(), IndexCheckpoint { owed: index.owed(), ..index.saved.clone() });
        let indexes = self.indexes.iter().map(index).collect();
        Checkpoint { format: FORMAT, source: self.source, position: self.position.clone(), indexes }
    }
}

impl Ledger {
    pub fn new(mut start: Checkpoint, names: Vec<String>, stamps: &HashMap<TenantRef, Stamp>, marker: u64) -> Self {
        let index = |name: String| {
            let mut index =
                IndexBooks { saved: start.indexes.remove(&name).unwrap_or_default(), name, ..IndexBooks::default() };
            index.saved.owed.take().map(|owed| index.owe(owed));
            index
        };
        let mut indexes: Vec<_> = names.into_iter().map(index).collect();
        for (TenantRef { index, tenant }, stamp) in stamps {
            indexes[*index].versions.insert(tenant.clone(), stamp.version);
            indexes[*index].has_lost_tenants |= !stamp.complete;
        }
        let books = Books {
            source: start.source,
            position: None,
            read: None,
            marker,
            indexes,
            barriers: VecDeque::new(),
            passed: (Instant::now(), Duration::ZERO),
            requests: HashSet::default(),
            fulfilled: Vec::new(),
            receipts: Vec::new(),
        };
        Self { books: Mutex::new(books), changed: watch::Sender::new(()) }
    }

    /// Signals whenever a report or the checkpoint may have changed in more than its position.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    fn change<T>(&self, change: impl FnOnce(&mut Books) -> T) -> T {
        let outcome = change(&mut self.books.lock());
        self.changed.send_replace(());
        outcome
    }

    pub fn start_from(&self, position: Option<Position>, dropped: Option<Cause>) {
        let mut books = self.books.lock();
        (books.read, books.position) = (position.clone(), position);
        for index in &mut books.indexes {
            if let Some(cause) = dropped {
                index.owe(PendingRepair::all(cause)).owed.cause = cause;
            }
            index.has_gap = index.owes_all();
        }
    }

    pub fn owe(&self, index: usize, owed: PendingRepair) {
        self.change(|books| _ = books.indexes[index].owe(owed));
    }

    pub fn accept(&self, requests: Vec<Request>) {
        for Request { id, index, scope } in requests {
            if self.books.lock().requests.insert(id) {
                self.change(|books| match books.indexes.iter_mut().find(|known| known.name == index) {
                    Some(index) => index.owe(PendingRepair { scope, cause: Cause::Requested }).requests.push(id),
                    None => tracing::warn!(index, "a reindex waits for an index that this worker does not have"),
                });
            }
        }
    }

    pub fn owes_everything(&self) -> bool {
        self.books.lock().indexes.iter().all(IndexBooks::owes_all)
    }

    pub fn owes(&self, index: usize) -> bool {
        self.books.lock().indexes[index].owed().is_some()
    }

    /// Starts the reconcile that is owed, if one is.
    pub fn begin(&self, index: usize) -> Option<PendingRepair> {
        let index = &mut self.books.lock().indexes[index];
        index.running = index.pending.take();
        index.running.as_ref().map(|debt| debt.owed.clone())
    }

    pub fn advance(&self, index: usize, rows: u64) {
        self.books.lock().indexes[index].running.iter_mut().for_each(|debt| debt.rows = rows);
    }

    pub fn finish(&self, index: usize) {
        self.change(|books| {
            let index = &mut books.indexes[index];
            let Some(debt) = index.running.take() else { return };
            index.saved.built |= debt.owed.scope == Scope::All;
            (index.has_gap, index.has_lost_tenants) = (false, false);
            books.fulfilled.extend(debt.requests);
        });
    }

    /// Whether tenants that get their first rows now are whole with them. If not, a reconcile will cover them.
    pub fn admit(&self, index: usize, tenants: &[Tenant], by_repair: bool) -> bool {
        self.change(|books| {
            let index = &mut books.indexes[index];
            let may_lack_rows = |owed: PendingRepair| {
                owed.cause != Cause::Requested && tenants.iter().any(|tenant| owed.scope.contains(tenant))
            };
            let are_whole = !by_repair && !index.has_gap && !index.owed().is_some_and(may_lack_rows);
            if !are_whole && !index.owed().is_some_and(|owed| tenants.iter().all(|tenant| owed.scope.contains(tenant)))
            {
                index.owe(PendingRepair { scope: Scope::of(tenants.iter().cloned()), cause: Cause::Drift });
            }
            are_whole
        })
    }

    /// Notes a barrier, issued after `tickets` were read.
    pub fn issue(&self, marker: u64, at: Instant, tickets: Vec<u64>) {
        let mut books = self.books.lock();
        books.marker = marker;
        books.barriers.push_back(Issued { number: marker, at, tickets });
    }

    pub fn note_read(&self, position: &Position) {
        self.books.lock().read = Some(position.clone());
    }

    pub fn read_so_far(&self) -> Option<Position> {
        self.books.lock().read.clone()
    }

    /// Whether Redis holds nothing that lies past the checkpoint.
    pub fn is_at_rest(&self) -> bool {
        let books = self.books.lock();
        books.read == books.position
    }

    pub fn note_version(&self, TenantRef { index, tenant }: &TenantRef, version: u64) {
        let index = &mut self.books.lock().indexes[*index];
        index.versions.insert(tenant.clone(), version);
        index.unsaved.insert(tenant.clone());
    }

    pub fn versions(&self, index: usize) -> Vec<(Tenant, u64)> {
        self.books.lock().indexes[index].versions.iter().map(|(tenant, version)| (tenant.clone(), *version)).collect()
    }

    /// Redis holds everything that the source handed over before `progress`.
    pub fn note_progress(&self, feed::Progress { position, receipt, barrier }: feed::Progress) {
        let is_news = receipt.is_some() || barrier.is_some();
        let mut books = self.books.lock();
        books.position = position.or(books.position.take());
        books.receipts.extend(receipt);
        while let Some(passed) = books.barriers.pop_front_if(|issued| Some(issued.number) <= barrier) {
            books.passed = (passed.at, passed.at.elapsed());
            books.indexes.iter_mut().zip(passed.tickets).for_each(|(index, ticket)| index.ticket = ticket);
        }
        self.changed.send_if_modified(|()| is_news);
    }

    pub fn note_problem(&self, index: usize, problem: Option<String>) {
        self.change(|books| books.indexes[index].problem = problem);
    }

    pub fn note_cached_pages(&self, index: usize, count: usize) {
        self.books.lock().indexes[index].cached_pages = count;
    }

    pub fn checkpoint(&self) -> Checkpoint {
        self.books.lock().checkpoint()
    }

    /// Whether somebody is waiting for a save.
    pub fn is_urgent(&self, saved: &Checkpoint) -> bool {
        let books = self.books.lock();
        !books.receipts.is_empty() || !books.fulfilled.is_empty() || books.checkpoint().indexes != saved.indexes
    }

    pub fn has_unsaved_versions(&self) -> bool {
        self.books.lock().indexes.iter().any(|index| !index.unsaved.is_empty())
    }

    /// With `everything`, also the versions that an interrupted save may have taken.
    pub fn take_unsaved(&self, everything: bool) -> Unsaved {
        let mut books = self.books.lock();
        let versions = |index: &mut IndexBooks| {
            let unsaved = std::mem::take(&mut index.unsaved);
            let tenants: Vec<_> = if everything { index.versions.keys().collect() } else { unsaved.iter().collect() };
            tenants.into_iter().map(|tenant| (tenant.clone(), index.versions[tenant])).collect()
        };
        Unsaved {
            versions: books.indexes.iter_mut().map(versions).collect(),
            checkpoint: books.checkpoint(),
            receipts: std::mem::take(&mut books.receipts),
            fulfilled: std::mem::take(&mut books.fulfilled),
        }
    }

    pub fn report(&self, index: usize, leader: &str, estimated_rows: u64) -> Report {
        let books = self.books.lock();
        let (index, (issued_at, took)) = (&books.indexes[index], books.passed);
        let lag = issued_at.elapsed().saturating_sub(PULSE + PULSE / 4).max(took);
        let debt = index.running.as_ref().or(index.pending.as_ref());
        let state = if debt.is_some() { State::Rebuilding } else { State::Live };
        let beat = LeaderStatus {
            state: if lag > MAX_LAG || index.problem.is_some() { State::Stale } else { state },
            leader: leader.into(),
            position: books.position.as_ref().map(Position::to_string),
            lag_seconds: lag.as_secs_f64(),
            cached_pages: index.cached_pages,
            ticket: debt.map_or(index.ticket, |debt| debt.ticket),
            reconcile: debt.map(|debt| RepairProgress { cause: debt.owed.cause, rows: debt.rows, estimated_rows }),
            problem: index.problem.clone(),
        };
        let is_whole = index.saved.built && !index.has_lost_tenants;
        Report {
            state: if is_whole { state } else { State::Incomplete },
            built: index.saved.built,
            marker: books.marker,
            beat,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_outlasts_the_repairs_before_it_but_not_those_after() {
        let ledger = Ledger::new(Checkpoint::default(), vec!["a".into()], &HashMap::default(), 0);
        let pass = |ticket| {
            ledger.issue(ticket, Instant::now(), vec![ticket]);
            ledger.note_progress(feed::Progress { barrier: Some(ticket), ..feed::Progress::default() });
        };
        let ticket = || ledger.report(0, "", 0).beat.ticket;

        pass(1);
        ledger.owe(0, PendingRepair::all(Cause::Cascade));
        ledger.begin(0);
        pass(2);
        ledger.owe(0, PendingRepair::all(Cause::Cascade));
        pass(3);
        assert_eq!(ticket(), 1);
        ledger.finish(0);
        assert_eq!(ticket(), 2);
        assert!(ledger.checkpoint().indexes["a"].owed.is_some());
        ledger.begin(0);
        ledger.finish(0);
        assert_eq!(ticket(), 3);
    }
}
