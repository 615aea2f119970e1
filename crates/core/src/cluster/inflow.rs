//! The receiving end of a link's stream for one urgency.
//!
//! Pieces gather in memory. Only those of a message that is slow to come go to the ledger, so a fast
//! link writes nothing twice.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use postroad_model::{Result, Timestamp, refuse};
use postroad_protocol::{
    LinkPacket, OPEN_OFFERS, Offer, Piece, Reason, Stamp, Transfer, TransferAnswer,
};

use super::intake::Intake;
use crate::{
    ledger::{Chunk, Proposal, SetupStep},
    state::directory::Peer,
};

/// How long pieces stay only in memory, and so how much of the line's time a crash wastes.
const UNSTORED_TIME: Duration = Duration::from_millis(400);
/// More than a sender's budget lets it have under way.
const UNSTORED_BYTES: usize = 32 << 20;
/// Pieces of this size come from a fast line, so room is made for the rest of their message.
const FAST_PIECE_BYTES: u32 = 64 << 10;

#[derive(Debug)]
pub struct Inflow {
    peer: Arc<Peer>,
    /// By the remainder of the offer's id.
    open: BTreeMap<u32, Open>,
}

/// An offer whose pieces may yet come.
#[derive(Debug)]
struct Open {
    offer: Arc<Offer>,
    offered_at: Timestamp,
    /// The pieces that the ledger has not had, where they begin, and when it last had any.
    unstored: Vec<u8>,
    offset: u32,
    since: Timestamp,
}

impl Inflow {
    pub fn new(peer: Arc<Peer>) -> Self {
        Self { peer, open: BTreeMap::new() }
    }

    /// An error ends the link.
    pub fn add(&mut self, packet: LinkPacket, intake: &mut Intake, now: Timestamp) -> Result<()> {
        match packet {
            LinkPacket::Transfer(transfer) => {
                intake.bytes += transfer.envelope.memory_size() + transfer.trip.size();
                self.propose(transfer.stamp, Ok(transfer), intake);
            }
            LinkPacket::Bundle(bundle) => {
                intake.bytes += bundle
                    .read(|stamp, it| self.propose(stamp, it.map_err(Reason::from), intake))?;
            }
            LinkPacket::UnreadableTransfer(stamp, reason) => {
                self.propose(stamp, Err(reason), intake)
            }
            LinkPacket::Offer(offer) => {
                let offer = Arc::new(offer);
                intake.proposals.push(Proposal::Offer(self.peer.clone(), offer.clone()));
                let place = offer.id % OPEN_OFFERS;
                let open =
                    Open { offer, offered_at: now, unstored: Vec::new(), offset: 0, since: now };
                self.open.insert(place, open);
            }
            LinkPacket::Piece(piece) => self.add_piece(&piece, intake, now)?,
            LinkPacket::Mark(mark) => intake.answers.push(TransferAnswer::Read(mark)),
            LinkPacket::Setup(rank) => {
                let step = SetupStep::PeerHas(self.peer.id, rank);
                intake.proposals.push(Proposal::Setup(Box::new(step)));
            }
            LinkPacket::Unknown(_) => {}
            _ => refuse!(Protocol, "a packet that is no transfer came on a stream for transfers"),
        }
        Ok(())
    }

    /// For a time in which the stream was not read. That does not make a message slow to come.
    pub fn handle_pause(&mut self, pause: Duration) {
        self.open.values_mut().for_each(|open| open.since = open.since + pause);
    }

    /// Call it when the link ends, and propose what it gives, so that no piece must cross again.
    pub fn finish(&mut self) -> Vec<Proposal> {
        let mut intake = Intake::default();
        self.open.values_mut().for_each(|open| open.store(&self.peer, false, &mut intake));
        intake.proposals
    }

    fn propose(&self, stamp: Stamp, transfer: Result<Transfer, Reason>, intake: &mut Intake) {
        match transfer {
            Ok(it) => intake.proposals.push(Proposal::Transfer(self.peer.clone(), Box::new(it))),
            Err(reason) => {
                let (outgoing, number) = (stamp.series.outgoing, stamp.number);
                intake.answers.push(TransferAnswer::Refused { outgoing, number, reason });
            }
        }
    }

    fn add_piece(&mut self, piece: &Piece, intake: &mut Intake, now: Timestamp) -> Result<()> {
        let place = piece.offer % OPEN_OFFERS;
        // An offer that could not be read has been refused, but its pieces were on their way.
        let Some(open) = self.open.get_mut(&place).filter(|it| it.offer.id == piece.offer) else {
            return Ok(());
        };
        let Some(left) = open
            .offer
            .length
            .checked_sub(piece.offset)
            .filter(|it| (1..=*it).contains(&piece.length))
        else {
            refuse!(Protocol, "a piece is empty, or ends after its message does");
        };
        if piece.offset as usize != open.offset as usize + open.unstored.len() {
            // The sender has learned that the ledger has all up to here.
            (open.unstored, open.offset) = (Vec::new(), piece.offset);
        }
        if piece.length >= FAST_PIECE_BYTES {
            open.unstored.reserve_exact(left as usize);
        }
        piece.expand(&mut open.unstored)?;
        if piece.length == left {
            let open = self.open.remove(&place).expect("it has just been added to");
            self.complete(open, intake, now);
            return Ok(());
        }
        let is_too_much =
            self.open.values().map(|it| it.unstored.len()).sum::<usize>() > UNSTORED_BYTES;
        for (other, open) in &mut self.open {
            if !open.unstored.is_empty() && (is_too_much || open.since + UNSTORED_TIME <= now) {
                open.store(&self.peer, *other == place, intake);
                open.since = now;
            }
        }
        Ok(())
    }

    fn complete(&self, mut open: Open, intake: &mut Intake, now: Timestamp) {
        Arc::make_mut(&mut open.offer).transfer.spend(now.since(open.offered_at));
        if open.offset > 0 {
            return open.store(&self.peer, true, intake);
        }
        intake.bytes += open.unstored.len();
        let transfer = open.offer.complete(open.unstored.into()).map_err(Reason::from);
        self.propose(open.offer.transfer.stamp, transfer, intake);
    }
}

impl Open {
    fn store(&mut self, peer: &Arc<Peer>, is_fresh: bool, intake: &mut Intake) {
        let mut bytes = std::mem::take(&mut self.unstored);
        if bytes.is_empty() {
            return;
        }
        bytes.shrink_to_fit();
        let (offer, offset) = (self.offer.clone(), self.offset);
        self.offset += bytes.len() as u32;
        intake.bytes += bytes.len();
        let chunk = Chunk { offer, offset, bytes: bytes.into(), is_fresh };
        intake.proposals.push(Proposal::Chunk(peer.clone(), Box::new(chunk)));
    }
}
