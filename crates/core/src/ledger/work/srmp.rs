//! Messages from MSMQ computers, which arrive over SRMP: their order, their duplicates, and the
//! receipts that their senders are owed.
//!
//! What is serialized here is part of the store's format.

mod gaps;
mod stall;

use std::time::Duration;

use postroad_model::{
    Acks, Class, Draft, Error, LookupId, MessageId, QueueName, Result, Right, Timestamp,
    TransactionPart, User,
    internal::{Envelope, Failure, Host, Locator, Part},
    refuse,
};
use serde::{Deserialize, Serialize};

use self::gaps::{Gap, Gaps};
use crate::{
    Entry, Key, QueueId,
    ledger::{
        admission::{Check, Plan, Target, Way, refusal},
        decider::Decider,
        parcel::Parcel,
        parts::idempotency::{IdempotencyKeys, KeyUse},
    },
    records,
};

/// How long a receipt waits for its host: as long as MSMQ lets any message travel.
const RECEIPT_LIFE: Duration = Duration::from_secs(4 * 24 * 60 * 60);

const LATE: &str = "the message came after its SRMP stream had gone on without it, so it is out of order; check that it was not handled before, and then requeue it";

/// A message to take in, with what its sender said about it.
#[derive(Clone, Debug)]
pub struct Import {
    pub queue: QueueName,
    /// The queue's URL, as the sender spelt it.
    pub url: String,
    pub draft: Draft,
    pub id: Option<MessageId>,
    pub class: Class,
    pub sent_at: Option<Timestamp>,
    /// By the sender's clock, like `sent_at`.
    pub receive_by: Timestamp,
    pub step: Option<Step>,
    pub delivery_receipt: Option<Address>,
    pub commitment_receipt: Option<Address>,
    /// The outcomes that a commitment receipt is wanted for.
    pub commitment_outcomes: Acks,
    /// Why the message can never enter a queue, if that is known already.
    pub flaw: Option<Error>,
    /// Why it cannot be taken for now, if that is known already.
    pub hindrance: Option<Error>,
}

/// A transactional message's place in its stream.
#[derive(Clone, Debug)]
pub struct Step {
    /// Names the sender's outgoing queue, which has one stream at a time.
    pub lane: String,
    /// Each of a lane's streams has a higher number than the one before.
    pub stream: u64,
    /// The stream's id, as the sender spelt it.
    pub stream_id: String,
    pub position: u64,
    /// The last earlier position that the sender has not given up on.
    pub previous: u64,
    /// Only a stream's first message has it.
    pub receipts_to: Option<Address>,
    /// Where the sender takes receipts by default, for a lane that has lost its address.
    pub usual_receipts_to: Option<Address>,
    pub first_in_transaction: bool,
    pub last_in_transaction: bool,
    /// Whether the sender keeps a copy until it hears how the message left its queue.
    pub awaits_outcome: bool,
}

/// Where a sender takes receipts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    pub url: String,
    /// Where in the [`receipt_queue`] they wait, so that one silent host holds up no other.
    pub subqueue: String,
}

/// History: how far a lane has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StreamRecord {
    pub stream: u64,
    pub stream_id: String,
    pub position: u64,
    pub receipts_to: Option<Address>,
    /// The transaction whose last message has yet to come.
    pub transaction: Option<MessageId>,
    /// What resets have passed over, and has not come since.
    #[serde(default, skip_serializing_if = "Gaps::is_empty")]
    skipped: Gaps,
}

/// The body of a message in the [`receipt_queue`]. That message's class is the outcome to tell.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    pub to: Address,
    /// The id of the message that it tells of.
    pub id: MessageId,
    /// The URL that this message was sent to.
    pub url: String,
    /// For a stream's final receipt, its id and the message's position.
    pub stream: Option<(String, u64)>,
}

/// History: the receipts that a message causes when it leaves its queue.
#[derive(Debug, Serialize, Deserialize)]
pub struct PendingReceipts {
    label: String,
    if_received: Vec<Receipt>,
    if_not: Vec<Receipt>,
}

/// Where receipts wait to be posted.
pub fn receipt_queue() -> QueueName {
    QueueName::new(Locator::Private(Host::Local, "srmp-receipts".into()), Part::Main)
}

impl StreamRecord {
    pub fn key(lane: &str) -> String {
        format!("srmp/lane/{lane}")
    }

    /// The lane once a message that it went on without has come, if this is such a message.
    fn with_late(&self, step: &Step) -> Option<Self> {
        let mut lane = self.clone();
        if step.stream == lane.stream {
            lane.receipts_to = step.receipts_to.clone().or(lane.receipts_to);
        }
        lane.skipped.fill(step.stream, step.position).then_some(lane)
    }
}

impl PendingReceipts {
    /// No two messages in a computer's application queues ever have the same lookup id.
    pub fn key(lookup: LookupId) -> String {
        format!("srmp/owed/{:016x}", lookup.0)
    }
}

impl Step {
    /// Whether the message is the next one of its lane.
    fn follows(&self, lane: Option<&StreamRecord>) -> bool {
        let reached = match lane {
            // A late copy of an old stream's first message must not begin that stream again.
            Some(lane) if self.stream < lane.stream => return false,
            Some(lane) if self.stream == lane.stream => lane.position,
            _ => 0,
        };
        self.previous <= reached && reached < self.position
    }

    /// The messages that its lane would pass over by going on from this one.
    fn gap(&self, lane: Option<&StreamRecord>) -> Option<Gap> {
        let reached = lane.filter(|it| it.stream == self.stream).map_or(0, |it| it.position);
        let last = self.previous.min(self.position.saturating_sub(1));
        (reached < last).then(|| Gap { stream: self.stream, first: reached + 1, last })
    }
}

impl Import {
    fn owed(&self, id: MessageId, lane: Option<&StreamRecord>) -> PendingReceipts {
        let receipt = |to: &Address, stream| Receipt {
            to: to.clone(),
            id: self.id.unwrap_or(id),
            url: self.url.clone(),
            stream,
        };
        let commitment = self.commitment_receipt.as_ref().map(|to| receipt(to, None));
        let closing = lane.filter(|_| self.step.as_ref().is_some_and(|step| step.awaits_outcome));
        let closing = closing.and_then(|lane| {
            Some(receipt(lane.receipts_to.as_ref()?, Some((lane.stream_id.clone(), lane.position))))
        });
        let when = |outcome| {
            let asked = commitment.iter().filter(|_| self.commitment_outcomes.contains(outcome));
            asked.chain(&closing).cloned().collect()
        };
        PendingReceipts {
            label: self.draft.label.clone(),
            if_received: when(Acks::RECEIPT),
            if_not: when(Acks::NO_RECEIPT),
        }
    }
}

impl Decider<'_> {
    /// A duplicate, or a message out of its turn, is not stored and is no error.
    /// One that a reset has passed over becomes a dead letter in doubt, and is no error either.
    /// One that can never enter its queue is refused, but uses up its turn and, if it can be stored,
    /// becomes a dead letter. After any other refusal the sender can try again.
    pub(in crate::ledger) fn import(&mut self, user: &User, import: Import) -> Result<()> {
        if import.step.is_none() {
            import.draft.check()?;
        }
        let queue = self.view().application_queue(&import.queue)?.clone();
        let path = self.view().path(&queue);
        self.view().require_in(&queue.permissions, user, Right::Send, Some(&path))?;

        let lane =
            import.step.as_ref().map(|step| self.history().get(&StreamRecord::key(&step.lane)));
        let lane: Option<StreamRecord> = lane.transpose()?.flatten();
        let is_next = import.step.as_ref().is_none_or(|step| step.follows(lane.as_ref()));
        let late = import.step.as_ref().zip(lane.as_ref()).filter(|_| !is_next);
        let late = late.and_then(|(step, lane)| lane.with_late(step));
        let is_late = late.is_some();
        match &import.step {
            _ if is_late => {}
            Some(step) if is_next => self.forget_stall(step),
            Some(step) if !self.has_stalled(step, lane.as_ref())? => return Ok(()),
            _ => {}
        }
        import.hindrance.clone().filter(|_| !is_late).map_or(Ok(()), Err)?;
        // The time tells a message from an old one whose number has come round again.
        let sent_at = import.sent_at.unwrap_or_default().as_micros();
        let key = import.id.filter(|_| import.step.is_none());
        let key = key.map(|id| format!("{id}/{sent_at}/{}", queue.number));
        if let Some(key) = &key
            && IdempotencyKeys::earlier_outcome(
                self.history(),
                self.now,
                KeyUse { user, key, digest: None },
            )?
            .is_some()
        {
            return Ok(());
        }

        // A late message neither moves its lane nor joins the transaction that is open there.
        let before = lane.filter(|_| !is_late);
        let (mut envelope, lane) = self.imported(&import, user.clone(), path, before.clone());
        let lane = late.or(lane);
        let move_lane = |this: &mut Self| {
            let Some((step, lane)) = import.step.as_ref().zip(lane.as_ref()) else { return };
            this.batch.note(StreamRecord::key(&step.lane), lane);
            if !is_next && !is_late {
                this.report_reset(&import, step, before.as_ref());
            }
        };
        import.draft.check().inspect_err(|_| move_lane(self))?;
        let rejection = match self.ask_plugins(Way::Import, &mut envelope) {
            Plan::Accept(_) => None,
            Plan::Wait(why) => return Err(why.error),
            Plan::Refuse(why) => Some(why.error),
        };
        let id = envelope.id;
        // The clocks may differ, so nothing tells how long the message has been on its way.
        let receive_by = self.now.deadline(import.receive_by.remaining(envelope.sent_at));
        let mut parcel = Parcel { receive_by, ..Parcel::new(envelope) };
        let (mut permit, mut flaw) = (None, import.flaw.clone());
        if !is_late {
            match self.admit(Way::Import, Target::Destination, &parcel) {
                Plan::Accept(accepted) => permit = Some(accepted),
                Plan::Wait(why) => return Err(why.error),
                Plan::Refuse(why) => flaw = flaw.or(Some(why.error)),
            }
        }
        let flaw = flaw.or(rejection);
        let (permit, failure) = match permit.filter(|_| flaw.is_none()) {
            Some(permit) => (permit, None),
            None => {
                let failure = flaw.as_ref().map_or_else(
                    || Failure::new(Class::NACK_BAD_DST_Q, LATE),
                    |error| refusal(&parcel.envelope, error),
                );
                let queue = self.dead_letter_queue(&mut parcel);
                match self.admit(Way::RefusedImport, Target::Archive(queue), &parcel) {
                    Plan::Wait(why) if why.check == Check::DeadLetterBudget => refuse!(
                        DeadLettersFull,
                        "there is no room for another dead letter, and {}",
                        failure.reason
                    ),
                    plan => (plan.into_result()?, Some(failure)),
                }
            }
        };

        // Nothing can fail from here on. The sender drops its copy of an express message too.
        self.batch.require_sync();
        if let Some(key) = &key {
            self.idempotency.remember(
                self.batch,
                self.now,
                KeyUse { user, key, digest: None },
                &[id],
            );
        }
        move_lane(self);
        let owed = import.owed(id, lane.as_ref());
        let owes = !owed.if_received.is_empty() || !owed.if_not.is_empty();
        if let Some(mut failure) = failure {
            failure.in_doubt = is_late;
            self.announce_failure(&parcel, &failure);
            // It gets no receipt, as those are for messages that leave a queue.
            parcel.trip.failure = Some(failure);
            self.put_dead_letter(permit, parcel);
            return flaw.map_or(Ok(()), Err);
        }
        let placed = self.put_with(permit, parcel, |entry| {
            // Source journaling is the sender's business.
            entry.sent_from_here = false;
            entry.notify_on_receive |= owes;
        });
        if owes {
            self.batch.note(PendingReceipts::key(placed.lookup), &owed);
        }
        if let Some(to) = import.delivery_receipt {
            let receipt =
                Receipt { to, id: import.id.unwrap_or(id), url: import.url, stream: None };
            self.queue_receipt(&receipt, Class::ACK_REACH_QUEUE, &import.draft.label);
        }
        Ok(())
    }

    /// Queues the receipts that a message causes by leaving its queue, if it was imported.
    pub(super) fn tell_importer(&mut self, key: Key, entry: &Entry, outcome: Class) {
        if !may_owe(key, entry) {
            return;
        }
        let key = PendingReceipts::key(key.lookup);
        match self.history().get::<PendingReceipts>(&key) {
            Ok(Some(owed)) => {
                self.batch.forget(key);
                self.emit(owed, outcome);
            }
            Ok(None) => {}
            Err(error) => self.batch.report_problem("damaged_record", error.to_string()),
        }
    }

    /// Every removal comes here. What a reader took has been told of by then.
    pub(in crate::ledger) fn tell_importer_of_discard(&mut self, key: Key, entry: &Entry) {
        if !may_owe(key, entry) {
            return;
        }
        let outcome = if self.view().catalog.rules(key.queue).deleted {
            Class::NACK_Q_DELETED
        } else if entry.expires_at <= self.now {
            Class::NACK_RECEIVE_TIMEOUT
        } else {
            Class::NACK_Q_PURGED
        };
        self.tell_importer(key, entry, outcome);
    }

    fn emit(&mut self, owed: PendingReceipts, outcome: Class) {
        for receipt in if outcome.is_negative() { owed.if_not } else { owed.if_received } {
            self.queue_receipt(&receipt, outcome, &owed.label);
        }
    }

    /// The message as it will be stored, and its lane as it will be then.
    fn imported(
        &mut self,
        import: &Import,
        sender: User,
        queue: QueueName,
        lane: Option<StreamRecord>,
    ) -> (Envelope, Option<StreamRecord>) {
        let mut envelope = self.system_message(import.class, import.draft.clone(), queue);
        envelope.sender = sender;
        envelope.sent_at = import.sent_at.unwrap_or(self.wall);
        // Nothing proves who the sender is, so it cannot have the id of a member's message.
        let foreign = import.id.filter(|id| self.view().directory.get(id.computer).is_none());
        envelope.id = foreign.unwrap_or(envelope.id);
        let Some(step) = &import.step else { return (envelope, None) };
        let (first, last) = (step.first_in_transaction, step.last_in_transaction);
        let mut skipped = lane.as_ref().map(|lane| lane.skipped.clone()).unwrap_or_default();
        if lane.as_ref().is_some_and(|lane| step.stream < lane.stream) {
            skipped.forget_from(step.stream);
        }
        if let Some(gap) = step.gap(lane.as_ref()) {
            skipped.add(gap);
        }
        let (open, receipts_to) = lane.map(|lane| (lane.transaction, lane.receipts_to)).unzip();
        let id = open.flatten().filter(|_| !first).unwrap_or_else(|| self.ids.new_message_id());
        envelope.transaction = Some(TransactionPart { id, first, last });
        let lane = StreamRecord {
            stream: step.stream,
            stream_id: step.stream_id.clone(),
            position: step.position,
            receipts_to: (step.receipts_to.clone().or(receipts_to.flatten()))
                .or_else(|| step.usual_receipts_to.clone()),
            transaction: (!last).then_some(id),
            skipped,
        };
        (envelope, Some(lane))
    }

    fn queue_receipt(&mut self, receipt: &Receipt, outcome: Class, label: &str) {
        let Ok(queue) = self.view().application_queue(&receipt_queue()).cloned() else {
            return self.batch.count_discard("srmp_receipt_dropped");
        };
        let draft = Draft::new(records::encode(receipt)).label(label).correlation_id(receipt.id);
        let path = self.view().path(&queue);
        let envelope = self.system_message(outcome, draft, path);
        let parcel = Parcel { receive_by: self.now + RECEIPT_LIFE, ..Parcel::new(envelope) };
        let Plan::Accept(permit) = self.admit(Way::FollowUp, Target::Destination, &parcel) else {
            return self.batch.count_discard("srmp_receipt_dropped");
        };
        self.put_with(permit, parcel, |entry| {
            entry.subqueue = Some(receipt.to.subqueue.as_str().into());
        });
    }
}

/// Spares nearly all other messages a look at the disk.
fn may_owe(key: Key, entry: &Entry) -> bool {
    entry.notify_on_receive && !entry.sent_from_here && matches!(key.queue, QueueId::Application(_))
}
