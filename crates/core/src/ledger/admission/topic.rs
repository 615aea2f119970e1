//! The admission to a topic: making a copy for each subscriber, and having each admitted.
//!
//! A copy has the id of its message, and this computer is its source. From there on it travels,
//! fails and is confirmed like any message that is sent here.

use std::sync::Arc;

use postroad_model::{
    Acks, Class, QueueName, Result, SubscriberOptions, error,
    internal::{Envelope, body_digest, listed},
    limits, refuse, text,
};
use postroad_protocol::{SHARED_BODY_BYTES, Trip};

use super::{
    plan::{Check, Checked, Claims, Copy, CopyClaims, Permit, Plan, Target, refusal},
    ways::{Applicant, Way},
};
use crate::{
    LastBody, Place,
    ledger::{decider::Decider, parcel::Parcel},
    records::{QueueRecord, SubscriberRecord},
};

/// The most copies that topics and plugins make in one commit, and the most that is written for them.
const COPIES: usize = limits::TRANSACTION_BYTES / limits::FIXED_PROPERTY_BYTES;
const COPIED_BYTES: u64 = 4 * limits::TRANSACTION_BYTES as u64;

/// What all the copies of one message have in common.
struct Original {
    envelope: Envelope,
    /// That of a sealed body.
    key: Option<[u8; 32]>,
}

impl Decider<'_> {
    /// For a message that has passed the checks of the topic itself.
    pub(super) fn check_topic(
        &self,
        message: Applicant,
        topic: &QueueRecord,
        parcel: &Parcel,
        claims: &mut Claims,
    ) -> Checked<Permit> {
        // Only the content tells which subscribers get a copy.
        let copies = match parcel.is_offer() || parcel.envelope.class == Class::PROBE {
            true => Vec::new(),
            false => self.plan_copies(message, topic, parcel, claims)?,
        };
        // Copies take more room than a requeue frees.
        let is_growing = message.way == Way::Requeue && copies.len() > 1;
        self.check_room(
            if is_growing { Applicant::new(Way::Send, parcel, false) } else { message },
            claims,
        )?;
        Ok(Permit::topic(copies))
    }

    /// Its copies are then this computer's, and so ask for no acknowledgments: those would enter
    /// their queue with this computer's right, and not with the publisher's.
    pub(crate) fn is_published_from_elsewhere(&self, parcel: &Parcel) -> bool {
        let (envelope, me) = (&parcel.envelope, &self.view().me);
        parcel.trip.hops > 0 || envelope.source != me.id || *envelope.sender.computer() != *me.name
    }

    /// Peers believe this computer only about its own users. So a copy of another's message is sent
    /// as this computer's, and names its first sender as its publisher.
    pub(super) fn adopt(&self, copy: &mut Envelope) {
        let me = &self.view().me;
        let sender = std::mem::replace(&mut copy.sender, self.system.clone());
        let publisher = copy.draft.property_list.publisher().unwrap_or(sender);
        copy.draft = std::mem::take(&mut copy.draft).publisher(publisher);
        (copy.source, copy.source_name) = (me.id, me.name.to_string());
    }

    fn plan_copies(
        &self,
        message: Applicant,
        topic: &QueueRecord,
        parcel: &Parcel,
        claims: &mut Claims,
    ) -> Checked<Vec<(Parcel, Copy)>> {
        let (draft, path) = (&parcel.envelope.draft, self.view().path(topic));
        let mut passed = draft.property_list.read(listed::EARLIER_TOPICS).unwrap_or_default();
        passed.extend(draft.property_list.topic());
        #[cfg(test)]
        let (whole, passed) = crate::planted::forget_topics(passed);
        if passed.contains(&path) {
            return Ok(Vec::new());
        }
        message.need(Check::Size, require_few_topics(&passed))?;
        if message.way != Way::TopicCopy {
            claims.copies.reached = passed.iter().chain([&path]).map(QueueName::key).collect();
        }
        #[cfg(test)]
        let passed = whole;
        let headers = draft.property_list.read(listed::HEADERS).unwrap_or_default();
        let subscribers = (self.view().catalog.subscribers(topic.number)).filter(|it| {
            #[cfg(test)]
            if crate::planted::is(crate::planted::Bug::NoFilters) {
                return claims.copies.reached.insert(it.queue.key());
            }
            it.options.takes(&draft.label, &headers) && claims.copies.reached.insert(it.queue.key())
        });
        let subscribers = Vec::from_iter(subscribers);
        if subscribers.is_empty() {
            return Ok(Vec::new());
        }
        let original = message.need(Check::Seal, self.original(parcel, path, passed))?;
        let plan = |subscriber| {
            let planned =
                self.plan_copy(message, (topic, subscriber), &original, parcel, claims)?;
            message.need(Check::Size, claims.copies.add(&planned.0.envelope, true))?;
            Ok(planned)
        };
        subscribers.into_iter().map(plan).collect()
    }

    fn original(
        &self,
        parcel: &Parcel,
        topic: QueueName,
        passed: Vec<QueueName>,
    ) -> Result<Original> {
        let (mut envelope, me) = (Envelope::clone(&parcel.envelope), &self.view().me);
        let mut key = None;
        if envelope.sealed {
            let Some(body) = self.keys.open(&envelope) else {
                refuse!(
                    EncryptionMismatch,
                    "{} cannot decrypt the body; send the message again",
                    me.name
                );
            };
            let (sealed, content_key) = self.keys.seal_shared(&body);
            (envelope.draft.body, key) = (sealed, Some(content_key));
        }
        // The publisher's own computer hears of the message only as far as the topic, where its way
        // ends.
        if self.is_published_from_elsewhere(parcel) {
            self.adopt(&mut envelope);
            envelope.draft.acks = Acks::NONE;
        }
        let mut draft = std::mem::take(&mut envelope.draft).topic(topic);
        if parcel.trip.hops > 0 {
            draft.dead_letter_queue = None;
        } else if draft.trace && envelope.report_queue.is_none() {
            envelope.report_queue.clone_from(&self.view().catalog.computer.properties.report_queue);
        }
        // A copy is signed only if its message was.
        draft.authenticate &= parcel.authenticated;
        let is_shared = key.is_some() || draft.body.len() >= SHARED_BODY_BYTES;
        let digest = is_shared.then(|| body_digest(&draft.body));
        draft.property_list.write(listed::BODY_DIGEST, digest);
        draft.property_list.write(listed::WRAPPED_KEYS, None);
        draft.property_list.write(listed::EARLIER_TOPICS, Some(passed));
        Ok(Original {
            envelope: Envelope { draft, signature: None, on_behalf_of: None, ..envelope },
            key,
        })
    }

    fn plan_copy(
        &self,
        message: Applicant,
        (topic, subscriber): (&QueueRecord, &Arc<SubscriberRecord>),
        original: &Original,
        published: &Parcel,
        claims: &mut Claims,
    ) -> Checked<(Parcel, Copy)> {
        let place = self.view().reach(topic, subscriber);
        let (envelope, secured) = self.copy_for(subscriber, original, place.clone().ok());
        let parcel = Parcel {
            trip: Trip::default(),
            authenticated: envelope.signature.is_some(),
            envelope: Arc::new(envelope),
            follow_up_bytes: 0,
            ..published.clone()
        };
        let failure = |error| refusal(&parcel.envelope, &error);
        let place = place.and_then(|place| {
            self.require_bound(subscriber, parcel.size(), claims).map(|()| place)
        });
        let copy = match (place, secured) {
            (Err(error), _) => Copy::Discarded(subscriber.clone(), failure(error)),
            (_, Err(error)) => Copy::Refused(failure(error)),
            (Ok(place), Ok(())) => {
                let target = Target::at(place, &subscriber.queue);
                match self.admit_with(Way::TopicCopy, target, &parcel, claims) {
                    Plan::Accept(permit) => Copy::Admitted(permit),
                    // Going on without this copy would leave a gap among the queue's messages.
                    Plan::Wait(why) if parcel.envelope.transaction.is_some() => {
                        return message.need(why.check, Err(why.error));
                    }
                    Plan::Wait(why) | Plan::Refuse(why) => {
                        Copy::Refused(why.failure(&parcel.envelope))
                    }
                }
            }
        };
        let is_kept =
            !matches!(copy, Copy::Discarded(..)) || parcel.envelope.draft.journal.is_negative();
        claims.grow(if is_kept { parcel.size() } else { 0 });
        Ok((parcel, copy))
    }

    /// After an error only this computer can open the copy, as a dead letter.
    fn copy_for(
        &self,
        subscriber: &SubscriberRecord,
        original: &Original,
        place: Option<Place>,
    ) -> (Envelope, Result<()>) {
        let mut copy =
            Envelope { destination: subscriber.queue.clone(), ..original.envelope.clone() };
        copy.draft.property_list.write(listed::SUBSCRIBED_BY, Some(subscriber.user.clone()));
        let quota = subscriber.options.quota.map(u64::to_le_bytes);
        copy.draft.property_list.write(listed::SUBSCRIBER_QUOTA, quota);
        // A filter or a quota may take away the ends of a transaction.
        let may_miss_some = subscriber.options != SubscriberOptions::new();
        for part in copy.transaction.iter_mut().filter(|_| may_miss_some) {
            (part.first, part.last) = (true, true);
        }
        let mut secured = Ok(());
        if let Some(key) = &original.key {
            let wrapped = match place {
                Some(Place::Member(id)) => (self.view().directory.get(id))
                    .and_then(|target| self.keys.wrap(key, &copy, Some(target))),
                Some(Place::Here) => self.keys.wrap(key, &copy, None),
                _ => None,
            };
            if wrapped.is_none() {
                secured = Err(error!(
                    EncryptionMismatch,
                    "the body cannot be encrypted for {}", copy.destination
                ));
            }
            let wrapped = wrapped.or_else(|| self.keys.wrap(key, &copy, None));
            copy.draft.property_list.write(listed::WRAPPED_KEYS, wrapped);
        }
        if copy.draft.authenticate {
            copy.signature = Some(self.keys.sign(&copy));
        }
        (copy, secured)
    }

    /// One copy always fits.
    fn require_bound(
        &self,
        subscriber: &SubscriberRecord,
        size: u64,
        claims: &mut Claims,
    ) -> Result<()> {
        let (Some(quota), queue, view) = (subscriber.options.quota, &subscriber.queue, self.view())
        else {
            return Ok(());
        };
        let claimed = claims.copies.bounded.entry(queue.key()).or_default();
        let held = *claimed
            + match view.local(queue) {
                Ok(local) => self.quotas.of(local.id).bytes(),
                Err(_) => self.outboxes.bytes_for(view, &view.outgoing_name(queue)),
            };
        if held > 0 && held + size > quota {
            refuse!(
                QueueQuotaExceeded,
                "{queue} is behind by more than the {} that its subscription allows; let it catch up, or subscribe it with a higher quota",
                text::size(quota)
            );
        }
        *claimed += size;
        Ok(())
    }

    /// A router holds no more for a subscriber than its quota. The rest then waits on the topic's
    /// computer, which alone discards and counts.
    pub(super) fn require_bound_in_transit(&self, name: &QueueName, parcel: &Parcel) -> Result<()> {
        let quota = parcel.envelope.draft.property_list.read(listed::SUBSCRIBER_QUOTA);
        let Some(quota) = quota.filter(|_| parcel.trip.failure.is_none()).map(u64::from_le_bytes)
        else {
            return Ok(());
        };
        let held = self.outboxes.bytes_for(self.view(), name);
        if held > 0 && held + parcel.size() > quota {
            refuse!(
                ComputerQuotaExceeded,
                "{} holds the {} that the subscription of {name} allows; it takes more as the backlog drains",
                self.view().me.name,
                text::size(quota)
            );
        }
        Ok(())
    }
}

impl CopyClaims {
    pub(super) fn add(&mut self, copy: &Envelope, shares_body: bool) -> Result<()> {
        let body = Some(copy.draft.body.len())
            .filter(|it| shares_body && *it >= LastBody::STORED_ONCE_BYTES);
        self.count += 1;
        self.written += (copy.size() - body.unwrap_or(0)) as u64;
        if self.count > COPIES || self.written > COPIED_BYTES {
            refuse!(
                TransactionTooLarge,
                "topics and plugins can make {COPIES} copies in one commit, with {} beside large bodies; split it",
                text::size(COPIED_BYTES)
            );
        }
        Ok(())
    }
}

fn require_few_topics(passed: &[QueueName]) -> Result<()> {
    if passed.len() >= limits::TOPICS_IN_A_ROW {
        refuse!(
            LimitExceeded,
            "it has passed {} topics, which is the limit; subscribe its queues to an earlier one",
            passed.len()
        );
    }
    Ok(())
}
