//! The state that plugins keep. It is all in memory, and a commit stores the keys that it changed.

use std::collections::BTreeSet;

use postroad_model::{
    Timestamp,
    inquiry::{Access, State, StateKey},
};

use super::batch::OpenBatch;
use crate::records::{PluginKeyRecord, Record};

/// The most expired keys that one commit removes.
const EXPIRED_KEYS: usize = 8192;

#[derive(Debug, Default)]
pub(crate) struct PluginStates {
    state: State,
    changed: BTreeSet<StateKey>,
}

impl PluginStates {
    pub(crate) fn state(&self) -> &State {
        &self.state
    }

    pub(crate) fn recover(&mut self, record: PluginKeyRecord) {
        let (key, slot) = record.into_entry();
        self.state.put(&key, Some(slot));
    }

    /// Stores a call's writes, unless they rest on those of another that came to nothing.
    pub(crate) fn apply(&mut self, access: &Access) {
        if access.has_writes() && access.holds(&self.state) {
            access.apply(&mut self.state);
            self.changed.extend(access.writes().map(|(key, _)| key));
        }
    }

    /// Removes one key of a store, or all. Returns how many of them had not expired.
    pub(crate) fn clear(&mut self, store: &str, only: Option<&str>, now: Timestamp) -> u64 {
        let (before, mut count) = (self.state.clone(), 0);
        let entries = before.entries(store, only.unwrap_or_default());
        for (key, slot) in entries.take_while(|(key, _)| only.is_none_or(|it| *it == *key.key)) {
            count += u64::from(slot.expires_at > now);
            self.remove(key.clone());
        }
        count
    }

    /// Call it at the end of each batch. Expired keys wait for a commit that happens anyway.
    pub(crate) fn store(&mut self, batch: &mut OpenBatch, now: Timestamp) {
        if !self.changed.is_empty() || batch.overlay().has_open_changes() {
            let expired = Vec::from_iter(self.state.expired(now).take(EXPIRED_KEYS));
            expired.into_iter().for_each(|key| self.remove(key));
        }
        for key in std::mem::take(&mut self.changed) {
            match self.state.stored(&key) {
                Some(slot) => batch.store(&Record::PluginKey(PluginKeyRecord::new(&key, slot))),
                None => batch.unstore(PluginKeyRecord::key(&key.store, &key.key)),
            }
        }
    }

    fn remove(&mut self, key: StateKey) {
        self.state.put(&key, None);
        self.changed.insert(key);
    }
}
