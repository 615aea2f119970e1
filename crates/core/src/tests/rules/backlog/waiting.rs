//! Backlogs that no reader may have yet: scheduled messages, and the rest of a group.

use postroad_model::{OrderedBy, QueueOptions};
use postroad_protocol::ActionKind;

use super::{COUNT, FEW, numbered, numbers, run_in_pieces, stored};
use crate::{
    Section,
    tests::rules::{HQ, SECOND, alone, text},
};

#[test]
fn scheduled_messages_stay_in_the_store_and_come_due_in_pieces_in_the_order_sent() {
    let mut world = alone();
    let time = world.wall_clock(HQ) + 60 * SECOND;
    for number in 0..COUNT {
        world.send(HQ, "plain", numbered(number).deliver_at(time + (number % 2) * SECOND));
    }
    assert!(world.in_memory(HQ) <= FEW);
    world.restart(HQ);
    world.hosts[HQ].disk.entries_scanned.take();
    world.wait(59 * SECOND);
    assert!(world.hosts[HQ].disk.entries_scanned.take() <= FEW as u64);
    run_in_pieces(&mut world, HQ, |world| stored(world, HQ, &Section::Main) == u64::from(COUNT));
    world.run_until_idle();
    let expected = (0..COUNT).step_by(2).chain((1..COUNT).step_by(2));
    assert_eq!(numbers(&mut world, HQ, "plain"), Vec::from_iter(expected));
}

#[test]
fn a_long_group_is_not_read_again_for_the_others_and_then_comes_in_order() {
    let mut world = alone();
    world.set_queue(HQ, "plain", QueueOptions::new().ordered_by(OrderedBy::Group));
    (0..COUNT).for_each(|number| drop(world.send(HQ, "plain", numbered(number).group("long"))));
    world.restart(HQ);
    let stuck = world.open(HQ, "plain");
    let held = world.hold(stuck);
    world.wait(SECOND);
    world.hosts[HQ].disk.entries_scanned.take();
    for number in COUNT..COUNT + 20 {
        world.send(HQ, "plain", numbered(number).group(number.to_string()));
        assert_eq!(text(&world.receive(HQ, "plain")), number.to_string());
    }
    let scanned = world.hosts[HQ].disk.entries_scanned.take();
    assert!(scanned <= 40 && world.in_memory(HQ) <= FEW, "{scanned}");
    world.act(stuck, &held, ActionKind::Confirm).unwrap();
    for number in 1..COUNT {
        assert_eq!(text(&world.receive(HQ, "plain")), number.to_string());
        assert!(world.in_memory(HQ) <= FEW);
    }
}
