//! Keeping a neighbour's directory and this one alike, in few bytes.
//!
//! A new version of a document goes in the first of these ways that is open:
//!
//! 1. As a *change*, if the sender still has the version that the receiver has.
//! 2. By an *outline*, if the receiver has some other version of a long document. In a few round
//!    trips the two find the blocks that differ.
//! 3. Whole.
//!
//! The receiver rebuilds the exact text and checks its signature. If either fails, it asks again,
//! in the end for the whole, and only a forgery that comes whole ends the link.

mod holdings;
mod receiver;
mod sender;

use std::sync::Arc;

use postroad_model::Result;
use postroad_protocol::{DocumentId, DocumentPart, LinkPacket, Update};

pub use self::receiver::Notary;
pub(super) use self::{
    holdings::Holdings,
    sender::{Ends, revokes},
};
use self::{
    receiver::{Context, Receiver},
    sender::Sender,
};
use crate::state::directory::{Directory, Verified};

#[derive(Debug)]
pub(super) struct Gossip {
    holdings: Holdings,
    sender: Sender,
    receiver: Receiver,
}

impl Gossip {
    pub(super) fn new(ends: Ends, holdings: Holdings) -> Self {
        Self { holdings, sender: Sender::new(ends), receiver: Receiver::default() }
    }

    /// Asks the peer for a document of which it has a later version.
    pub(super) fn want(&mut self, id: DocumentId, whole: bool) {
        self.receiver.want(id, whole);
    }

    /// Whether the peer waits for something that `due` will give.
    pub(super) fn owes(&self) -> bool {
        self.sender.owes() || self.receiver.owes()
    }

    pub(super) fn due(&mut self, directory: &Arc<Directory>) -> Vec<LinkPacket> {
        let mut packets = self.receiver.due();
        self.sender.due(&mut self.holdings, directory, &mut packets);
        packets
    }

    /// Returns a document that is news.
    pub(super) fn receive_part(
        &mut self,
        part: DocumentPart,
        directory: &Directory,
        notary: &dyn Notary,
    ) -> Result<Option<Verified>> {
        self.receiver.part(part, Context { holdings: &mut self.holdings, directory, notary })
    }

    /// Returns a document that is news.
    pub(super) fn receive_update(
        &mut self,
        id: DocumentId,
        update: Update,
        directory: &Directory,
        notary: &dyn Notary,
    ) -> Option<Verified> {
        let context = Context { holdings: &mut self.holdings, directory, notary };
        match update {
            Update::Want { whole } => self.sender.wanted(id, whole, &mut self.holdings, directory),
            Update::Lacks { rank, bits } => self.sender.lacked(&id, rank, &bits),
            Update::Change { base, rank, packed, signature } => {
                return self.receiver.change(id, (base, rank), packed, signature, context);
            }
            Update::Outline { rank, length, hashes, signature } => {
                return self.receiver.outline(id, rank, length, &hashes, signature, context);
            }
            Update::Finer { hashes } => return self.receiver.finer(id, &hashes, context),
            Update::Blocks { packed } => return self.receiver.blocks(id, &packed, context),
        }
        None
    }
}
