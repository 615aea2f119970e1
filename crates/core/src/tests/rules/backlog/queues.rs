use std::time::Duration;

use postroad_model::{CorrelationId, Draft, Journal, QueueOptions, Select};
use postroad_protocol::{ActionKind, Position, ReadMode, call};

use super::{COUNT, FEW, numbered, numbers, run_in_pieces, stored};
use crate::tests::rig::some_act;
use crate::{
    QueueId, Section,
    index::Sizes,
    ledger::{Proposal, Work},
    tests::{
        rig::{Commit, World, name, send},
        rules::{HQ, SECOND, alone, text},
    },
};

const PLAIN: QueueId = QueueId::Application(1);

fn filled(draft: impl Fn(u32) -> Draft) -> World {
    let mut world = alone();
    (0..COUNT).for_each(|number| drop(world.send(HQ, "plain", draft(number))));
    assert!(world.in_memory(HQ) <= FEW);
    world
}

fn scanned(world: &World) -> u64 {
    world.hosts[HQ].disk.entries_scanned.take()
}

fn begin_purge(world: &mut World, subqueue: Option<&'static str>) {
    let ticket = world.number();
    world.tell_queue(HQ, PLAIN, move |it, _| {
        it.handle_purge(&subqueue.map(Into::into), some_act(), ticket)
    });
}

#[test]
fn a_start_reads_no_entry_and_knows_the_depth() {
    let mut world = filled(|number| numbered(number).time_to_be_received(3600 * SECOND));
    let before = world.depth(HQ, PLAIN);
    scanned(&world);
    world.restart(HQ);
    world.wait(SECOND);
    assert_eq!((scanned(&world), world.in_memory(HQ)), (0, 0));
    assert_eq!((world.depth(HQ, PLAIN), before.messages), (before, COUNT.into()));
    assert!(numbers(&mut world, HQ, "plain").into_iter().eq(0..COUNT));
}

#[test]
fn a_read_at_the_far_end_reads_little() {
    let mut world =
        filled(|number| numbered(number).correlation_id(CorrelationId([number as u8; 20])));
    let (reader, far) = (world.open(HQ, "plain"), world.peek_all(HQ, "plain").remove(190));
    for (select, expected) in [
        (Select::Last, "199"),
        (Select::Lookup(far.lookup_id()), "190"),
        (Select::After(far.lookup_id()), "191"),
        (Select::Before(far.lookup_id()), "189"),
        (Select::Id(far.id()), "190"),
        (Select::Correlation(CorrelationId([190; 20])), "190"),
    ] {
        scanned(&world);
        let found = world.read(reader, Position::Select(select), ReadMode::Peek).unwrap();
        assert_eq!(text(&found.unwrap()), expected);
        assert!(scanned(&world) <= 4, "{select:?}");
    }
}

#[test]
fn a_purge_goes_in_pieces_and_spares_what_comes_meanwhile() {
    let mut world = filled(|number| numbered(number).journal(Journal::Negative));
    begin_purge(&mut world, None);
    run_in_pieces(&mut world, HQ, |world| world.depth(HQ, PLAIN).messages < 150);
    world.send(HQ, "plain", numbered(1000));
    assert_eq!(numbers(&mut world, HQ, "plain"), [1000]);
    assert!(numbers(&mut world, HQ, "system:deadletter").into_iter().eq(0..COUNT));
}

#[test]
fn a_purge_goes_on_after_a_crash_and_spares_what_was_moved_in_since() {
    let mut world = filled(numbered);
    let reader = world.open(HQ, "plain");
    let early = world.hold(reader);
    for _ in 1..COUNT {
        world.take(HQ, "plain", ActionKind::Move(Some("done".into())));
    }
    let done = Section::Subqueue("done".into());
    // So that time passes between the pieces.
    world.hosts[HQ].sync_delay = SECOND;
    begin_purge(&mut world, Some("done"));
    run_in_pieces(&mut world, HQ, |world| stored(world, HQ, &done) < 190);
    let actions = vec![reader.action(&early, ActionKind::Move(Some("done".into())))];
    world.begin_commit(reader.client, Commit { actions, ..Default::default() });
    run_in_pieces(&mut world, HQ, |world| stored(world, HQ, &Section::Main) == 0);
    assert!(stored(&world, HQ, &done) > 100);

    world.hosts[HQ].sync_delay = Duration::ZERO;
    world.restart(HQ);
    run_in_pieces(&mut world, HQ, |world| stored(world, HQ, &done) <= 1);
    world.wait(SECOND);
    assert_eq!(numbers(&mut world, HQ, "plain;done"), [0]);
    assert!(!world.hosts[HQ].disk.written.state.keys().any(|key| key.starts_with("sweep/")));
}

#[test]
fn a_deletion_goes_in_pieces_through_a_crash() {
    let mut world = filled(numbered);
    world.take(HQ, "plain", ActionKind::Move(Some("aside".into())));
    world.hosts[HQ].sync_delay = SECOND;
    let delete = call::DeleteQueue { queue: name("plain") };
    let proposal = Proposal::Call(world.admin(HQ).into(), Box::new(delete.into()));
    world.propose(HQ, proposal);
    run_in_pieces(&mut world, HQ, |world| stored(world, HQ, &Section::Main) < 100);
    world.restart(HQ);
    run_in_pieces(&mut world, HQ, |world| world.view(HQ).catalog.queue(1).is_none());
    assert!(world.hosts[HQ].disk.written.messages.is_empty());
}

#[test]
fn a_backlog_expires_in_pieces_and_a_reader_gets_only_what_has_not() {
    let lasts = |number| if number % 50 == 49 { 3600 * SECOND } else { 10 * SECOND };
    let mut world = filled(|number| numbered(number).time_to_be_received(lasts(number)));
    world.restart(HQ);
    world.wait(9 * SECOND);
    world.hosts[HQ].sync_delay = SECOND;
    run_in_pieces(&mut world, HQ, |world| stored(world, HQ, &Section::Main) < 190);
    assert_eq!(numbers(&mut world, HQ, "plain"), [49, 99, 149, 199]);
    assert!(stored(&world, HQ, &Section::Main) > 100);
    run_in_pieces(&mut world, HQ, |world| stored(world, HQ, &Section::Main) == 4);
}

#[test]
fn retention_trims_a_long_journal_in_pieces() {
    let mut world = filled(numbered);
    world.set_queue(HQ, "plain", QueueOptions::new().journal(true));
    (0..COUNT).for_each(|_| drop(world.receive(HQ, "plain")));
    world.wait(3 * SECOND);
    world.send(HQ, "plain", numbered(1000));
    world.receive(HQ, "plain");
    world.set_queue(HQ, "plain", QueueOptions::new().retain_age(Some(4 * SECOND)));
    run_in_pieces(&mut world, HQ, |world| stored(world, HQ, &Section::Main) == 1);
    assert_eq!(numbers(&mut world, HQ, "plain;journal"), [1000]);
}

#[test]
fn a_message_is_offered_only_to_the_readers_that_wait_for_it() {
    let mut world = filled(numbered);
    let correlation = |number: u32| CorrelationId([number as u8; 20]);
    let tickets = Vec::from_iter((0..50).map(|number| {
        let (reader, select) = (world.open(HQ, "plain"), Select::Correlation(correlation(number)));
        world.begin_read(reader, Position::Select(select), ReadMode::Receive, 1, 60 * SECOND)
    }));
    world.run_until_idle();
    world.hosts[HQ].disk.scans.take();
    world.send(HQ, "plain", numbered(1000).correlation_id(correlation(30)));
    assert_eq!(text(&world.end_read(tickets[30]).unwrap()[0]), "1000");
    assert_eq!(world.hosts[HQ].disk.scans.take(), 1, "one read was tried");
    assert!(tickets.iter().all(|ticket| !world.answers.contains_key(ticket)));
}

#[test]
fn a_send_does_not_wait_for_the_removals_of_many_queues() {
    let mut world = alone();
    world.limits.batch_removals = 4;
    for queue in (0..20).map(|number| format!("q{number}")) {
        world.create(HQ, &queue, QueueOptions::new());
        (0..4).for_each(|n| drop(world.send(HQ, &queue, numbered(n).time_to_be_received(SECOND))));
    }
    world.restart(HQ);
    world.run_until_idle();
    world.hosts[HQ].sync_delay = SECOND;
    world.wait(SECOND + SECOND / 2);
    let work = Work { sends: vec![send("plain", "x")], ..world.work(HQ) };
    let ticket = world.propose(HQ, Proposal::Work(work));
    world.wait(2 * SECOND);
    assert!(world.answers.contains_key(&ticket) && stored(&world, HQ, &Section::Main) > 60);
    world.wait(60 * SECOND);
    assert_eq!(stored(&world, HQ, &Section::Main), 1);
}

#[test]
fn removals_go_on_slowly_while_the_store_is_behind_and_sends_do_not_wait() {
    let mut world = alone();
    (world.limits.batch_removals, world.limits.removal_pause) = (4, SECOND);
    for queue in (0..20).map(|number| format!("q{number}")) {
        world.create(HQ, &queue, QueueOptions::new());
        let expiring = |number| numbered(number).time_to_be_received(10 * SECOND);
        (0..4).for_each(|number| drop(world.send(HQ, &queue, expiring(number))));
    }
    world.restart(HQ);
    world.run_until_idle();
    world.set_store_behind(HQ, true);
    world.wait(14 * SECOND + SECOND / 2);
    let left = stored(&world, HQ, &Section::Main);
    assert!((50..70).contains(&left), "{left}");
    let work = Work { sends: vec![send("plain", "x")], ..world.work(HQ) };
    let ticket = world.propose(HQ, Proposal::Work(work));
    world.wait(SECOND / 10);
    assert!(world.answers.contains_key(&ticket));
    world.set_store_behind(HQ, false);
    world.wait(2 * SECOND);
    assert_eq!(stored(&world, HQ, &Section::Main), 1);
}

#[test]
fn replies_are_found_in_memory_beside_those_that_nobody_wants() {
    let mut world = filled(numbered);
    world.sizes = Sizes::USUAL;
    let (reader, id) = (world.open(HQ, "plain"), CorrelationId([1; 20]));
    for round in 0..20 {
        world.send(HQ, "plain", numbered(round).correlation_id(id));
        let read = world.read(reader, Position::Select(Select::Correlation(id)), ReadMode::Receive);
        world.act(reader, &read.unwrap().unwrap(), ActionKind::Confirm).unwrap();
        assert!(scanned(&world) == 0 || round == 0, "round {round}");
    }
}

#[test]
fn many_queues_that_remove_at_once_take_smaller_pieces() {
    let piece = |queues| Sizes::USUAL.shared_by(queues).piece;
    assert_eq!([0, 4, 64, 10_000].map(piece), [2048, 2048, 128, 8]);
}
