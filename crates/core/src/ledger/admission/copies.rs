//! The copies that plugins order. They are admitted with their message, or none of them is.
//!
//! A copy has the id and the sender of its message, and rests on that sender's rights. No plugin is
//! asked about it here. It leaves this computer only if its message is no copy itself, so copies
//! cannot go round in circles.

use std::{collections::BTreeSet, sync::Arc};

use postroad_model::{
    Acks, Class, Journal, QueueName, Result, TransactionPart,
    inquiry::CopyOrder,
    internal::{Envelope, listed},
};
use postroad_protocol::Trip;

use super::{
    plan::{Check, Checked, Claims, Permit, Plan, Target},
    plugins::Orders,
    ways::{Applicant, Way},
};
use crate::{
    Place,
    ledger::{decider::Decider, parcel::Parcel},
};

impl Decider<'_> {
    /// Like `admit_with`, for a message that plugins may have redirected, or want copied.
    pub(crate) fn admit_as_ordered(
        &self,
        way: Way,
        target: Target<'_>,
        parcel: &Parcel,
        orders: &Orders,
        claims: &mut Claims,
    ) -> Plan {
        let permit = match self.admit_with(way, target, parcel, claims) {
            Plan::Accept(permit) => permit,
            // The sender never named this queue, and would not know why the error speaks of it.
            plan if orders.is_redirected && matches!(target, Target::Destination) => {
                return plan.prefixed("a plugin redirected the message, but ");
            }
            plan => return plan,
        };
        if orders.copies.is_empty() || parcel.envelope.class == Class::PROBE {
            return Plan::Accept(permit);
        }
        // Copies take more room than a requeue frees.
        let message =
            Applicant::new(if way == Way::Requeue { Way::Send } else { way }, parcel, false);
        let copies = self.check_copies(message, parcel, &orders.copies, claims);
        let plan = Plan::from(copies.map(|copies| permit.with_copies(copies)));
        self.unless_too_full_to_refuse(message, parcel, plan)
            .prefixed("a plugin copied the message, but ")
    }

    fn check_copies(
        &self,
        message: Applicant,
        original: &Parcel,
        orders: &[CopyOrder],
        claims: &mut Claims,
    ) -> Checked<Vec<(Permit, Parcel)>> {
        let is_copy = original.envelope.draft.property_list.copy_of().is_some();
        let mut reached = BTreeSet::from([self.queue_key(&original.envelope.destination)]);
        let mut copies = Vec::new();
        for order in orders {
            let (place, queue) = message.need(Check::Queue, self.view().resolve(&order.queue))?;
            if (is_copy && place != Place::Here) || !reached.insert(self.queue_key(&queue)) {
                continue;
            }
            let copy = self.copy(original, (place, queue), order.keeps_timers);
            let copy = message.need(Check::Privacy, copy)?;
            message.need(Check::Size, claims.copies.add(&copy.envelope, !copy.envelope.sealed))?;
            claims.grow(copy.size());
            let target = Target::at(place, &copy.envelope.destination);
            match self.admit_with(Way::PluginCopy, target, &copy, claims) {
                Plan::Accept(permit) => copies.push((permit, copy)),
                Plan::Wait(why) | Plan::Refuse(why) => {
                    return message.need(why.check, Err(why.error));
                }
            }
        }
        self.check_room(message, claims)?;
        Ok(copies)
    }

    fn copy(
        &self,
        original: &Parcel,
        (place, queue): (Place, QueueName),
        keeps_timers: bool,
    ) -> Result<Parcel> {
        let mut copy = self.opened(&original.envelope);
        let first_queue = std::mem::replace(&mut copy.destination, queue);
        copy.draft = std::mem::take(&mut copy.draft).copy_of(first_queue);
        // Its sender expects to hear of one message. Only a refusal leaves a dead letter.
        (copy.destination_list, copy.report_queue, copy.signature) = (None, None, None);
        let draft = &mut copy.draft;
        (draft.acks, draft.admin_queue, draft.dead_letter_queue) = (Acks::NONE, None, None);
        (draft.journal, draft.authenticate) =
            (Journal::Auto, draft.authenticate && original.authenticated);
        draft.property_list.write(listed::SUBSCRIBER_QUOTA, None);
        if !keeps_timers {
            (draft.time_to_reach_queue, draft.time_to_be_received) = (None, None);
            draft.property_list.write(listed::DELIVER_AT, None);
            draft.property_list.write(listed::DELIVER_AFTER, None);
        }
        self.suit_kind(&mut copy, place);

        let mut trip = Trip::default();
        if place == Place::Here && original.trip.hops > 0 {
            // Its source would not know it if it came back, and only that can sign for it.
            (trip.hops, copy.draft.journal) = (original.trip.hops, Journal::None);
        } else {
            if place != Place::Here && self.is_published_from_elsewhere(original) {
                // It rests on its sender's right, as a topic's copy does on its subscriber's.
                let list = &mut copy.draft.property_list;
                let accountable = list.read(listed::SUBSCRIBED_BY).or(Some(copy.sender.clone()));
                list.write(listed::SUBSCRIBED_BY, accountable);
                self.adopt(&mut copy);
            }
            self.secure(&mut copy, place)?;
        }
        let parcel =
            Parcel { envelope: Arc::new(copy), trip, follow_up_bytes: 0, ..original.clone() };
        Ok(if keeps_timers { parcel } else { parcel.without_timers() })
    }

    /// One queue may get copies of both kinds of message, so each takes the kind of its queue.
    fn suit_kind(&self, copy: &mut Envelope, place: Place) {
        let (view, queue) = (self.view(), &copy.destination);
        let known = match place {
            Place::Here => view.application_queue(queue).ok().map(|it| it.properties.transactional),
            Place::Member(id) => {
                view.directory.get(id).and_then(|it| view.is_transactional_on(it, queue))
            }
            Place::Unknown => None,
        };
        let id = copy.transaction.map_or(copy.id, |part| part.id);
        let transactional = known.unwrap_or(copy.transaction.is_some());
        copy.transaction = transactional.then_some(TransactionPart { id, first: true, last: true });
        if transactional {
            (copy.draft.priority, copy.draft.express) = (0, false);
        }
    }
}
