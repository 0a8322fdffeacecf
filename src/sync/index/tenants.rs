//! Every tenant of an index, with the version that Redis is known to have reached. It does no I/O.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use roaring::RoaringBitmap;

use crate::model::repair::Scope;
use crate::model::row::Tenant;
use crate::redis::stamp::Stamp;

/// The sets below hold the places of tenants.
#[derive(Default)]
pub struct Tenants {
    versions: IndexMap<Tenant, u64, RandomState>,
    /// MySQL has an earlier version of these, or none.
    unsaved: RoaringBitmap,
    /// Redis has lost writes of these, and no repair has covered them since.
    lost: RoaringBitmap,
    has_incomplete: bool,
    found_pending: Vec<Tenant>,
    /// The highest that a forgotten tenant has had.
    pub forgotten_version: u64,
}

/// One pass over all tenants. It goes backwards, so that forgetting one meanwhile makes it miss no other.
#[derive(Default)]
pub struct Round {
    /// Nothing before its start.
    remaining: Option<usize>,
}

impl Tenants {
    /// Adds a tenant as a new leader finds it: with the version in MySQL, and the stamp in Redis.
    pub fn add_found(&mut self, tenant: Tenant, saved: Option<u64>, stamp: Option<Stamp>) {
        if stamp.is_some_and(|stamp| stamp.is_pending) {
            self.found_pending.push(tenant.clone());
        }
        let in_redis = stamp.map_or(0, |stamp| stamp.version);
        let (place, _) = self.versions.insert_full(tenant, in_redis.max(saved.unwrap_or(0)));
        // The last leader may have died between a commit and saving its version. A replay would then change nothing.
        if Some(in_redis) > saved {
            self.unsaved.insert(place as u32);
        }
        let is_complete = stamp.is_some_and(|stamp| stamp.complete);
        self.has_incomplete |= !is_complete;
        // MySQL hears of a tenant first. So one that it does not know has been forgotten, and Redis has gone back in time.
        if !is_complete || Some(in_redis) < saved || saved.is_none() {
            self.lost.insert(place as u32);
        }
    }

    pub fn take_found_pending(&mut self) -> Vec<Tenant> {
        std::mem::take(&mut self.found_pending)
    }

    /// Redis has reached this version.
    pub fn note_version(&mut self, tenant: &Tenant, version: u64) {
        let entry = self.versions.entry(tenant.clone());
        let place = entry.index();
        let known = entry.or_default();
        if version > *known {
            *known = version;
            self.unsaved.insert(place as u32);
        }
    }

    /// The version that the tenant's stamp must have reached; nothing if it is known to have fallen behind.
    pub fn expected_version(&self, tenant: &Tenant) -> Option<u64> {
        let (place, _, &version) = self.versions.get_full(tenant)?;
        (!self.lost.contains(place as u32)).then_some(version)
    }

    /// The version that both servers have; nothing while they differ.
    pub fn saved_version(&self, tenant: &Tenant) -> Option<u64> {
        let place = self.versions.get_index_of(tenant)? as u32;
        self.expected_version(tenant).filter(|_| !self.unsaved.contains(place))
    }

    /// The last tenant takes its place.
    pub fn forget(&mut self, tenant: &Tenant) {
        let Some((place, _, version)) = self.versions.swap_remove_full(tenant) else { return };
        self.forgotten_version = self.forgotten_version.max(version);
        let last = self.len() as u32;
        for set in [&mut self.unsaved, &mut self.lost] {
            set.remove(place as u32);
            if set.remove(last) {
                set.insert(place as u32);
            }
        }
    }

    pub fn note_lost(&mut self, tenant: &Tenant) {
        self.lost.extend(self.versions.get_index_of(tenant).map(|place| place as u32));
    }

    pub fn note_repaired(&mut self, tenants: &[Tenant]) {
        for place in tenants.iter().filter_map(|tenant| self.versions.get_index_of(tenant)) {
            self.lost.remove(place as u32);
        }
    }

    pub fn is_lost(&self, tenant: &Tenant) -> bool {
        self.versions.get_index_of(tenant).is_some_and(|place| self.lost.contains(place as u32))
    }

    pub fn len(&self) -> usize {
        self.versions.len()
    }

    pub fn contains(&self, tenant: &Tenant) -> bool {
        self.versions.contains_key(tenant)
    }

    /// Up to `count` more tenants; nothing once the round is over.
    pub fn next(&self, round: &mut Round, count: usize) -> Option<Vec<Tenant>> {
        let end = round.remaining.map_or(self.len(), |remaining| remaining.min(self.len()));
        let start = *round.remaining.insert(end.saturating_sub(count));
        (start < end).then(|| (start..end).map(|place| self.at(place).0.clone()).collect())
    }

    /// Like [`Self::next`], but it goes on from the start once it has come to the end.
    pub fn next_in_circle(&self, round: &mut Round, count: usize) -> Vec<Tenant> {
        let count = count.min(self.len());
        let mut tenants = self.next(round, count).unwrap_or_default();
        if tenants.len() < count {
            *round = Round::default();
            tenants.extend(self.next(round, count - tenants.len()).unwrap_or_default());
        }
        tenants
    }

    fn at(&self, place: usize) -> (&Tenant, u64) {
        let (tenant, &version) = self.versions.get_index(place).expect("the sets hold only places that are taken");
        (tenant, version)
    }

    pub fn lost_scope(&self) -> Option<Scope> {
        let lost = self.lost.iter().map(|place| self.at(place as usize).0.clone());
        (!self.lost.is_empty()).then(|| Scope::of(lost))
    }

    pub fn has_intact(&self) -> bool {
        (self.lost.len() as usize) < self.len()
    }

    /// Whether one was found without a whole set of keys.
    pub fn has_incomplete(&self) -> bool {
        self.has_incomplete
    }

    pub fn has_unsaved(&self) -> bool {
        !self.unsaved.is_empty()
    }

    pub fn unsaved(&self) -> Vec<(Tenant, u64)> {
        let unsaved = self.unsaved.iter().map(|place| self.at(place as usize));
        unsaved.map(|(tenant, version)| (tenant.clone(), version)).collect()
    }

    pub fn note_saved(&mut self, saved: &[(Tenant, u64)]) {
        for (tenant, version) in saved {
            if let Some((place, ..)) = self.versions.get_full(tenant).filter(|(.., current)| *current == version) {
                self.unsaved.remove(place as u32);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_round_misses_no_tenant_while_others_are_forgotten() {
        let mut tenants = Tenants::default();
        let named = |number: u64| Tenant::named(&number.to_string());
        (0..10).for_each(|number| tenants.note_version(&named(number), number + 1));
        tenants.note_lost(&named(9));
        let mut round = Round::default();
        let mut seen = tenants.next(&mut round, 3).unwrap();
        tenants.forget(&named(1));
        tenants.forget(&named(8));
        seen.extend(std::iter::from_fn(|| tenants.next(&mut round, 3)).flatten());
        assert!([0, 2, 3, 4, 5, 6, 7, 9].iter().all(|&number| seen.contains(&named(number))));
        assert_eq!((tenants.lost_scope(), tenants.forgotten_version), (Some(Scope::of([named(9)])), 9));
    }

    #[test]
    fn a_stamp_is_judged_by_the_version_in_mysql() {
        let stamp = |version, complete| Some(Stamp { epoch: 1, version, complete, page_edits: 0, is_pending: false });
        for (saved, stamp, is_lost, is_unsaved) in [
            (Some(5), stamp(5, true), false, false),
            (Some(5), stamp(6, true), false, true),
            (None, stamp(0, true), true, true),
            (Some(5), stamp(4, true), true, false),
            (Some(5), stamp(5, false), true, false),
            (Some(0), None, true, false),
        ] {
            let mut tenants = Tenants::default();
            tenants.add_found(Tenant::named("7"), saved, stamp);
            assert_eq!(
                (tenants.lost_scope().is_some(), tenants.has_unsaved()),
                (is_lost, is_unsaved),
                "{saved:?} {stamp:?}"
            );
        }
    }
}
