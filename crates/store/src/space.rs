//! The room on the disk, and getting back that of messages which have left.
//!
//! A deletion is itself a write. Its message's space returns only when a compaction meets both, and
//! RocksDB starts one only after further writes, which a full computer refuses.

use std::{
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use postroad_model::Result;
use rocksdb::{BottommostLevelCompaction, CompactOptions, DB, properties};

use crate::{Store, options::Family, unreadable};

const MESSAGE_FAMILIES: [Family; 2] = [Family::Entries, Family::Contents];
const BLOB_BYTES: &str = "rocksdb.live-blob-file-size";
const BLOB_WASTE_BYTES: &str = "rocksdb.live-blob-file-garbage-size";
/// With room to spare, files may take twice the size of their messages and this much more.
const TOLERATED_WASTE_BYTES: u64 = 32 << 20;
/// How long more waste is tolerated, since a queue that is being drained gets emptier still.
const TOLERATED_WASTE_TIME: Duration = Duration::from_secs(10);
/// With less room than this beyond the flush, trying could fill the disk and so end all receiving.
const WORKING_BYTES: u64 = 4 << 20;

#[derive(Default)]
pub(crate) struct Reclaimer {
    /// Answers when the next run may begin.
    running: Option<JoinHandle<Instant>>,
    not_before: Option<Instant>,
    wasteful_since: Option<Instant>,
    /// Whether nothing was deleted since the last run began.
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
}

impl Store {
    /// The room on the store's file system, less what RocksDB already has to write there.
    pub fn free_bytes(&self) -> Result<u64> {
        let compacting = self.total(properties::ESTIMATE_PENDING_COMPACTION_BYTES);
        let compacting = compacting.min(self.total(properties::LIVE_SST_FILES_SIZE));
        Ok(self.unused_bytes()?.saturating_sub(compacting))
    }

    /// Starts to reclaim space in the background, if that is due. The thread that writes must call
    /// it often, with the size of all messages and whether room is short.
    pub fn reclaim(&self, message_bytes: u64, short: bool) -> Result<()> {
        let (mut state, now) = (self.reclaimer.lock(), Instant::now());
        let unused = self.unused_bytes()?;
        // Receiving writes too, into journals for instance, and must not outrun this.
        let urgent = short && state.written_bytes > unused / 4;
        if urgent || state.running.as_ref().is_some_and(JoinHandle::is_finished) {
            state.wait();
        }
        let files = self.total(properties::LIVE_SST_FILES_SIZE) + self.total(BLOB_BYTES);
        let wasteful = files > 2 * message_bytes + TOLERATED_WASTE_BYTES;
        state.wasteful_since = wasteful.then(|| state.wasteful_since.unwrap_or(now));
        let overdue = state.wasteful_since.is_some_and(|since| now - since > TOLERATED_WASTE_TIME);
        let rested = state.running.is_none() && state.not_before.is_none_or(|time| time <= now);
        if state.tidy || !(urgent || (rested && (short || overdue))) {
            return Ok(());
        }
        let flush_bytes = self.total(properties::CUR_SIZE_ALL_MEM_TABLES).min(message_bytes);
        if unused > flush_bytes + WORKING_BYTES {
            let (database, spare) = (Arc::clone(&self.database), (unused - flush_bytes) / 2);
            let run = move || {
                compact(&database, spare).ok();
                // So it takes at most half the time. A failure that matters fails the next write.
                Instant::now() + now.elapsed()
            };
            let running = thread::Builder::new().name("reclaimer".into()).spawn(run).ok();
            *state = Reclaimer { tidy: running.is_some(), running, ..Reclaimer::default() };
        }
        Ok(())
    }

    fn unused_bytes(&self) -> Result<u64> {
        let usage = rustix::fs::statvfs(&self.path).map_err(unreadable)?;
        Ok(usage.f_bavail.saturating_mul(usage.f_frsize))
    }

    fn total(&self, property: impl rocksdb::CStrLike + Copy) -> u64 {
        MESSAGE_FAMILIES.map(|family| measure(&self.database, family, property)).iter().sum()
    }
}

fn measure(database: &DB, family: Family, property: impl rocksdb::CStrLike) -> u64 {
    let value = database.property_int_value_cf(family.of(database), property);
    value.ok().flatten().unwrap_or_default()
}

fn compact(database: &DB, spare_bytes: u64) -> Result<(), rocksdb::Error> {
    // A log goes only once every family that it mentions is flushed.
    database.flush_cfs_opt(&Family::ALL.map(|family| family.of(database)), &Default::default())?;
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
        let share = if fits { 1.0 } else { spare_bytes as f64 / blobs as f64 };
        let (contents, share) = (Family::Contents.of(database), format!("{share:.6}"));
        let collect = |on| {
            let share = ("blob_garbage_collection_age_cutoff", share.as_str());
            database.set_options_cf(contents, &[("enable_blob_garbage_collection", on), share])
        };
        collect("true")?;
        options.set_bottommost_level_compaction(BottommostLevelCompaction::ForceOptimized);
        database.compact_range_cf_opt(contents, all, all, &options);
        collect("false")?;
    }
    Ok(())
}
