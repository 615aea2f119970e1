//! What the history table keeps of lanes and returned messages, and that it is enough.

use std::sync::Arc;

use postroad_model::{Draft, Journal, Message};
use postroad_protocol::{ActionKind, LinkPacket, Series, Stamp, Transfer};

use super::{A, B, HostId, R, SECOND, World, assert_empty, problems, relayed, text};
use crate::{QueueId, Stored, tests::rig::Contents};

/// The least for which a run's lanes are dropped.
const LONG: u32 = 90;

fn records(world: &World, host: HostId, kind: &str) -> usize {
    let keys = world.hosts[host].disk.written.history.keys();
    keys.filter(|key| key.split('/').next() == Some(kind)).count()
}

fn restart(world: &mut World, host: HostId) {
    world.restart(host);
    world.wait(SECOND * 10);
}

/// All are stopped meanwhile, so each publishes a record afterwards.
fn pass_days(world: &mut World, days: u32) {
    [R, A, B].into_iter().for_each(|host| world.kill(host));
    world.wait(SECOND * days * 24 * 60 * 60);
    [R, A, B].into_iter().for_each(|host| world.start(host));
    world.wait(SECOND * 10);
}

fn restore(world: &mut World, host: HostId, backup: Contents) {
    world.kill(host);
    world.hosts[host].disk.restore(backup);
    world.start(host);
    world.wait(SECOND * 70);
}

/// Has `a` send a payment, and gives a backup from just before it left.
fn backup_with_payment(world: &mut World, draft: impl Into<Draft>) -> Contents {
    world.cut(A, R);
    world.pay(A, "paid@b", draft);
    let backup = world.hosts[A].disk.written.clone();
    world.mend_all();
    world.wait(SECOND * 10);
    backup
}

/// The last message with this text that the router has held.
fn copy_on_router(world: &World, body: &str) -> Arc<Stored> {
    let mut held = world.hosts[R].disk.ever_stored.iter().rev();
    let is_meant = |stored: &Stored| stored.envelope.draft.body == body;
    held.find(|(key, it)| matches!(key.queue, QueueId::Outgoing(_)) && is_meant(it))
        .unwrap()
        .1
        .clone()
}

/// Has the router hand a copy on, as one that had been cut off would.
fn hand_on(world: &mut World, copy: &Stored, to: HostId) {
    let transfer = Transfer {
        stamp: Stamp { series: Series { epoch: 1, outgoing: 99 }, number: world.number() },
        floor: 0,
        round: 0,
        time_to_reach_queue: None,
        delay: None,
        omits_body: false,
        time_to_be_received: None,
        trip: copy.trip.clone(),
        envelope: copy.envelope.clone(),
    };
    let link = world.link_between(R, to).unwrap();
    world.send_packet(R, link, 0, LinkPacket::Transfer(transfer));
    world.wait(SECOND);
}

fn dead_letters(world: &mut World) -> Vec<(String, bool)> {
    let describe = |it: &Message| (text(it), it.placement.failure.as_ref().unwrap().in_doubt);
    world.peek_all(A, "system:deadxact").iter().map(describe).collect()
}

#[test]
fn the_lanes_of_a_run_give_way_to_one_mark_90_days_after_its_last_message() {
    let mut world = relayed();
    let options = postroad_model::QueueOptions::new().transactional(true);
    world.create(B, "billed", options);
    for _ in 0..3 {
        world.pay(A, "paid@b,billed@b", "x");
        restart(&mut world, A);
    }
    let kept = |world: &World| ["lane", "retired"].map(|kind| records(world, B, kind));
    pass_days(&mut world, LONG - 1);
    assert_eq!(kept(&world), [6, 0]);
    pass_days(&mut world, 1);
    assert_eq!(kept(&world), [0, 3]);

    // This audits the old series, which must neither seem lost nor come back.
    world.pay(A, "paid@b", "y");
    world.wait(SECOND * 10);
    assert_eq!(world.texts(B, "paid"), ["x", "x", "x", "y"]);
    assert_eq!((world.total(A).0, kept(&world), problems(&world, B)), (0, [1, 3], vec![]));
}

#[test]
fn a_late_copy_of_a_retired_run_is_refused_also_after_a_restart_and_a_restore() {
    let mut world = relayed();
    world.pay(A, "paid@b", "once");
    let copy = copy_on_router(&world, "once");
    restart(&mut world, A);
    let before = world.hosts[B].disk.written.clone();
    pass_days(&mut world, LONG);
    assert_eq!(records(&world, B, "lane"), 0);
    hand_on(&mut world, &copy, B);
    restart(&mut world, B);
    hand_on(&mut world, &copy, B);
    assert_eq!(world.hosts[B].discards["late_copy"], 2);
    restore(&mut world, B, before);
    hand_on(&mut world, &copy, B);
    assert_eq!(world.texts(B, "paid"), ["once"]);
    assert_eq!(dead_letters(&mut world), []);
}

#[test]
fn a_run_keeps_its_lanes_while_its_source_holds_a_message_of_it() {
    let mut world = relayed();
    world.pay(A, "paid@b", Draft::from("watched").journal(Journal::Negative));
    world.pause(A, "paid@b", true);
    world.pay(A, "paid@b", "waiting");
    (0..3).for_each(|_| pass_days(&mut world, LONG));
    world.pause(A, "paid@b", false);
    world.wait(SECOND * 10);
    assert_eq!(world.texts(B, "paid"), ["watched", "waiting"]);
    world.receive(B, "paid");
    assert_eq!((records(&world, B, "retired"), world.total(A).0), (0, 0));
}

#[test]
fn a_source_that_is_restored_in_time_is_answered_exactly_and_the_90_days_begin_again() {
    let mut world = relayed();
    let backup = backup_with_payment(&mut world, "once");
    restart(&mut world, A);
    for _ in 0..2 {
        pass_days(&mut world, LONG - 1);
        restore(&mut world, A, backup.clone());
        assert_eq!((world.total(A).0, records(&world, B, "retired")), (0, 0));
        restart(&mut world, A);
    }
    assert_eq!(world.texts(B, "paid"), ["once"]);
}

#[test]
fn what_an_older_backup_holds_ends_in_doubt_and_holds_up_nothing() {
    let mut world = relayed();
    world.pay(A, "paid@b", Draft::from("hidden").journal(Journal::Negative));
    let backup = backup_with_payment(&mut world, "unsent");
    assert_eq!(
        [world.receive(B, "paid"), world.receive(B, "paid")].map(|it| text(&it)),
        ["hidden", "unsent"]
    );
    restart(&mut world, A);
    pass_days(&mut world, LONG);
    world.cut(A, R);
    restore(&mut world, A, backup);
    world.pay(A, "paid@b", "new");
    world.mend_all();
    world.wait(SECOND * 70);
    assert_eq!(world.texts(B, "paid"), ["new"]);
    let mut letters = dead_letters(&mut world);
    letters.sort();
    assert_eq!(letters, [("hidden".into(), true), ("unsent".into(), true)]);
    assert_eq!(world.total(A).0, 2);
}

#[test]
fn a_wiped_source_and_a_wiped_target_leave_nothing_behind_but_marks() {
    let mut world = relayed();
    world.pay(A, "paid@b", "lost with b");
    restore(&mut world, B, Contents::default());
    world.create(B, "paid", postroad_model::QueueOptions::new().transactional(true));
    world.pay(A, "paid@b", "once");
    world.wait(SECOND * 10);
    let copy = copy_on_router(&world, "once");
    restore(&mut world, A, Contents::default());
    (0..2).for_each(|_| pass_days(&mut world, LONG));
    hand_on(&mut world, &copy, B);
    world.pay(A, "paid@b", "new");
    assert_eq!(world.texts(B, "paid"), ["once", "new"]);
    assert_eq!(["lane", "retired"].map(|kind| records(&world, B, kind)), [1, 1]);
}

#[test]
fn a_receipt_after_its_run_was_retired_brings_back_no_lane() {
    let mut world = relayed();
    world.pay(A, "paid@b", Draft::from("x").journal(Journal::Negative));
    restore(&mut world, A, Contents::default());
    pass_days(&mut world, LONG);
    world.receive(B, "paid");
    assert_eq!(["lane", "retired"].map(|kind| records(&world, B, kind)), [0, 1]);
}

#[test]
fn returned_messages_share_one_record_and_none_comes_back_twice() {
    let mut world = relayed();
    for number in 0..50 {
        world.pay(A, "paid@b", format!("{number}"));
        world.take(B, "paid", ActionKind::Reject);
        world.send(A, "missing@b", Draft::from("between").priority(0));
    }
    assert_eq!(["returns", "returned"].map(|kind| records(&world, A, kind)), [1, 0]);
    let copy = copy_on_router(&world, "7");
    // The duplicate filter forgets the run that returned it.
    [B, A].into_iter().for_each(|host| restart(&mut world, host));
    hand_on(&mut world, &copy, A);
    assert_eq!(dead_letters(&mut world).len(), 50);
}

#[test]
fn returns_with_too_many_holes_between_them_are_marked_singly() {
    let mut world = relayed();
    world.pay(A, "paid@b", "x");
    world.take(B, "paid", ActionKind::Reject);
    let first = copy_on_router(&world, "x");
    let hand_on_all = |world: &mut World| {
        for step in 1..=40 {
            let mut copy = Stored::clone(&first);
            copy.trip.origin.as_mut().unwrap().stamp.number += 2 * step;
            hand_on(world, &copy, A);
        }
    };
    hand_on_all(&mut world);
    restart(&mut world, B);
    hand_on_all(&mut world);
    assert_eq!((dead_letters(&mut world).len(), records(&world, A, "returned")), (41, 9));
    assert_empty(&mut world, A, "system:deadletter");
}
