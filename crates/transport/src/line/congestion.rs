//! Cubic, kept from filling the line's buffer, where no urgent message could overtake.
//!
//! The *base* is the round trip of the empty line, and the *allowance* the delay that may be added
//! to it. The window has a *cap*: what the line delivers in those two together. While the delay
//! stays low the cap grows as fast as Cubic's window can, so a fast line is Cubic's alone.

use std::{
    any::Any,
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use quinn::congestion::{Controller, ControllerFactory, CubicConfig};
use quinn_proto::RttEstimator;

use super::throttle::Throttle;

/// A quarter of the base is added, as a long line varies more.
const ALLOWANCE: Duration = Duration::from_millis(200);
/// A longer delay and a longer queue look alike, until the line is left to drain. That costs a round
/// trip, so it is done this rarely, unless the delay stays well above what is allowed.
const DRAIN_EVERY: Duration = Duration::from_secs(30);
const DRAIN_EVERY_ROUND_TRIPS: u32 = 20;
/// After so long without much to send, what was learnt of the line's rate may no longer be true.
const MEMORY: Duration = Duration::from_secs(10);
/// Losses below this share are taken for noise if there is no queue, as on a radio.
const NOISE: f64 = 0.12;
/// More packets lost at once have overrun a buffer.
const NOISE_BURST: u64 = 2;
/// About how many packets that share is taken over.
const NOISE_PACKETS: f64 = 100.0;
/// Those of IPv6 and UDP, for each datagram.
const HEADER_BYTES: u64 = 48;
/// A packet up to this size is taken for an acknowledgment, which is never in flight.
const ACK_BYTES: u64 = 100;
const LONGEST_ACK_DELAY: Duration = Duration::from_millis(25);

/// Makes the controller of each path.
#[derive(Default)]
pub(crate) struct Controllers {
    base: Option<Duration>,
    throttle: Option<Arc<Throttle>>,
}

impl Controllers {
    /// For one connection, which then keeps its rate limit when the peer's address changes.
    pub(crate) fn of_one(base: Option<Duration>) -> Self {
        Self { base, throttle: Some(Arc::default()) }
    }
}

impl ControllerFactory for Controllers {
    fn build(self: Arc<Self>, now: Instant, mtu: u16) -> Box<dyn Controller> {
        let cubic = Arc::new(CubicConfig::default()).build(now, mtu);
        Box::new(Capped {
            cap: cubic.initial_window(),
            cubic: Cubic(cubic),
            throttle: self.throttle.clone().unwrap_or_default(),
            mtu: mtu.into(),
            base: self.base,
            latest: self.base.unwrap_or_default(),
            smoothed: self.base.unwrap_or_default(),
            delivered: 0,
            deliveries: VecDeque::new(),
            batch: None,
            in_flight: 0,
            has_used_gap: false,
            lost_share: 0.0,
            was_empty: false,
            base_seen: now,
            delay_allowed: now,
            window_used: now,
            drains_until: None,
        })
    }
}

struct Cubic(Box<dyn Controller>);

impl Clone for Cubic {
    fn clone(&self) -> Self {
        Self(self.0.clone_box())
    }
}

/// The packets of one acknowledgment.
#[derive(Clone, Copy)]
struct Batch {
    last_sent: Instant,
    bytes: u64,
}

#[derive(Clone)]
pub(super) struct Capped {
    cubic: Cubic,
    pub(super) throttle: Arc<Throttle>,
    mtu: u64,
    cap: u64,
    base: Option<Duration>,
    /// Round trips.
    latest: Duration,
    smoothed: Duration,
    /// The bytes acknowledged so far, and what that count was at each acknowledgment of the last
    /// round trip.
    delivered: u64,
    deliveries: VecDeque<(Instant, u64)>,
    batch: Option<Batch>,
    /// Close to quinn's own count, which it tells only at each acknowledgment.
    in_flight: u64,
    /// Whether a packet has passed the full window since the last acknowledgment.
    has_used_gap: bool,
    lost_share: f64,
    /// Whether nothing was in flight, so that the next round trip is the base.
    was_empty: bool,
    /// When each was last so.
    base_seen: Instant,
    delay_allowed: Instant,
    window_used: Instant,
    drains_until: Option<Instant>,
}

impl Capped {
    /// The window, but for the moments in which the line drains or the throttle is shut.
    pub(super) fn usual_window(&self) -> u64 {
        let trip = (self.smoothed + LONGEST_ACK_DELAY).as_secs_f64();
        let limit = self.throttle.rate().map_or(u64::MAX, |rate| (rate as f64 * trip) as u64);
        let window = self.cubic.0.window().min(self.cap).min(limit.saturating_add(self.mtu));
        window.max(2 * self.mtu + 1)
    }

    /// The bytes that were delivered while a packet was in flight, its own among them.
    fn delivered_since(&mut self, sent: Instant, now: Instant) -> u64 {
        while self.deliveries.get(1).is_some_and(|(at, _)| *at <= sent) {
            self.deliveries.pop_front();
        }
        let before = self.deliveries.front().filter(|(at, _)| *at <= sent).map_or(0, |it| it.1);
        // A peer that acknowledges only old packets must not make the list grow without limit.
        let step = self.latest / 256;
        match self.deliveries.back_mut() {
            Some((at, delivered)) if now <= *at + step => *delivered = self.delivered,
            _ => self.deliveries.push_back((now, self.delivered)),
        }
        self.delivered - before
    }

    fn follow_delay(&mut self, batch: Batch, is_app_limited: bool, now: Instant) {
        let trip = now.saturating_duration_since(batch.last_sent);
        self.latest = trip;
        let flight = self.delivered_since(batch.last_sent, now);
        let base = self.base.filter(|_| !self.was_empty).map_or(trip, |base| base.min(trip));
        self.base = Some(base);
        let allowance = ALLOWANCE + base / 4;
        let allowed = base + allowance;
        // quinn sends only whole packets, so round up.
        let fitting = || (flight as f64 * allowed.div_duration_f64(trip)) as u64 + self.mtu;
        if trip <= base + allowance / 4 {
            self.base_seen = now;
            if !is_app_limited {
                self.cap = self.cap.saturating_add(batch.bytes);
            }
        } else if trip <= allowed {
            self.cap = self.cap.max(fitting());
        } else {
            self.cap = fitting();
        }
        if flight > self.initial_window() {
            self.window_used = now;
        }
        if trip <= allowed + allowed / 4 {
            self.delay_allowed = now;
        }

        let unseen = now.saturating_duration_since(self.base_seen);
        let is_due = unseen > DRAIN_EVERY.max(trip * DRAIN_EVERY_ROUND_TRIPS)
            || now.saturating_duration_since(self.delay_allowed) > trip * 3;
        if is_due && self.cap < self.cubic.0.window() && self.drains_until.is_none() {
            self.drains_until = Some(now + trip * 2);
        }
    }

    fn note_fate(&mut self, bytes: u64, is_lost: bool) {
        let weight = (bytes as f64 / self.mtu as f64 / NOISE_PACKETS).min(1.0);
        self.lost_share += (f64::from(u8::from(is_lost)) - self.lost_share) * weight;
    }

    fn has_queue(&self) -> bool {
        self.base.is_none_or(|base| self.latest > base + base / 8)
    }
}

impl Controller for Capped {
    fn on_sent(&mut self, now: Instant, bytes: u64, last_packet_number: u64) {
        self.cubic.0.on_sent(now, bytes, last_packet_number);
        if bytes > ACK_BYTES {
            self.has_used_gap |=
                self.throttle.wants_gap() && self.in_flight + self.mtu >= self.usual_window();
            self.in_flight += bytes;
        }
        if now.saturating_duration_since(self.window_used) > MEMORY.max(self.smoothed * 4) {
            (self.cap, self.window_used) = (self.cap.min(self.initial_window()), now);
        }
        self.throttle.note_sent(bytes + bytes.div_ceil(self.mtu) * HEADER_BYTES, now);
    }

    fn on_ack(
        &mut self,
        now: Instant,
        sent: Instant,
        bytes: u64,
        is_app_limited: bool,
        rtt: &RttEstimator,
    ) {
        let batch = self.batch.get_or_insert(Batch { last_sent: sent, bytes: 0 });
        *batch = Batch { last_sent: batch.last_sent.max(sent), bytes: batch.bytes + bytes };
        // Cubic must not grow a window that is not being tried.
        let is_capped = self.cubic.0.window() > self.cap.saturating_add(batch.bytes + self.mtu);
        self.cubic.0.on_ack(now, sent, bytes, is_app_limited || is_capped, rtt);
        self.delivered += bytes;
        self.smoothed = rtt.get();
        self.note_fate(bytes, false);
    }

    fn on_end_acks(
        &mut self,
        now: Instant,
        in_flight: u64,
        is_app_limited: bool,
        largest: Option<u64>,
    ) {
        self.cubic.0.on_end_acks(now, in_flight, is_app_limited, largest);
        (self.in_flight, self.has_used_gap) = (in_flight, false);
        if let Some(batch) = self.batch.take() {
            self.follow_delay(batch, is_app_limited, now);
            self.was_empty = in_flight == 0;
        }
        if self.drains_until.take_if(|until| in_flight == 0 || *until <= now).is_some() {
            (self.base_seen, self.delay_allowed) = (now, now);
            // While the peer sends too, the packets that carry our acknowledgments remain.
            self.was_empty = in_flight <= 2 * self.mtu;
        }
    }

    fn on_congestion_event(&mut self, now: Instant, sent: Instant, lasting: bool, lost: u64) {
        self.note_fate(lost, true);
        self.in_flight = self.in_flight.saturating_sub(lost);
        // With nothing lost, a router has marked a packet to say that it is congested.
        let is_noise = (1..=NOISE_BURST * self.mtu).contains(&lost) && self.lost_share <= NOISE;
        if lasting || !is_noise || self.has_queue() {
            self.cubic.0.on_congestion_event(now, sent, lasting, lost);
        }
    }

    fn on_mtu_update(&mut self, mtu: u16) {
        self.mtu = mtu.into();
        self.cubic.0.on_mtu_update(mtu);
    }

    /// quinn sends a packet only if that leaves the window not quite full.
    fn window(&self) -> u64 {
        if self.throttle.is_shut() {
            return self.mtu;
        }
        let window = if self.drains_until.is_some() { self.mtu + 1 } else { self.usual_window() };
        let has_gap = self.throttle.wants_gap() && !self.has_used_gap;
        if has_gap { window.max(self.in_flight + 2 * self.mtu) } else { window }
    }

    fn clone_box(&self) -> Box<dyn Controller> {
        Box::new(self.clone())
    }

    fn initial_window(&self) -> u64 {
        self.cubic.0.initial_window()
    }

    fn into_any(self: Box<Self>) -> Box<dyn Any> {
        self
    }
}
