//! Disks that hang, crawl, fail or fill up, and clocks that disagree.

use super::trial::{Trial, last_words};
use crate::{
    disk::WatchedDisk,
    support::{Computer, assert_says, wait_until},
};

fn await_other_leader(trial: &Trial, than: &Computer) {
    trial.leader_among(&trial.beside(than));
    trial.await_progress();
}

fn hang(trial: &Trial, victim: &Computer) {
    victim.hold_syncs();
    wait_until("a sync to hang", || victim.is_waiting_for_sync());
    await_other_leader(trial, victim);
    victim.release_syncs();
}

pub(super) fn hang_leaders_disk(trial: &Trial) {
    hang(trial, trial.leader());
}

pub(super) fn hang_followers_disk(trial: &Trial) {
    hang(trial, trial.follower());
}

pub(super) fn slow_disks(trial: &Trial) {
    let slow = [trial.leader(), trial.follower()];
    let slow = if slow[0].name == slow[1].name { &slow[..1] } else { &slow[..] };
    slow.iter().for_each(|it| it.slow_syncs(true));
    trial.await_progress();
    slow.iter().for_each(|it| it.slow_syncs(false));
}

fn fail(trial: &Trial, victim: &Computer) {
    victim.fail_syncs(true);
    assert_eq!(victim.await_exit().code(), Some(1));
    assert_says(&last_words(victim), &["Input/output error"]);
    victim.fail_syncs(false);
    trial.cut_power(victim);
    await_other_leader(trial, victim);
    trial.restart(&[victim]);
}

pub(super) fn fail_leaders_disk(trial: &Trial) {
    fail(trial, trial.leader());
}

pub(super) fn fail_followers_disk(trial: &Trial) {
    fail(trial, trial.follower());
}

/// A follower's disk is full. It is then handed the lead, and must pass it on.
pub(super) fn fill_disk(trial: &Trial) {
    let victim = trial.follower();
    let restart = |flags| {
        victim.kill();
        trial.add_flags(victim, flags);
        trial.restart(&[victim]);
    };
    let handovers = || victim.log().matches("hands over the lead, as its disk is full").count();
    let before = handovers();
    restart("--disk-floor 1000000GiB");
    trial.await_progress();
    wait_until("the full replica to hand over", || {
        // The command would wait for it to keep the lead.
        let _asking =
            trial.beside(victim)[0].command(&format!("replica lead {}", victim.name)).spawn();
        std::thread::sleep(trial.plan.election_timeout);
        handovers() > before
    });
    await_other_leader(trial, victim);
    restart("");
}

/// If its wall clock counted, it would expire the unread events and the keys.
pub(super) fn lead_a_year_ahead(trial: &Trial) {
    let victim = trial.follower();
    victim.set_clock(365 * 24 * 60 * 60);
    trial.hand_lead_to(victim);
    trial.await_progress();
    trial.cut_power(victim);
    victim.set_clock(0);
    await_other_leader(trial, victim);
    trial.restart(&[victim]);
}
