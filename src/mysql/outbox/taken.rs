//! The entries that have been read from the outbox and not yet deleted, as runs of ids.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

#[derive(Default)]
pub struct Taken {
    /// Each run's last id, by its first.
    runs: BTreeMap<u64, u64>,
}

impl Taken {
    /// `ids` are rising, and new. Returns their runs.
    pub fn add(&mut self, ids: &[u64]) -> Vec<RangeInclusive<u64>> {
        let runs: Vec<_> = ids.chunk_by(|id, next| id + 1 == *next).map(|run| run[0]..=run[run.len() - 1]).collect();
        self.runs.extend(runs.iter().map(|run| (*run.start(), *run.end())));
        runs
    }

    pub fn remove(&mut self, runs: &[RangeInclusive<u64>]) {
        for run in runs {
            self.runs.remove(run.start());
        }
    }

    pub fn contains(&self, id: u64) -> bool {
        self.end_of_run(id).is_some()
    }

    /// Moves `after` past the taken ids that follow it without a gap.
    pub fn skip(&self, mut after: u64) -> u64 {
        while let Some(last) = self.end_of_run(after + 1) {
            after = last;
        }
        after
    }

    fn end_of_run(&self, id: u64) -> Option<u64> {
        self.runs.range(..=id).next_back().map(|(_, &last)| last).filter(|&last| id <= last)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_is_never_skipped() {
        let mut taken = Taken::default();
        let first = taken.add(&[1, 2, 3]);
        taken.add(&[4, 6]);
        assert_eq!([0, 2, 4, 5].map(|after| taken.skip(after)), [4, 4, 4, 6]);
        taken.remove(&first);
        assert_eq!([0, 3].map(|after| taken.skip(after)), [0, 4]);
    }
}
