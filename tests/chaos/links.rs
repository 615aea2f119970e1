//! What a link delivers over a slow, flapping or firewalled line, and what that costs in bytes.
//!
//! ```text
//! shop -- gateway: NAT, rate, outages -- relay: delay -- hub
//! ```

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use super::{
    namespaces::{Network, isolated},
    relay::{Delay, RELAY, Relay},
};
use crate::support::Computer;

const LARGE: u64 = 3 << 20;
/// These lines are too slow for the usual patience.
const PATIENCE: Duration = Duration::from_secs(180);

/// A hub and its shop, which are linked, and have a queue `orders` each.
struct Ends<'a> {
    shop: Computer,
    hub: Computer,
    relay: Relay,
    network: &'a Network,
}

impl<'a> Ends<'a> {
    fn start(network: &'a Network, hub_flags: &str, shop_flags: &str) -> Self {
        let hub = Computer::founder("hub").flags(&format!("--advertise {RELAY} {hub_flags}"));
        let relay = Relay::start(hub.quic(), Delay::default());
        hub.start();
        let shop = network.in_shop(hub.invite("shop", "").flags("--via hub").flags(shop_flags));
        shop.start();
        for computer in [&hub, &shop] {
            computer.run("queue create orders");
        }
        Computer::await_cluster(&[&hub, &shop]);
        Self { shop, hub, relay, network }
    }

    fn mobile(network: &'a Network) -> Self {
        let ends = Self::start(network, "", "");
        ends.shape("1mbit", 100, 32_000);
        ends
    }

    fn shape(&self, rate: &str, round_trip_ms: u64, buffer_bytes: u32) {
        self.network.limit(rate, buffer_bytes);
        self.relay.set_round_trip(Duration::from_millis(round_trip_ms));
    }

    /// Begins to count bytes.
    fn meter(&self) -> impl Fn() -> u64 {
        let before = self.network.bytes();
        move || self.network.bytes() - before
    }

    fn transport(&self) -> Option<String> {
        let link = self.shop.json("link list").into_iter().find(|link| link["up"] == true)?;
        link["transport"].as_str().map(String::from)
    }

    /// A message gets across in each direction.
    fn exchange(&self) {
        for (from, to) in [(&self.shop, &self.hub), (&self.hub, &self.shop)] {
            from.send(&format!("orders@{} crates", to.name));
            await_depth(to, "orders", 1);
            assert_eq!(to.receive("orders")["text"], "crates");
        }
    }
}

#[track_caller]
fn within(patience: Duration, what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < patience, "waited {patience:?} for {what}");
        sleep(Duration::from_millis(250));
    }
}

#[track_caller]
fn await_depth(computer: &Computer, queue: &str, count: u64) {
    let what = format!("{count} messages in {queue}@{}", computer.name);
    within(PATIENCE, &what, || computer.depth(queue) == count);
}

/// Sends bytes that do not compress, and returns them.
fn send_noise(from: &Computer, arguments: &str, size: u64) -> Vec<u8> {
    let mut body = vec![0; size as usize];
    fastrand::fill(&mut body);
    from.command(&format!("send {arguments}")).stdin(body.clone()).run();
    body
}

#[track_caller]
fn assert_at_most(what: &str, bytes: u64, bound: u64) {
    println!("{what}: {bytes} bytes, of {bound} allowed");
    assert!(bytes <= bound, "{what} took {bytes} bytes, which is more than {bound}");
}

/// Sends a large message to the hub, and calls `interrupt` as each of these percentages has crossed.
/// A small message for another queue follows it.
fn resumes(network: &Network, kind: &str, percentages: &[u64], interrupt: impl Fn(&Ends)) {
    let ends = Ends::mobile(network);
    let Ends { shop, hub, .. } = &ends;
    hub.run(&format!("queue create scans {kind}"));
    let crossed = ends.meter();
    let body = send_noise(shop, &format!("scans@hub {kind}"), LARGE);
    for percentage in percentages {
        within(PATIENCE, "the message to go on", || crossed() > LARGE * percentage / 100);
        interrupt(&ends);
        assert_eq!(hub.depth("scans"), 0, "the interruption came too late");
    }
    shop.send("orders@hub crates");
    await_depth(hub, "orders", 1);
    let was_overtaken = hub.depth("scans") == 0;
    await_depth(hub, "scans", 1);
    shop.await_drained();
    assert_at_most("the large message", crossed(), LARGE * 5 / 4);
    assert!(was_overtaken, "the other queue waited for the large message");
    assert!(hub.run("receive scans --all --raw").stdout == body);
}

/// The outage lasts until the shop has given the link up.
fn flap(ends: &Ends) {
    ends.network.cut("");
    within(PATIENCE, "the link to be given up", || {
        let members = ends.shop.json("computer list");
        members.iter().any(|member| member["name"] == "hub" && member["reachable"] == false)
    });
    ends.network.mend();
}

#[test]
#[ignore = "is slow, and needs user namespaces, ip, tc and nft; `make chaos` runs it"]
fn a_large_message_goes_on_after_each_outage() {
    isolated(|network| resumes(network, "", &[20, 40, 60], flap));
}

#[test]
#[ignore = "is slow, and needs user namespaces, ip, tc and nft; `make chaos` runs it"]
fn a_large_transactional_message_goes_on_after_each_outage() {
    isolated(|network| resumes(network, "--transactional", &[20, 40, 60], flap));
}

#[test]
#[ignore = "is slow, and needs user namespaces, ip, tc and nft; `make chaos` runs it"]
fn a_large_message_goes_on_after_its_source_is_killed() {
    isolated(|network| resumes(network, "", &[60], |ends| ends.shop.crash_and_restart()));
}

#[test]
#[ignore = "is slow, and needs user namespaces, ip, tc and nft; `make chaos` runs it"]
fn a_large_message_goes_on_after_its_target_is_killed() {
    isolated(|network| resumes(network, "", &[60], |ends| ends.hub.crash_and_restart()));
}

#[test]
#[ignore = "is slow, and needs user namespaces, ip, tc and nft; `make chaos` runs it"]
fn one_copy_of_a_transactional_message_crosses_a_slow_last_hop() {
    const SIZE: u64 = 256 << 10;
    isolated(|network| {
        let ends = Ends::start(network, "", "");
        let Ends { shop, hub, .. } = &ends;
        shop.run("queue create prices --transactional");
        let hq = hub.invite("hq", "").flags("--via hub").started();
        Computer::await_cluster(&[&hq, hub, shop]);
        ends.shape("64kbit", 700, 16_000);

        let crossed = ends.meter();
        send_noise(&hq, "prices@shop --transactional", SIZE);
        await_depth(shop, "prices", 1);
        // Any copies are ahead of this one.
        hq.send("prices@shop next --transactional");
        within(PATIENCE, "the next message", || shop.depth("prices") == 2 || crossed() > 2 * SIZE);
        assert_at_most("the slow last hop", crossed(), SIZE * 5 / 4);
    });
}

#[test]
#[ignore = "is slow, and needs user namespaces, ip, tc and nft; `make chaos` runs it"]
fn a_full_next_hop_is_asked_and_not_sent_the_body() {
    const SIZE: u64 = 256 << 10;
    /// What an idle link may cost, which is 25 MB a month, and a few hundred for the asking.
    const BYTES_A_MINUTE: u64 = 580 + 500;
    isolated(|network| {
        let ends = Ends::mobile(network);
        let Ends { shop, hub, .. } = &ends;
        hub.run(&format!("computer set --quota {}", SIZE * 3 / 2));
        send_noise(hub, "orders", SIZE);

        let crossed = ends.meter();
        let body = send_noise(shop, "orders@hub", SIZE);
        within(PATIENCE, "the hub to say that it is full", || {
            shop.one("outgoing list")["last_error"].as_str().is_some_and(|why| why.contains("full"))
        });
        // The asking backs off, and then its cost is counted.
        sleep(Duration::from_secs(60));
        assert_at_most("the first minute at a full hop", crossed(), SIZE / 10);
        let crossed = ends.meter();
        sleep(Duration::from_secs(120));
        assert_at_most("two more minutes at a full hop", crossed(), 2 * BYTES_A_MINUTE);

        hub.run("receive orders --raw");
        await_depth(hub, "orders", 1);
        assert!(hub.run("receive orders --raw").stdout == body);
    });
}

fn connects(network: &Network, rate: &str, round_trip_ms: u64) {
    let ends = Ends::start(network, "", "");
    ends.shop.stop();
    ends.shape(rate, round_trip_ms, 16_000);
    ends.shop.start();
    ends.exchange();
}

#[test]
#[ignore = "is slow, and needs user namespaces, ip, tc and nft; `make chaos` runs it"]
fn a_shop_connects_and_delivers_at_4800_bits_a_second() {
    isolated(|network| connects(network, "4800bit", 700));
}

#[test]
#[ignore = "is slow, and needs user namespaces, ip, tc and nft; `make chaos` runs it"]
fn a_shop_connects_and_delivers_over_a_round_trip_of_ten_seconds() {
    isolated(|network| connects(network, "64kbit", 10_000));
}

#[test]
#[ignore = "is slow, and needs user namespaces, ip, tc and nft; `make chaos` runs it"]
fn messages_of_200_bytes_cost_at_most_300_in_bulk() {
    const COUNT: u64 = 5000;
    isolated(|network| {
        let ends = Ends::mobile(network);
        let crossed = ends.meter();
        ends.shop.run(&format!("bench orders@hub --only send --size 200 --count {COUNT}"));
        await_depth(&ends.hub, "orders", COUNT);
        ends.shop.await_drained();
        assert_at_most("each small message", crossed().div_ceil(COUNT), 300);
    });
}

/// The shop sends no message, and the hub's must come within the bound that the manual states.
fn is_reached_after_its_mapping_lapses(network: &Network, shop_flags: &str, bound: Duration) {
    network.gateway.run(
        "cd /proc/sys/net/netfilter
         echo 5 > nf_conntrack_udp_timeout; echo 5 > nf_conntrack_udp_timeout_stream
         nft 'add chain ip faults unmapped { type filter hook input priority 0; }
              add rule ip faults unmapped iifname outside counter drop'",
    );
    let Ends { shop, hub, .. } = &Ends::start(network, "", shop_flags);
    // Twice, since the link must be as good afterwards.
    for count in 1..=2 {
        within(PATIENCE, "the mapping to lapse", || {
            !network.gateway.run("cat /proc/net/nf_conntrack").contains("udp")
        });
        let dropped = network.packets_counted("unmapped");
        hub.send("orders@shop crates");
        within(bound, "the hub's message", || shop.depth("orders") == count);
        assert!(network.packets_counted("unmapped") > dropped, "the NAT turned nothing away");
    }
}

#[test]
#[ignore = "is slow, and needs user namespaces, ip, tc and nft; `make chaos` runs it"]
fn a_shop_is_reached_after_its_nat_mapping_lapses() {
    isolated(|network| is_reached_after_its_mapping_lapses(network, "", Duration::from_secs(30)));
}

#[test]
#[ignore = "is slow, and needs user namespaces, ip, tc and nft; `make chaos` runs it"]
fn a_metered_shop_is_reached_after_its_nat_mapping_lapses() {
    isolated(|network| {
        is_reached_after_its_mapping_lapses(network, "--metered", Duration::from_secs(85))
    });
}

#[test]
#[ignore = "is slow, and needs user namespaces, ip, tc and nft; `make chaos` runs it"]
fn a_link_moves_to_websocket_while_udp_is_dropped_and_back_afterwards() {
    isolated(|network| {
        let ends =
            Ends::start(network, "--websocket 10.2.0.1:7803 --advertise ws://10.2.0.1:7803/", "");
        let await_udp = || {
            within(3 * PATIENCE, "a link over UDP", || ends.transport().as_deref() == Some("udp"))
        };
        await_udp();

        network.cut("ip protocol udp");
        ends.exchange();
        assert_eq!(ends.transport().as_deref(), Some("websocket"));

        network.mend();
        await_udp();
        network.cut("ip protocol tcp");
        ends.exchange();
    });
}
