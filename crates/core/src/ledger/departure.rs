//! What becomes of the messages in outgoing queues.

use std::sync::Arc;

use postroad_model::{Timestamp, internal::Failure};
use postroad_protocol::{Epoch, Series};

use super::{
    decider::Decider,
    parcel::Parcel,
    proposal::{Departure, Disposition},
};
use crate::{
    Entry, Journaled, Key, QueueId, SpanKind, Stage, Stored, inquiry::Which, span,
    state::directory::Peer,
};

impl Decider<'_> {
    pub(super) fn dispose(&mut self, key: Key, disposition: Disposition) {
        let Some(entry) = self.entry(key) else { return };
        let in_lane = entry.sent_from_here && entry.transactional;
        let succeeded = match &disposition {
            Disposition::Departed(_) => !in_lane,
            Disposition::Decided(_, refusal) => refusal.is_none(),
            _ => false,
        };
        if let Disposition::Decided(..) = disposition {
            self.note_confirmed(key, entry.epoch);
        }
        // Most messages cause nothing by leaving, so their bodies need not be read.
        if succeeded && !entry.traced && !entry.notify_on_receive {
            return self.remove(key, entry);
        }
        let Some(stored) = self.load(key) else { return };
        match disposition {
            Disposition::Departed(departure) if in_lane => {
                if entry.stage == Stage::Waiting {
                    self.note_departure(key, &stored, departure, None);
                    self.update(key, entry, |entry| entry.stage = Stage::Departed);
                }
            }
            Disposition::Departed(departure) => self.depart(key, entry, &stored, departure),
            Disposition::Decided(departure, refusal) => {
                self.decided(key, &stored, departure, refusal)
            }
            Disposition::Finished(failure) => self.finish_copy(key, &stored, failure),
            Disposition::Failed(failure) => {
                self.batch.add_bytes(entry.size.into());
                self.remove(key, entry);
                self.fail(Parcel::of(&stored), failure);
            }
            Disposition::Redirected { to, in_doubt } => {
                self.remove(key, entry);
                self.redirect(&stored, &to, in_doubt);
            }
        }
    }

    /// Acts on a `Final` notice: a transactional message has left its queue on the target.
    pub(super) fn conclude(
        &mut self,
        key: Key,
        epoch: Epoch,
        failure: Option<Failure>,
        peer: &Peer,
    ) {
        let is_meant = |stored: &Arc<Stored>| {
            stored.entry.epoch == epoch && stored.entry.sent_from_here && stored.entry.transactional
        };
        let Some(stored) = self.load(key).filter(is_meant) else { return };
        // This notice can overtake both the next hop's answer and the `Decided` notice.
        self.note_departure(
            key,
            &stored,
            Departure { next_hop: peer.name.clone(), attempts: 1, decision: None },
            None,
        );
        self.note_confirmed(key, epoch);
        self.finish_copy(key, &stored, failure);
    }

    /// Lets go of the source's copy of a transactional message, whose outcome is known.
    fn finish_copy(&mut self, key: Key, stored: &Stored, failure: Option<Failure>) {
        self.remove(key, stored.entry.clone());
        match failure {
            Some(failure) => self.dead_letter_if_wanted(departed(stored), failure),
            None if stored.envelope.draft.journal.is_positive() => {
                self.journal(QueueId::ComputerJournal, stored);
            }
            None => {}
        }
    }

    /// Lets go of a message that the next hop has.
    fn depart(&mut self, key: Key, entry: Entry, stored: &Stored, departure: Departure) {
        let resend = stored.trip.lane_header.is_some_and(|header| header.resend);
        // A router's own message may come round to it again, and was journaled when it first left.
        let forwarded = stored.envelope.source != self.view().me.id;
        let keeps_copies = entry.sent_from_here
            || (forwarded && self.view().catalog.computer.properties.journal_forwarded);
        let wants_copy = entry.notify_on_receive && stored.envelope.draft.journal.is_positive();
        self.remove(key, entry);
        if !resend {
            let journaled = (wants_copy && keeps_copies)
                .then(|| self.journal(QueueId::ComputerJournal, stored));
            self.note_departure(key, stored, departure, journaled);
        }
    }

    /// Acts on a `Decided` notice: the target has admitted a transactional message, or refused it.
    fn decided(
        &mut self,
        key: Key,
        stored: &Stored,
        departure: Departure,
        refusal: Option<Failure>,
    ) {
        self.note_departure(key, stored, departure, None);
        let draft = &stored.envelope.draft;
        if refusal.is_none() && draft.journal.is_negative() {
            // The copy stays, hidden, until the `Final` notice. If the message expires on the
            // target, that notice needs time to come back, so the copy lasts longer than the
            // message.
            let grace = draft
                .time_to_be_received
                .map(|timer| timer.min(draft.time_to_reach_queue.unwrap_or(timer)));
            let give_up_at: Timestamp = stored.entry.receive_by.deadline(grace);
            return self.update(key, stored.entry.clone(), |entry| {
                (entry.stage, entry.expires_at) = (Stage::AwaitingReceipt, give_up_at)
            });
        }
        self.finish_copy(key, stored, refusal);
    }

    /// Writes the reports and the span of a departure, unless that was done before.
    fn note_departure(
        &mut self,
        key: Key,
        stored: &Stored,
        departure: Departure,
        journaled: Option<Journaled>,
    ) {
        if !stored.entry.traced || stored.entry.stage != Stage::Waiting {
            return;
        }
        let Departure { next_hop, attempts, decision } = departure;
        self.report(Which::Departed(key), &stored.envelope, &stored.trip, Some(&next_hop));
        if let Some(span) = self.span(
            &stored.envelope,
            &stored.trip,
            0,
            SpanKind::Departure { next_hop, attempts, decision },
        ) {
            (span.started_at, span.journaled) = (stored.entry.arrived_at, journaled);
        }
    }

    /// Notes that the target has decided a message of one of this computer's lanes.
    fn note_confirmed(&mut self, key: Key, epoch: Epoch) {
        if let QueueId::Outgoing(outgoing) = key.queue {
            self.confirmations.note(Series { epoch, outgoing }, key.lookup);
        }
    }
}

/// The source's copy, with its trace moved on so that further spans descend from its departure.
fn departed(stored: &Stored) -> Parcel {
    let mut parcel = Parcel::of(stored);
    parcel.trip.trace = parcel.trip.trace.map(span::child);
    parcel
}
