//! One replica's files rot, and it is then made the leader.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use postroad_store::Store;

use super::{stores::Contents, switchboard::Line, trial::Trial};
use crate::{
    disk::{WatchedDisk, files_below, rot, store_files},
    support::{Computer, wait_for},
};

fn harm(trial: &Trial, file: &PathBuf) {
    let length = file.metadata().unwrap().len();
    let cut = |length| File::options().write(true).open(file).unwrap().set_len(length).unwrap();
    let (what, ()) = match trial.below(4) {
        0 => (
            "flips bits in",
            rot(file, |bytes| {
                // Much of a mark is padding.
                let used = Vec::from_iter((0..bytes.len()).filter(|at| bytes[*at] != 0));
                trial.pick(&used)
            }),
        ),
        1 => ("cuts short", cut(trial.below(length))),
        2 => ("empties", cut(0)),
        _ => ("removes", fs::remove_file(file).unwrap()),
    };
    println!("    {what} {}", file.file_name().unwrap().display());
}

fn files_with(directory: &Path, part: &str) -> Vec<PathBuf> {
    let suits = |file: &PathBuf| {
        let name = file.strip_prefix(directory).unwrap().to_string_lossy();
        name.contains(part)
            && !name.contains("former")
            && file.metadata().is_ok_and(|it| it.len() > 0)
    };
    files_below(directory).into_iter().filter(suits).collect()
}

/// Harms one file with one of these in its name.
fn damage(trial: &Trial, parts: &[&str]) {
    let victim = trial.pick(&trial.all());
    trial.invite(victim);
    victim.kill();
    let files = Vec::from_iter(parts.iter().flat_map(|part| files_with(&victim.data(), part)));
    harm(trial, &trial.pick(&files));
    victim.count_as_synced();
    lead_once_mended(trial, victim);

    // Damage to a table shows only when it is read, which may not have happened yet.
    victim.ensure_ended();
    trial.invite(victim);
    if !Contents::read(victim).is_ok_and(|store| store.damage.is_empty()) {
        fs::remove_dir_all(victim.data()).unwrap();
    }
    trial.mend(victim);
}

fn lead_once_mended(trial: &Trial, victim: &Computer) {
    trial.mend(victim);
    // It may come upon the damage as it takes over, and stop.
    trial.beside(victim)[0].command(&format!("replica lead {}", victim.name)).output();
    trial.leader();
    trial.await_progress();
}

pub(super) fn log(trial: &Trial) {
    damage(trial, &[".entries"]);
}

pub(super) fn vote(trial: &Trial) {
    damage(trial, &["MARK"]);
}

pub(super) fn store(trial: &Trial) {
    damage(trial, &[".sst", ".blob", ".log", "MANIFEST", "CURRENT"]);
}

/// The store opens, and the damage shows only when the start reads the table of state.
pub(super) fn state_table(trial: &Trial) {
    let victim = trial.follower();
    trial.invite(victim);
    victim.kill();
    // Opening it moves what its log holds into tables.
    drop(Store::open(&victim.data().join("store")).unwrap());
    // A table's properties have the name of its family, right after the end of that key.
    let is_of_state = |it: &PathBuf| fs::read(it).unwrap().windows(9).any(|it| it == b"namestate");
    let table = store_files(victim, "sst").into_iter().rfind(is_of_state).unwrap();
    rot(&table, |_| 10);
    victim.count_as_synced();
    trial.restart(&[victim]);
    trial.mend(victim);
}

/// A follower lacks more than the log has, and its first copy of the store is harmed as it arrives.
pub(super) fn snapshot(trial: &Trial) {
    let victim = trial.follower();
    let copies = || victim.log().matches("getting a copy of the store").count();
    let before = copies();
    leave_behind(trial, victim);
    let narrow = Line::Narrow { bytes_per_second: 2 << 20 };
    trial.network.set_between(victim, &trial.beside(victim), narrow);
    trial.restart(&[victim]);
    wait_for("a copy of the store to arrive", || {
        victim.freeze();
        let mut files = files_with(&victim.data(), "incoming-");
        // The store has no use for the file of its options, so nothing verifies it.
        files.retain(|file| !file.to_string_lossy().contains("OPTIONS"));
        let harmed = (!files.is_empty()).then(|| harm(trial, &trial.pick(&files)));
        victim.thaw();
        harmed.or(trial.sees_all(victim, 5).then_some(()))
    });
    trial.network.heal();
    trial.await_whole();
    assert!(copies() > before, "it caught up from the log");
    trial.hand_lead_to(victim);
    trial.drop_ballast();
}

/// Kills a replica, and has the others purge what it lacks.
pub(super) fn leave_behind(trial: &Trial, victim: &Computer) {
    victim.kill();
    let leader = trial.leader_among(&trial.beside(victim));
    // The second purge reaches beyond the file that holds the victim's last entry.
    (0..2).for_each(|_| super::crashes::cause_purge(trial, leader));
}
