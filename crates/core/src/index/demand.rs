//! How large a queue's windows are: about as many messages as were taken from it in the last
//! second or two. So all windows together follow the computer's speed, not its backlog.

use std::time::Duration;

use postroad_model::Timestamp;

use super::pages::Sizes;

const PERIOD: Duration = Duration::from_secs(1);

/// A search by id or correlation id counts as taking this many.
const SEARCH: usize = 256;

#[derive(Debug, Default)]
pub(super) struct Demand {
    taken: usize,
    taken_before: usize,
    period_ends: Timestamp,
}

impl Demand {
    pub(super) fn count(&mut self) {
        self.taken += 1;
    }

    pub(super) fn count_search(&mut self) {
        self.taken += SEARCH;
    }

    pub(super) fn advance(&mut self, now: Timestamp) {
        if now >= self.period_ends {
            self.taken_before = std::mem::take(&mut self.taken);
            self.period_ends = now + PERIOD;
        }
    }

    pub(super) fn window(&self, sizes: Sizes) -> usize {
        self.taken.max(self.taken_before).clamp(sizes.least, sizes.most)
    }

    /// When the windows may shrink.
    pub(super) fn period_ends(&self) -> Timestamp {
        self.period_ends
    }
}
