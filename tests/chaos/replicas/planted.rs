//! The checks must catch each bug that a debug build can plant. The sound build meets the same faults
//! in the other tests.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    thread::sleep,
    time::Duration,
};

use super::{
    crashes,
    trial::{Plan, Trial},
};
use crate::{chaos::random, support::assert_says};

const BUG: &str = "PLANTED_REPLICA_BUG";
/// An election at the wrong moment lets a bug off.
const ATTEMPTS: usize = 4;

/// Returns the words of the check that fails.
fn verdict(variables: &'static [(&str, &str)], run: impl Fn(&Trial)) -> String {
    let plan = Plan { moment: Duration::from_secs(3), variables, ..Plan::THREE };
    let attempt = || catch_unwind(AssertUnwindSafe(|| run(&Trial::start(plan, random())))).err();
    let failure = (0..ATTEMPTS).find_map(|_| attempt()).expect("the bug is caught");
    *failure.downcast().expect("a check says what it found")
}

fn lose_the_leader_of_a_forgetful_majority(trial: &Trial) {
    let leader = crashes::leave_a_forgetful_majority(trial);
    leader.kill();
    trial.load.finish(trial.leader(), &trial.shop);
}

#[test]
fn an_answer_before_the_quorum_is_caught() {
    let verdict =
        verdict(&[(BUG, "answer-before-quorum")], lose_the_leader_of_a_forgetful_majority);
    assert_says(&verdict, &["was lost"]);
}

#[test]
fn a_callback_before_the_sync_is_caught() {
    let verdict = verdict(&[(BUG, "early-callback")], lose_the_leader_of_a_forgetful_majority);
    assert_says(&verdict, &["was lost"]);
}

#[test]
fn a_purge_before_the_sync_is_caught() {
    let verdict = verdict(&[(BUG, "purge-before-sync")], crashes::cut_power_after_purge);
    assert_says(&verdict, &["its store lacks commits that its log no longer has"]);
}

#[test]
fn a_store_that_takes_commits_out_of_turn_is_caught() {
    let verdict = verdict(&[(BUG, "no-fence"), ("PLANTED_REPLICA_REFUSALS", "20")], |trial| {
        for _ in 0..30 {
            sleep(Duration::from_millis(100));
            trial.await_whole();
        }
        trial.compare_stores();
    });
    // A replica may come upon it before the comparison does.
    assert!(verdict.contains("is unsound") || verdict.contains("store is damaged"), "{verdict}");
}
