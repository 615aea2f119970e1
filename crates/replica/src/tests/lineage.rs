//! Logs that differ, though their terms may not.

use openraft::{
    EntryPayload,
    storage::{RaftLogStorage, RaftLogStorageExt},
};
use tempfile::TempDir;

use super::{create_log, open_log};
use crate::{
    engine::{Ballot, Entry, Order},
    lineage::{Lineage, Point},
    log::Log,
    record,
    roster::Place,
};

const LEADER: Ballot = Ballot { term: 5, candidate: 9, won: true };
/// The term of each entry, and what it holds.
const OWN: [(u64, u64); 6] = [(1, 10), (1, 11), (3, 12), (3, 13), (3, 14), (3, 15)];

fn entries(contents: &[(u64, u64)]) -> Vec<Entry> {
    let entry = |(index, &(term, epoch))| Entry {
        log_id: Place { term, index }.into(),
        payload: EntryPayload::Normal(Order::Begin(epoch)),
    };
    (0..).zip(contents).map(entry).collect()
}

fn points(contents: &[(u64, u64)]) -> Vec<Point> {
    let mut lineage = Lineage::default();
    let point = |entry: Entry| {
        lineage = lineage + record::encode(&entry).0.lineage();
        Point { place: entry.log_id.into(), lineage }
    };
    entries(contents).into_iter().map(point).collect()
}

async fn own_log() -> (TempDir, Log) {
    let directory = tempfile::tempdir().unwrap();
    let mut log = create_log(directory.path());
    log.save_vote(&LEADER.into()).await.unwrap();
    log.blocking_append(entries(&OWN)).await.unwrap();
    (directory, log)
}

#[tokio::test]
async fn a_lineage_outlasts_a_truncation_a_purge_and_a_restart() {
    let (directory, mut log) = own_log().await;
    let mended = [&OWN[..4], &[(5, 20), (5, 21)]].concat();
    let (entries, points) = (entries(&mended), points(&mended));
    log.truncate_after(Some(entries[3].log_id)).await.unwrap();
    log.blocking_append(entries[4..].to_vec()).await.unwrap();
    log.purge(entries[1].log_id).await.unwrap();
    log.flush().await.unwrap();
    for log in [log, open_log(directory.path()).unwrap()] {
        let index = log.index.lock();
        for applied in &points[1..] {
            for point in &points[1..] {
                assert_eq!(index.lineage_at(point.place, *applied), Some(point.lineage));
            }
            for absent in [points[0].place, Place { term: 3, index: 4 }] {
                assert_eq!(index.lineage_at(absent, *applied), None);
            }
        }
        // A snapshot has replaced the store, and the log is yet to be purged.
        let installed = Point { place: Place { term: 4, index: 3 }, ..points[3] };
        assert_eq!(index.lineage_at(points[4].place, installed), None);
    }
}

#[tokio::test]
async fn only_a_difference_that_the_engine_cannot_mend_is_a_contradiction() {
    let (_directory, log) = own_log().await;
    let applied = points(&OWN)[3];
    // The leader shares some entries and then has others. It shows only its last.
    let contradicts = |leader, shared: usize, others: &[(u64, u64)]| {
        let points = points(&[&OWN[..shared], others].concat());
        log.index.lock().contradicts(applied, leader, &points[points.len() - 1..])
    };
    assert!(!contradicts(LEADER, 3, &[]), "an earlier part of the same log");
    assert!(!contradicts(LEADER, 6, &[(5, 20)]), "more of the same log");
    assert!(!contradicts(LEADER, 4, &[(5, 20)]), "in place of what was never applied");
    assert!(contradicts(LEADER, 2, &[(3, 20), (3, 13)]), "the same entry after another");
    assert!(contradicts(LEADER, 4, &[(3, 20)]), "the same term for what is not applied yet");
    assert!(contradicts(LEADER, 2, &[(1, 20), (1, 21)]), "an earlier term for what is applied");
    assert!(!contradicts(Ballot { term: 2, ..LEADER }, 2, &[(2, 20)]), "a deposed leader");
}
