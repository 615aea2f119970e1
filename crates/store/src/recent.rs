//! The messages that were written last, kept in memory.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use postroad_core::{Change, Key, Stored};
use rustc_hash::FxBuildHasher;

const WRITES: usize = 8192;
const BYTES: u64 = 24 << 20;

/// Most messages leave again within moments, without ever being read back.
///
/// Only commits change it, so it cannot hold what the disk no longer does.
#[derive(Default)]
pub(crate) struct Recent {
    messages: HashMap<Key, Arc<Stored>, FxBuildHasher>,
    /// Oldest first, including those deleted since.
    order: VecDeque<Key>,
    bytes: u64,
}

impl Recent {
    pub(crate) fn get(&self, key: Key) -> Option<&Arc<Stored>> {
        self.messages.get(&key)
    }

    pub(crate) fn apply(&mut self, changes: &[Change]) {
        for change in changes {
            match change {
                Change::Put(key, stored) => {
                    self.remove(*key);
                    self.bytes += u64::from(stored.entry.size);
                    self.messages.insert(*key, stored.clone());
                    self.order.push_back(*key);
                }
                Change::Update(key, entries) => {
                    if let Some(stored) = self.messages.get_mut(key) {
                        Arc::make_mut(stored).entry = entries[1].clone();
                    }
                }
                Change::Delete(key, _) => self.remove(*key),
                _ => {}
            }
        }
        while (self.order.len() > WRITES || self.bytes > BYTES)
            && let Some(oldest) = self.order.pop_front()
        {
            self.remove(oldest);
        }
    }

    fn remove(&mut self, key: Key) {
        if let Some(stored) = self.messages.remove(&key) {
            self.bytes -= u64::from(stored.entry.size);
        }
    }
}
