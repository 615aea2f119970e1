use std::cell::Cell;

use postroad_model::{Acks, Draft, Journal, Privacy, RightsChange};
use postroad_protocol::ActionKind;

use super::{
    A, B, Class, ErrorKind, QueueOptions, R, Routing, SECOND, World, assert_empty, classes, only,
    refusal, rejected, relayed, route_by,
};
use crate::tests::rig::name;

const ALL: u8 = 0xF;

fn asking(acks: u8) -> Draft {
    Draft::from("body").admin_queue(name("plain")).acks(Acks::from_bits(acks))
}

#[test]
fn arrival_and_receipt_are_each_acknowledged_once_and_only_if_asked_for() {
    let asked = [
        (ALL, &[Class::ACK_REACH_QUEUE, Class::ACK_RECEIVE][..]),
        (Acks::ARRIVAL.bits(), &[Class::ACK_REACH_QUEUE]),
        (Acks::RECEIPT.bits(), &[Class::ACK_RECEIVE]),
        ((Acks::NO_ARRIVAL | Acks::NO_RECEIPT).bits(), &[]),
    ];
    for (acks, expected) in asked {
        let mut world = relayed();
        world.set_queue(B, "plain", QueueOptions::new().journal(true));
        world.send(A, "plain@b", asking(acks));
        only(&mut world, B, "plain");
        world.receive(B, "plain");
        world.receive(B, "plain:journal");
        assert_eq!(classes(&mut world, A, "plain"), expected);
    }
}

#[test]
fn an_acknowledgment_describes_its_message_and_causes_nothing_further() {
    let mut world = relayed();
    let described = |draft: Draft| draft.label("l").priority(6).app_specific(9).extension("e");
    for (to, body) in [("plain@b", ""), ("missing@b", "body")] {
        let id = world.send(A, to, described(asking(ALL)).journal(Journal::Both)).ids[0];
        let expected = described(Draft::from(body))
            .correlation_id(id)
            .response_queue(to.parse().unwrap())
            .journal(Journal::None);
        let acknowledgment = world.receive(A, "plain");
        assert_eq!(acknowledgment.properties(), &expected);
        assert_eq!(acknowledgment.sender().as_str(), "system@b");
        assert_empty(&mut world, A, "plain");
    }
}

#[test]
fn a_negative_acknowledgment_never_carries_an_encrypted_body() {
    let mut world = relayed();
    world.send(A, "missing@b", asking(ALL).encrypt(true));
    assert!(only(&mut world, A, "plain").body().is_empty());
}

#[test]
fn every_failure_is_acknowledged_once_with_its_class() {
    type Step = fn(&mut World, &str);
    let nothing: Step = |_, _| ();
    let cut: Step = |world, _| world.cut(A, R);
    let wait: Step = |world, _| world.wait(SECOND * 10);
    fn set(world: &mut World, queue: &str, options: QueueOptions) {
        world.set_queue(B, queue, options);
    }
    let failures: [(Class, Step, Step); 12] = [
        (Class::NACK_BAD_DST_Q, |world, queue| world.delete(B, queue), nothing),
        (Class::NACK_PURGED, cut, |world, queue| {
            assert_eq!(world.purge_outgoing(A, &format!("{queue}@b")), 1);
        }),
        (Class::NACK_REACH_QUEUE_TIMEOUT, cut, wait),
        (
            Class::NACK_Q_EXCEED_QUOTA,
            |world, it| set(world, it, QueueOptions::new().quota(1)),
            nothing,
        ),
        (
            Class::NACK_ACCESS_DENIED,
            |world, queue| world.change_rights(B, queue, RightsChange::Deny, "*@a", "send"),
            nothing,
        ),
        (
            Class::NACK_BAD_SIGNATURE,
            |world, it| set(world, it, QueueOptions::new().require_authentication(true)),
            nothing,
        ),
        (
            Class::NACK_BAD_ENCRYPTION,
            |world, it| set(world, it, QueueOptions::new().privacy(Privacy::Encrypted)),
            nothing,
        ),
        (
            Class::NACK_PLUGIN_REFUSED,
            |world, _| {
                let first = Cell::new(Some(rejected("no")));
                route_by(world, R, move |_| first.take().unwrap_or(Routing::Default));
            },
            nothing,
        ),
        (Class::NACK_Q_DELETED, nothing, |world, queue| world.delete(B, queue)),
        (Class::NACK_Q_PURGED, nothing, |world, queue| drop(world.purge(B, queue))),
        (Class::NACK_RECEIVE_TIMEOUT, nothing, wait),
        (Class::NACK_RECEIVE_REJECTED, nothing, |world, queue| {
            world.take(B, queue, ActionKind::Reject);
        }),
    ];
    for (class, before, after) in failures {
        for (queue, dead_letters) in [("plain", "system:deadletter"), ("paid", "system:deadxact")] {
            let mut world = relayed();
            let kind = if class.concerns_receipt() { Acks::NO_RECEIPT } else { Acks::NO_ARRIVAL };
            let draft = asking(kind.bits()).journal(Journal::Negative).time_to_be_received(SECOND);
            before(&mut world, queue);
            match queue {
                "paid" => world.pay(A, "paid@b", draft),
                _ => world.send(A, "plain@b", draft),
            };
            after(&mut world, queue);
            world.wait(SECOND * 10);
            assert_eq!(classes(&mut world, A, "plain"), [class], "{queue}");
            assert_eq!(classes(&mut world, A, dead_letters), [class], "{queue}");
        }
    }
}

#[test]
fn a_remote_mismatch_is_acknowledged_with_its_class() {
    let mut world = relayed();
    world.pay(A, "plain@b", asking(ALL));
    assert_eq!(world.receive(A, "plain").class(), Class::NACK_NOT_TRANSACTIONAL_Q);
    world.send(A, "paid@b", asking(ALL));
    assert_eq!(world.receive(A, "plain").class(), Class::NACK_NOT_TRANSACTIONAL_MSG);
}

#[test]
fn a_local_admin_queue_must_exist_and_not_be_transactional() {
    let mut world = relayed();
    for (queue, kind) in
        [("missing", ErrorKind::QueueNotFound), ("paid", ErrorKind::TransactionUsage)]
    {
        assert_eq!(
            refusal(world.try_send(A, "plain@b", asking(ALL).admin_queue(name(queue)))),
            kind
        );
    }
}
