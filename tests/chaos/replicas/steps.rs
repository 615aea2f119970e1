//! Power cuts in the middle of whatever changes several files.
//!
//! Each procedure is cut short just before its `step`th sync, renaming or removal of a file, and
//! returns whether it had that many. The load pauses meanwhile, or its syncs would be most of them.

use std::{collections::BTreeSet, fs};

use super::{
    crashes::cause_purge,
    damage::leave_behind,
    stores::Contents,
    trial::{Plan, Trial, copy},
};
use crate::{
    chaos::{random, setting},
    disk::{self, WatchedDisk},
    support::{Computer, assert_says, wait_until},
};

/// `work` begins something, which is over once `is_done`.
fn crash(
    trial: &Trial,
    (victim, step): (&Computer, u64),
    work: impl FnOnce(),
    is_done: impl Fn() -> bool,
) -> bool {
    trial.load.pause(true);
    victim.plan_crash(step);
    work();
    wait_until("a crash, or the last step", || victim.has_crashed() || is_done());
    trial.cut_power(victim);
    trial.load.pause(false);
    victim.end_crash_plan()
}

pub(super) fn purge(trial: &Trial, step: u64) -> bool {
    let victim = trial.pick(&trial.all());
    let crashed = crash(trial, (victim, step), || cause_purge(trial, victim), || true);
    trial.restart(&[victim]);
    trial.drop_ballast();
    crashed
}

pub(super) fn install(trial: &Trial, step: u64) -> bool {
    let victim = trial.follower();
    leave_behind(trial, victim);
    trial.drop_ballast();
    let start = || _ = victim.try_start();
    let crashed = crash(trial, (victim, step), start, || trial.sees_all(victim, 1));
    trial.restart(&[victim]);
    crashed
}

/// A replica that has lost its vote joins again, gets a copy of the store, and replaces itself.
pub(super) fn join(trial: &Trial, step: u64) -> bool {
    let victim = trial.follower();
    trial.invite(victim);
    victim.kill();
    fs::remove_file(victim.data().join("replica/MARK")).unwrap();
    let start = || _ = victim.try_start();
    let is_done = || trial.sees_all(victim, 1) && !victim.data().join("replica/former").exists();
    let crashed = crash(trial, (victim, step), start, is_done);
    trial.mend(victim);
    crashed
}

/// The leader crashes as it admits a wiped replica, copies the store for it, and changes the voters.
pub(super) fn change_voters(trial: &Trial, step: u64) -> bool {
    let leader = trial.leader();
    let wiped = trial.beside(leader)[0];
    trial.invite(wiped);
    wiped.kill();
    fs::remove_dir_all(wiped.data()).unwrap();
    let crashed = std::thread::scope(|scope| {
        let start = || drop(scope.spawn(|| wiped.try_start()));
        let is_done = || trial.sees_all(wiped, 1) && trial.sees_all(leader, 1);
        let crashed = crash(trial, (leader, step), start, is_done);
        trial.restart(&[leader]);
        crashed
    });
    trial.mend(wiped);
    crashed
}

fn is_lone(hq: &Computer) -> bool {
    !["replica", "replica.pending"].iter().any(|name| hq.data().join(name).exists())
}

/// Revokes the invite, if there is one, and waits until the computer does without a log.
fn return_to_one(hq: &Computer) {
    wait_until("a lone computer", || {
        hq.command("replica remove hq-2").output();
        is_lone(hq)
    });
}

fn convert(trial: &Trial, step: u64) -> bool {
    let hq = &trial.replicas[0];
    let invite = || drop(hq.command("replica invite hq-2 --force --out hq-2").output());
    let crashed = crash(trial, (hq, step), invite, || true);
    trial.restart(&[hq]);
    trial.await_progress();
    return_to_one(hq);
    crashed
}

fn disband(trial: &Trial, step: u64) -> bool {
    let hq = &trial.replicas[0];
    hq.run("replica invite hq-2 --force --out hq-2");
    trial.await_progress();
    let revoke = || drop(hq.command("replica remove hq-2").output());
    let crashed = crash(trial, (hq, step), revoke, || is_lone(hq));
    trial.restart(&[hq]);
    return_to_one(hq);
    crashed
}

/// Crashes at every `stride`th step from a random one of the first, or with `CHAOS_STRIDE=1` at each.
fn sweep(what: &str, stride: u64, mut crashes_at: impl FnMut(u64) -> bool) {
    let stride = setting("CHAOS_STRIDE").unwrap_or(stride);
    let steps = (random().u64(1..=stride)..).step_by(stride as usize);
    let crashes = steps.take_while(|step| {
        println!("step {step} of {what}");
        crashes_at(*step)
    });
    let crashes = crashes.count();
    assert!(crashes > 0, "{what} has more than {stride} steps");
    println!("{crashes} crashes in {what}");
}

type Procedure = fn(&Trial, u64) -> bool;

fn survive(replicas: usize, procedures: &[(&str, u64, Procedure)]) {
    let trial = Trial::start(Plan { replicas, ..Plan::THREE }, random());
    for (what, stride, procedure) in procedures {
        sweep(what, *stride, |step| {
            let crashed = procedure(&trial, step);
            trial.await_whole();
            trial.await_progress();
            crashed
        });
        // The next copy of the store would hide a difference.
        trial.compare_stores();
    }
    println!("{}", trial.finish());
}

#[test]
fn crashes_while_a_log_is_purged_or_a_snapshot_installed_lose_nothing() {
    survive(3, &[("a purge", 9, purge), ("a snapshot's installation", 60, install)]);
}

#[test]
fn crashes_while_a_replica_joins_or_the_voters_change_lose_nothing() {
    survive(3, &[("a join", 80, join), ("a change of voters", 25, change_voters)]);
}

#[test]
fn crashes_while_a_computer_gets_its_first_replica_or_loses_its_last_lose_nothing() {
    survive(1, &[("the conversion", 8, convert), ("the return to one", 6, disband)]);
}

#[test]
fn a_recovery_that_is_cut_short_can_be_run_again() {
    let trial = Trial::start(Plan::THREE, random());
    let survivor = trial.follower();
    // Its store loses what it had not synced, so the recovery has a log to apply.
    trial.all().into_iter().for_each(|replica| trial.cut_power_sparing(replica, |_| 0));
    let hq = Computer::blank("hq").watched();
    let recover = || {
        let command = hq.command("replica recover --yes").env("LD_PRELOAD", disk::library());
        command.env("DISK_CONTROL", hq.path("disk")).output()
    };
    let messages = || -> BTreeSet<String> {
        let store = Contents::read(&hq).unwrap();
        assert_eq!(store.damage, [""; 0]);
        assert!(
            store.records.iter().any(|it| it.contains("was recovered from one of its replicas"))
        );
        store.messages
    };
    copy(&survivor.data(), &hq.data());
    recover().expect(0);
    let expected = messages();
    assert!(expected.len() > Contents::read(survivor).unwrap().messages.len());
    sweep("a recovery", 30, |step| {
        copy(&survivor.data(), &hq.data());
        hq.crash_at(Some(step));
        recover();
        hq.cut_power();
        let crashed = hq.end_crash_plan();
        let again = recover();
        if again.status != Some(0) {
            assert_says(&again.stderr, &["without replicas; just start it"]);
        }
        assert!(messages() == expected, "the messages differ after step {step}");
        crashed
    });
}
