//! The open list of properties. No computer here has heard of the tags that these tests use.

use std::sync::Arc;

use postroad_model::{
    ComputerOptions, Draft, Journal, Select, Timestamp,
    internal::{PropertyList, SetBy, Tag},
    limits,
};
use postroad_protocol::{ActionKind, Position, ReadMode, Send};

use super::{
    A, B, Class, ErrorKind, HQ, HostId, QueueOptions, R, SECOND, World, alone, assert_empty,
    classes, only, refusal, relayed,
};
use crate::{
    ledger::Work,
    tests::rig::{Commit, send},
};

const OPTIONAL: Tag = Tag::new(7001, SetBy::Sender, false);
const ESSENTIAL: Tag = Tag::new(7002, SetBy::Sender, true);
/// What one of those adds to a short value: three bytes of tag, and one of length.
const FRAMING_BYTES: usize = 4;

fn with(tag: Tag, value: &[u8]) -> Draft {
    let mut draft = Draft::from("body");
    draft.property_list.set(tag, value);
    draft
}

/// Sends the first message of a queue again. `client` is what a program makes of its properties.
fn requeue(world: &mut World, host: HostId, from: &str, to: &str, client: fn(&mut Draft)) {
    let reader = world.open(host, from);
    let first = Position::Select(Select::First);
    let message = world.read(reader, first, ReadMode::Move).unwrap().unwrap();
    let mut draft = message.properties().clone();
    client(&mut draft);
    let actions = vec![reader.action(&message, ActionKind::Confirm)];
    let sends = vec![Send { to: to.parse().unwrap(), draft }];
    world.commit_on(reader, Commit { sends, actions, ..Commit::default() }).unwrap();
    world.close(reader);
}

/// Changes the list of the one message that waits on the router, and lets it go on.
fn alter_on_router(world: &mut World, alter: impl Fn(&mut Draft)) {
    world.kill(R);
    let mut contents = world.hosts[R].disk.written.clone();
    assert_eq!(contents.messages.len(), 1);
    for stored in contents.messages.values_mut() {
        alter(&mut Arc::make_mut(&mut Arc::make_mut(stored).envelope).draft);
    }
    world.hosts[R].disk.restore(contents);
    world.start(R);
    world.mend(R, B);
    world.wait(SECOND * 30);
}

#[test]
fn a_router_carries_counts_and_journals_a_property_that_it_has_never_heard_of() {
    let mut world = relayed();
    world.set_computer(R, ComputerOptions::new().journal_forwarded(true));
    world.set_queue(B, "plain", QueueOptions::new().journal(true).require_authentication(true));
    let draft = with(OPTIONAL, &[0xAB; 100]).authenticate(true).journal(Journal::Positive);
    let size = ("body".len() + limits::FIXED_PROPERTY_BYTES + 100 + FRAMING_BYTES) as u64;

    world.cut(R, B);
    world.send(A, "plain@b", draft.clone());
    world.restart(R);
    assert_eq!((world.total(R), world.outgoing(R, "plain@b").bytes), ((1, size), size));
    world.mend(R, B);
    world.wait(SECOND * 30);

    assert_eq!(world.total(B), (1, size));
    let arrived = world.receive(B, "plain");
    assert_eq!((arrived.properties(), arrived.is_authenticated()), (&draft, true));
    for (host, journal) in [(A, "system:journal"), (R, "system:journal"), (B, "plain:journal")] {
        assert_eq!(only(&mut world, host, journal).properties(), &draft);
    }
}

#[test]
fn a_router_that_changes_drops_or_adds_a_property_spoils_the_signature() {
    type Alteration = fn(&mut Draft);
    let alterations: [(Alteration, bool); 5] = [
        (|_| (), true),
        (|draft| draft.property_list.set(OPTIONAL, b"other"), false),
        (|draft| draft.property_list = PropertyList::default(), false),
        (|draft| draft.property_list.set(ESSENTIAL, b""), false),
        (|draft| *draft = draft.clone().first_sent_at(Timestamp::default()), false),
    ];
    for (alter, arrives) in alterations {
        let mut world = relayed();
        world.cut(R, B);
        world.send(A, "plain@b", with(OPTIONAL, b"value").authenticate(true));
        alter_on_router(&mut world, alter);
        assert_eq!(world.peek_all(B, "plain").len(), usize::from(arrives));
        let refused = world.hosts[B].discards.get("nack_bad_signature");
        assert_eq!(refused, (!arrives).then_some(&1));
    }
}

#[test]
fn a_property_counts_toward_quotas_and_the_size_limit() {
    let mut world = relayed();
    let quota = Draft::from("body").size() as u64 + 10;
    world.set_queue(B, "plain", QueueOptions::new().quota(quota));
    world.send(A, "plain@b", with(OPTIONAL, &[0; 11 - FRAMING_BYTES]));
    assert_eq!(classes(&mut world, A, "system:deadletter"), [Class::NACK_Q_EXCEED_QUOTA]);
    world.send(A, "plain@b", with(OPTIONAL, &[0; 10 - FRAMING_BYTES]));
    assert_eq!(world.total(B), (1, quota));

    let huge = with(OPTIONAL, &vec![0; limits::MESSAGE_BYTES - limits::FIXED_PROPERTY_BYTES]);
    assert_eq!(refusal(world.try_send(A, "plain@b", huge)), ErrorKind::MessageTooLarge);
}

#[test]
fn only_the_target_refuses_an_unknown_essential_property_and_only_that_message() {
    for (queue, dead_letters) in [("plain", "system:deadletter"), ("paid", "system:deadxact")] {
        let mut world = relayed();
        let links = [A, B].map(|host| world.link_between(R, host).unwrap());
        let unsupported = with(ESSENTIAL, b"value");
        world.stall(R, B, SECOND);
        for draft in [Draft::from("before"), unsupported.clone(), Draft::from("after")] {
            let (sends, transactional) =
                (vec![send(&format!("{queue}@b"), draft)], queue == "paid");
            world.commit(A, Work { sends, transactional, ..world.work(A) }).unwrap();
        }
        assert_eq!(world.total(R).0, 3);
        assert_empty(&mut world, A, dead_letters);

        world.wait(SECOND * 30);
        assert_eq!(world.texts(B, queue), ["before", "after"]);
        let dead = only(&mut world, A, dead_letters);
        assert_eq!((dead.class(), dead.in_doubt()), (Class::NACK_UNSUPPORTED, false));
        assert_eq!(dead.properties().property_list, unsupported.property_list);
        assert!(
            dead.reason().unwrap().contains("property 7002, which b does not know"),
            "{dead:?}"
        );
        assert_eq!([A, B].map(|host| world.link_between(R, host)), links.map(Some));
        assert_eq!(world.total(R), (0, 0));
    }
}

#[test]
fn a_send_to_a_local_queue_is_refused_at_once_for_an_unknown_essential_property() {
    let mut world = alone();
    let outcome = world.try_send(HQ, "plain", with(ESSENTIAL, b""));
    assert_eq!(refusal(outcome), ErrorKind::UnsupportedOperation);
    assert_eq!(world.total(HQ), (0, 0));
}

#[test]
fn properties_survive_a_return_and_a_requeue_even_by_a_client_that_drops_them() {
    let clients: [fn(&mut Draft); 3] = [
        |_| (),
        |draft| draft.property_list.keep_only_senders(),
        |draft| draft.property_list = PropertyList::default(),
    ];
    for client in clients {
        let mut world = relayed();
        let draft = with(OPTIONAL, b"value").authenticate(true).journal(Journal::Negative);
        let id = world.send(A, "plain@b", draft.clone()).ids[0];
        let sent_at = world.take(B, "plain", ActionKind::Reject).sent_at();
        assert_eq!(only(&mut world, A, "system:deadletter").properties(), &draft);

        // Twice, so that the first send is not merely the one before.
        world.wait(SECOND);
        requeue(&mut world, A, "system:deadletter", "missing@b", client);
        requeue(&mut world, A, "system:deadletter", "plain@b", client);
        let arrived = only(&mut world, B, "plain");
        assert_eq!(arrived.properties(), &draft.first_id(id).first_sent_at(sent_at));
        assert!(arrived.is_authenticated());
    }
}

#[test]
fn a_sender_cannot_claim_what_only_a_source_sets() {
    let mut world = alone();
    let honest = with(OPTIONAL, b"value");
    let mut claiming = honest.clone().first_sent_at(Timestamp::default());
    claiming.property_list.set(Tag::new(7003, SetBy::Source, true), b"");
    world.send(HQ, "plain", claiming);
    assert_eq!(only(&mut world, HQ, "plain").properties(), &honest);
}

#[test]
fn an_idempotency_key_stands_for_the_properties_too() {
    let mut world = alone();
    let mut send_once = |draft: Draft| {
        let (sends, idempotency_key) = (vec![send("plain", draft)], Some("key".into()));
        world.commit(HQ, Work { sends, idempotency_key, ..world.work(HQ) })
    };
    assert!(!send_once(with(OPTIONAL, b"value")).unwrap().repeated);
    assert!(send_once(with(OPTIONAL, b"value")).unwrap().repeated);
    for other in [with(OPTIONAL, b"other"), Draft::from("body")] {
        assert_eq!(refusal(send_once(other)), ErrorKind::IdempotencyConflict);
    }
}
