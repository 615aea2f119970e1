//! A message that takes longer than its link stays up.

use postroad_model::{ComputerOptions, Journal};

use super::*;
use crate::tests::rig::some_act;

const SIZE: usize = 1 << 20;

/// Sends a message that needs 17 s of the line, and does `fault` after every 4 s.
fn cross_despite(queue: &str, mut fault: impl FnMut(&mut World)) {
    let mut world = with_line(A, 500, 50);
    world.create(R, "orders", QueueOptions::new());
    let (before, mut faults) = (world.bytes_between(A, R), 0);
    send_one(&mut world, A, &format!("{queue}@r"), noise(SIZE));
    loop {
        world.send(A, "orders@r", "small");
        world.wait(SECOND * 4);
        faults += 1;
        assert_eq!(depth(&world, R, "orders"), faults, "other queues keep moving");
        if depth(&world, R, queue) == 1 {
            break;
        }
        assert!(faults < 10, "it never gets across");
        fault(&mut world);
    }
    let crossed = world.bytes_between(A, R) - before;
    assert!(faults >= 4 && crossed < SIZE as u64 * 5 / 4, "{crossed} bytes after {faults} faults");
    assert!(only(&mut world, R, queue).body()[..] == noise(SIZE));
    assert_eq!(partial_records(&world, R), 0);
}

fn crash(world: &mut World, host: HostId) {
    world.kill(host);
    world.start(host);
}

#[test]
fn a_message_goes_on_from_where_it_was_after_a_lost_link() {
    for queue in ["plain", "paid"] {
        cross_despite(queue, |world| world.break_link(world.link_between(A, R).unwrap()));
    }
}

#[test]
fn a_message_goes_on_from_where_it_was_after_a_restart_of_either_end() {
    for (queue, host) in [("plain", A), ("plain", R), ("paid", A), ("paid", R)] {
        cross_despite(queue, |world| crash(world, host));
    }
}

/// The router has about a quarter of a message for `to`, and the source is cut off.
fn with_a_partial(to: &str) -> World {
    let mut world = with_line(A, 500, 50);
    world.send(A, to, noise(SIZE));
    world.wait(SECOND * 4);
    world.cut(A, R);
    world.wait(SECOND);
    assert!(partial_records(&world, R) > 0);
    world
}

#[test]
fn a_partial_message_keeps_its_room_in_each_quota_through_a_restart() {
    let quota = SIZE as u64 + 2000;
    for is_computers in [true, false] {
        let mut world = with_a_partial("plain@r");
        match is_computers {
            true => world.set_computer(R, ComputerOptions::new().quota(quota)),
            false => world.set_queue(R, "plain", QueueOptions::new().quota(quota)),
        }
        crash(&mut world, R);
        let full = [ErrorKind::QueueQuotaExceeded, ErrorKind::ComputerQuotaExceeded];
        assert_eq!(
            refusal(world.try_send(R, "plain", noise(5000))),
            full[usize::from(is_computers)]
        );
        world.mend_all();
        time_until(&mut world, R, "plain", 1);
    }
}

#[test]
fn a_partial_message_counts_toward_the_transit_quota() {
    let mut world = with_a_partial("plain@b");
    world.set_computer(R, ComputerOptions::new().transit_quota(SIZE as u64 + 2000));
    let other = join(&mut world, "c", false, via(&["r"]));
    world.send(other, "plain@b", noise(5000));
    assert!(world.outgoing(other, "plain@b").last_error.unwrap().contains("transit quota"));
}

#[test]
fn no_more_pieces_are_stored_or_sent_once_the_disk_is_full() {
    let mut world = with_line(A, 500, 50);
    world.send(A, "plain@r", noise(SIZE));
    world.wait(SECOND * 4);
    world.set_disk_problem(R, Some("no room"));
    let (records, before) = (partial_records(&world, R), world.bytes_between(A, R));
    world.wait(SECOND * 60);
    assert_eq!(partial_records(&world, R), records);
    assert!(world.bytes_between(A, R) - before < SIZE as u64 / 8);
    world.set_disk_problem(R, None);
    assert!(time_until(&mut world, R, "plain", 1) < SECOND * 16, "it began again");
}

#[test]
fn a_partial_message_goes_once_its_sender_has_given_it_up_or_a_day_has_passed() {
    let mut world = with_a_partial("plain@r");
    world.wait(SECOND * 23 * 3600);
    world.send(R, "plain", "any commit");
    assert!(partial_records(&world, R) > 0);
    world.wait(SECOND * 3600);
    world.send(R, "plain", "any commit");
    assert_eq!(partial_records(&world, R), 0);

    let mut world = with_line(A, 500, 50);
    world.send(A, "plain@r", Draft::new(noise(SIZE)).time_to_reach_queue(SECOND * 6));
    world.send(A, "plain@r", "next");
    world.wait(SECOND * 4);
    world.cut(A, R);
    world.wait(SECOND * 4);
    assert!(partial_records(&world, R) > 0);
    world.mend_all();
    time_until(&mut world, R, "plain", 1);
    assert_eq!((world.texts(R, "plain"), partial_records(&world, R)), (vec!["next".into()], 0));
}

#[test]
fn a_partial_message_that_was_damaged_on_disk_crosses_again() {
    let mut world = with_a_partial("plain@r");
    world.kill(R);
    let disk = &mut world.hosts[R].disk;
    disk.sync();
    let mut contents = disk.written.clone();
    let (_, chunk) =
        contents.history.iter_mut().find(|(key, _)| key.starts_with("partial/")).unwrap();
    *chunk = vec![7; chunk.len()].into();
    disk.restore(contents);
    world.start(R);
    world.mend_all();
    time_until(&mut world, R, "plain", 1);
    assert!(only(&mut world, R, "plain").body()[..] == noise(SIZE));
}

#[test]
fn the_time_that_a_message_takes_to_cross_counts_against_its_timer() {
    let mut world = with_line(A, 500, 50);
    world.send(A, "plain@r", Draft::new(noise(SIZE)).time_to_be_received(SECOND * 60));
    let took = time_until(&mut world, R, "plain", 1);
    let remaining = only(&mut world, R, "plain").placement.time_remaining.unwrap();
    assert!(took > SECOND * 15 && remaining + took < SECOND * 61, "{took:?} and {remaining:?}");
}

#[test]
fn a_message_that_is_purged_or_expires_halfway_across_takes_no_more_of_the_line() {
    for expires in [false, true] {
        let mut world = with_line(A, 64, 300);
        let mut draft = Draft::new(noise(SIZE)).journal(Journal::Negative);
        draft.time_to_reach_queue = expires.then_some(SECOND * 10);
        world.send(A, "plain@r", draft);
        world.wait(SECOND * 69);
        if !expires {
            let (number, ticket) = (world.view(A).outgoing(&name("plain@r"))[0], world.number());
            world.tell_outgoing(A, number, move |queue, _| queue.handle_purge(some_act(), ticket));
        }
        world.wait(SECOND * 5);
        let before = world.bytes_between(A, R);
        world.wait(SECOND * 200);
        assert_eq!((world.bytes_between(A, R), depth(&world, R, "plain")), (before, 0));
        assert!(only(&mut world, A, "system:deadletter").in_doubt());
    }
}

#[test]
fn a_message_that_takes_another_route_is_not_kept_out_by_its_own_beginning() {
    for queue in ["plain", "paid"] {
        let mut world = direct();
        world.shape(A, B, Shape::kbit(500, 50));
        world.set_queue(B, queue, QueueOptions::new().quota(SIZE as u64 * 3 / 2));
        send_one(&mut world, A, &format!("{queue}@b"), noise(SIZE));
        world.wait(SECOND * 4);
        assert!(partial_records(&world, B) > 0);
        world.cut(A, B);
        assert!(time_until(&mut world, B, queue, 1) < SECOND * 5);
        assert_eq!(partial_records(&world, B), 0);
    }
}
