//! When a computer dials whom. These drive the machine alone, to see each attempt.

use std::time::Duration;

use postroad_model::{ComputerId, Timestamp};
use postroad_protocol::{Effort, Reason, ReasonCode};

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

/// The attempts of `a` at a router that is silent for a day, each with its time since the first.
fn day_of_silence(is_metered: bool) -> Vec<(Duration, Effort)> {
    let world = relayed();
    let (router, mut now) = (world.hosts[R].peer.id, world.now);
    let mut computer = restarted(&world, A, world.hosts[A].location.clone());
    computer.set_metered(is_metered);
    let mut attempts = Vec::new();
    while now.since(world.now) < SECOND * 86_400 {
        for output in computer.poll(now) {
            if let Output::Dial { effort, .. } = output {
                attempts.push((now.since(world.now), effort));
                now = now + effort.patience;
                computer.handle_dial_failed(router, Reason::new(ReasonCode::OTHER, "no"), now);
                computer.poll(now);
            }
        }
        now = now.max(computer.next_deadline().unwrap());
    }
    attempts
}

/// When each knock is sent.
fn knocks(attempts: &[(Duration, Effort)]) -> Vec<Duration> {
    let mut knocks = Vec::new();
    for (began, effort) in attempts {
        let (mut after, mut gap) = (Duration::ZERO, effort.first_gap);
        while after < effort.patience {
            knocks.push(*began + after);
            (after, gap) = (after + gap, (gap * 2).min(effort.longest_gap));
        }
    }
    knocks
}

#[test]
fn a_silent_router_costs_little_and_its_return_is_soon_noticed() {
    // A fifth of 3 MB and of 0.3 MB is left for WebSocket.
    for (is_metered, budget, longest_gap) in [(false, 2_400_000, 6), (true, 240_000, 31)] {
        let attempts = day_of_silence(is_metered);
        let knocks = knocks(&attempts);
        let count = |is: fn(&Effort) -> bool| attempts.iter().filter(|(_, it)| is(it)).count();
        let (lookups, handshakes) = (count(|it| it.looks_up), count(|it| it.insists));
        let bytes = knocks.len() * 40 + lookups * 400 + handshakes * 4 * 1228;
        assert!(bytes < budget, "{bytes}");
        assert!(
            attempts[0].1 == Effort::FULL && handshakes >= 8 && lookups >= 48,
            "{handshakes}, {lookups}"
        );
        for pair in knocks.windows(2) {
            let most = if pair[0] < SECOND * 30 { 2 } else { longest_gap };
            assert!(pair[1] - pair[0] <= SECOND * most, "{pair:?}");
        }
    }
}
