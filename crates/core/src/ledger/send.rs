//! Having all the copies of a send admitted, and then storing them.

use std::{collections::BTreeMap, sync::Arc};

use postroad_model::{
    Class, Destinations, MessageId, Result, TraceContext, User,
    internal::{Envelope, listed},
    limits, refuse, text,
};
use postroad_protocol::{Probe, Send};

use super::{
    addressing::Addressed,
    admission::{Claims, Permit, Target, Way},
    decider::Decider,
    parcel::Parcel,
};
use crate::{Span, SpanKind};

/// A copy that is ready to be stored.
pub(super) struct Planned {
    parcel: Parcel,
    permit: Permit,
    subqueue: Option<Arc<str>>,
    decision: Option<String>,
}

impl Decider<'_> {
    /// A probe travels like any other message, but its target only checks it and stores nothing.
    pub(super) fn probe(&mut self, user: &User, probe: &Probe) -> Result<MessageId> {
        let to = Destinations::new([probe.destination.clone()])?;
        let (send, id) = (Send { to, draft: probe.draft() }, self.ids.new_message_id());
        let copies =
            self.address(user, (0, send), (id, None), Class::PROBE, None, &mut Vec::new())?;
        // A mistyped computer would otherwise leave an outgoing queue behind.
        for copy in &copies {
            self.view().known_place(&copy.envelope.destination)?;
        }
        self.plan(copies, 0)?.into_iter().for_each(|planned| self.send(planned));
        Ok(id)
    }

    /// Marks the ends of a transaction, encrypts and signs the copies, and has all of them admitted
    /// or none. `freed` is the size of what the same work removes.
    pub(super) fn plan(&self, mut copies: Vec<Addressed>, freed: u64) -> Result<Vec<Planned>> {
        let bytes: usize = copies.iter().map(|copy| copy.envelope.size()).sum();
        if bytes > limits::TRANSACTION_BYTES {
            refuse!(
                TransactionTooLarge,
                "one commit can send {} and this one sends {}; split it",
                text::size(limits::TRANSACTION_BYTES as u64),
                text::size(bytes as u64)
            );
        }
        let growth = (bytes as u64).saturating_sub(freed);
        let way = if growth == 0 { Way::Requeue } else { Way::Send };
        self.mark_transaction(&mut copies);
        let (mut claims, mut planned) = (Claims::of(growth), Vec::with_capacity(copies.len()));
        for Addressed { mut envelope, place, subqueue, orders } in copies {
            if envelope.draft.encrypt || envelope.draft.authenticate {
                let before = envelope.size();
                self.secure(Arc::make_mut(&mut envelope), place)?;
                claims.grow((envelope.size() - before) as u64);
            }
            let parcel = Parcel {
                offered_size: None,
                reach_by: self.now.deadline(envelope.draft.time_to_reach_queue),
                receive_by: self.now.deadline(envelope.draft.time_to_be_received),
                delay_ends_at: self.end_of_delay(&envelope.draft),
                ..Parcel::new(envelope)
            };
            let target = Target::at(place, &parcel.envelope.destination);
            let permit =
                self.admit_as_ordered(way, target, &parcel, &orders, &mut claims).into_result()?;
            planned.push(Planned { parcel, permit, subqueue, decision: orders.decision });
        }
        #[cfg(test)]
        if crate::planted::is(crate::planted::Bug::SendsReversed) {
            planned.reverse();
        }
        Ok(planned)
    }

    pub(super) fn send(&mut self, Planned { mut parcel, permit, subqueue, decision }: Planned) {
        parcel.trip.trace = self.start_trace(&parcel.envelope, decision);
        self.deliver_with(permit, parcel, |entry| entry.subqueue = subqueue);
    }

    /// Marks the first and the last message that a transaction sends to each queue. Those that are
    /// scheduled leave its order, so they have ends of their own for each time.
    fn mark_transaction(&self, copies: &mut [Addressed]) {
        let mut ends: BTreeMap<_, (usize, usize)> = BTreeMap::new();
        for (index, copy) in
            copies.iter().enumerate().filter(|(_, copy)| copy.envelope.transaction.is_some())
        {
            let list = &copy.envelope.draft.property_list;
            let schedule = (list.read(listed::DELIVER_AT), list.read(listed::DELIVER_AFTER));
            ends.entry((self.queue_key(&copy.envelope.destination), schedule))
                .or_insert((index, index))
                .1 = index;
        }
        for (first, last) in ends.into_values() {
            let part = &mut Arc::make_mut(&mut copies[first].envelope).transaction;
            part.iter_mut().for_each(|part| part.first = true);
            let part = &mut Arc::make_mut(&mut copies[last].envelope).transaction;
            part.iter_mut().for_each(|part| part.last = true);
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
        self.batch.add_span(span);
        Some(context)
    }
}
