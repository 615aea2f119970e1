//! What a power cut leaves of unsynced commits is dropped, and damage to synced ones is refused.

use std::{
    fs,
    ops::Range,
    path::{Path, PathBuf},
};

use postroad_core::{Change, Table};
use postroad_model::ErrorKind;
use rocksdb::DB;
use tempfile::TempDir;

use super::samples::{key, put};
use crate::{Finding, Inspection, Store, database, format, log, mark, options::Family};

const PAGE: usize = 4096;
/// RocksDB's log is a series of these.
const BLOCK: usize = 32 << 10;

/// A store that crashed after commits of two messages each.
struct Crashed {
    _directory: TempDir,
    path: PathBuf,
    log: PathBuf,
    bytes: Vec<u8>,
    /// The length of the log after each commit.
    ends: Vec<usize>,
    /// The file of marks as it was before the first commit.
    old_marks: Vec<u8>,
}

fn commit(store: &Store, number: u64, sync: bool) {
    let changes = vec![put(2 * number, 2000), put(2 * number + 1, 2000)];
    store.write(&changes, sync).unwrap();
}

fn newest_log(path: &Path) -> PathBuf {
    log::list(path, 0).unwrap().pop().unwrap()
}

impl Crashed {
    fn after(synced: u64, unsynced: u64) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("store");
        let store = Store::open(&path).unwrap();
        let (log, old_marks) = (newest_log(&path), fs::read(path.join(mark::FILE)).unwrap());
        let ends = Vec::from_iter((0..synced + unsynced).map(|number| {
            commit(&store, number, number < synced);
            log.metadata().unwrap().len() as usize
        }));
        drop(store);
        Self { _directory: directory, path, bytes: fs::read(&log).unwrap(), log, ends, old_marks }
    }

    /// As if the power went before the kernel had written the latest mark.
    fn forget_marks(&self) {
        fs::write(self.path.join(mark::FILE), &self.old_marks).unwrap();
    }

    fn spoil(&self, range: Range<usize>, how: impl FnMut(&mut u8)) {
        let mut bytes = self.bytes.clone();
        bytes[range.start..range.end.min(self.bytes.len())].iter_mut().for_each(how);
        fs::write(&self.log, bytes).unwrap();
    }

    /// The commits that end at or before this offset.
    fn whole_before(&self, offset: usize) -> u64 {
        self.ends.iter().filter(|end| **end <= offset).count() as u64
    }

    fn commits(&self) -> Result<u64, ErrorKind> {
        database::read(&self.path).map(|database| commits(&database)).map_err(|error| error.kind())
    }
}

/// How many commits it holds, which must be the first ones, and whole.
fn commits(database: &DB) -> u64 {
    let mut count = 0;
    let counted = database::scan(database, Family::Entries, |found, entry| {
        assert_eq!(format::decode_key(found)?, key(count));
        format::decode_entry(entry)?;
        count += 1;
        Ok(())
    });
    assert_eq!((counted, count % 2), (Ok(()), 0));
    count / 2
}

#[test]
fn a_log_may_be_cut_short_only_after_what_was_synced() {
    let store = Crashed::after(10, 10);
    let edges = store.ends.iter().flat_map(|end| [end - 1, *end]).chain([BLOCK, 2 * BLOCK]);
    for length in (0..store.bytes.len()).step_by(2999).chain(edges) {
        fs::write(&store.log, &store.bytes[..length]).unwrap();
        let whole = store.whole_before(length);
        let expected = if whole < 10 { Err(ErrorKind::Storage) } else { Ok(whole) };
        assert_eq!(store.commits(), expected, "at byte {length}");
    }
}

#[test]
fn a_changed_byte_in_what_was_synced_is_never_passed_over() {
    let store = Crashed::after(20, 0);
    let headers = (0..7).flat_map(|byte| [byte, BLOCK + byte, store.ends[18] + byte]);
    for place in (7..store.bytes.len()).step_by(2999).chain(headers) {
        store.spoil(place..place + 1, |byte| *byte ^= 0x55);
        assert_eq!(store.commits(), Err(ErrorKind::Storage), "at byte {place}");
    }
}

#[test]
fn a_page_of_zeros_or_garbage_is_dropped_only_if_it_was_not_synced() {
    let (store, mut random) = (Crashed::after(10, 10), fastrand::Rng::with_seed(1));
    // The page that a sync ended in keeps its beginning.
    for place in (0..store.bytes.len()).step_by(PAGE).chain([store.ends[9]]) {
        for mask in [0, u8::MAX] {
            store.spoil(place..(place / PAGE + 1) * PAGE, |byte| *byte = random.u8(..) & mask);
            let whole = store.whole_before(place);
            let expected = if whole < 10 { Err(ErrorKind::Storage) } else { Ok(whole) };
            assert_eq!(store.commits(), expected, "at byte {place}");
        }
    }
}

#[test]
fn a_later_commit_shows_that_a_page_was_synced_when_the_file_of_marks_is_old() {
    let store = Crashed::after(19, 1);
    store.forget_marks();
    for place in (0..store.ends[18] - PAGE).step_by(PAGE) {
        store.spoil(place..place + PAGE, |byte| *byte = 0);
        assert_eq!(store.commits(), Err(ErrorKind::Storage), "at byte {place}");
    }
}

#[test]
fn a_start_cuts_off_the_tear_and_goes_on_even_if_the_latest_mark_is_torn_too() {
    let store = Crashed::after(3, 17);
    store.spoil(store.ends[4]..store.ends[5], |byte| *byte = 0);
    let marks = [&store.old_marks[..PAGE], &[0x55; 28]].concat();
    fs::write(store.path.join(mark::FILE), marks).unwrap();
    assert_eq!(store.commits(), Ok(5));
    assert_eq!(store.log.metadata().unwrap().len(), store.bytes.len() as u64);
    for number in 5..8 {
        let opened = Store::open(&store.path).unwrap();
        assert_eq!(commits(&opened.database), number);
        commit(&opened, number, true);
    }
    assert_eq!(store.path.parent().unwrap().read_dir().unwrap().count(), 1);
}

#[test]
fn without_marks_only_an_unfinished_end_is_dropped() {
    let store = Crashed::after(3, 17);
    fs::remove_file(store.path.join(mark::FILE)).unwrap();
    store.spoil(BLOCK..BLOCK + PAGE, |byte| *byte = 0);
    assert_eq!(store.commits(), Err(ErrorKind::Storage));
    fs::write(&store.log, &store.bytes[..store.ends[15] + 100]).unwrap();
    assert_eq!(store.commits(), Ok(16));
}

/// Three logs of five commits each. The state keeps the older two alive, as it is not flushed.
fn three_logs(path: &Path, sync: bool) -> Vec<PathBuf> {
    let store = Store::open(path).unwrap();
    let changes = vec![Change::PutRecord(Table::State, "key".into(), "value".into())];
    store.write(&changes, sync).unwrap();
    for number in 0..15 {
        if number == 5 || number == 10 {
            store.database.flush_cf(store.family(Family::Contents)).unwrap();
        }
        commit(&store, number, sync);
    }
    let logs = log::list(path, 0).unwrap();
    assert_eq!(logs.len(), 3);
    logs
}

#[test]
fn each_of_several_logs_is_missed() {
    let directory = tempfile::tempdir().unwrap();
    let (path, aside) = (directory.path().join("store"), directory.path().join("aside"));
    for log in three_logs(&path, true) {
        fs::rename(&log, &aside).unwrap();
        let refusal = Store::open(&path).err().unwrap();
        assert!(refusal.message().contains("check --salvage"), "{refusal}");
        let mut readable = 0;
        let remains = Inspection::of_remains(&path).unwrap().survey(|finding| {
            readable += u32::from(matches!(finding, Finding::Message(_, Some(_), Some(_))));
            Ok(())
        });
        assert_eq!((remains, readable), (Ok(()), 20));
        fs::rename(&aside, &log).unwrap();
    }
    assert_eq!(commits(&Store::open(&path).unwrap().database), 15);
}

#[test]
fn a_flush_shows_that_a_log_was_synced_and_a_refusal_changes_nothing() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("store");
    let logs = three_logs(&path, false);
    let spoil = |log: &Path| {
        let whole = fs::read(log).unwrap();
        fs::write(log, [&whole[..PAGE], &[0; PAGE], &whole[2 * PAGE..]].concat()).unwrap();
        whole
    };
    let whole = spoil(&logs[1]);
    assert_eq!(Store::open(&path).err().map(|error| error.kind()), Some(ErrorKind::Storage));
    assert_eq!(logs[1].metadata().unwrap().len(), whole.len() as u64);
    fs::write(&logs[1], whole).unwrap();
    spoil(&logs[2]);
    assert_eq!(commits(&Store::open(&path).unwrap().database), 10);
}

#[test]
fn a_message_that_holds_the_marks_of_another_store_proves_nothing() {
    let (other, store) = (Crashed::after(20, 0), Crashed::after(0, 0));
    let opened = Store::open(&store.path).unwrap();
    let changes = vec![Change::PutRecord(Table::History, "copy".into(), other.bytes.into())];
    opened.write(&changes, false).unwrap();
    drop(opened);
    let log = newest_log(&store.path);
    fs::write(&log, [&[0; PAGE], &fs::read(&log).unwrap()[PAGE..]].concat()).unwrap();
    assert_eq!(store.commits(), Ok(0));
}
