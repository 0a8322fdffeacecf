//! Bounds how many requests of a costly kind are under way, and keeps one tenant from taking all of those turns.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::caller::TenantCaller;
use crate::error::{Error, Result};
use crate::model::HashMap;

pub struct Turns {
    /// What they are for, in the plural.
    name: &'static str,
    all: Arc<Semaphore>,
    per_tenant: usize,
    /// By index and tenant, for those that have a turn or wait for one.
    of_tenants: Mutex<HashMap<(String, String), Weak<Semaphore>>>,
}

impl Turns {
    pub fn new(name: &'static str, in_all: usize, per_tenant: usize) -> Self {
        Self { name, all: Arc::new(Semaphore::new(in_all)), per_tenant, of_tenants: Mutex::default() }
    }

    /// The turn lasts as long as what is returned.
    pub async fn wait_for_one(&self, caller: &TenantCaller) -> Result<[Option<OwnedSemaphorePermit>; 2]> {
        let seconds = caller.searcher.config().pages.timeout_seconds;
        let own = self.of_tenant((caller.index.clone(), caller.tenant.clone()));
        let waiting = async { [own.acquire_owned().await.ok(), self.all.clone().acquire_owned().await.ok()] };
        let turn = tokio::time::timeout(Duration::from_secs(seconds.into()), waiting).await;
        turn.map_err(|_| {
            Error::Timeout(format!("other {} were still under way after {seconds} s; ask again", self.name))
        })
    }

    fn of_tenant(&self, tenant: (String, String)) -> Arc<Semaphore> {
        let mut of_tenants = self.of_tenants.lock();
        of_tenants.retain(|_, turns| turns.strong_count() > 0);
        let known = of_tenants.get(&tenant).and_then(Weak::upgrade);
        let turns = known.unwrap_or_else(|| Arc::new(Semaphore::new(self.per_tenant)));
        of_tenants.insert(tenant, Arc::downgrade(&turns));
        turns
    }
}
