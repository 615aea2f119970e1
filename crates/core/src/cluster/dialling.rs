//! When to dial each peer, and how much each attempt may send.
//!
//! A peer that stays silent is sent little but knocks, of 40 bytes with their IP headers.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use postroad_model::{ComputerId, Timestamp};
use postroad_protocol::{Effort, ReasonCode};

const FIRST_RETRY: Duration = Duration::from_millis(100);
/// Low, so that a backlog starts to move within seconds of a peer's return.
const LONGEST_RETRY: Duration = Duration::from_secs(1);
/// Only an upgrade mends a mismatch of versions, and that takes longer than a restart.
const VERSION_RETRY: Duration = Duration::from_secs(5);

/// Most outages end within this time, so it is worth knocking often.
const SHORT_OUTAGE: Duration = Duration::from_secs(20);
const SHORT_PATIENCE: Duration = Duration::from_secs(5);

/// How often each thing is done in a long outage.
struct Pace {
    knock: Duration,
    look_up: Duration,
    insist: Duration,
}

/// About 1.5 MB a day.
const USUAL: Pace = Pace {
    knock: Duration::from_millis(4500),
    look_up: Duration::from_secs(60),
    insist: Duration::from_secs(20 * 60),
};
/// About 0.17 MB a day.
const METERED: Pace = Pace {
    knock: Duration::from_secs(30),
    look_up: Duration::from_secs(30 * 60),
    insist: Duration::from_secs(3 * 60 * 60),
};

/// The attempts since there was last a link.
#[derive(Debug)]
struct Outage {
    began: Timestamp,
    looked_up: Timestamp,
    insisted: Timestamp,
}

impl Outage {
    fn new(now: Timestamp) -> Self {
        Self { began: now, looked_up: now, insisted: now }
    }

    fn next_effort(&mut self, pace: &Pace, now: Timestamp) -> Effort {
        let age = now.since(self.began);
        let mut effort = Effort { patience: SHORT_PATIENCE, insists: false, ..Effort::FULL };
        if age >= SHORT_OUTAGE {
            // Once as the outage turns long, since knocks may no longer pass where handshakes do.
            effort.insists = self.insisted == self.began || now.since(self.insisted) >= pace.insist;
            effort.looks_up =
                effort.insists || now.since(self.looked_up) >= (age / 2).min(pace.look_up);
            effort.patience =
                if effort.insists { pace.knock.max(Effort::FULL.patience) } else { pace.knock };
            (effort.first_gap, effort.longest_gap) = (pace.knock, pace.knock);
        }
        if effort.looks_up {
            self.looked_up = now;
        }
        if effort.insists {
            self.insisted = now;
        }
        effort
    }
}

#[derive(Debug, Default)]
struct Attempts {
    active: bool,
    /// Whether someone asked for the link since the last attempt.
    wanted: bool,
    failures: u32,
    not_before: Timestamp,
    outage: Option<Outage>,
    /// Whether its last link was.
    is_metered: bool,
}

#[derive(Debug)]
pub(super) struct Dialling {
    peers: BTreeMap<ComputerId, Attempts>,
    /// The peers that are wanted and not being dialled, by when they may be.
    due: BTreeSet<(Timestamp, ComputerId)>,
    /// Whether this computer is.
    pub(super) is_metered: bool,
    /// Spreads the retries of the many peers that lose one router together.
    random: fastrand::Rng,
}

impl Dialling {
    pub(super) fn new(seed: u64) -> Self {
        let (peers, due) = Default::default();
        Self { peers, due, is_metered: false, random: fastrand::Rng::with_seed(seed) }
    }

    pub(super) fn want(&mut self, peer: ComputerId) {
        let attempts = self.peers.entry(peer).or_default();
        attempts.wanted = true;
        self.due.extend((!attempts.active).then_some((attempts.not_before, peer)));
    }

    pub(super) fn connected(&mut self, peer: ComputerId, is_metered: bool) {
        if let Some(earlier) =
            self.peers.insert(peer, Attempts { is_metered, ..Attempts::default() })
        {
            self.due.remove(&(earlier.not_before, peer));
        }
    }

    /// Notes a failed attempt or a lost link, and returns the earliest time for the next attempt.
    pub(super) fn failed(
        &mut self,
        peer: ComputerId,
        code: ReasonCode,
        now: Timestamp,
    ) -> Timestamp {
        let attempts = self.peers.entry(peer).or_default();
        self.due.remove(&(attempts.not_before, peer));
        let pause = match code {
            ReasonCode::UNSUPPORTED_VERSION => VERSION_RETRY,
            _ => (FIRST_RETRY * (1 << attempts.failures.min(8))).min(LONGEST_RETRY),
        };
        attempts.outage.get_or_insert(Outage::new(now));
        attempts.active = false;
        attempts.failures = attempts.failures.saturating_add(1);
        attempts.not_before = now + pause.mul_f64(0.5 + self.random.f64() / 2.0);
        self.due.extend(attempts.wanted.then_some((attempts.not_before, peer)));
        attempts.not_before
    }

    /// Begins the attempts that are due, and gives up on peers that are not members.
    pub(super) fn begin(
        &mut self,
        is_member: impl Fn(ComputerId) -> bool,
        now: Timestamp,
    ) -> Vec<(ComputerId, Effort)> {
        let mut begun = Vec::new();
        while let Some(&(_, peer)) = self.due.first().filter(|(at, _)| *at <= now) {
            self.due.pop_first();
            let attempts = self.peers.entry(peer).or_default();
            (attempts.wanted, attempts.active) = (false, is_member(peer));
            let pace = if self.is_metered || attempts.is_metered { &METERED } else { &USUAL };
            let effort =
                attempts.outage.as_mut().map_or(Effort::FULL, |it| it.next_effort(pace, now));
            begun.extend(attempts.active.then_some((peer, effort)));
        }
        begun
    }

    pub(super) fn next_deadline(&self) -> Option<Timestamp> {
        self.due.first().map(|(at, _)| *at)
    }
}
