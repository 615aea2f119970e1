//! UDP sockets, each with the QUIC endpoint on it.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::{Arc, Once},
};

use quinn::{AsyncUdpSocket, Endpoint, EndpointConfig, Runtime, ServerConfig, TokioRuntime};
use socket2::{Domain, Protocol, Socket, Type};

use crate::knock::KnockSocket;

const SOCKET_BUFFER_BYTES: usize = 4 << 20;

/// It stays open for as long as one of its connections does.
#[derive(Clone, Debug)]
pub(crate) struct Port {
    pub(crate) quic: Endpoint,
    pub(crate) socket: Arc<KnockSocket>,
}

impl Port {
    pub(crate) fn new(
        socket: Arc<dyn AsyncUdpSocket>,
        config: EndpointConfig,
        server: Option<ServerConfig>,
    ) -> io::Result<Self> {
        let socket = Arc::new(KnockSocket::new(socket, server.is_some())?);
        let runtime = Arc::new(TokioRuntime);
        let quic = Endpoint::new_with_abstract_socket(config, server, socket.clone(), runtime)?;
        Ok(Self { quic, socket })
    }

    /// One that accepts nothing.
    pub(crate) fn for_dialling(from: IpAddr) -> io::Result<Self> {
        Self::new(bind(SocketAddr::new(from, 0))?, EndpointConfig::default(), None)
    }
}

/// Whether a socket bound to `from` is sure to have a way to `to`.
pub(crate) fn reaches(from: SocketAddr, to: SocketAddr) -> bool {
    let (from, to) = (from.ip(), to.ip());
    from.is_ipv4() == to.is_ipv4()
        && (from.is_unspecified() || from == to || (from.is_loopback() && to.is_loopback()))
}

/// What to bind a socket to, for it to reach `to`.
pub(crate) fn source_for(to: SocketAddr) -> IpAddr {
    match (to.is_ipv4(), to.ip().is_loopback()) {
        (true, true) => Ipv4Addr::LOCALHOST.into(),
        (true, false) => Ipv4Addr::UNSPECIFIED.into(),
        (false, true) => Ipv6Addr::LOCALHOST.into(),
        (false, false) => Ipv6Addr::UNSPECIFIED.into(),
    }
}

pub(crate) fn bind(address: SocketAddr) -> io::Result<Arc<dyn AsyncUdpSocket>> {
    static NOTED: Once = Once::new();
    let socket = Socket::new(Domain::for_address(address), Type::DGRAM, Some(Protocol::UDP))?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    // Smaller buffers only cost speed.
    let _ = socket.set_recv_buffer_size(SOCKET_BUFFER_BYTES);
    let _ = socket.set_send_buffer_size(SOCKET_BUFFER_BYTES);
    socket.bind(&address.into())?;
    if !address.ip().is_loopback() && socket.recv_buffer_size()? < SOCKET_BUFFER_BYTES {
        NOTED.call_once(|| {
            tracing::info!(
                "the system keeps UDP buffers small, which slows fast links; set net.core.rmem_max and net.core.wmem_max to {SOCKET_BUFFER_BYTES}"
            );
        });
    }
    TokioRuntime.wrap_udp_socket(socket.into())
}
