//! A disk that tells what was written from what was synced.

use std::{
    cell::Cell,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bytes::Bytes;
use postroad_model::{LookupId, Timestamp};

use crate::{
    Change, Commit, Disk, Due, Entry, Group, Key, QueueId, Stored, Summary, Table,
    index::{Pages, Scan, Sizes, Visit},
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Contents {
    pub(crate) messages: BTreeMap<Key, Arc<Stored>>,
    pub(crate) summaries: BTreeMap<Group, Summary>,
    due: BTreeSet<(QueueId, Due, u64)>,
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
                    self.count(*key, &stored.entry);
                }
                Change::Update(key, entries) => {
                    let [before, after] = &**entries;
                    let stored = self.messages.get_mut(key).expect("what is updated is stored");
                    assert_eq!(stored.entry, *before);
                    Arc::make_mut(stored).entry = after.clone();
                    self.uncount(*key, before);
                    self.count(*key, after);
                }
                Change::Delete(key, entry) => {
                    let stored = self.messages.remove(key).expect("what is deleted is stored");
                    assert_eq!(stored.entry, *entry);
                    self.uncount(*key, entry);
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

    fn count(&mut self, key: Key, entry: &Entry) {
        self.summaries.entry(Group::of(key, entry)).or_default().add(key, entry);
        let due = entry.due.filter(|_| entry.is_scheduled());
        self.due.extend(due.map(|due| (key.queue, due, key.lookup.0)));
    }

    fn uncount(&mut self, key: Key, entry: &Entry) {
        entry.due.inspect(|due| _ = self.due.remove(&(key.queue, *due, key.lookup.0)));
        let group = Group::of(key, entry);
        let summary = self.summaries.get_mut(&group).expect("it was counted");
        summary.remove(entry).expect("it was counted");
        if summary.messages == 0 {
            self.summaries.remove(&group);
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
    /// How many scans there were, and how many entries they gave.
    pub(crate) scans: Cell<u64>,
    pub(crate) entries_scanned: Cell<u64>,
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

/// A disk as an index reads it.
pub(crate) struct FakePages<'a>(pub(crate) &'a FakeDisk, pub(crate) Sizes);

impl Pages for FakePages<'_> {
    fn scan(&self, queue: QueueId, scan: Scan, visit: Visit<'_>) {
        self.0.scans.update(|count| count + 1);
        let within = |first, last| {
            let [first, last] = [first, last].map(|n| Key { queue, lookup: LookupId(n) });
            self.0.written.messages.range(first..=last).map(|(key, it)| (key.lookup.0, &it.entry))
        };
        let found: Box<dyn Iterator<Item = (u64, &Entry)>> = match &scan {
            Scan::Forward(filter, range) => {
                Box::new(within(*range.start(), *range.end()).filter(|it| filter.matches(it.1)))
            }
            Scan::Backward(filter, range) => Box::new(
                within(*range.start(), *range.end()).filter(|it| filter.matches(it.1)).rev(),
            ),
            Scan::Expiring(from) => {
                let is_due =
                    |it: &(u64, &Entry)| (*from..Timestamp::NEVER).contains(&it.1.expires_at);
                let mut all = Vec::from_iter(within(0, u64::MAX).filter(is_due));
                all.sort_by_key(|(_, entry)| entry.expires_at);
                Box::new(all.into_iter())
            }
            &Scan::Due(due, lookup) => {
                let end = Due { at: Timestamp::NEVER, ..due };
                let listed = self.0.written.due.range((queue, due, lookup)..(queue, end, 0));
                Box::new(listed.flat_map(move |&(.., lookup)| within(lookup, lookup)))
            }
        };
        for (lookup, entry) in found {
            self.0.entries_scanned.update(|count| count + 1);
            if visit(lookup, entry).is_break() {
                return;
            }
        }
    }

    fn sizes(&self) -> Sizes {
        self.1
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
