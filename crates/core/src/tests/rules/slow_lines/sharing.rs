//! How queues share a link and its budget.

use super::*;

fn make_queues(world: &mut World, count: usize) -> Vec<String> {
    let queues: Vec<String> = (0..count).map(|it| format!("q{it}")).collect();
    queues.iter().for_each(|queue| world.create(R, queue, QueueOptions::new()));
    queues
}

#[test]
fn an_urgent_message_overtakes_a_large_one_of_any_queue() {
    for queue in ["plain", "q0"] {
        let mut world = with_line(A, 64, 700);
        make_queues(&mut world, 1);
        world.send(A, "plain@r", Draft::new(noise(1 << 20)).priority(0));
        world.wait(SECOND * 20);
        world.send(A, &format!("{queue}@r"), Draft::from("fire").priority(7));
        assert!(time_until(&mut world, R, queue, 1) < SECOND);
    }
}

#[test]
fn queues_of_one_priority_get_equal_bytes_whatever_the_size_of_their_messages() {
    let mut world = with_line(A, 256, 200);
    make_queues(&mut world, 2);
    send_all(&mut world, A, vec![send("q0@r", noise(50_000)); 40], false);
    send_all(&mut world, A, vec![send("q1@r", noise(1000)); 2000], false);
    world.wait(SECOND * 60);
    let (large, small) = (depth(&world, R, "q0") * 50_000, depth(&world, R, "q1") * 1000);
    assert!(large.abs_diff(small) < 150_000 && large + small > 1_600_000, "{large} and {small}");
}

#[test]
fn many_queues_keep_to_one_budget_and_a_small_message_does_not_wait_for_it() {
    let mut world = with_line(A, 8000, 50);
    let (queues, body) = (make_queues(&mut world, 60), ::bytes::Bytes::from(noise(1 << 20)));
    world.cut(A, R);
    queues
        .iter()
        .for_each(|queue| drop(world.send(A, &format!("{queue}@r"), Draft::new(body.clone()))));
    world.mend_all();
    world.wait(SECOND * 5);
    world.send(A, "plain@r", "small");
    assert!(time_until(&mut world, R, "plain", 1) < SECOND * 2);
    queues.iter().for_each(|queue| _ = time_until(&mut world, R, queue, 1));
    assert!((16 << 20..18 << 20).contains(&world.seen.most_held), "{}", world.seen.most_held);
}

#[test]
fn more_queues_than_a_stream_has_open_offers_all_get_their_turn() {
    let mut world = with_line(A, 64, 200);
    let queues = make_queues(&mut world, postroad_protocol::OPEN_OFFERS as usize + 20);
    let sends = queues.iter().map(|queue| send(&format!("{queue}@r"), noise(10_000)));
    send_all(&mut world, A, sends.collect(), false);
    queues.iter().for_each(|queue| _ = time_until(&mut world, R, queue, 1));
}

#[test]
fn a_backlog_stays_in_its_queue_where_it_can_expire() {
    let mut world = with_line(A, 64, 200);
    let draft = Draft::new(noise(1000)).time_to_reach_queue(SECOND * 10);
    send_all(&mut world, A, vec![send("plain@r", draft); 1000], false);
    world.wait(SECOND * 200);
    assert!((60..150).contains(&depth(&world, R, "plain")), "{}", depth(&world, R, "plain"));
}

#[test]
fn slow_syncs_at_both_ends_leave_the_line_full() {
    let mut world = with_line(A, 2000, 50);
    [A, R].into_iter().for_each(|host| world.hosts[host].sync_delay = SECOND * 2);
    let work = Work { sends: vec![send("plain@r", noise(1000)); 9000], ..world.work(A) };
    world.propose(A, crate::ledger::Proposal::Work(work));
    // The line alone needs 39 s.
    let took = time_until(&mut world, R, "plain", 9000);
    assert!(took < SECOND * 55, "{took:?}");
}
