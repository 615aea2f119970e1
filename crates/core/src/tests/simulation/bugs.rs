//! The proof that the checks can fail: each planted bug must break its rule.

use std::panic::catch_unwind;

use super::{RUNS, Simulation, faults::Fault};
use crate::{planted::Bug, tests::rig::World};

fn assert_caught(bug: Bug, by_rule: &str) {
    let caught = |seed| Simulation::run(seed, Some(bug)).is_err_and(|it| it.rule == by_rule);
    // Some bugs show in only one run of a few hundred, and any change to the rules moves that one.
    let seed = (0..10 * RUNS).find(|seed| caught(*seed));
    println!("{bug:?} breaks \"{by_rule}\" with seed {seed:?}");
    assert!(seed.is_some(), "{bug:?} went unnoticed");
}

#[test]
fn acknowledging_before_the_sync_is_caught() {
    assert_caught(Bug::AnswerBeforeDurable, "nothing acknowledged is lost");
}

/// The same in runs with one kind of fault, which then alone can be what shows the bug.
fn assert_caught_through(fault: Fault, bug: Bug, by_rule: &str) {
    // A run in which an assertion fails first shows no broken promise, so it does not count.
    let run = |seed, bug| catch_unwind(|| Simulation::run_with(World::new(seed), vec![fault], bug));
    let caught = |seed| matches!(run(seed, Some(bug)), Ok(Err(it)) if it.rule == by_rule);
    let seed = (0..10 * RUNS).find(|seed| caught(*seed));
    println!("{bug:?} breaks \"{by_rule}\" through {fault:?} with seed {seed:?}");
    let seed = seed.unwrap_or_else(|| panic!("{bug:?} went unnoticed"));
    assert!(matches!(run(seed, None), Ok(Ok(_))), "seed {seed} fails without the bug too");
}

#[test]
fn acknowledging_before_the_quorum_is_caught() {
    assert_caught_through(
        Fault::NewLeader,
        Bug::AnswerBeforeDurable,
        "nothing acknowledged is lost",
    );
}

#[test]
fn a_store_that_applies_entries_out_of_line_is_caught() {
    assert_caught_through(
        Fault::RefusedWrite,
        Bug::NoPositionCheck,
        "nothing acknowledged is lost",
    );
}

#[test]
fn serving_a_deposed_leader_is_caught() {
    assert_caught_through(
        Fault::FrozenLeader,
        Bug::DeposedLeaderServed,
        "no false alarm is raised",
    );
}

#[test]
fn a_missing_sync_is_caught() {
    assert_caught(Bug::NoSync, "nothing acknowledged is lost");
}

#[test]
fn an_overlay_that_forgets_too_early_is_caught() {
    // The fake disk or a queue notices first, when a message is changed on a stale reading.
    let run = |seed| catch_unwind(|| Simulation::run(seed, Some(Bug::OverlayForgetsEarly)));
    assert!((0..RUNS).any(|seed| !matches!(run(seed), Ok(Ok(_)))), "it went unnoticed");
}

#[test]
fn a_missing_duplicate_filter_is_caught() {
    assert_caught(Bug::NoDuplicateFilter, "recoverable messages arrive once by one route");
}

#[test]
fn a_target_that_forgets_its_lanes_is_caught() {
    assert_caught(Bug::LanesNotStored, "transactional messages arrive once");
}

#[test]
fn a_report_outside_its_commit_is_caught() {
    assert_caught(Bug::ReportOutsideCommit, "report counts are exact");
}

#[test]
fn a_session_that_leaves_its_readers_open_is_caught() {
    assert_caught(Bug::LostReadersStayOpen, "all drains");
}

#[test]
fn a_session_that_forgets_a_release_is_caught() {
    assert_caught(Bug::HoldsAfterRelease, "only its holder settles a message");
}

#[test]
fn a_dead_letter_without_its_headers_is_caught() {
    assert_caught(Bug::DeadLettersLoseHeaders, "a message arrives as it was sent");
}

#[test]
fn a_delay_that_goes_by_the_clocks_is_caught() {
    assert_caught(Bug::DelayByWallClock, "no scheduled message comes early");
}

#[test]
fn a_delay_that_overtakes_another_is_caught() {
    assert_caught(Bug::DelaysNotKeptInOrder, "messages that are due together keep their order");
}

#[test]
fn a_topic_that_ignores_filters_is_caught() {
    assert_caught(Bug::NoFilters, "only a fitting subscriber gets a copy");
}

#[test]
fn a_lost_copy_is_caught() {
    assert_caught(Bug::LastCopyLost, "each fitting subscriber gets a copy");
}

#[test]
fn a_loop_of_topics_is_caught() {
    assert_caught(Bug::TopicsLoop, "no topic takes a message twice");
}

#[test]
fn publishing_out_of_order_is_caught() {
    assert_caught(Bug::SendsReversed, "transactional copies arrive in order");
}

#[test]
fn a_group_with_two_readers_is_caught() {
    assert_caught(Bug::GroupNotHeld, "a group has one reader at a time");
}

#[test]
fn a_retry_that_loses_its_place_is_caught() {
    assert_caught(Bug::RetryLosesPlace, "a group is consumed in order");
}

#[test]
fn poison_that_holds_up_its_group_is_caught() {
    assert_caught(Bug::PoisonHoldsGroup, "all drains");
}

#[test]
fn taking_stale_answers_is_caught() {
    assert_caught(Bug::StaleAnswersTaken, "a plugin's counts are exact");
}

#[test]
fn keeping_the_state_of_a_refused_message_is_caught() {
    assert_caught(Bug::StateOfRefusedKept, "a plugin's counts are exact");
}

#[test]
fn state_outside_its_commit_is_caught() {
    assert_caught(Bug::StateOutsideCommit, "a plugin's counts are exact");
}

#[test]
fn a_copy_outside_its_commit_is_caught() {
    assert_caught(Bug::CopyOutsideCommit, "there is a copy exactly when there is its message");
}

#[test]
fn overtaking_a_held_job_is_caught() {
    assert_caught(Bug::HeldJobOvertaken, "a session's sends are stored in order");
}
