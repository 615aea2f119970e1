//! The log after a restart, a crash and damage, which the engine's own tests leave out.

use std::{
    fs,
    ops::Range,
    path::{Path, PathBuf},
};

use openraft::{
    EntryPayload, RaftLogReader,
    storage::{RaftLogStorage, RaftLogStorageExt},
};

use super::{create_log, open_log};
use crate::{
    damage::{is_damage, of_files},
    engine::{Ballot, Entry, Order},
    log::{Log, Mark, salvage},
    record,
    roster::{Place, PlacedRoster, json},
    state::{Applied, GroupRecord},
};

const BALLOT: Ballot = Ballot { term: 3, candidate: 9, won: true };

fn entry(term: u64, index: u64) -> Entry {
    let order = Order::Commit { encoded: vec![index as u8; 40].into(), decided: <_>::default() };
    Entry { log_id: Place { term, index }.into(), payload: EntryPayload::Normal(order) }
}

async fn append(log: &mut Log, term: u64, indexes: Range<u64>) {
    log.blocking_append(indexes.map(|index| entry(term, index))).await.unwrap();
}

fn places(log: &Log) -> Vec<(u64, u64)> {
    let entries = log.index.lock().read(0, u64::MAX).unwrap();
    entries.iter().map(|it| Place::from(it.log_id)).map(|it| (it.term, it.index)).collect()
}

fn segments(directory: &Path) -> Vec<PathBuf> {
    let files = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let mut segments: Vec<_> = files.filter(|file| !file.ends_with("MARK")).collect();
    segments.sort();
    segments
}

/// Entries 0 to 7 in three segments, and a vote.
async fn filled(directory: &Path) {
    let mut log = create_log(directory);
    log.save_vote(&Ballot { term: 2, ..BALLOT }.into()).await.unwrap();
    log.save_vote(&BALLOT.into()).await.unwrap();
    append(&mut log, 1, 0..8).await;
    assert_eq!(segments(directory).len(), 3);
}

#[tokio::test]
async fn a_restart_finds_what_was_appended_truncated_and_purged() {
    let directory = tempfile::tempdir().unwrap();
    filled(directory.path()).await;
    let mut log = open_log(directory.path()).unwrap();
    log.truncate_after(Some(entry(1, 4).log_id)).await.unwrap();
    append(&mut log, 2, 5..7).await;
    log.purge(entry(1, 3).log_id).await.unwrap();
    log.flush().await.unwrap();
    assert_eq!(segments(directory.path()).len(), 2, "the first has gone");

    let mut log = open_log(directory.path()).unwrap();
    assert_eq!(places(&log), [(1, 4), (2, 5), (2, 6)]);
    assert_eq!(log.read_vote().await.unwrap(), Some(BALLOT.into()));

    // As after a snapshot that is far ahead.
    log.purge(entry(2, 50).log_id).await.unwrap();
    append(&mut log, 2, 51..52).await;
    assert_eq!(places(&open_log(directory.path()).unwrap()), [(2, 51)]);
    assert_eq!(segments(directory.path()).len(), 1);
}

#[tokio::test]
async fn a_write_that_a_crash_cut_short_is_dropped() {
    let (header, payload) = record::encode(&entry(1, 8));
    let whole = [&header.encode()[..], &payload].concat();
    let zeroed = [&header.encode()[..], &[0; 40]].concat();
    for tail in (1..whole.len()).step_by(9).map(|cut| &whole[..cut]).chain([&zeroed[..], &[0; 99]])
    {
        let directory = tempfile::tempdir().unwrap();
        filled(directory.path()).await;
        let last = segments(directory.path()).pop().unwrap();
        fs::write(&last, [&fs::read(&last).unwrap(), tail].concat()).unwrap();

        let mut log = open_log(directory.path()).unwrap();
        assert_eq!(places(&log).len(), 8);
        append(&mut log, 2, 8..9).await;
        assert_eq!(places(&open_log(directory.path()).unwrap()).last(), Some(&(2, 8)));
    }
}

#[tokio::test]
async fn no_damage_to_a_synced_entry_passes_for_the_end_of_the_log() {
    let directory = tempfile::tempdir().unwrap();
    filled(directory.path()).await;
    let is_refused = || open_log(directory.path()).is_err_and(|cause| is_damage(&of_files(cause)));
    for segment in segments(directory.path()) {
        let sound = fs::read(&segment).unwrap();
        for place in 0..sound.len() {
            let mut flipped = sound.clone();
            flipped[place] ^= 1 << (place % 8);
            for damaged in [&flipped[..], &sound[..place]] {
                fs::write(&segment, damaged).unwrap();
                assert!(is_refused(), "byte {place} of {segment:?}");
            }
        }
        fs::remove_file(&segment).unwrap();
        assert!(is_refused(), "without {segment:?}");
        fs::write(&segment, sound).unwrap();
    }
    assert_eq!(places(&open_log(directory.path()).unwrap()).len(), 8);
}

#[tokio::test]
async fn a_salvage_reads_up_to_the_first_damage_that_is_not_applied() {
    let directory = tempfile::tempdir().unwrap();
    filled(directory.path()).await;
    // The last entries of the first and of the last segment: 2 and 7.
    for segment in segments(directory.path()).into_iter().step_by(2) {
        let mut bytes = fs::read(&segment).unwrap();
        *bytes.last_mut().unwrap() ^= 1;
        fs::write(segment, bytes).unwrap();
    }
    let end_after =
        |index| salvage(directory.path(), Some(Place { term: 1, index })).unwrap().end();
    assert_eq!([0, 2].map(end_after), [2, 7]);
}

#[tokio::test]
async fn damage_to_the_mark_never_brings_back_an_earlier_vote() {
    let directory = tempfile::tempdir().unwrap();
    filled(directory.path()).await;
    let path = directory.path().join("MARK");
    let (sound, ballot) =
        (fs::read(&path).unwrap(), || Mark::open(directory.path()).map(|it| it.promises.ballot));
    for place in (0..sound.len()).filter(|place| place % 4096 < 400) {
        let mut flipped = sound.clone();
        flipped[place] ^= 1;
        fs::write(&path, flipped).unwrap();
        assert_eq!(ballot().unwrap(), Some(BALLOT), "byte {place}");
    }
    for damaged in [&[][..], &sound[..5000], &[0; 3 * 4096]] {
        fs::write(&path, damaged).unwrap();
        assert!(is_damage(&of_files(ballot().unwrap_err())));
    }
}

#[test]
fn the_stored_forms_never_change() {
    let (header, payload) = record::encode(&Entry {
        log_id: Place { term: 2, index: 5 }.into(),
        payload: EntryPayload::Normal(Order::Begin(7)),
    });
    let hex: String = header.encode().iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(
        (&*hex, &*payload),
        ("0200000000000000050000000000000002010000000b7e54b61cb307f1", &b"7"[..])
    );

    let group = r#"{"id":1,"roster":{"place":{"term":1,"index":1},"roster":{"voters":[[2]],"members":{"2":{"name":"hq","key":"AQ==","addresses":["hq:7801"],"since":0,"sponsor":["Ag==","Aw=="]}}}},"invitations":{"hq-2":"BA=="}}"#;
    let read: GroupRecord = serde_json::from_str(group).unwrap();
    assert_eq!((json(&read), PlacedRoster::index(&read.roster)), (group.into(), 1));
    let applied = r#"{"place":{"term":2,"index":5},"position":{"epoch":7,"number":3},"lineage":9}"#;
    assert_eq!(json(&serde_json::from_str::<Applied>(applied).unwrap()), applied.as_bytes());
}
