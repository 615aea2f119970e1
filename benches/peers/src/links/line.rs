//! Two network namespaces, and the line between them.
//!
//! ```text
//! the hub, and this process                          the shop
//!   10.8.0.1 (TUN) -- rate, buffer, delay, outages -- (TUN) 10.8.0.2
//!   10.9.0.1 (veth) ---- the benchmark's clients ---- (veth) 10.9.0.2
//! ```
//!
//! It carries IP packets, so TCP and UDP meet the same line. Not every kernel has netem.

use std::{
    io::{BufRead, BufReader},
    net::Ipv4Addr,
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex, MutexGuard, mpsc},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use tun_tap::{Iface, Mode};

use crate::server::Host;

pub const HUB: Ipv4Addr = Ipv4Addr::new(10, 8, 0, 1);
pub const SHOP: Ipv4Addr = Ipv4Addr::new(10, 8, 0, 2);
const SHOP_FOR_CLIENTS: Ipv4Addr = Ipv4Addr::new(10, 9, 0, 2);
const PACKET_BYTES: usize = 1500;
const UDP: u8 = 17;

/// The same in each direction.
#[derive(Clone, Copy)]
pub struct Shape {
    pub kbit: f64,
    pub round_trip_ms: u64,
    /// A packet that finds more than this waiting is dropped.
    pub buffer_kib: u32,
}

/// What the line lets through.
#[derive(Clone, Copy)]
pub enum Passes {
    Everything,
    AllButUdp,
    Nothing,
}

struct State {
    shape: Shape,
    passes: Passes,
    bytes: u64,
}

impl State {
    fn admits(&self, packet: &[u8]) -> bool {
        match self.passes {
            Passes::Everything => true,
            Passes::AllButUdp => packet[9] != UDP,
            Passes::Nothing => false,
        }
    }
}

pub struct Line {
    state: Arc<Mutex<State>>,
    /// The shop's namespace lasts until this process's input is closed.
    holder: Child,
}

impl Line {
    /// Call it only in a network namespace that was made for it.
    pub fn lay(shape: Shape) -> Result<Self> {
        let mut holder = Command::new("unshare");
        holder.args(["--net", "sh", "-c", "echo; exec cat"]);
        let mut holder = holder.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        BufReader::new(holder.stdout.take().context("no pipe")?).read_line(&mut String::new())?;
        let state = Arc::new(Mutex::new(State { shape, passes: Passes::Everything, bytes: 0 }));
        let line = Self { state, holder };

        let device = |name| {
            let opened = Iface::without_packet_info(name, Mode::Tun);
            opened.map(Arc::new).context("cannot make a TUN device; see to /dev/net/tun")
        };
        let (hub, shop, id) = (device("hub")?, device("shop")?, line.holder.id());
        let raise = |device, address, for_clients| {
            format!(
                "ip link set lo up
                 ip address add {address}/24 dev {device}; ip link set {device} txqueuelen 10000 up
                 ip address add {for_clients}/24 dev clients; ip link set clients up"
            )
        };
        let cables = format!(
            "ip link set shop netns {id}; ip link add clients type veth peer name clients netns {id}"
        );
        run(Host::LOCAL, &cables)?;
        run(Host::LOCAL, &raise("hub", HUB, Ipv4Addr::new(10, 9, 0, 1)))?;
        run(line.shop(), &raise("shop", SHOP, SHOP_FOR_CLIENTS))?;
        line.carry(hub.clone(), shop.clone());
        line.carry(shop, hub);
        Ok(line)
    }

    pub fn hub(&self) -> Host {
        Host { namespace: None, address: HUB }
    }

    pub fn shop(&self) -> Host {
        Host { namespace: Some(self.holder.id()), address: SHOP_FOR_CLIENTS }
    }

    pub fn shape(&self, shape: Shape) {
        self.state().shape = shape;
    }

    pub fn pass(&self, passes: Passes) {
        self.state().passes = passes;
    }

    /// Of all the IP packets that either end has put on its interface, whether they arrived or not.
    pub fn bytes(&self) -> u64 {
        self.state().bytes
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// On threads of their own, so that nothing else in this process can make a packet late.
    fn carry(&self, from: Arc<Iface>, to: Arc<Iface>) {
        let (under_way, arriving) = mpsc::channel::<(Instant, Vec<u8>)>();
        let state = self.state.clone();
        thread::spawn(move || {
            let (mut buffer, mut free_at) = ([0; PACKET_BYTES], Instant::now());
            while let Ok(length) = from.recv(&mut buffer) {
                let (packet, now, mut state) =
                    (&buffer[..length], Instant::now(), state.lock().unwrap());
                // The kernel looks for IPv6 routers by itself, which is no system's cost.
                if packet[0] >> 4 != 4 {
                    continue;
                }
                state.bytes += length as u64;
                let Shape { kbit, round_trip_ms, buffer_kib } = state.shape;
                let time_for = |bytes: f64| Duration::from_secs_f64(bytes / (kbit * 125.0));
                if state.admits(packet) && free_at <= now + time_for(f64::from(buffer_kib << 10)) {
                    free_at = free_at.max(now) + time_for(length as f64);
                    let due = free_at + Duration::from_millis(round_trip_ms) / 2;
                    under_way.send((due, packet.to_vec())).ok();
                }
            }
        });
        let state = self.state.clone();
        thread::spawn(move || {
            for (due, packet) in arriving {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                // An outage also takes what was under way.
                if state.lock().unwrap().admits(&packet) {
                    to.send(&packet).ok();
                }
            }
        });
    }
}

fn run(host: Host, script: &str) -> Result<()> {
    let output = host.command("sh").args(["-ec", script]).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}
