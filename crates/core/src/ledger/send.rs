//! Finding room for the copies of a send, securing them, and storing them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use postroad_model::{
    Class, Error, Result, TraceContext, error, internal::Envelope, limits, refuse, text,
};

use super::{Decider, addressing::Addressed, messages::Parcel};
use crate::{Place, QueueId, Span, SpanKind};

/// A copy that is ready to be stored.
pub(super) struct Planned {
    parcel: Parcel,
    /// Its queue, if that is here.
    queue: Option<u32>,
    subqueue: Option<Arc<str>>,
    decision: Option<String>,
}

impl Decider<'_> {
    /// Marks, seals and signs the copies, and checks that all of them fit.
    /// `freed` is the size of what the same work removes.
    pub(super) fn plan(&mut self, mut copies: Vec<Addressed>, freed: u64) -> Result<Vec<Planned>> {
        if copies.iter().any(|copy| copy.place != Place::Here) {
            self.view.require_membership()?;
        }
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
        let mut new_outgoing = BTreeSet::new();
        let mut planned = Vec::with_capacity(copies.len());
        for Addressed { mut envelope, place, subqueue, decision } in copies {
            self.secure(&mut envelope, place)?;
            let (reach, receive) =
                (envelope.draft.time_to_reach_queue, envelope.draft.time_to_be_received);
            let parcel = Parcel {
                reach_by: self.now.deadline(reach),
                receive_by: self.now.deadline(receive),
                ..Parcel::new(envelope)
            };
            let queue = if place == Place::Here {
                // The sender never named this queue, and would not know why it is spoken of.
                let explain = |error: Error| match decision {
                    Some(_) => Error::new(
                        error.kind(),
                        format!("a plugin redirected the message, but {error}"),
                    ),
                    None => error,
                };
                let destination = &parcel.envelope.destination;
                let number = self.view.application_queue(destination).map_err(explain)?.number;
                let claimed = claimed.entry(number).or_default();
                self.screen(&parcel, *claimed).map_err(explain)?;
                *claimed += parcel.size();
                Some(number)
            } else {
                self.claim_outgoing(&parcel.envelope.destination, &mut new_outgoing)?;
                None
            };
            planned.push(Planned { parcel, queue, subqueue, decision });
        }
        Ok(planned)
    }

    pub(super) fn send(&mut self, Planned { mut parcel, queue, subqueue, decision }: Planned) {
        parcel.trip.trace = self.start_trace(&parcel.envelope, decision);
        match queue {
            Some(queue) if subqueue.is_some() => {
                let envelope = parcel.envelope.clone();
                self.put_with(QueueId::Application(queue), parcel, |entry| {
                    entry.subqueue = subqueue
                });
                self.acknowledge(&envelope, Class::ACK_REACH_QUEUE, None);
            }
            Some(queue) => self.deliver(queue, parcel),
            None => self.dispatch(&parcel.envelope.destination.clone(), parcel),
        }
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
