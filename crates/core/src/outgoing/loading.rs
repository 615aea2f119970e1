//! Which messages to read from the disk next, within the link's budget.

use postroad_model::{LookupId, Timestamp};

use super::{
    Outgoing, Output,
    backlog::{Slot, State},
};
use crate::{
    cluster::{Claim, LinkId, NextMessage},
    index::Pages,
    state::commit::{band_of, priority_of},
};

const LOAD_MESSAGES: usize = 512;

impl<T> Outgoing<T> {
    /// Asks for as many of the first unsent messages as the link and the window have room for.
    pub(super) fn load(
        &mut self,
        pages: &dyn Pages,
        now: Timestamp,
        claim: &mut dyn FnMut(LinkId, Claim) -> u64,
    ) {
        while let Some(&(_, number)) = self.delays.first().filter(|(at, _)| *at <= now) {
            self.delays.pop_first();
            if self.backlog.get(number).is_some_and(|slot| slot.state == State::Delayed) {
                self.backlog.set(number, State::Unsent);
            }
        }
        let next = self.next_to_load(now).map(|(number, slot)| NextMessage {
            urgency: self.urgency(number),
            size: slot.size.into(),
            backlog: self.backlog.bytes(&[State::Unsent]) + self.indexed_bytes.waiting,
        });
        let preparing = self.backlog.bytes(&[State::Loading]) + self.doubt.withheld_bytes();
        // Only a message shows where a plugin sends it, so the next is expected to follow the last.
        let link = self.last_link.or(self.link()).filter(|_| next.is_some() || preparing > 0);
        if let Some(earlier) =
            std::mem::replace(&mut self.claimed_on, link).filter(|it| Some(*it) != link)
        {
            claim(earlier, Claim::default());
        }
        let mut granted = link.map_or(0, |link| claim(link, Claim { preparing, next }));
        let mut lookups = Vec::new();
        while lookups.len() < LOAD_MESSAGES
            && let Some((number, slot)) = self.next_to_load(now)
            && let Some(left) = granted.checked_sub(slot.size.into())
        {
            granted = left;
            self.backlog.set(number, State::Loading);
            lookups.push(LookupId(number));
            self.take_next(pages, now);
        }
        if !lookups.is_empty() {
            self.loading = true;
            self.outputs.push(Output::Load(lookups));
        }
    }

    fn next_to_load(&self, now: Timestamp) -> Option<(u64, Slot)> {
        self.backlog.first_unsent().filter(|(number, slot)| {
            !self.loading
                && !self.lacks_next
                && self.backlog.moving_bytes(band_of(*number)) < self.window.0
                && (!slot.in_lane() || self.lane_has_room(*number, slot))
                && self.may_send(*number, now)
        })
    }

    pub(super) fn may_send(&self, number: u64, now: Timestamp) -> bool {
        // An earlier message may have been taken back while this one was read from disk.
        let is_next = (self.backlog.first_unsent())
            .is_none_or(|(first, _)| first >= number || band_of(first) != band_of(number));
        // While a message is being removed, a transmission could name it as its predecessor, and
        // the target would wait for it for ever.
        let lane_is_clear = self.lane.held_until <= now
            && self.removals.is_idle()
            && self.awaited_room().is_none_or(|full_for| number < full_for);
        let transactional = self.backlog.get(number).is_some_and(|slot| slot.transactional);
        let is_deferred = self.deferral.is_some_and(|it| it.resume_at(Some(number)) > now);
        is_next
            && self.sweeps.running.is_none()
            && !self.record.paused
            && self.link().is_some()
            && !is_deferred
            && (!transactional || lane_is_clear)
    }

    /// A message's priority plus its queue's base priority, which picks the link's stream.
    pub(super) fn urgency(&self, number: u64) -> u8 {
        i16::from(priority_of(number)).saturating_add(self.base_priority).clamp(0, 7) as u8
    }
}
