//! A next hop or a target without room is asked, and then says when it has some.

use postroad_model::ComputerOptions;

use super::*;

const SIZE: usize = 100_000;

/// The bytes on the line in the first ten seconds, and in each of the ten minutes after those.
fn cost_of_waiting(world: &mut World, host: HostId, to: &str, bodies: usize) -> (u64, u64) {
    let before = world.bytes_between(R, host);
    send_all(world, A, vec![send(to, noise(bodies)); 3], to.starts_with("paid"));
    world.wait(SECOND * 10);
    let settled = world.bytes_between(R, host);
    world.wait(SECOND * 600);
    (settled - before, (world.bytes_between(R, host) - settled) / 10)
}

#[test]
fn a_full_next_hop_gets_no_body_and_hardly_a_question_until_it_has_room() {
    for (queue, bodies) in [("plain", SIZE), ("paid", SIZE), ("plain", 200)] {
        let mut world = with_line(A, 1000, 100);
        world.set_computer(R, ComputerOptions::new().quota(10));
        let to = format!("{queue}@r");
        let (at_first, each_minute) = cost_of_waiting(&mut world, A, &to, bodies);
        assert!(at_first < 2000 && each_minute < 200, "{at_first}, then {each_minute}");
        assert!(world.outgoing(A, &to).last_error.unwrap().contains("is full"));
        world.set_computer(R, ComputerOptions::new().quota(None));
        assert!(time_until(&mut world, R, queue, 1) < SECOND * 3);
        time_until(&mut world, R, queue, 3);
    }
}

#[test]
fn a_full_transactional_queue_behind_a_router_costs_neither_line_anything() {
    for host in [A, B] {
        let mut world = with_line(host, 1000, 100);
        world.set_queue(B, "paid", QueueOptions::new().quota(SIZE as u64 * 3 / 2));
        world.pay(B, "paid", noise(SIZE));
        let (_, each_minute) = cost_of_waiting(&mut world, host, "paid@b", SIZE);
        assert!(each_minute < 200, "{each_minute}");
        assert!(world.outgoing(A, "paid@b").last_error.unwrap().contains("no room"));
        for _ in 0..3 {
            world.receive(B, "paid");
            assert!(time_until(&mut world, B, "paid", 1) < SECOND * 5);
        }
    }
}

#[test]
fn a_target_that_restarts_while_it_is_full_still_gets_the_message_once_it_has_room() {
    let mut world = relayed();
    world.set_queue(B, "paid", QueueOptions::new().quota(300));
    world.pay(B, "paid", "first");
    world.pay(A, "paid@b", "second");
    world.wait(SECOND * 10);
    world.restart(B);
    world.wait(SECOND * 10);
    world.receive(B, "paid");
    assert!(time_until(&mut world, B, "paid", 1) < SECOND * 4);
}

#[test]
fn an_urgent_message_that_fits_is_not_held_up_by_one_that_does_not() {
    let mut world = with_line(A, 1000, 100);
    world.set_computer(R, ComputerOptions::new().quota(5000));
    world.send(A, "plain@r", noise(SIZE));
    world.wait(SECOND * 30);
    world.send(A, "plain@r", Draft::from("urgent").priority(7));
    assert!(time_until(&mut world, R, "plain", 1) < SECOND);
}

#[test]
fn a_message_that_was_deferred_only_for_its_round_does_not_wait_for_anothers_room() {
    let mut world = with_line(A, 1000, 500);
    world.set_computer(R, ComputerOptions::new().quota(5000));
    world.send(A, "plain@r", noise(SIZE));
    world.wait(SECOND / 10);
    world.send(A, "plain@r", Draft::from("urgent").priority(7));
    assert!(time_until(&mut world, R, "plain", 1) < SECOND * 4);
}

#[test]
fn a_queue_does_not_wait_for_room_on_a_route_that_it_has_left() {
    let mut world = World::new(1);
    let first = join(&mut world, "first", true, Location::default());
    join(&mut world, "second", true, Location::default());
    let source = join(&mut world, "a", false, via(&["first", "second"]));
    let target = join(&mut world, "b", false, via(&["first", "second"]));
    world.set_computer(first, ComputerOptions::new().quota(10));
    // The deferral comes only after the route has changed.
    world.stall(source, first, SECOND * 3);
    world.send(source, "plain@b", noise(SIZE));
    world.cut(first, target);
    assert!(time_until(&mut world, target, "plain", 1) < SECOND * 6);
}
