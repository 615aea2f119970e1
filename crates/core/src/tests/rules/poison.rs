use std::time::Duration;

use postroad_model::{Message, Select};
use postroad_protocol::{ActionKind, Position, ReadMode};

use super::{ErrorKind, HQ, QueueOptions, SECOND, TICK, alone, only, refusal, text};
use crate::{
    Access,
    session::Ending,
    tests::rig::{Commit, Reader, World, send},
};

const FIRST: Position = Position::Select(Select::First);

fn with_limit(limit: impl Into<Option<u32>>, bodies: &[&str]) -> World {
    let mut world = alone();
    world.set_queue(HQ, "paid", QueueOptions::new().retry_limit(limit.into()));
    world.transact(HQ, bodies.iter().map(|body| send("paid", body.to_string())).collect()).unwrap();
    world
}

fn fetch(world: &mut World, reader: Reader, mode: ReadMode, count: u32) -> Vec<Message> {
    let ticket = world.begin_read(reader, FIRST, mode, count, Duration::ZERO);
    world.end_read(ticket).unwrap()
}

fn fetch_texts(world: &mut World, reader: Reader) -> Vec<String> {
    fetch(world, reader, ReadMode::Receive, 9).iter().map(text).collect()
}

/// Has a reader take all that it is given, and die.
fn lose_all(world: &mut World) {
    let reader = world.open(HQ, "paid");
    while !fetch_texts(world, reader).is_empty() {}
    world.end(reader, Ending::Lost);
}

fn counts(world: &mut World) -> Vec<u32> {
    world.peek_all(HQ, "paid").iter().map(Message::abort_count).collect()
}

#[test]
fn what_counts_depends_on_how_the_reader_went_and_why_it_held_the_message() {
    for (ending, expected) in
        [(Some(Ending::Lost), [1, 1, 0]), (None, [0, 1, 0]), (Some(Ending::Dismissed), [0, 0, 0])]
    {
        let mut world = with_limit(None, &["plain", "transactional", "moved"]);
        let reader = world.open(HQ, "paid");
        for mode in [ReadMode::Receive, ReadMode::Transactional, ReadMode::Move] {
            fetch(&mut world, reader, mode, 1);
        }
        match ending {
            Some(ending) => world.end(reader, ending),
            None => world.close(reader),
        }
        world.restart(HQ);
        assert_eq!(counts(&mut world), expected, "{ending:?}");
    }
}

#[test]
fn a_restart_counts_against_no_message() {
    let mut world = with_limit(0, &["held"]);
    let reader = world.open(HQ, "paid");
    world.hold(reader);
    world.restart(HQ);
    assert_eq!(counts(&mut world), [0]);
}

#[test]
fn only_the_killer_becomes_poison_however_its_reader_reads_ahead() {
    let bodies = ["a", "b", "killer", "c", "d"];
    for limit in 0..3 {
        for mode in [ReadMode::Receive, ReadMode::Transactional] {
            for count in [1, 2, 9] {
                let (mut world, mut done, mut deaths) = (with_limit(limit, &bodies), Vec::new(), 0);
                let mut reader = world.open(HQ, "paid");
                while done.len() < 4 {
                    let mut held = Vec::new();
                    while let more @ [_, ..] = &fetch(&mut world, reader, mode, count)[..] {
                        held.extend_from_slice(more);
                    }
                    assert!(!held.is_empty());
                    // It dies before any confirmation has left it.
                    if held.iter().any(|message| text(message) == "killer") {
                        deaths += 1;
                        assert!(deaths <= limit + 2, "limit {limit}, {mode:?}, {count} at a time");
                        world.end(reader, Ending::Lost);
                        world.restart(HQ);
                        reader = world.open(HQ, "paid");
                        continue;
                    }
                    for message in held {
                        world.act(reader, &message, ActionKind::Confirm).unwrap();
                        done.push(text(&message));
                    }
                }
                assert_eq!(done, ["a", "b", "c", "d"]);
                assert_eq!(world.texts(HQ, "paid:poison"), ["killer"]);
            }
        }
    }
}

#[test]
fn a_message_that_fails_by_itself_gets_no_extra_try() {
    let mut world = with_limit(1, &["killer"]);
    lose_all(&mut world);
    assert_eq!(counts(&mut world), [1]);
    lose_all(&mut world);
    assert_eq!(world.texts(HQ, "paid:poison"), ["killer"]);
}

#[test]
fn messages_that_have_failed_come_singly_under_a_limit_and_the_rest_together() {
    let mut world = with_limit(None, &["a", "b"]);
    lose_all(&mut world);
    let reader = world.open(HQ, "paid");
    assert_eq!(fetch_texts(&mut world, reader), ["a", "b"]);
    world.close(reader);

    world.set_queue(HQ, "paid", QueueOptions::new().retry_limit(5));
    world.transact(HQ, vec![send("paid", "c"), send("paid", "d")]).unwrap();
    let reader = world.open(HQ, "paid");
    for expected in [&["a"][..], &["b"], &["c", "d"]] {
        assert_eq!(fetch_texts(&mut world, reader), expected);
    }
}

#[test]
fn last_tries_are_out_one_at_a_time_and_other_readers_go_on() {
    let mut world = with_limit(0, &["a", "b"]);
    lose_all(&mut world);
    world.pay(HQ, "paid", "new");
    let [one, other] = [(); 2].map(|()| world.open(HQ, "paid"));
    let a = world.hold(one);
    assert!(fetch_texts(&mut world, one).is_empty());
    assert_eq!(fetch_texts(&mut world, other), ["new"]);

    let waiting = world.begin_read(one, FIRST, ReadMode::Receive, 9, SECOND);
    world.act(one, &a, ActionKind::Confirm).unwrap();
    assert_eq!(text(&world.end_read(waiting).unwrap()[0]), "b");
}

#[test]
fn a_reader_that_cannot_finish_without_a_second_message_gets_it_in_the_end() {
    let mut world = with_limit(0, &["a", "b"]);
    lose_all(&mut world);
    let reader = world.open(HQ, "paid");
    world.hold(reader);
    let waiting = world.begin_read(reader, FIRST, ReadMode::Transactional, 1, Duration::MAX);
    world.wait(20 * SECOND - TICK);
    assert_eq!(world.texts(HQ, "paid"), ["b"]);
    world.wait(TICK);
    assert_eq!(text(&world.end_read(waiting).unwrap()[0]), "b");
    world.end(reader, Ending::Lost);
    assert_eq!(world.texts(HQ, "paid:poison"), ["a", "b"]);
}

#[test]
fn a_limit_that_is_set_while_a_batch_is_out_does_not_condemn_it() {
    let mut world = with_limit(None, &["a", "b"]);
    (0..5).for_each(|_| lose_all(&mut world));
    let reader = world.open(HQ, "paid");
    fetch_texts(&mut world, reader);
    world.set_queue(HQ, "paid", QueueOptions::new().retry_limit(1));
    world.end(reader, Ending::Lost);
    assert_eq!(counts(&mut world), [2, 2]);
}

#[test]
fn a_message_that_was_lost_beside_those_of_other_readers_gets_a_last_try() {
    let mut world = with_limit(0, &["x"]);
    world.send(HQ, "plain", "other");
    for expected in [0, 1] {
        let reader = world.open(HQ, "paid");
        let other = world.open_on(reader.client, "plain", Access::Receive, false).unwrap();
        world.hold(reader);
        world.hold(other);
        world.end(reader, Ending::Lost);
        assert_eq!(world.texts(HQ, "paid:poison").len(), expected);
    }
}

#[test]
fn a_refused_commit_counts_but_not_a_repeated_one_or_an_operators() {
    let mut world = with_limit(1, &["x"]);
    let (reader, key) = (world.open(HQ, "paid"), Some("used".to_owned()));
    let used = Commit { key, ..Commit::transaction() };
    world.commit_on(reader, used.clone()).unwrap();
    let actions = vec![reader.action(&world.hold(reader), ActionKind::Confirm)];
    let repeat = Commit { actions: actions.clone(), ..used };
    assert!(world.commit_on(reader, repeat).unwrap().repeated);
    assert_eq!(counts(&mut world), [0]);

    for (mode, expected) in
        [(ReadMode::Move, &[0][..]), (ReadMode::Transactional, &[1]), (ReadMode::Receive, &[])]
    {
        fetch(&mut world, reader, mode, 1);
        let (sends, actions) = (vec![send("missing", "y")], actions.clone());
        let commit = Commit { sends, actions, ..Commit::transaction() };
        assert_eq!(refusal(world.commit_on(reader, commit)), ErrorKind::QueueNotFound);
        assert_eq!(counts(&mut world), expected);
    }
    only(&mut world, HQ, "paid:poison");
}
