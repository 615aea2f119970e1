//! What a computer does with a transfer from a peer.

mod expected_acks;
mod rebuilding;
mod reserve;

use std::sync::Arc;

use postroad_model::{
    Class, Error, ErrorKind, QueueName, Result, error,
    internal::{Envelope, Failure, Host, Part},
    limits, refuse, text,
};
use postroad_protocol::{Origin, Transfer, TransferAnswer};

use super::{Decider, lanes::Turn, messages::Parcel};
use crate::{
    Place, QueueId, SpanKind, records, span,
    state::{
        directory::{MemberRecord, Peer},
        view::system_queue,
    },
};

/// Peers' outgoing queues whose deferral is remembered. Forgetting one risks only the order of
/// messages that are not transactional.
const DEFERRALS: usize = 65_536;
/// A member writes its own record, and could list any number.
const REVOKED_KEYS_TRIED: usize = 8;

impl Decider<'_> {
    pub(super) fn transfer(&mut self, peer: &Peer, transfer: Transfer) -> TransferAnswer {
        let (outgoing, round, number) =
            (transfer.stamp.series.outgoing, transfer.round, transfer.stamp.number);
        let reason = match self.deferred.remove(&(peer.id, outgoing)) {
            // What follows a deferred transfer waits too, to keep the order.
            Some((deferred, reason)) if deferred == round => reason,
            _ => match self.take(peer, transfer) {
                Ok(()) => return TransferAnswer::Accepted { outgoing, numbers: number..=number },
                Err(error) => error.to_string(),
            },
        };
        if self.deferred.len() >= DEFERRALS {
            self.deferred.pop_first();
        }
        self.deferred.insert((peer.id, outgoing), (round, reason.clone()));
        TransferAnswer::Deferred { outgoing, round, reason }
    }

    /// Takes charge of a transfer. An error changes nothing, and means "not now".
    fn take(&mut self, peer: &Peer, transfer: Transfer) -> Result<()> {
        // Its link is being closed, but this was already read from it.
        if let Some(reason) = self.view.directory.revocation(peer) {
            refuse!(AccessDenied, "{reason}");
        }
        let hop = Origin { computer: peer.id, stamp: transfer.stamp, floor: transfer.floor };
        let mut parcel = Parcel {
            envelope: transfer.envelope,
            trip: transfer.trip,
            reach_by: self.now.deadline(transfer.time_to_reach_queue),
            receive_by: self.now.deadline(transfer.time_to_be_received),
            authenticated: false,
        };
        if !self.may_bring(peer, &parcel) {
            self.count_discard("forged_source");
            return Ok(());
        }
        parcel.trip.hops = parcel.trip.hops.saturating_add(1);
        let origin = parcel.trip.origin.filter(|_| peer.router).unwrap_or(hop);
        parcel.trip.origin = Some(origin);

        let returning = parcel.trip.failure.is_some();
        let destination = match returning {
            true => system_queue(&parcel.envelope.source_name, Part::DeadLetter),
            false => parcel.envelope.destination.clone(),
        };
        let is_here = matches!(self.view.resolve(&destination), Ok((Place::Here, _)));
        if is_here && !returning && parcel.trip.sequence.is_some() {
            // The lane is the filter, and a duplicate must be answered again.
            return self.arrive_in_lane(peer, parcel);
        }
        let resent_by_peer =
            parcel.trip.sequence.is_some_and(|sequence| sequence.resend) && origin == hop;
        if (self.duplicates.contains(&hop) && !resent_by_peer)
            || (is_here && self.duplicates.contains(&origin))
        {
            return Ok(());
        }
        if !is_here {
            self.relay(peer, &destination, parcel)?;
        } else if returning {
            self.require_room_for_returned()?;
            if parcel.envelope.transaction.is_none()
                || self.is_first_return(&origin, &parcel.envelope)
            {
                self.dead_letter(parcel);
            }
        } else if parcel.envelope.class == Class::ORDER_ACK {
            self.arrive_as_notice(peer, &parcel.envelope)?;
        } else if let Some((parcel, failure)) = self.arrive(peer, parcel)? {
            self.fail(parcel, failure);
        }
        self.duplicates.insert(&hop);
        if is_here {
            self.duplicates.insert(&origin);
        }
        Ok(())
    }

    /// The duplicate filter forgets a computer's past epochs, while a copy of a returned message may
    /// still wait on another route. Two dead letters of one payment would be requeued as two.
    fn is_first_return(&mut self, origin: &Origin, envelope: &Envelope) -> bool {
        let Envelope { id, sent_at, destination, .. } = envelope;
        // A signature lets it into an application queue, and its target could use that many times.
        let signed = (envelope.signature.as_ref())
            .map(|_| format!("returned/{id}/{}/{}", sent_at.as_micros(), destination.key()));
        let keys: Vec<String> = signed.into_iter().chain([records::returned_key(origin)]).collect();
        if keys.iter().any(|key| self.recall::<bool>(key) != Ok(None)) {
            return false;
        }
        keys.into_iter().for_each(|key| self.note(key, &true));
        true
    }

    /// Only a router may bring what another computer sent, and a source speaks only for its own users.
    fn may_bring(&self, peer: &Peer, Parcel { envelope, trip, .. }: &Parcel) -> bool {
        if trip.failure.is_some() {
            let was_for_peer = match self.view.resolve(&envelope.destination) {
                // The peer's record may be on its way here.
                Ok((Place::Unknown, name)) => name.locator().host().is_some_and(|host| {
                    host == Host::Id(peer.id) || host == Host::Name(peer.name.to_string())
                }),
                Ok((place, _)) => place == Place::Member(peer.id),
                // It may have had the name of a computer that was removed.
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
            && envelope.transaction.is_some() == trip.sequence.is_some()
    }

    fn relay(&mut self, peer: &Peer, destination: &QueueName, mut parcel: Parcel) -> Result<()> {
        let me = self.view.me.clone();
        if !me.router {
            refuse!(
                UnsupportedOperation,
                "{} is not a router, and does not take {destination} for its own",
                me.name
            );
        }
        if !self.fits_reserve(destination, &parcel) {
            self.require_room(parcel.size())?;
            self.require_outgoing(destination)?;
            self.require_transit_room(destination, parcel.size())?;
        }
        let path = &mut parcel.trip.path;
        path.truncate(path.iter().position(|router| *router == me.id).unwrap_or(path.len()));
        path.push(me.id);
        self.note_arrival(peer, &mut parcel);
        if parcel.trip.path.len() > limits::HOPS
            || usize::from(parcel.trip.diversions) > limits::HOPS
        {
            let reason = format!(
                "it passed more than {} routers; shorten the route, or look for a plugin that sends it in circles",
                limits::HOPS
            );
            self.fail(parcel, Failure::new(Class::NACK_HOP_COUNT_EXCEEDED, reason));
        } else {
            self.dispatch(destination, parcel);
        }
        Ok(())
    }

    /// Keeps one computer that is offline from filling a router.
    fn require_transit_room(&self, destination: &QueueName, size: u64) -> Result<()> {
        let held = self.outboxes.bytes_for_host_of(&self.view.outgoing_name(destination));
        match self.view.catalog.computer.properties.transit_quota {
            Some(quota) if held > 0 && held + size > quota => Err(error!(
                ComputerQuotaExceeded,
                "{} is full for that computer, at its transit quota of {}; it takes more as the backlog drains",
                self.view.me.name,
                text::size(quota)
            )),
            _ => Ok(()),
        }
    }

    fn arrive_in_lane(&mut self, peer: &Peer, parcel: Parcel) -> Result<()> {
        let (envelope, Some(sequence)) = (parcel.envelope.clone(), parcel.trip.sequence) else {
            return Ok(());
        };
        if self.turn(&envelope, &sequence) == Turn::NotNow {
            return Ok(());
        }
        if let Some(reason) = self.must_wait(&parcel) {
            self.postpone_turn(&envelope, &sequence, reason);
            return Ok(());
        }
        let refusal = self.arrive(peer, parcel)?.map(|(parcel, failure)| {
            // The source still has its copy, and makes the dead letter.
            self.announce_failure(&parcel, &failure);
            if self.has_revoked_signature(&envelope) {
                // Unless it has been replaced, and its copy is most likely gone.
                self.dead_letter_if_wanted(parcel, Failure { in_doubt: true, ..failure.clone() });
            }
            failure
        });
        self.decide_turn(&envelope, &sequence, refusal);
        Ok(())
    }

    /// Why a transactional message must wait for its queue, or for room in it. Refusing it would
    /// leave a hole in the order, so that is only for one that even the empty queue could not hold.
    fn must_wait(&self, parcel: &Parcel) -> Option<String> {
        let envelope = &parcel.envelope;
        if let Some(reason) = self.awaits_queue(envelope).or_else(|| self.awaits_new_seal(envelope))
        {
            return Some(reason);
        }
        let queue = self.view.application_queue(&parcel.envelope.destination).ok()?;
        queue.properties.quota.filter(|quota| parcel.size() <= *quota)?;
        // A signature that fails is refused in its turn.
        let authenticated = parcel.envelope.signature.is_some();
        let error = self.screen(&Parcel { authenticated, ..parcel.clone() }, 0).err()?;
        (error.kind() == ErrorKind::QueueQuotaExceeded).then(|| error.to_string())
    }

    /// Delivers a message that has reached its target, or hands it back with the refusal.
    fn arrive(&mut self, peer: &Peer, mut parcel: Parcel) -> Result<Option<(Parcel, Failure)>> {
        if let Some(reason) = self.awaits_queue(&parcel.envelope) {
            refuse!(QueueNotFound, "{reason}");
        }
        let signature = parcel
            .envelope
            .signature
            .is_some()
            .then(|| self.verify(&parcel.envelope))
            .transpose()?;
        parcel.authenticated = signature == Some(true);
        if signature == Some(false) && self.has_revoked_signature(&parcel.envelope) {
            // It proves nothing any more, but was most likely made in good faith.
            Arc::make_mut(&mut parcel.envelope).signature = None;
        }
        let screened = self
            .screen(&parcel, 0)
            .and_then(|queue| self.unsealable(&parcel.envelope).map(|()| queue));
        match screened {
            Ok(_) => self.require_room(parcel.size())?,
            Err(_) => self.require_room_to_refuse(&parcel)?,
        }
        let screened =
            screened.and_then(|queue| self.admit_ack(&parcel.envelope, queue).map(|()| queue));
        self.note_arrival(peer, &mut parcel);
        Ok(match screened {
            Ok(queue) => {
                self.deliver(queue, parcel);
                None
            }
            Err(error) => {
                let failure = refusal(&parcel.envelope, &error);
                Some((parcel, failure))
            }
        })
    }

    fn arrive_as_notice(&mut self, peer: &Peer, envelope: &Envelope) -> Result<()> {
        let directory = self.view.directory.clone();
        match (self.verify(envelope)?, directory.get(envelope.source)) {
            (true, Some(signer)) => self.take_notices(envelope, signer, peer),
            _ => self.count_discard("stray_notice"),
        }
        Ok(())
    }

    /// Fails while the source's record, and so its key, is still on its way here.
    fn verify(&self, envelope: &Envelope) -> Result<bool> {
        match self.view.directory.get(envelope.source) {
            Some(signer) => {
                Ok(signer.name == envelope.source_name && self.keys.verify(envelope, signer))
            }
            None if self.view.directory.is_removed(envelope.source) => Ok(false),
            None => refuse!(
                ComputerNotFound,
                "{} has not yet learned of {}",
                self.view.me.name,
                envelope.source_name
            ),
        }
    }

    /// Whether a message was signed by a machine that its source has since replaced.
    fn has_revoked_signature(&self, envelope: &Envelope) -> bool {
        let source = self.view.directory.get(envelope.source);
        let revoked = source.into_iter().flat_map(|source| source.revoked_keys.iter().rev());
        revoked.take(REVOKED_KEYS_TRIED).any(|key| {
            let signer =
                MemberRecord { signing_key: key.clone(), ..MemberRecord::new(&self.view.me) };
            self.keys.verify(envelope, &signer)
        })
    }

    fn unsealable(&self, envelope: &Envelope) -> Result<()> {
        if envelope.sealed != envelope.draft.encrypt
            || (envelope.sealed && self.keys.open(envelope).is_none())
        {
            refuse!(
                EncryptionMismatch,
                "{} cannot decrypt the body, as its key has changed; send the message again",
                self.view.me.name
            );
        }
        Ok(())
    }

    fn note_arrival(&mut self, peer: &Peer, parcel: &mut Parcel) {
        if parcel.trip.failure.is_some() {
            return;
        }
        let is_target = parcel.trip.path.last() != Some(&self.view.me.id);
        let resend = parcel.trip.sequence.is_some_and(|sequence| sequence.resend);
        if is_target || !resend {
            self.span(
                &parcel.envelope,
                &parcel.trip,
                0,
                SpanKind::Arrival { previous_hop: peer.name.clone() },
            );
            self.report(&parcel.envelope, &parcel.trip, None);
        }
        parcel.trip.trace = parcel.trip.trace.map(span::child);
    }

    /// Puts a message that has passed every check in its queue.
    pub(super) fn deliver(&mut self, queue: u32, parcel: Parcel) {
        let envelope = parcel.envelope.clone();
        if envelope.class == Class::PROBE {
            return;
        }
        self.put(QueueId::Application(queue), parcel);
        self.acknowledge(&envelope, Class::ACK_REACH_QUEUE, None);
    }
}

/// What a target's refusal is called on the source.
pub(super) fn refusal(envelope: &Envelope, error: &Error) -> Failure {
    let class = match error.kind() {
        ErrorKind::TransactionUsage if envelope.transaction.is_some() => {
            Class::NACK_NOT_TRANSACTIONAL_Q
        }
        ErrorKind::TransactionUsage => Class::NACK_NOT_TRANSACTIONAL_MSG,
        ErrorKind::AuthenticationRequired => Class::NACK_BAD_SIGNATURE,
        ErrorKind::EncryptionMismatch => Class::NACK_BAD_ENCRYPTION,
        ErrorKind::AccessDenied => Class::NACK_ACCESS_DENIED,
        ErrorKind::QueueQuotaExceeded => Class::NACK_Q_EXCEED_QUOTA,
        _ => Class::NACK_BAD_DST_Q,
    };
    Failure::new(class, error.message())
}
