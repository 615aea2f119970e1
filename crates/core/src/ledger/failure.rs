//! Failures, dead letters and acknowledgments.

use postroad_model::{
    Class, Destinations, Draft, Journal, QueueName,
    internal::{Envelope, Failure, Part},
};
use postroad_protocol::Trip;

use super::{
    admission::{Permit, Target, Way},
    decider::Decider,
    expected_acks::ack_kind,
    parcel::Parcel,
    proposal::Discard,
};
use crate::{Key, Notice, QueueId, SpanKind, Stored, state::view::system_queue};

/// Reasons may quote a plugin or a peer, and travel with the message.
const REASON_BYTES: usize = 1024;

// Span branches, so that a failure and its dead letter get ids of their own.
const FAILURE_SPAN: u64 = 1;
const DEAD_LETTER_SPAN: u64 = 2;

impl Decider<'_> {
    /// Removes a message that will not be received.
    pub(super) fn discard(&mut self, key: Key, why: Discard) {
        let Some(entry) = self.entry(key) else { return };
        let failure = match (key.queue, why) {
            (QueueId::Application(_), Discard::Expired) => Failure::new(
                Class::NACK_RECEIVE_TIMEOUT,
                "its time to be received ran out in its queue",
            ),
            (QueueId::Application(_), Discard::Purged) => {
                Failure::new(Class::NACK_Q_PURGED, "its queue was purged")
            }
            (QueueId::Application(_), Discard::Cancelled) => {
                Failure::new(Class::NACK_Q_PURGED, "it was cancelled before it was due")
            }
            (QueueId::Application(_), _) => {
                Failure::new(Class::NACK_Q_DELETED, "its queue was deleted")
            }
            (_, why) => {
                self.batch.count_discard(if why == Discard::Retention {
                    "retention"
                } else {
                    "journal_deleted"
                });
                return self.remove(key, entry);
            }
        };
        let Some(stored) = self.load(key) else { return };
        self.batch.add_bytes(entry.size.into());
        self.remove(key, entry);
        self.fail(Parcel::of(&stored), failure);
    }

    /// Does all that follows from a failure found on this computer.
    pub(super) fn fail(&mut self, parcel: Parcel, mut failure: Failure) {
        if parcel.trip.failure.is_some() {
            // A dead letter that cannot be returned, or was purged from an application queue.
            return self.batch.count_discard("dead_letter_dropped");
        }
        failure.reason.truncate(failure.reason.floor_char_boundary(REASON_BYTES));
        let Some(lane_header) = parcel.trip.lane_header else {
            self.announce_failure(&parcel, &failure);
            return self.dead_letter_if_wanted(parcel, failure);
        };
        if parcel.trip.is_poll(&parcel.envelope) {
            // The source sends the messages themselves again, and they meet whatever stopped it.
            let gap = Notice::Gap { series: lane_header.stamp.series, pass: lane_header.pass };
            return self.notify(&parcel.envelope, gap);
        }
        if !failure.class.concerns_receipt() {
            // A router has stopped a transactional message. Another copy may yet arrive, so only
            // the source can call it failed. The source knows whether it sent other copies, but not
            // whether an earlier router did, so past the first router the failure is in doubt.
            failure.in_doubt |= parcel.trip.hops > 1;
            return self
                .notify(&parcel.envelope, Notice::Stopped { stamp: lane_header.stamp, failure });
        }
        self.announce_failure(&parcel, &failure);
        if parcel.envelope.draft.journal.is_negative() {
            // The source makes the dead letter from its hidden copy.
            self.notify(
                &parcel.envelope,
                Notice::Final { stamp: lane_header.stamp, failure: Some(failure) },
            );
        } else {
            self.dead_letter_if_wanted(parcel, failure);
        }
    }

    /// Counts a failure, traces it, and acknowledges it if the sender asked.
    pub(super) fn announce_failure(&mut self, parcel: &Parcel, failure: &Failure) {
        // A failed probe is counted apart, so that it does not look like a lost message.
        let is_probe = parcel.envelope.class == Class::PROBE;
        self.batch.count_discard(if is_probe { "probe" } else { failure.class.name() });
        if let Some(span) =
            self.span(&parcel.envelope, &parcel.trip, FAILURE_SPAN, SpanKind::Failure)
        {
            span.failure = Some(failure.clone());
        }
        self.acknowledge(&parcel.envelope, failure.class, Some(&failure.reason));
    }

    /// Has a failed message end as a dead letter on its source, if its journal setting calls for
    /// one.
    pub(super) fn dead_letter_if_wanted(&mut self, parcel: Parcel, failure: Failure) {
        let refused = !matches!(
            failure.class,
            Class::NACK_PURGED
                | Class::NACK_REACH_QUEUE_TIMEOUT
                | Class::NACK_Q_DELETED
                | Class::NACK_Q_PURGED
                | Class::NACK_RECEIVE_TIMEOUT
                | Class::NACK_RECEIVE_TIMEOUT_AT_SENDER
        );
        let journal = parcel.envelope.draft.journal;
        if !(journal.is_negative() || (journal == Journal::Auto && refused)) {
            return;
        }
        let trip = Trip {
            hops: parcel.trip.hops,
            trace: parcel.trip.trace,
            failure: Some(failure),
            return_tag: parcel.trip.return_tag,
            ..Trip::default()
        };
        let parcel = Parcel { trip, ..parcel }.without_timers();
        if *parcel.envelope.source_name == *self.view().me.name {
            self.dead_letter(parcel);
        } else {
            self.return_to(&system_queue(&parcel.envelope.source_name, Part::DeadLetter), parcel);
        }
    }

    /// Sends a failed message back toward its source.
    pub(super) fn return_to(&mut self, dead_letters: &QueueName, parcel: Parcel) {
        let permit = self.admit_always(Way::DeadLetter, Target::Outgoing(dead_letters), &parcel);
        self.put(permit, parcel);
    }

    /// Makes a dead letter of one of this computer's messages, whatever its journal setting.
    pub(super) fn keep_as_dead_letter(&mut self, stored: &Stored, failure: Failure) {
        let trip = Trip { failure: Some(failure), ..Trip::default() };
        self.dead_letter(Parcel { trip, ..Parcel::of(stored) });
    }

    fn dead_letter(&mut self, mut parcel: Parcel) {
        let queue = self.dead_letter_queue(&mut parcel);
        let permit = self.admit_always(Way::DeadLetter, Target::Archive(queue), &parcel);
        self.put_dead_letter(permit, parcel);
    }

    /// Where a dead letter belongs. That depends on its signature, which this verifies.
    pub(super) fn dead_letter_queue(&self, parcel: &mut Parcel) -> QueueId {
        let view = self.view();
        if let Some(me) =
            view.directory.get(view.me.id).filter(|_| parcel.envelope.signature.is_some())
        {
            parcel.authenticated = self.is_signed_by(&parcel.envelope, me);
        }
        let envelope = &parcel.envelope;
        // Any member can claim to return a message, so one enters an application queue only if
        // this computer's signature shows that it was sent from here.
        let is_ours = parcel.trip.origin.is_none() || parcel.authenticated;
        let custom = (envelope.draft.dead_letter_queue.as_ref().filter(|_| is_ours))
            .and_then(|name| self.view().application_queue(name).ok())
            .filter(|queue| queue.properties.transactional && queue.topic.is_none());
        match (envelope.transaction, custom) {
            (None, _) => QueueId::DeadLetter,
            (Some(_), None) => QueueId::DeadXact,
            (Some(_), Some(custom)) => QueueId::Application(custom.number),
        }
    }

    pub(super) fn put_dead_letter(&mut self, permit: Permit, mut parcel: Parcel) {
        if let Some(span) =
            self.span(&parcel.envelope, &parcel.trip, DEAD_LETTER_SPAN, SpanKind::DeadLetter)
        {
            span.failure.clone_from(&parcel.trip.failure);
        }
        parcel.trip.lane_header = None;
        self.put(permit, parcel.without_timers());
    }

    /// Tells the admin queue of an outcome, if the sender asked for that kind.
    pub(super) fn acknowledge(&mut self, original: &Envelope, class: Class, reason: Option<&str>) {
        let kind = ack_kind(class);
        let asked = &original.draft;
        let Some(admin_queue) = asked.admin_queue.clone().filter(|_| asked.acks.contains(kind))
        else {
            return;
        };
        let mut draft = Draft::default()
            .label(asked.label.clone())
            .priority(asked.priority)
            .express(asked.express)
            .app_specific(asked.app_specific)
            .extension(asked.extension.clone())
            .correlation_id(original.id)
            .journal(Journal::None);
        draft.response_queue = Destinations::new([original.destination.clone()]).ok();
        if class.is_negative() && !asked.encrypt {
            draft = draft.body(asked.body.clone()).body_type(asked.body_type);
        }
        let mut envelope = self.system_message(class, draft, admin_queue);
        envelope.on_behalf_of = Some(original.sender.clone());
        envelope.reason = reason.map(str::to_owned);
        self.post(envelope);
    }
}
