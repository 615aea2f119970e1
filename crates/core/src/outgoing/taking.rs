//! Taking messages from the index: the next to send, and a piece at a time of those that must go.

use std::ops::RangeInclusive;

use postroad_model::{Class, QueueName, Timestamp, internal::Failure};
use postroad_protocol::Epoch;

use super::{
    Outgoing, Output,
    backlog::{Slot, State},
    lane::Ending,
};
use crate::{
    Entry, Section, Stage, Sweep, SweepAction,
    audit::Act,
    index::{Context, Index, Pages},
    ledger::Disposition,
    state::commit::band_of,
};

impl<T> Outgoing<T> {
    pub fn handle_purge(&mut self, act: Act, ticket: T) {
        self.sweeps.request(SweepAction::Purge(None), act, ticket);
    }

    pub fn handle_redirect(&mut self, to: &QueueName, include_in_doubt: bool, act: Act, ticket: T) {
        self.sweeps.request(
            SweepAction::Redirect { to: to.clone(), include_in_doubt },
            act,
            ticket,
        );
    }

    /// Nothing is sent until it has ended.
    pub(crate) fn begin_sweep(&mut self, sweep: Sweep) {
        self.sweeps.begin(sweep.action.clone());
        self.index.begin_sweep(sweep, false);
        for number in self.not_leaving() {
            let slot = *self.backlog.get(number).expect("it was just listed");
            if self.is_swept(number, &slot) {
                self.sweep(number);
            }
        }
    }

    /// True if one has just ended.
    pub(super) fn end_sweep(&mut self) -> bool {
        let (queue, is_running) = (self.queue(), self.sweeps.running.is_some());
        let ends = is_running && self.removals.is_idle() && self.index.try_end_sweep();
        if ends {
            self.outputs.extend(self.sweeps.end_proposal(queue).map(Output::Propose));
            self.outputs.extend(self.sweeps.end().map(|(ticket, it)| Output::Done(ticket, it)));
        }
        ends
    }

    pub(super) fn end_hidden_copies(
        &mut self,
        epoch: Epoch,
        range: RangeInclusive<u64>,
        how: Disposition,
    ) {
        let ending = self.index.hidden_within(&range).map(|range| Ending { epoch, range, how });
        // Each notice repeats its refusals.
        if let Some(ending) = ending.filter(|ending| !self.endings.contains(ending)) {
            self.endings.push_back(ending);
        }
    }

    /// Takes the next piece of all that must go, if the ledger has got far enough with the last.
    /// What the target has told comes first, since a failure found here would be in doubt.
    pub(super) fn take_leaving(&mut self, pages: &dyn Pages, now: Timestamp) {
        let piece = if self.index.is_ending_sweep() { 0 } else { pages.sizes().piece };
        let mut room = self.removals.room(piece).min(self.confirmations.room(piece));
        while room > 0 && self.take_decided(pages, now) {
            room -= 1;
        }
        while room > 0
            && let Some(Ending { epoch, range, how }) = self.endings.pop_front()
        {
            let (taken, rest) = self.with_index(pages, now, |index, context| {
                index.take_hidden(range, room, context, |entry| entry.epoch == epoch)
            });
            room = room.saturating_sub(taken.len());
            for (number, entry) in taken {
                self.adopt(number, &entry);
                self.dispose(number, how.clone());
            }
            if let Some(range) = rest {
                self.endings.push_front(Ending { epoch, range, how });
            }
        }
        for (number, entry) in self.with_index(pages, now, |it, cx| it.take_expired(room, cx)) {
            room -= 1;
            self.adopt(number, &entry);
            self.fail_as_expired(number);
        }
        room -= self.take_swept(room, pages, now);
        while room > 0
            && self.dead_end.is_some()
            && let Some((number, entry)) = self.with_index(pages, now, |it, cx| it.take_any(cx))
        {
            room -= 1;
            self.adopt(number, &entry);
            self.refuse_at_dead_end(number);
        }
        self.is_behind = room == 0;
    }

    /// Whether it has messages in hand that have failed or are being redirected.
    pub fn is_removing(&self) -> bool {
        !self.removals.is_idle()
    }

    /// Sees to it that the first unsent message of the whole queue is in the backlog, or notes that
    /// it is not.
    pub(super) fn take_next(&mut self, pages: &dyn Pages, now: Timestamp) {
        self.lacks_next = false;
        while let Some(front) = self.with_index(pages, now, |it, cx| it.front(&Section::Main, cx))
            && self.backlog.first_unsent().is_none_or(|(first, _)| front < first)
        {
            let must_go = |entry: &Entry| entry.expires_at <= now || self.dead_end.is_some();
            let is_held_up = self.sweeps.running.is_some()
                || !self.lane.decided.is_empty()
                || self.index.peek(&Section::Main, front).is_none_or(must_go);
            if is_held_up {
                // It may not be sent, and nothing may overtake it until `take_leaving` has seen to it.
                self.lacks_next = true;
                return;
            }
            let entry = self.index.take(&Section::Main, front).expect("the front is in memory");
            self.adopt(front, &entry);
        }
    }

    pub(super) fn with_index<U>(
        &mut self,
        pages: &dyn Pages,
        now: Timestamp,
        read: impl FnOnce(&mut Index, Context<'_>) -> U,
    ) -> U {
        let is_held = |number| self.backlog.get(number).is_some();
        read(&mut self.index, Context { pages, is_held: &is_held, now })
    }

    /// For a message that has been taken from the index.
    fn adopt(&mut self, number: u64, entry: &Entry) {
        *self.indexed_bytes.of(&Section::of(entry)) -= u64::from(entry.size);
        self.backlog.insert(number, Slot::new(entry));
    }

    /// Takes the next message of the lane if a notice has already covered it, and acts on that. A
    /// sweep does the same for its own messages.
    fn take_decided(&mut self, pages: &dyn Pages, now: Timestamp) -> bool {
        let through = self.lane.decided.values().map(|(through, _)| *through).max();
        let Some(band) = through.filter(|_| self.sweeps.running.is_none()).map(band_of) else {
            return false;
        };
        let front = self.with_index(pages, now, |it, cx| it.front_in(&Section::Main, band, cx));
        let is_decided = |number: &u64| {
            let entry = self.index.peek(&Section::Main, *number);
            entry.is_some_and(|entry| self.lane.has_decided(*number, entry))
        };
        let Some(number) = front.filter(is_decided) else {
            // Any that lie further on are sent again, and the target answers again.
            self.lane.decided.clear();
            return false;
        };
        let entry = self.index.take(&Section::Main, number).expect("the front is in memory");
        self.adopt(number, &entry);
        self.confirm_decided(number, entry.epoch, now);
        true
    }

    fn confirm_decided(&mut self, number: u64, epoch: Epoch, now: Timestamp) {
        if let Some(known) = self.lane.decided.remove(&epoch) {
            self.decided(epoch, number..=number, &known.1, now);
            self.lane.decided.insert(epoch, known);
        }
    }

    /// Returns how many it has taken.
    fn take_swept(&mut self, room: usize, pages: &dyn Pages, now: Timestamp) -> usize {
        let Self { index, backlog, sweeps, doubt, lane, .. } = self;
        let Some(running) = &mut sweeps.running else { return 0 };
        let context = Context { pages, is_held: &|number| backlog.get(number).is_some(), now };
        let taken = index.take_swept(room, context, |number, entry| {
            let may_have_left = doubt.may_have_left(number) || entry.stage != Stage::Waiting;
            lane.has_decided(number, entry) || running.count(entry.sent_from_here, may_have_left)
        });
        for (number, entry) in &taken {
            self.adopt(*number, entry);
            match self.lane.has_decided(*number, entry) {
                true => self.confirm_decided(*number, entry.epoch, now),
                false => self.sweep(*number),
            }
        }
        taken.len()
    }

    fn is_swept(&mut self, number: u64, slot: &Slot) -> bool {
        let may_have_left = self.may_have_left(number);
        self.sweeps.running.as_mut().is_some_and(|it| it.count(slot.sent_from_here, may_have_left))
    }

    fn sweep(&mut self, number: u64) {
        match self.sweeps.running.as_ref().map(|running| &running.action) {
            Some(SweepAction::Redirect { to, .. }) => {
                let (to, in_doubt) = (to.clone(), self.may_have_left(number));
                self.dispose(number, Disposition::Redirected { to, in_doubt });
            }
            _ => {
                let reason = "it was purged from an outgoing queue";
                self.fail(number, Failure::new(Class::NACK_PURGED, reason));
            }
        }
    }

    pub(super) fn not_leaving(&self) -> Vec<u64> {
        let slots = self.backlog.slots().filter(|(_, slot)| slot.state != State::Leaving);
        slots.map(|(number, _)| number).collect()
    }
}
