//! The one admission: whether a message may enter a queue, whichever way it comes.
//!
//! [`Decider::admit`] changes nothing. It gives a [`Plan`], and only the [`Permit`] in a plan to
//! accept can put a message in a queue. This file has the checks in their order, and `ways.rs` says
//! what each of them means for each way in. `tests.rs` shows the two as one table.

mod copies;
mod plan;
mod plugins;
mod queue;
mod room;
#[cfg(test)]
mod tests;
mod topic;
mod ways;

use postroad_model::{QueueName, Result, error, limits, refuse};

use self::{plan::Checked, ways::Applicant};
pub(super) use self::{
    plan::{Check, Claims, Copy, Entrance, Permit, Plan, Target, refusal},
    plugins::Orders,
    ways::Way,
};
use super::{decider::Decider, parcel::Parcel};
use crate::QueueId;

impl Decider<'_> {
    /// Decides whether a message may enter a queue. For a send, a redirect or an import, call
    /// `heed_plugins` first.
    pub(super) fn admit(&self, way: Way, target: Target<'_>, parcel: &Parcel) -> Plan {
        self.admit_with(way, target, parcel, &mut Claims::of(parcel.size()))
    }

    /// The same for one of several messages that must all fit. `claims` gathers what they take.
    pub(super) fn admit_with(
        &self,
        way: Way,
        target: Target<'_>,
        parcel: &Parcel,
        claims: &mut Claims,
    ) -> Plan {
        let message = Applicant::new(way, parcel, self.fits_reserve(way, target, parcel));
        let checked = match target {
            Target::Destination => self.check_destination(message, parcel, claims),
            Target::Outgoing(name) => self.check_outgoing(message, name, parcel, claims),
            Target::Archive(queue) => self.check_archive(message, queue, parcel, claims),
        };
        self.unless_too_full_to_refuse(message, parcel, checked.into())
    }

    fn unless_too_full_to_refuse(&self, message: Applicant, parcel: &Parcel, plan: Plan) -> Plan {
        match plan {
            Plan::Refuse(why) => match self.check_room_to_refuse(message, parcel) {
                Ok(()) => Plan::Refuse(why),
                Err(no_room) => Plan::from(Err(no_room)),
            },
            plan => plan,
        }
    }

    /// For a way that is exempt from every check, as its message can neither wait nor be refused.
    pub(super) fn admit_always(&self, way: Way, target: Target<'_>, parcel: &Parcel) -> Permit {
        self.admit(way, target, parcel).into_result().expect("no check applies to this way in")
    }

    fn check_destination(
        &self,
        message: Applicant,
        parcel: &Parcel,
        claims: &mut Claims,
    ) -> Checked<Permit> {
        let envelope = &*parcel.envelope;
        message.check(Check::Rebuilding, || self.require_rebuilt(parcel))?;
        message.check(Check::KnownSigner, || self.require_known_signer(envelope))?;
        let queue = message.need(Check::Queue, self.queue_of(envelope))?;
        message.check(Check::Transaction, || queue::require_same_kind(queue, envelope))?;
        message.check(Check::Signature, || queue::require_signature(queue, parcel))?;
        message.check(Check::Privacy, || queue::require_privacy(queue, envelope))?;
        message.check(Check::Right, || self.require_send_right(queue, envelope))?;
        message.check(Check::Properties, || self.require_known_properties(envelope))?;
        let (id, size) = (QueueId::Application(queue.number), parcel.size());
        message.check(Check::Size, || queue::require_quota(queue, envelope, size))?;
        message.check(Check::QueueQuota, || {
            // Only a quota needs the claim, which would cost every other send an allocation.
            let claim =
                |_| self.bytes_in_queue(queue.number) + claims.claim_bytes(queue.number, size);
            queue::require_quota(queue, envelope, queue.properties.quota.map_or(0, claim))
        })?;
        message.check(Check::Seal, || self.require_openable(parcel))?;
        if queue.topic.is_some() {
            return self.check_topic(message, queue, parcel, claims);
        }
        self.check_room(message, claims)?;
        let answered =
            message.check(Check::AskedFor, || self.answered_by(envelope, queue.number))?;
        Ok(Permit::local(id, answered))
    }

    fn check_outgoing(
        &self,
        message: Applicant,
        destination: &QueueName,
        parcel: &Parcel,
        claims: &mut Claims,
    ) -> Checked<Permit> {
        let name = self.view().outgoing_name(destination);
        message.check(Check::Router, || self.require_router(destination))?;
        message.check(Check::Membership, || self.view().require_membership())?;
        self.check_room(message, claims)?;
        message.check(Check::OutgoingLimit, || self.require_outgoing_queue(&name, claims))?;
        message.check(Check::TransitQuota, || {
            self.require_transit_room(&name, parcel.size())?;
            self.require_bound_in_transit(&name, parcel)
        })?;
        message.check(Check::HopLimit, || require_few_hops(parcel))?;
        Ok(Permit::outgoing(name))
    }

    fn check_archive(
        &self,
        message: Applicant,
        queue: QueueId,
        parcel: &Parcel,
        claims: &Claims,
    ) -> Checked<Permit> {
        message.check(Check::JournalQuota, || self.require_journal_room(queue, parcel.size()))?;
        self.check_room(message, claims)?;
        Ok(Permit::local(queue, None))
    }

    fn require_router(&self, destination: &QueueName) -> Result<()> {
        let me = &self.view().me;
        if !me.router {
            refuse!(
                UnsupportedOperation,
                "{} is not a router, and does not take {destination} for its own",
                me.name
            );
        }
        Ok(())
    }
}

fn require_few_hops(Parcel { trip, .. }: &Parcel) -> Result<()> {
    if trip.path.len() <= limits::HOPS && usize::from(trip.diversions) <= limits::HOPS {
        return Ok(());
    }
    Err(error!(
        LimitExceeded,
        "it passed more than {} routers; shorten the route, or look for a plugin that sends it in circles",
        limits::HOPS
    ))
}
