//! The keys and values that plugins keep. Its times are steady time.
//!
//! A plugin works on a snapshot, through an [`Access`] that notes what it read and wrote. Its writes
//! count only if what it read is still so.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bytes::Bytes;
use rpds::{RedBlackTreeMapSync, RedBlackTreeSetSync};

use crate::Timestamp;

const KEY_BYTES: usize = 256;
const VALUE_BYTES: usize = 16 << 10;
/// What an entry counts toward the quota, beside its key and value.
const ENTRY_BYTES: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StateKey {
    /// The name of a plugin's state.
    pub store: Arc<str>,
    pub key: Arc<str>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slot {
    pub value: Bytes,
    pub expires_at: Timestamp,
}

/// The state of all plugins. A clone is a snapshot, and costs nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct State(Arc<Tables>);

#[derive(Clone, Debug, Default, PartialEq)]
struct Tables {
    slots: RedBlackTreeMapSync<StateKey, Slot>,
    stores: BTreeMap<Arc<str>, Usage>,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Usage {
    keys: u64,
    bytes: u64,
    /// With the size of each entry.
    expiries: RedBlackTreeSetSync<(Timestamp, Arc<str>, u64)>,
}

fn size(key: &str, slot: &Slot) -> u64 {
    (key.len() + slot.value.len() + ENTRY_BYTES) as u64
}

impl State {
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Even if it has expired.
    pub fn stored(&self, key: &StateKey) -> Option<&Slot> {
        self.0.slots.get(key)
    }

    fn get(&self, key: &StateKey, now: Timestamp) -> Option<&Slot> {
        self.stored(key).filter(|slot| slot.expires_at > now)
    }

    /// Writes or removes an entry.
    pub fn put(&mut self, key: &StateKey, slot: Option<Slot>) {
        let Tables { slots, stores } = Arc::make_mut(&mut self.0);
        let usage = stores.entry(key.store.clone()).or_default();
        let timer = |slot: &Slot| {
            (slot.expires_at != Timestamp::NEVER)
                .then(|| (slot.expires_at, key.key.clone(), size(&key.key, slot)))
        };
        let (ended, begun) = (slots.get(key).and_then(timer), slot.as_ref().and_then(timer));
        if ended != begun {
            ended.inspect(|it| _ = usage.expiries.remove_mut(it));
            begun.into_iter().for_each(|it| usage.expiries.insert_mut(it));
        }
        if let Some(old) = slots.get(key) {
            (usage.keys, usage.bytes) = (usage.keys - 1, usage.bytes - size(&key.key, old));
        }
        match slot {
            Some(slot) => {
                (usage.keys, usage.bytes) = (usage.keys + 1, usage.bytes + size(&key.key, &slot));
                slots.insert_mut(key.clone(), slot);
            }
            None => _ = slots.remove_mut(key),
        }
        if usage.keys == 0 {
            stores.remove(&key.store);
        }
    }

    /// The entries of one store, from this key on, with those that have expired.
    pub fn entries(&self, store: &str, from: &str) -> impl Iterator<Item = (&StateKey, &Slot)> {
        let first = StateKey { store: store.into(), key: from.into() };
        self.0.slots.range(first..).take_while(move |(key, _)| *key.store == *store)
    }

    /// Each store's name, keys and bytes.
    pub fn stores(&self) -> impl Iterator<Item = (&str, u64, u64)> {
        self.0.stores.iter().map(|(store, usage)| (&**store, usage.keys, usage.bytes))
    }

    pub fn expired(&self, now: Timestamp) -> impl Iterator<Item = StateKey> {
        self.0.stores.iter().flat_map(move |(store, usage)| {
            let due = usage.expiries.iter().take_while(move |(at, ..)| *at <= now);
            due.map(|(_, key, _)| StateKey { store: store.clone(), key: key.clone() })
        })
    }

    /// What has expired takes no room, whether or not it has been removed yet.
    fn has_room(&self, store: &str, growth: u64, quota: u64, now: Timestamp) -> bool {
        let Some(usage) = self.0.stores.get(store) else { return growth <= quota };
        let mut excess = (usage.bytes + growth).saturating_sub(quota);
        let mut expired = usage.expiries.iter().take_while(|(at, ..)| *at <= now);
        excess == 0
            || expired.any(|(.., bytes)| {
                excess = excess.saturating_sub(*bytes);
                excess == 0
            })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StateError {
    Full,
    TooLarge,
    NotACounter,
}

/// What one call has read of its plugin's state, and written.
#[derive(Clone, Debug)]
pub struct Access {
    store: Arc<str>,
    quota: u64,
    now: Timestamp,
    reads: BTreeMap<Arc<str>, Option<Slot>>,
    writes: BTreeMap<Arc<str>, Option<Slot>>,
    /// What the writes add to the state that the call saw.
    growth: i64,
}

impl Access {
    pub fn new(store: Arc<str>, quota: u64, now: Timestamp) -> Self {
        Self { store, quota, now, reads: BTreeMap::new(), writes: BTreeMap::new(), growth: 0 }
    }

    pub fn get(&mut self, state: &State, key: &str) -> Option<Slot> {
        if let Some(known) = self.writes.get(key).or(self.reads.get(key)) {
            return known.clone();
        }
        if key.len() > KEY_BYTES {
            return None;
        }
        let key = self.key(&key.into());
        let slot = state.get(&key, self.now).cloned();
        self.reads.insert(key.key, slot.clone());
        slot
    }

    pub fn lifetime(&mut self, state: &State, key: &str) -> Option<Duration> {
        self.get(state, key)?.expires_at.remaining(self.now)
    }

    pub fn set(
        &mut self,
        state: &State,
        key: &str,
        value: Bytes,
        lifetime: Option<Duration>,
    ) -> Result<(), StateError> {
        self.write(state, key, Some(Slot { value, expires_at: self.now.deadline(lifetime) }))
    }

    /// A counter keeps the lifetime that it began with.
    pub fn add(
        &mut self,
        state: &State,
        key: &str,
        amount: i64,
        lifetime: Option<Duration>,
    ) -> Result<i64, StateError> {
        let (before, expires_at) = match self.get(state, key) {
            Some(Slot { value, expires_at }) => {
                (str::from_utf8(&value).ok().and_then(|it| it.parse::<i64>().ok()), expires_at)
            }
            None => (Some(0), self.now.deadline(lifetime)),
        };
        let sum = before.and_then(|it| it.checked_add(amount)).ok_or(StateError::NotACounter)?;
        self.write(state, key, Some(Slot { value: sum.to_string().into(), expires_at }))?;
        Ok(sum)
    }

    pub fn delete(&mut self, state: &State, key: &str) {
        // Only a key that cannot exist is refused.
        self.write(state, key, None).ok();
    }

    /// It counts as a read too, since the room that it takes depends on what it replaces.
    fn write(&mut self, state: &State, key: &str, slot: Option<Slot>) -> Result<(), StateError> {
        if !(1..=KEY_BYTES).contains(&key.len())
            || slot.as_ref().is_some_and(|slot| slot.value.len() > VALUE_BYTES)
        {
            return Err(StateError::TooLarge);
        }
        let bytes = |slot: &Option<Slot>| slot.as_ref().map_or(0, |slot| size(key, slot) as i64);
        let growth = self.growth - bytes(&self.get(state, key)) + bytes(&slot);
        if growth > self.growth && !self.fits(state, growth) {
            return Err(StateError::Full);
        }
        self.growth = growth;
        self.writes.insert(key.into(), slot);
        Ok(())
    }

    fn fits(&self, state: &State, growth: i64) -> bool {
        growth <= 0 || state.has_room(&self.store, growth as u64, self.quota, self.now)
    }

    pub fn forget_writes(&mut self) {
        (self.writes, self.growth) = Default::default();
    }

    /// How many keys it has used.
    pub fn key_count(&self) -> usize {
        self.reads.len()
    }

    /// Whether the call would go the same way on this state.
    pub fn holds(&self, state: &State) -> bool {
        let is_unchanged =
            |(key, seen): (_, &Option<Slot>)| state.get(&self.key(key), self.now) == seen.as_ref();
        self.reads.iter().all(is_unchanged) && self.fits(state, self.growth)
    }

    /// Those that it read, which include those that it wrote.
    pub fn keys(&self) -> impl Iterator<Item = StateKey> {
        self.reads.keys().map(|key| self.key(key))
    }

    pub fn writes(&self) -> impl Iterator<Item = (StateKey, Option<Slot>)> {
        self.writes.iter().map(|(key, slot)| (self.key(key), slot.clone()))
    }

    pub(super) fn written_bytes(&self) -> usize {
        self.writes.iter().filter_map(|(key, slot)| Some(size(key, slot.as_ref()?) as usize)).sum()
    }

    pub fn has_writes(&self) -> bool {
        !self.writes.is_empty()
    }

    pub fn apply(&self, state: &mut State) {
        self.writes().for_each(|(key, slot)| state.put(&key, slot));
    }

    fn key(&self, key: &Arc<str>) -> StateKey {
        StateKey { store: self.store.clone(), key: key.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn at(seconds: u32, quota: u64) -> Access {
        Access::new("p".into(), quota, Timestamp::default() + SECOND * seconds)
    }

    #[test]
    fn a_counter_keeps_its_first_lifetime_and_then_begins_again() {
        let mut state = State::default();
        for (seconds, sum, left) in [(0, 1, 10), (9, 2, 1), (10, 1, 10)] {
            let mut access = at(seconds, 1000);
            assert_eq!(access.add(&state, "n", 1, Some(SECOND * 10)), Ok(sum));
            assert_eq!(access.lifetime(&state, "n"), Some(SECOND * left));
            access.apply(&mut state);
        }
        assert_eq!(Vec::from_iter(state.stores()), [("p", 1, 66)]);
        let mut access = at(11, 1000);
        assert_eq!(access.add(&state, "n", i64::MAX, None), Err(StateError::NotACounter));
    }

    #[test]
    fn an_access_no_longer_holds_once_another_has_written_what_it_read_or_taken_its_room() {
        let mut state = State::default();
        let [first, same_key, other_key, too_many] = ["a", "a", "b", "c"].map(|key| {
            let mut access = at(0, 140);
            access.add(&state, key, 1, None).unwrap();
            access
        });
        first.apply(&mut state);
        assert!(!same_key.holds(&state) && other_key.holds(&state));
        other_key.apply(&mut state);
        assert!(!too_many.holds(&state));
    }

    #[test]
    fn a_full_state_takes_what_does_not_grow_it_and_has_room_again_after_an_expiry() {
        let (mut state, mut access) = (State::default(), at(0, 100));
        access.set(&state, "a", "xx".into(), Some(SECOND)).unwrap();
        access.apply(&mut state);
        assert_eq!(at(0, 100).set(&state, "b", "x".into(), None), Err(StateError::Full));
        assert_eq!(at(0, 1).set(&state, "a", "y".into(), None), Ok(()));
        assert_eq!(at(1, 100).set(&state, "b", "x".into(), None), Ok(()));
        assert_eq!(at(1, 100).set(&state, "", "x".into(), None), Err(StateError::TooLarge));

        let expired = Vec::from_iter(state.expired(Timestamp::default() + SECOND));
        expired.iter().for_each(|key| state.put(key, None));
        assert_eq!(state, State::default());
    }
}
