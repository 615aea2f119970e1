//! A message that is offered, and then comes in pieces.
//!
//! An offer is judged as its transfer would be, as far as that can be done without the content.

use std::sync::Arc;

use bytes::Bytes;
use postroad_model::{Error, Result, error};
use postroad_protocol::{Offer, Stamp, Transfer, TransferAnswer};

use super::{
    arrival::{accepted, first_hop},
    decider::Decider,
    parts::partials::Partials,
    proposal::{Chunk, Outcome},
    shared_bodies::stamp_of_shared_body,
    uptake::Uptake,
};
use crate::{
    records::{Holder, PartialRecord},
    state::directory::Peer,
};

/// What its first pieces are stored under.
fn partial_stamp(offer: &Offer) -> Stamp {
    stamp_of_shared_body(&offer.transfer).unwrap_or(offer.transfer.stamp)
}

impl Decider<'_> {
    pub(super) fn offer(&mut self, peer: &Peer, offer: Arc<Offer>) -> Option<TransferAnswer> {
        if let Some(deferred) = self.deferrals.answer(peer.id, &offer.transfer) {
            return Some(deferred);
        }
        match self.judge(peer, &offer) {
            Ok(Uptake::Done) => Some(accepted(offer.transfer.stamp)),
            Ok(Uptake::Wanted(_)) if self.known_body(peer, &offer.transfer).is_some() => {
                self.transfer(peer, Transfer { omits_body: true, ..offer.transfer.clone() })
            }
            Ok(Uptake::Wanted(_)) => {
                let from = self.partials.stored(peer.id, partial_stamp(&offer));
                (offer.waits || from > 0)
                    .then_some(TransferAnswer::Wanted { offer: offer.id, from })
            }
            Err(error) => Some(self.defer(peer, &offer, error, Some(offer.clone()))),
        }
    }

    pub(super) fn chunk(&mut self, peer: &Peer, chunk: Chunk) -> Option<TransferAnswer> {
        let Chunk { offer, offset, bytes, is_fresh } = chunk;
        if is_fresh && let Some(deferred) = self.deferrals.answer(peer.id, &offer.transfer) {
            return Some(deferred);
        }
        let (error, watched) = match self.judge(peer, &offer) {
            Ok(Uptake::Done) => return is_fresh.then(|| accepted(offer.transfer.stamp)),
            Ok(Uptake::Wanted(_)) if offset as usize + bytes.len() == offer.length as usize => {
                return self.complete(peer, &offer, offset, &bytes);
            }
            Ok(Uptake::Wanted(holder)) => {
                (self.keep(peer, &offer, holder, offset, bytes).err()?, None)
            }
            Err(error) => (error, Some(offer.clone())),
        };
        is_fresh.then(|| self.defer(peer, &offer, error, watched))
    }

    pub(super) fn recheck(&mut self, peer: &Peer) -> Outcome {
        let (mut answers, mut some_wait) = (Vec::new(), false);
        for offer in self.deferrals.offers_of(peer.id) {
            let (outgoing, round) = (offer.transfer.stamp.series.outgoing, offer.transfer.round);
            if self.judge(peer, &offer).is_ok() {
                self.deferrals.forget_offer(peer.id, offer.transfer.stamp);
                answers.push(TransferAnswer::Room { outgoing, round });
            } else {
                some_wait = true;
            }
        }
        Outcome::Rechecked(answers, some_wait)
    }

    fn judge(&mut self, peer: &Peer, offer: &Offer) -> Result<Uptake> {
        // What is kept under its stamp is of no use if other bytes are offered now.
        if let Some(partial) = self.partials.take(peer.id, partial_stamp(offer)) {
            match (partial.length, partial.checksum) == (offer.length, offer.checksum) {
                true => self.partials.insert(partial),
                false => Partials::delete(self.batch, partial),
            }
        }
        self.accept(peer, offer.transfer.clone(), Some(offer.size.into()))
    }

    /// Stores what is new in a chunk.
    fn keep(
        &mut self,
        peer: &Peer,
        offer: &Offer,
        holder: Option<Holder>,
        offset: u32,
        bytes: Bytes,
    ) -> Result<()> {
        let stamp = partial_stamp(offer);
        let stored = self.partials.stored(peer.id, stamp);
        let known = stored.checked_sub(offset).ok_or_else(|| self.lost_beginning())? as usize;
        if known >= bytes.len() {
            return Ok(());
        }
        // An admission that ends in a refusal has not checked the room.
        if holder.is_none() {
            self.require_room(if stored == 0 { offer.whole_size().into() } else { 0 })?;
        }
        let partial = match self.partials.take(peer.id, stamp) {
            Some(partial) => PartialRecord { touched_at: self.now, ..partial },
            None if !self.partials.has_room_for(peer.id) => {
                let me = &self.view().me.name;
                return Err(error!(
                    LimitExceeded,
                    "{me} has too many partial messages from {}", peer.name
                ));
            }
            None => PartialRecord {
                from: peer.id,
                stamp,
                origin: first_hop(peer, &offer.transfer),
                length: offer.length,
                checksum: offer.checksum,
                reserved: offer.whole_size().max(offer.length),
                holder: holder.unwrap_or(Holder::Computer),
                stored: 0,
                chunks: 0,
                touched_at: self.now,
            },
        };
        self.partials.append(self.batch, partial, bytes.slice(known..));
        Ok(())
    }

    /// Joins the last chunk to those that are stored, and decides the transfer.
    fn complete(
        &mut self,
        peer: &Peer,
        offer: &Offer,
        offset: u32,
        last: &[u8],
    ) -> Option<TransferAnswer> {
        let stamp = offer.transfer.stamp;
        let partial = self.partials.take(peer.id, partial_stamp(offer));
        let mut encoded =
            partial.as_ref().map_or_else(Vec::new, |it| Partials::read(self.history(), it));
        encoded.truncate(offset as usize);
        encoded.extend_from_slice(last);
        let transfer = offer.matches(&encoded).then(|| offer.complete(encoded.into()));
        if let Some(Ok(transfer)) = transfer {
            partial.into_iter().for_each(|partial| self.partials.insert(partial));
            return self.transfer(peer, transfer);
        }
        partial.into_iter().for_each(|partial| Partials::delete(self.batch, partial));
        Some(match transfer {
            Some(Err(error)) => {
                let (outgoing, number) = (stamp.series.outgoing, stamp.number);
                TransferAnswer::Refused { outgoing, number, reason: error.into() }
            }
            _ => self.defer(peer, offer, self.lost_beginning(), None),
        })
    }

    fn defer(
        &mut self,
        peer: &Peer,
        offer: &Offer,
        why: Error,
        watched: Option<Arc<Offer>>,
    ) -> TransferAnswer {
        let (outgoing, round) = (offer.transfer.stamp.series.outgoing, offer.transfer.round);
        self.deferrals.defer(peer.id, outgoing, round, why.into(), watched)
    }

    fn lost_beginning(&self) -> Error {
        error!(
            Other,
            "{} no longer has the beginning of a message, which is sent again",
            self.view().me.name
        )
    }
}
