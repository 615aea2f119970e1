//! When to dial each peer.

use std::{collections::BTreeMap, time::Duration};

use postroad_model::{ComputerId, Timestamp};
use postroad_protocol::ReasonCode;

const FIRST_RETRY: Duration = Duration::from_millis(100);
/// Low, so that a backlog starts to move within seconds of a peer's return.
const LONGEST_RETRY: Duration = Duration::from_secs(1);
/// Only an upgrade mends a mismatch of versions, and that takes longer than a restart.
const VERSION_RETRY: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
struct Attempts {
    active: bool,
    /// Whether someone asked for the link since the last attempt.
    wanted: bool,
    failures: u32,
    not_before: Timestamp,
}

#[derive(Debug)]
pub(super) struct Dialling {
    peers: BTreeMap<ComputerId, Attempts>,
    /// Spreads the retries of the many peers that lose one router together.
    random: fastrand::Rng,
}

impl Dialling {
    pub(super) fn new(seed: u64) -> Self {
        Self { peers: BTreeMap::new(), random: fastrand::Rng::with_seed(seed) }
    }

    pub(super) fn want(&mut self, peer: ComputerId) {
        self.peers.entry(peer).or_default().wanted = true;
    }

    pub(super) fn connected(&mut self, peer: ComputerId) {
        self.peers.remove(&peer);
    }

    /// Notes a failed attempt or a lost link, and returns the earliest time for the next attempt.
    pub(super) fn failed(
        &mut self,
        peer: ComputerId,
        code: ReasonCode,
        now: Timestamp,
    ) -> Timestamp {
        let attempts = self.peers.entry(peer).or_default();
        let pause = match code {
            ReasonCode::UNSUPPORTED_VERSION => VERSION_RETRY,
            _ => (FIRST_RETRY * (1 << attempts.failures.min(8))).min(LONGEST_RETRY),
        };
        attempts.active = false;
        attempts.failures = attempts.failures.saturating_add(1);
        attempts.not_before = now + pause.mul_f64(0.5 + self.random.f64() / 2.0);
        attempts.not_before
    }

    /// Begins the attempts that are due, and gives up on peers that are not members.
    pub(super) fn begin(
        &mut self,
        is_member: impl Fn(ComputerId) -> bool,
        now: Timestamp,
    ) -> Vec<ComputerId> {
        let mut begun = Vec::new();
        for (peer, attempts) in &mut self.peers {
            if attempts.wanted && !attempts.active && attempts.not_before <= now {
                (attempts.wanted, attempts.active) = (false, is_member(*peer));
                begun.extend(attempts.active.then_some(*peer));
            }
        }
        begun
    }

    pub(super) fn next_deadline(&self) -> Option<Timestamp> {
        let due = self.peers.values().filter(|attempts| attempts.wanted && !attempts.active);
        due.map(|attempts| attempts.not_before).min()
    }
}
