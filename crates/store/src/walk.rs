//! Reading messages in queue order, as a backlog is drained.

use std::sync::Arc;

use bytes::Bytes;
use postroad_core::{Entry, Key, Stored};
use postroad_model::Result;
use rocksdb::{DB, DBRawIterator, ReadOptions, Snapshot};

use crate::{Store, damaged, format, options::Family, unreadable};

/// A step gives up after this many deleted records, of which a queue can leave millions in a row.
const SKIPPED_RECORDS: u64 = 64;
/// This many reads in a row with rising keys in one queue are taken for a drain.
const RUN: u32 = 3;

/// Reads the store as it was at its first read from disk. Stepping to the next record costs a tenth
/// of looking one up, so it steps while keys come in order.
pub struct Walk<'a> {
    store: &'a Store,
    /// The cursors are dropped before the snapshot that they read.
    entries: Cursor<'a>,
    contents: Cursor<'a>,
    snapshot: Option<Snapshot<'a>>,
}

impl Store {
    pub fn walk(&self) -> Walk<'_> {
        let [entries, contents] = [Family::Entries, Family::Contents].map(Cursor::new);
        Walk { store: self, entries, contents, snapshot: None }
    }
}

impl Walk<'_> {
    pub fn entry(&mut self, key: Key) -> Result<Option<Entry>> {
        if let Some(stored) = self.store.recent.lock().get(key) {
            return Ok(Some(stored.entry.clone()));
        }
        let database = &self.store.database;
        let snapshot = self.snapshot.get_or_insert_with(|| database.snapshot());
        self.entries.read(database, snapshot, key, format::decode_entry)
    }

    pub fn message(&mut self, key: Key) -> Result<Option<Arc<Stored>>> {
        if let Some(stored) = self.store.recent.lock().get(key) {
            return Ok(Some(stored.clone()));
        }
        // Both records from one moment, so that one without the other can only be damage.
        let database = &self.store.database;
        let snapshot = self.snapshot.get_or_insert_with(|| database.snapshot());
        let Some(entry) = self.entries.read(database, snapshot, key, format::decode_entry)? else {
            return Ok(None);
        };
        let decode = |content: &[u8]| format::decode_content(Bytes::copy_from_slice(content));
        let content = self.contents.read(database, snapshot, key, decode)?;
        let (trip, envelope) = content.ok_or_else(|| damaged("a message has no content"))?;
        Ok(Some(Arc::new(Stored { entry, trip, envelope: Arc::new(envelope) })))
    }
}

struct Cursor<'a> {
    family: Family,
    records: Option<DBRawIterator<'a>>,
    last: Option<Key>,
    run: u32,
}

impl<'a> Cursor<'a> {
    fn new(family: Family) -> Self {
        Self { family, records: None, last: None, run: 0 }
    }

    fn read<T>(
        &mut self,
        database: &'a DB,
        snapshot: &Snapshot<'a>,
        key: Key,
        decode: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<Option<T>> {
        let follows =
            self.last.replace(key).is_some_and(|last| last.queue == key.queue && last < key);
        self.run = if follows { self.run + 1 } else { 0 };
        let (family, key) = (self.family.of(database), format::encode_key(key));
        if self.run >= RUN {
            let records = self.records.get_or_insert_with(|| {
                let mut options = ReadOptions::default();
                options.set_snapshot(snapshot);
                options.set_max_skippable_internal_keys(SKIPPED_RECORDS);
                database.raw_iterator_cf_opt(family, options)
            });
            if records.valid() {
                records.next();
            }
            if records.key() != Some(&key) {
                records.seek(key);
            }
            if let Some((_, value)) = records.item().filter(|(found, _)| *found == key) {
                return decode(value).map(Some);
            }
        }
        // Only a lookup tells an absent record from a failure, or from a step that gave up.
        let value = snapshot.get_pinned_cf(family, key).map_err(unreadable)?;
        value.map(|value| decode(&value)).transpose()
    }
}
