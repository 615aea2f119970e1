mod forgery;

use postroad_model::{
    Acks, Draft, Privacy, Right,
    RightsChange::{Deny, Grant, Revoke},
    User,
};
use postroad_protocol::call;

use super::{
    A, B, Class, ErrorKind, HQ, QueueOptions, R, SECOND, World, alone, assert_empty, classes, only,
    refusal, relayed,
};
use crate::{
    Access,
    ledger::Work,
    tests::rig::{name, send},
};

fn user(text: &str) -> User {
    text.parse().unwrap()
}

fn may(world: &World, who: &str, access: Access, queue: &str) -> bool {
    let view = world.view(HQ);
    view.require_access(&user(who), access, &view.local(&name(queue)).unwrap()).is_ok()
}

#[test]
fn by_default_others_may_send_and_read_properties_but_see_no_message() {
    let mut world = alone();
    let work = Work { user: user("bob@hq"), sends: vec![send("plain", "x")], ..world.work(HQ) };
    world.commit(HQ, work).unwrap();
    assert_eq!(only(&mut world, HQ, "plain").sender(), &user("bob@hq"));
    let view = world.view(HQ);
    assert!(
        view.require(&user("bob@hq"), Right::Read, &view.local(&name("plain")).unwrap()).is_ok()
    );
    for queue in ["plain", "plain:journal", "system:journal", "system:deadletter"] {
        assert!(!may(&world, "bob@hq", Access::Peek, queue), "{queue}");
    }
    let deletion = call::DeleteQueue { queue: name("plain") };
    assert_eq!(refusal(world.call_as(HQ, user("bob@hq"), deletion)), ErrorKind::AccessDenied);
}

#[test]
fn each_right_opens_its_own_doors() {
    let doors = [
        (Access::Peek, "plain"),
        (Access::Receive, "plain"),
        (Access::Peek, "plain:journal"),
        (Access::Receive, "plain:journal"),
    ];
    let rights = [
        ("manage", [false, false, false, false]),
        ("peek", [true, false, true, false]),
        ("receive", [true, true, false, false]),
        ("receive-journal", [false, false, true, true]),
    ];
    for (right, expected) in rights {
        let mut world = alone();
        world.change_rights(HQ, "plain", Grant, "bob", right);
        assert_eq!(
            doors.map(|(access, it)| may(&world, "bob@hq", access, it)),
            expected,
            "{right}"
        );
    }
}

#[test]
fn a_denial_beats_any_grant_and_denying_peek_denies_receive() {
    let mut world = alone();
    world.change_rights(HQ, "plain", Grant, "bob@shop", "receive");
    world.change_rights(HQ, "plain", Deny, "*@shop", "peek");
    assert!(!may(&world, "bob@shop", Access::Receive, "plain"));
    world.change_rights(HQ, "plain", Revoke, "*@shop", "peek");
    assert!(may(&world, "bob@shop", Access::Receive, "plain"));
}

#[test]
fn an_acknowledgment_does_not_carry_a_body_past_a_denial() {
    let mut world = relayed();
    world.change_rights(R, "plain", Deny, "admin@a", "send");
    let draft = Draft::from("x").admin_queue(name("plain@r")).acks(Acks::NO_ARRIVAL);
    world.send(A, "missing@b", draft);
    assert_empty(&mut world, R, "plain");
    assert_eq!(world.hosts[R].discards["nack_access_denied"], 1);
}

#[test]
fn a_dead_letter_does_not_carry_a_body_past_a_denial() {
    let mut world = relayed();
    world.change_rights(A, "paid", Deny, "bob", "send");
    let sends = vec![send("missing@b", Draft::from("x").dead_letter_queue(name("paid")))];
    let work = Work { user: user("bob@a"), sends, transactional: true, ..world.work(A) };
    assert_eq!(refusal(world.commit(A, work)), ErrorKind::AccessDenied);
}

#[test]
fn only_the_source_and_the_target_can_open_an_encrypted_body() {
    let mut world = relayed();
    world.set_queue(B, "plain", QueueOptions::new().privacy(Privacy::Encrypted));
    let draft = Draft::from("secret").encrypt(true).journal(postroad_model::Journal::Positive);
    world.send(A, "plain@b", draft.clone());
    let opened =
        [(A, "system:journal"), (R, "system:journal"), (B, "plain")].map(|(host, queue)| {
            let copy = only(&mut world, host, queue);
            assert!(world.is_sealed_on_disk(host, queue, &copy));
            (!copy.is_sealed()).then(|| copy.body().clone())
        });
    assert_eq!(opened, [Some("secret".into()), None, Some("secret".into())]);
    assert_eq!(refusal(world.try_send(A, "plain@nobody", draft)), ErrorKind::ComputerNotFound);
}

#[test]
fn a_signed_message_that_a_router_alters_is_refused() {
    let mut world = relayed();
    world.cut(R, B);
    for body in ["altered", "intact"] {
        world.send(A, "plain@b", Draft::from(body).authenticate(true));
    }
    let mut waiting = world.hosts[R].disk.written.messages.values_mut();
    let stored = std::sync::Arc::make_mut(waiting.next().unwrap());
    std::sync::Arc::make_mut(&mut stored.envelope).draft.body = "ALTERED".into();
    world.mend(R, B);
    world.wait(SECOND * 5);
    let arrived = only(&mut world, B, "plain");
    assert_eq!((&arrived.body()[..], arrived.is_authenticated()), (&b"intact"[..], true));
    assert_eq!(classes(&mut world, A, "system:deadletter"), [Class::NACK_BAD_SIGNATURE]);
}
