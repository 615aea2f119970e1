//! The fake host's state, and its clock.

use std::collections::BTreeMap;

use crate::Timestamp;
use crate::state::{Error, KEY_BYTES_MAX, VALUE_BYTES_MAX};

const ENTRY_BYTES: usize = 64;

pub(super) struct Store {
    pub(super) now: Timestamp,
    pub(super) quota: usize,
    used: usize,
    /// Each value, and when it expires.
    entries: BTreeMap<String, (Vec<u8>, Option<Timestamp>)>,
}

impl Default for Store {
    fn default() -> Self {
        Self { now: 1_767_614_400_000, quota: 16 << 20, used: 0, entries: BTreeMap::new() }
    }
}

fn size(key: &str, value: &[u8]) -> usize {
    key.len() + value.len() + ENTRY_BYTES
}

impl Store {
    pub(super) fn advance(&mut self, milliseconds: u64) {
        self.now = self.now.saturating_add(milliseconds);
        self.entries.retain(|_, (_, end)| end.is_none_or(|end| end > self.now));
        self.used = self.entries.iter().map(|(key, (value, _))| size(key, value)).sum();
    }

    pub(super) fn get(&self, key: &str) -> Option<&[u8]> {
        self.entries.get(key).map(|(value, _)| &value[..])
    }

    pub(super) fn lifetime(&self, key: &str) -> Option<u64> {
        Some(self.entries.get(key)?.1? - self.now)
    }

    pub(super) fn set(&mut self, key: &str, value: &[u8], life: Option<u64>) -> Result<(), Error> {
        if !(1..=KEY_BYTES_MAX).contains(&key.len()) || value.len() > VALUE_BYTES_MAX {
            return Err(Error::TooLarge);
        }
        let used = self.used + size(key, value) - self.get(key).map_or(0, |old| size(key, old));
        if used > self.quota.max(self.used) {
            return Err(Error::Full);
        }
        self.used = used;
        let end = life.map(|life| self.now.saturating_add(life));
        self.entries.insert(key.into(), (value.into(), end));
        if life == Some(0) {
            self.delete(key);
        }
        Ok(())
    }

    pub(super) fn add(&mut self, key: &str, amount: i64, life: Option<u64>) -> Result<i64, Error> {
        let (before, life) = match self.get(key) {
            Some(value) => (String::from_utf8_lossy(value).parse().ok(), self.lifetime(key)),
            None => (Some(0), life),
        };
        let sum = before.and_then(|n: i64| n.checked_add(amount)).ok_or(Error::NotACounter)?;
        self.set(key, sum.to_string().as_bytes(), life).map(|()| sum)
    }

    pub(super) fn delete(&mut self, key: &str) {
        self.used -= self.entries.remove(key).map_or(0, |(value, _)| size(key, &value));
    }
}
