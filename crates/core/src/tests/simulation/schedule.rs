//! Scheduled messages: their times, and the checks that they keep them.

use std::{collections::BTreeMap, time::Duration};

use postroad_model::{
    Draft, Timestamp,
    internal::{Envelope, listed},
};

use super::{
    Simulation,
    check::Violation,
    history::{History, Put, route_of},
};
use crate::tests::rig::HostId;

pub(super) const NEVER_EARLY: &str = "no scheduled message comes early";
/// Times are multiples of this, so that many messages are due together.
const GRID_MICROS: u64 = 1_000_000;

/// A wall clock that was set: when in truth, and how far it had been set before.
pub(super) struct Jump {
    host: HostId,
    at: Timestamp,
    stepped_before: i64,
}

impl Simulation {
    /// Gives some drafts a time or a delay.
    pub(super) fn schedule(&mut self, mut draft: Draft, target: HostId) -> Draft {
        let one_delay = self.features.one_delay;
        if self.one_in(if one_delay { 10 } else { 2 }) {
            return draft;
        }
        let micros = self.world.random.u64(1..=if one_delay { 1 } else { 2 }) * GRID_MICROS;
        let wait = Duration::from_micros(micros);
        draft.time_to_be_received = draft.time_to_be_received.map(|time| time + wait);
        if one_delay || self.one_in(2) {
            return draft.deliver_after(wait);
        }
        let now = self.world.clock(target).as_micros();
        draft.deliver_at(Timestamp::from_micros(now - now % GRID_MICROS + micros))
    }

    pub(super) fn step_clock(&mut self, host: HostId, micros: i64) {
        let stepped = &mut self.world.hosts[host].stepped;
        self.jumps.push(Jump { host, at: self.world.now, stepped_before: *stepped });
        *stepped += micros;
    }

    /// Sets the clocks forward that would keep a message waiting for minutes or days.
    pub(super) fn catch_up_clocks(&mut self) {
        let times = self.sent.iter().map(|it| it.draft.property_list.read(listed::DELIVER_AT));
        let Some(last) = times.flatten().max() else { return };
        for host in 0..self.world.hosts.len() {
            let behind = last.since(self.world.wall_clock(host)).as_micros() as u64;
            if behind > 2 * GRID_MICROS {
                self.step_clock(host, (behind - GRID_MICROS) as i64);
            }
        }
    }

    /// Whether a message may have been given to the readers on `host` by the true time `at`.
    pub(super) fn was_due(&self, envelope: &Envelope, host: HostId, at: Timestamp) -> bool {
        let sent = &self.sent[envelope.draft.app_specific as usize];
        if let Some(delay) = sent.draft.property_list.read(listed::DELIVER_AFTER) {
            // A requeue has only the wall clock to tell how much of the delay has passed.
            let clocks_differ = !self.jumps.is_empty() || sent.topic.is_some();
            let is_requeued = envelope.draft.property_list.first_id().is_some();
            return at >= sent.at + delay || (is_requeued && clocks_differ);
        }
        let Some(due) = sent.draft.property_list.read(listed::DELIVER_AT) else { return true };
        // The clock may have shown the time, and then been set back.
        let (computer, mut highest) = (&self.world.hosts[host], 0);
        let mut shows = |when: Timestamp, stepped: i64| {
            highest = highest.max(when.as_micros().saturating_add_signed(computer.skew + stepped));
        };
        for jump in self.jumps.iter().filter(|it| it.host == host && it.at >= sent.at) {
            shows(jump.at.min(at), jump.stepped_before);
            if jump.at > at {
                return highest >= due.as_micros();
            }
        }
        shows(at, computer.stepped);
        highest >= due.as_micros()
    }

    pub(super) fn check_times(&self, history: &History) -> Result<(), &'static str> {
        for put in &history.puts {
            let Some((_, steady)) = put.released else { continue };
            let at = steady.as_micros().saturating_add_signed(-self.world.hosts[put.host].skew);
            let at = Timestamp::from_micros(at);
            require!(self.was_due(&put.stored.envelope, put.host, at), NEVER_EARLY);
        }
        Ok(())
    }

    /// Those with one time or one delay that came to a queue in the order sent reach its readers so.
    pub(super) fn check_due_order(&mut self, histories: &[History]) -> Result<(), Violation> {
        let mut sets: BTreeMap<_, Vec<&Put>> = BTreeMap::new();
        for (sent, history) in self.sent.iter().zip(histories) {
            let list = &sent.draft.property_list;
            let time = (list.read(listed::DELIVER_AT), list.read(listed::DELIVER_AFTER));
            if time == (None, None) || !self.is_promised(sent) || sent.was_held_before_due {
                continue;
            }
            for put in history.puts.iter().filter(|it| it.released.is_some() && !it.is_requeued()) {
                let envelope = &put.stored.envelope;
                let route = Vec::from_iter(route_of(envelope).iter().map(|it| it.key()));
                let way = (sent.flow.source, route, put.host, put.queue);
                sets.entry((way, envelope.draft.priority, time)).or_default().push(put);
            }
        }
        for (set, mut puts) in sets {
            puts.sort_by_key(|put| put.place);
            if !puts.is_sorted_by_key(|put| put.stored.envelope.id.counter) {
                continue;
            }
            self.count("messages due together", puts.len() as u64 - 1);
            if !puts.is_sorted_by_key(|put| put.released) {
                let rule = "messages that are due together keep their order";
                return Err(Violation { rule, detail: format!("{set:?} got {puts:?}") });
            }
        }
        Ok(())
    }
}
