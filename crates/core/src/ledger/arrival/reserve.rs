//! The little that a full computer still takes, because it frees room on others.
//!
//! Two full computers could otherwise wait for each other for ever. Each allowance comes back as
//! its messages move on or are received, and neither needs room.

use postroad_model::{
    Acks, Class, Journal, QueueName, Result,
    internal::{Locator, Part},
};

use crate::{
    Place, QueueId,
    ledger::{Decider, messages::Parcel},
};

/// For all the messages on their way back through a router, and for the dead letters of a source.
const RETURNED_BYTES: u64 = 16 << 20;
/// For the notices to each computer, so that one that is offline holds up no other's.
const NOTICE_BYTES: u64 = 1 << 20;

impl Decider<'_> {
    /// Whether a router passes this on whatever its quotas and limits say.
    pub(super) fn fits_reserve(&mut self, destination: &QueueName, parcel: &Parcel) -> bool {
        let (envelope, draft) = (&parcel.envelope, &parcel.envelope.draft);
        let is_notice = envelope.class == Class::ORDER_ACK
            && matches!(destination.locator(), Locator::System(_))
            && matches!(destination.part(), Part::Subqueue(name) if name == "notices")
            // A notice causes nothing further.
            && (draft.journal, draft.acks, &envelope.report_queue) == (Journal::None, Acks::NONE, &None);
        let fits = match parcel.trip.failure {
            Some(_) => self.outboxes.returned_bytes() < RETURNED_BYTES,
            None => is_notice && self.bytes_waiting_for(destination) < NOTICE_BYTES,
        };
        // Each member then adds at most two outgoing queues.
        fits && matches!(self.view.resolve(destination), Ok((Place::Member(_), _)))
    }

    /// Checks that one of our messages can come back as a dead letter. No quota keeps it out.
    pub(super) fn require_room_for_returned(&self) -> Result<()> {
        let held = |queue| self.usages.of(queue).bytes;
        match held(QueueId::DeadLetter) + held(QueueId::DeadXact) < RETURNED_BYTES {
            true => Ok(()),
            false => self.require_disk(),
        }
    }

    /// Checks that there is room for what refusing a message writes. A transactional message that
    /// asks for no word of it causes only a notice.
    pub(super) fn require_room_to_refuse(
        &self,
        Parcel { envelope, trip, .. }: &Parcel,
    ) -> Result<()> {
        let only_a_notice = trip.sequence.is_some()
            && !envelope.draft.acks.contains(Acks::NO_ARRIVAL)
            && envelope.report_queue.is_none();
        if only_a_notice { Ok(()) } else { self.require_disk() }
    }

    fn require_disk(&self) -> Result<()> {
        if self.disk_problem.is_some() { self.require_room(0) } else { Ok(()) }
    }
}
