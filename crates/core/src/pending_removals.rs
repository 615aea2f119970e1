//! Removing many messages without one huge commit.

use std::collections::{BTreeMap, BTreeSet};

use postroad_model::LookupId;

/// The ledger may load every message of a proposal, so these bound its memory and its pause.
const CHUNK_MESSAGES: usize = 1024;
const CHUNK_BYTES: u64 = 8 << 20;

/// Messages that a queue wants rid of, handed to the ledger one chunk at a time.
#[derive(Debug)]
pub(crate) struct PendingRemovals<T> {
    waiting: BTreeMap<u64, (u32, T)>,
    proposed: BTreeSet<u64>,
}

impl<T> Default for PendingRemovals<T> {
    fn default() -> Self {
        Self { waiting: BTreeMap::new(), proposed: BTreeSet::new() }
    }
}

impl<T> PendingRemovals<T> {
    pub(crate) fn add(&mut self, lookup: u64, size: u32, fate: T) {
        self.waiting.insert(lookup, (size, fate));
    }

    /// Notes that the ledger has dealt with a message, for whatever reason.
    pub(crate) fn done(&mut self, lookup: u64) {
        self.waiting.remove(&lookup);
        self.proposed.remove(&lookup);
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.proposed.is_empty()
    }

    /// How many more it takes before it has `piece`. Zero while it has over half of that, so that
    /// the store is read in pages and not for each message that has left.
    pub(crate) fn room(&self, piece: usize) -> usize {
        let pending = self.waiting.len() + self.proposed.len();
        if pending > piece / 2 { 0 } else { piece - pending }
    }

    /// The next chunk, once the one before it is done.
    pub(crate) fn next_chunk(&mut self) -> Option<Vec<(LookupId, T)>> {
        if !self.proposed.is_empty() || self.waiting.is_empty() {
            return None;
        }
        let (mut chunk, mut bytes) = (Vec::new(), 0);
        while chunk.len() < CHUNK_MESSAGES
            && bytes < CHUNK_BYTES
            && let Some((lookup, (size, fate))) = self.waiting.pop_first()
        {
            bytes += u64::from(size);
            self.proposed.insert(lookup);
            chunk.push((LookupId(lookup), fate));
        }
        Some(chunk)
    }
}
