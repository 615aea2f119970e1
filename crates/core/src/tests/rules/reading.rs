use postroad_model::{CorrelationId, Draft, LookupId, Select, limits};
use postroad_protocol::{ActionKind, Position, ReadMode};

use super::{ErrorKind, HQ, QueueOptions, Result, SECOND, TICK, World, alone, refusal, text};
use crate::{Access, tests::rig::Reader};

const FIRST: Position = Position::Select(Select::First);
const CURRENT: Position = Position::CursorCurrent(1);
const NEXT: Position = Position::CursorNext(1);

fn holding(bodies: &[&str]) -> (World, Reader) {
    let mut world = alone();
    for body in bodies {
        world.send(HQ, "plain", *body);
    }
    let reader = world.open(HQ, "plain");
    (world, reader)
}

fn peek(world: &mut World, reader: Reader, position: Position) -> Result<Option<String>> {
    Ok(world.read(reader, position, ReadMode::Peek)?.as_ref().map(text))
}

#[test]
fn higher_priorities_go_first_and_equal_ones_keep_their_order() {
    let mut world = alone();
    for (body, priority) in [("a", 5), ("b", 3), ("c", 4), ("d", 5)] {
        world.send(HQ, "plain", Draft::from(body).priority(priority));
        let sent = world.pay(HQ, "paid", Draft::from(body).priority(priority));
        assert_eq!(sent.warnings.iter().any(|it| it.code == "priority_ignored"), priority != 3);
    }
    assert_eq!(world.texts(HQ, "plain"), ["a", "d", "c", "b"]);
    assert_eq!(world.texts(HQ, "paid"), ["a", "b", "c", "d"]);
}

#[test]
fn all_ten_lookup_operations_work() {
    for mode in [ReadMode::Peek, ReadMode::Receive] {
        for (which, expected) in ["a", "e", "c", "b", "d"].into_iter().enumerate() {
            let (mut world, reader) = holding(&["a", "b", "c", "d", "e"]);
            let c = world.peek_all(HQ, "plain")[2].lookup_id();
            let selections = [
                Select::First,
                Select::Last,
                Select::Lookup(c),
                Select::Before(c),
                Select::After(c),
            ];
            let found = world.read(reader, Position::Select(selections[which]), mode).unwrap();
            assert_eq!(text(&found.unwrap()), expected);
            let is_available = world.texts(HQ, "plain").contains(&expected.to_owned());
            assert_eq!(is_available, mode == ReadMode::Peek);
        }
    }
}

#[test]
fn next_and_previous_work_from_a_lookup_id_that_is_gone() {
    let (mut world, reader) = holding(&["a", "b", "c"]);
    let gone = world.peek_all(HQ, "plain")[1].lookup_id();
    let b = world.read(reader, Position::Select(Select::Lookup(gone)), ReadMode::Receive).unwrap();
    world.act(reader, &b.unwrap(), ActionKind::Confirm).unwrap();
    let mut at = |select| peek(&mut world, reader, Position::Select(select)).unwrap();
    assert_eq!(at(Select::Before(gone)).unwrap(), "a");
    assert_eq!(at(Select::After(gone)).unwrap(), "c");
    for nothing in [Select::Lookup(gone), Select::Before(LookupId(0)), Select::After(LookupId(!0))]
    {
        assert_eq!(at(nothing), None);
    }
}

#[test]
fn lookup_ids_and_message_ids_are_not_reused_after_a_power_failure() {
    let mut world = alone();
    let mut earlier = Vec::new();
    for express in [true, false, true, true] {
        world.send(HQ, "plain", Draft::from("x").express(express));
        let message = world.receive(HQ, "plain");
        earlier.push((message.lookup_id(), message.id().counter));
        world.restart(HQ);
        world.purge(HQ, "plain").unwrap();
    }
    assert!(earlier.is_sorted_by(|a, b| a.0 < b.0 && a.1 < b.1), "{earlier:?}");
}

#[test]
fn a_message_is_found_by_its_id_and_by_its_correlation_id() {
    let (mut world, reader) = holding(&["other"]);
    let order: CorrelationId = "order 7".parse().unwrap();
    let wanted = Position::Select(Select::Correlation(order));
    let waiting = world.begin_read(reader, wanted, ReadMode::Peek, 1, SECOND);
    world.send(HQ, "plain", "still another");
    let id = world.send(HQ, "plain", Draft::from("answer").correlation_id(order)).ids[0];
    assert_eq!(text(&world.end_read(waiting).unwrap()[0]), "answer");
    let by_id = peek(&mut world, reader, Position::Select(Select::Id(id)));
    assert_eq!(by_id.unwrap().unwrap(), "answer");
}

#[test]
fn a_held_message_is_skipped_and_returns_to_its_place_when_its_reader_goes() {
    let (mut world, reader) = holding(&["a", "b"]);
    let a = world.read(reader, FIRST, ReadMode::Receive).unwrap().unwrap();
    let (other, by_id) = (world.open(HQ, "plain"), Position::Select(Select::Lookup(a.lookup_id())));
    assert_eq!(peek(&mut world, other, FIRST).unwrap().unwrap(), "b");
    assert_eq!(refusal(peek(&mut world, other, by_id)), ErrorKind::MessageLocked);
    assert_eq!(world.read(other, by_id, ReadMode::Receive), Ok(None));
    world.close(reader);
    assert_eq!(world.texts(HQ, "plain"), ["a", "b"]);
    assert_eq!(world.peek_all(HQ, "plain")[0].abort_count(), 0);
}

#[test]
fn a_message_that_was_not_confirmed_outlasts_a_power_failure() {
    let (mut world, reader) = holding(&["confirmed", "held"]);
    world.receive(HQ, "plain");
    world.hold(reader);
    world.restart(HQ);
    assert_eq!(world.texts(HQ, "plain"), ["held"]);
}

#[test]
fn waiting_peeks_see_a_message_until_one_waiting_receive_takes_it() {
    let (mut world, reader) = holding(&[]);
    let modes = [ReadMode::Peek, ReadMode::Peek, ReadMode::Receive, ReadMode::Receive];
    let waits = modes.map(|mode| world.begin_read(reader, FIRST, mode, 1, SECOND));
    world.send(HQ, "plain", "a");
    world.wait(SECOND - TICK);
    assert!(!world.answers.contains_key(&waits[3]));
    world.wait(TICK);
    assert_eq!(waits.map(|wait| world.end_read(wait).unwrap().len()), [1, 1, 1, 0]);
}

#[test]
fn closing_a_reader_cancels_its_waits() {
    let (mut world, reader) = holding(&[]);
    let waiting = world.begin_read(reader, FIRST, ReadMode::Receive, 1, std::time::Duration::MAX);
    world.close(reader);
    assert_eq!(refusal(world.end_read(waiting)), ErrorKind::Cancelled);
    assert_eq!(refusal(peek(&mut world, reader, FIRST)), ErrorKind::InvalidHandle);
}

#[test]
fn readers_share_a_queue_as_in_msmq() {
    let ways = [
        (Access::Receive, false),
        (Access::Receive, true),
        (Access::Peek, false),
        (Access::Peek, true),
    ];
    let allowed = [
        [true, false, true, false],
        [false, false, true, false],
        [true, true, true, true],
        [false, false, true, true],
    ];
    for (first, allowed) in ways.into_iter().zip(allowed) {
        for (second, allowed) in ways.into_iter().zip(allowed) {
            let mut world = alone();
            let earlier = world.try_open(HQ, "plain", first.0, first.1).unwrap();
            let outcome = world.try_open(HQ, "plain", second.0, second.1).map_err(|it| it.kind());
            let expected = (!allowed).then_some(ErrorKind::SharingViolation);
            assert_eq!(outcome.err(), expected, "{first:?}, then {second:?}");
            world.close(earlier);
            assert!(allowed || world.try_open(HQ, "plain", second.0, second.1).is_ok());
        }
    }
}

#[test]
fn a_reader_that_was_opened_to_peek_cannot_receive() {
    let (mut world, _) = holding(&["a"]);
    let reader = world.try_open(HQ, "plain", Access::Peek, false).unwrap();
    assert_eq!(refusal(world.read(reader, FIRST, ReadMode::Receive)), ErrorKind::AccessDenied);
}

#[test]
fn a_cursor_steps_from_the_front_and_stays_put_until_it_does() {
    let (mut world, reader) = holding(&["a", "b", "c"]);
    assert_eq!(refusal(peek(&mut world, reader, NEXT)), ErrorKind::IllegalCursorAction);
    for (position, expected) in [(CURRENT, "a"), (CURRENT, "a"), (NEXT, "b")] {
        assert_eq!(peek(&mut world, reader, position).unwrap().unwrap(), expected);
    }
    world.send(HQ, "plain", Draft::from("urgent").priority(7));
    assert_eq!(text(&world.read(reader, CURRENT, ReadMode::Receive).unwrap().unwrap()), "b");
    assert_eq!(refusal(peek(&mut world, reader, NEXT)), ErrorKind::IllegalCursorAction);
    assert_eq!(peek(&mut world, reader, CURRENT).unwrap().unwrap(), "c");
    assert_eq!(peek(&mut world, reader, NEXT), Ok(None));
}

#[test]
fn a_cursor_is_told_when_another_reader_takes_its_message() {
    let (mut world, reader) = holding(&["a", "b"]);
    peek(&mut world, reader, CURRENT).unwrap();
    world.take(HQ, "plain", ActionKind::Move(Some("aside".into())));
    assert_eq!(refusal(peek(&mut world, reader, CURRENT)), ErrorKind::MessageAlreadyReceived);
    assert_eq!(peek(&mut world, reader, NEXT).unwrap().unwrap(), "b");

    // Even if the subqueue vanished with its last message.
    let reader = world.open(HQ, "plain;aside");
    peek(&mut world, reader, CURRENT).unwrap();
    world.receive(HQ, "plain;aside");
    assert_eq!(refusal(peek(&mut world, reader, CURRENT)), ErrorKind::MessageAlreadyReceived);
}

#[test]
fn a_cursor_that_waits_at_the_end_jumps_to_a_new_message() {
    let (mut world, reader) = holding(&["a"]);
    peek(&mut world, reader, CURRENT).unwrap();
    let waiting = world.begin_read(reader, NEXT, ReadMode::Peek, 1, SECOND);
    world.send(HQ, "plain", Draft::from("urgent").priority(7));
    assert_eq!(text(&world.end_read(waiting).unwrap()[0]), "urgent");
    assert_eq!(peek(&mut world, reader, NEXT).unwrap().unwrap(), "a");
}

#[test]
fn one_cursor_too_many_is_refused() {
    let (mut world, reader) = holding(&["a"]);
    let limit = limits::CURSORS_PER_READER as u32;
    for cursor in 0..limit {
        peek(&mut world, reader, Position::CursorCurrent(cursor)).unwrap();
    }
    let error = peek(&mut world, reader, Position::CursorCurrent(limit)).unwrap_err();
    assert!(error.message().contains(&limit.to_string()), "{error}");
}

#[test]
fn deleting_a_queue_ends_its_readers_and_frees_its_name() {
    let (mut world, reader) = holding(&["a"]);
    let held = world.hold(reader);
    let waiting = world.begin_read(reader, FIRST, ReadMode::Receive, 1, SECOND);
    world.delete(HQ, "plain");
    assert_eq!(refusal(world.end_read(waiting)), ErrorKind::QueueDeleted);
    assert_eq!(refusal(world.try_send(HQ, "plain", "b")), ErrorKind::QueueNotFound);
    world.create(HQ, "plain", QueueOptions::new());
    assert_eq!(refusal(world.act(reader, &held, ActionKind::Confirm)), ErrorKind::QueueDeleted);
    assert_eq!(world.total(HQ), (0, 0));
}
