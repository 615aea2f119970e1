//! Listening and dialling.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::{Arc, Once},
    time::Duration,
};

use postroad_model::{ComputerId, Result, error, refuse, text};
use quinn::{
    Connection, Endpoint, EndpointConfig, TokioRuntime, TransportConfig, VarInt,
    crypto::rustls::{HandshakeData, QuicClientConfig, QuicServerConfig},
};
use quinn_proto::HashedConnectionIdGenerator;
use ring::hmac;
use rustls::pki_types::CertificateDer;
use socket2::{Domain, Protocol, Socket, Type};
use tokio::{task::JoinSet, time};

use crate::{
    Member, Tls,
    closing::explain,
    tls::{CLIENT_PROTOCOL, LINK_PROTOCOL, unusable},
};

const KEEP_ALIVE: Duration = Duration::from_secs(2);
const IDLE_TIMEOUT_MILLISECONDS: u32 = 8_000;
/// Sets the pace at which an unanswered dial is repeated.
const ASSUMED_ROUND_TRIP: Duration = Duration::from_millis(100);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);
const DIAL_TIMEOUT: Duration = Duration::from_secs(5);
/// The head start that each address has on the next.
const DIAL_STAGGER: Duration = Duration::from_millis(250);
const MAX_ADDRESSES_PER_DIAL: usize = 8;

const UNI_STREAMS: u32 = 16;
const BI_STREAMS: u32 = 1024;
/// A small part of the connection's window, so that stalled streams leave room for the others.
const STREAM_WINDOW_BYTES: u32 = 2 << 20;
const STRANGER_WINDOW_BYTES: u32 = 64 << 10;
const TRUSTED_WINDOW_BYTES: u32 = 64 << 20;
const SEND_WINDOW_BYTES: u64 = 16 << 20;
const SOCKET_BUFFER_BYTES: usize = 4 << 20;
const MAX_WAITING_HANDSHAKES: usize = 1024;
const HANDSHAKE_BUFFER_BYTES: u64 = 16 << 10;

/// Who is at the other end of a connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Caller {
    /// A computer with a certificate of this cluster. It may since have been removed.
    Computer(Member),
    /// Anyone at all, until its greeting proves more.
    Client,
}

/// Tells who made a connection, and refuses a link without a certificate.
pub fn caller(connection: &Connection) -> Result<Caller> {
    let handshake = connection.handshake_data().and_then(|data| data.downcast().ok());
    let protocol = handshake.and_then(|data: Box<HandshakeData>| data.protocol);
    let chain = connection.peer_identity().and_then(|identity| identity.downcast().ok());
    let certificate = chain.and_then(|chain: Box<Vec<CertificateDer>>| chain.into_iter().next());
    match (protocol.as_deref(), certificate) {
        (Some(CLIENT_PROTOCOL), _) => Ok(Caller::Client),
        (Some(LINK_PROTOCOL), Some(der)) => Member::from_der(&der).map(Caller::Computer),
        _ => refuse!(
            InvalidCredentials,
            "a link needs a certificate of this cluster; join with an invite from its founder"
        ),
    }
}

/// Lets a caller that has proved who it is send at full speed.
pub fn trust(connection: &Connection) {
    connection.set_receive_window(TRUSTED_WINDOW_BYTES.into());
}

impl Tls {
    /// Listens for computers and clients. Call it inside a tokio runtime.
    ///
    /// With the same `secret` after a restart, peers learn at once that their connections are
    /// gone, instead of waiting for them to time out.
    pub fn endpoint(&self, listen: SocketAddr, secret: &[u8]) -> Result<Endpoint> {
        let secret = hmac::Key::new(hmac::HMAC_SHA256, secret);
        let reset_key = hmac::Key::new(hmac::HMAC_SHA256, hmac::sign(&secret, b"reset").as_ref());
        let id_key = hmac::sign(&secret, b"connection id");
        let id_key = u64::from_le_bytes(*id_key.as_ref().first_chunk().expect("32 bytes"));
        let mut config = EndpointConfig::new(Arc::new(reset_key));
        config.cid_generator(move || Box::new(HashedConnectionIdGenerator::from_key(id_key)));

        let crypto = QuicServerConfig::try_from(self.listener.clone()).map_err(unusable)?;
        let mut server = quinn::ServerConfig::with_crypto(Arc::new(crypto));
        server
            .transport_config(transport(STRANGER_WINDOW_BYTES))
            .max_incoming(MAX_WAITING_HANDSHAKES)
            .incoming_buffer_size(HANDSHAKE_BUFFER_BYTES);

        let endpoint = bind(listen).and_then(|socket| {
            Endpoint::new(config, Some(server), socket.into(), Arc::new(TokioRuntime))
        });
        endpoint.map_err(|cause| match cause.kind() {
            io::ErrorKind::AddrInUse => error!(
                Io,
                "UDP port {listen} is already in use; stop what is using it, or choose another with --listen"
            ),
            io::ErrorKind::AddrNotAvailable => error!(
                Io,
                "{} is not an address of this machine; give --listen one that is, or 0.0.0.0:{}",
                listen.ip(),
                listen.port()
            ),
            _ => error!(Io, "cannot listen on UDP {listen}: {cause}; choose another --listen"),
        })
    }

    /// Connects to one computer and no other, looking its host up afresh. Cancelling it is safe.
    ///
    /// The other side may still refuse the link just after this returns. When `endpoint` cannot
    /// reach the address, the connection gets a socket of its own, and closing `endpoint` does
    /// not close it.
    pub async fn dial(
        &self,
        endpoint: &Endpoint,
        host_port: &str,
        expected: ComputerId,
    ) -> Result<Connection> {
        let dialled = dial(Some(endpoint), self.dialler.clone(), &[host_port], expected).await;
        dialled.map_err(|cause| error!(ComputerUnreachable, "{cause}"))
    }
}

/// Tries every address of every host, and keeps the first connection.
pub(crate) async fn dial(
    listener: Option<&Endpoint>,
    tls: Arc<rustls::ClientConfig>,
    hosts: &[&str],
    expected: ComputerId,
) -> Result<Connection, String> {
    let crypto = QuicClientConfig::try_from(tls).map_err(|cause| cause.to_string())?;
    let mut config = quinn::ClientConfig::new(Arc::new(crypto));
    config.transport_config(transport(TRUSTED_WINDOW_BYTES));
    let attempts = hosts.iter().map(|&host| {
        let (host, listener, config) = (host.to_owned(), listener.cloned(), config.clone());
        async move {
            let attempts = look_up(&host).await?.into_iter();
            let attempts =
                attempts.map(|to| connect(listener.clone(), config.clone(), to, expected));
            let connection = first_success(attempts.collect()).await;
            connection.map_err(|cause| format!("{}: {cause}", text::escape_control(&host)))
        }
    });
    first_success(attempts.collect()).await
}

/// Fails with the cause that came first, since a refusal says more than the silence of the rest.
async fn first_success(
    attempts: Vec<impl Future<Output = Result<Connection, String>> + Send + 'static>,
) -> Result<Connection, String> {
    let mut running = JoinSet::new();
    for (place, attempt) in (0..).zip(attempts.into_iter().take(MAX_ADDRESSES_PER_DIAL)) {
        running.spawn(async move {
            if place > 0 {
                time::sleep(DIAL_STAGGER * place).await;
            }
            attempt.await
        });
    }
    let mut first_cause = None;
    while let Some(ended) = running.join_next().await {
        match ended.unwrap_or_else(|cause| Err(cause.to_string())) {
            Ok(connection) => return Ok(connection),
            Err(cause) => first_cause = first_cause.or(Some(cause)),
        }
    }
    Err(first_cause.unwrap_or_else(|| "no address is known".to_owned()))
}

async fn look_up(host_port: &str) -> Result<Vec<SocketAddr>, String> {
    let shown = text::escape_control(host_port);
    match time::timeout(LOOKUP_TIMEOUT, tokio::net::lookup_host(host_port.trim())).await {
        Ok(Ok(addresses)) => Ok(addresses.collect()),
        Ok(Err(cause)) if cause.kind() == io::ErrorKind::InvalidInput => {
            Err(format!("\"{shown}\" is not an address of the form HOST:PORT"))
        }
        Ok(Err(cause)) => Err(format!("{shown}: {cause}")),
        Err(_) => Err(format!("{shown}: the name server does not answer")),
    }
}

async fn connect(
    listener: Option<Endpoint>,
    config: quinn::ClientConfig,
    to: SocketAddr,
    expected: ComputerId,
) -> Result<Connection, String> {
    let suits = |listener: &Endpoint| listener.local_addr().is_ok_and(|from| reaches(from, to));
    let endpoint = match listener.filter(suits) {
        Some(listener) => listener,
        None => dialling_endpoint(to).map_err(|cause| format!("cannot open a socket: {cause}"))?,
    };
    let connecting = endpoint.connect_with(config, to, &Member::dns_name(expected));
    match time::timeout(DIAL_TIMEOUT, connecting.map_err(|cause| cause.to_string())?).await {
        Ok(connected) => connected.map_err(|cause| explain(&cause)),
        Err(_) => Err(format!("no answer over UDP in {} s", DIAL_TIMEOUT.as_secs())),
    }
}

/// Whether a socket bound to `from` is sure to have a way to `to`.
pub(crate) fn reaches(from: SocketAddr, to: SocketAddr) -> bool {
    let (from, to) = (from.ip(), to.ip());
    from.is_ipv4() == to.is_ipv4()
        && (from.is_unspecified() || from == to || (from.is_loopback() && to.is_loopback()))
}

/// An endpoint that accepts nothing, and lives as long as its connection.
fn dialling_endpoint(to: SocketAddr) -> io::Result<Endpoint> {
    let from = match (to.is_ipv4(), to.ip().is_loopback()) {
        (true, true) => Ipv4Addr::LOCALHOST.into(),
        (true, false) => Ipv4Addr::UNSPECIFIED.into(),
        (false, true) => Ipv6Addr::LOCALHOST.into(),
        (false, false) => Ipv6Addr::UNSPECIFIED.into(),
    };
    let socket = bind(SocketAddr::new(from, 0))?;
    Endpoint::new(EndpointConfig::default(), None, socket.into(), Arc::new(TokioRuntime))
}

fn bind(address: SocketAddr) -> io::Result<Socket> {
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
    Ok(socket)
}

fn transport(receive_window_bytes: u32) -> Arc<TransportConfig> {
    let mut config = TransportConfig::default();
    config
        .keep_alive_interval(Some(KEEP_ALIVE))
        .max_idle_timeout(Some(VarInt::from_u32(IDLE_TIMEOUT_MILLISECONDS).into()))
        .initial_rtt(ASSUMED_ROUND_TRIP)
        .max_concurrent_uni_streams(UNI_STREAMS.into())
        .max_concurrent_bidi_streams(BI_STREAMS.into())
        .stream_receive_window(STREAM_WINDOW_BYTES.into())
        .receive_window(receive_window_bytes.into())
        .send_window(SEND_WINDOW_BYTES)
        .datagram_receive_buffer_size(None);
    Arc::new(config)
}
