//! When machines start and stop.

use postroad_model::QueueOptions;

use super::{A, B, HQ, SECOND, World, alone, only, relayed};
use crate::{QueueId, tests::rig::name};

fn id(world: &World, queue: &str) -> QueueId {
    world.view(HQ).local(&name(queue)).unwrap().id
}

#[test]
fn a_journal_has_no_machine_until_its_first_message_or_reader() {
    let mut world = alone();
    world.set_queue(HQ, "plain", QueueOptions::new().journal(true));
    let journals = ["plain:journal", "paid:journal"].map(|it| id(&world, it));
    let running = |world: &World| journals.map(|it| world.has_machine(HQ, it));
    world.send(HQ, "plain", "x");
    assert_eq!(running(&world), [false, false]);
    world.receive(HQ, "plain");
    assert_eq!(running(&world), [true, false]);
    world.open(HQ, "paid:journal");
    assert_eq!(running(&world), [true, true]);
    world.restart(HQ);
    assert_eq!(running(&world), [true, false]);
}

#[test]
fn a_queue_has_no_machine_until_its_first_message_or_reader() {
    let mut world = alone();
    let queues = ["plain", "paid"].map(|it| id(&world, it));
    let running = |world: &World| queues.map(|it| world.has_machine(HQ, it));
    assert_eq!(running(&world), [false, false]);
    world.send(HQ, "plain", "x");
    assert_eq!(running(&world), [true, false]);
    world.open(HQ, "paid");
    assert_eq!(running(&world), [true, true]);
    world.restart(HQ);
    assert_eq!(running(&world), [true, false]);
    world.delete(HQ, "paid");
    assert!(world.use_queue(HQ, queues[1]).is_err());
}

#[test]
fn a_journal_that_starts_late_has_the_rules_that_were_set_before() {
    let mut world = alone();
    world.set_queue(HQ, "plain", QueueOptions::new().journal(true));
    world.set_queue(HQ, "plain:journal", QueueOptions::new().retain_age(SECOND));
    world.send(HQ, "plain", "x");
    world.receive(HQ, "plain");
    only(&mut world, HQ, "plain:journal");
    world.wait(SECOND * 2);
    assert_eq!(world.total(HQ), (0, 0));
}

#[test]
fn the_machines_of_a_deleted_queue_stop_and_word_of_its_readers_starts_none() {
    let mut world = alone();
    let ids = ["plain", "plain:journal"].map(|it| id(&world, it));
    world.send(HQ, "plain", "x");
    let readers = ["plain", "plain:journal"].map(|it| world.open(HQ, it));
    world.delete(HQ, "plain");
    readers.into_iter().for_each(|reader| world.close(reader));
    assert_eq!(ids.map(|it| world.has_machine(HQ, it)), [false; 2]);
    assert!(ids.iter().all(|it| world.use_queue(HQ, *it).is_err()));
}

#[test]
fn an_outgoing_queue_starts_with_a_route_and_stops_when_a_start_finds_it_empty() {
    let mut world = relayed();
    world.send(A, "plain@b", "x");
    only(&mut world, B, "plain");
    let id = QueueId::Outgoing(world.view(A).outgoing(&name("plain@b"))[0]);
    assert!(world.has_machine(A, id));
    world.restart(A);
    world.run_until_idle();
    assert!(!world.has_machine(A, id));
}
