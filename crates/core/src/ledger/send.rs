//! Turning a sender's draft into messages, and checking that a queue takes one.

use std::{collections::BTreeMap, sync::Arc};

use postroad_model::{
    Class, Destinations, Draft, MessageId, Privacy, QueueName, Result, Right, TraceContext,
    TransactionPart, User, Warning, error,
    internal::{Envelope, Part, Send},
    limits, refuse, text,
};

use super::{Decider, arrival::refusal, messages::Parcel};
use crate::{Place, QueueId, Span, SpanKind, access, policy::Admission, view};

/// One copy of a send that has been checked but has changed nothing yet.
pub(super) struct Addressed {
    pub(super) envelope: Envelope,
    place: Place,
    decision: Option<String>,
}

/// A copy that is ready to be stored.
pub(super) struct Planned {
    parcel: Parcel,
    /// Its queue, if that is here.
    queue: Option<u32>,
    decision: Option<String>,
}

impl Decider<'_> {
    /// Addresses one copy to each queue of a send.
    pub(super) fn address(
        &mut self,
        user: &User,
        Send { to, mut draft }: Send,
        id: MessageId,
        class: Class,
        transaction: Option<MessageId>,
        warnings: &mut Vec<Warning>,
    ) -> Result<Vec<Addressed>> {
        self.prepare(user, &mut draft, transaction.is_some(), warnings)?;
        let mut envelope = self.envelope(id, class, draft, to.queues()[0].clone());
        envelope.sender = user.clone();
        envelope.transaction =
            transaction.map(|id| TransactionPart { id, first: false, last: false });
        let [_, _, ..] = to.queues() else {
            return Ok(vec![self.address_copy(envelope, warnings)?]);
        };

        envelope.destination_list = Some(self.absolute_list(&to));
        let mut copies: Vec<Addressed> = Vec::new();
        for destination in to.queues() {
            let copy = self.address_copy(
                Envelope { destination: destination.clone(), ..envelope.clone() },
                warnings,
            )?;
            if !copies.iter().any(|earlier| self.queue_key(earlier) == self.queue_key(&copy)) {
                copies.push(copy);
            }
        }
        Ok(copies)
    }

    /// Marks, seals and signs the copies, and checks that all of them fit.
    /// `freed` is the size of what the same work removes.
    pub(super) fn plan(&mut self, mut copies: Vec<Addressed>, freed: u64) -> Result<Vec<Planned>> {
        let bytes: usize = copies.iter().map(|copy| copy.envelope.draft.size()).sum();
        if bytes > limits::TRANSACTION_BYTES {
            refuse!(
                TransactionTooLarge,
                "one commit can send {} and this one sends {}; split it",
                text::size(limits::TRANSACTION_BYTES as u64),
                text::size(bytes as u64)
            );
        }
        // Work that only moves messages along is what gets a full computer out of trouble.
        if bytes as u64 > freed {
            self.require_room(bytes as u64 - freed)?;
            self.require_dead_letter_room()?;
        }
        self.mark_transaction(&mut copies);
        let mut claimed: BTreeMap<u32, u64> = BTreeMap::new();
        let mut planned = Vec::with_capacity(copies.len());
        for Addressed { mut envelope, place, decision } in copies {
            self.secure(&mut envelope, place)?;
            let (reach, receive) =
                (envelope.draft.time_to_reach_queue, envelope.draft.time_to_be_received);
            let parcel = Parcel {
                reach_by: self.now.deadline(reach),
                receive_by: self.now.deadline(receive),
                ..Parcel::new(envelope)
            };
            let queue = if place == Place::Here {
                let number = self.view.application_queue(&parcel.envelope.destination)?.number;
                let claimed = claimed.entry(number).or_default();
                self.screen(&parcel, *claimed)?;
                *claimed += parcel.size();
                Some(number)
            } else {
                self.require_outgoing(&parcel.envelope.destination)?;
                None
            };
            planned.push(Planned { parcel, queue, decision });
        }
        Ok(planned)
    }

    pub(super) fn send(&mut self, Planned { mut parcel, queue, decision }: Planned) {
        parcel.trip.trace = self.start_trace(&parcel.envelope, decision);
        match queue {
            Some(queue) => self.deliver(queue, parcel),
            None => self.dispatch(&parcel.envelope.destination.clone(), parcel),
        }
    }

    /// Finds the local queue of a message and checks that it takes it, with `claimed` more bytes in it.
    pub(super) fn screen(&self, parcel: &Parcel, claimed: u64) -> Result<u32> {
        let envelope = &parcel.envelope;
        let name = &envelope.destination;
        if *name.part() != Part::Main {
            refuse!(UnsupportedOperation, "{name} cannot be sent to; send to an application queue");
        }
        let queue = self.view.application_queue(name)?;
        let properties = &queue.properties;
        // A test message stands for one that suits the queue.
        let suits = envelope.class == Class::PROBE;
        match (properties.transactional, envelope.transaction.is_some()) {
            _ if suits => {}
            (true, false) => refuse!(
                TransactionUsage,
                "{name} is transactional and the message is not; send it in a transaction (--transactional)"
            ),
            (false, true) => refuse!(
                TransactionUsage,
                "{name} is not transactional and the message is; send it outside a transaction"
            ),
            _ => {}
        }
        match (envelope.signature.is_some(), parcel.authenticated) {
            _ if suits => {}
            (true, false) => refuse!(
                AuthenticationRequired,
                "the signature of {} does not verify; send the message again",
                envelope.source_name
            ),
            (false, _) if properties.require_authentication => {
                refuse!(
                    AuthenticationRequired,
                    "{name} takes only signed messages; send with --authenticate"
                )
            }
            _ => {}
        }
        match (properties.privacy, envelope.draft.encrypt) {
            _ if suits => {}
            (Privacy::Encrypted, false) => refuse!(
                EncryptionMismatch,
                "{name} takes only encrypted messages; send with --encrypt"
            ),
            (Privacy::Clear, true) => refuse!(
                EncryptionMismatch,
                "{name} takes no encrypted messages; send without --encrypt"
            ),
            _ => {}
        }
        let accountable = envelope.on_behalf_of.as_ref().unwrap_or(&envelope.sender);
        self.view.require_in(&queue.permissions, accountable, Right::Send, Some(name))?;
        if envelope.on_behalf_of.is_some()
            && access::denies(&queue.permissions, &envelope.sender, Right::Send)
        {
            refuse!(AccessDenied, "{} is denied the send right on {name}", envelope.sender);
        }
        let needed =
            self.usages.of(QueueId::Application(queue.number)).bytes + claimed + parcel.size();
        if let Some(quota) = properties.quota.filter(|quota| needed > *quota) {
            refuse!(
                QueueQuotaExceeded,
                "{name} has no room within its quota of {}; receive from it, or raise the quota with `postroad queue set`",
                text::size(quota)
            );
        }
        Ok(queue.number)
    }

    /// Seals and signs, as the sender asked. Nothing in the envelope may change afterwards.
    pub(super) fn secure(&self, envelope: &mut Envelope, place: Place) -> Result<()> {
        if envelope.draft.encrypt {
            let sealed = match place {
                _ if envelope.sealed => None,
                Place::Here => self.keys.seal(envelope, None),
                Place::Member(id) => self
                    .view
                    .directory
                    .get(id)
                    .and_then(|target| self.keys.seal(envelope, Some(target))),
                Place::Unknown => refuse!(
                    ComputerNotFound,
                    "the computer of {} is unknown, so there is no key to encrypt for; check the name, or wait until it joins",
                    envelope.destination
                ),
            };
            let unusable = || {
                error!(
                    EncryptionMismatch,
                    "the body cannot be encrypted for {}; send the message afresh",
                    envelope.destination
                )
            };
            (envelope.draft.body, envelope.sealed) = (sealed.ok_or_else(unusable)?, true);
        }
        envelope.signature = None;
        if envelope.draft.authenticate {
            envelope.signature = Some(self.keys.sign(envelope));
        }
        Ok(())
    }

    /// A message that this computer writes itself.
    pub(super) fn system_message(
        &mut self,
        class: Class,
        draft: Draft,
        destination: QueueName,
    ) -> Envelope {
        let id = self.new_id();
        self.envelope(id, class, draft, destination)
    }

    /// Sends a report or an acknowledgment. One that cannot be delivered is counted and dropped.
    pub(super) fn post(&mut self, mut envelope: Envelope) {
        match self.view.resolve(&envelope.destination) {
            Ok((place, destination)) => {
                envelope.destination = destination;
                self.route_own(place, Parcel::new(envelope));
            }
            Err(error) => self.count_discard(refusal(&envelope, &error).class.name()),
        }
    }

    /// Stores a message whose sender is not there to be told of a refusal.
    pub(super) fn route_own(&mut self, place: Place, parcel: Parcel) {
        if place != Place::Here {
            return self.dispatch(&parcel.envelope.destination.clone(), parcel);
        }
        match self.screen(&parcel, 0) {
            Ok(queue) => self.deliver(queue, parcel),
            Err(error) => {
                let failure = refusal(&parcel.envelope, &error);
                self.fail(parcel, failure);
            }
        }
    }

    fn envelope(
        &self,
        id: MessageId,
        class: Class,
        draft: Draft,
        destination: QueueName,
    ) -> Envelope {
        Envelope {
            id,
            class,
            draft,
            destination,
            destination_list: None,
            source: self.view.me.id,
            source_name: self.view.me.name.to_string(),
            sender: self.system.clone(),
            on_behalf_of: None,
            reason: None,
            sent_at: self.now,
            transaction: None,
            report_queue: None,
            sealed: false,
            signature: None,
        }
    }

    /// Checks a draft, and makes it mean the same on every computer.
    fn prepare(
        &self,
        user: &User,
        draft: &mut Draft,
        transactional: bool,
        warnings: &mut Vec<Warning>,
    ) -> Result<()> {
        draft.check()?;
        if transactional {
            if draft.priority != Draft::default().priority && draft.priority != 0 {
                warn(
                    warnings,
                    "priority_ignored",
                    "transactional messages keep their order, so their priority is ignored",
                );
            }
            if draft.express {
                warn(
                    warnings,
                    "express_ignored",
                    "transactional messages are always recoverable, so express is ignored",
                );
            }
            (draft.priority, draft.express) = (0, false);
        }
        draft.response_queue =
            draft.response_queue.as_ref().map(|queues| self.absolute_list(queues));
        if let Some(name) = &mut draft.admin_queue {
            let place;
            (place, *name) = self.view.resolve(name)?;
            if place == Place::Here && self.view.application_queue(name)?.properties.transactional {
                refuse!(
                    TransactionUsage,
                    "{name} is transactional and acknowledgments are not; name another admin queue"
                );
            }
        }
        if let Some(name) = &mut draft.dead_letter_queue {
            let queue = self.view.local(name)?;
            if !transactional || !self.view.application_queue(&queue.path)?.properties.transactional
            {
                refuse!(
                    TransactionUsage,
                    "a dead-letter queue of its own is for a transactional message, and must be transactional too"
                );
            }
            // Or a message made to fail would carry its body past a denial.
            self.view.require(user, Right::Send, &queue)?;
            *name = queue.path;
        }
        Ok(())
    }

    fn address_copy(
        &mut self,
        mut envelope: Envelope,
        warnings: &mut Vec<Warning>,
    ) -> Result<Addressed> {
        let mut decision = None;
        let mut place;
        (place, envelope.destination) = self.view.resolve(&envelope.destination)?;
        match self.policy.admit(&envelope) {
            Admission::Accept => {}
            Admission::Reject(reason) => refuse!(PluginRefused, "{reason}"),
            Admission::Redirect(to) => {
                Destinations::new([to.clone()]).map_err(|error| {
                    error!(PluginRefused, "a plugin redirected the message, but {error}")
                })?;
                (place, envelope.destination) = self.view.resolve(&to)?;
                decision = Some(format!("redirect to {}", envelope.destination));
            }
        }
        if place == Place::Here {
            return Ok(Addressed { envelope, place, decision });
        }
        let me = &self.view.me.name;
        if *envelope.sender.computer() != **me {
            // A computer vouches only for its own users, so another's administrator sends as ours.
            if !self.view.is_administrator(&envelope.sender) {
                refuse!(
                    UnsupportedOperation,
                    "a transaction that commits on {me} can touch only its queues, and {} is elsewhere; send that separately",
                    envelope.destination
                );
            }
            envelope.sender = User::new(User::ADMIN, me)?;
        }
        if let (Place::Unknown, Some(host)) = (place, envelope.destination.locator().host()) {
            let message = format!(
                "{}. The message waits until it joins, or is redirected",
                view::unknown(&host)
            );
            warn(warnings, "unknown_computer", &message);
        }
        if envelope.draft.trace
            && envelope.destination_list.is_none()
            && envelope.class != Class::PROBE
        {
            envelope.report_queue.clone_from(&self.view.catalog.computer.properties.report_queue);
            if envelope.report_queue.is_none() {
                let message = format!(
                    "{me} has no report queue, so no reports are written; set one with `postroad computer set --report-queue`"
                );
                warn(warnings, "no_report_queue", &message);
            }
        }
        Ok(Addressed { envelope, place, decision })
    }

    fn absolute_list(&self, list: &Destinations) -> Destinations {
        Destinations::new(list.queues().iter().map(|queue| self.view.absolute(queue)))
            .unwrap_or_else(|_| list.clone())
    }

    /// The same for copies that go to one queue, however it was spelt.
    fn queue_key(&self, copy: &Addressed) -> String {
        let local = self
            .view
            .catalog
            .find(copy.envelope.destination.locator())
            .filter(|_| copy.place == Place::Here);
        local.map_or_else(
            || self.view.outgoing_name(&copy.envelope.destination).key(),
            |queue| queue.number.to_string(),
        )
    }

    fn mark_transaction(&self, copies: &mut [Addressed]) {
        let mut ends: BTreeMap<String, (usize, usize)> = BTreeMap::new();
        for (index, copy) in
            copies.iter().enumerate().filter(|(_, copy)| copy.envelope.transaction.is_some())
        {
            ends.entry(self.queue_key(copy)).or_insert((index, index)).1 = index;
        }
        for (first, last) in ends.into_values() {
            copies[first].envelope.transaction.iter_mut().for_each(|part| part.first = true);
            copies[last].envelope.transaction.iter_mut().for_each(|part| part.last = true);
        }
    }

    pub(super) fn require_dead_letter_room(&self) -> Result<()> {
        let held =
            self.usages.of(QueueId::DeadLetter).bytes + self.usages.of(QueueId::DeadXact).bytes;
        if let Some(quota) = self
            .view
            .catalog
            .computer
            .properties
            .dead_letter_quota
            .filter(|quota| held > 0 && held >= *quota)
        {
            refuse!(
                DeadLettersFull,
                "the dead letters of {} have reached their budget of {}; requeue or receive them from system:deadletter and system:deadxact",
                self.view.me.name,
                text::size(quota)
            );
        }
        Ok(())
    }

    /// Decides, once and for all, whether the message's spans are recorded.
    fn start_trace(
        &mut self,
        envelope: &Arc<Envelope>,
        decision: Option<String>,
    ) -> Option<TraceContext> {
        let parent = envelope.draft.traceparent;
        let trace_id = parent.map_or_else(|| self.random.u128(1..), |parent| parent.trace_id);
        if !envelope.draft.trace && !self.policy.sample(trace_id, parent) {
            return parent.map(|parent| TraceContext { sampled: false, ..parent });
        }
        let context = TraceContext { trace_id, span_id: self.random.u64(1..), sampled: true };
        let span = Span {
            kind: SpanKind::Send { decision },
            context,
            parent: parent.map(|parent| parent.span_id),
            started_at: self.now,
            ended_at: self.now,
            envelope: envelope.clone(),
            hop: 0,
            journaled: None,
            failure: None,
        };
        self.batch.spans.push(span);
        Some(context)
    }
}

fn warn(warnings: &mut Vec<Warning>, code: &str, message: &str) {
    if !warnings.iter().any(|warning| warning.code == code) {
        warnings.push(Warning::new(code, message));
    }
}
