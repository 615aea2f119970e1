//! Ports that stay a test's own while its computer is down.

use std::{
    net::{Ipv4Addr, SocketAddr},
    ops::Range,
    os::{
        linux::net::SocketAddrExt,
        unix::net::{self, UnixListener},
    },
    sync::atomic::{AtomicU32, Ordering},
};

/// Below the ports that the system hands out for port 0 and for outgoing connections.
const PORTS: Range<u32> = 12_000..32_000;

/// A loopback port that is free for both TCP and UDP. No other test, in this process or another,
/// is given it until this is dropped.
pub(crate) struct Port {
    pub(crate) address: SocketAddr,
    /// A name in the abstract socket namespace, which the system frees when its holder dies.
    _claim: UnixListener,
}

impl Port {
    pub(crate) fn reserve() -> Self {
        // Going round, not back, keeps a new computer from hearing an old one's peers.
        static TRIED: AtomicU32 = AtomicU32::new(0);
        let start = std::process::id().wrapping_mul(7919) % PORTS.len() as u32;
        let next =
            |_| PORTS.start + (start + TRIED.fetch_add(1, Ordering::Relaxed)) % PORTS.len() as u32;
        PORTS.map(next).find_map(|port| Self::claim(port as u16)).expect("a free port")
    }

    fn claim(port: u16) -> Option<Self> {
        let name =
            net::SocketAddr::from_abstract_name(format!("postroad-test-port-{port}")).ok()?;
        let claim = UnixListener::bind_addr(&name).ok()?;
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        (!is_bound(port)).then_some(Self { address, _claim: claim })
    }
}

/// Asks the kernel's tables. Binding the port to find out would not do: a child that another test
/// is forking just then keeps a copy of the socket for a moment.
fn is_bound(port: u16) -> bool {
    let ending = format!(":{port:04X}");
    let lists = |table| std::fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default();
    ["tcp", "tcp6", "udp", "udp6"].map(lists).iter().flat_map(|table| table.lines()).any(|socket| {
        socket.split_whitespace().nth(1).is_some_and(|local| local.ends_with(&ending))
    })
}
