//! The source's half of exactly-once delivery.
//!
//! Each transmission names the unconfirmed message before it, and the target admits it only once
//! that one is decided. The source resends only when the target sees a gap, which a poll makes it
//! look for. When the target's queue is full, the source takes everything back until there is room.
//!
//! A target that was restored or wiped has lost messages that it confirmed. So whenever either end
//! has started again, the source *audits* the lane: it tells the target how far it was confirmed.

use std::ops::RangeInclusive;

use postroad_model::{Class, ComputerId, Timestamp, internal::Failure};
use postroad_protocol::{Epoch, LaneHeader, Series, Stamp};

use super::{
    Outgoing, Output,
    backlog::{Slot, State},
    lane::{FIRST_WAIT, LONGEST_WAIT, WINDOW_BYTES, WINDOW_MESSAGES},
};
use crate::{
    Notice, Refusal, Section,
    cluster::Route,
    ledger::{Departure, Disposition, Proposal},
    state::commit::{band_of, band_range},
};

impl<T> Outgoing<T> {
    pub(super) fn lane_has_room(&self, number: u64, slot: &Slot) -> bool {
        let first = self.backlog.unconfirmed.first().copied().unwrap_or(number);
        let is_held_back = self.lane.window < WINDOW_MESSAGES && number - first >= self.lane.window;
        let on_the_way = [State::Loading, State::InFlight, State::Forwarded];
        let fits = self.backlog.count(&on_the_way) < WINDOW_MESSAGES
            && self.backlog.bytes(&on_the_way) < WINDOW_BYTES;
        !is_held_back && (fits || slot.attempts > 0)
    }

    pub(super) fn lane_header(&self, stamp: Stamp, resend: bool) -> LaneHeader {
        let unconfirmed = &self.backlog.unconfirmed;
        let previous = unconfirmed.range(..stamp.number).next_back().and_then(|number| {
            let epoch = self.backlog.get(*number)?.epoch;
            Some(Stamp { series: Series { epoch, ..stamp.series }, number: *number })
        });
        LaneHeader {
            stamp,
            previous,
            unconfirmed_from: unconfirmed.first().copied().unwrap_or(stamp.number),
            confirmed: self.lane.confirmed.get(&stamp.series.epoch).copied().unwrap_or(0),
            resend,
            pass: self.lane.pass,
        }
    }

    pub(super) fn forwarded(&mut self, number: u64, now: Timestamp) {
        if self.backlog.count(&[State::Forwarded]) == 0 {
            self.lane.last_progress = now;
        }
        if self.lane.full_for.is_some_and(|full_for| full_for < number) {
            // The source has given up on that one.
            self.lane.end_wait_for_room(now);
        }
        self.backlog
            .update(number, |slot| (slot.state, slot.was_accepted) = (State::Forwarded, true));
    }

    pub(super) fn handle_notice(&mut self, notice: Notice, now: Timestamp) {
        match notice {
            Notice::Decided { series, through, refusals } => {
                // A hidden copy's message was admitted before, so a target lists it as refused
                // only if it has lost it. It may have been received first, so it fails in doubt and
                // is not sent again.
                for Refusal { first, last, failure } in &refusals {
                    let failure = Failure { in_doubt: true, ..failure.clone() };
                    self.end_hidden_copies(
                        series.epoch,
                        *first..=*last,
                        Disposition::Failed(failure),
                    );
                }
                self.decided(series.epoch, 0..=through, &refusals, now);
                // After a start, it may reach messages that are still in the index.
                if self
                    .index
                    .may_have(&Section::Main, &(band_range(band_of(through)).start..=through))
                {
                    let known = self.lane.decided.entry(series.epoch).or_default();
                    if through >= known.0 {
                        *known = (through, refusals);
                    }
                }
            }
            Notice::Gap { pass, .. } if pass == self.lane.pass => {
                self.resend();
                self.lane.end_wait_for_room(now);
            }
            Notice::Room { .. } => self.lane.end_wait_for_room(now),
            Notice::Full { pass, watched, reason, .. } if pass == self.lane.pass => {
                self.resend();
                if let Some(number) = watched {
                    self.lane.wait_for_room(number, now);
                }
                let lane = &mut self.lane;
                let wait = lane.wait;
                lane.wait = (wait * 2).min(LONGEST_WAIT);
                lane.held_until = lane.held_until.max(now + wait);
                (lane.no_room, lane.window) = (Some(reason.words), 1);
            }
            Notice::Finished { series, received, failed } => {
                let reason = "it left its queue unreceived, and word of the cause was lost";
                let failure = Failure::new(Class::NACK_RECEIVE_TIMEOUT_AT_SENDER, reason);
                let failure = Failure { in_doubt: true, ..failure };
                for (ranges, outcome) in [(received, None), (failed, Some(failure))] {
                    for range in ranges.iter() {
                        self.end_hidden_copies(
                            series.epoch,
                            range,
                            Disposition::Finished(outcome.clone()),
                        );
                    }
                }
            }
            Notice::Stopped { stamp: Stamp { series, number }, mut failure } => {
                if let Some(slot) = self.backlog.get(number)
                    && slot.epoch == series.epoch
                    && slot.state != State::Leaving
                    && self.backlog.unconfirmed.contains(&number)
                {
                    // The router knows only of the copy that it had. Another may have arrived.
                    failure.in_doubt |= slot.attempts > 1 || slot.epoch != self.epoch;
                    self.dispose(number, Disposition::Failed(failure));
                }
            }
            Notice::Gap { .. }
            | Notice::Full { .. }
            | Notice::Final { .. }
            | Notice::Audit { .. } => {}
        }
    }

    /// Polls when the route changes, since what is forwarded may be stuck on a router of the old one.
    pub(super) fn follow_route(&mut self, earlier: &Route, now: Timestamp) {
        let Some(link) = self.link() else { return };
        if self.route.whole && !earlier.whole {
            self.lane.progress(now);
        }
        let other_next_hop = self.lane.path.first() != self.route.path.first();
        if other_next_hop || (self.route.whole && self.lane.path != self.route.path) {
            self.lane.path.clone_from(&self.route.path);
            if self.expects_word() {
                self.lane.poll_at_once(now);
            }
            // What is still crossing the old link would hold up all that takes the new one.
            let is_in_lane = |number| self.backlog.get(number).is_some_and(Slot::in_lane);
            if other_next_hop
                && self.flights.iter().any(|(number, it)| it.link != link && is_in_lane(*number))
            {
                self.take_back(&[State::InFlight]);
            }
        }
    }

    pub(super) fn follow_target(&mut self, target: Option<(ComputerId, Epoch)>) {
        if std::mem::replace(&mut self.lane.target, target) != target {
            self.lane.suspect_through = self.lane.last_number;
            self.lane.wants_audit = !self.lane.confirmed.is_empty();
            // It has forgotten who waits for room.
            self.lane.full_for = None;
        }
    }

    pub(super) fn audit_is_due(&self) -> bool {
        self.lane.wants_audit && !self.record.paused
    }

    /// Proposes an audit that is due, but only once every link of the route is up, so that audits
    /// do not pile up behind an outage.
    pub(super) fn audit_lane(&mut self) {
        if self.audit_is_due() && self.route.whole {
            self.lane.wants_audit = false;
            self.propose_audit();
        }
    }

    fn propose_audit(&mut self) {
        self.outputs.push(Output::Propose(Proposal::Audit {
            outgoing: self.record.number,
            confirmed: self.lane.confirmed.clone(),
            has_hidden_copies: self.index.len(&Section::Hidden) > 0,
        }));
    }

    fn resend(&mut self) {
        self.lane.pass = self.lane.pass.wrapping_add(1);
        self.take_back(&[State::Forwarded, State::InFlight]);
    }

    fn take_back(&mut self, states: &[State]) {
        for number in self.lane_in(states) {
            self.withdraw(number);
            self.backlog.set(number, State::Unsent);
        }
    }

    pub(super) fn lane_in(&self, states: &[State]) -> Vec<u64> {
        let in_state = |number: &u64| {
            self.backlog.get(*number).is_some_and(|slot| states.contains(&slot.state))
        };
        // They are at the front of the lane, so the count keeps this from walking a long backlog.
        let at_most = self.backlog.count(states) as usize;
        self.backlog.unconfirmed.iter().copied().filter(in_state).take(at_most).collect()
    }

    pub(super) fn decided(
        &mut self,
        epoch: Epoch,
        numbers: RangeInclusive<u64>,
        refusals: &[Refusal],
        now: Timestamp,
    ) {
        for number in self.backlog.unconfirmed.range(numbers).copied().collect::<Vec<_>>() {
            let Some(&slot) = self
                .backlog
                .get(number)
                .filter(|slot| slot.epoch == epoch && slot.state != State::Leaving)
            else {
                continue;
            };
            if self.lane.full_for.is_none_or(|full_for| full_for <= number) {
                (self.lane.no_room, self.lane.full_for, self.lane.wait) = (None, None, FIRST_WAIT);
                self.lane.progress(now);
            }
            if self.lane.confirmed.is_empty() {
                // The first confirmation in this run. The ledger knows what the target confirmed in
                // earlier runs, and audits that now.
                self.propose_audit();
            }
            self.lane.confirm(epoch, number);
            self.lane.window = (self.lane.window + 1).min(WINDOW_MESSAGES);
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
                Disposition::Decided(departure, refusal.map(|refusal| refusal.failure.clone())),
            );
        }
    }
}
