//! Reading messages in queue order, as when a queue is drained.

use std::sync::Arc;

use bytes::Bytes;
use postroad_core::{Entry, Key, Stored};
use postroad_model::Result;
use rocksdb::{ReadOptions, Snapshot};

use crate::{bodies, cursor::Cursor, error::damaged, format, options::Family, store::Store};

/// Reads the store as it was at its first read from disk.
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
        let content = content.ok_or_else(|| damaged("a message has no content"))?;
        let (trip, envelope) = bodies::complete(content, database, || {
            let mut options = ReadOptions::default();
            options.set_snapshot(snapshot);
            options
        })?;
        Ok(Some(Arc::new(Stored { entry, trip, envelope: Arc::new(envelope) })))
    }
}
