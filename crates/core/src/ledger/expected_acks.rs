//! Telling the acknowledgments that a sender asked for from those that a member makes up.
//!
//! An acknowledgment enters its admin queue with the send right of the user that it answers, and
//! only the computer that wrote it says who that is. So if that computer has no send right of its
//! own, the source stores a *note* of what it asked for, and admits just that, once. Under the
//! default rights no notes are needed.

use std::time::Duration;

use postroad_model::{
    Acks, Class, CorrelationId, QueueName, Result, Right, User, internal::Envelope, refuse,
};

use super::{decider::Decider, parcel::Parcel, parts::batch::OpenBatch};
use crate::{Place, QueueId};

/// Notes are filed by period and kept for two, since an acknowledgment may never come.
const PERIOD: Duration = Duration::from_secs(90 * 24 * 60 * 60);

/// A note that an acknowledgment answers, and the kinds that are still expected afterwards.
#[derive(Debug)]
pub(crate) struct Answered {
    key: String,
    left: u8,
}

impl Answered {
    pub(super) fn apply(self, batch: &mut OpenBatch) {
        match self.left {
            0 => batch.forget(self.key),
            left => batch.note(self.key, &left),
        }
    }
}

impl Decider<'_> {
    /// Notes the acknowledgments that one of our messages asks of another computer, if need be.
    pub(super) fn expect_acks(&mut self, Parcel { envelope, trip, .. }: &Parcel) {
        let draft = &envelope.draft;
        let is_ours = trip.hops == 0 && trip.failure.is_none() && draft.acks != Acks::NONE;
        let admin_queue = draft.admin_queue.as_ref().filter(|_| is_ours);
        let Some(QueueId::Application(queue)) =
            admin_queue.and_then(|name| Some(self.view().local(name).ok()?.id))
        else {
            return;
        };
        let target = self.view().computer_of(&envelope.destination);
        let writer = target.and_then(|name| User::new(User::SYSTEM, &name).ok());
        if writer.is_some_and(|writer| self.may_send(&writer, queue)) {
            return;
        }
        let period = self.period();
        // The first note of a period clears out the old ones.
        if self.history().get::<bool>(&prefix(period)) == Ok(None) {
            self.batch.note(prefix(period), &true);
            let old = prefix(0)..prefix(period.saturating_sub(1));
            self.batch.forget_all(old);
        }
        let key = key(period, envelope.id.into(), &envelope.sender, &envelope.destination, queue);
        self.batch.note(key, &draft.acks.bits());
    }

    /// Checks that a message from another computer, if it relies on someone else's right to enter
    /// `queue`, may do so. Gives the note that it would use up.
    pub(super) fn answered_by(&self, ack: &Envelope, queue: u32) -> Result<Option<Answered>> {
        let Some(asker) = &ack.on_behalf_of else { return Ok(None) };
        // A computer may speak for its own users. A router needs no note either, since it could
        // as well forge a message from that user.
        let is_router = self.view().directory.get(ack.source).is_some_and(|writer| writer.router);
        if asker.computer() == ack.source_name || is_router || self.may_send(&ack.sender, queue) {
            return Ok(None);
        }
        let Some((key, expected)) = self.expectation(ack, asker, queue) else {
            refuse!(
                AccessDenied,
                "{} lacks the send right on {}, and no message from {} asked it for this acknowledgment",
                ack.sender,
                ack.destination,
                self.view().me.name
            );
        };
        let answered = match ack.class {
            class if class.concerns_receipt() => Acks::RECEIPT | Acks::NO_RECEIPT,
            Class::ACK_REACH_QUEUE => Acks::ARRIVAL | Acks::NO_ARRIVAL,
            _ => expected,
        };
        Ok(Some(Answered { key, left: expected.bits() & !answered.bits() }))
    }

    /// The note that an acknowledgment answers, and all that this still expects.
    fn expectation(&self, ack: &Envelope, asker: &User, queue: u32) -> Option<(String, Acks)> {
        let [destination] = ack.draft.response_queue.as_ref()?.queues() else { return None };
        if self.view().resolve(destination).ok()?.0 != Place::Member(ack.source) {
            return None;
        }
        (self.period().saturating_sub(1)..=self.period()).rev().find_map(|period| {
            let key = key(period, ack.draft.correlation_id?, asker, destination, queue);
            let expected = Acks::from_bits(self.history().get(&key).ok()??);
            expected.contains(ack_kind(ack.class)).then_some((key, expected))
        })
    }

    fn may_send(&self, user: &User, queue: u32) -> bool {
        self.view().allows(
            self.view().permissions(Some(QueueId::Application(queue))),
            user,
            Right::Send,
        )
    }

    fn period(&self) -> u64 {
        self.now.as_micros() / PERIOD.as_micros() as u64
    }
}

fn prefix(period: u64) -> String {
    format!("acks/{period:08x}/")
}

fn key(
    period: u64,
    id: CorrelationId,
    asker: &User,
    destination: &QueueName,
    queue: u32,
) -> String {
    format!("{}{id}/{queue:08x}/{asker}/{}", prefix(period), destination.key())
}

/// What a sender asks for to get an acknowledgment of this class.
pub(super) fn ack_kind(class: Class) -> Acks {
    match (class.is_negative(), class.concerns_receipt()) {
        (false, false) => Acks::ARRIVAL,
        (false, true) => Acks::RECEIPT,
        (true, false) => Acks::NO_ARRIVAL,
        (true, true) => Acks::NO_RECEIPT,
    }
}
