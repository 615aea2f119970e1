//! Invites, and computers that take another's place.

use std::sync::Arc;

use postroad_model::{ComputerId, Draft, Hint};
use uuid::Uuid;

use crate::{
    cluster::{Document, Invitation, MemberRecord, Peer},
    ledger::Management,
    tests::rules::{
        A, B, Class, ErrorKind, HQ, HostId, QueueOptions, R, SECOND, World, alone, assert_empty,
        classes,
        cluster::{assert_sends_only_locally, send_both_kinds},
        invites::invite,
        only, problems, refusal, relayed,
    },
};

/// Invites a replacement, and returns it unstarted.
fn replace(world: &mut World, old: HostId) -> HostId {
    let Invitation { peer, .. } = invite(world, &world.hosts[old].peer.name.clone(), true).unwrap();
    world.add_stopped(Arc::new(peer), world.hosts[old].location.clone())
}

fn start(world: &mut World, host: HostId) {
    world.start(host);
    world.wait(SECOND * 10);
}

fn make_queues(world: &mut World, host: HostId) {
    world.create(host, "plain", QueueOptions::new());
    world.create(host, "paid", QueueOptions::new().transactional(true));
    world.wait(SECOND * 70);
}

#[test]
fn a_name_that_is_taken_or_invited_needs_replace_even_after_a_restart() {
    let mut world = relayed();
    invite(&mut world, "c", false).unwrap();
    world.restart(R);
    for name in ["a", "c", "C"] {
        let error = invite(&mut world, name, false).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ComputerExists);
        assert_eq!(error.hints(), [Hint::InviteReplacement]);
    }
    assert_eq!(refusal(invite(&mut world, "d", true)), ErrorKind::ComputerNotFound);
    assert_eq!(refusal(invite(&mut world, "r", true)), ErrorKind::ComputerExists);
    invite(&mut world, "c2", false).unwrap();
}

#[test]
fn each_replacement_revokes_all_earlier_invites_of_the_name() {
    let mut world = alone();
    let first = invite(&mut world, "c", false).unwrap().peer;
    // The first release let a name be invited twice.
    let spare = ComputerId(Uuid::from_u128(1));
    let note = Management::Attach(format!("invited/c/{spare}"), Some(Default::default()));
    world.manage(HQ, note).unwrap();
    let second = invite(&mut world, "c", true).unwrap();
    assert_eq!(second.peer.id, first.id);
    assert!(world.view(HQ).directory.is_removed(spare));
    let third = invite(&mut world, "c", true).unwrap().peer;
    let is_revoked = |peer: &Peer| world.view(HQ).directory.revocation(peer).is_some();
    assert_eq!([&first, &second.peer, &third].map(is_revoked), [true, true, false]);
}

#[test]
fn a_founder_that_was_restored_issues_a_later_generation_all_the_same() {
    let mut world = relayed();
    let (before, fresh) = (world.view(R).clone(), ComputerId(Uuid::nil()));
    let forgotten = invite(&mut world, "b", true).unwrap().peer;
    let again = before
        .invitation(&world.admin(R), "b", false, true, fresh, world.now + SECOND * 60)
        .unwrap()
        .peer;
    assert!(again.generation > forgotten.generation);
}

#[test]
fn the_old_machine_is_shut_out_as_the_invite_is_issued_and_no_record_of_its_own_helps() {
    let mut world = relayed();
    let old = world.view(R).directory.get(world.hosts[B].peer.id).unwrap().clone();
    replace(&mut world, B);
    assert_eq!(world.link_between(R, B), None);
    let highest = MemberRecord { version: (1 << 36) - 1, ..old };
    assert_eq!(highest.generation(), 0);
    world.publish(R, Document::Member(Box::new(highest)));
    world.restart(R);
    send_both_kinds(&mut world, A, "not for the thief");
    world.wait(SECOND * 10);
    for host in [R, A] {
        assert!(world.view(host).directory.revocation(&world.hosts[B].peer).is_some());
    }
    ["plain", "paid"].into_iter().for_each(|queue| assert_empty(&mut world, B, queue));
    assert_eq!(problems(&world, B).last(), Some(&"replaced"));
    assert_sends_only_locally(&mut world, B, "its key is revoked");
}

#[test]
fn what_waits_on_the_source_and_the_router_arrives_once_the_queues_are_made_again() {
    let mut world = relayed();
    world.kill(B);
    send_both_kinds(&mut world, A, "on the router");
    world.pause(A, "plain@b", true);
    world.send(A, "plain@b", "on the source");
    let new = replace(&mut world, B);
    world.pay(A, "paid@b", "on the source");
    world.pause(A, "plain@b", false);
    start(&mut world, new);
    world.restart(new);
    world.wait(SECOND * 600);
    for (host, queue) in [(R, "plain@b"), (A, "paid@b")] {
        let why = world.outgoing(host, queue).last_error.unwrap();
        assert!(why.contains("b was replaced"), "{why}");
    }
    make_queues(&mut world, new);
    for queue in ["plain", "paid"] {
        assert_eq!(world.texts(new, queue), ["on the router", "on the source"]);
    }
    assert_eq!((world.total(A), world.total(R)), ((0, 0), (0, 0)));
    assert_eq!(problems(&world, new), [""; 0]);
}

#[test]
fn a_wiped_computer_gets_a_day_to_make_its_queues_and_a_new_one_none() {
    let mut world = relayed();
    world.send(A, "missing@b", "x");
    world.receive(A, "system:deadletter");
    world.kill(B);
    world.hosts[B].disk.restore(Default::default());
    start(&mut world, B);
    send_both_kinds(&mut world, A, "x");
    world.kill(B);
    world.wait(SECOND * 5);
    world.cut(A, R);
    world.kill(A);
    world.kill(R);
    world.wait(SECOND * 23 * 3600);
    world.mend(A, R);
    [R, A, B].into_iter().for_each(|host| start(&mut world, host));
    assert_empty(&mut world, A, "system:deadletter");
    world.wait(SECOND * 3700);
    for queue in ["system:deadletter", "system:deadxact"] {
        assert_eq!(classes(&mut world, A, queue), [Class::NACK_BAD_DST_Q]);
    }
}

#[test]
fn what_its_source_still_has_is_sealed_again_for_the_new_key() {
    let mut world = relayed();
    let secret = |text| Draft::from(text).encrypt(true).authenticate(true);
    world.kill(B);
    world.pay(A, "paid@b", secret("on the router too"));
    world.send(A, "plain@b", secret("only on the router"));
    world.cut(A, R);
    world.send(A, "plain@b", secret("on the source"));
    let new = replace(&mut world, B);
    start(&mut world, new);
    make_queues(&mut world, new);
    world.mend(A, R);
    world.wait(SECOND * 70);
    for (host, queue, text) in [
        (new, "paid", "on the router too"),
        (new, "plain", "on the source"),
        (A, "system:deadletter", "only on the router"),
    ] {
        let message = only(&mut world, host, queue);
        assert!(world.is_sealed_on_disk(host, queue, &message));
        assert_eq!(message.body(), text);
        assert!(message.is_authenticated());
    }
}

#[test]
fn what_the_old_machine_signed_counts_as_unsigned_and_comes_back_if_that_will_not_do() {
    let mut world = relayed();
    world.set_queue(B, "paid", QueueOptions::new().require_authentication(true));
    world.kill(B);
    world.send(A, "plain@b", Draft::from("x").authenticate(true));
    world.pay(A, "paid@b", Draft::from("x").authenticate(true));
    world.kill(A);
    let new = replace(&mut world, A);
    [new, B].into_iter().for_each(|host| start(&mut world, host));
    assert!(!only(&mut world, B, "plain").is_authenticated());
    assert_empty(&mut world, B, "paid");
    assert_eq!(classes(&mut world, new, "system:deadxact"), [Class::NACK_BAD_SIGNATURE]);
}

#[test]
fn a_computer_that_takes_the_new_key_in_place_signs_what_waited_again() {
    let mut world = relayed();
    world.cut(A, R);
    world.pay(A, "paid@b", Draft::from("x").authenticate(true));
    let new = replace(&mut world, A);
    world.mend(A, R);
    world.wait(SECOND * 5);
    world.kill(A);
    world.hosts[A].peer = world.hosts[new].peer.clone();
    world.start(A);
    world.pay(A, "paid@b", "y");
    world.wait(SECOND * 5);
    assert!(world.receive(B, "paid").is_authenticated());
    assert_eq!(world.texts(B, "paid"), ["y"]);
}

#[test]
fn payments_that_name_a_queue_by_its_number_reach_the_replacement_in_order() {
    let mut world = relayed();
    let by_number = format!(r"PRIVATE={}\00000002", world.hosts[B].peer.id);
    world.kill(B);
    world.pay(A, &by_number, "1");
    world.pay(A, "paid@b", "2");
    let new = replace(&mut world, B);
    start(&mut world, new);
    make_queues(&mut world, new);
    assert_eq!(world.texts(new, "paid"), ["1", "2"]);
    assert_empty(&mut world, A, "system:deadxact");
}

#[test]
fn a_wiped_computer_that_makes_a_queue_before_it_connects_still_has_time_for_the_others() {
    let mut world = relayed();
    world.kill(B);
    world.pay(A, "paid@b", "waits");
    world.hosts[B].disk.restore(Default::default());
    world.cut(R, B);
    start(&mut world, B);
    world.create(B, "first", QueueOptions::new());
    world.mend_all();
    world.wait(SECOND * 10);
    make_queues(&mut world, B);
    assert_eq!(world.texts(B, "paid"), ["waits"]);
}
