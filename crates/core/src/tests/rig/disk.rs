//! A disk that tells what was written from what was synced.

use std::{cell::Cell, collections::BTreeMap, sync::Arc};

use bytes::Bytes;

use crate::{Change, Commit, Disk, Entry, Key, Stored, Table};

#[derive(Clone, Debug, Default)]
pub(crate) struct Contents {
    pub(crate) messages: BTreeMap<Key, Arc<Stored>>,
    pub(crate) state: BTreeMap<String, Bytes>,
    pub(crate) history: BTreeMap<String, Bytes>,
}

impl Contents {
    fn apply(&mut self, commit: &Commit) {
        for change in &commit.changes {
            match change {
                Change::Put(key, stored) => {
                    let earlier = self.messages.insert(*key, stored.clone());
                    assert!(earlier.is_none(), "{key:?} was given to two messages");
                }
                Change::Update(key, entry) => {
                    let stored = self.messages.get_mut(key).expect("what is updated is stored");
                    Arc::make_mut(stored).entry = entry.clone();
                }
                Change::Delete(key) => {
                    assert!(self.messages.remove(key).is_some(), "{key:?} was deleted twice");
                }
                Change::PutRecord(table, key, value) => {
                    self.table(*table).insert(key.clone(), value.clone());
                }
                Change::DeleteRecord(table, key) => drop(self.table(*table).remove(key)),
                Change::DeleteRecords(table, keys) => {
                    self.table(*table).retain(|key, _| !keys.contains(key));
                }
            }
        }
    }

    fn table(&mut self, table: Table) -> &mut BTreeMap<String, Bytes> {
        match table {
            Table::State => &mut self.state,
            Table::History => &mut self.history,
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct FakeDisk {
    /// What reads see.
    pub(crate) written: Contents,
    synced: Contents,
    unsynced: Vec<Commit>,
    /// How many of those reads see.
    applied: usize,
    /// Every message that was ever safely stored here, in order. A restore does not erase it.
    pub(crate) ever_stored: Vec<(Key, Arc<Stored>)>,
    pub(crate) bodies_read: Cell<u64>,
}

impl FakeDisk {
    pub(crate) fn write(&mut self, commit: Commit) {
        self.unsynced.push(commit);
    }

    /// Lets reads see all that has been written.
    pub(crate) fn apply(&mut self) {
        self.unsynced[self.applied..].iter().for_each(|commit| self.written.apply(commit));
        self.applied = self.unsynced.len();
    }

    pub(crate) fn sync(&mut self) {
        self.apply();
        self.applied = 0;
        for commit in self.unsynced.drain(..) {
            self.synced.apply(&commit);
            self.ever_stored.extend(commit.changes.into_iter().filter_map(|change| match change {
                Change::Put(key, stored) => Some((key, stored)),
                _ => None,
            }));
        }
    }

    /// As with a write-ahead log, some of the first unsynced commits survive, each of them whole.
    pub(crate) fn lose_power(&mut self, random: &mut fastrand::Rng) {
        self.unsynced.truncate(random.usize(..=self.unsynced.len()));
        self.applied = self.unsynced.len();
        self.sync();
        self.written = self.synced.clone();
    }

    pub(crate) fn restore(&mut self, backup: Contents) {
        self.sync();
        (self.written, self.synced) = (backup.clone(), backup);
    }
}

impl Disk for FakeDisk {
    fn entry(&self, key: Key) -> Option<Entry> {
        self.written.messages.get(&key).map(|stored| stored.entry.clone())
    }

    fn message(&self, key: Key) -> Option<Arc<Stored>> {
        self.bodies_read.update(|count| count + 1);
        self.written.messages.get(&key).cloned()
    }

    fn history(&self, key: &str) -> Option<Bytes> {
        self.written.history.get(key).cloned()
    }

    fn refresh(&self) {}

    fn check(&self) -> postroad_model::Result<()> {
        Ok(())
    }
}
