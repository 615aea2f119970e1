//! The two ways to a peer that has a WebSocket address.
//!
//! UDP is dialled as [`dialling`](super::dialling) says, and the WebSocket beside it a moment later,
//! so that neither waits for the other to fail. The dialler of a link over WebSocket keeps trying UDP.

use std::time::Duration;

use postroad_model::{Timestamp, Transport};
use postroad_protocol::{Effort, Reason, ReasonCode};

use super::contest::Connection;

const UDP_HEAD_START: Duration = Duration::from_millis(500);
const FIRST_RETRY: Duration = Duration::from_millis(200);

// The bytes a second that failed attempts at a WebSocket may cost. 35 make 3 MB a day, and UDP takes
// half of that. The rare patient attempts and lookups come on top.
const BUDGET_BESIDE_UDP: f64 = 4.4;
const BUDGET_AFTER_WEBSOCKET: f64 = 11.0;
const BUDGET_ALONE: f64 = 24.0;
/// How many times longer a metered computer pauses.
const THRIFT: u32 = 10;
/// About what it costs to be turned away after a handshake.
pub const HANDSHAKE_BYTES: u64 = 10_000;

/// Long enough for the slowest line, but TCP asks some eight times meanwhile.
const PATIENT: Duration = Duration::from_secs(20);
/// Ends before TCP asks a second time.
const BRIEF: Duration = Duration::from_millis(950);
const PATIENT_EVERY: u32 = 32;
const LONGEST_LOOKUP_PAUSE: Duration = Duration::from_secs(300);

// Trying UDP from a link over WebSocket is one knock.
const FIRST_TRY: Duration = Duration::from_secs(2);
const LONGEST_TRY_PAUSE: Duration = Duration::from_secs(30);
const LOOK_UP_EVERY: u32 = 32;
const INSIST_EVERY: u32 = 1024;

/// A connection over UDP that falls silent sooner than this is a *setback*. Some firewalls pass a few
/// packets and no more, and some paths pass only small ones.
const YOUTH: Duration = Duration::from_secs(300);
const LONGEST_DISTRUST: Duration = Duration::from_secs(3600);
const WEBSOCKET_HEAD_START: Duration = Duration::from_secs(3);

/// How an attempt at a WebSocket ended without a connection.
#[derive(Clone, Debug)]
pub enum Unreached {
    /// Nothing came back. The number is about how many bytes it cost.
    Silent(Reason, u64),
    /// Something answered, but not as the peer would. With the same number.
    Refused(Reason, u64),
    /// Another connection to the peer came first.
    GaveWay,
}

#[derive(Clone, Copy, Debug)]
struct LastLink {
    transport: Transport,
    dialled: bool,
    round_trip: Duration,
    since: Timestamp,
    is_up: bool,
}

#[derive(Debug, Default)]
struct Way {
    active: bool,
    not_before: Timestamp,
    /// The failures since a link last came up, and the cause of the latest.
    failures: u32,
    cause: Option<Reason>,
}

impl Way {
    fn fail(&mut self, cause: Reason) {
        (self.active, self.cause) = (false, Some(cause));
        self.failures = self.failures.saturating_add(1);
    }
}

#[derive(Debug, Default)]
pub(super) struct Ways {
    /// Whether the peer has a UDP address.
    pub(super) has_udp: bool,
    /// Whether this computer is, or its last link to the peer was.
    pub(super) is_metered: bool,
    udp: Way,
    websocket: Way,
    wants_websocket: bool,
    last: Option<LastLink>,
    /// When dialling began, while there is no link.
    sought_since: Option<Timestamp>,
    /// What an attempt at the WebSocket costs.
    cost: u64,
    /// Whether the last one went unanswered.
    is_silent: bool,
    looked_up: Timestamp,
    /// How many UDP has had since it last worked well.
    setbacks: u32,
    /// Until when UDP is not dialled, though there is no link.
    udp_held_until: Option<Timestamp>,
}

/// What to begin.
impl Ways {
    /// Asks for one attempt at the WebSocket.
    pub(super) fn want(&mut self) {
        self.wants_websocket = true;
    }

    /// Whether to begin an attempt over UDP that [`dialling`](super::dialling) finds due.
    pub(super) fn allows_udp(&self) -> bool {
        self.has_udp && self.udp_held_until.is_none()
    }

    pub(super) fn udp_began(&mut self) {
        self.udp.active = true;
    }

    /// Begins an attempt at the WebSocket, if one is due.
    pub(super) fn begin_websocket(&mut self, now: Timestamp) -> Option<Effort> {
        self.udp_held_until.take_if(|until| *until <= now);
        if self.wants_websocket && self.sought_since.is_none() {
            let udp_is_first = self.has_udp && self.udp_held_until.is_none();
            self.websocket.not_before =
                now + if udp_is_first { UDP_HEAD_START } else { FIRST_RETRY };
            self.sought_since = Some(now);
        }
        self.websocket_due().filter(|due| *due <= now)?;
        (self.wants_websocket, self.websocket.active) = (false, true);
        let is_slow = self.last.is_some_and(|link| link.round_trip * 3 > BRIEF);
        let is_patient = is_slow || !self.is_silent || self.is_patient_turn();
        let lookup_pause = self.outage_pause(now).min(LONGEST_LOOKUP_PAUSE * self.thrift());
        let looks_up = now.since(self.looked_up) >= lookup_pause;
        if looks_up {
            self.looked_up = now;
        }
        Some(Effort {
            patience: if is_patient { PATIENT } else { BRIEF },
            looks_up,
            ..Effort::FULL
        })
    }

    /// The try of UDP to begin from a link over WebSocket, if one is due.
    pub(super) fn due_try(&self, now: Timestamp) -> Option<Effort> {
        self.try_due().filter(|due| *due <= now)?;
        let patience = FIRST_TRY + self.last?.round_trip * 4;
        let is_turn = |every| (self.udp.failures + 1).is_multiple_of(every);
        Some(Effort {
            patience,
            first_gap: patience * 2,
            longest_gap: patience * 2,
            looks_up: is_turn(LOOK_UP_EVERY),
            insists: is_turn(INSIST_EVERY),
        })
    }

    pub(super) fn next_deadline(&self) -> Option<Timestamp> {
        [self.websocket_due(), self.try_due(), self.udp_held_until].into_iter().flatten().min()
    }

    fn websocket_due(&self) -> Option<Timestamp> {
        (self.wants_websocket && !self.websocket.active).then_some(self.websocket.not_before)
    }

    fn try_due(&self) -> Option<Timestamp> {
        let is_ours = self.last.is_some_and(|link| link.is_up && link.dialled);
        (is_ours && self.last_was_websocket() && self.has_udp && !self.udp.active)
            .then_some(self.udp.not_before)
    }

    /// The line may be slower than is known, above all if there has never been a link on it.
    fn is_patient_turn(&self) -> bool {
        let failures = self.websocket.failures;
        failures.is_multiple_of(PATIENT_EVERY)
            || (self.last.is_none() && failures.is_power_of_two())
    }

    /// A pause that is short beside the outage so far.
    fn outage_pause(&self, now: Timestamp) -> Duration {
        let outage = self.sought_since.map_or(Duration::ZERO, |since| now.since(since));
        if self.is_metered { outage } else { outage / 2 }
    }
}

/// What has come of it.
impl Ways {
    pub(super) fn connected(&mut self, connection: &Connection, now: Timestamp) {
        let Connection { transport, dialled, round_trip, .. } = *connection;
        self.last = Some(LastLink { transport, dialled, round_trip, since: now, is_up: true });
        (self.wants_websocket, self.sought_since, self.udp_held_until) = (false, None, None);
        if dialled {
            self.way(transport).active = false;
        }
        for way in [&mut self.udp, &mut self.websocket] {
            *way = Way { active: way.active, ..Way::default() };
        }
        self.udp.not_before = now + self.distrust();
    }

    /// Notes the end of the link. `is_meant` is whether either side chose to end it.
    pub(super) fn lost(&mut self, is_meant: bool, now: Timestamp) {
        let Some(link) = &mut self.last else { return };
        link.is_up = false;
        let LastLink { transport, since, round_trip, .. } = *link;
        if transport == Transport::Udp && now.since(since) >= YOUTH {
            self.setbacks = 0;
        } else if transport == Transport::Udp && !is_meant {
            self.setbacks = self.setbacks.saturating_add(1);
        }
        self.udp.cause = None;
        self.hold_udp_if_distrusted(round_trip, now);
    }

    /// Notes that an attempt over UDP was answered, and yet led to no link.
    pub(super) fn udp_let_down(&mut self, round_trip: Duration, now: Timestamp) {
        self.setbacks = self.setbacks.saturating_add(1);
        self.udp.not_before = now + self.distrust();
        self.hold_udp_if_distrusted(round_trip, now);
    }

    pub(super) fn udp_failed(&mut self, cause: Reason, now: Timestamp) {
        self.udp.fail(cause);
        let pause = FIRST_TRY * (1 << (self.udp.failures - 1).min(8));
        let pause = pause.min(LONGEST_TRY_PAUSE * self.thrift());
        self.udp.not_before = self.udp.not_before.max(now + pause);
    }

    /// The pause grows with the outage, until it is as long as the budget takes to pay for an attempt.
    pub(super) fn websocket_failed(&mut self, how: Unreached, now: Timestamp) {
        let is_silent = matches!(how, Unreached::Silent(..));
        let (Unreached::Silent(cause, cost) | Unreached::Refused(cause, cost)) = how else {
            (self.websocket.active, self.websocket.not_before) = (false, now + UDP_HEAD_START);
            self.wants_websocket = self.sought_since.is_some();
            return;
        };
        // The budgets leave room for the rare patient attempt, so no long pause need follow it.
        if !(is_silent && self.is_patient_turn()) {
            self.cost = cost;
        }
        self.is_silent = is_silent;
        self.websocket.fail(cause);
        self.udp_held_until = None;
        let budget = match (self.has_udp, self.last_was_websocket()) {
            (false, _) => BUDGET_ALONE,
            (true, true) => BUDGET_AFTER_WEBSOCKET,
            (true, false) => BUDGET_BESIDE_UDP,
        };
        let paid_for = Duration::from_secs_f64(self.cost as f64 / budget) * self.thrift();
        let pause = paid_for.min(self.outage_pause(now));
        self.websocket.not_before = now + pause.max(FIRST_RETRY);
    }

    pub(super) fn is_dialling_udp(&self) -> bool {
        self.udp.active
    }

    /// What has failed on each way. None while UDP, which is tried first, may yet succeed.
    pub(super) fn cause(&self) -> Option<Reason> {
        let is_said = |cause: &&Reason| cause.code != ReasonCode::OTHER;
        let (udp, websocket) = (self.udp.cause.as_ref(), self.websocket.cause.as_ref());
        // What the peer itself has said makes the silence of the other way unimportant.
        let said = udp.filter(is_said).or(websocket.filter(is_said));
        said.cloned().or_else(|| match (udp, websocket) {
            (Some(udp), Some(websocket)) if udp != websocket => {
                Some(Reason::new(ReasonCode::OTHER, format!("{udp}; {websocket}")))
            }
            _ if self.has_udp => udp.cloned(),
            _ => websocket.cloned(),
        })
    }

    /// When the WebSocket may next be dialled.
    pub(super) fn retry_at(&self) -> Timestamp {
        self.websocket.not_before
    }

    /// How long a link over WebSocket is kept before UDP is tried.
    fn distrust(&self) -> Duration {
        (FIRST_TRY * 4_u32.pow(self.setbacks.min(8))).min(LONGEST_DISTRUST * self.thrift())
    }

    /// One setback may be chance. After two, UDP would win each race only to fail again.
    fn hold_udp_if_distrusted(&mut self, round_trip: Duration, now: Timestamp) {
        if self.setbacks >= 2 && !self.last.is_some_and(|link| link.is_up) {
            self.udp_held_until = Some(now + WEBSOCKET_HEAD_START + round_trip * 12);
        }
    }

    fn last_was_websocket(&self) -> bool {
        self.last.is_some_and(|link| link.transport == Transport::Websocket)
    }

    fn thrift(&self) -> u32 {
        if self.is_metered { THRIFT } else { 1 }
    }

    fn way(&mut self, transport: Transport) -> &mut Way {
        if transport == Transport::Udp { &mut self.udp } else { &mut self.websocket }
    }
}
