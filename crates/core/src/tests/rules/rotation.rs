//! A running computer's change of keys.

use std::time::Duration;

use postroad_model::{Class, Draft, ErrorKind, QueueOptions};
use postroad_protocol::KeyChange;

use super::{
    A, B, HostId, R, SECOND, World, assert_empty, classes, invites::invite, refusal, relayed,
};
use crate::{
    cluster::{Peer, Rotation},
    tests::rig::FakeKeys,
};

const GRACE: Duration = Duration::from_secs(90 * 24 * 60 * 60);

fn change(world: &World, host: HostId, key: &str) -> KeyChange {
    let (computer, (present_proof, key_proof)) = (world.hosts[host].peer.id, Default::default());
    KeyChange { computer, key: key.into(), present_proof, key_proof }
}

fn certify(world: &mut World, host: HostId, key: &str) -> Peer {
    let plan = world.view(R).certification(&change(world, host, key), |_| true, world.now).unwrap();
    world.manage(R, plan.note).unwrap();
    plan.peer
}

/// The old key's signatures count for `left`.
fn rotate(world: &mut World, host: HostId, left: Duration) {
    let key = world.number().to_string();
    let peer = certify(world, host, &key);
    let [from, to] =
        [&*world.hosts[host].peer, &peer].map(|it| FakeKeys::blank_record(it).signing_key);
    let until = world.clock(host) + left;
    let at = postroad_model::Timestamp::from_micros(until.as_micros() - GRACE.as_micros() as u64);
    world.manage(host, Rotation::new(from, to, String::new(), at).to_store()).unwrap();
    world.kill(host);
    world.hosts[host].peer = peer.into();
    world.start(host);
    world.wait(SECOND * 5);
}

/// A signed message of `a` waits on the router for `b`, whose queue demands the signature.
fn with_signed_message_waiting() -> World {
    let mut world = relayed();
    world.set_queue(B, "plain", QueueOptions::new().require_authentication(true));
    world.kill(B);
    world.send(A, "plain@b", Draft::from("signed").authenticate(true));
    world.wait(SECOND * 5);
    world
}

fn start(world: &mut World, host: HostId) {
    world.start(host);
    world.wait(SECOND * 20);
}

#[test]
fn what_was_signed_two_keys_ago_still_counts() {
    let mut world = with_signed_message_waiting();
    let old = world.hosts[A].peer.clone();
    (0..2).for_each(|_| rotate(&mut world, A, GRACE));
    world.restart(A);
    start(&mut world, B);
    assert!(world.receive(B, "plain").is_authenticated());
    assert!(world.view(B).directory.revocation(&old).is_some());
}

#[test]
fn an_old_signature_stops_counting_after_its_time_or_with_a_replacement() {
    for is_replaced in [false, true] {
        let mut world = with_signed_message_waiting();
        rotate(&mut world, A, if is_replaced { GRACE } else { SECOND * 60 });
        assert_eq!(world.view(R).member("a").unwrap().retired_keys.len(), 1);
        if is_replaced {
            invite(&mut world, "a", true).unwrap();
        }
        world.wait(SECOND * 60);
        start(&mut world, B);
        assert!(world.view(B).member("a").unwrap().retired_keys.is_empty());
        assert_empty(&mut world, B, "plain");
    }
}

#[test]
fn a_signed_message_that_comes_back_after_a_rotation_is_still_its_own() {
    let mut world = relayed();
    world.kill(B);
    world.send(A, "missing@b", Draft::from("x").authenticate(true));
    world.wait(SECOND * 5);
    rotate(&mut world, A, GRACE);
    start(&mut world, B);
    assert_eq!(classes(&mut world, A, "system:deadletter"), [Class::NACK_BAD_DST_Q]);
    assert!(world.receive(A, "system:deadletter").is_authenticated());
}

#[test]
fn no_two_keys_get_one_generation_and_a_replacement_outranks_them_all() {
    let mut world = relayed();
    let generations = ["one", "one", "two"].map(|key| certify(&mut world, A, key).generation);
    assert_eq!(generations, [1, 1, 2]);
    let asked = change(&world, A, "three");
    let forged = world.view(R).certification(&asked, |_| false, world.now);
    assert_eq!(refusal(forged), ErrorKind::InvalidCredentials);
    let elsewhere = world.view(B).certification(&asked, |_| true, world.now);
    assert_eq!(refusal(elsewhere), ErrorKind::UnsupportedOperation);

    invite(&mut world, "a", true).unwrap();
    let unused = certify(&mut world, A, "four").generation;
    assert!(invite(&mut world, "a", true).unwrap().peer.generation > unused);
}

#[test]
fn a_computer_keeps_only_so_many_retired_keys() {
    let mut world = relayed();
    for _ in 0..16 {
        world.view(A).require_rotatable().unwrap();
        rotate(&mut world, A, GRACE);
    }
    assert_eq!(refusal(world.view(A).require_rotatable()), ErrorKind::LimitExceeded);
}

#[test]
fn certificates_that_a_thief_hoards_do_not_outrank_a_replacement_by_another_holder() {
    let mut world = relayed();
    invite(&mut world, "a", true).unwrap();
    let (unaware, mut hoarded) = (world.view(R).clone(), 0);
    for key in 0..100 {
        let asked = change(&world, A, &key.to_string());
        if let Ok(plan) = world.view(R).certification(&asked, |_| true, world.now) {
            hoarded = plan.peer.generation;
            world.manage(R, plan.note).unwrap();
        }
    }
    let (admin, fresh) = (world.admin(R), world.hosts[A].peer.id);
    let replacement = unaware.invitation(&admin, "a", false, true, fresh, world.now).unwrap();
    assert!((1..replacement.peer.generation).contains(&hoarded));
}
