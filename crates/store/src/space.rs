//! The room on the disk, and getting back that of messages which have left.
//!
//! A deletion is itself a write. Its message's space returns only when a compaction meets both, and
//! RocksDB starts one only after further writes, which a full computer refuses.

use std::{
    path::Path,
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use postroad_model::Result;
use rocksdb::{BottommostLevelCompaction, CompactOptions, DB, properties};

use crate::{error::unreadable, options::Family};

const MESSAGE_FAMILIES: [Family; 3] = [Family::Entries, Family::Contents, Family::Indexes];
const BLOB_BYTES: &str = "rocksdb.live-blob-file-size";
const BLOB_WASTE_BYTES: &str = "rocksdb.live-blob-file-garbage-size";
/// With room to spare, files may take twice the size of their messages and this much more.
const TOLERATED_WASTE_BYTES: u64 = 32 << 20;
/// How long more waste is tolerated, since a queue that is being drained gets emptier still.
const TOLERATED_WASTE_TIME: Duration = Duration::from_secs(10);
/// With less room than this beyond the flush, trying could fill the disk and so end all receiving.
const WORKING_BYTES: u64 = 4 << 20;
/// RocksDB compacts a family's newest tables once there are 4, and delays every write at 20.
const BEHIND_TABLES: u64 = 10;

#[derive(Default)]
pub(crate) struct Reclaimer {
    /// Ends with the time at which the next compaction may begin.
    running: Option<JoinHandle<Instant>>,
    not_before: Option<Instant>,
    wasteful_since: Option<Instant>,
    /// Whether nothing was deleted since the last compaction began.
    tidy: bool,
    written_bytes: u64,
}

impl Reclaimer {
    pub(crate) fn note_write(&mut self, bytes: usize, deletes: bool) {
        self.written_bytes += bytes as u64;
        self.tidy &= !deletes;
    }

    pub(crate) fn wait(&mut self) {
        if let Some(running) = self.running.take() {
            self.not_before = running.join().ok();
        }
    }

    /// Starts a compaction in the background if the files hold much more than the messages, or if
    /// room is short.
    pub(crate) fn run_if_due(
        &mut self,
        database: &Arc<DB>,
        unused: u64,
        message_bytes: u64,
        short: bool,
    ) {
        let now = Instant::now();
        // Receiving also writes, into journals for instance, and could fill the disk during the
        // pause between two compactions.
        let urgent = short && self.written_bytes > unused / 4;
        if urgent || self.running.as_ref().is_some_and(JoinHandle::is_finished) {
            self.wait();
        }
        let files = table_bytes(database) + total(database, BLOB_BYTES);
        let wasteful = files > 2 * message_bytes + TOLERATED_WASTE_BYTES;
        self.wasteful_since = wasteful.then(|| self.wasteful_since.unwrap_or(now));
        let overdue = self.wasteful_since.is_some_and(|since| now - since > TOLERATED_WASTE_TIME);
        let rested = self.running.is_none() && self.not_before.is_none_or(|time| time <= now);
        if self.tidy || !(urgent || (rested && (short || overdue))) {
            return;
        }
        let flush_bytes = total(database, properties::CUR_SIZE_ALL_MEM_TABLES).min(message_bytes);
        if unused > flush_bytes + WORKING_BYTES {
            let (database, spare) = (Arc::clone(database), (unused - flush_bytes) / 2);
            let run = move || {
                compact(&database, spare).ok();
                // A pause as long as the work leaves the disk half its time for commits. A failure
                // that matters fails the next write.
                Instant::now() + now.elapsed()
            };
            let running = thread::Builder::new().name("reclaimer".into()).spawn(run).ok();
            *self = Reclaimer { tidy: running.is_some(), running, ..Reclaimer::default() };
        }
    }
}

/// The room on a path's file system.
pub(crate) fn unused_bytes(path: &Path) -> Result<u64> {
    let usage = rustix::fs::statvfs(path).map_err(unreadable)?;
    Ok(usage.f_bavail.saturating_mul(usage.f_frsize))
}

/// What the compactions that are already due will write.
pub(crate) fn compacting_bytes(database: &DB) -> u64 {
    total(database, properties::ESTIMATE_PENDING_COMPACTION_BYTES).min(table_bytes(database))
}

/// Whether tables are written faster than they are compacted.
pub(crate) fn is_behind(database: &DB) -> bool {
    let newest = |family: Family| measure(database, family, &*properties::num_files_at_level(0));
    MESSAGE_FAMILIES.into_iter().any(|family| newest(family) >= BEHIND_TABLES)
}

/// The size of the messages' tables, which leaves out the blob files.
pub(crate) fn table_bytes(database: &DB) -> u64 {
    total(database, properties::LIVE_SST_FILES_SIZE)
}

/// Flushes every family, since a log goes only once all that it mentions are flushed.
pub(crate) fn flush(database: &DB) -> Result<(), rocksdb::Error> {
    database.flush_cfs_opt(&Family::ALL.map(|family| family.of(database)), &Default::default())
}

fn total(database: &DB, property: impl rocksdb::CStrLike + Copy) -> u64 {
    MESSAGE_FAMILIES.map(|family| measure(database, family, property)).iter().sum()
}

fn measure(database: &DB, family: Family, property: impl rocksdb::CStrLike) -> u64 {
    let value = database.property_int_value_cf(family.of(database), property);
    value.ok().flatten().unwrap_or_default()
}

fn compact(database: &DB, spare_bytes: u64) -> Result<(), rocksdb::Error> {
    flush(database)?;
    let mut options = CompactOptions::default();
    let all = None::<&[u8]>;
    for family in MESSAGE_FAMILIES {
        database.compact_range_cf_opt(family.of(database), all, all, &options);
    }

    // A blob file goes with its last message. If a few that stay pin many files, move those, oldest
    // first and no more than there is room for. RocksDB would not mind the room by itself.
    let [blobs, waste] =
        [BLOB_BYTES, BLOB_WASTE_BYTES].map(|name| measure(database, Family::Contents, name));
    if waste > blobs / 2 {
        let fits = blobs - waste <= spare_bytes;
        let fraction = if fits { 1.0 } else { spare_bytes as f64 / blobs as f64 };
        let (contents, fraction) = (Family::Contents.of(database), format!("{fraction:.6}"));
        let collect = |on| {
            let fraction = ("blob_garbage_collection_age_cutoff", fraction.as_str());
            database.set_options_cf(contents, &[("enable_blob_garbage_collection", on), fraction])
        };
        collect("true")?;
        options.set_bottommost_level_compaction(BottommostLevelCompaction::ForceOptimized);
        database.compact_range_cf_opt(contents, all, all, &options);
        collect("false")?;
    }
    Ok(())
}
