//! UDP or WebSocket. These drive a shop's machine alone, against a network that is a few settings.

use std::{collections::BTreeMap, time::Duration};

use postroad_model::{Timestamp, Transport};
use postroad_protocol::{Effort, Reason, ReasonCode};

use super::{A, HostId, R, SECOND, World, relayed};
use crate::{
    Computer,
    cluster::{Connection, Ending, Greeting, LinkId, Output, PeerHello, Unreached},
};

const BOTH: [&str; 2] = ["r:7801", "wss://r/links"];
const DAY: Duration = Duration::from_secs(86_400);
const ROUND_TRIP: Duration = Duration::from_millis(50);

fn world(addresses: &[&str]) -> World {
    let mut world = relayed();
    world.hosts[R].location.addresses = addresses.iter().map(|it| (*it).to_owned()).collect();
    world.kill(R);
    world.start(R);
    world.wait(SECOND * 10);
    world
}

fn machine(world: &World, host: HostId) -> Computer {
    let view = world.view(host).clone();
    let record = view.directory.get(view.me.id).unwrap().clone();
    Computer::new(record, world.hosts[host].location.clone(), view)
}

fn hello_of(world: &World, peer: HostId, to: HostId) -> PeerHello {
    let [theirs, ours] = [peer, to].map(|host| world.view(host));
    let said = Greeting::new(theirs.me.id, 1, ours.me.id).open(&theirs.directory);
    let mut greeting = Greeting::new(ours.me.id, 2, theirs.me.id);
    said.into_iter().find_map(|it| greeting.receive(it, &ours.directory).unwrap()).unwrap().0
}

fn connection(world: &World, peer: HostId, link: u64, transport: Transport) -> Connection {
    let (link, dialled, peer) = (LinkId(link), peer == R, world.hosts[peer].peer.clone());
    Connection { link, peer, dialled, transport, address: String::new(), round_trip: ROUND_TRIP }
}

#[derive(Clone, Copy, PartialEq)]
enum Path {
    Open,
    Silent,
    /// Something answers with an error, at this cost.
    Refuses(u64),
    /// A link comes up, and is found dead 8 s later.
    Fades,
}

enum Event {
    Hello(Connection),
    Dies(Connection),
    UdpFailed,
    WebsocketFailed(u64),
}

struct Shop {
    world: World,
    computer: Computer,
    now: Timestamp,
    udp: Path,
    websocket: Path,
    events: BTreeMap<(Timestamp, u64), Event>,
    made: u64,
    open: BTreeMap<LinkId, Connection>,
    /// Each link that has come up.
    links: Vec<Transport>,
    udp_dials: Vec<Effort>,
    websocket_bytes: u64,
    outages: Vec<String>,
}

impl Shop {
    fn new(addresses: &[&str], udp: Path, websocket: Path) -> Self {
        let world = world(addresses);
        let (computer, now) = (machine(&world, A), world.now);
        let (events, made, open, links, udp_dials, websocket_bytes, outages) = Default::default();
        Self {
            world,
            computer,
            now,
            udp,
            websocket,
            events,
            made,
            open,
            links,
            udp_dials,
            websocket_bytes,
            outages,
        }
    }

    fn transport(&self) -> Option<Transport> {
        let link = self.computer.topology().link(self.world.hosts[R].peer.id)?;
        self.open.get(&link).map(|connection| connection.transport)
    }

    fn plan(&mut self, after: Duration, event: Event) {
        self.made += 1;
        self.events.insert((self.now + after, self.made), event);
    }

    fn connect(&mut self, transport: Transport, path: Path) {
        let connection = connection(&self.world, R, self.made, transport);
        self.plan(ROUND_TRIP * 4, Event::Hello(connection.clone()));
        if path == Path::Fades {
            self.plan(SECOND * 8, Event::Dies(connection));
        }
    }

    fn cut(&mut self) {
        for connection in self.open.clone().into_values() {
            self.plan(Duration::ZERO, Event::Dies(connection));
        }
    }

    fn carry_out(&mut self, output: Output) {
        match output {
            Output::Dial { addresses, effort, .. } => {
                assert_eq!(addresses, BOTH[..1]);
                self.udp_dials.push(effort);
                match self.udp {
                    Path::Silent => self.plan(effort.patience, Event::UdpFailed),
                    path => self.connect(Transport::Udp, path),
                }
            }
            Output::DialWebsocket {
                addresses, effort: Effort { patience, looks_up, .. }, ..
            } => {
                assert_eq!(addresses, BOTH[1..]);
                let (takes, cost) = match self.websocket {
                    Path::Silent => (patience, 60 * (1 + patience.as_secs().min(8))),
                    Path::Refuses(cost) => (ROUND_TRIP, cost),
                    path => return self.connect(Transport::Websocket, path),
                };
                self.websocket_bytes += cost + 400 * u64::from(looks_up);
                self.plan(takes, Event::WebsocketFailed(cost));
            }
            Output::Admit(link) => self.links.push(self.open[&link].transport),
            Output::Close { link, .. } => drop(self.open.remove(&link)),
            Output::Outage(line) => self.outages.push(line),
            _ => {}
        }
    }

    fn wait(&mut self, time: Duration) {
        let (end, hub) = (self.now + time, self.world.hosts[R].peer.id);
        let because = |words| Reason::new(ReasonCode::OTHER, words);
        loop {
            self.computer.poll(self.now).into_iter().for_each(|output| self.carry_out(output));
            let event_at = self.events.keys().next().map(|(at, _)| *at);
            let next = event_at.into_iter().chain(self.computer.next_deadline()).min();
            self.now = next.unwrap_or(end).clamp(self.now, end);
            let Some(event) = self.events.first_entry().filter(|it| it.key().0 <= self.now) else {
                if self.now == end {
                    return;
                }
                continue;
            };
            let (computer, now) = (&mut self.computer, self.now);
            match event.remove() {
                Event::Hello(connection) => {
                    self.open.insert(connection.link, connection.clone());
                    computer.handle_hello(connection, hello_of(&self.world, R, A), now);
                }
                Event::Dies(connection) => {
                    self.open.remove(&connection.link);
                    let ending = Ending { reason: because("it died"), by_peer: false };
                    computer.handle_closed(&connection, ending, now);
                }
                Event::UdpFailed => computer.handle_dial_failed(hub, because("no UDP"), now),
                Event::WebsocketFailed(cost) => {
                    let how = match self.websocket {
                        Path::Refuses(_) => Unreached::Refused(because("no TCP"), cost),
                        _ => Unreached::Silent(because("no TCP"), cost),
                    };
                    computer.handle_websocket_failed(hub, how, now);
                }
            }
        }
    }
}

#[test]
fn udp_is_first_and_the_websocket_follows_within_a_second() {
    for (udp, expected) in [(Path::Open, Transport::Udp), (Path::Silent, Transport::Websocket)] {
        let mut shop = Shop::new(&BOTH, udp, Path::Open);
        shop.wait(SECOND);
        assert_eq!(shop.transport(), Some(expected));
        shop.wait(DAY);
        assert_eq!((shop.links, shop.outages), (vec![expected], vec![]));
    }
}

#[test]
fn a_peer_with_no_udp_address_is_never_dialled_over_udp() {
    let mut shop = Shop::new(&BOTH[1..], Path::Open, Path::Refuses(120));
    shop.wait(SECOND * 60);
    assert_eq!(shop.outages, ["cannot reach r: no TCP"]);
    shop.websocket = Path::Open;
    shop.wait(DAY);
    assert_eq!((shop.links, shop.udp_dials), (vec![Transport::Websocket], vec![]));
}

#[test]
fn an_outage_is_logged_once_with_what_failed_on_each_way() {
    let mut shop = Shop::new(&BOTH, Path::Silent, Path::Refuses(120));
    shop.wait(SECOND * 600);
    assert_eq!(shop.outages, ["cannot reach r: no UDP; no TCP"]);
}

#[test]
fn udp_is_tried_cheaply_and_taken_within_a_minute_of_its_return() {
    let mut shop = Shop::new(&BOTH, Path::Silent, Path::Open);
    shop.wait(DAY);
    let cost = |it: &Effort| 40 + 400 * u64::from(it.looks_up) + 4000 * u64::from(it.insists);
    assert!(shop.udp_dials[1..].iter().all(|it| it.first_gap > it.patience), "one knock each");
    assert!(shop.udp_dials.iter().map(cost).sum::<u64>() < 160_000);
    shop.udp = Path::Open;
    shop.wait(SECOND * 35);
    assert_eq!((shop.links, shop.outages), (vec![Transport::Websocket, Transport::Udp], vec![]));
}

#[test]
fn udp_that_only_seems_to_work_is_tried_ever_more_rarely() {
    let mut shop = Shop::new(&BOTH, Path::Fades, Path::Open);
    shop.wait(SECOND * 20);
    assert_eq!(shop.transport(), Some(Transport::Websocket));
    shop.wait(DAY);
    let over_udp = shop.links.iter().filter(|it| **it == Transport::Udp).count();
    assert!(over_udp < 32, "{over_udp}");
    shop.udp = Path::Open;
    shop.wait(SECOND * 3610);
    assert_eq!(shop.transport(), Some(Transport::Udp));
}

#[test]
fn distrusted_udp_is_still_dialled_when_the_websocket_fails() {
    let mut shop = Shop::new(&BOTH, Path::Fades, Path::Open);
    shop.wait(SECOND * 100);
    (shop.udp, shop.websocket) = (Path::Open, Path::Silent);
    shop.cut();
    shop.wait(SECOND * 5);
    assert_eq!(shop.transport(), Some(Transport::Udp));
}

#[test]
fn dialling_a_websocket_that_is_gone_keeps_to_its_budget() {
    for (addresses, udp, metered, websocket, most) in [
        (&BOTH[..], Path::Open, false, Path::Silent, 600_000),
        (&BOTH[..], Path::Open, true, Path::Silent, 60_000),
        (&BOTH[..], Path::Silent, false, Path::Silent, 1_200_000),
        (&BOTH[..], Path::Silent, true, Path::Silent, 130_000),
        (&BOTH[..], Path::Silent, false, Path::Refuses(6000), 1_300_000),
        (&BOTH[1..], Path::Silent, false, Path::Silent, 3_000_000),
        (&BOTH[1..], Path::Silent, true, Path::Refuses(6000), 320_000),
    ] {
        let mut shop = Shop::new(addresses, udp, Path::Open);
        shop.computer.set_metered(metered);
        shop.wait(SECOND * 600);
        (shop.udp, shop.websocket) = (Path::Silent, websocket);
        shop.cut();
        shop.wait(DAY);
        assert!(shop.websocket_bytes <= most, "{} of {most}", shop.websocket_bytes);
    }
}

#[test]
fn a_silent_hub_is_found_over_websocket_soon_after_its_return() {
    let mut shop = Shop::new(&BOTH, Path::Silent, Path::Open);
    shop.wait(SECOND);
    shop.websocket = Path::Silent;
    shop.cut();
    shop.wait(SECOND * 3600);
    // Within an attempt, TCP itself asks again.
    let mut idle = Duration::ZERO;
    for _ in 0..1200 {
        shop.wait(SECOND / 2);
        let is_dialling = shop.events.values().any(|it| matches!(it, Event::WebsocketFailed(_)));
        idle = if is_dialling { Duration::ZERO } else { idle + SECOND / 2 };
        assert!(idle <= SECOND * 8);
    }
}

/// The links that a machine closes when a second connection from one run says hello.
fn closed(host: HostId, order: [Transport; 2], first_answers: bool) -> Vec<Transport> {
    let (world, peer) = (world(&BOTH), if host == R { A } else { R });
    let (mut computer, now) = (machine(&world, host), world.now);
    for (link, transport) in (0..).zip(order) {
        let hello = hello_of(&world, peer, host);
        computer.handle_hello(connection(&world, peer, link, transport), hello, now);
    }
    if first_answers {
        computer.handle_pong(LinkId(0), now);
    }
    let closed = |output| match output {
        Output::Close { link, reason } => {
            assert_eq!(reason.code, ReasonCode::SUPERSEDED);
            Some(order[link.0 as usize])
        }
        _ => None,
    };
    computer.poll(now + SECOND * 2).into_iter().filter_map(closed).collect()
}

#[test]
fn both_ends_keep_udp_whichever_came_first_unless_it_is_dead() {
    let (udp, websocket) = (Transport::Udp, Transport::Websocket);
    for host in [A, R] {
        assert_eq!(closed(host, [udp, websocket], true), [websocket]);
        assert_eq!(closed(host, [websocket, udp], true), [websocket]);
        assert_eq!(closed(host, [udp, websocket], false), [udp]);
    }
}

#[test]
fn the_websocket_may_close_before_the_hello_over_udp_without_an_outage() {
    for udp in [Path::Open, Path::Silent] {
        let mut shop = Shop::new(&BOTH, Path::Silent, Path::Open);
        shop.wait(SECOND * 60);
        let tries = shop.udp_dials.len();
        shop.udp = udp;
        while shop.udp_dials.len() == tries {
            shop.wait(ROUND_TRIP);
        }
        let (_, link) = shop.open.pop_first().unwrap();
        let ending = Ending { reason: Reason::new(ReasonCode::SUPERSEDED, ""), by_peer: true };
        shop.computer.handle_closed(&link, ending, shop.now);
        shop.wait(SECOND * 5);
        assert!(shop.transport().is_some());
        assert_eq!(shop.outages.is_empty(), udp == Path::Open, "{:?}", shop.outages);
    }
}
