use postroad_model::{ComputerOptions, Draft, Hint, Journal};
use postroad_protocol::{ActionKind, call};

use super::{
    A, B, Class, ErrorKind, HQ, QueueOptions, R, SECOND, World, alone, assert_empty, classes, only,
    refusal, relayed, text,
};
use crate::tests::rig::name;

fn with(journal: Journal) -> Draft {
    Draft::from("x").journal(journal)
}

/// How many copies the source has in its journal, and how many dead letters.
fn copies(world: &mut World) -> (usize, usize) {
    let [journal, plain, transactional] =
        ["system:journal", "system:deadletter", "system:deadxact"]
            .map(|queue| world.peek_all(A, queue).len());
    (journal, plain + transactional)
}

#[test]
fn a_queues_journal_keeps_only_what_was_received() {
    let mut world = alone();
    world.set_queue(HQ, "plain", QueueOptions::new().journal(true));
    world.send(HQ, "plain", Draft::from("received").time_to_be_received(SECOND));
    world.send(HQ, "plain", Draft::from("expired").time_to_be_received(SECOND));
    world.send(HQ, "plain", "peeked, then purged");
    let received = world.receive(HQ, "plain");
    world.wait(SECOND * 1000);
    only(&mut world, HQ, "plain");
    world.purge(HQ, "plain").unwrap();
    world.restart(HQ);
    let copy = world.receive(HQ, "plain:journal");
    assert_eq!((copy.id(), copy.class()), (received.id(), Class::NORMAL));
    assert_eq!(world.total(HQ), (0, 0));
}

#[test]
fn a_local_message_is_journaled_when_received_and_in_one_journal_only() {
    let mut world = alone();
    for (keeps_own, expected) in [(false, [1, 0]), (true, [1, 1])] {
        world.set_queue(HQ, "plain", QueueOptions::new().journal(keeps_own));
        world.send(HQ, "plain", with(Journal::Positive));
        assert_eq!(world.total(HQ).0, 1 + u64::from(keeps_own));
        world.receive(HQ, "plain");
        let journals = ["system:journal", "plain:journal"];
        assert_eq!(journals.map(|journal| world.peek_all(HQ, journal).len()), expected);
    }
}

#[test]
fn positive_journaling_leaves_a_copy_on_the_source_and_on_a_router_that_does_not_opt_out() {
    let mut world = relayed();
    for (forwarded, expected) in [(true, [2, 2, 0]), (false, [4, 2, 0])] {
        world.set_computer(R, ComputerOptions::new().journal_forwarded(forwarded));
        world.send(A, "plain@b", with(Journal::Positive));
        world.pay(A, "paid@b", with(Journal::Positive));
        world.receive(B, "plain");
        assert_eq!([A, R, B].map(|host| world.peek_all(host, "system:journal").len()), expected);
    }
}

#[test]
fn a_transactional_message_is_journaled_on_arrival_and_another_on_departure() {
    let mut world = relayed();
    world.cut(R, B);
    world.send(A, "plain@b", Draft::from("plain").journal(Journal::Positive));
    world.pay(A, "paid@b", Draft::from("paid").journal(Journal::Positive));
    world.pay(A, "missing@b", Draft::from("refused").journal(Journal::Positive));
    assert_eq!(world.texts(A, "system:journal"), ["plain"]);
    world.mend(R, B);
    world.wait(SECOND * 5);
    assert_eq!(world.texts(A, "system:journal"), ["plain", "paid"]);
    assert_empty(&mut world, A, "system:deadxact");
}

#[test]
fn a_hidden_copy_ends_in_the_journal_if_received_and_otherwise_as_a_dead_letter() {
    let fates: [(fn(&mut World), _); 5] = [
        (|world| drop(world.receive(B, "paid")), None),
        (
            |world| drop(world.take(B, "paid", ActionKind::Reject)),
            Some(Class::NACK_RECEIVE_REJECTED),
        ),
        (|world| drop(world.purge(B, "paid")), Some(Class::NACK_Q_PURGED)),
        (|world| world.delete(B, "paid"), Some(Class::NACK_Q_DELETED)),
        (|world| world.wait(SECOND * 60), Some(Class::NACK_RECEIVE_TIMEOUT)),
    ];
    for (fate, class) in fates {
        let mut world = relayed();
        world.pay(A, "paid@b", with(Journal::Both).time_to_be_received(SECOND * 60));
        [A, B].into_iter().for_each(|host| world.restart(host));
        world.wait(SECOND * 5);
        assert_eq!((copies(&mut world), world.outgoing(A, "paid@b").awaiting_receipt), ((0, 0), 1));
        fate(&mut world);
        assert_eq!(classes(&mut world, A, "system:deadxact"), Vec::from_iter(class));
        assert_eq!(copies(&mut world).0, usize::from(class.is_none()));
        assert_eq!(world.total(A).0, 1);
    }
}

#[test]
fn the_journal_setting_decides_which_failures_leave_a_dead_letter_on_the_source() {
    let settings = [
        (Journal::Auto, [1, 0]),
        (Journal::None, [0, 0]),
        (Journal::Positive, [0, 0]),
        (Journal::Negative, [1, 1]),
        (Journal::Both, [1, 1]),
    ];
    for (journal, expected) in settings {
        let mut world = relayed();
        world.send(A, "missing@b", with(journal));
        world.pay(A, "missing@b", with(journal));
        let refused = copies(&mut world).1;
        world.send(A, "plain@b", with(journal).time_to_be_received(SECOND));
        world.pay(A, "paid@b", with(journal).time_to_be_received(SECOND));
        world.wait(SECOND);
        let expired = copies(&mut world).1 - refused;
        assert_eq!([refused, expired], expected.map(|each| 2 * each), "{journal:?}");
        assert_eq!(world.total(B), (0, 0));
        let counted = &world.hosts[B].discards;
        assert_eq!([counted["nack_bad_dst_q"], counted["nack_receive_timeout"]], [2, 2]);
    }
}

#[test]
fn a_dead_letter_is_the_original_with_a_class_and_a_reason() {
    let mut world = relayed();
    let draft = Draft::from("body").label("label").express(true).app_specific(7);
    let id = world.send(A, "paid@b", draft.clone()).ids[0];
    world.restart(A);
    let dead = only(&mut world, A, "system:deadletter");
    assert_eq!((dead.id(), dead.properties(), dead.in_doubt()), (id, &draft, false));
    assert_eq!(dead.class(), Class::NACK_NOT_TRANSACTIONAL_MSG);
    assert!(dead.reason().unwrap().starts_with(r"b\private$\paid is transactional"));
}

#[test]
fn a_dead_letter_queue_of_its_own_takes_a_message_for_as_long_as_it_exists() {
    let mut world = relayed();
    let draft = with(Journal::Negative).dead_letter_queue(name("paid"));
    assert_eq!(refusal(world.try_send(A, "plain@b", draft.clone())), ErrorKind::TransactionUsage);
    world.pay(A, "missing@b", draft.clone());
    assert_eq!(world.receive(A, "paid").class(), Class::NACK_BAD_DST_Q);
    world.pay(A, "paid@b", draft);
    world.delete(A, "paid");
    world.purge(B, "paid").unwrap();
    assert_eq!(classes(&mut world, A, "system:deadxact"), [Class::NACK_Q_PURGED]);
}

#[test]
fn journals_and_dead_letter_queues_cannot_be_purged_or_deleted() {
    let mut world = alone();
    for queue in ["plain:journal", "system:journal", "system:deadletter", "system:deadxact"] {
        assert_eq!(world.purge(HQ, queue).unwrap_err().hints(), [Hint::ReceiveAll, Hint::SetQueue]);
        let deletion = world.call(HQ, call::DeleteQueue { queue: name(queue) });
        assert_eq!(refusal(deletion), ErrorKind::UnsupportedOperation);
    }
}

#[test]
fn retention_drops_the_oldest_copies_by_size_and_by_age_but_no_live_message() {
    let mut world = alone();
    let size = 2 * Draft::from("1").size() as u64;
    let options = QueueOptions::new().journal(true).retain_size(size).retain_age(SECOND * 10);
    world.set_queue(HQ, "plain", options);
    world.restart(HQ);
    for (body, priority) in [("1", 0), ("2", 7), ("3", 3)] {
        world.send(HQ, "plain", Draft::from(body).priority(priority));
        world.receive(HQ, "plain");
        world.wait(SECOND);
    }
    world.send(HQ, "plain", "live");
    assert_eq!(world.texts(HQ, "plain:journal"), ["2", "3"]);
    world.wait(SECOND * 8);
    assert_eq!(world.texts(HQ, "plain:journal"), ["3"]);
    world.wait(SECOND * 100);
    assert_eq!(world.hosts[HQ].discards["retention"], 3);
    assert_eq!(text(&only(&mut world, HQ, "plain")), "live");
}
