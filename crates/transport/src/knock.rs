//! A UDP socket that QUIC shares with knocks and the other signals.

use std::{
    collections::VecDeque,
    future::poll_fn,
    io::{self, IoSliceMut},
    net::{IpAddr, SocketAddr},
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll, ready},
    time::Duration,
};

use postroad_model::ComputerId;
use postroad_protocol::Signal;
use quinn::{
    AsyncUdpSocket, UdpPoller,
    udp::{RecvMeta, Transmit},
};
use ring::rand::{self, SystemRandom};
use tokio::{
    sync::{broadcast, watch},
    time::Instant,
};

/// An answer may come after its attempt has ended. It is kept this long for the next one.
const FRESH: Duration = Duration::from_secs(2);
const LONGEST_ROUND_TRIP: Duration = Duration::from_secs(60);
const MOST_ANSWERS: usize = 1024;
const MOST_STARTS: usize = 64;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Answer {
    from: (IpAddr, u16),
    pub(crate) knocked: Instant,
    pub(crate) round_trip: Duration,
}

#[derive(Debug)]
pub(crate) struct KnockSocket {
    inner: Arc<dyn AsyncUdpSocket>,
    /// Whether it answers knocks.
    listens: bool,
    /// Whether it answers those for a link too.
    pub(crate) takes_links: AtomicBool,
    /// A knock carries the microseconds since `opened`, plus `offset` so that it cannot be guessed.
    opened: Instant,
    offset: u64,
    answers: watch::Sender<VecDeque<Answer>>,
    pub(crate) starts: broadcast::Sender<ComputerId>,
}

impl KnockSocket {
    pub(crate) fn new(inner: Arc<dyn AsyncUdpSocket>, listens: bool) -> io::Result<Self> {
        let offset = rand::generate(&SystemRandom::new());
        let offset = offset.map_err(|_| io::Error::other("the system gives no random numbers"))?;
        Ok(Self {
            inner,
            listens,
            takes_links: AtomicBool::new(listens),
            opened: Instant::now(),
            offset: u64::from_le_bytes(offset.expose()),
            answers: watch::Sender::default(),
            starts: broadcast::Sender::new(MOST_STARTS),
        })
    }

    pub(crate) async fn knock(&self, kind: fn(u64) -> Signal, to: SocketAddr) {
        let time = self.opened.elapsed().as_micros() as u64;
        self.send(kind(time.wrapping_add(self.offset)), to).await;
    }

    /// Like any datagram, it may be lost.
    pub(crate) async fn send(&self, signal: Signal, to: SocketAddr) {
        let mut poller = self.inner.clone().create_io_poller();
        poll_fn(|cx| poller.as_mut().poll_writable(cx)).await.ok();
        self.send_now(signal, to, None);
    }

    /// Takes the latest fresh answer from an address.
    pub(crate) fn take_answer(&self, from: SocketAddr) -> Option<Answer> {
        let mut taken = None;
        self.answers.send_if_modified(|answers| {
            answers.retain(|answer| {
                let is_fresh = (answer.knocked + answer.round_trip).elapsed() <= FRESH;
                let is_wanted = is_fresh && answer.from == (from.ip(), from.port());
                taken = is_wanted.then_some(*answer).or(taken);
                is_fresh && !is_wanted
            });
            false
        });
        taken
    }

    pub(crate) async fn answer(&self, from: SocketAddr) -> Answer {
        let mut answers = self.answers.subscribe();
        loop {
            if let Some(answer) = self.take_answer(from) {
                return answer;
            }
            answers.changed().await.ok();
        }
    }

    fn send_now(&self, signal: Signal, destination: SocketAddr, src_ip: Option<IpAddr>) {
        let contents = &signal.encode();
        let transmit = Transmit { destination, ecn: None, contents, segment_size: None, src_ip };
        self.inner.try_send(&transmit).ok();
    }

    fn receive(&self, signal: Signal, meta: &RecvMeta) {
        match signal {
            Signal::Knock(number) if self.listens => {
                self.send_now(Signal::Answer(number), meta.addr, meta.dst_ip);
            }
            Signal::LinkKnock(number) if self.takes_links.load(Ordering::Relaxed) => {
                self.send_now(Signal::Answer(number), meta.addr, meta.dst_ip);
            }
            Signal::Knock(_) | Signal::LinkKnock(_) => {}
            Signal::Answer(number) => {
                let time = Duration::from_micros(number.wrapping_sub(self.offset));
                let round_trip = self.opened.elapsed().checked_sub(time);
                if let Some(round_trip) = round_trip.filter(|it| *it <= LONGEST_ROUND_TRIP) {
                    let (from, knocked) = ((meta.addr.ip(), meta.addr.port()), self.opened + time);
                    self.answers.send_modify(|answers| {
                        if answers.len() == MOST_ANSWERS {
                            answers.pop_front();
                        }
                        answers.push_back(Answer { from, knocked, round_trip });
                    });
                }
            }
            Signal::Started(computer) => drop(self.starts.send(computer)),
        }
    }
}

impl AsyncUdpSocket for KnockSocket {
    fn poll_recv(
        &self,
        cx: &mut Context,
        buffers: &mut [IoSliceMut<'_>],
        metas: &mut [RecvMeta],
    ) -> Poll<io::Result<usize>> {
        let count = ready!(self.inner.poll_recv(cx, buffers, metas))?;
        for (buffer, meta) in buffers.iter().zip(metas).take(count) {
            // The system joins datagrams of one size from one sender.
            let datagrams = buffer[..meta.len].chunks(meta.stride.max(1));
            for signal in datagrams.map_while(Signal::decode) {
                self.receive(signal, meta);
                meta.len = 0;
            }
        }
        Poll::Ready(Ok(count))
    }

    fn create_io_poller(self: Arc<Self>) -> Pin<Box<dyn UdpPoller>> {
        self.inner.clone().create_io_poller()
    }

    fn try_send(&self, transmit: &Transmit) -> io::Result<()> {
        self.inner.try_send(transmit)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.inner.local_addr()
    }

    fn max_transmit_segments(&self) -> usize {
        self.inner.max_transmit_segments()
    }

    fn max_receive_segments(&self) -> usize {
        self.inner.max_receive_segments()
    }

    fn may_fragment(&self) -> bool {
        self.inner.may_fragment()
    }
}
