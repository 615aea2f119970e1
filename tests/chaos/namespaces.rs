//! A shop behind a gateway, built from network namespaces that end with the test.
//!
//! ```text
//! shop (10.1.0.2) -- inside [gateway: NAT, rate, faults] outside -- (10.2.0.1) the test
//! ```

use std::{any::type_name, env, fs};

use crate::support::{Command, Computer, Running, scratch, supervised};

/// Names a file that the test makes when it has passed in its namespace.
const INSIDE: &str = "CHAOS_INSIDE_NAMESPACE";
const ETHERNET_HEADER_BYTES: u64 = 14;

/// Runs the calling test again in a namespace of its own, and there runs `test`, which must be a
/// closure written in it.
pub(super) fn isolated<F: FnOnce(&Network)>(test: F) {
    if let Some(passed) = env::var_os(INSIDE) {
        test(&Network::lay());
        return fs::write(passed, "").unwrap();
    }
    let name = type_name::<F>().split_once("::").unwrap().1.trim_end_matches("::{{closure}}");
    let directory = scratch();
    let (passed, mut inside) = (directory.path().join("passed"), supervised("unshare"));
    inside.args(["--map-root-user", "--net"]).arg(env::current_exe().unwrap());
    inside.args([name, "--exact", "--ignored", "--nocapture", "--quiet"]).env(INSIDE, &passed);
    assert!(inside.status().unwrap().success() && passed.exists());
}

/// A network namespace, which lasts as long as its process.
pub(super) struct Namespace {
    pid: String,
    _holder: Running,
}

impl Namespace {
    fn new() -> Self {
        let unshare = Command::from(supervised("unshare"));
        let mut holder = unshare.args(["--net", "sh", "-c", "echo $$; exec cat"]).spawn();
        Self { pid: holder.line(), _holder: holder }
    }

    pub(super) fn run(&self, script: &str) -> String {
        let enter = Command::from(supervised("nsenter")).args(["--net", "--target", &self.pid]);
        enter.args(["sh", "-ec", script]).run().text()
    }
}

pub(super) struct Network {
    shop: Namespace,
    /// Its nftables table `faults` has the empty chains `partition` and `loss`.
    pub(super) gateway: Namespace,
}

impl Network {
    fn lay() -> Self {
        let (shop, gateway) = (Namespace::new(), Namespace::new());
        let (shop_pid, gateway_pid) = (&shop.pid, &gateway.pid);
        // As on a wire, each packet goes by itself with its own headers. IPv6 would add chatter.
        let raise = |device: &str, address: &str| {
            format!(
                "ip address add {address}/24 dev {device}
                 ip link set {device} gso_max_segs 1 addrgenmode none; ip link set {device} up"
            )
        };
        let here = format!(
            "ip link set lo up
             ip link add name uplink type veth peer name outside netns {gateway_pid}
             {}",
            raise("uplink", "10.2.0.1")
        );
        Command::from(supervised("sh")).args(["-ec", &here]).run();
        gateway.run(&format!(
            "ip link add name inside type veth peer name uplink netns {shop_pid}
             {}; {}
             echo 1 > /proc/sys/net/ipv4/ip_forward
             nft 'add table ip faults
                  add chain ip faults public {{ type nat hook postrouting priority 100; }}
                  add rule ip faults public oifname outside masquerade random
                  add chain ip faults partition {{ type filter hook forward priority 0; }}
                  add chain ip faults loss {{ type filter hook forward priority 1; }}'",
            raise("inside", "10.1.0.1"),
            raise("outside", "10.2.0.2")
        ));
        shop.run(&format!(
            "ip link set lo up; {}; ip route add default via 10.1.0.1",
            raise("uplink", "10.1.0.2")
        ));
        Self { shop, gateway }
    }

    /// Has a computer start in the shop.
    pub(super) fn in_shop(&self, computer: Computer) -> Computer {
        let enter = format!("nsenter --net --target {}", self.shop.pid);
        computer.flags("--listen 10.1.0.2:7801").under(&enter)
    }

    /// Sets the rate of each direction, like `64kbit`, and the size of its buffer.
    pub(super) fn limit(&self, rate: &str, buffer_bytes: u32) {
        for device in ["inside", "outside"] {
            self.gateway.run(&format!(
                "tc qdisc replace dev {device} root tbf rate {rate} burst 3200 limit {buffer_bytes}"
            ));
        }
    }

    /// Drops the packets that match this nftables expression, or all if it is empty.
    pub(super) fn cut(&self, which: &str) {
        self.gateway.run(&format!("nft add rule ip faults partition {which} drop"));
    }

    pub(super) fn mend(&self) {
        self.gateway.run("nft flush chain ip faults partition");
    }

    /// What the first counter in one of the gateway's chains has counted.
    pub(super) fn packets_counted(&self, chain: &str) -> u64 {
        let rules = self.gateway.run(&format!("nft list chain ip faults {chain}"));
        let count = rules.split("packets ").nth(1).and_then(|rest| rest.split(' ').next());
        count.unwrap().parse().unwrap()
    }

    /// Of all that either side has sent to the gateway's interfaces, passed on or not, with IP headers.
    pub(super) fn bytes(&self) -> u64 {
        let table = fs::read_to_string(format!("/proc/{}/net/dev", self.gateway.pid)).unwrap();
        let received = |line: &str| {
            let (device, counts) = line.trim().split_once(':')?;
            let mut counts = counts.split_whitespace().map(|count| count.parse::<u64>().unwrap());
            let (bytes, packets) = (counts.next()?, counts.next()?);
            ["inside", "outside"].contains(&device).then(|| bytes - packets * ETHERNET_HEADER_BYTES)
        };
        table.lines().filter_map(received).sum()
    }
}
