//! The source's half of exactly-once delivery.
//!
//! Each transmission names the unconfirmed message before it, and the target admits it only once
//! that one is decided. The source resends when the target sees a gap, when the route changes,
//! and, as a last resort, when it has heard nothing for a while.

use std::{collections::BTreeMap, time::Duration};

use postroad_model::{
    ComputerId, Timestamp,
    internal::{Epoch, Sequence, Series, Stamp},
};

use super::{Outgoing, backlog::State};
use crate::{
    Notice, Refusal,
    cluster::Route,
    ledger::{Departure, Settlement},
};

/// How much may be on its way unconfirmed, and so how much a resend can repeat.
const WINDOW_MESSAGES: u64 = 8192;
const WINDOW_BYTES: u64 = 64 << 20;
const FIRST_PROBE: Duration = Duration::from_secs(3);
const LONGEST_PROBE: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(super) struct Lane {
    /// The end of a plugin's delay.
    pub(super) held_until: Timestamp,
    pass: u32,
    /// For each epoch, the highest number known to have arrived.
    confirmed: BTreeMap<Epoch, u64>,
    /// The path that the forwarded messages took.
    path: Vec<ComputerId>,
    last_progress: Timestamp,
    patience: Duration,
}

impl Lane {
    pub(super) fn new(epoch: Epoch) -> Self {
        Self {
            held_until: Timestamp::default(),
            // So that a gap seen before a restart is not taken for a new one.
            pass: epoch as u32,
            confirmed: BTreeMap::new(),
            path: Vec::new(),
            last_progress: Timestamp::default(),
            patience: FIRST_PROBE,
        }
    }

    fn progress(&mut self, now: Timestamp) {
        (self.last_progress, self.patience) = (now, FIRST_PROBE);
    }
}

impl<T> Outgoing<T> {
    pub(super) fn lane_has_room(&self) -> bool {
        let on_the_way = [State::Loading, State::InFlight, State::Forwarded];
        self.backlog.count(&on_the_way) < WINDOW_MESSAGES
            && self.backlog.bytes(&on_the_way) < WINDOW_BYTES
    }

    pub(super) fn sequence(&self, stamp: Stamp, resend: bool) -> Sequence {
        let unconfirmed = &self.backlog.unconfirmed;
        let previous = unconfirmed.range(..stamp.number).next_back().and_then(|number| {
            let epoch = self.backlog.get(*number)?.epoch;
            Some(Stamp { series: Series { epoch, ..stamp.series }, number: *number })
        });
        Sequence {
            stamp,
            previous,
            settled_below: unconfirmed.first().copied().unwrap_or(stamp.number),
            confirmed: self.lane.confirmed.get(&stamp.series.epoch).copied().unwrap_or(0),
            resend,
            pass: self.lane.pass,
        }
    }

    pub(super) fn forwarded(&mut self, number: u64, now: Timestamp) {
        if self.backlog.count(&[State::Forwarded]) == 0 {
            self.lane.last_progress = now;
        }
        self.backlog.update(number, |slot| (slot.state, slot.taken) = (State::Forwarded, true));
    }

    pub(super) fn handle_notice(&mut self, notice: Notice, now: Timestamp) {
        match notice {
            Notice::Decided { series, through, refusals } => {
                self.decided(series.epoch, through, &refusals, now)
            }
            Notice::Gap { pass, .. } if pass == self.lane.pass => self.resend(),
            Notice::Stopped { stamp: Stamp { series, number }, mut failure } => {
                if let Some(slot) = self.backlog.get(number)
                    && slot.epoch == series.epoch
                    && slot.state != State::Leaving
                    && self.backlog.unconfirmed.contains(&number)
                {
                    // The router speaks only for the one copy that it had.
                    failure.in_doubt |= slot.attempts > 1 || slot.epoch != self.epoch;
                    self.dispose(number, Settlement::Failed(failure));
                }
            }
            Notice::Gap { .. } | Notice::Final { .. } => {}
        }
    }

    /// Resends what is forwarded once the route avoids the routers that may be sitting on it.
    pub(super) fn follow_route(&mut self, earlier: &Route, now: Timestamp) {
        if self.link().is_none() {
            return;
        }
        let other_next_hop = self.lane.path.first() != self.route.path.first();
        if other_next_hop || (self.route.whole && self.lane.path != self.route.path) {
            self.lane.path.clone_from(&self.route.path);
            self.resend();
        }
        if self.route.whole && !earlier.whole {
            self.lane.progress(now);
        }
    }

    /// While the path is broken, silence is no news, and a probe would only wait with the rest.
    pub(super) fn next_probe(&self) -> Option<Timestamp> {
        let expects_word =
            self.route.whole && !self.record.paused && self.backlog.count(&[State::Forwarded]) > 0;
        expects_word.then(|| self.lane.last_progress + self.lane.patience)
    }

    /// Resends the last forwarded message. The target then confirms all, or reports a gap.
    pub(super) fn probe_lane(&mut self, now: Timestamp) {
        self.lane.last_progress = self.lane.last_progress.min(now);
        if self.next_probe().is_none_or(|due| due > now) {
            return;
        }
        (self.lane.last_progress, self.lane.patience) =
            (now, (self.lane.patience * 2).min(LONGEST_PROBE));
        if let Some(number) = self.lane_in(&[State::Forwarded]).pop() {
            self.backlog.set(number, State::Unsent);
        }
    }

    fn resend(&mut self) {
        self.lane.pass = self.lane.pass.wrapping_add(1);
        for number in self.lane_in(&[State::Forwarded, State::InFlight]) {
            self.flights.remove(&number);
            self.backlog.set(number, State::Unsent);
        }
    }

    fn lane_in(&self, states: &[State]) -> Vec<u64> {
        let in_state = |number: &u64| {
            self.backlog.get(*number).is_some_and(|slot| states.contains(&slot.state))
        };
        // They are at the front, so the count keeps this from walking a long backlog.
        let at_most = self.backlog.count(states) as usize;
        self.backlog.unconfirmed.iter().copied().filter(in_state).take(at_most).collect()
    }

    fn decided(&mut self, epoch: Epoch, through: u64, refusals: &[Refusal], now: Timestamp) {
        for number in self.backlog.unconfirmed.range(..=through).copied().collect::<Vec<_>>() {
            let Some(&slot) = self
                .backlog
                .get(number)
                .filter(|slot| slot.epoch == epoch && slot.state != State::Leaving)
            else {
                continue;
            };
            self.lane.progress(now);
            let confirmed = self.lane.confirmed.entry(epoch).or_default();
            *confirmed = number.max(*confirmed);
            // The notice can overtake the next hop's answer, or that may have been lost in a crash.
            let departure = self.flights.remove(&number).map_or_else(
                || Departure {
                    next_hop: self.next_hop_name(),
                    attempts: slot.attempts.max(1).into(),
                    decision: None,
                },
                |flight| flight.departure,
            );
            let refusal =
                refusals.iter().find(|refusal| (refusal.first..=refusal.last).contains(&number));
            self.confirm(
                number,
                Settlement::Decided(departure, refusal.map(|refusal| refusal.failure.clone())),
            );
        }
    }
}
