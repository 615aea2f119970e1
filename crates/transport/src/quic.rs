//! A computer's UDP port, and who is at the other end of a connection.

use std::{
    io,
    net::SocketAddr,
    ops::Deref,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use parking_lot::Mutex;
use postroad_model::{ComputerId, Result, error, refuse};
use postroad_protocol::{Effort, Signal};
use quinn::{
    AsyncUdpSocket, Connecting, Connection, ConnectionError, Endpoint, EndpointConfig, Incoming,
    ServerConfig,
    crypto::rustls::{HandshakeData, QuicServerConfig},
};
use quinn_proto::HashedConnectionIdGenerator;
use ring::hmac;
use rustls::pki_types::CertificateDer;
use tokio::sync::broadcast;

use crate::{
    Member, Tls,
    dialler::Dialler,
    line::Estimate,
    port::{Port, bind},
    tls::{CLIENT_PROTOCOL, ENROLMENT_PROTOCOL, LINK_PROTOCOL, REPLICA_PROTOCOL},
    tuning::{self, Role, TRUSTED_WINDOW_BYTES},
};

const MAX_WAITING_HANDSHAKES: usize = 1024;
const HANDSHAKE_BUFFER_BYTES: u64 = 16 << 10;

/// Who is at the other end of a connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Caller {
    /// A computer with a certificate of this cluster. It may since have been removed.
    Computer(Member),
    /// The same, which says that it is a replica of this computer.
    Replica(Member),
    /// Anyone at all, until its greeting proves more.
    Client,
    /// Anyone at all, who wants to enrol.
    Applicant,
}

/// Tells who made a connection, and refuses a link without a certificate.
pub fn caller(connection: &Connection) -> Result<Caller> {
    let handshake = connection.handshake_data().and_then(|data| data.downcast().ok());
    let protocol = handshake.and_then(|data: Box<HandshakeData>| data.protocol);
    let chain = connection.peer_identity().and_then(|identity| identity.downcast().ok());
    let certificate = chain.and_then(|chain: Box<Vec<CertificateDer>>| chain.into_iter().next());
    match (protocol.as_deref(), certificate) {
        (Some(CLIENT_PROTOCOL), _) => Ok(Caller::Client),
        (Some(ENROLMENT_PROTOCOL), _) => Ok(Caller::Applicant),
        (Some(LINK_PROTOCOL), Some(der)) => Member::from_der(&der).map(Caller::Computer),
        (Some(REPLICA_PROTOCOL), Some(der)) => Member::from_der(&der).map(Caller::Replica),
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

/// Where a computer listens, and dials from.
#[derive(Clone, Debug)]
pub struct UdpEndpoint {
    port: Port,
    server: Arc<Mutex<ServerConfig>>,
    pub(crate) dialler: Arc<Dialler>,
}

impl Deref for UdpEndpoint {
    type Target = Endpoint;

    fn deref(&self) -> &Endpoint {
        &self.port.quic
    }
}

impl UdpEndpoint {
    /// Begins a handshake, at the pace of the line that the caller says it is on. Also tells how
    /// much longer than usual that line needs for it, which is at most 83 s.
    pub fn answer(&self, incoming: Incoming) -> Result<(Connecting, Duration), ConnectionError> {
        let estimate = Estimate::from_id(&incoming.orig_dst_cid());
        let mut server = self.server.lock().clone();
        server.transport_config(Arc::new(tuning::transport(Role::Listener, estimate)));
        Ok((incoming.accept_with(Arc::new(server))?, estimate.allowance()))
    }

    /// Shows the computer's next certificate to those who call from now on.
    pub fn present(&self, tls: &Tls) -> Result<()> {
        let crypto = QuicServerConfig::try_from(tls.listener.clone());
        self.server.lock().crypto = Arc::new(crypto.map_err(crate::tls::unusable)?);
        Ok(())
    }

    /// While it takes none, it is silent to whoever dials for a link. Peers dial all the replicas
    /// of a computer at once, and so reach the leader.
    pub fn take_links(&self, takes: bool) {
        self.port.socket.takes_links.store(takes, Ordering::Relaxed);
    }

    /// Whether a caller must be left without an answer.
    pub fn is_deaf_to(&self, incoming: &Incoming) -> bool {
        Estimate::is_for_link(&incoming.orig_dst_cid())
            && !self.port.socket.takes_links.load(Ordering::Relaxed)
    }

    /// Tells the computer at an address that `me` has started. It may not hear.
    pub async fn tell_started(&self, me: ComputerId, host_port: &str) {
        self.dialler.signal(host_port, Signal::Started(me)).await;
    }

    /// The computers that are said to have started, from now on. Anyone can say so.
    pub fn starts(&self) -> broadcast::Receiver<ComputerId> {
        self.port.socket.starts.subscribe()
    }
}

impl Tls {
    /// Listens for computers and clients. Call it inside a tokio runtime.
    ///
    /// With the same `secret` after a restart, peers learn at once that their connections are
    /// gone, instead of waiting for them to time out.
    pub fn endpoint(&self, listen: SocketAddr, secret: &[u8]) -> Result<UdpEndpoint> {
        let endpoint = bind(listen).and_then(|socket| self.endpoint_on(socket, secret));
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

    pub(crate) fn endpoint_on(
        &self,
        socket: Arc<dyn AsyncUdpSocket>,
        secret: &[u8],
    ) -> io::Result<UdpEndpoint> {
        let secret = hmac::Key::new(hmac::HMAC_SHA256, secret);
        let reset_key = hmac::Key::new(hmac::HMAC_SHA256, hmac::sign(&secret, b"reset").as_ref());
        let id_key = hmac::sign(&secret, b"connection id");
        let id_key = u64::from_le_bytes(*id_key.as_ref().first_chunk().expect("32 bytes"));
        let mut config = EndpointConfig::new(Arc::new(reset_key));
        config.cid_generator(move || Box::new(HashedConnectionIdGenerator::from_key(id_key)));

        let crypto = QuicServerConfig::try_from(self.listener.clone()).map_err(io::Error::other)?;
        let mut server = ServerConfig::with_crypto(Arc::new(crypto));
        server
            .transport_config(Arc::new(tuning::transport(Role::Listener, Estimate::Untold)))
            .max_incoming(MAX_WAITING_HANDSHAKES)
            .incoming_buffer_size(HANDSHAKE_BUFFER_BYTES);
        let port = Port::new(socket, config, Some(server.clone()))?;
        let server = Arc::new(Mutex::new(server));
        Ok(UdpEndpoint { dialler: Arc::new(Dialler::beside(port.clone())), port, server })
    }

    /// Connects to one computer and no other. Cancelling it is safe.
    ///
    /// The other side may still refuse the link just after this returns. When `endpoint` cannot
    /// reach the address, the connection gets another socket, and closing `endpoint` does not
    /// close it.
    pub async fn dial(
        &self,
        endpoint: &UdpEndpoint,
        host_port: &str,
        expected: ComputerId,
        effort: Effort,
    ) -> Result<Connection> {
        let dialled = endpoint.dialler.dial(&self.dialler, &[host_port], expected, effort).await;
        dialled.map_err(|cause| error!(ComputerUnreachable, "{cause}"))
    }

    /// The same for another replica of this computer, at the first of its addresses that answers.
    pub async fn dial_replica(
        &self,
        endpoint: &UdpEndpoint,
        addresses: &[&str],
        effort: Effort,
    ) -> Result<Connection> {
        let (tls, me) = (&self.replica_dialler, self.member().id);
        let dialled = endpoint.dialler.dial(tls, addresses, me, effort).await;
        dialled.map_err(|cause| error!(ComputerUnreachable, "{cause}"))
    }
}
