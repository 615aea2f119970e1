//! Turning a sender's draft into one envelope for each of its queues.

use std::{collections::BTreeSet, sync::Arc};

use postroad_model::{
    Class, Destinations, Draft, Hint, MessageId, QueueName, Result, Right, TransactionPart, User,
    Warning,
    internal::{Envelope, Part, SCHEDULED},
    refuse,
};
use postroad_protocol::Send;

use super::{
    admission::{Orders, Way},
    decider::Decider,
};
use crate::{Place, inquiry::Which, state::view};

/// One copy of a send, with its final destination. It has yet to be admitted.
pub(super) struct Addressed {
    /// Not yet shared. It is large, so it is put in its final place at once.
    pub(super) envelope: Arc<Envelope>,
    pub(super) place: Place,
    /// Where `postroad import` puts it, in a queue that is here.
    pub(super) subqueue: Option<Arc<str>>,
    pub(super) orders: Orders,
}

impl Decider<'_> {
    /// Addresses one copy to each queue of a send, which has this index in its work.
    pub(super) fn address(
        &self,
        user: &User,
        (index, Send { to, mut draft }): (usize, Send),
        (id, requeued): (MessageId, Option<&Envelope>),
        class: Class,
        transaction: Option<MessageId>,
        warnings: &mut Vec<Warning>,
    ) -> Result<Vec<Addressed>> {
        set_source_properties(&mut draft, requeued);
        self.prepare(user, &mut draft, transaction.is_some(), warnings)?;
        let envelope = Arc::new(Envelope {
            sender: user.clone(),
            transaction: transaction.map(|id| TransactionPart { id, first: false, last: false }),
            ..self.envelope(id, class, draft, to.queues()[0].clone())
        });
        if let Part::Subqueue(name) = to.queues()[0].part() {
            return Ok(vec![self.address_to_subqueue(envelope, (index, name), warnings)?]);
        }
        let [_, _, ..] = to.queues() else {
            return Ok(vec![self.address_copy(envelope, Which::Sent(index, 0), warnings)?]);
        };

        let mut envelope = Arc::unwrap_or_clone(envelope);
        envelope.destination_list = Some(self.absolute_list(&to));
        let (mut copies, mut queues) = (Vec::new(), BTreeSet::new());
        for (position, destination) in to.queues().iter().enumerate() {
            let copy = self.address_copy(
                Arc::new(Envelope { destination: destination.clone(), ..envelope.clone() }),
                Which::Sent(index, position),
                warnings,
            )?;
            if queues.insert(self.queue_key(&copy.envelope.destination)) {
                copies.push(copy);
            }
        }
        Ok(copies)
    }

    #[inline]
    pub(super) fn envelope(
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
            source: self.view().me.id,
            source_name: self.view().me.name.to_string(),
            sender: self.system.clone(),
            on_behalf_of: None,
            reason: None,
            sent_at: self.wall,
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
        self.require_due_before_expiry(draft)?;
        if transactional {
            if draft.priority != Draft::default().priority && draft.priority != 0 {
                warn(
                    warnings,
                    "priority_ignored",
                    "transactional messages keep their order, so their priority is ignored",
                    &[],
                );
            }
            if draft.express {
                warn(
                    warnings,
                    "express_ignored",
                    "transactional messages are always recoverable, so express is ignored",
                    &[],
                );
            }
            (draft.priority, draft.express) = (0, false);
        }
        draft.response_queue =
            draft.response_queue.as_ref().map(|queues| self.absolute_list(queues));
        if let Some(name) = &mut draft.admin_queue {
            let place;
            (place, *name) = self.view().resolve(name)?;
            if place == Place::Here {
                self.view().readable(name)?;
            }
            if place == Place::Here && self.view().application_queue(name)?.properties.transactional
            {
                refuse!(
                    TransactionUsage,
                    "{name} is transactional and acknowledgments are not; name another admin queue"
                );
            }
        }
        if let Some(name) = &mut draft.dead_letter_queue {
            let queue = self.view().readable(name)?;
            if !transactional
                || !self.view().application_queue(&queue.path)?.properties.transactional
            {
                refuse!(
                    TransactionUsage,
                    "a dead-letter queue of its own is for a transactional message, and must be transactional too"
                );
            }
            // Otherwise a user could get a body into that queue by making a message fail.
            self.view().require(user, Right::Send, &queue)?;
            *name = queue.path;
        }
        Ok(())
    }

    /// Does what a send and a move would do, so it takes the rights for both.
    fn address_to_subqueue(
        &self,
        mut envelope: Arc<Envelope>,
        (index, subqueue): (usize, &str),
        warnings: &mut Vec<Warning>,
    ) -> Result<Addressed> {
        Arc::make_mut(&mut envelope).destination = envelope.destination.with_part(Part::Main);
        let copy = self.address_copy(envelope, Which::Sent(index, 0), warnings)?;
        let Envelope { destination, sender, .. } = &*copy.envelope;
        if copy.place != Place::Here {
            refuse!(
                UnsupportedOperation,
                "the message is for a subqueue of {destination}, which only that queue's computer can fill; import it there"
            );
        }
        self.view().require(sender, Right::Receive, &self.view().readable(destination)?)?;
        if subqueue == SCHEDULED {
            refuse!(
                InvalidArgument,
                "no message can be put among the scheduled ones; send it to the queue with a delivery time"
            );
        }
        Ok(Addressed { subqueue: Some(subqueue.into()), ..copy })
    }

    fn address_copy(
        &self,
        mut copy: Arc<Envelope>,
        which: Which,
        warnings: &mut Vec<Warning>,
    ) -> Result<Addressed> {
        let envelope = Arc::make_mut(&mut copy);
        let mut place;
        (place, envelope.destination) = self.view().resolve(&envelope.destination)?;
        let orders = self.heed_plugins((Way::Send, which), envelope, &mut place).into_result()?;
        if place == Place::Here {
            return Ok(Addressed { envelope: copy, place, subqueue: None, orders });
        }
        let me = &self.view().me.name;
        if *envelope.sender.computer() != **me {
            // Peers believe a computer only about its own users, so another's administrator
            // sends from here as this computer's.
            if !self.view().is_administrator(&envelope.sender) {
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
            warn(warnings, "unknown_computer", &message, &[]);
        }
        if let Place::Member(id) = place
            && let Some(target) = self.view().directory.get(id)
            && envelope.class == Class::NORMAL
        {
            let is_transactional = self.view().is_transactional_on(target, &envelope.destination);
            warn_of_other_kind(warnings, envelope, (&target.name, is_transactional));
        }
        if envelope.draft.trace
            && envelope.destination_list.is_none()
            && envelope.class != Class::PROBE
        {
            envelope.report_queue.clone_from(&self.view().catalog.computer.properties.report_queue);
            if envelope.report_queue.is_none() {
                let message =
                    format!("{me} has no report queue, so no reports are written; set one");
                warn(warnings, "no_report_queue", &message, &[Hint::SetReportQueue]);
            }
        }
        Ok(Addressed { envelope: copy, place, subqueue: None, orders })
    }

    fn absolute_list(&self, list: &Destinations) -> Destinations {
        Destinations::new(list.queues().iter().map(|queue| self.view().absolute(queue)))
            .unwrap_or_else(|_| list.clone())
    }

    /// A key that is equal for copies that go to one queue, however its name was spelt.
    pub(super) fn queue_key(&self, queue: &QueueName) -> String {
        let view = self.view();
        let is_here = |_: &_| matches!(view.resolve(queue), Ok((Place::Here, _)));
        let local = view.catalog.find(queue.locator()).filter(is_here);
        local.map_or_else(|| view.outgoing_name(queue).key(), |queue| queue.number.to_string())
    }
}

/// Drops the properties that only a source may set, whatever the draft claims. A requeued message
/// gets its first id and send time, and keeps its sender's properties, even those that the program
/// that requeues it could not read.
pub(super) fn set_source_properties(draft: &mut Draft, requeued: Option<&Envelope>) {
    let Some(Envelope { id, sent_at, draft: original, .. }) = requeued else {
        return draft.property_list.keep_only_senders();
    };
    let list = &original.property_list;
    draft.property_list = list.clone();
    draft.property_list.keep_only_senders();
    *draft = std::mem::take(draft)
        .first_id(list.first_id().unwrap_or(*id))
        .first_sent_at(list.first_sent_at().unwrap_or(*sent_at));
}

/// What is known of the target's queue may be out of date, so this refuses nothing.
fn warn_of_other_kind(
    warnings: &mut Vec<Warning>,
    envelope: &Envelope,
    (target, is_transactional): (&str, Option<bool>),
) {
    const CODE: &str = "transaction_mismatch";
    let name = &envelope.destination;
    match (envelope.transaction.is_some(), is_transactional) {
        (false, Some(true)) => {
            let message = format!(
                "{name} is transactional and the message is not, so it will be refused there; send it in a transaction"
            );
            warn(warnings, CODE, &message, &[Hint::SendTransactional]);
        }
        (true, Some(false)) => {
            let message = format!(
                "the message is transactional and {target} lists no transactional queue {name}, so it will be refused there unless that is new; check the name, or send it outside a transaction"
            );
            warn(warnings, CODE, &message, &[]);
        }
        _ => {}
    }
}

fn warn(warnings: &mut Vec<Warning>, code: &str, message: &str, hints: &[Hint]) {
    if !warnings.iter().any(|warning| warning.code == code) {
        warnings.push(Warning::new(code, message).with_hints(hints));
    }
}
