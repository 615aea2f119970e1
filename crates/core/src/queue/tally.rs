//! The counts of a queue and of each subqueue, so that no question about them needs a search.

use std::collections::BTreeMap;

use super::Subqueue;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Tally {
    pub(super) messages: u64,
    pub(super) bytes: u64,
    pub(super) locked: u64,
    pub(super) readers: u64,
    /// Of those readers.
    pub(super) receivers: u64,
    pub(super) exclusive: u64,
}

#[derive(Debug, Default)]
pub(super) struct Tallies(BTreeMap<Subqueue, Tally>);

impl Tallies {
    pub(super) fn of(&self, subqueue: &Subqueue) -> Tally {
        self.0.get(subqueue).copied().unwrap_or_default()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&Subqueue, &Tally)> {
        self.0.iter()
    }

    pub(super) fn change(&mut self, subqueue: &Subqueue, change: impl FnOnce(&mut Tally)) {
        let tally = self.0.entry(subqueue.clone()).or_default();
        change(tally);
        if subqueue.is_some() && *tally == Tally::default() {
            self.0.remove(subqueue);
        }
    }
}
