//! A transactional message that a router holds crosses the slow hop after it once.

use super::*;

const SIZE: usize = 600_000;

fn copies_at(world: &World, router: HostId) -> usize {
    let stored = world.hosts[router].disk.ever_stored.iter();
    stored
        .filter(|(key, it)| {
            matches!(key.queue, QueueId::Outgoing(_)) && it.entry.size as usize > SIZE
        })
        .count()
}

#[test]
fn a_source_sends_no_second_copy_however_long_the_last_hop_takes() {
    for (restarts, traced) in [(false, false), (true, false), (true, true)] {
        let mut world = with_line(B, 16, 700);
        world.set_computer(A, postroad_model::ComputerOptions::new().report_queue(name("plain@a")));
        let before = world.bytes_between(R, B);
        world.pay(A, "paid@b", Draft::new(noise(SIZE)).trace(traced));
        world.pay(A, "paid@b", "next");
        world.wait(SECOND * 100);
        if restarts {
            world.restart(A);
        }
        time_until(&mut world, B, "paid", 2);
        world.wait(SECOND * 60);
        let crossed = world.bytes_between(R, B) - before;
        assert!(crossed < SIZE as u64 * 12 / 10, "{crossed}");
        assert_eq!((copies_at(&world, R), world.total(R)), (1, (0, 0)));
    }
}

#[test]
fn a_new_route_sends_no_second_copy_to_a_router_that_is_on_both() {
    let mut world = World::new(1);
    let last = join(&mut world, "last", true, site("shops", &[]));
    let first = join(&mut world, "first", true, site("one", &[("last", 1)]));
    join(&mut world, "second", true, site("two", &[("last", 1)]));
    let source = join(&mut world, "a", false, via(&["first", "second"]));
    let target = join(&mut world, "b", false, via(&["last"]));
    world.shape(last, target, Shape::kbit(64, 700));
    world.wait(SECOND * 60);
    world.pay(source, "paid@b", noise(SIZE));
    world.wait(SECOND * 10);
    world.kill(first);
    time_until(&mut world, target, "paid", 1);
    world.wait(SECOND * 120);
    assert_eq!((copies_at(&world, last), world.total(source)), (1, (0, 0)));
}

#[test]
fn a_poll_follows_the_hop_that_a_plugin_chose_for_its_message() {
    let mut world = World::new(1);
    join(&mut world, "usual", true, Location::default());
    let chosen = join(&mut world, "chosen", true, Location::default());
    let source = join(&mut world, "a", false, via(&["usual", "chosen"]));
    let target = join(&mut world, "b", false, via(&["usual", "chosen"]));
    world.shape(chosen, target, Shape::kbit(64, 700));
    route_by(&mut world, source, |_| Routing::Via("chosen".into()));
    world.wait(SECOND * 60);
    world.pay(source, "paid@b", noise(SIZE));
    assert!(time_until(&mut world, target, "paid", 1) > SECOND * 60);
    assert_eq!(copies_at(&world, chosen), 1);
}
