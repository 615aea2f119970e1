//! Learning a directory document, and what follows from that for the ledger's other parts.

use super::decider::Decider;
use crate::state::directory::{Document, MemberRecord, Verified};

impl Decider<'_> {
    pub(super) fn learn(&mut self, verified: Verified) {
        if !self.view().directory.is_news(&verified.document) {
            return;
        }
        if let Document::Unknown(_) = verified.document {
            return self.catalog.learn(self.batch, verified);
        }
        let id = verified.document.subject();
        let known = self.view().directory.get(id);
        let mut dead_epochs = known.map(|known| known.live_epochs.clone()).unwrap_or_default();
        if let Document::Member(record) = &verified.document {
            // After a restore, a record from the runs that were undone can have a higher version
            // than the present run's. It must not end the filter for what the present run sends.
            let is_later =
                known.is_some_and(|known| known.epoch == record.epoch || record.follows(known));
            dead_epochs.retain(|epoch| is_later && !record.live_epochs.contains(epoch));
            self.lanes.follow_source(self.batch, self.disk, id, &record.live_epochs, self.now);
            if id == self.view().me.id && record.epoch != self.epoch {
                // This computer has had a run that it does not remember.
                self.begin_rebuilding_after(record);
                self.allow_unproven_returns_after(record);
                self.ids.leap(record.next_queue);
                self.catalog.show_next_queue(self.ids.next_queue_number());
            }
        }
        let own = self.view().directory.get(id).filter(|_| id == self.view().me.id);
        if let Some(past) = own.filter(|own| own.epoch != self.epoch).cloned() {
            self.allow_unproven_returns_after(&past);
        }
        for epoch in dead_epochs {
            self.duplicates.forget(id, epoch);
            self.partials.forget_epoch(self.batch, id, epoch);
        }
        let before = self.view().directory.clone();
        self.catalog.learn(self.batch, verified);
        let after = &self.view().directory;
        let same_numbers = |(one, other): (&MemberRecord, _)| one.numbers_queues_like(other);
        // Most records change no name's meaning, and finding all outgoing queues anew is slow.
        if !after.membership.is(&before.membership)
            || !before.get(id).zip(after.get(id)).is_some_and(same_numbers)
        {
            self.outboxes.forget_names();
        }
    }
}
