//! A shop and a hub at the ends of a shaped line, in memory. On a paused clock, days take moments.

use std::{
    io::{self, IoSliceMut},
    net::{IpAddr, Ipv4Addr, SocketAddr},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use parking_lot::Mutex;
use postroad_model::{Result, Transport};
use postroad_protocol::{Effort, LinkTerms};
use quinn::{
    AsyncUdpSocket, ClientConfig, Connection, UdpPoller,
    crypto::rustls::QuicClientConfig,
    udp::{RecvMeta, Transmit},
};
use tokio::{
    sync::mpsc,
    task::JoinHandle,
    time::{Instant, sleep_until, timeout},
};

use super::connections::{Authority, id};
use crate::{Line, Member, Tls, UdpEndpoint, trust};

pub(super) const SHOP: usize = 0;
pub(super) const HUB: usize = 1;
pub(super) const ADDRESSES: [SocketAddr; 2] = [address(1), address(2)];
const HEADER_BYTES: usize = 28;

const fn address(host: u8) -> SocketAddr {
    SocketAddr::new(IpAddr::V4(Ipv4Addr::new(127, 0, 0, host)), 7801)
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    pub(super) bits_per_second: u64,
    pub(super) round_trip: Duration,
    pub(super) buffer_bytes: u64,
    pub(super) loss: f64,
    /// Only datagrams of these sizes pass.
    pub(super) sizes: (usize, usize),
    /// How long a NAT in front of the shop keeps a mapping that the shop does not use.
    pub(super) nat: Option<Duration>,
}

impl Shape {
    pub(super) fn new(bits_per_second: u64, milliseconds: u64) -> Self {
        let round_trip = Duration::from_millis(milliseconds);
        let (buffer_bytes, sizes) = (256 << 10, (0, 1472));
        Self { bits_per_second, round_trip, buffer_bytes, loss: 0.0, sizes, nat: None }
    }

    pub(super) fn cut(self) -> Self {
        Self { loss: 1.0, ..self }
    }
}

#[derive(Debug)]
pub(super) struct State {
    pub(super) shape: Shape,
    /// What each end has sent, with headers, whether or not it arrived.
    pub(super) sent: [u64; 2],
    /// When the last datagram reaches the shop.
    pub(super) last_arrival: Instant,
    free_at: [Instant; 2],
    random: fastrand::Rng,
    /// The shop's port as the hub sees it, and when the shop last sent.
    mapping: (u16, Instant),
}

impl State {
    /// When the datagram arrives, and from where.
    fn carry(
        &mut self,
        from: usize,
        to: SocketAddr,
        bytes: usize,
    ) -> Option<(Instant, SocketAddr)> {
        let (now, shape, mut source) = (Instant::now(), self.shape, ADDRESSES[from]);
        self.sent[from] += (bytes + HEADER_BYTES) as u64;
        let has_lapsed = shape.nat.is_some_and(|lifetime| self.mapping.1.elapsed() > lifetime);
        if from == SHOP {
            self.mapping = (self.mapping.0 + u16::from(has_lapsed), now);
            source.set_port(self.mapping.0);
        } else if has_lapsed || to.port() != self.mapping.0 {
            return None;
        }
        let time =
            |bytes| Duration::from_secs_f64(bytes as f64 * 8.0 / shape.bits_per_second as f64);
        let left = self.free_at[from].max(now) + time((bytes + HEADER_BYTES) as u64);
        if left > now + time(shape.buffer_bytes)
            || !(shape.sizes.0..=shape.sizes.1).contains(&bytes)
        {
            return None;
        }
        self.free_at[from] = left;
        let arrival = (self.random.f64() >= shape.loss).then_some(left + shape.round_trip / 2)?;
        if from == HUB {
            self.last_arrival = arrival;
        }
        Some((arrival, source))
    }
}

type Datagram = (SocketAddr, Vec<u8>);

#[derive(Debug)]
pub(super) struct Socket {
    end: usize,
    state: Arc<Mutex<State>>,
    outgoing: mpsc::UnboundedSender<(Instant, Datagram)>,
    incoming: Mutex<mpsc::UnboundedReceiver<Datagram>>,
}

impl AsyncUdpSocket for Socket {
    fn try_send(&self, transmit: &Transmit) -> io::Result<()> {
        let Transmit { destination, contents, .. } = *transmit;
        if let Some((at, source)) = self.state.lock().carry(self.end, destination, contents.len()) {
            self.outgoing.send((at, (source, contents.to_vec()))).ok();
        }
        Ok(())
    }

    fn poll_recv(
        &self,
        cx: &mut Context,
        buffers: &mut [IoSliceMut],
        metas: &mut [RecvMeta],
    ) -> Poll<io::Result<usize>> {
        let Some((addr, bytes)) = ready!(self.incoming.lock().poll_recv(cx)) else {
            return Poll::Pending;
        };
        let len = bytes.len();
        buffers[0][..len].copy_from_slice(&bytes);
        metas[0] = RecvMeta { addr, len, stride: len, ecn: None, dst_ip: None };
        Poll::Ready(Ok(1))
    }

    fn create_io_poller(self: Arc<Self>) -> Pin<Box<dyn UdpPoller>> {
        Box::pin(Writable)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(ADDRESSES[self.end])
    }

    fn may_fragment(&self) -> bool {
        false
    }
}

#[derive(Debug)]
struct Writable;

impl UdpPoller for Writable {
    fn poll_writable(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

pub(super) struct Wire {
    pub(super) state: Arc<Mutex<State>>,
    pub(super) authority: Authority,
    pub(super) sockets: [Arc<Socket>; 2],
    pub(super) endpoints: [UdpEndpoint; 2],
    shop: Tls,
    accepted: tokio::sync::Mutex<mpsc::UnboundedReceiver<Connection>>,
}

/// One end of a link.
pub(super) struct End {
    pub(super) line: Line,
    pub(super) connection: Connection,
    /// Gives the time at which it found its peer dead or the connection closed.
    pub(super) ended: JoinHandle<Instant>,
}

impl End {
    fn new(connection: Connection, transport: Transport, terms: LinkTerms) -> Self {
        trust(&connection);
        let line = Line::new(connection.clone(), transport);
        line.keep_to(terms);
        let watched = line.clone();
        let ended = tokio::spawn(async move {
            tokio::select! {
                _ = watched.watch() => watched.connection().close(7_u8.into(), b""),
                _ = watched.connection().closed() => {}
            }
            Instant::now()
        });
        Self { line, connection, ended }
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        self.endpoints.iter().for_each(|endpoint| endpoint.close(0_u8.into(), b""));
    }
}

impl Wire {
    pub(super) fn new(shape: Shape) -> Self {
        let (now, random) = (Instant::now(), fastrand::Rng::with_seed(1));
        let mapping = (ADDRESSES[SHOP].port(), now);
        let state = Arc::new(Mutex::new(State {
            shape,
            sent: [0; 2],
            last_arrival: now,
            free_at: [now; 2],
            random,
            mapping,
        }));
        let [(to_shop, at_shop), (to_hub, at_hub)] = [(); 2].map(|()| mpsc::unbounded_channel());
        let sockets =
            [(SHOP, at_shop, to_hub), (HUB, at_hub, to_shop)].map(|(end, incoming, arrived)| {
                let (outgoing, mut under_way) = mpsc::unbounded_channel();
                tokio::spawn(async move {
                    while let Some((at, datagram)) = under_way.recv().await {
                        sleep_until(at).await;
                        arrived.send(datagram).ok();
                    }
                });
                Arc::new(Socket {
                    end,
                    state: state.clone(),
                    outgoing,
                    incoming: Mutex::new(incoming),
                })
            });
        let authority = Authority::new();
        let tls = [SHOP, HUB].map(|end| {
            let (certificate, key) = authority.issue(end as u128, "member");
            Tls::new(authority.0.der(), &certificate, &key).unwrap()
        });
        let endpoints =
            [SHOP, HUB].map(|end| tls[end].endpoint_on(sockets[end].clone(), b"").unwrap());
        let (hub, (accepting, accepted)) = (endpoints[HUB].clone(), mpsc::unbounded_channel());
        tokio::spawn(async move {
            while let Some(incoming) = hub.accept().await {
                let (Ok((handshake, allowance)), accepting) =
                    (hub.answer(incoming), accepting.clone())
                else {
                    continue;
                };
                tokio::spawn(async move {
                    let limit = Duration::from_secs(10) + allowance;
                    if let Ok(Ok(connection)) = timeout(limit, handshake).await {
                        accepting.send(connection).ok();
                    }
                });
            }
        });
        Self {
            state,
            authority,
            sockets,
            endpoints,
            shop: tls[SHOP].clone(),
            accepted: accepted.into(),
        }
    }

    pub(super) fn reshape(&self, shape: Shape) {
        self.state.lock().shape = shape;
    }

    /// In both directions.
    pub(super) fn bytes(&self) -> u64 {
        self.state.lock().sent.iter().sum()
    }

    pub(super) async fn dial(&self, effort: Effort) -> Result<Connection> {
        let hub = ADDRESSES[HUB].to_string();
        self.shop.dial(&self.endpoints[SHOP], &hub, id(HUB as u128), effort).await
    }

    pub(super) async fn accept(&self) -> Connection {
        let mut accepted = self.accepted.lock().await;
        timeout(Duration::from_secs(120), accepted.recv()).await.unwrap().unwrap()
    }

    /// A connection on which the shop has quinn's own congestion control, to compare with.
    pub(super) async fn with_cubic(&self) -> [Connection; 2] {
        let crypto = QuicClientConfig::try_from(self.shop.dialler.clone()).unwrap();
        let (config, name) =
            (ClientConfig::new(Arc::new(crypto)), Member::dns_name(id(HUB as u128)));
        let shop = self.endpoints[SHOP].connect_with(config, ADDRESSES[HUB], &name).unwrap();
        let ends = [shop.await.unwrap(), self.accept().await];
        ends.iter().for_each(trust);
        ends
    }

    /// The shop's end and the hub's, at the first attempt.
    pub(super) async fn link(&self, terms: LinkTerms) -> [End; 2] {
        self.link_as(Transport::Udp, terms).await
    }

    pub(super) async fn link_as(&self, transport: Transport, terms: LinkTerms) -> [End; 2] {
        let shop = End::new(self.dial(Effort::FULL).await.unwrap(), transport, terms);
        [shop, End::new(self.accept().await, transport, terms)]
    }
}
