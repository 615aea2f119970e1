//! Which returned messages their source believes.

use std::sync::Arc;

use postroad_model::{
    Class, Draft, Message,
    internal::{Envelope, Failure},
};
use postroad_protocol::{
    ActionKind, Features, LinkPacket, ReturnTag, Series, Stamp, Transfer, Trip,
};

use super::{A, B, HostId, R, SECOND, World, assert_empty, invites::invite, only, relayed};
use crate::{Stored, cluster::Document, return_tag::without_content, tests::rig::name};

const DAY: u32 = 24 * 60 * 60;

/// What `b` has stored of a message from `a`.
fn sent_to_b(world: &mut World, signed: bool) -> Arc<Stored> {
    world.send(A, "plain@b", Draft::from("genuine").label("genuine").authenticate(signed));
    world.hosts[B].disk.written.messages.values().next_back().unwrap().clone()
}

/// Has `b` claim that a message has failed there.
fn return_from_b(world: &mut World, envelope: Envelope, return_tag: Option<ReturnTag>) {
    let failure = Some(Failure::new(Class::NACK_RECEIVE_REJECTED, "it was rejected"));
    let transfer = Transfer {
        stamp: Stamp { series: Series { epoch: 1, outgoing: 99 }, number: world.number() },
        floor: 0,
        round: 0,
        time_to_reach_queue: None,
        delay: None,
        omits_body: false,
        time_to_be_received: None,
        trip: Trip { failure, return_tag, ..Trip::default() },
        envelope: Arc::new(envelope),
    };
    let link = world.link_between(B, R).unwrap();
    world.send_packet(B, link, 0, LinkPacket::Transfer(transfer));
    world.wait(SECOND);
}

fn doubts(world: &mut World, host: HostId) -> Vec<bool> {
    let letters = world.peek_all(host, "system:deadletter");
    letters.iter().map(|it: &Message| it.placement.failure.as_ref().unwrap().in_doubt).collect()
}

/// Stops every computer, leaves its disk as a release without tags would have, and starts it again.
fn upgrade(world: &mut World, stopped_for: u32) {
    for host in [R, A, B] {
        if !world.is_up(host) {
            continue;
        }
        let view = world.view(host);
        let mut record = view.directory.get(view.me.id).unwrap().clone();
        (record.version, record.features) = (record.version + 1, Features::default());
        world.publish(host, Document::Member(Box::new(record)));
        world.run_until_idle();
        world.kill(host);
        let mut contents = world.hosts[host].disk.written.clone();
        contents.messages.values_mut().for_each(|it| Arc::make_mut(it).trip.return_tag = None);
        world.hosts[host].disk.restore(contents);
    }
    world.wait(SECOND * stopped_for);
    start_all(world);
}

fn start_all(world: &mut World) {
    world.mend_all();
    [R, A, B].into_iter().for_each(|host| world.start(host));
    world.wait(SECOND * 10);
}

#[test]
fn a_member_cannot_return_what_was_never_sent_or_alter_what_was() {
    let mut world = relayed();
    let Stored { trip, envelope, .. } = &*sent_to_b(&mut world, false);
    let changes: [fn(&mut Envelope); 5] = [
        |it| it.draft.body = "planted".into(),
        |it| it.draft.label = "planted".into(),
        |it| it.draft.admin_queue = Some(name("paid@a")),
        |it| it.sender = "clerk@a".parse().unwrap(),
        |it| it.id.counter += 1,
    ];
    for change in changes {
        let mut altered = (**envelope).clone();
        change(&mut altered);
        return_from_b(&mut world, altered, trip.return_tag);
    }
    for tag in [
        None,
        trip.return_tag.map(|tag| ReturnTag { message: tag.message ^ 1, id: Some(tag.message) }),
    ] {
        return_from_b(&mut world, (**envelope).clone(), tag);
    }
    assert_empty(&mut world, A, "system:deadletter");
    assert_eq!((world.hosts[A].discards["forged_return"], world.total(R).0), (7, 0));

    return_from_b(&mut world, (**envelope).clone(), trip.return_tag);
    assert_eq!(doubts(&mut world, A), [false]);
}

#[test]
fn a_signed_message_that_comes_back_altered_keeps_only_its_id_and_sender() {
    let mut world = relayed();
    let Stored { trip, envelope, .. } = &*sent_to_b(&mut world, true);
    let altered =
        Envelope { draft: Draft::from("planted").label("planted"), ..(**envelope).clone() };
    let as_another = Envelope { sender: "clerk@a".parse().unwrap(), ..altered.clone() };
    return_from_b(&mut world, as_another, trip.return_tag);
    return_from_b(&mut world, altered, trip.return_tag);
    let letter = only(&mut world, A, "system:deadletter");
    assert_eq!((letter.id(), &letter.envelope.draft), (envelope.id, &Draft::default()));
    assert_eq!(doubts(&mut world, A), [true]);
}

#[test]
fn the_code_of_an_id_does_not_pass_for_that_of_an_empty_message() {
    let mut world = relayed();
    let Stored { trip, envelope, .. } = &*sent_to_b(&mut world, true);
    let tag = ReturnTag { message: trip.return_tag.unwrap().id.unwrap(), id: None };
    return_from_b(&mut world, without_content(envelope), Some(tag));
    assert_empty(&mut world, A, "system:deadletter");
}

#[test]
fn a_tag_outlasts_restarts_and_a_wipe_of_its_source() {
    let mut world = relayed();
    world.pay(A, "paid@b", "x");
    world.kill(A);
    world.hosts[A].disk.restore(Default::default());
    world.start(A);
    world.restart(B);
    world.wait(SECOND * 10);
    world.take(B, "paid", ActionKind::Reject);
    assert!(!only(&mut world, A, "system:deadxact").placement.failure.unwrap().in_doubt);
}

#[test]
fn what_was_sent_before_an_upgrade_comes_back_from_every_hop_in_doubt() {
    let mut world = relayed();
    for text in ["on the router", "on the target", "in its queue"] {
        world.send(A, "plain@b", text);
    }
    world.send(A, "plain@b", Draft::from("signed").authenticate(true));
    for cut_off in [A, B] {
        world.cut(cut_off, R);
        world.take(B, "plain", ActionKind::Reject);
    }
    upgrade(&mut world, 0);
    world.take(B, "plain", ActionKind::Reject);
    world.take(B, "plain", ActionKind::Reject);
    world.send(A, "missing@b", "sent since");
    let texts = ["on the router", "on the target", "in its queue", "signed", "sent since"];
    assert_eq!(world.texts(A, "system:deadletter"), texts);
    assert_eq!(doubts(&mut world, A), [true, true, true, false, false]);
    let reason = world.receive(A, "system:deadletter").placement.failure.unwrap().reason;
    assert!(reason.contains("cannot verify that it sent this"), "{reason}");
}

#[test]
fn a_return_without_proof_is_believed_for_90_days_from_the_upgrade() {
    let mut world = relayed();
    let envelope = (*sent_to_b(&mut world, false).envelope).clone();
    upgrade(&mut world, 100 * DAY);
    for days in [89, 1] {
        [R, A, B].into_iter().for_each(|host| world.kill(host));
        world.wait(SECOND * days * DAY);
        start_all(&mut world);
        return_from_b(&mut world, envelope.clone(), None);
        assert_eq!(doubts(&mut world, A), [true]);
    }
    assert_eq!(world.hosts[A].discards["forged_return"], 1);
}

#[test]
fn a_replacement_gets_back_what_the_old_machine_sent_in_doubt() {
    let mut world = relayed();
    sent_to_b(&mut world, false);
    world.kill(A);
    let peer = Arc::new(invite(&mut world, "a", true).unwrap().peer);
    let new = world.add_stopped(peer, world.hosts[A].location.clone());
    world.start(new);
    world.wait(SECOND * 10);
    world.take(B, "plain", ActionKind::Reject);
    assert_eq!(doubts(&mut world, new), [true]);
}
