//! What an index knows of when its messages expire.

use std::collections::BTreeMap;

use postroad_model::Timestamp;

use crate::{Entry, Section};

#[derive(Debug)]
pub(super) struct Expiries {
    pub(super) in_windows: BTreeMap<(Timestamp, u64), Section>,
    /// No message outside of the windows expires before this.
    pub(super) earliest_stored: Timestamp,
    pub(super) paused_until: Timestamp,
}

impl Default for Expiries {
    fn default() -> Self {
        let (in_windows, paused_until) = Default::default();
        Self { in_windows, earliest_stored: Timestamp::NEVER, paused_until }
    }
}

impl Expiries {
    pub(super) fn insert(&mut self, lookup: u64, entry: &Entry) {
        if entry.expires_at != Timestamp::NEVER {
            self.in_windows.insert((entry.expires_at, lookup), Section::of(entry));
        }
    }

    pub(super) fn remove(&mut self, lookup: u64, entry: &Entry) {
        self.in_windows.remove(&(entry.expires_at, lookup));
    }

    pub(super) fn note_stored(&mut self, expires_at: Timestamp) {
        self.earliest_stored = self.earliest_stored.min(expires_at);
    }

    pub(super) fn next_scan(&self) -> Timestamp {
        self.earliest_stored.max(self.paused_until)
    }
}
