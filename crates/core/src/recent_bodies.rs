//! The bodies of topics' copies that have crossed a link lately, so that later copies need not
//! bring them again. Both ends keep such a list in memory, and the receiver's lasts longer.

use std::{collections::BTreeMap, time::Duration};

use postroad_model::Timestamp;

/// A small body counts as this much, which bounds their number.
const LEAST_BYTES: u64 = 1024;

/// It forgets the least recently used first.
#[derive(Debug)]
pub(crate) struct RecentBodies<K, V> {
    /// Each with its size, and its place in `uses`.
    all: BTreeMap<K, (V, u64, u64)>,
    uses: BTreeMap<u64, (K, Timestamp)>,
    last_use: u64,
    bytes: u64,
    most_bytes: u64,
    lifetime: Duration,
}

impl<K: Copy + Ord, V> RecentBodies<K, V> {
    pub(crate) fn new(most_bytes: u64, lifetime: Duration) -> Self {
        let (all, uses, last_use, bytes) = Default::default();
        Self { all, uses, last_use, bytes, most_bytes, lifetime }
    }

    /// This counts as a use.
    pub(crate) fn get(&mut self, key: K, now: Timestamp) -> Option<&V> {
        self.trim(now);
        let (value, _, place) = self.all.get_mut(&key)?;
        self.uses.remove(place);
        self.last_use += 1;
        *place = self.last_use;
        self.uses.insert(self.last_use, (key, now));
        Some(value)
    }

    pub(crate) fn insert(&mut self, key: K, value: V, bytes: usize, now: Timestamp) {
        if self.get(key, now).is_none() {
            let bytes = LEAST_BYTES.max(bytes as u64);
            (self.last_use, self.bytes) = (self.last_use + 1, self.bytes + bytes);
            self.all.insert(key, (value, bytes, self.last_use));
            self.uses.insert(self.last_use, (key, now));
            self.trim(now);
        }
    }

    pub(crate) fn trim(&mut self, now: Timestamp) {
        while let Some(oldest) = self.uses.first_entry()
            && (self.bytes > self.most_bytes || oldest.get().1 + self.lifetime <= now)
        {
            self.bytes -= self.all.remove(&oldest.remove().0).map_or(0, |(_, bytes, _)| bytes);
        }
    }

    pub(crate) fn clear(&mut self) {
        *self = Self::new(self.most_bytes, self.lifetime);
    }
}
