//! Queues that are ordered by group or by source.

use std::time::Duration;

use postroad_model::{Draft, Message, OrderedBy, Select};
use postroad_protocol::{ActionKind, Position, ReadMode};

use super::{A, B, HQ, QueueOptions, R, SECOND, alone, relayed, text};
use crate::{
    session::Ending,
    tests::rig::{Reader, World},
};

const FIRST: Position = Position::Select(Select::First);

/// A message's group is the first letter of its body, unless that is a dash.
fn ordered(options: QueueOptions, bodies: &[&str]) -> World {
    let mut world = alone();
    world.set_queue(HQ, "plain", options.ordered_by(OrderedBy::Group));
    for body in bodies {
        let draft = Draft::new(body.to_string());
        let is_free = body.starts_with('-');
        world.send(HQ, "plain", if is_free { draft } else { draft.group(&body[..1]) });
    }
    world
}

fn fetch(world: &mut World, reader: Reader) -> Vec<Message> {
    let ticket = world.begin_read(reader, FIRST, ReadMode::Receive, 9, Duration::ZERO);
    world.end_read(ticket).unwrap()
}

fn texts(messages: &[Message]) -> Vec<String> {
    messages.iter().map(text).collect()
}

#[test]
fn a_group_gives_its_next_message_once_the_last_is_settled() {
    let mut world = ordered(QueueOptions::new(), &["a1", "a2", "b1", "-1", "-2", "b2"]);
    let [one, other] = [(); 2].map(|()| world.open(HQ, "plain"));
    let held = fetch(&mut world, one);
    assert_eq!(texts(&held), ["a1", "b1", "-1", "-2"]);
    assert_eq!(fetch(&mut world, other), []);
    let waiting = world.begin_read(other, FIRST, ReadMode::Receive, 9, 9 * SECOND);
    world.act(one, &held[1], ActionKind::Confirm).unwrap();
    assert_eq!(texts(&world.end_read(waiting).unwrap()), ["b2"]);
    world.end(one, Ending::Lost);
    assert_eq!(texts(&fetch(&mut world, other)), ["a1", "-1", "-2"]);
}

#[test]
fn a_reader_that_takes_runs_gets_a_group_in_one_answer_and_has_it_alone() {
    let mut world = ordered(QueueOptions::new(), &["a1", "b1", "a2"]);
    world.takes_runs = true;
    let [one, other] = [(); 2].map(|()| world.open(HQ, "plain"));
    let held = fetch(&mut world, one);
    assert_eq!(texts(&held), ["a1", "b1", "a2"]);
    world.send(HQ, "plain", Draft::new("a3").group("a"));
    world.act(one, &held[0], ActionKind::Confirm).unwrap();
    assert_eq!(fetch(&mut world, other), []);
    world.act(one, &held[2], ActionKind::Confirm).unwrap();
    assert_eq!(texts(&fetch(&mut world, other)), ["a3"]);
}

#[test]
fn a_run_takes_each_message_once_across_priorities() {
    let mut world = ordered(QueueOptions::new(), &["a1", "b1", "c1"]);
    let earlier = world.open(HQ, "plain");
    fetch(&mut world, earlier);
    world.close(earlier);
    // With so many groups, the queue stops looking at d1. It knows of a3 and not of a2.
    for (body, priority) in [("a3", 0), ("d1", 3), ("a2", 3)] {
        world.send(HQ, "plain", Draft::new(body).group(&body[..1]).priority(priority));
    }
    world.takes_runs = true;
    let reader = world.open(HQ, "plain");
    assert_eq!(texts(&fetch(&mut world, reader)), ["a1", "b1", "c1", "d1", "a2", "a3"]);
}

#[test]
fn a_retry_keeps_its_place_and_a_poison_message_lets_its_group_go_on() {
    let options = QueueOptions::new().retry_limit(1).retry_delay(10 * SECOND);
    let mut world = ordered(options, &["a1", "a2", "b1"]);
    let reader = world.open(HQ, "plain");
    let first = world.hold(reader);
    world.abort(reader, &first);
    world.restart(HQ);
    assert_eq!(text(&world.receive(HQ, "plain")), "b1");
    let reader = world.open(HQ, "plain");
    assert_eq!(fetch(&mut world, reader), []);
    world.wait(10 * SECOND);
    let again = world.hold(reader);
    world.abort(reader, &again);
    assert_eq!(world.texts(HQ, "plain;poison"), ["a1"]);
    assert_eq!(texts(&fetch(&mut world, reader)), ["a2"]);
}

#[test]
fn a_message_that_expires_lets_its_group_go_on() {
    let mut world = ordered(QueueOptions::new(), &[]);
    world.send(HQ, "plain", Draft::new("a1").group("a").time_to_be_received(SECOND));
    world.send(HQ, "plain", Draft::new("a2").group("a"));
    world.wait(SECOND);
    assert_eq!(text(&world.receive(HQ, "plain")), "a2");
}

#[test]
fn the_order_can_be_set_and_unset_while_messages_wait_and_are_held() {
    let mut world = relayed();
    for (host, body) in [(A, "a1"), (A, "a2"), (R, "r1"), (A, "a3"), (R, "r2")] {
        world.send(host, "plain@b", body);
        world.wait(SECOND);
    }
    let [one, other] = [(); 2].map(|()| world.open(B, "plain"));
    assert_eq!(text(&world.hold(one)), "a1");
    world.set_queue(B, "plain", QueueOptions::new().ordered_by(OrderedBy::Source));
    assert_eq!(texts(&fetch(&mut world, other)), ["r1"]);
    world.set_queue(B, "plain", QueueOptions::new().ordered_by(None));
    assert_eq!(texts(&fetch(&mut world, other)), ["a2", "a3", "r2"]);
}
