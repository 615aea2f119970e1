//! Judging the log of a store before RocksDB replays it.
//!
//! A power cut can leave anything in the pages that were not synced, and nothing in them was
//! promised to last, so they are cut off. A flaw in a page that was synced is damage.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use postroad_model::{Error, Result, error};
use rocksdb::{DB, InfoLogger, LogLevel, Options, properties};

use crate::{
    error::{damaged, unopenable, unreadable},
    files::sync_directory,
    log,
    mark::Mark,
    scratch::Scratch,
};

/// Fails if commits that had been synced are gone. If only unsynced pages are spoilt, and RocksDB
/// would refuse them, it returns logs that end before those.
pub(crate) fn judge(store: &Path) -> Result<Option<CutLogs>> {
    // A new log is made each time the store is opened.
    if log::list(store, 0).map_err(unreadable)?.is_empty() {
        return Err(damaged("its .log file, which holds the latest commits, is missing"));
    }
    // Without a mark any page may have been synced, and RocksDB refuses all but an unfinished end.
    let Some(mut synced) = Mark::read(store).map_err(unreadable)? else { return Ok(None) };
    let (first_log, flushed) = tables(store)?;
    let logs = log::list(store, first_log).map_err(unreadable)?;
    let mut reader = log::Reader::after(flushed);
    for (index, path) in logs.iter().enumerate() {
        let Some(tear) = reader.read(path).map_err(unreadable)? else { continue };
        // The mark in the file may be old, but each commit after the tear carries a mark too.
        for later in &logs[index..] {
            let offset = if later == path { tear.offset } else { 0 };
            for block in log::blocks(later, offset).map_err(unreadable)? {
                synced.catch_up(&block.map_err(unreadable)?);
            }
        }
        if synced.sequence > reader.sequence {
            let (name, offset) = (path.file_name().unwrap_or_default().display(), tear.offset);
            return Err(damaged(format!(
                "commits that had been synced are missing or spoilt at byte {offset} of {name}"
            )));
        }
        if tear.is_unfinished && index + 1 == logs.len() {
            return Ok(None);
        }
        return CutLogs::new(store, logs, index, tear.offset).map(Some).map_err(uncuttable);
    }
    if synced.sequence > reader.sequence {
        let cause = "a .log file is missing or cut short, and held commits that had been synced";
        return Err(damaged(cause));
    }
    Ok(None)
}

/// The number of the oldest log that is still needed, and RocksDB's sequence number of the last
/// change in its table files.
fn tables(store: &Path) -> Result<(u64, u64)> {
    let mut options = Options::default();
    // A secondary instance writes nothing but its notes, and does not insist on finding the logs.
    options.set_info_logger(InfoLogger::new_callback_logger(LogLevel::Fatal, |_, _| {}));
    options.set_wal_dir(store.join(".."));
    let database = DB::open_as_secondary(&options, store, store);
    let database = database.map_err(|cause| unopenable(store, cause))?;
    let first_log = database.property_int_value(properties::MIN_LOG_NUMBER_TO_KEEP);
    Ok((first_log.map_err(unreadable)?.unwrap_or(0), database.latest_sequence_number()))
}

/// Stand-ins for the store's logs that end at the tear, the place after the last whole commit.
/// RocksDB is tried on them before any real log is changed, because it refuses a cut in a log that
/// it synced before a flush.
pub(crate) struct CutLogs {
    pub(crate) scratch: Scratch,
    torn: PathBuf,
    later: Vec<PathBuf>,
}

impl CutLogs {
    fn new(store: &Path, mut logs: Vec<PathBuf>, torn: usize, length: u64) -> io::Result<Self> {
        let (later, torn) = (logs.split_off(torn + 1), logs.remove(torn));
        let scratch = Scratch::beside(store)?;
        logs.iter().try_for_each(|whole| scratch.link(whole))?;
        let mut copy = File::create(scratch.in_place_of(&torn))?;
        io::copy(&mut File::open(&torn)?.take(length), &mut copy)?;
        copy.sync_all()?;
        Ok(Self { scratch, torn, later })
    }

    /// Makes them the store's own. After a crash in the middle, the next start finds the same tear.
    pub(crate) fn install(self, store: &Path) -> Result<()> {
        let install = || {
            self.later.iter().rev().try_for_each(fs::remove_file)?;
            sync_directory(store)?;
            fs::rename(self.scratch.in_place_of(&self.torn), &self.torn)?;
            sync_directory(store)
        };
        install().map_err(uncuttable)
    }
}

fn uncuttable(cause: io::Error) -> Error {
    error!(
        Io,
        "cannot copy the store's log without its unsynced end: {cause}; the data directory must be writable, and have room"
    )
}
