//! When a computer dials whom. These drive the machine alone, to see each attempt.

use std::time::Duration;

use postroad_model::{ComputerId, Timestamp};
use postroad_protocol::{Reason, ReasonCode};

use super::{A, B, HostId, R, SECOND, World, direct, relayed};
use crate::{
    Computer,
    cluster::{Location, Output},
};

/// A host's machine as it would be after a restart at this location.
fn restarted(world: &World, host: HostId, location: Location) -> Computer {
    let view = world.view(host).clone();
    Computer::new(view.directory.get(view.me.id).unwrap().clone(), location, view)
}

fn dials(computer: &mut Computer, now: Timestamp) -> Vec<ComputerId> {
    let dialled = |output| match output {
        Output::Dial { peer, .. } => Some(peer),
        _ => None,
    };
    computer.poll(now).into_iter().filter_map(dialled).collect()
}

/// The pauses between the attempts of `a` to reach its router, each of which fails with this code.
fn pauses(code: ReasonCode) -> Vec<Duration> {
    let world = relayed();
    let (router, mut now) = (world.hosts[R].peer.id, world.now);
    let mut computer = restarted(&world, A, world.hosts[A].location.clone());
    let pause = |_| {
        assert_eq!(dials(&mut computer, now), [router]);
        computer.handle_dial_failed(router, Reason::new(code, "no"), now);
        assert_eq!(dials(&mut computer, now), []);
        let failed_at = std::mem::replace(&mut now, computer.next_deadline().unwrap());
        now.since(failed_at)
    };
    (0..20).map(pause).collect()
}

#[test]
fn a_router_is_dialled_for_ever_soon_at_first_and_then_every_second() {
    let pauses = pauses(ReasonCode::OTHER);
    assert!(pauses[0] <= SECOND / 10, "{pauses:?}");
    assert!(pauses[4..].iter().all(|pause| (SECOND / 2..=SECOND).contains(pause)), "{pauses:?}");
    assert_ne!(pauses[18], pauses[19], "those who lose one router would all dial together");
}

#[test]
fn a_router_of_another_version_is_dialled_more_rarely() {
    let pauses = pauses(ReasonCode::UNSUPPORTED_VERSION);
    assert!(pauses.iter().all(|pause| (SECOND * 2..=SECOND * 5).contains(pause)), "{pauses:?}");
}

#[test]
fn another_neighbour_is_dialled_once_each_time_that_it_is_wanted_and_never_twice_at_once() {
    let world = direct();
    let ([router, b], now) = ([R, B].map(|host| world.hosts[host].peer.id), world.now);
    let mut computer = restarted(&world, A, world.hosts[A].location.clone());
    assert_eq!(dials(&mut computer, now), [router]);
    computer.handle_want(b);
    assert_eq!(dials(&mut computer, now), [b]);
    computer.handle_dial_failed(b, Reason::new(ReasonCode::OTHER, "no"), now);
    assert_eq!(dials(&mut computer, now + SECOND * 60), []);
    for expected in [vec![b], vec![]] {
        computer.handle_want(b);
        assert_eq!(dials(&mut computer, now + SECOND * 60), expected);
    }
}

#[test]
fn a_computer_with_a_new_address_dials_every_neighbour() {
    let world = direct();
    let moved = Location { addresses: vec!["new:7801".into()], ..world.hosts[A].location.clone() };
    let mut neighbours = [R, B].map(|host| world.hosts[host].peer.id);
    neighbours.sort();
    assert_eq!(dials(&mut restarted(&world, A, moved), world.now), neighbours);
}
