//! Giving back the space of old logs a little at a time.
//!
//! RocksDB deletes over 100 MiB of logs at once. A file system that discards what it frees then
//! keeps the disk busy for tens of milliseconds, and every sync waits. A deleted file keeps its
//! space while it is open, so the logs are held open here, and shortened in steps once they are gone.

use std::{
    collections::BTreeMap,
    fs::File,
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use crate::log;

const STEP_BYTES: u64 = 512 << 10;
const PAUSE: Duration = Duration::from_millis(1);
/// How much is written between two looks for new logs. One that is missed is only freed at once.
const LOOK_BYTES: usize = 4 << 20;
/// With less room than this, space matters more than a stall.
const AMPLE_BYTES: u64 = 1 << 30;

#[derive(Default)]
pub(crate) struct OldLogs {
    logs: BTreeMap<PathBuf, File>,
    written_bytes: usize,
    /// Its thread frees what is left at once when the flag is set.
    freeing: Option<(JoinHandle<()>, Arc<AtomicBool>)>,
}

impl OldLogs {
    pub(crate) fn note_write(&mut self, bytes: usize) {
        self.written_bytes += bytes;
    }

    /// Call it often, with the room on the disk and whether that is short.
    pub(crate) fn tend(&mut self, store: &Path, unused: u64, short: bool) {
        if short || unused < AMPLE_BYTES {
            self.logs.clear();
            return self.hurry();
        }
        if self.written_bytes >= LOOK_BYTES {
            self.written_bytes = 0;
            self.hold_new(store).ok();
        }
        // A log that has another name must stay whole: a snapshot shares it, or the file system only
        // renames what is deleted while open, as NFS does.
        self.logs.retain(|path, log| path.exists() || has_no_name(log));
        let is_gone = |_: &_, log: &mut File| has_no_name(log);
        if self.freeing.as_ref().is_none_or(|(thread, _)| thread.is_finished()) {
            let gone = self.logs.extract_if(.., is_gone).map(|(_, log)| log).collect();
            self.begin(gone);
        } else if self.is_behind() {
            self.hurry();
        }
    }

    fn hold_new(&mut self, store: &Path) -> io::Result<()> {
        for path in log::list(store, 0)? {
            if !self.logs.contains_key(&path) {
                self.logs.insert(path.clone(), File::options().write(true).open(path)?);
            }
        }
        Ok(())
    }

    /// Whether logs go faster than the steps free them.
    fn is_behind(&self) -> bool {
        let all = self.logs.values().filter_map(|log| log.metadata().ok());
        all.filter(|log| log.nlink() == 0).map(|log| log.len()).sum::<u64>() > AMPLE_BYTES / 8
    }

    fn begin(&mut self, gone: Vec<File>) {
        if gone.is_empty() {
            return;
        }
        let hurried = Arc::new(AtomicBool::new(false));
        let flag = hurried.clone();
        let freeing = move || gone.into_iter().for_each(|log| drop(shorten(&log, &flag)));
        let thread = thread::Builder::new().name("old_logs".into()).spawn(freeing);
        self.freeing = thread.ok().map(|thread| (thread, hurried));
    }

    fn hurry(&self) {
        self.freeing.iter().for_each(|(_, hurried)| hurried.store(true, Relaxed));
    }
}

impl Drop for OldLogs {
    fn drop(&mut self) {
        self.hurry();
    }
}

fn has_no_name(log: &File) -> bool {
    log.metadata().is_ok_and(|log| log.nlink() == 0)
}

fn shorten(log: &File, hurried: &AtomicBool) -> io::Result<()> {
    let mut length = log.metadata()?.len();
    while length > 0 && !hurried.load(Relaxed) {
        length = (length - 1) / STEP_BYTES * STEP_BYTES;
        log.set_len(length)?;
        thread::sleep(PAUSE);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_a_log_without_any_name_is_shortened() {
        let store = tempfile::tempdir().unwrap();
        let path = |name: &str| store.path().join(name);
        let (bytes, mut old_logs) = (3 * STEP_BYTES + 1, OldLogs::default());
        let logs = ["1.log", "2.log", "3.log"].map(|name| File::create(path(name)).unwrap());
        logs.iter().for_each(|log| log.set_len(bytes).unwrap());
        let lengths_after_tending = |old_logs: &mut OldLogs| {
            old_logs.note_write(LOOK_BYTES);
            old_logs.tend(store.path(), AMPLE_BYTES, false);
            old_logs.freeing.take().into_iter().for_each(|(thread, _)| thread.join().unwrap());
            logs.each_ref().map(|log| log.metadata().unwrap().len())
        };
        assert_eq!(lengths_after_tending(&mut old_logs), [bytes; 3]);

        fs::hard_link(path("2.log"), path("snapshot")).unwrap();
        ["1.log", "2.log"].into_iter().for_each(|name| fs::remove_file(path(name)).unwrap());
        assert_eq!(lengths_after_tending(&mut old_logs), [0, bytes, bytes]);
        fs::remove_file(path("snapshot")).unwrap();
        assert_eq!(lengths_after_tending(&mut old_logs), [0, bytes, bytes], "it was let go");

        assert_eq!(old_logs.logs.len(), 1);
        old_logs.tend(store.path(), AMPLE_BYTES, true);
        assert!(old_logs.logs.is_empty(), "a full disk does not wait for the steps");
    }
}
