//! The messages of a queue that are out of readers' reach, and why.

use std::collections::{BTreeMap, BTreeSet};

use postroad_model::Timestamp;
use postroad_protocol::ReadMode;

use crate::{Entry, ReaderId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Hold {
    Reader {
        reader: ReaderId,
        mode: ReadMode,
        /// Whether it is to be discarded if it comes back.
        purged: bool,
    },
    /// Until its `not_before`.
    RetryDelay,
    /// The ledger is recording a failed attempt.
    Aborting {
        purged: bool,
    },
    Discarding,
    /// It is due, and the ledger is moving it to the end of the queue.
    Activating,
}

#[derive(Debug, Default)]
pub(super) struct Holds {
    held: BTreeMap<u64, (Entry, Hold)>,
    /// When each delayed message comes back or expires. Under a reader none expires.
    delays: BTreeSet<(Timestamp, u64)>,
    discarding_bytes: u64,
    activating: usize,
}

impl Holds {
    pub(super) fn contains(&self, lookup: u64) -> bool {
        self.held.contains_key(&lookup)
    }

    pub(super) fn get(&self, lookup: u64) -> Option<&(Entry, Hold)> {
        self.held.get(&lookup)
    }

    pub(super) fn all(&self) -> &BTreeMap<u64, (Entry, Hold)> {
        &self.held
    }

    pub(super) fn discarding_bytes(&self) -> u64 {
        self.discarding_bytes
    }

    pub(super) fn is_activating(&self) -> bool {
        self.activating > 0
    }

    pub(super) fn next_delay(&self) -> Option<(Timestamp, u64)> {
        self.delays.first().copied()
    }

    pub(super) fn insert(&mut self, lookup: u64, entry: Entry, hold: Hold) {
        match hold {
            Hold::RetryDelay => drop(self.delays.insert((end_of_delay(&entry), lookup))),
            Hold::Discarding => self.discarding_bytes += u64::from(entry.size),
            Hold::Activating => self.activating += 1,
            _ => {}
        }
        self.held.insert(lookup, (entry, hold));
    }

    pub(super) fn remove(&mut self, lookup: u64) -> Option<(Entry, Hold)> {
        let (entry, hold) = self.held.remove(&lookup)?;
        match hold {
            Hold::RetryDelay => drop(self.delays.remove(&(end_of_delay(&entry), lookup))),
            Hold::Discarding => self.discarding_bytes -= u64::from(entry.size),
            Hold::Activating => self.activating -= 1,
            _ => {}
        }
        Some((entry, hold))
    }

    pub(super) fn change(&mut self, lookup: u64, hold: Hold) {
        let (entry, _) = self.remove(lookup).expect("the message is held");
        self.insert(lookup, entry, hold);
    }
}

fn end_of_delay(entry: &Entry) -> Timestamp {
    entry.not_before.min(entry.expires_at)
}
