//! Messages that a front door brings from producers outside the cluster.
//!
//! A message, its producer's new position and its follow-ups are in one commit. So a producer that
//! repeats whatever was not answered has each message stored once, and in order.

use postroad_model::{
    Class, Error, Journal, QueueName, Result, Right, TransactionPart, User,
    internal::{Envelope, Failure},
    refuse,
};
use postroad_protocol::import::{
    Fate, Import, Imported, Progress, Sequenced, TransactionEnds, When,
};

use super::{
    admission::{Check, Claims, Orders, Permit, Plan, Target, Way, refusal},
    decider::Decider,
    parcel::Parcel,
    parts::idempotency::{IdempotencyKeys, KeyUse},
};
use crate::{
    Place,
    inquiry::Which,
    state::{
        follow_ups::PendingFollowUps,
        sequence::{Order, SequenceRecord},
    },
};

const LATE: &str = "the message came after its stream had gone on without it, so it is out of order; check that it was not handled before, and then requeue it";

impl Decider<'_> {
    /// After an error nothing has changed, and the producer can try again.
    pub(super) fn import(&mut self, user: &User, import: &Import) -> Result<Imported> {
        if import.sequenced.is_none() {
            import.draft.check()?;
        }
        let queue = self.view().application_queue(&import.queue)?;
        let (path, number) = (self.view().path(queue), queue.number);
        self.view().require_in(&queue.permissions, user, Right::Send, Some(&path))?;
        if let Some(sequenced) = &import.sequenced {
            return self.import_in_sequence(user, import, sequenced, path);
        }

        // A producer may use an id again, so the key has the time of sending too.
        let sent_at = import.sent_at.unwrap_or_default().as_micros();
        let key = import.id.map(|id| format!("{id}/{sent_at}/{number}"));
        let key_use = || key.as_deref().map(|key| KeyUse { user, key, digest: None });
        if let Some(key) = key_use()
            && IdempotencyKeys::earlier_outcome(self.history(), self.now, key)?.is_some()
        {
            return Ok(Imported { fate: Fate::Duplicate, progress: Progress::default() });
        }
        let envelope = self.imported_envelope(user, import, path);
        let id = envelope.id;
        let fate = self.store_import(import, envelope, false)?;
        if let Some(key) = key_use() {
            self.idempotency.remember(self.batch, self.now, key, &[id]);
        }
        Ok(Imported { fate, progress: Progress::default() })
    }

    fn import_in_sequence(
        &mut self,
        user: &User,
        import: &Import,
        message: &Sequenced,
        path: QueueName,
    ) -> Result<Imported> {
        let key = SequenceRecord::key(user, &message.producer);
        let mut sequence: SequenceRecord = self.history().get(&key)?.unwrap_or_default();
        let (progress, order) = (sequence.progress(), sequence.order_of(message));
        let ignored = match order {
            _ if message.expected.as_ref().is_some_and(|it| *it != progress) => {
                Some(Fate::Unexpected)
            }
            Order::Duplicate => Some(Fate::Duplicate),
            Order::Out if message.skip.is_none() => Some(Fate::OutOfOrder),
            Order::Next | Order::Late | Order::Out => None,
        };
        if let Some(fate) = ignored {
            return Ok(Imported { fate, progress });
        }

        let (mut envelope, is_late) =
            (self.imported_envelope(user, import, path), order == Order::Late);
        // A late message is no part of the transaction that is open now.
        let open = sequence.open_transaction().filter(|_| !is_late);
        let part = message.transaction.map(|TransactionEnds { first, last }| {
            let id = open.filter(|_| !first).unwrap_or_else(|| self.ids.new_message_id());
            TransactionPart { id, first, last }
        });
        envelope.transaction = part;
        // One that is over a limit cannot be kept, but the rest must not wait for it.
        let fate = match import.draft.check() {
            Ok(()) => self.store_import(import, envelope, is_late)?,
            Err(error) => Fate::Refused(error),
        };

        if is_late {
            sequence.fill_gap(message);
        } else {
            sequence.move_to(message, part.filter(|part| !part.last).map(|part| part.id));
        }
        self.batch.note(key, &sequence);
        if let (Order::Out, Some(warning)) = (order, &message.skip) {
            self.batch.report_problem(&warning.code, warning.message.clone());
        }
        Ok(Imported { fate, progress: sequence.progress() })
    }

    fn imported_envelope(&mut self, sender: &User, import: &Import, queue: QueueName) -> Envelope {
        let mut envelope = self.system_message(import.class, import.draft.clone(), queue);
        envelope.sender = sender.clone();
        envelope.sent_at = import.sent_at.unwrap_or(self.wall);
        // Nothing proves who the producer is, so it cannot have the id of a member's message.
        let foreign = import.id.filter(|id| self.view().directory.get(id.computer).is_none());
        envelope.id = foreign.unwrap_or(envelope.id);
        envelope
    }

    /// Puts a message in its queue or, if it can never enter that, among the dead letters.
    fn store_import(
        &mut self,
        import: &Import,
        mut envelope: Envelope,
        is_late: bool,
    ) -> Result<Fate> {
        let about = (Way::Import, Which::ONLY);
        let (orders, rejection) = match self.heed_plugins(about, &mut envelope, &mut Place::Here) {
            Plan::Accept(orders) => (orders, None),
            Plan::Wait(why) => return Err(why.error),
            Plan::Refuse(why) => (Orders::default(), Some(why.error)),
        };
        // The producer counts on hearing of a failure, but a topic tells it only of success.
        if import.follow_ups.iter().any(|it| it.when == When::NotReceived)
            && self.view().topic(&envelope.destination).is_ok()
        {
            let journal = &mut envelope.draft.journal;
            *journal = if journal.is_positive() { Journal::Both } else { Journal::Negative };
        }
        let receive_by = self.now.deadline(import.lifetime);
        let kept = import.follow_ups.iter().filter(|it| it.when != When::Stored);
        let follow_up_bytes =
            kept.map(|it| it.queue.as_str().len() + it.label.len() + it.text.len()).sum();
        let parcel = Parcel { receive_by, follow_up_bytes, ..Parcel::new(envelope) };
        let flaw = import.flaw.clone();
        if is_late {
            return self.store_dead_import(parcel, flaw.or(rejection), true);
        }
        let mut claims = Claims::of(parcel.size());
        let plan =
            self.admit_as_ordered(Way::Import, Target::Destination, &parcel, &orders, &mut claims);
        let error = match plan {
            Plan::Wait(why) => return Err(why.error),
            Plan::Refuse(why) => flaw.unwrap_or(why.error),
            Plan::Accept(permit) => match flaw.or(rejection) {
                Some(error) => error,
                None => {
                    self.put_import(import, permit, parcel);
                    return Ok(Fate::Stored);
                }
            },
        };
        self.store_dead_import(parcel, Some(error), false)
    }

    fn put_import(&mut self, import: &Import, permit: Permit, parcel: Parcel) {
        // The producer drops its copy when it is answered, even that of an express message.
        self.batch.require_sync();
        self.settle_verdicts(true);
        let about = import.id.unwrap_or(parcel.envelope.id);
        let (now, follow_ups): (Vec<_>, Vec<_>) =
            import.follow_ups.iter().cloned().partition(|it| it.when == When::Stored);
        let placed = self.put_with(permit, parcel, |entry| {
            // This computer did not send it, so it keeps no source journal copy. That is for the
            // producer to do.
            entry.sent_from_here = false;
            entry.notify_on_receive |= !follow_ups.is_empty();
        });
        now.into_iter().for_each(|it| self.post_follow_up(it, about, Class::ACK_REACH_QUEUE));
        let Some(placed) = placed else {
            // A topic receives a message as it gets it.
            let received = follow_ups.into_iter().filter(|it| it.when == When::Received);
            return received.for_each(|it| self.post_follow_up(it, about, Class::ACK_RECEIVE));
        };
        if !follow_ups.is_empty() {
            let pending = PendingFollowUps { about, follow_ups };
            self.batch.note(PendingFollowUps::key(placed.lookup), &pending);
        }
    }

    /// It gets no follow-ups, as it never enters or leaves its queue.
    fn store_dead_import(
        &mut self,
        mut parcel: Parcel,
        error: Option<Error>,
        is_late: bool,
    ) -> Result<Fate> {
        let mut failure = match &error {
            Some(error) => refusal(&parcel.envelope, error),
            None => Failure::new(Class::NACK_BAD_DST_Q, LATE),
        };
        (failure.in_doubt, parcel.follow_up_bytes) = (is_late, 0);
        let queue = self.dead_letter_queue(&mut parcel);
        let permit = match self.admit(Way::RefusedImport, Target::Archive(queue), &parcel) {
            Plan::Wait(why) if why.check == Check::DeadLetterBudget => refuse!(
                DeadLettersFull,
                "there is no room for another dead letter, and {}",
                failure.reason
            ),
            plan => plan.into_result()?,
        };
        self.batch.require_sync();
        self.settle_verdicts(false);
        self.announce_failure(&parcel, &failure);
        parcel.trip.failure = Some(failure);
        self.put_dead_letter(permit, parcel);
        Ok(error.map_or(Fate::Late, Fate::Refused))
    }
}
