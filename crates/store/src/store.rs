//! Reading and writing a store that is open.

use std::{
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

use bytes::Bytes;
use parking_lot::Mutex;
use postroad_core::{
    Change, Entry, Group, Key, QueueId, Stored, Summary,
    index::{Scan, Visit},
};
use postroad_model::Result;
use rocksdb::{ColumnFamily, DB, IteratorMode, ReadOptions, WriteBatch, WriteOptions};

use crate::{
    bodies::BodyWriter,
    database::scan,
    error::{damaged, unreadable, unwritable},
    format,
    indexes::{self, IndexWriter},
    mark::Marker,
    old_logs::OldLogs,
    options::Family,
    recent::Recent,
    space::{self, Reclaimer},
};

/// A computer's messages and records. Every call but `recent` blocks on the disk.
pub struct Store {
    pub(crate) database: Arc<DB>,
    path: PathBuf,
    marker: Mutex<Marker>,
    old_logs: Mutex<OldLogs>,
    pub(crate) recent: Mutex<Recent>,
    reclaimer: Mutex<Reclaimer>,
}

impl Store {
    /// For a database that was just opened, and so has flushed all that it recovered.
    pub(crate) fn new(database: DB, path: &Path) -> Result<Self> {
        let marker = Marker::begin(path, database.latest_sequence_number()).map_err(unwritable)?;
        Ok(Self {
            database: Arc::new(database),
            path: path.to_owned(),
            marker: Mutex::new(marker),
            old_logs: Mutex::default(),
            recent: Mutex::default(),
            reclaimer: Mutex::default(),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Every record of the column family `state`.
    pub fn state(&self) -> Result<Vec<(String, Bytes)>> {
        let mut records = Vec::new();
        scan(&self.database, Family::State, |key, value| {
            let key = String::from_utf8(key.to_vec()).map_err(damaged)?;
            records.push((key, Bytes::copy_from_slice(value)));
            Ok(())
        })?;
        Ok(records)
    }

    /// Visits the entry of every message, queue by queue and in queue order.
    pub fn entries(&self, mut visit: impl FnMut(Key, Entry) -> Result<()>) -> Result<()> {
        scan(&self.database, Family::Entries, |key, value| {
            visit(format::decode_key(key)?, format::decode_entry(value)?)
        })
    }

    /// Visits the summaries of all that is stored.
    pub fn summaries(&self, mut visit: impl FnMut(Group, Summary) -> Result<()>) -> Result<()> {
        indexes::all_summaries(&self.database, |group, stored| visit(group, stored.summary))
    }

    /// Visits entries of a queue until `visit` breaks, all as of one moment.
    pub fn scan(&self, queue: QueueId, scan: &Scan, visit: Visit<'_>) -> Result<()> {
        indexes::scan_queue(&self.database, queue, scan, visit)
    }

    /// Those of these messages that were written lately and are still in memory.
    pub fn recent(&self, keys: impl Iterator<Item = Key>) -> Vec<Option<Arc<Stored>>> {
        let recent = self.recent.lock();
        keys.map(|key| recent.get(key).cloned()).collect()
    }

    pub fn history(&self, key: &str) -> Result<Option<Bytes>> {
        let value = self.database.get_cf(self.family(Family::History), key);
        Ok(value.map_err(unreadable)?.map(Bytes::from))
    }

    /// Up to `limit` records of the history, from either end of a range.
    pub fn history_in(
        &self,
        keys: Range<String>,
        backward: bool,
        limit: usize,
    ) -> Result<Vec<(String, Bytes)>> {
        let mut options = ReadOptions::default();
        options.fill_cache(false);
        options.set_iterate_range(keys);
        let mode = if backward { IteratorMode::End } else { IteratorMode::Start };
        let records = self.database.iterator_cf_opt(self.family(Family::History), options, mode);
        let read = |(key, value): (Box<[u8]>, Box<[u8]>)| {
            (String::from_utf8_lossy(&key).into_owned(), value.into())
        };
        records.take(limit).map(|record| record.map(read).map_err(unreadable)).collect()
    }

    /// Writes changes atomically. Only one thread may write.
    ///
    /// After an error they may or may not be on disk, so the computer must stop.
    pub fn write(&self, changes: &[Change], sync: bool) -> Result<()> {
        self.write_to_disk(changes, sync)?;
        self.recent.lock().apply(changes);
        Ok(())
    }

    /// The same without a sync, for a follower. It has no readers, so it keeps nothing in memory.
    pub fn write_unread(&self, changes: &[Change]) -> Result<()> {
        *self.recent.lock() = Recent::default();
        self.write_to_disk(changes, false)
    }

    fn write_to_disk(&self, changes: &[Change], sync: bool) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let (entries, contents) = (self.family(Family::Entries), self.family(Family::Contents));
        let table = |table| self.family(Family::of_table(table));
        let mut batch = self.new_batch(changes.iter().map(estimated_bytes).sum());
        let (mut indexes, mut bodies) =
            (IndexWriter::new(&self.database), BodyWriter::new(&self.database));
        let mut value = Vec::new();
        for change in changes {
            match change {
                Change::Put(key, stored) => {
                    let Stored { entry, trip, envelope } = &**stored;
                    indexes.add(*key, entry, &mut batch)?;
                    let (body, key) = (bodies.add(*key, envelope)?, format::encode_key(*key));
                    value.clear();
                    format::encode_entry(entry, &mut value);
                    batch.put_cf(entries, key, &value);
                    value.clear();
                    match body {
                        Some(body) => {
                            format::encode_content_apart(trip, envelope, body, &mut value)
                        }
                        None => format::encode_content(trip, envelope, &mut value),
                    }
                    batch.put_cf(contents, key, &value);
                }
                Change::Update(key, both) => {
                    indexes.replace(*key, both, &mut batch)?;
                    value.clear();
                    format::encode_entry(&both[1], &mut value);
                    batch.put_cf(entries, format::encode_key(*key), &value);
                }
                Change::Delete(key, entry) => {
                    indexes.remove(*key, entry, &mut batch)?;
                    bodies.remove(*key, entry)?;
                    batch.delete_cf(entries, format::encode_key(*key));
                    batch.delete_cf(contents, format::encode_key(*key));
                }
                Change::PutRecord(name, key, value) => batch.put_cf(table(*name), key, value),
                Change::DeleteRecord(name, key) => batch.delete_cf(table(*name), key),
                // An empty range would use up a sequence number of RocksDB's and leave nothing in
                // the tables, which `recovery` would take for a lost commit.
                Change::DeleteRecords(_, keys) if keys.is_empty() => {}
                Change::DeleteRecords(name, keys) => {
                    batch.delete_range_cf(table(*name), &keys.start, &keys.end)
                }
            }
        }
        indexes.finish(&mut batch);
        bodies.finish(&mut batch);
        let deletes = changes.iter().any(|change| matches!(change, Change::Delete(..)));
        self.reclaimer.lock().note_write(batch.size_in_bytes(), deletes);
        self.write_batch(batch, sync)
    }

    /// Makes safe what was written without a sync. Any thread may call it.
    pub fn sync(&self) -> Result<()> {
        let written = self.database.latest_sequence_number();
        self.database.flush_wal(true).map_err(unwritable)?;
        self.mark_synced(written)
    }

    /// The room on the store's file system, less what RocksDB already has to write there.
    pub fn free_bytes(&self) -> Result<u64> {
        Ok(space::unused_bytes(&self.path)?.saturating_sub(space::compacting_bytes(&self.database)))
    }

    /// Whether more work in bulk would soon have RocksDB delay every write.
    pub fn is_behind(&self) -> bool {
        space::is_behind(&self.database)
    }

    /// Starts to reclaim space in the background, if that is due. The thread that writes must call
    /// it often, with the size of all messages and whether room is short.
    pub fn reclaim(&self, message_bytes: u64, short: bool) -> Result<()> {
        let unused = space::unused_bytes(&self.path)?;
        self.old_logs.lock().tend(&self.path, unused, short);
        self.reclaimer.lock().run_if_due(&self.database, unused, message_bytes, short);
        Ok(())
    }

    /// Makes every commit safe, also those written without a sync. Nothing can be written
    /// afterwards.
    pub fn close(&self) -> Result<()> {
        self.sync()?;
        // The next start then has no log to replay. The disk may lack room, which does no harm.
        space::flush(&self.database).ok();
        self.database.cancel_all_background_work(true);
        self.reclaimer.lock().wait();
        Ok(())
    }

    /// A RocksDB batch that carries the latest sync mark into the log. `mark.rs` says why.
    pub(crate) fn new_batch(&self, bytes: usize) -> WriteBatch {
        let mut batch = WriteBatch::with_capacity_bytes(bytes + 48);
        batch.put_log_data(self.marker.lock().mark.encode());
        batch
    }

    pub(crate) fn write_batch(&self, batch: WriteBatch, sync: bool) -> Result<()> {
        let mut options = WriteOptions::default();
        options.set_sync(sync);
        self.old_logs.lock().note_write(batch.size_in_bytes());
        self.database.write_opt(batch, &options).map_err(unwritable)?;
        if sync { self.mark_synced(self.database.latest_sequence_number()) } else { Ok(()) }
    }

    pub(crate) fn family(&self, family: Family) -> &ColumnFamily {
        family.of(&self.database)
    }

    fn mark_synced(&self, sequence: u64) -> Result<()> {
        self.marker.lock().advance(sequence).map_err(unwritable)
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.database.cancel_all_background_work(false);
        self.reclaimer.lock().wait();
    }
}

fn estimated_bytes(change: &Change) -> usize {
    match change {
        Change::Put(_, stored) => stored.entry.size as usize + 256,
        Change::PutRecord(_, key, value) => key.len() + value.len() + 16,
        _ => 48,
    }
}
