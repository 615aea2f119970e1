//! The positions that a lane has gone on without, so that a late message is told from a duplicate.

use serde::{Deserialize, Serialize};

/// The most gaps that a lane remembers, since they are written with each of its messages.
const GAPS: usize = 64;

/// Oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Gaps(Vec<Gap>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Gap {
    pub(super) stream: u64,
    pub(super) first: u64,
    pub(super) last: u64,
}

impl Gaps {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn add(&mut self, gap: Gap) {
        self.0.push(gap);
        self.trim();
    }

    /// Takes a position out, and tells whether it was in a gap.
    pub(super) fn fill(&mut self, stream: u64, position: u64) -> bool {
        let holds = |gap: &Gap| gap.stream == stream && (gap.first..=gap.last).contains(&position);
        let Some(at) = self.0.iter().position(holds) else { return false };
        let gap = self.0[at];
        let before = (gap.first < position).then(|| Gap { last: position - 1, ..gap });
        let after = (position < gap.last).then(|| Gap { first: position + 1, ..gap });
        self.0.splice(at..=at, before.into_iter().chain(after));
        self.trim();
        true
    }

    /// A sender that has gone back uses these numbers again, for other messages.
    pub(super) fn forget_from(&mut self, stream: u64) {
        self.0.retain(|gap| gap.stream < stream);
    }

    fn trim(&mut self) {
        self.0.drain(..self.0.len().saturating_sub(GAPS));
    }
}
