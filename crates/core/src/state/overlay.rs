//! Changes that have been decided, and that the store does not show yet.
//!
//! Every read by the ledger goes through here, so each decision sees all those before it, however
//! far behind the store is.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
    sync::Arc,
};

use bytes::Bytes;
use postroad_protocol::Epoch;

use super::commit::{Change, Commit, Disk, Entry, Key, Stored, Table};

#[derive(Debug)]
pub struct Overlay {
    /// The commit that is being gathered, and what it changes.
    open: Commit,
    open_layer: Layer,
    /// The commits that are closed and not yet applied, oldest first.
    sealed: VecDeque<(u64, Layer)>,
}

/// One commit's changes, by key.
#[derive(Debug, Default)]
struct Layer {
    messages: BTreeMap<Key, Pending>,
    /// `None` for a record that was deleted.
    history: BTreeMap<String, Option<Bytes>>,
    deleted_history: Vec<Range<String>>,
}

#[derive(Debug)]
enum Pending {
    Put(Arc<Stored>),
    /// A new entry for a message of an earlier commit.
    Updated(Box<Entry>),
    Deleted,
}

impl Overlay {
    pub(crate) fn new(epoch: Epoch) -> Self {
        Self {
            open: Commit { epoch, number: 1, ..Commit::default() },
            open_layer: Layer::default(),
            sealed: VecDeque::new(),
        }
    }

    /// Adds a change to the open commit. It alone does not make the commit need a sync.
    pub(crate) fn push(&mut self, change: Change) {
        self.open_layer.add(&change);
        self.open.changes.push(change);
    }

    pub(crate) fn require_sync(&mut self) {
        self.open.sync = true;
    }

    pub(crate) fn has_open_changes(&self) -> bool {
        !self.open.changes.is_empty()
    }

    /// Closes the open commit, unless it has no changes. They stay here until it is applied.
    pub fn seal(&mut self) -> Option<Commit> {
        if !self.has_open_changes() {
            return None;
        }
        let Commit { epoch, number, .. } = self.open;
        self.sealed.push_back((number, std::mem::take(&mut self.open_layer)));
        let next = Commit { epoch, number: number + 1, ..Commit::default() };
        Some(std::mem::replace(&mut self.open, next))
    }

    /// The store now shows every commit up to this number.
    pub fn forget_through(&mut self, number: u64) {
        assert!(number < self.open.number, "a commit is applied only after it is sealed");
        self.sealed.retain(|(sealed, _)| *sealed > number);
    }

    pub(crate) fn entry(&self, key: Key, disk: &dyn Disk) -> Option<Entry> {
        match self.newest_first().find_map(|layer| layer.messages.get(&key)) {
            Some(Pending::Put(stored)) => Some(stored.entry.clone()),
            Some(Pending::Updated(entry)) => Some(Entry::clone(entry)),
            Some(Pending::Deleted) => None,
            None => disk.entry(key),
        }
    }

    pub(crate) fn message(&self, key: Key, disk: &dyn Disk) -> Option<Arc<Stored>> {
        let mut changes = self.newest_first().filter_map(|layer| layer.messages.get(&key));
        let mut newest_entry = None;
        let mut stored = loop {
            match changes.next() {
                Some(Pending::Put(stored)) => break stored.clone(),
                Some(Pending::Updated(entry)) => newest_entry = newest_entry.or(Some(entry)),
                Some(Pending::Deleted) => return None,
                None => break disk.message(key)?,
            }
        };
        if let Some(entry) = newest_entry {
            Arc::make_mut(&mut stored).entry = Entry::clone(entry);
        }
        Some(stored)
    }

    pub(crate) fn history(&self, key: &str, disk: &dyn Disk) -> Option<Bytes> {
        for layer in self.newest_first() {
            if let Some(record) = layer.history.get(key) {
                return record.clone();
            }
            if layer.deleted_history.iter().any(|keys| *keys.start <= *key && *key < *keys.end) {
                return None;
            }
        }
        disk.history(key)
    }

    /// The messages that the store may not show as they are.
    #[cfg(test)]
    pub(crate) fn changed_messages(&self) -> impl Iterator<Item = Key> {
        self.newest_first().flat_map(|layer| layer.messages.keys().copied())
    }

    fn newest_first(&self) -> impl Iterator<Item = &Layer> {
        std::iter::once(&self.open_layer).chain(self.sealed.iter().rev().map(|(_, layer)| layer))
    }
}

impl Layer {
    fn add(&mut self, change: &Change) {
        match change {
            Change::Put(key, stored) => {
                let earlier = self.messages.insert(*key, Pending::Put(stored.clone()));
                assert!(earlier.is_none(), "a put never overwrites");
            }
            Change::Update(key, entries) => match self.messages.get_mut(key) {
                Some(Pending::Put(stored)) => Arc::make_mut(stored).entry = entries[1].clone(),
                Some(Pending::Deleted) => panic!("a deleted message is never updated"),
                _ => {
                    drop(self.messages.insert(*key, Pending::Updated(Box::new(entries[1].clone()))))
                }
            },
            Change::Delete(key, _) => {
                let earlier = self.messages.insert(*key, Pending::Deleted);
                assert!(!matches!(earlier, Some(Pending::Deleted)), "a message is deleted once");
            }
            Change::PutRecord(Table::History, key, record) => {
                self.history.insert(key.clone(), Some(record.clone()));
            }
            Change::DeleteRecord(Table::History, key) => {
                drop(self.history.insert(key.clone(), None))
            }
            Change::DeleteRecords(Table::History, keys) => {
                self.history.retain(|key, _| !keys.contains(key));
                self.deleted_history.push(keys.clone());
            }
            // The ledger has the whole state table in memory, and never reads it back.
            Change::PutRecord(Table::State, ..)
            | Change::DeleteRecord(Table::State, _)
            | Change::DeleteRecords(Table::State, _) => {}
        }
    }
}
