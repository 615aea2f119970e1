//! What a session lets its client do, and what becomes of the messages that the client holds.

mod greeting;
mod machine;

use std::time::Duration;

use postroad_model::{
    Draft, Message,
    RightsChange::{Grant, Revoke},
    Select, limits,
};
use postroad_protocol::{ActionKind, Position, ReadMode, Request, call};

use super::{ErrorKind, HQ, SECOND, World, alone, assert_empty, only, refusal, text};
use crate::{
    Access,
    ledger::{Management, Proposal, Work},
    session::{Ending, STAGING_BYTES},
    tests::rig::{Client, Commit, Reader, Ticket, name, send},
};

const FIRST: Position = Position::Select(Select::First);

fn connect_bob(world: &mut World) -> Client {
    let (name, secret_hash) = ("bob".into(), "hash".into());
    world.manage(HQ, Management::AddProfile { name, secret_hash }).unwrap();
    world.sign_in(HQ, "bob@hq".parse().unwrap())
}

/// A reader of `plain`, for a user who has been given the right to receive from it.
fn bobs_reader(world: &mut World) -> Reader {
    world.change_rights(HQ, "plain", Grant, "bob", "receive");
    let bob = connect_bob(world);
    world.open_on(bob, "plain", Access::Receive, false).unwrap()
}

fn wait_for_ever(world: &mut World, reader: Reader) -> Ticket {
    let waiting = world.begin_read(reader, FIRST, ReadMode::Receive, 1, Duration::MAX);
    world.run_until_idle();
    waiting
}

fn abort_counts(world: &mut World, queue: &str) -> Vec<u32> {
    world.peek_all(HQ, queue).iter().map(Message::abort_count).collect()
}

fn confirming(reader: Reader, messages: &[&Message]) -> Request {
    let actions = messages.iter().map(|it| reader.action(it, ActionKind::Confirm)).collect();
    Request::Settle { actions, transactional: false, key: None, unhurried: false }
}

#[test]
fn a_reader_needs_the_right_for_what_it_is_opened_for() {
    let mut world = alone();
    let bob = connect_bob(&mut world);
    let opens = |world: &mut World| {
        [Access::Peek, Access::Receive]
            .map(|access| world.open_on(bob, "plain", access, false).err().map(|it| it.kind()))
    };
    let denied = Some(ErrorKind::AccessDenied);
    assert_eq!(opens(&mut world), [denied, denied]);
    world.change_rights(HQ, "plain", Grant, "bob", "peek");
    assert_eq!(opens(&mut world), [None, denied]);
    world.change_rights(HQ, "plain", Grant, "bob", "receive");
    assert_eq!(opens(&mut world), [None, None]);
}

#[test]
fn losing_the_right_ends_a_wait_and_stops_reading_and_settling() {
    let mut world = alone();
    let reader = bobs_reader(&mut world);
    world.send(HQ, "plain", "held");
    let held = world.hold(reader);
    let waiting = wait_for_ever(&mut world, reader);
    world.change_rights(HQ, "plain", Revoke, "bob", "receive");
    assert_eq!(refusal(world.end_read(waiting)), ErrorKind::AccessDenied);
    assert_eq!(refusal(world.read(reader, FIRST, ReadMode::Peek)), ErrorKind::AccessDenied);
    assert_eq!(refusal(world.act(reader, &held, ActionKind::Confirm)), ErrorKind::AccessDenied);
    assert_eq!(world.texts(HQ, "plain"), ["held"]);
}

#[test]
fn removing_a_user_ends_its_session_and_counts_against_no_message() {
    let mut world = alone();
    let reader = bobs_reader(&mut world);
    world.send(HQ, "plain", "held");
    world.hold(reader);
    world.call(HQ, call::RemoveUser { name: "bob".into() }).unwrap();
    assert!(!world.is_connected(reader.client));
    assert_eq!(abort_counts(&mut world, "plain"), [0]);
}

#[test]
fn a_message_is_settled_only_once() {
    let mut world = alone();
    world.send(HQ, "plain", "x");
    let reader = world.open(HQ, "plain");
    let message = world.hold(reader);
    let twice_in_one = confirming(reader, &[&message, &message]);
    assert_eq!(refusal(world.ask(reader.client, twice_in_one)), ErrorKind::MessageNotFound);

    let message = world.hold(reader);
    let [first, second] =
        [(); 2].map(|()| world.request(reader.client, confirming(reader, &[&message])));
    world.outcome(first).unwrap();
    assert_eq!(refusal(world.outcome(second)), ErrorKind::MessageNotFound);
    assert_empty(&mut world, HQ, "plain");
}

#[test]
fn only_the_reader_that_holds_a_message_can_settle_or_abort_it() {
    let mut world = alone();
    world.send(HQ, "plain", "x");
    let holder = world.open(HQ, "plain");
    let sibling = world.open_on(holder.client, "plain", Access::Receive, false).unwrap();
    let stranger = world.open(HQ, "plain");
    let peeked = world.read(stranger, FIRST, ReadMode::Peek).unwrap().unwrap();
    assert_eq!(
        refusal(world.act(stranger, &peeked, ActionKind::Confirm)),
        ErrorKind::MessageNotFound
    );

    let message = world.hold(holder);
    for other in [sibling, stranger] {
        let outcome = world.act(other, &message, ActionKind::Confirm);
        assert_eq!(refusal(outcome), ErrorKind::MessageNotFound);
        world.abort(other, &message);
        assert_empty(&mut world, HQ, "plain");
    }
    let borrowed = Reader { client: stranger.client, ..holder };
    let outcome = world.act(borrowed, &message, ActionKind::Confirm);
    assert_eq!(refusal(outcome), ErrorKind::InvalidHandle);
    world.act(holder, &message, ActionKind::Confirm).unwrap();
}

#[test]
fn a_released_message_is_back_uncounted_and_out_of_its_readers_hands() {
    let mut world = alone();
    world.send(HQ, "plain", "x");
    let reader = world.open(HQ, "plain");
    let message = world.hold(reader);
    world.ask(reader.client, reader.release(&message, false)).unwrap();
    let outcome = world.act(reader, &message, ActionKind::Confirm);
    assert_eq!(refusal(outcome), ErrorKind::MessageNotFound);
    assert_eq!(abort_counts(&mut world, "plain"), [0]);
}

#[test]
fn a_read_that_follows_an_abort_at_once_finds_the_message_back() {
    let mut world = alone();
    world.pay(HQ, "paid", "x");
    let reader = world.open(HQ, "paid");
    let message = world.hold(reader);
    world.request(reader.client, reader.release(&message, true));
    assert_eq!(world.hold(reader).abort_count(), 1);
}

#[test]
fn one_wrong_action_puts_back_all_the_messages_of_its_commit() {
    let mut world = alone();
    for body in ["received", "to be moved", "not named"] {
        world.send(HQ, "plain", body);
    }
    let reader = world.open(HQ, "plain");
    let [received, moved, _] = [ReadMode::Receive, ReadMode::Move, ReadMode::Receive]
        .map(|mode| world.read(reader, FIRST, mode).unwrap().unwrap());
    let actions = vec![
        reader.action(&received, ActionKind::Confirm),
        reader.action(&moved, ActionKind::Move(Some("journal".into()))),
    ];
    world.request(reader.client, Request::Stage(send("plain", "staged")));
    let settle = Request::Settle { actions, transactional: false, key: None, unhurried: false };
    assert_eq!(refusal(world.ask(reader.client, settle)), ErrorKind::InvalidArgument);
    // Nor does the staged send wait for the next commit.
    world.ask(reader.client, confirming(reader, &[])).unwrap();
    assert_eq!(world.texts(HQ, "plain"), ["received", "to be moved"]);
    assert_eq!(abort_counts(&mut world, "plain"), [1, 0]);
}

#[test]
fn the_ledger_refuses_a_commit_whose_queue_was_deleted_just_before_it() {
    let mut world = alone();
    world.send(HQ, "plain", "x");
    let reader = world.open(HQ, "plain");
    let message = world.hold(reader);
    let deletion = call::DeleteQueue { queue: name("plain") };
    world.propose(HQ, Proposal::Call(world.admin(HQ).into(), Box::new(deletion.into())));
    assert_eq!(refusal(world.act(reader, &message, ActionKind::Confirm)), ErrorKind::QueueDeleted);
    assert_eq!(world.total(HQ), (0, 0));
}

#[test]
fn a_lost_connection_gives_back_what_it_held_and_its_waits_get_nothing() {
    let mut world = alone();
    world.send(HQ, "plain", "held");
    let reader = world.open(HQ, "plain");
    world.hold(reader);
    wait_for_ever(&mut world, reader);
    world.request(reader.client, Request::Stage(send("plain", "staged")));
    let work = Work { sends: vec![send("plain", "late")], ..world.work(HQ) };
    world.propose(HQ, Proposal::Work(work));
    world.end(reader, Ending::Lost);
    assert_eq!(world.texts(HQ, "plain"), ["held", "late"]);
    assert_eq!(abort_counts(&mut world, "plain"), [1, 0]);
}

#[test]
fn a_confirmation_just_before_the_connection_is_lost_still_counts() {
    let mut world = alone();
    world.send(HQ, "plain", "x");
    let reader = world.open(HQ, "plain");
    let message = world.hold(reader);
    world.request(reader.client, confirming(reader, &[&message]));
    world.disconnect(reader.client, Ending::Lost);
    world.run_until_idle();
    assert_eq!(world.total(HQ), (0, 0));
}

#[test]
fn a_cancelled_wait_is_answered_with_nothing_and_the_others_go_on() {
    let mut world = alone();
    let reader = world.open(HQ, "plain");
    let [cancelled, other] = [(); 2].map(|()| wait_for_ever(&mut world, reader));
    world.cancel(reader.client, cancelled);
    assert_eq!(world.end_read(cancelled), Ok(Vec::new()));
    world.wait(SECOND);
    world.send(HQ, "plain", "x");
    assert_eq!(text(&world.end_read(other).unwrap()[0]), "x");
}

#[test]
fn a_handle_names_one_reader_and_a_connection_has_only_so_many() {
    let mut world = alone();
    let Reader { client, handle, .. } = world.open(HQ, "plain");
    let again =
        call::Open { handle, queue: name("paid"), receive: true, exclusive: false, runs: false };
    assert_eq!(refusal(world.ask(client, Request::call(&again))), ErrorKind::InvalidHandle);
    for _ in 1..limits::READERS_PER_CONNECTION {
        // One that the queue refuses uses up nothing.
        let exclusive = world.open_on(client, "plain", Access::Receive, true);
        assert_eq!(refusal(exclusive), ErrorKind::SharingViolation);
        world.open_on(client, "paid", Access::Peek, false).unwrap();
    }
    let one_more = world.open_on(client, "paid", Access::Peek, false);
    assert_eq!(refusal(one_more), ErrorKind::LimitExceeded);
}

#[test]
fn staged_transactions_share_a_budget_that_a_lost_connection_gives_back() {
    let mut world = alone();
    let large = send("plain", Draft::new(vec![0; limits::MESSAGE_BYTES / 2]));
    let fitting = STAGING_BYTES / large.draft.size();
    let clients = [(); 8].map(|()| world.sign_in(HQ, world.admin(HQ)));
    for client in clients.iter().cycle().take(fitting) {
        world.request(*client, Request::Stage(large.clone()));
    }
    world.run_until_idle();
    let late = world.sign_in(HQ, world.admin(HQ));
    let commit = |world: &mut World| {
        world.request(late, Request::Stage(large.clone()));
        let (actions, key) = Default::default();
        world.ask(late, Request::Settle { actions, transactional: false, key, unhurried: false })
    };
    assert_eq!(refusal(commit(&mut world)), ErrorKind::Busy);
    world.disconnect(clients[0], Ending::Lost);
    commit(&mut world).unwrap();
    only(&mut world, HQ, "plain");
}

#[test]
fn a_transaction_with_too_many_sends_fails_at_its_commit_and_the_next_starts_afresh() {
    let mut world = alone();
    let client = world.sign_in(HQ, world.admin(HQ));
    let mut commit = |count| {
        let sends = vec![send("paid", "x"); count];
        let ticket = world.begin_commit(client, Commit { sends, ..Commit::transaction() });
        world.outcome(ticket)
    };
    assert_eq!(refusal(commit(limits::TRANSACTION_OPERATIONS + 1)), ErrorKind::TransactionTooLarge);
    commit(1).unwrap();
    only(&mut world, HQ, "paid");
}

#[test]
fn a_closed_cursor_starts_again_from_the_first_message() {
    let mut world = alone();
    world.send(HQ, "plain", "a");
    world.send(HQ, "plain", "b");
    let reader = world.open(HQ, "plain");
    let peek =
        |world: &mut World, at| text(&world.read(reader, at, ReadMode::Peek).unwrap().unwrap());
    peek(&mut world, Position::CursorCurrent(1));
    assert_eq!(peek(&mut world, Position::CursorNext(1)), "b");
    let close = call::CloseCursor { handle: reader.handle, cursor: 1 };
    world.ask(reader.client, Request::call(&close)).unwrap();
    assert_eq!(peek(&mut world, Position::CursorCurrent(1)), "a");
}

#[test]
fn a_plain_queue_is_not_read_in_a_transaction() {
    let mut world = alone();
    let reader = world.open(HQ, "plain");
    let outcome = world.read(reader, FIRST, ReadMode::Transactional);
    assert_eq!(refusal(outcome), ErrorKind::TransactionUsage);
}
