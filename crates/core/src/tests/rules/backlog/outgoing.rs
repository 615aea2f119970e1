use std::time::Duration;

use postroad_model::{Class, Draft, Journal};

use super::{COUNT, FEW, numbered, numbers, run_in_pieces, stored};
use crate::tests::rig::some_act;
use crate::{
    Section,
    ledger::{Proposal, Work},
    tests::{
        rig::{World, name, send},
        rules::{A, B, R, SECOND, classes, relayed},
    },
};

/// The source holds a backlog of payments.
fn cut_off(draft: impl Fn(u32) -> Draft) -> World {
    let mut world = relayed();
    world.cut(A, R);
    world.wait(60 * SECOND);
    (0..COUNT).for_each(|number| drop(world.pay(A, "paid@b", draft(number))));
    assert!(world.in_memory(A) <= FEW);
    world
}

fn reconnect(world: &mut World) {
    world.mend_all();
    world.wait(120 * SECOND);
}

#[test]
fn a_backlog_is_counted_after_a_start_and_arrives_in_order() {
    let mut world = cut_off(numbered);
    let before = world.outgoing(A, "paid@b");
    world.restart(A);
    world.run_until_idle();
    let after = world.outgoing(A, "paid@b");
    assert_eq!(
        (after.unsent, after.bytes, after.oldest_age),
        (200, before.bytes, before.oldest_age)
    );
    assert!(world.in_memory(A) <= FEW);
    reconnect(&mut world);
    assert!(numbers(&mut world, B, "paid").into_iter().eq(0..COUNT));
}

#[test]
fn hidden_copies_stay_in_the_store() {
    let mut world = cut_off(|number| numbered(number).journal(Journal::Negative));
    reconnect(&mut world);
    assert!(world.in_memory(A) <= FEW);
    world.restart(A);
    world.wait(60 * SECOND);
    assert_eq!(world.outgoing(A, "paid@b").awaiting_receipt, 200);
    (0..COUNT).for_each(|_| drop(world.receive(B, "paid")));
    world.wait(SECOND);
    assert_eq!(stored(&world, A, &Section::Hidden), 0);
}

#[test]
fn a_target_that_has_lost_them_ends_all_hidden_copies() {
    let mut world = cut_off(|number| numbered(number).journal(Journal::Negative));
    let backup = world.hosts[B].disk.written.clone();
    reconnect(&mut world);
    world.kill(B);
    world.hosts[B].disk.restore(backup);
    world.start(B);
    run_in_pieces(&mut world, A, |world| stored(world, A, &Section::Hidden) == 0);
    let dead = world.peek_all(A, "system:deadxact");
    assert!(dead.len() == 200 && dead.iter().all(|it| it.in_doubt()));
}

#[test]
fn a_restored_source_learns_that_its_whole_backlog_has_arrived() {
    let mut world = cut_off(numbered);
    let backup = world.hosts[A].disk.written.clone();
    reconnect(&mut world);
    world.kill(A);
    world.hosts[A].disk.restore(backup);
    world.start(A);
    world.wait(120 * SECOND);
    assert_eq!(stored(&world, A, &Section::Main), 0);
    assert!(numbers(&mut world, B, "paid").into_iter().eq(0..COUNT));
}

#[test]
fn a_redirect_goes_on_after_a_crash_and_keeps_the_order() {
    let mut world = cut_off(numbered);
    let (number, ticket) =
        (world.view(A).require_outgoing(&name("paid@b")).unwrap()[0], world.number());
    world.hosts[A].sync_delay = SECOND;
    world.tell_outgoing(A, number, move |it, _| {
        it.handle_redirect(&name("paid@a"), false, some_act(), ticket)
    });
    let waiting = move |world: &World| {
        let keys = world.hosts[A].disk.written.messages.keys();
        keys.filter(|key| key.queue == crate::QueueId::Outgoing(number)).count()
    };
    run_in_pieces(&mut world, A, |world| waiting(world) < 150);
    world.hosts[A].sync_delay = Duration::ZERO;
    world.restart(A);
    world.pay(A, "paid@b", numbered(1000));
    reconnect(&mut world);
    assert!(numbers(&mut world, A, "paid").into_iter().eq(0..COUNT));
    assert_eq!(numbers(&mut world, B, "paid"), [1000]);
}

#[test]
fn what_a_redirect_leaves_is_still_sent_in_order() {
    let mut world = relayed();
    world.cut(R, B);
    world.wait(60 * SECOND);
    (0..COUNT).for_each(|number| drop(world.send(A, "plain@b", numbered(number))));
    world.send(R, "plain@b", numbered(1000));
    let done = world.redirect(R, "plain@b", "plain@r", false);
    assert_eq!((done.redirected, done.from_elsewhere), (1, 200));
    assert!(world.in_memory(R) <= FEW);
    reconnect(&mut world);
    assert!(numbers(&mut world, B, "plain").into_iter().eq(0..COUNT));
}

#[test]
fn a_backlog_expires_in_pieces_wherever_its_deadlines_lie() {
    let lasts = |number: u32| {
        if number.is_multiple_of(2) { 3600 * SECOND } else { (300 - number) * SECOND }
    };
    let draft =
        |number| numbered(number).time_to_reach_queue(lasts(number)).journal(Journal::Negative);
    let mut world = cut_off(draft);
    world.restart(A);
    let began = world.now;
    run_in_pieces(&mut world, A, |world| world.now > began + 300 * SECOND);
    assert_eq!(classes(&mut world, A, "system:deadxact"), [Class::NACK_REACH_QUEUE_TIMEOUT; 100]);
    reconnect(&mut world);
    assert!(numbers(&mut world, B, "paid").into_iter().eq((0..COUNT).step_by(2)));
}

#[test]
fn a_redirect_takes_no_payment_that_its_target_has_meanwhile_confirmed() {
    let mut world = relayed();
    world.cut(R, B);
    world.wait(60 * SECOND);
    (0..COUNT).for_each(|number| drop(world.pay(A, "paid@b", numbered(number))));
    world.cut(A, R);
    world.restart(A);
    world.wait(SECOND);
    let number = world.view(A).require_outgoing(&name("paid@b")).unwrap()[0];
    let ticket = world.number();
    world.hosts[A].sync_delay = 10 * SECOND;
    world.tell_outgoing(A, number, move |it, _| {
        it.handle_redirect(&name("paid@a"), true, some_act(), ticket)
    });
    world.wait(11 * SECOND);
    world.mend_all();
    world.wait(3600 * SECOND);
    assert!(numbers(&mut world, B, "paid").into_iter().eq(0..COUNT));
    let twice = numbers(&mut world, A, "paid").len();
    assert!((1..50).contains(&twice), "only those before the notice came, not {twice}");
}

#[test]
fn a_message_with_no_time_has_its_attempt_behind_a_burst() {
    let mut world = relayed();
    world.send(A, "plain@r", numbered(0));
    let burst = (1..50).map(|number| send("plain@r", numbered(number)));
    let work = Work { sends: burst.collect(), ..world.work(A) };
    world.hosts[A].sync_delay = SECOND / 1000;
    world.latency = SECOND / 100_000;
    world.propose(A, Proposal::Work(work));
    world.wait(SECOND / 2000);
    let hurried = send("plain@r", numbered(50).time_to_reach_queue(Duration::ZERO));
    world.propose(A, Proposal::Work(Work { sends: vec![hurried], ..world.work(A) }));
    world.wait(SECOND);
    (world.hosts[A].sync_delay, world.latency) = Default::default();
    assert!(numbers(&mut world, R, "plain").into_iter().eq(0..=50));
}
