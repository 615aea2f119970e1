//! What a member that lies about acknowledgments, returned messages and notices can achieve.

use std::sync::Arc;

use postroad_model::{
    Acks, ComputerId, Destinations, Draft, Journal, MessageId,
    RightsChange::{Grant, Revoke},
    internal::{Envelope, Failure},
};
use postroad_protocol::{Series, Stamp, Transfer, Trip};

use crate::{
    cluster::Peer,
    ledger::Proposal,
    policy::signature_with_generation,
    tests::{
        rig::name,
        rules::{A, B, Class, R, SECOND, World, assert_empty, classes, only, relayed},
    },
};

/// Has `b` hand a message of its own making to the router.
fn bring(world: &mut World, envelope: &Envelope, failure: Option<Failure>) {
    let transfer = Transfer {
        stamp: Stamp { series: Series { epoch: 1, outgoing: 99 }, number: world.number() },
        floor: 0,
        round: world.number() as u32,
        time_to_reach_queue: None,
        delay: None,
        omits_body: false,
        time_to_be_received: None,
        trip: Trip { failure, ..Trip::default() },
        envelope: Arc::new(envelope.clone()),
    };
    world.propose(R, Proposal::Transfer(world.hosts[B].peer.clone(), Box::new(transfer)));
    world.run_until_idle();
}

/// A message from `system@b`.
fn written_by_b(world: &mut World, class: Class, destination: &str) -> Envelope {
    world.send(B, "plain", Draft::from("forged").journal(Journal::None));
    let own = (*world.receive(B, "plain").envelope).clone();
    Envelope { class, destination: name(destination), sender: "system@b".parse().unwrap(), ..own }
}

fn forge_acknowledgment(world: &mut World, class: Class, of: MessageId, sent_to: &str) {
    let mut envelope = written_by_b(world, class, "plain@a");
    envelope.on_behalf_of = Some(world.admin(A));
    envelope.draft.correlation_id = Some(of.into());
    envelope.draft.response_queue = Destinations::new([name(sent_to)]).ok();
    bring(world, &envelope, None);
}

fn asking(acks: Acks, admin_queue: &str) -> Draft {
    Draft::from("x").admin_queue(name(admin_queue)).acks(acks)
}

#[test]
fn a_closed_admin_queue_takes_each_acknowledgment_that_was_asked_for_and_no_other() {
    let mut world = relayed();
    world.change_rights(A, "plain", Revoke, "*", "send");
    let unasked = world.pay(A, "paid@r", "x").ids[0];
    let of_another = world.send(A, "plain@r", asking(Acks::NO_RECEIPT, "plain")).ids[0];
    let asked = world.pay(A, "paid@b", asking(Acks::ARRIVAL | Acks::RECEIPT, "plain")).ids[0];
    world.restart(A);
    world.wait(SECOND * 5);
    let forgeries = [
        (Class::NACK_Q_PURGED, unasked, "plain@b"),
        (Class::NACK_Q_PURGED, of_another, "plain@r"),
        (Class::NACK_Q_PURGED, of_another, "plain@b"),
        (Class::NACK_Q_PURGED, asked, "paid@b"),
        (Class::ACK_REACH_QUEUE, asked, "paid@b"),
    ];
    for (class, of, sent_to) in forgeries {
        forge_acknowledgment(&mut world, class, of, sent_to);
    }
    world.receive(B, "paid");
    forge_acknowledgment(&mut world, Class::ACK_RECEIVE, asked, "paid@b");
    assert_eq!(classes(&mut world, A, "plain"), [Class::ACK_REACH_QUEUE, Class::ACK_RECEIVE]);
    assert_eq!(world.hosts[A].discards["nack_access_denied"], 6);
}

#[test]
fn an_admin_queue_on_a_third_computer_must_let_the_target_send() {
    let mut world = relayed();
    let acknowledged = |world: &mut World| {
        world.send(A, "plain@b", asking(Acks::ARRIVAL, "plain@r"));
        world.purge(R, "plain").unwrap()
    };
    assert_eq!(acknowledged(&mut world), 1);
    world.change_rights(R, "plain", Revoke, "*", "send");
    world.change_rights(R, "plain", Grant, "*@a", "send");
    assert_eq!(acknowledged(&mut world), 0);
    world.change_rights(R, "plain", Grant, "system@b", "send");
    assert_eq!(acknowledged(&mut world), 1);
}

#[test]
fn a_member_returns_only_what_was_for_itself_and_a_signed_message_only_once() {
    let mut world = relayed();
    let draft = Draft::from("x").authenticate(true).dead_letter_queue(name("paid"));
    world.pay(A, "paid@b", draft);
    let genuine = (*world.receive(B, "paid").envelope).clone();
    let forgeries = [
        Envelope { destination: name("paid@r"), ..genuine.clone() },
        Envelope { destination: name("paid@future"), ..genuine.clone() },
        Envelope { sender: world.admin(R), ..genuine.clone() },
    ];
    for envelope in forgeries.iter().chain([&genuine; 3]) {
        bring(&mut world, envelope, Some(Failure::new(Class::NACK_RECEIVE_REJECTED, "rejected")));
    }
    assert_eq!(world.hosts[R].discards["forged_source"], 3);
    only(&mut world, A, "paid");
    assert_empty(&mut world, A, "system:deadxact");
}

#[test]
fn a_message_signed_with_a_key_that_is_not_known_yet_is_neither_refused_nor_passed_on() {
    let mut world = relayed();
    world.kill(A);
    let mut envelope = written_by_b(&mut world, Class::NORMAL, "plain@a");
    for (generation, held) in [(1, 0), (0, 1)] {
        envelope.signature = Some(signature_with_generation(vec![0; 64], generation));
        bring(&mut world, &envelope, None);
        assert_eq!(world.total(R).0, held);
    }
    assert!(world.hosts[R].discards.is_empty());
}

#[test]
fn a_signed_message_of_a_member_that_withholds_its_record_is_not_passed_on() {
    let mut world = relayed();
    world.kill(A);
    let mut envelope = written_by_b(&mut world, Class::NORMAL, "plain@a");
    world.kill(B);
    envelope.source = ComputerId(uuid::Uuid::from_u128(7));
    world.hosts[B].peer = Arc::new(Peer::new(envelope.source, "b", false));
    for (signature, held) in [(Some(vec![0; 64].into()), 0), (None, 1)] {
        envelope.signature = signature;
        bring(&mut world, &envelope, None);
        assert_eq!(world.total(R).0, held);
    }
}

#[test]
fn a_full_router_holds_few_notices_for_one_computer_and_nothing_that_poses_as_one() {
    let mut world = relayed();
    world.kill(A);
    world.set_disk_problem(R, Some("no room"));
    for destination in ["plain@a", r"nobody\system$;notices", r"a\system$;journal"] {
        let posing = written_by_b(&mut world, Class::ORDER_ACK, destination);
        bring(&mut world, &posing, None);
    }
    assert_eq!(world.total(R).0, 0);
    let mut notice = written_by_b(&mut world, Class::ORDER_ACK, r"a\system$;notices");
    notice.draft.body = vec![b'\n'; 256 << 10].into();
    (0..10).for_each(|_| bring(&mut world, &notice, None));
    assert_eq!(world.total(R).0, 4);
}
