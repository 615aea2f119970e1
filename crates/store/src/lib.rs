//! Internal to Postroad: a computer's state in RocksDB.
//!
//! A message is two records under one key: a small entry, which is scanned at each start, and its
//! content, which is read only when needed. The bytes of both are frozen in `format`.

mod format;
mod log;
mod mark;
mod open;
mod options;
mod recent;
mod recovery;
mod scratch;
mod space;
mod survey;
#[cfg(test)]
mod tests;
mod walk;

use std::{
    fmt::Display,
    path::{Path, PathBuf},
    sync::Arc,
};

use bytes::Bytes;
use parking_lot::Mutex;
use postroad_core::{Change, Entry, Key, Stored, Table};
use postroad_model::{Error, Result, error};
use rocksdb::{ColumnFamily, DB, ReadOptions, WriteBatch, WriteOptions};

use crate::{mark::Marker, options::Family, recent::Recent, scratch::Scratch, space::Reclaimer};
pub use crate::{
    open::{FORMAT, FileTimes},
    survey::Finding,
    walk::Walk,
};

/// How an error that reports damage ends.
pub const CURE_FOR_DAMAGE: &str =
    "restore a backup, or keep what can be read with `postroad check --salvage`";

/// Every call but `recent` blocks on the disk.
pub struct Store {
    database: Arc<DB>,
    path: PathBuf,
    /// None if the store is only being read.
    marker: Option<Mutex<Marker>>,
    recent: Mutex<Recent>,
    reclaimer: Mutex<Reclaimer>,
    /// Where the database really is, if it stands in for a damaged one.
    scratch: Option<Scratch>,
    file_times: Option<FileTimes>,
}

impl Store {
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The whole state table.
    pub fn state(&self) -> Result<Vec<(String, Bytes)>> {
        let mut records = Vec::new();
        self.scan(Family::State, |key, value| {
            let key = String::from_utf8(key.to_vec()).map_err(damaged)?;
            records.push((key, Bytes::copy_from_slice(value)));
            Ok(())
        })?;
        Ok(records)
    }

    /// Visits the entry of every message, queue by queue and in queue order.
    pub fn entries(&self, mut visit: impl FnMut(Key, Entry) -> Result<()>) -> Result<()> {
        self.scan(Family::Entries, |key, value| {
            visit(format::decode_key(key)?, format::decode_entry(value)?)
        })
    }

    /// Those of these messages that were written lately and are still in memory.
    pub fn recent(&self, keys: impl Iterator<Item = Key>) -> Vec<Option<Arc<Stored>>> {
        let recent = self.recent.lock();
        keys.map(|key| recent.get(key).cloned()).collect()
    }

    pub fn history(&self, key: &str) -> Result<Option<Bytes>> {
        Ok(self
            .database
            .get_cf(self.family(Family::History), key)
            .map_err(unreadable)?
            .map(Bytes::from))
    }

    /// The last key of the history table that is not after this one.
    pub fn history_key_up_to(&self, key: &str) -> Result<Option<String>> {
        let mut records = self.database.raw_iterator_cf(self.family(Family::History));
        records.seek_for_prev(key);
        records.status().map_err(unreadable)?;
        Ok(records.key().map(|key| String::from_utf8_lossy(key).into_owned()))
    }

    /// Writes changes atomically. Only one thread may write.
    ///
    /// After an error they may or may not be on disk, so the computer must stop.
    pub fn write(&self, changes: &[Change], sync: bool) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let (entries, contents) = (self.family(Family::Entries), self.family(Family::Contents));
        let table = |table: &Table| {
            self.family(if *table == Table::State { Family::State } else { Family::History })
        };
        let mut batch = WriteBatch::with_capacity_bytes(
            changes.iter().map(estimated_bytes).sum::<usize>() + 48,
        );
        if let Some(marker) = &self.marker {
            batch.put_log_data(marker.lock().mark.encode());
        }
        let mut value = Vec::new();
        for change in changes {
            match change {
                Change::Put(key, stored) => {
                    let key = format::encode_key(*key);
                    value.clear();
                    format::encode_entry(&stored.entry, &mut value);
                    batch.put_cf(entries, key, &value);
                    value.clear();
                    format::encode_content(&stored.trip, &stored.envelope, &mut value);
                    batch.put_cf(contents, key, &value);
                }
                Change::Update(key, entry) => {
                    value.clear();
                    format::encode_entry(entry, &mut value);
                    batch.put_cf(entries, format::encode_key(*key), &value);
                }
                Change::Delete(key) => {
                    batch.delete_cf(entries, format::encode_key(*key));
                    batch.delete_cf(contents, format::encode_key(*key));
                }
                Change::PutRecord(name, key, value) => batch.put_cf(table(name), key, value),
                Change::DeleteRecord(name, key) => batch.delete_cf(table(name), key),
                // It would use a sequence number that no table keeps, and so look like a lost commit.
                Change::DeleteRecords(_, keys) if keys.is_empty() => {}
                Change::DeleteRecords(name, keys) => {
                    batch.delete_range_cf(table(name), &keys.start, &keys.end)
                }
            }
        }
        let deletes = changes.iter().any(|change| matches!(change, Change::Delete(_)));
        self.reclaimer.lock().note_write(batch.size_in_bytes(), deletes);
        self.write_batch(batch, sync)?;
        self.recent.lock().apply(changes);
        Ok(())
    }

    /// Makes safe what was written without a sync. Any thread may call it.
    pub fn sync(&self) -> Result<()> {
        let written = self.database.latest_sequence_number();
        self.database.flush_wal(true).map_err(unwritable)?;
        self.mark_synced(written)
    }

    fn write_batch(&self, batch: WriteBatch, sync: bool) -> Result<()> {
        let mut options = WriteOptions::default();
        options.set_sync(sync);
        self.database.write_opt(batch, &options).map_err(unwritable)?;
        if sync { self.mark_synced(self.database.latest_sequence_number()) } else { Ok(()) }
    }

    fn mark_synced(&self, sequence: u64) -> Result<()> {
        self.marker
            .iter()
            .try_for_each(|marker| marker.lock().advance(sequence))
            .map_err(unwritable)
    }

    fn scan(
        &self,
        family: Family,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut options = ReadOptions::default();
        options.fill_cache(false);
        let mut records = self.database.raw_iterator_cf_opt(self.family(family), options);
        records.seek_to_first();
        while let Some((key, value)) = records.item() {
            visit(key, value)?;
            records.next();
        }
        records.status().map_err(unreadable)
    }

    fn family(&self, family: Family) -> &ColumnFamily {
        family.of(&self.database)
    }
}

fn estimated_bytes(change: &Change) -> usize {
    match change {
        Change::Put(_, stored) => stored.entry.size as usize + 256,
        Change::PutRecord(_, key, value) => key.len() + value.len() + 16,
        _ => 48,
    }
}

fn damaged(cause: impl Display) -> Error {
    error!(Storage, "the store is damaged ({cause}); {CURE_FOR_DAMAGE}")
}

fn unopenable(path: &Path, cause: &rocksdb::Error) -> Error {
    let remedy = match cause.as_ref() {
        words if words.contains("No space left") => "free some space on its disk",
        words if words.contains("Permission denied") => "run as the owner of all its files",
        _ => CURE_FOR_DAMAGE,
    };
    error!(Storage, "cannot open the store in {}: {cause}; {remedy}", path.display())
}

fn unreadable(cause: impl Display) -> Error {
    error!(Storage, "cannot read the store: {cause}; check the disk, then run `postroad check`")
}

fn unwritable(cause: impl Display) -> Error {
    error!(
        Storage,
        "cannot write to the store: {cause}; check the disk and start the computer again"
    )
}
