//! The same load over a bad network.
//!
//! ```text
//! a -- gateway: NAT, loss, partitions -- relay: delay -- r1 -- b
//! ```

use std::{thread::sleep, time::Duration};

use super::{
    Cluster,
    load::Load,
    namespaces::isolated,
    random,
    relay::{Delay, RELAY, Relay},
    setting,
};
use crate::support::Computer;

const DELAY: Delay = Delay { each_way: Duration::from_millis(200), reorders: true };
const LOSS_PERCENT: u8 = 5;

#[test]
#[ignore = "takes minutes, and needs user namespaces, ip and nft; `make chaos` runs it"]
fn loss_delay_nat_and_partitions_lose_and_repeat_nothing() {
    isolated(|network| {
        network.gateway.run(&format!(
            "nft 'add rule ip faults loss numgen random mod 100 < {LOSS_PERCENT} counter drop'"
        ));
        let router = Computer::founder("r1").flags(&format!("--advertise {RELAY}")).started();
        let _relay = Relay::start(router.quic(), DELAY);
        let a = network.in_shop(router.invite("a", "").flags("--via r1"));
        let b = router.invite("b", "").flags("--via r1");
        Computer::start_all(&[&a, &b]);
        let cluster = Cluster { a, b, routers: vec![router] };
        Computer::await_cluster(&cluster.all());

        let (mut random, partitions) = (random(), setting("CHAOS_PARTITIONS").unwrap_or(6));
        let load = Load::start(&cluster, random.fork());
        for round in 0..partitions {
            load.await_progress();
            sleep(Duration::from_millis(random.u64(..3000)));
            // Both ways, or only one; and shorter or longer than it takes a link to be given up.
            network.cut(["", "iifname inside", "iifname outside"][round as usize % 3]);
            sleep(Duration::from_millis(random.u64(1000..14_000)));
            if random.bool() {
                cluster.all()[random.usize(..3)].crash_and_restart();
            }
            network.mend();
            load.await_progress();
            // The shop's public address changes under a live connection. The old one's mappings go.
            let (old, new) = (2 + round % 2, 3 - round % 2);
            network.gateway.run(&format!(
                "ip address delete 10.2.0.{old}/24 dev outside; ip address add 10.2.0.{new}/24 dev outside"
            ));
        }
        let done = load.finish(&cluster);
        let dropped = network.packets_counted("loss");
        assert!(dropped > 0);
        println!("{partitions} partitions and changes of address, {dropped} packets lost: {done}");
    });
}
