//! A tenant's latest commits, kept while blocks are being built for it.

use std::collections::VecDeque;

use crate::model::diff::Delta;
use crate::redis::stamp::VersionStep;

/// About eight full commits. A build that falls further behind is lost, and asked for again.
const MAX_WEIGHT: usize = 200_000;

#[derive(Default)]
pub struct Journal {
    /// How many are under way.
    pub builds: usize,
    commits: VecDeque<(VersionStep, Vec<Delta>)>,
    weight: usize,
}

impl Journal {
    pub fn push(&mut self, step: VersionStep, deltas: Vec<Delta>) {
        self.weight += weight_of(&deltas);
        self.commits.push_back((step, deltas));
        while self.weight > MAX_WEIGHT
            && let Some((_, oldest)) = self.commits.pop_front()
        {
            self.weight -= weight_of(&oldest);
        }
    }

    /// The commits that lead from one version to the other; nothing if one of them is not here.
    pub fn between(&self, from: u64, to: u64) -> Option<Vec<&[Delta]>> {
        let mut version = from;
        let mut found = Vec::new();
        for (step, deltas) in &self.commits {
            if step.before == version {
                version = step.after;
                found.push(deltas.as_slice());
            }
        }
        (version == to).then_some(found)
    }
}

pub fn weight_of(deltas: &[Delta]) -> usize {
    deltas.iter().map(Delta::weight).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_unbroken_chain_leads_anywhere() {
        let mut journal = Journal::default();
        for (before, after) in [(1, 2), (2, 3), (4, 5)] {
            journal.push(VersionStep { before, after }, Vec::new());
        }
        let commits = |from, to| journal.between(from, to).map(|commits| commits.len());
        assert_eq!([commits(5, 5), commits(4, 5), commits(1, 5), commits(0, 5)], [Some(0), Some(1), None, None]);
    }
}
