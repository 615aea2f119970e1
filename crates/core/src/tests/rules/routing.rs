use postroad_model::{Draft, Journal, OutgoingState, limits};

use super::{
    A, B, Class, ErrorKind, HostId, Location, R, Routing, SECOND, World, assert_empty, classes,
    direct, join, labelled, on_admit, only, refusal, rejected, relayed, route_by, site, text, via,
};

/// The routers that a message from `source` passes on its way.
fn route_taken(world: &mut World, source: HostId, target: HostId) -> Vec<String> {
    let to = format!("plain@{}", world.hosts[target].peer.name);
    world.send(source, &to, "x");
    world.wait(SECOND * 5);
    world.receive(target, "plain");
    let (_, arrived) = world.hosts[target].disk.ever_stored.last().unwrap();
    let directory = &world.view(target).directory;
    arrived.trip.path.iter().map(|router| directory.get(*router).unwrap().name.clone()).collect()
}

/// Routers in a row, each in a site of its own.
fn chain(length: usize) -> World {
    let mut world = World::new(1);
    join(&mut world, "r0", true, site("0", &[]));
    for number in 1..length {
        let location = site(&number.to_string(), &[(&format!("r{}", number - 1), 1)]);
        join(&mut world, &format!("r{number}"), true, location);
    }
    world
}

#[test]
fn computers_of_one_site_connect_on_demand_and_fall_back_on_a_router() {
    let mut world = direct();
    assert_eq!(world.link_between(A, B), None);
    assert!(route_taken(&mut world, A, B).is_empty());
    world.cut(A, B);
    assert_eq!(route_taken(&mut world, A, B), ["r"]);
}

#[test]
fn the_cheapest_path_that_is_up_is_taken() {
    let mut world = World::new(1);
    let a = join(&mut world, "a", true, site("a", &[]));
    let b = join(&mut world, "b", true, site("b", &[("a", 3)]));
    let c = join(&mut world, "c", true, site("c", &[("b", 3)]));
    let d = join(&mut world, "d", true, site("d", &[("b", 1), ("c", 1)]));
    assert_eq!(route_taken(&mut world, a, c), ["b", "d"]);
    world.cut(d, c);
    world.wait(SECOND);
    assert_eq!(route_taken(&mut world, a, c), ["b"]);
    world.cut(b, c);
    world.wait(SECOND);
    world.send(a, "plain@c", "waits as near as it can get");
    assert_eq!(world.outgoing(d, "plain@c").unsent, 1);
}

#[test]
fn a_backlog_for_an_offline_shop_stays_put_and_follows_it_to_its_other_router() {
    let mut world = relayed();
    let second = join(&mut world, "second", true, Location::default());
    let shop = join(&mut world, "shop", false, via(&["r", "second"]));
    world.kill(shop);
    world.wait(SECOND);
    world.send(A, "plain@shop", "x");
    world.pay(A, "paid@shop", "x");
    let transfers = world.seen.transfers;
    world.wait(SECOND * 600);
    assert_eq!(world.seen.transfers, transfers);
    world.cut(shop, R);
    world.start(shop);
    world.wait(SECOND * 5);
    assert!(world.link_between(shop, second).is_some());
    assert_eq!(["plain", "paid"].map(|queue| only(&mut world, shop, queue).hops()), [3, 3]);
}

#[test]
fn a_message_may_pass_fifteen_routers_and_no_more() {
    let mut world = chain(limits::HOPS + 3);
    world.send(0, "plain@r16", "x");
    only(&mut world, 16, "plain");
    world.send(0, "plain@r17", "x");
    assert_eq!(classes(&mut world, 0, "system:deadletter"), [Class::NACK_HOP_COUNT_EXCEEDED]);
}

#[test]
fn a_plugin_that_sends_a_message_in_circles_is_stopped_and_the_source_hears_of_it() {
    // The source is one of the routers in the circle, and may be the one to stop it.
    for (source, circle) in
        [(0, [("r1", 0), ("r2", 1), ("r0", 2)]), (1, [("r1", 0), ("r0", 1), ("r0", 2)])]
    {
        let mut world = World::new(1);
        for name in ["r0", "r1", "r2"] {
            join(&mut world, name, true, Location::default());
        }
        join(&mut world, "b", false, Location::default());
        for (next, host) in circle {
            route_by(&mut world, host, move |_| Routing::Via(next.into()));
        }
        world.pay(source, "paid@b", Draft::from("x").journal(Journal::Both));
        world.wait(SECOND * 10);
        assert_eq!(
            classes(&mut world, source, "system:deadxact"),
            [Class::NACK_HOP_COUNT_EXCEEDED]
        );
        assert_eq!(world.total(source).0, 1);
    }
}

#[test]
fn a_plugin_on_a_router_refuses_some_messages_and_the_others_arrive() {
    let mut world = relayed();
    route_by(&mut world, R, |label| match label {
        "2" | "3" => rejected("not this one"),
        _ => Routing::Default,
    });
    let sends =
        ["1", "2", "3", "4"].map(|label| crate::tests::rig::send("paid@b", labelled(label)));
    world.transact(A, sends.into()).unwrap();
    world.wait(SECOND * 10);
    assert_eq!(world.texts(B, "paid"), ["1", "4"]);
    assert_eq!(classes(&mut world, A, "system:deadxact"), [Class::NACK_PLUGIN_REFUSED; 2]);
    let dead = world.receive(A, "system:deadxact");
    assert_eq!((dead.reason(), dead.in_doubt()), (Some("not this one"), false));
}

#[test]
fn a_hop_that_no_longer_leads_there_only_delays_a_message() {
    let mut world = relayed();
    route_by(&mut world, A, |_| Routing::Via("gone".into()));
    world.pay(A, "paid@b", "x");
    world.wait(SECOND * 10);
    assert_empty(&mut world, B, "paid");
    assert_empty(&mut world, A, "system:deadxact");
    route_by(&mut world, A, |_| Routing::Default);
    world.wait(SECOND);
    only(&mut world, B, "paid");
}

#[test]
fn a_transactional_message_that_a_later_router_stops_is_in_doubt() {
    let mut world = chain(4);
    route_by(&mut world, 2, |_| rejected("no"));
    world.pay(0, "paid@r3", "x");
    assert!(only(&mut world, 0, "system:deadxact").in_doubt());
}

#[test]
fn a_delay_holds_a_transactional_lane_but_not_other_messages() {
    let mut world = relayed();
    let delay =
        |label: &str| if label == "slow" { Routing::Delay(SECOND * 60) } else { Routing::Default };
    route_by(&mut world, A, delay);
    for label in ["slow", "quick"] {
        world.send(A, "plain@b", labelled(label));
        world.pay(A, "paid@b", labelled(label));
    }
    route_by(&mut world, A, |_| Routing::Default);
    world.wait(SECOND * 59);
    assert_eq!(text(&only(&mut world, B, "plain")), "quick");
    assert_empty(&mut world, B, "paid");
    world.wait(SECOND);
    assert_eq!(world.texts(B, "plain"), ["quick", "slow"]);
    assert_eq!(world.texts(B, "paid"), ["slow", "quick"]);
}

#[test]
fn a_plugin_may_redirect_or_reject_a_send_but_not_reach_a_journal() {
    let mut world = relayed();
    on_admit(&mut world, A, |call| match call.label() {
        "" => call.reject("it has no label"),
        queue => call.redirect(queue),
    });
    world.send(A, "missing", labelled("plain@b"));
    only(&mut world, B, "plain");
    for label in ["", "system:journal"] {
        assert_eq!(refusal(world.try_send(A, "plain", labelled(label))), ErrorKind::PluginRefused);
    }
}

#[test]
fn messages_for_an_unknown_computer_wait_until_it_joins() {
    let mut world = relayed();
    assert_eq!(world.send(A, "plain@late", "x").warnings[0].code, "unknown_computer");
    let waiting = world.outgoing(A, "plain@late");
    assert_eq!(waiting.state, OutgoingState::Waiting);
    assert!(waiting.last_error.unwrap().contains("late is unknown"));
    world.cut(A, R);
    let late = join(&mut world, "late", false, via(&["r"]));
    world.mend(A, R);
    world.wait(SECOND * 5);
    only(&mut world, late, "plain");
}
