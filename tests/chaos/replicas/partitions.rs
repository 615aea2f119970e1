//! Networks that part the replicas. The caller heals them.

use std::{thread::sleep, time::Duration};

use super::{switchboard::Line, trial::Trial};
use crate::support::Computer;

/// The others must go on without the leader.
fn depose(trial: &Trial, cut: impl FnOnce(&Computer, &[&Computer])) {
    let leader = trial.leader();
    let others = trial.beside(leader);
    cut(leader, &others);
    trial.leader_among(&others);
    trial.await_progress();
}

pub(super) fn isolate_leader(trial: &Trial) {
    depose(trial, |leader, others| {
        trial.network.set_between(leader, &[others, &[&trial.shop]].concat(), Line::Cut);
    });
}

/// The shop can still reach it, and must move to the new leader all the same.
pub(super) fn part_leader_from_replicas(trial: &Trial) {
    depose(trial, |leader, others| trial.network.set_between(leader, others, Line::Cut));
    trial.await_receipt();
}

pub(super) fn deafen_leader(trial: &Trial) {
    depose(trial, |leader, others| {
        others.iter().for_each(|other| trial.network.set(other, leader, Line::Cut));
    });
}

pub(super) fn mute_leader(trial: &Trial) {
    depose(trial, |leader, others| {
        others.iter().for_each(|other| trial.network.set(leader, other, Line::Cut));
    });
}

pub(super) fn isolate_follower(trial: &Trial) {
    let follower = trial.follower();
    trial.network.set_between(follower, &trial.beside(follower), Line::Cut);
    sleep(trial.plan.election_timeout * 2);
    trial.await_progress();
}

/// The leader's lease lapses, and it may or may not be replaced.
pub(super) fn outlast_lease(trial: &Trial) {
    let leader = trial.leader();
    trial.network.set_between(leader, &trial.beside(leader), Line::Cut);
    sleep(trial.plan.election_timeout * (100 + trial.below(70) as u32) / 100);
}

/// The replicas reach only one follower. Of five, that alone has a majority.
pub(super) fn bridge(trial: &Trial) {
    let bridge = trial.follower();
    let others = trial.beside(bridge);
    others.iter().for_each(|one| trial.network.set_between(one, &others, Line::Cut));
    if others.len() > 2 {
        trial.leader_among(&[bridge]);
    } else {
        sleep(trial.plan.election_timeout * 3);
    }
    trial.await_progress();
}

/// What the leader has sent arrives after another has been elected.
pub(super) fn delay_leader(trial: &Trial) {
    depose(trial, |leader, others| {
        let delay = trial.plan.election_timeout * 3 + Duration::from_millis(trial.below(300));
        others.iter().for_each(|other| trial.network.set(leader, other, Line::Late(delay)));
    });
}
