//! The tenants that a process keeps in memory, within `pages.memory_mib`.
//!
//! All columns are charged for as long as they exist: while they are loaded, kept, or still read by a slow query.
//! Past the ceiling, the tenants unused for longest go.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use hashlink::LinkedHashMap;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::columns::Columns;
use crate::model::row::{Tenant, TenantRef};
use crate::redis::connection::Redis;
use crate::redis::keys::IndexKeys;
use crate::redis::{change_log, in_use};

/// What one query on a tenant that does not fit may always use, however low the ceiling.
const MIN_SCAN_BYTES: usize = 256 << 20;
/// What a [`Resident`] takes without its columns.
const RESIDENT_BYTES: usize = 512;
/// Loads are admitted by their expected size, in units of the ceiling divided by this.
const LOAD_UNITS: usize = 16;
const MIN_GROWTH_TO_COLLECT: usize = 2 << 20;
const SMALL_LOADS_AT_ONCE: usize = 8;
const RENEWAL: Duration = Duration::from_secs(60);
/// How long a tenant is taken not to fit before loading it is tried again.
const TOO_LARGE_FOR: Duration = Duration::from_secs(60);

pub struct Memory {
    ceiling: usize,
    used: Arc<AtomicUsize>,
    /// The one unused for longest comes first.
    residents: Mutex<LinkedHashMap<TenantRef, Arc<Resident>>>,
    /// By how much columns have grown since the allocator last gave memory back.
    grown: AtomicUsize,
    has_been_full: AtomicBool,
    permits_per_tenant: usize,
    small_loads: Semaphore,
    large_loads: Semaphore,
    scans: Arc<Semaphore>,
}

/// A tenant's columns, as they were at one version.
pub struct Snapshot {
    pub columns: Columns,
    pub version: u64,
    /// Every commit that had landed by then is in it.
    pub as_of: Instant,
    pub charge: Charge,
}

/// A tenant that is being queried.
pub struct Resident {
    /// Its share of the evaluations.
    pub permits: Arc<Semaphore>,
    /// Held while its columns are loaded or brought up to date.
    pub turn: Arc<tokio::sync::Mutex<()>>,
    snapshot: Mutex<Option<Arc<Snapshot>>>,
    found_too_large_at: Mutex<Option<Instant>>,
    renewed_at: Mutex<Option<Instant>>,
    charge: Charge,
}

/// Bytes that count against the ceiling until this is dropped.
pub struct Charge {
    bytes: AtomicUsize,
    used: Arc<AtomicUsize>,
    /// A scan's turn lasts as long as its columns do.
    _turn: Option<tokio::sync::OwnedSemaphorePermit>,
}

impl Memory {
    pub fn new(ceiling: usize, permits_per_tenant: usize) -> Self {
        Self {
            ceiling,
            used: Arc::default(),
            grown: AtomicUsize::new(0),
            residents: Mutex::default(),
            has_been_full: AtomicBool::new(false),
            permits_per_tenant,
            small_loads: Semaphore::new(SMALL_LOADS_AT_ONCE),
            large_loads: Semaphore::new(LOAD_UNITS * 3 / 4),
            scans: Arc::new(Semaphore::new(1)),
        }
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    pub fn ceiling(&self) -> usize {
        self.ceiling
    }

    /// The most for a tenant as it is loaded. What queries work out about it later can take as much again.
    pub fn load_limit(&self) -> usize {
        self.ceiling / 2
    }

    pub fn scan_limit(&self) -> usize {
        self.ceiling.max(MIN_SCAN_BYTES)
    }

    pub fn has_been_full(&self) -> bool {
        self.has_been_full.load(Relaxed)
    }

    /// Makes the tenant the first to go.
    pub fn mark_unused(&self, tenant: &TenantRef) {
        self.residents.lock().to_front(tenant);
    }

    pub fn snapshot(&self, tenant: &TenantRef) -> Option<Arc<Snapshot>> {
        self.residents.lock().get(tenant)?.snapshot()
    }

    /// Also marks the tenant as just used.
    pub fn resident(&self, tenant: &TenantRef) -> Arc<Resident> {
        let mut residents = self.residents.lock();
        if let Some(resident) = residents.to_back(tenant) {
            return resident.clone();
        }
        let resident = Arc::new(Resident {
            permits: Arc::new(Semaphore::new(self.permits_per_tenant)),
            turn: Arc::default(),
            snapshot: Mutex::default(),
            found_too_large_at: Mutex::default(),
            renewed_at: Mutex::default(),
            charge: self.new_charge(),
        });
        residents.insert(tenant.clone(), resident.clone());
        drop(residents);
        self.set(&resident.charge, RESIDENT_BYTES);
        resident
    }

    /// Waits until the loads under way leave room for one more. A small one never waits behind a large one.
    pub async fn admit_load(&self, expected_bytes: usize) -> Option<SemaphorePermit<'_>> {
        let unit = (self.ceiling / LOAD_UNITS).max(1);
        if expected_bytes <= unit / 4 {
            return self.small_loads.acquire().await.ok();
        }
        let units = expected_bytes.min(self.load_limit()).div_ceil(unit).clamp(1, LOAD_UNITS / 2);
        self.large_loads.acquire_many(units as u32).await.ok()
    }

    pub fn new_charge(&self) -> Charge {
        Charge { bytes: 0.into(), used: self.used.clone(), _turn: None }
    }

    /// Waits until no other query has columns of its own.
    pub async fn new_scan_charge(&self) -> Charge {
        let mut charge = self.new_charge();
        charge._turn = self.scans.clone().acquire_owned().await.ok();
        charge
    }

    /// Call it after the columns may have grown.
    pub fn weigh(&self, snapshot: &Snapshot) {
        self.set(&snapshot.charge, snapshot.columns.bytes());
    }

    pub fn set(&self, charge: &Charge, bytes: usize) {
        let before = charge.bytes.swap(bytes, Relaxed);
        self.used.fetch_add(bytes.wrapping_sub(before), Relaxed);
        if bytes <= before {
            return;
        }
        if self.used() > self.ceiling {
            self.evict();
        }
        self.note_growth(bytes - before);
    }

    /// The allocator keeps freed memory for a while. Columns that grow and go would leave it holding several times the
    /// ceiling, so it is made to give that back as they do.
    fn note_growth(&self, bytes: usize) {
        let grown = self.grown.fetch_add(bytes, Relaxed) + bytes;
        if grown > (self.ceiling / 16).max(MIN_GROWTH_TO_COLLECT) {
            self.grown.store(0, Relaxed);
            give_back_freed_memory();
        }
    }

    fn evict(&self) {
        self.has_been_full.store(true, Relaxed);
        let mut excess = self.used().saturating_sub(self.ceiling);
        let mut evicted = Vec::new();
        let mut idle = Vec::new();
        let mut residents = self.residents.lock();
        for (tenant, resident) in residents.iter() {
            if excess == 0 {
                break;
            }
            if let Some(snapshot) = resident.take_snapshot() {
                excess = excess.saturating_sub(snapshot.charge.bytes.load(Relaxed));
                evicted.push(snapshot);
            }
            // One that is being queried keeps its entry, and so its share of the permits.
            if Arc::strong_count(resident) == 1 {
                excess = excess.saturating_sub(RESIDENT_BYTES);
                idle.push(tenant.clone());
            }
        }
        for tenant in idle {
            residents.remove(&tenant);
        }
        // Other queries need the lock while the columns are freed.
        drop(residents);
        drop(evicted);
    }
}

/// The allocator is the binary's. A program that uses the library has its own.
fn give_back_freed_memory() {
    #[cfg(feature = "cli")]
    {
        let is_forced = true;
        mimalloc::collect(is_forced);
    }
}

impl Resident {
    pub fn snapshot(&self) -> Option<Arc<Snapshot>> {
        self.snapshot.lock().clone()
    }

    pub fn take_snapshot(&self) -> Option<Arc<Snapshot>> {
        self.snapshot.lock().take()
    }

    pub fn keep(&self, snapshot: Arc<Snapshot>) {
        *self.snapshot.lock() = Some(snapshot);
    }

    pub fn forget(&self) {
        self.take_snapshot();
    }

    pub fn note_too_large(&self) {
        *self.found_too_large_at.lock() = Some(Instant::now());
    }

    pub fn is_too_large(&self) -> bool {
        self.found_too_large_at.lock().is_some_and(|at| at.elapsed() < TOO_LARGE_FOR)
    }

    /// True once a minute.
    pub fn is_due_for_renewal(&self) -> bool {
        let mut renewed_at = self.renewed_at.lock();
        let is_due = renewed_at.is_none_or(|at| at.elapsed() >= RENEWAL);
        if is_due {
            *renewed_at = Some(Instant::now());
        }
        is_due
    }

    /// Keeps the tenant listed as in use, and its change log open. Only speed depends on either.
    pub async fn renew(self: Arc<Self>, redis: Redis, keys: IndexKeys, tenant: Tenant) {
        let renewing = async {
            if self.snapshot().is_some() {
                change_log::open(&redis, &keys.tenant(&tenant)).await?;
            }
            in_use::note(&redis, &keys, &tenant).await
        };
        if let Err(error) = renewing.await {
            tracing::debug!(%error, "cannot note that a tenant is in use");
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.used.fetch_sub(*self.bytes.get_mut(), Relaxed);
    }
}
