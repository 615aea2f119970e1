//! The migration of a real process is killed, loses its power and meets damage.

use std::{array, collections::BTreeSet, fs, path::Path, thread};

use postroad_store::{Inspection, Store};
use serde_json::json;

use super::{assert_holds_all, copy, format_of, give_format_1};
use crate::{
    disk::{WatchedDisk, rot, store_files},
    support::{Computer, assert_has, assert_says},
};

/// All that a store holds, or will once it is migrated, in words.
fn findings(store: &Path) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    let survey = Inspection::open(store).unwrap().survey(|finding| {
        found.insert(format!("{finding:?}"));
        Ok(())
    });
    survey.unwrap();
    found
}

fn findings_once_migrated(store: &Path) -> BTreeSet<String> {
    drop(Store::open(store).unwrap());
    assert!(!store.join("MIGRATION").exists());
    findings(store)
}

/// Starts the computer on the fixture, and has it killed before this change of its files.
fn crash(hq: &Computer, change: u64) {
    fs::remove_dir_all(hq.data()).ok();
    give_format_1(hq);
    hq.crash_at(Some(change));
    assert_eq!(hq.serve().output().status, None, "at change {change}");
}

/// Crashes a migration at each of these changes, until one comes after its end. Returns the
/// computer as that left it, and how many crashes came in the middle.
fn crash_at_each(changes: impl Iterator<Item = u64>) -> (Computer, u32) {
    let hq = Computer::blank("hq").watched();
    let (store, killed) = (hq.data().join("store"), hq.path("killed"));
    give_format_1(&hq);
    let expected = findings_once_migrated(&store);
    let mut under_way = 0;
    for change in changes {
        crash(&hq, change);
        let has_begun = format_of(&hq.data()) == 2;
        let has_ended = has_begun && !store.join("MIGRATION").exists();
        fs::remove_dir_all(&killed).ok();
        copy(&store, &killed);
        hq.cut_power();
        for store in [&killed, &store] {
            let found = findings_once_migrated(store);
            // Right after the migration comes the run's first commit, which moves the counters on.
            let is_the_runs = |it: &str| has_ended && it.starts_with(r#"Record(State, "counters""#);
            let differences: Vec<_> =
                found.symmetric_difference(&expected).filter(|it| !is_the_runs(it)).collect();
            assert!(differences.is_empty(), "{store:?} at change {change}: {differences:#?}");
        }
        if has_ended {
            break;
        }
        under_way += u32::from(has_begun);
    }
    hq.crash_at(None);
    (hq, under_way)
}

#[test]
fn a_kill_or_a_power_cut_at_any_change_of_any_file_ends_as_an_unbroken_migration_does() {
    // Each crash mostly waits for syncs, so several computers share them out.
    const COMPUTERS: usize = 4;
    let crashed = thread::scope(|scope| {
        let threads: [_; COMPUTERS] = array::from_fn(|index| {
            scope.spawn(move || crash_at_each((index as u64 + 1..).step_by(COMPUTERS)))
        });
        threads.map(|thread| thread.join().unwrap())
    });
    let under_way: u32 = crashed.iter().map(|(_, under_way)| under_way).sum();
    assert!(under_way > 50, "{under_way}");
    let [(hq, _), ..] = crashed;
    assert_holds_all(&hq.started());
}

/// Leaves the computer killed at the first change after which this holds.
fn crash_once(hq: &Computer, holds: impl Fn() -> bool) {
    for change in 1.. {
        crash(hq, change);
        if holds() {
            return hq.crash_at(None);
        }
    }
}

#[test]
fn a_computer_in_the_middle_of_its_migration_is_checked_backed_up_and_resumed() {
    let (hq, restored) = (Computer::blank("hq").watched(), Computer::blank("hq"));
    // The large message is rewritten first, into a file of its own.
    crash_once(&hq, || store_files(&hq, "blob").len() > 1);
    assert_eq!(hq.one("check")["sound"], true);
    hq.run("backup backup");
    hq.start();
    assert_says(&hq.log(), &["resuming the migration", "has been migrated"]);
    assert_holds_all(&hq);
    restored.command("restore --credentials keep").arg(hq.path("backup")).run();
    assert_holds_all(&restored.started());
}

#[test]
fn a_damaged_message_stops_the_migration_and_a_salvage_keeps_all_the_rest() {
    for has_begun in [false, true] {
        let hq = Computer::blank("hq").watched();
        give_format_1(&hq);
        let messages = hq.one("check")["messages"].as_u64().unwrap();
        if has_begun {
            crash_once(&hq, || format_of(&hq.data()) == 2);
        }
        rot(&store_files(&hq, "blob")[0], |blob| blob.len() / 2);
        assert_says(&hq.serve().fails(1, "storage"), &["Corruption", "check --salvage"]);
        assert_eq!(format_of(&hq.data()), 1 + u32::from(has_begun));

        let salvaged = hq.one("check --salvage");
        assert_has(&salvaged, json!({ "messages": messages - 1, "lost": 1, "strays": 0 }));
        assert_has(&hq.one("check"), json!({ "messages": messages - 1, "sound": true }));
        hq.start();
        assert_eq!(hq.receive("payments")["text"], "arrived");
    }
}
