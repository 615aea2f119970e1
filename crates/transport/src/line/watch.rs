//! Carries out a link's keep-alives and its rate limit.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
};

use bytes::Bytes;
use postroad_model::{Error, Transport, error};
use postroad_protocol::LinkTerms;
use quinn::{Connection, ConnectionStats};
use tokio::time::{Instant, timeout_at};

use super::{
    congestion::Capped,
    liveness::{Conditions, Counts, Liveness, Step},
    throttle::Throttle,
};

pub(crate) const SEND_WINDOW_BYTES: u64 = 16 << 20;

/// The line of one link. Nothing else keeps the link alive or finds it dead, so
/// [`watch`](Self::watch) must run for as long as it lasts.
#[derive(Clone, Debug)]
pub struct Line(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    connection: Connection,
    transport: Transport,
    throttle: Arc<Throttle>,
    is_metered: AtomicBool,
    awaits_answers: AtomicBool,
    under_way: AtomicUsize,
    is_doubted: AtomicBool,
}

/// While one is held, a dead peer is noticed quickly.
#[derive(Debug)]
pub struct UnderWay(Line);

impl Drop for UnderWay {
    fn drop(&mut self) {
        self.0.0.under_way.fetch_sub(1, SeqCst);
    }
}

impl Line {
    pub fn new(connection: Connection, transport: Transport) -> Self {
        Self(Arc::new(Shared {
            throttle: controller(&connection).throttle,
            connection,
            transport,
            is_metered: false.into(),
            awaits_answers: false.into(),
            under_way: 0.into(),
            is_doubted: false.into(),
        }))
    }

    pub fn connection(&self) -> &Connection {
        &self.0.connection
    }

    pub fn keep_to(&self, terms: LinkTerms) {
        self.0.is_metered.store(terms.metered, SeqCst);
        self.0.throttle.set_rate(terms.rate.map(|bits| bits / 8));
    }

    pub fn is_metered(&self) -> bool {
        self.0.is_metered.load(SeqCst)
    }

    /// About how many bytes a second this end can send. Until much has been sent, it is a guess.
    pub fn rate(&self) -> u64 {
        let connection = self.connection();
        let window = controller(connection).usual_window();
        let rate = (window as f64 / connection.rtt().as_secs_f64()) as u64;
        rate.min(self.0.throttle.rate().unwrap_or(u64::MAX))
    }

    /// While it is set, a dead peer is noticed quickly.
    pub fn set_awaits_answers(&self, awaits: bool) {
        if !self.0.awaits_answers.swap(awaits, SeqCst) && awaits {
            self.0.throttle.wake.notify_one();
        }
    }

    pub fn under_way(&self) -> UnderWay {
        self.0.under_way.fetch_add(1, SeqCst);
        self.0.throttle.wake.notify_one();
        UnderWay(self.clone())
    }

    /// Sends a keep-alive now. A peer that has started again answers that the link is gone.
    pub fn doubt(&self) {
        self.0.is_doubted.store(true, SeqCst);
        self.0.throttle.wake.notify_one();
    }

    /// Runs until the peer is dead. It does not close the connection.
    pub async fn watch(&self) -> Error {
        let Shared { connection, transport, throttle, .. } = &*self.0;
        let mut liveness = Liveness::new(*transport, connection.side().is_client(), Instant::now());
        let mut owed = Owed::default();
        loop {
            let now = Instant::now();
            let stats = connection.stats();
            let is_stuck = owed.is_stuck(&stats);
            if is_stuck {
                throttle.ask_for_gap();
            }
            if throttle.open(now.into_std()) || is_stuck {
                // It is the setting's side effect that is wanted: quinn looks at its window again.
                connection.set_send_window(SEND_WINDOW_BYTES);
            }
            let (counts, conditions) = self.read(&stats);
            let until = match liveness.step(counts, conditions, now) {
                Step::Dead => {
                    return error!(ComputerUnreachable, "the other side stopped answering");
                }
                Step::KeepAlive => {
                    // The least that must be acknowledged. Release 0.1.0 takes none, but sends its own.
                    connection.send_datagram(Bytes::new()).ok();
                    continue;
                }
                Step::Watch(until) => until,
                Step::Doze(until) => {
                    throttle.doze();
                    until
                }
            };
            let until = throttle.opens_at().map_or(until, |opens| until.min(opens.into()));
            timeout_at(until, throttle.wake.notified()).await.ok();
        }
    }

    fn read(&self, stats: &ConnectionStats) -> (Counts, Conditions) {
        let sent = stats.frame_tx;
        let counts = Counts {
            bytes_received: stats.udp_rx.bytes,
            questions: sent.stream + sent.ping + sent.immediate_ack,
            challenges: stats.frame_rx.path_challenge,
        };
        let conditions = Conditions {
            round_trip: stats.path.rtt,
            is_metered: self.is_metered(),
            is_in_use: self.0.awaits_answers.load(SeqCst) || self.0.under_way.load(SeqCst) > 0,
            is_doubted: self.0.is_doubted.swap(false, SeqCst),
        };
        (counts, conditions)
    }
}

/// Follows whether the peer may be waiting for an acknowledgment.
#[derive(Default)]
struct Owed {
    frames_received: u64,
    datagrams_sent: u64,
    has_just_received: bool,
}

impl Owed {
    /// Whether something had just come at the last look, and nothing has been sent since.
    fn is_stuck(&mut self, stats: &ConnectionStats) -> bool {
        let frames_received = stats.frame_rx.stream + stats.frame_rx.datagram;
        let datagrams_sent = stats.udp_tx.datagrams;
        let is_stuck = self.has_just_received && datagrams_sent == self.datagrams_sent;
        let has_just_received = frames_received > self.frames_received;
        *self = Self { frames_received, datagrams_sent, has_just_received };
        is_stuck
    }
}

fn controller(connection: &Connection) -> Capped {
    *connection.congestion_state().into_any().downcast().expect("every connection has one")
}
