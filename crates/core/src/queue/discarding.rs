//! The messages that must go unreceived: expired, purged, deleted with their queue, or past a
//! journal's retention. Only a piece of them is in hand at a time, however many there are.

use postroad_model::Timestamp;

use super::{Output, Queue, Subqueue, holds::Hold};
use crate::{
    Entry, Section, Sweep, SweepAction,
    audit::Act,
    index::Pages,
    ledger::{Discard, Proposal},
};

impl<R, P> Queue<R, P> {
    /// Discards all that is available. What readers hold is discarded if they give it back.
    pub fn handle_purge(&mut self, subqueue: &Subqueue, mut act: Act, ticket: P) {
        let held = self.tallies.of(subqueue).messages;
        act.add_detail(format_args!("messages={held}"));
        if self.rules.deleted || held == 0 {
            self.outputs.push(Output::Propose(Proposal::Record(act)));
            return self.outputs.push(Output::Purged(ticket, 0));
        }
        self.sweeps.request(SweepAction::Purge(subqueue.clone()), act, ticket);
    }

    pub(crate) fn begin_purge(&mut self, sweep: Sweep, has_newcomers: bool) {
        self.sweeps.begin(sweep.action.clone());
        let held = self.holds.all().iter().filter(|(n, (entry, _))| sweep.covers(**n, entry));
        for (lookup, hold) in Vec::from_iter(held.map(|(lookup, (_, hold))| (*lookup, *hold))) {
            match hold {
                Hold::RetryDelay => {
                    let entry = self.take_held(lookup);
                    self.purge(lookup, entry);
                }
                Hold::Reader { reader, mode, .. } => {
                    self.holds.change(lookup, Hold::Reader { reader, mode, purged: true })
                }
                Hold::Aborting { .. } => self.holds.change(lookup, Hold::Aborting { purged: true }),
                Hold::Discarding | Hold::Activating => {}
            }
        }
        self.index.begin_sweep(sweep, has_newcomers);
        self.regroup();
    }

    /// For a queue that has been deleted. `discard_more` takes the rest.
    pub(super) fn discard_held(&mut self) {
        let held = self.holds.all().iter().filter(|(_, (_, hold))| *hold != Hold::Discarding);
        for lookup in Vec::from_iter(held.map(|(lookup, _)| *lookup)) {
            let entry = self.take_held(lookup);
            self.discard(lookup, entry, Discard::Deleted);
        }
    }

    /// For a message that is neither in the index nor held.
    pub(super) fn discard(&mut self, lookup: u64, entry: Entry, why: Discard) {
        self.removals.add(lookup, entry.size, why);
        self.hold(lookup, entry, Hold::Discarding);
    }

    /// Takes the next piece of all that must go, if the ledger has got far enough with the last.
    pub(super) fn discard_more(&mut self, pages: &dyn Pages, now: Timestamp) {
        self.end_purge();
        let piece = if self.index.is_ending_sweep() { 0 } else { pages.sizes().piece };
        let mut room = self.removals.room(piece);
        let expired = self.with_index(pages, now, |index, it| index.take_expired(room, it));
        room -= expired.len();
        for (lookup, entry) in expired {
            self.discard(lookup, entry, Discard::Expired);
        }
        let purged =
            self.with_index(pages, now, |index, it| index.take_swept(room, it, |_, _| true));
        room -= purged.len();
        purged.into_iter().for_each(|(lookup, entry)| self.purge(lookup, entry));
        while room > 0
            && let Some((lookup, entry, why)) = self.next_unwanted(pages, now)
        {
            room -= 1;
            self.discard(lookup, entry, why);
        }
        self.is_behind = room == 0;
    }

    pub(super) fn propose_discards(&mut self) {
        if let Some(messages) = self.removals.next_chunk() {
            self.outputs.push(Output::Propose(Proposal::Discard { queue: self.id, messages }));
        }
        self.end_purge();
        self.outputs.extend(self.sweeps.next_proposal(self.id).map(Output::Propose));
    }

    /// Whether it has messages in hand that the ledger has yet to remove.
    pub fn is_removing(&self) -> bool {
        !self.removals.is_idle()
    }

    fn end_purge(&mut self) {
        if self.removals.is_idle() && self.index.try_end_sweep() {
            self.outputs.extend(self.sweeps.end_proposal(self.id).map(Output::Propose));
            let done = self.sweeps.end();
            self.outputs.extend(done.map(|(ticket, it)| Output::Purged(ticket, it.redirected)));
        }
    }

    fn purge(&mut self, lookup: u64, entry: Entry) {
        self.sweeps.running.iter_mut().for_each(|sweep| sweep.outcome.redirected += 1);
        self.discard(lookup, entry, Discard::Purged);
    }

    /// Takes a message of a deleted queue, or the oldest of a journal that is past its retention.
    fn next_unwanted(
        &mut self,
        pages: &dyn Pages,
        now: Timestamp,
    ) -> Option<(u64, Entry, Discard)> {
        let (age, size) = (self.rules.retain_age, self.rules.retain_size);
        self.retained_until = None;
        if self.rules.deleted {
            let (lookup, entry) = self.with_index(pages, now, |index, it| index.take_any(it))?;
            return Some((lookup, entry, Discard::Deleted));
        }
        let retained = || self.tallies.of(&None).bytes - self.holds.discarding_bytes();
        let is_too_much = size.is_some_and(|size| retained() > size);
        if age.is_none() && !is_too_much {
            return None;
        }
        let (arrived_at, lookup) =
            self.with_index(pages, now, |index, it| index.oldest(&Section::Main, it))?;
        if arrived_at.deadline(age) > now && !is_too_much {
            self.retained_until = Some(arrived_at.deadline(age));
            return None;
        }
        Some((lookup, self.index.take(&Section::Main, lookup)?, Discard::Retention))
    }
}
