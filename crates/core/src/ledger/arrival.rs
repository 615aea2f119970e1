//! What a computer does with a transfer from a peer.

use postroad_model::{
    Class, ComputerId, QueueName, Result,
    internal::{Host, Part},
    refuse,
};
use postroad_protocol::{Origin, Stamp, Transfer, TransferAnswer};

use super::{
    admission::{Plan, Target, Way},
    decider::Decider,
    parcel::Parcel,
    parts::partials::Partials,
    shared_bodies::stamp_of_shared_body,
    uptake::Uptake,
};
use crate::{
    Place, SpanKind,
    inquiry::Which,
    span,
    state::{directory::Peer, view::system_queue},
};

pub(super) fn accepted(Stamp { series, number }: Stamp) -> TransferAnswer {
    TransferAnswer::Accepted { outgoing: series.outgoing, numbers: number..=number }
}

/// The computer that a message first left, and its stamp there.
pub(super) fn first_hop(peer: &Peer, transfer: &Transfer) -> (ComputerId, Stamp) {
    let origin = transfer.trip.origin.filter(|_| peer.router);
    origin.map_or((peer.id, transfer.stamp), |origin| (origin.computer, origin.stamp))
}

impl Decider<'_> {
    pub(super) fn transfer(
        &mut self,
        peer: &Peer,
        mut transfer: Transfer,
    ) -> Option<TransferAnswer> {
        if transfer.is_own_poll() {
            // Its source awaits no answer, and polls again if there was no room for this one.
            self.accept(peer, transfer, None).ok();
            return None;
        }
        self.remember_body(peer, &transfer);
        if let Some(deferred) = self.deferrals.answer(peer.id, &transfer) {
            return Some(deferred);
        }
        if transfer.omits_body {
            transfer = match self.add_body(peer, transfer) {
                Ok(whole) => whole,
                Err(answer) => return Some(answer),
            };
        }
        if !self.has_answers_for(peer, &transfer) {
            self.unanswered = Some(Box::new(transfer));
            return None;
        }
        let (stamp, round) = (transfer.stamp, transfer.round);
        Some(match self.accept(peer, transfer, None) {
            Ok(_) => accepted(stamp),
            Err(error) => {
                self.deferrals.defer(peer.id, stamp.series.outgoing, round, error.into(), None)
            }
        })
    }

    /// Takes charge of a transfer, even if its message is then refused. An error stores no message,
    /// and means "not now". With `offered_size`, it goes only as far as it can without the content.
    pub(super) fn accept(
        &mut self,
        peer: &Peer,
        transfer: Transfer,
        offered_size: Option<u64>,
    ) -> Result<Uptake> {
        // What has come of it already, by any route, must not keep it out.
        let mut parts = match transfer.trip.is_poll(&transfer.envelope) {
            true => Vec::new(),
            false => self.partials.take_all_of(first_hop(peer, &transfer)),
        };
        let shared = stamp_of_shared_body(&transfer);
        parts.extend(shared.and_then(|stamp| self.partials.take(peer.id, stamp)));
        let uptake = self.take_up(peer, transfer, offered_size);
        for part in parts {
            match uptake {
                Ok(Uptake::Done) => Partials::delete(self.batch, part),
                _ => self.partials.insert(part),
            }
        }
        uptake
    }

    fn take_up(
        &mut self,
        peer: &Peer,
        transfer: Transfer,
        offered_size: Option<u64>,
    ) -> Result<Uptake> {
        // The link of a revoked peer is being closed, but this was already read from it.
        if let Some(reason) = self.view().directory.revocation(peer) {
            refuse!(AccessDenied, "{reason}");
        }
        let hop = Origin { computer: peer.id, stamp: transfer.stamp, floor: transfer.floor };
        self.partials.forget_below(self.batch, peer.id, Stamp { number: hop.floor, ..hop.stamp });
        let mut parcel = Parcel {
            envelope: transfer.envelope,
            trip: transfer.trip,
            reach_by: self.now.deadline(transfer.time_to_reach_queue),
            receive_by: self.now.deadline(transfer.time_to_be_received),
            delay_ends_at: transfer.delay.map(|delay| self.now + delay),
            authenticated: false,
            offered_size,
            follow_up_bytes: 0,
        };
        if !self.may_bring(peer, &parcel) {
            self.batch.count_discard("forged_source");
            return Ok(Uptake::Done);
        }
        if parcel.trip.failure.is_none() {
            self.require_signers_key(&parcel.envelope)?;
        }
        parcel.trip.hops = parcel.trip.hops.saturating_add(1);
        let origin = parcel.trip.origin.filter(|_| peer.router).unwrap_or(hop);
        parcel.trip.origin = Some(origin);

        let returning = parcel.trip.failure.is_some();
        let destination = match returning {
            true => system_queue(&parcel.envelope.source_name, Part::DeadLetter),
            false => parcel.envelope.destination.clone(),
        };
        let is_here = matches!(self.view().resolve(&destination), Ok((Place::Here, _)));
        self.require_set_up(peer.id, &parcel.envelope, is_here && !returning)?;
        if let Some(lane_header) = parcel.trip.lane_header.filter(|_| is_here && !returning) {
            // Skip the duplicate filter. The lane recognizes duplicates itself, and must see them
            // to answer their source again.
            return self.arrive_in_lane(peer, parcel, lane_header);
        }
        if origin == hop && !returning && parcel.trip.is_poll(&parcel.envelope) {
            // It has the stamp of the message that it asks about, so the filter must not see it.
            return self.relay(peer, &destination, parcel);
        }
        // A source resends a lane under the same stamps. The first router must pass that on again,
        // although its filter has them, since the earlier copies may have been lost further on.
        let resent_by_peer =
            parcel.trip.lane_header.is_some_and(|header| header.resend) && origin == hop;
        if (self.duplicates.contains(&hop) && !resent_by_peer)
            || (is_here && self.duplicates.contains(&origin))
        {
            return Ok(Uptake::Done);
        }
        let uptake = if !is_here {
            self.relay(peer, &destination, parcel)?
        } else if returning {
            self.arrive_returned(&origin, parcel)?
        } else if parcel.envelope.class == Class::ORDER_ACK {
            self.arrive_as_notices(peer, &parcel)?
        } else {
            self.arrive(peer, parcel)?
        };
        if let Uptake::Done = uptake {
            self.duplicates.insert(&hop);
            if is_here {
                self.duplicates.insert(&origin);
            }
        }
        Ok(uptake)
    }

    /// Only a router may bring what another computer sent, and a source speaks only for its own
    /// users.
    fn may_bring(&self, peer: &Peer, Parcel { envelope, trip, .. }: &Parcel) -> bool {
        if trip.failure.is_some() {
            let was_for_peer = match self.view().resolve(&envelope.destination) {
                // The peer's record may be on its way here.
                Ok((Place::Unknown, name)) => name.locator().host().is_some_and(|host| {
                    host == Host::Id(peer.id) || host == Host::Name(peer.name.to_string())
                }),
                Ok((place, _)) => place == Place::Member(peer.id),
                // The destination no longer resolves, as when its computer was removed. The peer
                // may have been that computer, so it is believed.
                Err(_) => true,
            };
            return (was_for_peer || peer.router)
                && envelope.sender.computer() == envelope.source_name;
        }
        let from_peer = envelope.source == peer.id && *envelope.source_name == *peer.name;
        let is_acknowledgment =
            !matches!(envelope.class, Class::NORMAL | Class::REPORT | Class::PROBE);
        (from_peer || peer.router)
            && envelope.sender.computer() == envelope.source_name
            && (envelope.on_behalf_of.is_none() || is_acknowledgment)
            && envelope.transaction.is_some() == trip.lane_header.is_some()
    }

    /// Passes a message on toward another computer.
    fn relay(
        &mut self,
        peer: &Peer,
        destination: &QueueName,
        mut parcel: Parcel,
    ) -> Result<Uptake> {
        // A loop is cut out of the path, so that an outage cannot use up the hop limit.
        let (me, path) = (self.view().me.id, &mut parcel.trip.path);
        path.truncate(path.iter().position(|router| *router == me).unwrap_or(path.len()));
        path.push(me);
        let plan = self.admit(Way::Transit, Target::Outgoing(destination), &parcel);
        self.apply_arrival(peer, (plan, None), parcel)
    }

    /// For a message that has reached its target, and is not transactional.
    fn arrive(&mut self, peer: &Peer, mut parcel: Parcel) -> Result<Uptake> {
        self.authenticate(&mut parcel);
        let (plan, orders) = self.admit_arrival(Way::Arrival, &parcel);
        self.apply_arrival(peer, (plan, orders.decision), parcel)
    }

    fn apply_arrival(
        &mut self,
        peer: &Peer,
        (plan, decision): (Plan, Option<String>),
        mut parcel: Parcel,
    ) -> Result<Uptake> {
        if parcel.is_offer() {
            return plan.into_holder().map(Uptake::Wanted);
        }
        match plan {
            Plan::Wait(why) => return Err(why.error),
            Plan::Accept(permit) => {
                self.settle_verdicts(true);
                self.note_arrival(peer, &mut parcel, decision);
                self.deliver(permit, parcel);
            }
            Plan::Refuse(why) => {
                self.settle_verdicts(false);
                self.note_arrival(peer, &mut parcel, decision);
                let failure = why.failure(&parcel.envelope);
                self.fail(parcel, failure);
            }
        }
        Ok(Uptake::Done)
    }

    /// For a message of this computer's that has failed elsewhere.
    fn arrive_returned(&mut self, origin: &Origin, mut parcel: Parcel) -> Result<Uptake> {
        let queue = self.dead_letter_queue(&mut parcel);
        if parcel.is_offer() {
            let plan = self.admit(Way::Return, Target::Archive(queue), &parcel);
            return plan.into_holder().map(Uptake::Wanted);
        }
        if !self.believe_return(&mut parcel) {
            self.batch.count_discard("forged_return");
            return Ok(Uptake::Done);
        }
        let permit = self.admit(Way::Return, Target::Archive(queue), &parcel).into_result()?;
        if self.is_first_return(origin, &parcel.envelope) {
            self.put_dead_letter(permit, parcel);
        }
        Ok(Uptake::Done)
    }

    /// Writes the span and the reports of an arrival. A router writes none for a lane's resend.
    pub(super) fn note_arrival(
        &mut self,
        peer: &Peer,
        parcel: &mut Parcel,
        decision: Option<String>,
    ) {
        if parcel.trip.failure.is_some() {
            return;
        }
        let is_target = parcel.trip.path.last() != Some(&self.view().me.id);
        let resend = parcel.trip.lane_header.is_some_and(|header| header.resend);
        if is_target || !resend {
            let kind = SpanKind::Arrival { previous_hop: peer.name.clone(), decision };
            self.span(&parcel.envelope, &parcel.trip, 0, kind);
            self.report(Which::ONLY, &parcel.envelope, &parcel.trip, None);
        }
        parcel.trip.trace = parcel.trip.trace.map(span::child);
    }
}
