//! An index's repairs: the one under way, and the one that waits for it. It does no I/O.

use crate::coordination::checkpoint::IndexCheckpoint;
use crate::coordination::requests::Request;
use crate::model::repair::{Cause, PendingRepair, Scope};
use crate::model::row::Tenant;
use crate::model::{HashMap, HashSet};
use crate::redis::index_meta::RepairProgress;

#[derive(Default)]
pub struct Repairs {
    /// Whether a first build has finished.
    pub built: bool,
    pub needs_comparison: bool,
    /// Some tenant's keys were found missing or unfinished, and have not been repaired since.
    pub lacks_tenants: bool,
    running: Option<Repair>,
    waiting: Option<Repair>,
    /// Tenants whose keys are being dropped. That needs a repair only if it is interrupted.
    emptying: HashMap<Tenant, Repair>,
    accepted: HashSet<u64>,
    /// The `reindex` requests that are done.
    pub fulfilled: Vec<u64>,
}

struct Repair {
    pending: PendingRepair,
    /// The last ticket that does not have to wait for it.
    ticket: u64,
    requests: Vec<u64>,
    /// The tenants that are not whole until it has run, whatever the running repair does.
    partial_tenants: HashSet<Tenant>,
    rows_read: u64,
}

impl Repair {
    fn new(pending: PendingRepair, ticket: u64) -> Self {
        Self { pending, ticket, requests: Vec::new(), partial_tenants: HashSet::default(), rows_read: 0 }
    }
}

impl Repairs {
    pub fn new(plan: &IndexCheckpoint) -> Self {
        let waiting = plan.repair.clone().map(|repair| Repair::new(repair, 0));
        Self { built: plan.built, needs_comparison: plan.needs_comparison, waiting, ..Self::default() }
    }

    pub fn write_to(&self, checkpoint: &mut IndexCheckpoint) {
        checkpoint.built = self.built;
        checkpoint.needs_comparison = self.needs_comparison;
        checkpoint.repair = self.pending();
    }

    /// Every `wait` after `ticket` will wait for it.
    pub fn schedule(&mut self, repair: PendingRepair, ticket: u64) {
        self.enqueue(Repair::new(repair, ticket));
    }

    fn enqueue(&mut self, later: Repair) {
        let Some(waiting) = &mut self.waiting else {
            self.waiting = Some(later);
            return;
        };
        waiting.pending = waiting.pending.clone().and(later.pending);
        waiting.ticket = waiting.ticket.min(later.ticket);
        waiting.requests.extend(later.requests);
        waiting.partial_tenants.extend(later.partial_tenants);
    }

    /// A request stays in MySQL until it is done, so it comes again and again.
    pub fn accept(&mut self, request: Request, ticket: u64) {
        if self.accepted.insert(request.id) {
            let pending = PendingRepair { scope: request.scope, cause: Cause::Requested };
            self.enqueue(Repair { requests: vec![request.id], ..Repair::new(pending, ticket) });
        }
    }

    fn all(&self) -> impl Iterator<Item = &Repair> {
        self.running.iter().chain(&self.waiting).chain(self.emptying.values())
    }

    /// What the next leader would have to repair.
    pub fn pending(&self) -> Option<PendingRepair> {
        PendingRepair::merged(self.all().map(|repair| repair.pending.clone()))
    }

    pub fn last_free_ticket(&self) -> u64 {
        self.all().map(|repair| repair.ticket).min().unwrap_or(u64::MAX)
    }

    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    pub fn progress(&self) -> Option<RepairProgress> {
        let repair = self.running.as_ref().or(self.waiting.as_ref())?;
        Some(RepairProgress { cause: repair.pending.cause, rows: repair.rows_read, estimated_rows: 0 })
    }

    /// Starts the repair that waits, if one does.
    pub fn begin(&mut self) -> Option<PendingRepair> {
        self.running = self.waiting.take();
        self.running.as_ref().map(|repair| repair.pending.clone())
    }

    pub fn note_rows_read(&mut self, rows: u64) {
        if let Some(running) = &mut self.running {
            running.rows_read = rows;
        }
    }

    pub fn finish(&mut self) {
        let Some(repair) = self.running.take() else { return };
        self.built |= repair.pending.scope == Scope::All;
        self.lacks_tenants = false;
        self.fulfilled.extend(repair.requests);
    }

    /// Whatever was under way has to start again.
    pub fn interrupt(&mut self) {
        let unfinished = self.running.take().into_iter().chain(self.waiting.take());
        for repair in unfinished.chain(std::mem::take(&mut self.emptying).into_values()) {
            self.enqueue(repair);
        }
    }

    pub fn begin_emptying(&mut self, tenants: &[Tenant], ticket: u64) {
        for tenant in tenants {
            let repair = Repair::new(PendingRepair::of_tenants([tenant.clone()], Cause::Emptied), ticket);
            self.emptying.insert(tenant.clone(), repair);
        }
    }

    pub fn finish_emptying(&mut self, tenant: &Tenant) {
        self.emptying.remove(tenant);
    }

    /// Whether a tenant that gets its first rows from the stream is whole with them.
    pub fn admit_from_stream(&mut self, tenant: &Tenant) -> bool {
        if let Some(waiting) = self.waiting.as_mut().filter(|repair| repair.pending.may_lack_rows_of(tenant)) {
            waiting.partial_tenants.insert(tenant.clone());
            return false;
        }
        !self.running.as_ref().is_some_and(|repair| repair.pending.may_lack_rows_of(tenant))
    }

    /// The tenant has turned out to be damaged, perhaps by the running repair. Whoever waits for that waits for this too.
    pub fn schedule_for_damage(&mut self, tenant: &Tenant, ticket: u64) {
        let pending = PendingRepair::of_tenants([tenant.clone()], Cause::RedisLoss);
        let mut repair = Repair::new(pending, ticket.min(self.last_free_ticket()));
        repair.partial_tenants.insert(tenant.clone());
        self.enqueue(repair);
    }

    /// Sees to it that some repair will make the tenant whole.
    pub fn cover(&mut self, tenant: &Tenant, ticket: u64) {
        if !self.running.iter().chain(&self.waiting).any(|repair| repair.pending.scope.contains(tenant)) {
            self.schedule(
                PendingRepair::of_tenants([tenant.clone()], Cause::Drift),
                ticket.min(self.last_free_ticket()),
            );
        }
    }

    /// Whether the running repair leaves the tenant whole.
    pub fn makes_whole(&self, tenant: &Tenant) -> bool {
        let is_partial = self.waiting.as_ref().is_some_and(|repair| repair.partial_tenants.contains(tenant));
        !is_partial && self.running.as_ref().is_some_and(|repair| repair.pending.scope.contains(tenant))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reindex() -> Request {
        Request { id: 1, index: String::new(), scope: Scope::All }
    }

    #[test]
    fn a_wait_outlasts_the_repairs_before_it_but_not_those_after() {
        let mut repairs = Repairs::default();
        repairs.schedule(PendingRepair::of_index(Cause::Cascade), 1);
        repairs.begin();
        repairs.schedule(PendingRepair::of_index(Cause::Cascade), 2);
        assert_eq!(repairs.last_free_ticket(), 1);
        repairs.finish();
        assert_eq!(repairs.last_free_ticket(), 2);
        repairs.begin();
        repairs.finish();
        assert_eq!(repairs.pending(), None);
    }

    #[test]
    fn a_wait_also_outlasts_the_repair_of_what_its_repair_has_torn() {
        let mut repairs = Repairs::default();
        repairs.accept(reindex(), 1);
        repairs.begin();
        repairs.schedule_for_damage(&Tenant::named("7"), 2);
        assert!(!repairs.makes_whole(&Tenant::named("7")));
        repairs.finish();
        assert_eq!(repairs.last_free_ticket(), 1);
    }

    #[test]
    fn a_reindex_does_not_hide_a_later_reason_for_distrust() {
        let tenant = Tenant::named("7");
        let mut repairs = Repairs::default();
        repairs.accept(reindex(), 0);
        assert!(repairs.admit_from_stream(&tenant));
        repairs.schedule(PendingRepair::of_index(Cause::Statement), 0);
        assert!(!repairs.admit_from_stream(&tenant));
    }

    #[test]
    fn a_repair_does_not_open_a_tenant_whose_rows_only_the_next_one_finds() {
        let tenant = Tenant::named("7");
        let mut repairs = Repairs::default();
        repairs.accept(reindex(), 0);
        repairs.begin();
        repairs.schedule(PendingRepair::of_index(Cause::Schema), 0);
        assert!(!repairs.admit_from_stream(&tenant));
        assert!(!repairs.makes_whole(&tenant));
        repairs.finish();
        repairs.begin();
        assert!(repairs.makes_whole(&tenant));
    }
}
