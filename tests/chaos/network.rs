//! The same load over a bad network, built from namespaces that end with the test.
//!
//! ```text
//! a (10.1.0.2) -- gateway: NAT, loss, partitions -- (10.2.0.1) relay: delay -- r1 -- b
//! ```

use std::{
    collections::{HashMap, hash_map::Entry},
    env,
    net::SocketAddr,
    sync::Arc,
    thread::sleep,
    time::Duration,
};

use tokio::{net::UdpSocket, runtime::Runtime};

use super::{Cluster, load::Load, random, setting};
use crate::support::{Command, Computer, Running, supervised};

const NAME: &str = "chaos::network::loss_delay_nat_and_partitions_lose_and_repeat_nothing";
const INSIDE: &str = "CHAOS_INSIDE_NAMESPACE";
const RELAY: &str = "10.2.0.1:7801";
/// In each direction. Not every kernel has netem, so the relay does it.
const DELAY: Duration = Duration::from_millis(200);
const LOSS_PERCENT: u8 = 5;

/// A network namespace, which lasts as long as its process.
struct Namespace {
    pid: String,
    _holder: Running,
}

impl Namespace {
    fn new() -> Self {
        let unshare = Command::from(supervised("unshare"));
        let mut holder = unshare.args(["--net", "sh", "-c", "echo $$; exec cat"]).spawn();
        Self { pid: holder.line(), _holder: holder }
    }

    fn run(&self, script: &str) -> String {
        let enter = Command::from(supervised("nsenter")).args(["--net", "--target", &self.pid]);
        enter.args(["sh", "-ec", script]).run().text()
    }
}

#[test]
#[ignore = "takes minutes, and needs user namespaces, ip and nft; `make chaos` runs it"]
fn loss_delay_nat_and_partitions_lose_and_repeat_nothing() {
    if env::var_os(INSIDE).is_none() {
        let mut inside = supervised("unshare");
        inside.args(["--map-root-user", "--net"]).arg(env::current_exe().unwrap());
        inside.args([NAME, "--exact", "--ignored", "--nocapture"]).env(INSIDE, "1");
        return assert!(inside.status().unwrap().success());
    }
    let (shop, gateway) = (Namespace::new(), Namespace::new());
    lay_cables(&shop, &gateway);

    let router = Computer::founder("r1").flags(&format!("--advertise {RELAY}")).started();
    let runtime = Runtime::new().unwrap();
    runtime.spawn(relay(router.quic()));
    let a = router.invite("a", "").flags("--via r1 --listen 10.1.0.2:7801");
    let a = a.under(&format!("nsenter --net --target {}", shop.pid));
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
        let which = ["", "iifname inside", "iifname outside"][round as usize % 3];
        gateway.run(&format!("nft add rule ip faults partition {which} drop"));
        sleep(Duration::from_millis(random.u64(1000..14_000)));
        if random.bool() {
            cluster.all()[random.usize(..3)].crash_and_restart();
        }
        gateway.run("nft flush chain ip faults partition");
        load.await_progress();
        // The shop's public address changes under a live connection. The old one's mappings go.
        let (old, new) = (2 + round % 2, 3 - round % 2);
        gateway.run(&format!(
            "ip address delete 10.2.0.{old}/24 dev outside; ip address add 10.2.0.{new}/24 dev outside"
        ));
    }
    let done = load.finish(&cluster);
    let rules = gateway.run("nft list chain ip faults loss");
    let dropped = rules.split("packets ").nth(1).and_then(|rest| rest.split(' ').next());
    let dropped: u64 = dropped.unwrap().parse().unwrap();
    assert!(dropped > 0);
    println!("{partitions} partitions and changes of address, {dropped} packets lost: {done}");
}

fn lay_cables(shop: &Namespace, gateway: &Namespace) {
    let (shop_pid, gateway_pid) = (&shop.pid, &gateway.pid);
    let here = format!(
        "ip link set lo up
         ip link add name uplink type veth peer name outside netns {gateway_pid}
         ip address add 10.2.0.1/24 dev uplink; ip link set uplink up"
    );
    Command::from(supervised("sh")).args(["-ec", &here]).run();
    gateway.run(&format!(
        "ip link add name inside type veth peer name uplink netns {shop_pid}
         ip address add 10.1.0.1/24 dev inside; ip link set inside up
         ip address add 10.2.0.2/24 dev outside; ip link set outside up
         echo 1 > /proc/sys/net/ipv4/ip_forward
         nft 'add table ip faults
              add chain ip faults public {{ type nat hook postrouting priority 100; }}
              add rule ip faults public oifname outside masquerade random
              add chain ip faults partition {{ type filter hook forward priority 0; }}
              add chain ip faults loss {{ type filter hook forward priority 1; }}
              add rule ip faults loss numgen random mod 100 < {LOSS_PERCENT} counter drop'"
    ));
    shop.run(
        "ip link set lo up; ip address add 10.1.0.2/24 dev uplink; ip link set uplink up
         ip route add default via 10.1.0.1",
    );
}

/// Passes datagrams to the router and back, late.
async fn relay(router: SocketAddr) {
    let front = Arc::new(UdpSocket::bind(RELAY).await.unwrap());
    let (mut backs, mut buffer) = (HashMap::new(), vec![0; 1 << 16]);
    loop {
        let (length, caller) = front.recv_from(&mut buffer).await.unwrap();
        if let Entry::Vacant(place) = backs.entry(caller) {
            let back = Arc::new(UdpSocket::bind("127.0.0.1:0").await.unwrap());
            place.insert(back.clone());
            let (front, mut buffer) = (front.clone(), buffer.clone());
            tokio::spawn(async move {
                while let Ok(length) = back.recv(&mut buffer).await {
                    send_late(&front, &buffer[..length], caller);
                }
            });
        }
        send_late(&backs[&caller], &buffer[..length], router);
    }
}

fn send_late(socket: &Arc<UdpSocket>, datagram: &[u8], to: SocketAddr) {
    let (socket, datagram) = (socket.clone(), datagram.to_vec());
    tokio::spawn(async move {
        tokio::time::sleep(DELAY).await;
        socket.send_to(&datagram, to).await.ok();
    });
}
