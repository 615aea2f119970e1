//! Replicas that are killed, stopped or frozen, or lose their power, with commits in flight.

use std::{thread::sleep, time::Duration};

use super::{switchboard::Line, trial::Trial};
use crate::{
    disk::{WatchedDisk, files_below},
    support::{Computer, wait_until},
};

/// Cuts the power of these at once, maybe while they wait for a sync.
fn strike(trial: &Trial, victims: &[&Computer]) {
    victims.iter().for_each(|victim| victim.hold_syncs());
    sleep(Duration::from_millis(trial.pick(&[0, 80])));
    victims.iter().for_each(|victim| victim.kill());
    for victim in victims {
        victim.release_syncs();
        trial.cut_power(victim);
    }
}

/// Takes the leader away, and brings it back once another has acknowledged something.
fn replace_leader(trial: &Trial, end: impl FnOnce(&Computer)) {
    let leader = trial.leader();
    end(leader);
    trial.leader_among(&trial.beside(leader));
    trial.await_progress();
    trial.restart(&[leader]);
}

pub(super) fn kill_leader(trial: &Trial) {
    replace_leader(trial, Computer::kill);
}

pub(super) fn stop_leader(trial: &Trial) {
    replace_leader(trial, Computer::stop);
}

pub(super) fn cut_leaders_power(trial: &Trial) {
    replace_leader(trial, |leader| strike(trial, &[leader]));
}

pub(super) fn hand_over(trial: &Trial) {
    trial.hand_lead_to(trial.follower());
}

pub(super) fn cut_followers_power(trial: &Trial) {
    let follower = trial.follower();
    strike(trial, &[follower]);
    trial.restart(&[follower]);
}

pub(super) fn cut_all_power(trial: &Trial) {
    strike(trial, &trial.all());
    trial.restart(&trial.all());
}

/// It wakes with commits in flight, and believes that it still leads.
pub(super) fn freeze_leader(trial: &Trial) {
    let leader = trial.leader();
    leader.freeze();
    trial.leader_among(&trial.beside(leader));
    trial.await_progress();
    leader.thaw();
}

pub(super) fn freeze_follower(trial: &Trial) {
    let follower = trial.follower();
    follower.freeze();
    trial.await_progress();
    follower.thaw();
}

pub(super) fn freeze_all(trial: &Trial) {
    trial.replicas.iter().for_each(Computer::freeze);
    sleep(trial.plan.election_timeout * 2);
    trial.replicas.iter().for_each(Computer::thaw);
}

/// Half of the followers are frozen, and the rest lose their power during a sync. They then make a
/// majority without the leader, which is returned frozen.
pub(super) fn leave_a_forgetful_majority(trial: &Trial) -> &Computer {
    let leader = trial.leader();
    let followers = trial.beside(leader);
    let (behind, forgetful) = followers.split_at(followers.len() / 2);
    behind.iter().for_each(|it| it.freeze());
    // Or they would find the commits in their sockets as they wake.
    trial.network.set_between(leader, behind, Line::Cut);
    trial.load.send_only_events(true);
    trial.await_progress();
    forgetful.iter().for_each(|it| it.hold_syncs());
    trial.linger();
    leader.freeze();
    trial.load.send_only_events(false);
    for follower in forgetful {
        trial.cut_power_sparing(follower, |_| 0);
        follower.release_syncs();
    }
    behind.iter().for_each(|it| it.thaw());
    trial.restart(forgetful);
    trial.leader_among(&followers);
    trial.await_progress();
    leader
}

pub(super) fn forgetful_majority(trial: &Trial) {
    leave_a_forgetful_majority(trial).thaw();
}

/// Fills the log, and waits until the replica has removed the file that was its last, or has ended.
pub(super) fn cause_purge(trial: &Trial, replica: &Computer) {
    let files = files_below(&replica.data().join("replica")).into_iter();
    let last = files.filter(|it| it.extension().is_some_and(|it| it == "entries")).max();
    trial.overflow_log();
    let is_gone = || last.as_ref().is_none_or(|last| !last.exists());
    wait_until("a purge", || is_gone() || !replica.is_running());
}

pub(super) fn cut_power_after_purge(trial: &Trial) {
    let victim = trial.pick(&trial.all());
    cause_purge(trial, victim);
    trial.cut_power_sparing(victim, |_| 0);
    trial.restart(&[victim]);
    trial.drop_ballast();
}
