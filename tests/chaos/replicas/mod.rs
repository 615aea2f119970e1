//! Faults on a computer's replicas, while applications and a shop keep it busy. Afterwards the
//! applications' history is checked, and the replicas' stores are compared.
//!
//! `trial` has the processes, `load` the applications and `switchboard` the network. A fault is a
//! function that does its harm to whole replicas, and leaves all of them running.

mod crashes;
mod damage;
mod impostors;
mod load;
mod machines;
mod partitions;
mod planted;
mod steps;
mod stores;
mod switchboard;
mod trial;

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use self::{
    switchboard::Line,
    trial::{Plan, Trial},
};
use super::{random, setting};
use crate::disk::noise;

/// Its name, how often the long run draws it, and what it does.
type Fault = (&'static str, usize, fn(&Trial));

const CRASHES: &[Fault] = &[
    ("killed leader", 12, crashes::kill_leader),
    ("stopped leader", 10, crashes::stop_leader),
    ("power cut of the leader", 20, crashes::cut_leaders_power),
    ("handover", 20, crashes::hand_over),
    ("power cut of a follower", 2, crashes::cut_followers_power),
    ("power cut of all", 6, crashes::cut_all_power),
    ("frozen leader", 8, crashes::freeze_leader),
    ("frozen follower", 1, crashes::freeze_follower),
    ("all frozen", 1, crashes::freeze_all),
    ("forgetful majority", 6, crashes::forgetful_majority),
    ("power cut after a purge", 1, crashes::cut_power_after_purge),
];

const PARTITIONS: &[Fault] = &[
    ("bridge", 2, partitions::bridge),
    ("isolated leader", 4, partitions::isolate_leader),
    ("leader that only the shop reaches", 4, partitions::part_leader_from_replicas),
    ("deaf leader", 3, partitions::deafen_leader),
    ("mute leader", 3, partitions::mute_leader),
    ("late leader", 2, partitions::delay_leader),
    ("isolated follower", 1, partitions::isolate_follower),
    ("lapsed lease", 5, partitions::outlast_lease),
];

const FILES: &[Fault] = &[
    ("damaged table of state", 1, damage::state_table),
    ("damaged log", 1, damage::log),
    ("damaged vote", 1, damage::vote),
    ("damaged store", 1, damage::store),
    ("damaged snapshot", 1, damage::snapshot),
    ("wiped replica", 1, impostors::wipe),
    ("rolled-back replica", 1, impostors::roll_back),
    ("removed replica", 1, impostors::start_removed),
    ("copied replica", 1, impostors::start_copy),
    ("other group", 1, impostors::start_other_group),
];

const MACHINES: &[Fault] = &[
    ("hung disk of the leader", 1, machines::hang_leaders_disk),
    ("hung disk of a follower", 1, machines::hang_followers_disk),
    ("slow disks", 1, machines::slow_disks),
    ("failing disk of the leader", 3, machines::fail_leaders_disk),
    ("failing disk of a follower", 1, machines::fail_followers_disk),
    ("full disk", 1, machines::fill_disk),
    ("clock a year ahead", 2, machines::lead_a_year_ahead),
    ("later release", 1, impostors::start_later_release),
];

/// The short run has these in `steps`.
const STEPS: &[Fault] = &[
    ("crash in a purge", 1, |it| _ = steps::purge(it, 1 + it.below(20))),
    ("crash in an installation", 1, |it| _ = steps::install(it, 1 + it.below(100))),
    ("crash in a join", 1, |it| _ = steps::join(it, 1 + it.below(150))),
    ("crash in a change of voters", 1, |it| _ = steps::change_voters(it, 1 + it.below(70))),
];

/// The long run compares the stores this often, since a new copy of one hides a difference.
const FAULTS_PER_COMPARISON: usize = 25;

fn inflict(trial: &Trial, (name, _, fault): &Fault) {
    let began = Instant::now();
    println!("{name}");
    fault(trial);
    trial.network.heal();
    trial.await_whole();
    trial.await_progress();
    println!("    {:.1?}, and {} leads", began.elapsed(), trial.leader().name);
}

fn survive(plan: Plan, faults: &[Fault]) {
    let trial = Trial::start(plan, random());
    faults.iter().for_each(|fault| inflict(&trial, fault));
    println!("{}", trial.finish());
}

#[test]
fn kills_freezes_and_power_cuts_lose_and_repeat_nothing() {
    survive(Plan::THREE, CRASHES);
}

#[test]
fn partitions_among_five_lose_and_repeat_nothing() {
    survive(Plan { replicas: 5, ..Plan::THREE }, PARTITIONS);
}

#[test]
fn damaged_and_false_replicas_lose_and_repeat_nothing() {
    survive(Plan::THREE, FILES);
}

#[test]
fn bad_disks_clocks_and_releases_lose_and_repeat_nothing() {
    survive(Plan::THREE, MACHINES);
}

#[test]
fn a_commit_that_takes_longer_than_an_election_causes_none() {
    let election_timeout = Duration::from_secs(2);
    let trial = Trial::start(Plan { election_timeout, variables: &[], ..Plan::THREE }, random());
    let elections =
        || trial.replicas.iter().map(|it| it.log().matches(" leads").count()).sum::<usize>();
    let (leader, before) = (trial.leader(), elections());
    // Six seconds for the commit, where a follower stands after four at most.
    let mebibytes = setting("CHAOS_COMMIT_MIB").unwrap_or(6) as usize;
    let bytes_per_second = (mebibytes << 20) as u32 / 6;
    trial.network.set_between(leader, &trial.beside(leader), Line::Narrow { bytes_per_second });
    let lines = Vec::from_iter((0..mebibytes).map(|number| noise(number, 1 << 20))).join("\n");
    leader.run("queue create large --transactional");
    leader.command("send large --lines --transactional").stdin(lines).run();
    trial.network.heal();
    trial.await_whole();
    assert_eq!((elections(), leader.depth("large")), (before, mebibytes as u64));
    println!("{}", trial.finish());
}

#[test]
#[ignore = "`make chaos` runs it"]
fn many_changes_of_leader_lose_and_repeat_nothing() {
    let (mut random, wanted) = (random(), setting("CHAOS_LEADERS").unwrap_or(60));
    let election_timeout = Duration::from_millis(setting("CHAOS_ELECTION_MS").unwrap_or(300));
    let faults = [CRASHES, PARTITIONS, FILES, MACHINES, STEPS].concat();
    let (mut counts, mut changes, mut deck) = (BTreeMap::<_, u64>::new(), 0, Vec::new());
    for (replicas, until) in [(3, wanted * 4 / 5), (5, wanted)] {
        let trial = Trial::start(Plan { replicas, election_timeout, ..Plan::THREE }, random.fork());
        for round in 1.. {
            // Drawn as from a deck of cards, so that even the rarest comes up.
            if deck.is_empty() {
                deck.extend(faults.iter().flat_map(|fault| std::iter::repeat_n(fault, fault.1)));
                random.shuffle(&mut deck);
            }
            let fault = deck.pop().expect("it was filled");
            inflict(&trial, fault);
            *counts.entry(fault.0).or_default() += 1;
            if changes + trial.changes_of_leader.get() >= until {
                break;
            }
            if round % FAULTS_PER_COMPARISON == 0 {
                trial.await_receipt();
                trial.compare_stores();
            }
        }
        let (checked, tears) = (trial.finish(), trial.tears.get());
        changes += trial.changes_of_leader.get();
        println!("{replicas} replicas: {tears} power cuts took unsynced bytes; {checked}");
    }
    println!("{changes} changes of leader in {} faults: {counts:#?}", counts.values().sum::<u64>());
}
