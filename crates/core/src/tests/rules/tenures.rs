//! What peers make of the leaders of a computer's replicas.

use std::time::Duration;

use super::{A, B, HostId, R, SECOND, TICK, World, direct, problems, relayed};
use crate::{
    planted::{Bug, plant},
    tests::rig::Afterlife,
};

const EVER: Duration = Duration::from_secs(1000);

/// Gives `a` replicas, and a leader whose hellos name its term.
fn replicated(mut world: World) -> World {
    world.replicate(A);
    world.restart(A);
    world.wait(SECOND);
    world
}

/// Elects a new leader of `a`. The old one thaws after `frozen`, and never learns of that.
fn depose(world: &mut World, frozen: Duration) {
    world.replace_leader(A, Some(Afterlife { frozen, thawed: EVER }));
    world.start(A);
}

fn refusals(world: &World) -> u64 {
    world.seen.notes.get("deposed leaders turned away").copied().unwrap_or(0)
}

fn known_term(world: &World, host: HostId) -> u64 {
    world.view(host).directory.get(world.hosts[A].peer.id).unwrap().tenure.unwrap().term
}

#[track_caller]
fn assert_no_alarm(world: &World) {
    assert_eq!([R, A, B].map(|host| problems(world, host)).concat(), [""; 0]);
}

#[test]
fn a_higher_term_takes_the_link_without_waiting_for_a_ping() {
    let mut world = replicated(relayed());
    let old = world.link_between(R, A);
    depose(&mut world, EVER);
    world.run_until_idle();
    assert_ne!(world.link_between(R, A), old);
    world.send(A, "plain@b", "x");
    assert_eq!(world.texts(B, "plain"), ["x"]);
}

#[test]
fn a_lower_term_is_refused_as_deposed_however_long_it_calls_and_raises_no_alarm() {
    let mut world = replicated(relayed());
    depose(&mut world, TICK);
    world.run_until_idle();
    let link = world.link_between(A, R).unwrap();
    world.wait(SECOND * 30);
    assert!(refusals(&world) > 3);
    assert_eq!(world.link_between(R, A), Some(link));
    assert_no_alarm(&world);
}

#[test]
fn a_term_is_remembered_from_a_hello_whose_record_never_came() {
    let mut world = replicated(relayed());
    let term = known_term(&world, R);
    world.hosts[A].sync_delay = EVER;
    depose(&mut world, SECOND * 2);
    world.wait(SECOND);
    world.kill(A);
    world.wait(SECOND * 30);
    assert_eq!((known_term(&world, R), world.link_between(R, A)), (term, None));
    assert!(refusals(&world) > 0);
}

#[test]
fn a_link_from_before_the_replicas_gives_way_to_their_next_leader() {
    let mut world = relayed();
    world.replicate(A);
    world.wait(SECOND);
    let old = world.link_between(R, A).unwrap();
    depose(&mut world, Duration::ZERO);
    world.wait(SECOND * 30);
    assert!(world.link_between(R, A).is_some_and(|link| link != old));
    assert_no_alarm(&world);
}

#[test]
fn a_link_is_closed_once_the_directory_shows_a_higher_term() {
    let mut world = replicated(direct());
    world.send(B, "plain@a", "to the old leader");
    assert!(world.link_between(B, A).is_some());
    let term = known_term(&world, B);
    // The new leader has nothing for `b`, so only the router tells of it.
    depose(&mut world, EVER);
    world.wait(SECOND);
    assert_eq!((known_term(&world, B), world.link_between(B, A)), (term + 1, None));
    assert_eq!(refusals(&world), 1);
    world.send(B, "plain@a", "to the new one");
    world.wait(SECOND);
    assert_eq!(world.texts(A, "plain"), ["to the old leader", "to the new one"]);
}

#[test]
fn a_peer_that_has_restarted_knows_the_term_from_its_directory() {
    let mut world = replicated(relayed());
    depose(&mut world, SECOND * 2);
    world.wait(SECOND);
    world.kill(A);
    world.restart(R);
    world.wait(SECOND * 30);
    assert!(refusals(&world) > 0);
    assert_eq!(world.link_between(R, A), None);
}

#[test]
fn terms_of_different_groups_do_not_compare() {
    let mut world = replicated(relayed());
    world.restart(A);
    world.wait(SECOND);
    let term = known_term(&world, R);
    world.kill(A);
    world.regroup(A);
    world.start(A);
    world.wait(SECOND);
    assert!(known_term(&world, R) < term);
    assert!(world.link_between(R, A).is_some());
}

#[test]
fn a_copy_with_replicas_of_its_own_is_a_clone_though_its_term_is_higher() {
    let mut world = replicated(relayed());
    let link = world.link_between(R, A);
    let copy = world.add_stopped(world.hosts[A].peer.clone(), world.hosts[A].location.clone());
    let contents = world.hosts[A].disk.written.clone();
    world.hosts[copy].disk.restore(contents);
    world.start(copy);
    world.replicate(copy);
    (0..5).for_each(|_| world.restart(copy));
    world.wait(SECOND * 10);
    assert_eq!((world.link_between(R, A), problems(&world, R)[0]), (link, "clone"));
}

/// A leader freezes with a message on its way. Its successor sends that, and the next one no longer lists
/// the message's epoch, so the router drops its filter. The first thaws while no other has a link.
fn copies_delivered(bug: Option<Bug>) -> usize {
    let mut world = replicated(relayed());
    plant(bug);
    world.stall(A, R, EVER);
    world.send(A, "plain@r", "x");
    depose(&mut world, SECOND * 20);
    world.wait(SECOND * 5);
    world.restart(A);
    world.wait(SECOND * 5);
    world.kill(A);
    world.wait(SECOND * 30);
    plant(None);
    world.texts(R, "plain").len()
}

#[test]
fn refusing_a_deposed_leader_is_what_keeps_it_from_repeating_a_message() {
    assert_eq!([None, Some(Bug::DeposedLeaderServed)].map(copies_delivered), [1, 2]);
}
