use postroad_model::{
    Class, ComputerId, CorrelationId, Draft, ErrorKind, MessageId, RightsChange, User, Warning,
    error,
};
use postroad_protocol::{
    ActionKind,
    import::{Fate, FollowUp, Import, Progress, Sequenced, TransactionEnds, When},
};

use super::{HQ, QueueOptions, SECOND, alone, assert_empty, classes, only, problems, refusal};
use crate::tests::rig::{World, name};

/// A message of the one producer, whose body and note are its stream and position.
fn letter(stream: u64, position: u64) -> Import {
    let text = format!("{stream}.{position}");
    let sequenced = Sequenced {
        producer: "till".into(),
        stream,
        position,
        previous: position - 1,
        transaction: Some(TransactionEnds { first: true, last: true }),
        note: text.clone(),
        ..Sequenced::default()
    };
    Import { sequenced: Some(sequenced), ..Import::new(name("paid"), Draft::new(text)) }
}

fn changed(mut import: Import, change: impl FnOnce(&mut Sequenced)) -> Import {
    change(import.sequenced.as_mut().unwrap());
    import
}

fn skipping_to(stream: u64, position: u64) -> Import {
    changed(letter(stream, position), |it| it.skip = Some(Warning::new("skipped", "")))
}

fn post(world: &mut World, import: Import) -> Fate {
    world.import(HQ, world.admin(HQ), import).unwrap().fate
}

fn foreign_id() -> MessageId {
    MessageId { computer: ComputerId(uuid::Uuid::from_u128(0xF00)), counter: 5 }
}

/// A message for `queue`, with a follow-up for everything, in the subqueue `told` of `plain`.
fn followed(queue: &str) -> Import {
    let follow_up = |when| FollowUp {
        when,
        queue: name("plain;told"),
        label: String::new(),
        text: format!("{when:?}"),
        lifetime_seconds: 100,
    };
    let follow_ups = [When::Stored, When::Received, When::NotReceived].map(follow_up).into();
    Import { id: Some(foreign_id()), follow_ups, ..Import::new(name(queue), Draft::new("")) }
}

#[test]
fn the_follow_ups_that_wait_with_a_message_count_toward_quotas() {
    let mut world = alone();
    let mut import = followed("plain");
    import.follow_ups.retain(|it| it.when != When::Stored);
    assert_eq!(post(&mut world, import), Fate::Stored);
    let waiting = 2 * r".\private$\plain;told".len() + "Received".len() + "NotReceived".len();
    assert_eq!(world.total(HQ), (1, 256 + waiting as u64));
}

#[test]
fn a_sequence_stores_each_message_once_and_in_order_through_restarts() {
    let mut world = alone();
    for (stream, position, fate) in [
        (7, 2, Fate::OutOfOrder),
        (7, 1, Fate::Stored),
        (7, 1, Fate::Duplicate),
        (7, 3, Fate::OutOfOrder),
        (7, 2, Fate::Stored),
        (8, 1, Fate::Stored),
        (7, 1, Fate::OutOfOrder),
        (7, 3, Fate::OutOfOrder),
    ] {
        assert_eq!(post(&mut world, letter(stream, position)), fate, "{stream}.{position}");
        world.restart(HQ);
    }
    assert_eq!(post(&mut world, changed(letter(8, 4), |it| it.previous = 1)), Fate::Stored);
    assert_eq!(world.texts(HQ, "paid"), ["7.1", "7.2", "8.1", "8.4"]);
    assert!(problems(&world, HQ).is_empty());
}

#[test]
fn each_user_and_producer_has_a_sequence_of_its_own_and_needs_the_right_to_send() {
    let (mut world, other) = (alone(), User::new(User::SRMP, "hq").unwrap());
    post(&mut world, letter(7, 1));
    let of_another = changed(letter(7, 1), |it| it.producer = "other till".into());
    assert_eq!(post(&mut world, of_another), Fate::Stored);
    assert_eq!(refusal(world.import(HQ, other.clone(), letter(7, 1))), ErrorKind::AccessDenied);
    world.change_rights(HQ, "paid", RightsChange::Grant, User::SRMP, "send");
    assert_eq!(world.import(HQ, other, letter(7, 1)).unwrap().fate, Fate::Stored);
}

#[test]
fn nothing_is_done_unless_the_sequence_stands_where_it_was_expected() {
    let mut world = alone();
    post(&mut world, letter(7, 1));
    let stale = changed(skipping_to(7, 5), |it| it.expected = Some(Progress::default()));
    let answer = world.import(HQ, world.admin(HQ), stale).unwrap();
    let progress = Progress { stream: 7, position: 1, note: "7.1".into() };
    assert_eq!((answer.fate, &answer.progress), (Fate::Unexpected, &progress));
    assert!(problems(&world, HQ).is_empty());
    post(&mut world, changed(letter(7, 2), |it| it.expected = Some(progress)));
    assert_eq!(world.texts(HQ, "paid"), ["7.1", "7.2"]);
}

#[test]
fn a_sequence_skips_when_told_and_keeps_what_comes_late_once_and_in_doubt() {
    let mut world = alone();
    post(&mut world, skipping_to(7, 1));
    post(&mut world, skipping_to(7, 5));
    assert_eq!(problems(&world, HQ), ["skipped"]);
    for position in [3, 3, 1, 5, 6] {
        post(&mut world, letter(7, position));
    }
    post(&mut world, letter(8, 1));
    world.restart(HQ);
    for (stream, position) in [(7, 4), (7, 3), (7, 2), (7, 4), (8, 2)] {
        post(&mut world, letter(stream, position));
    }
    assert_eq!(world.texts(HQ, "paid"), ["7.1", "7.5", "7.6", "8.1", "8.2"]);
    assert_eq!(world.texts(HQ, "system:deadxact"), ["7.3", "7.4", "7.2"]);
    assert!(world.peek_all(HQ, "system:deadxact").iter().all(|letter| letter.in_doubt()));
}

#[test]
fn a_producer_that_has_gone_back_uses_skipped_numbers_afresh() {
    let mut world = alone();
    for import in [skipping_to(7, 3), skipping_to(3, 1), letter(3, 2), letter(7, 1), letter(7, 2)] {
        assert_eq!(post(&mut world, import), Fate::Stored);
    }
    assert_eq!(post(&mut world, letter(7, 1)), Fate::Duplicate);
}

#[test]
fn a_message_that_must_wait_keeps_its_position() {
    let mut world = alone();
    world.set_queue(HQ, "paid", QueueOptions::new().quota(1000));
    for import in [letter(7, 1), skipping_to(7, 4)] {
        let large = Import { draft: Draft::new("x".repeat(2000)), ..import };
        assert!(world.import(HQ, world.admin(HQ), large).is_err());
    }
    assert_eq!(post(&mut world, letter(7, 2)), Fate::OutOfOrder);
    post(&mut world, letter(7, 1));
    assert_eq!(world.texts(HQ, "paid"), ["7.1"]);
    assert!(problems(&world, HQ).is_empty());
}

#[test]
fn a_message_that_is_flawed_or_over_a_limit_uses_up_its_position() {
    let mut world = alone();
    let wordy = Import { draft: Draft::new("").label("x".repeat(250)), ..letter(7, 1) };
    let flawed = Import { flaw: Some(error!(InvalidArgument, "no")), ..letter(7, 2) };
    for import in [wordy, flawed] {
        assert!(matches!(post(&mut world, import), Fate::Refused(_)));
    }
    post(&mut world, letter(7, 3));
    assert_eq!(world.texts(HQ, "paid"), ["7.3"]);
    assert_eq!(world.texts(HQ, "system:deadxact"), ["7.2"]);
}

#[test]
fn a_transaction_keeps_its_id_through_a_restart() {
    let mut world = alone();
    for (position, first, last) in [(1, true, false), (2, false, true), (3, false, true)] {
        let ends = Some(TransactionEnds { first, last });
        post(&mut world, changed(letter(7, position), |it| it.transaction = ends));
        world.restart(HQ);
    }
    let messages = world.peek_all(HQ, "paid");
    let ids: Vec<_> = messages.iter().map(|message| message.transaction().unwrap().id).collect();
    assert!(ids[0] == ids[1] && ids[1] != ids[2], "{ids:?}");
}

#[test]
fn follow_ups_tell_once_how_a_message_entered_and_left_its_queue() {
    type Ending = fn(&mut World);
    let endings: [(Ending, _, _); 5] = [
        (|world| drop(world.receive(HQ, "in")), Class::ACK_RECEIVE, "Received"),
        (
            |world| drop(world.take(HQ, "in", ActionKind::Reject)),
            Class::NACK_RECEIVE_REJECTED,
            "NotReceived",
        ),
        (|world| drop(world.purge(HQ, "in")), Class::NACK_Q_PURGED, "NotReceived"),
        (|world| world.delete(HQ, "in"), Class::NACK_Q_DELETED, "NotReceived"),
        (|world| world.wait(20 * SECOND), Class::NACK_RECEIVE_TIMEOUT, "NotReceived"),
    ];
    for (end, class, text) in endings {
        let mut world = alone();
        world.create(HQ, "in", QueueOptions::new());
        let import = Import { lifetime: Some(10 * SECOND), ..followed("in") };
        assert_eq!(post(&mut world, import.clone()), Fate::Stored);
        world.restart(HQ);
        assert_eq!(post(&mut world, import), Fate::Duplicate);
        let stored = only(&mut world, HQ, "plain;told");
        assert_eq!(stored.properties().correlation_id, Some(CorrelationId::from(foreign_id())));

        end(&mut world);
        world.wait(SECOND);
        world.restart(HQ);
        assert_eq!(classes(&mut world, HQ, "plain;told"), [Class::ACK_REACH_QUEUE, class]);
        assert_eq!(world.texts(HQ, "plain;told"), ["Stored", text]);
        world.wait(101 * SECOND);
        assert_empty(&mut world, HQ, "plain;told");
    }
}

#[test]
fn a_refused_message_has_no_follow_ups_and_one_without_a_queue_is_counted() {
    let mut world = alone();
    assert!(matches!(post(&mut world, followed("paid")), Fate::Refused(_)));
    assert_empty(&mut world, HQ, "plain;told");
    world.create(HQ, "in", QueueOptions::new());
    world.delete(HQ, "plain");
    assert_eq!(post(&mut world, followed("in")), Fate::Stored);
    assert_eq!(world.hosts[HQ].discards["follow_up_dropped"], 1);
}
