//! What a link says after the hellos, besides messages: answers, pings and the directory.

use std::sync::Arc;

use postroad_model::{Result, refuse};
use postroad_protocol::{LinkPacket, TransferAnswer};

use super::gossip::{Gossip, Notary};
use crate::state::directory::{Directory, Verified};

/// What a packet on the control stream calls for.
#[derive(Debug, PartialEq)]
pub enum Reaction {
    /// Give each to its outgoing queue.
    Answers(Vec<TransferAnswer>),
    /// Propose that the ledger learn it.
    Learn(Box<Verified>),
    /// Send a `Pong`, unless one is still waiting to be written.
    Pinged,
    /// Call `Computer::handle_pong`.
    Ponged,
}

#[derive(Debug)]
pub struct ControlStream {
    gossip: Gossip,
    awaits_pong: bool,
}

impl ControlStream {
    pub(super) fn new(gossip: Gossip) -> Self {
        Self { gossip, awaits_pong: false }
    }

    /// The directory's packets to send, in order. Call it once the link is up, whenever the view
    /// changes, and whenever it `owes`.
    pub fn due(&mut self, directory: &Arc<Directory>) -> Vec<LinkPacket> {
        self.gossip.due(directory)
    }

    /// Whether a packet that it has received calls for `due`.
    pub fn owes(&self) -> bool {
        self.gossip.owes()
    }

    /// The packet to send for `Output::Ping`.
    pub fn ping(&mut self) -> LinkPacket {
        self.awaits_pong = true;
        LinkPacket::Ping
    }

    /// An error ends the link.
    pub fn receive(
        &mut self,
        packet: LinkPacket,
        directory: &Directory,
        notary: &dyn Notary,
    ) -> Result<Option<Reaction>> {
        let learn = |verified| Reaction::Learn(Box::new(verified));
        Ok(match packet {
            LinkPacket::Answers(answers) => Some(Reaction::Answers(answers)),
            LinkPacket::Document(part) => {
                self.gossip.receive_part(part, directory, notary)?.map(learn)
            }
            LinkPacket::Update(id, update) => {
                self.gossip.receive_update(id, update, directory, notary).map(learn)
            }
            LinkPacket::Ping => Some(Reaction::Pinged),
            LinkPacket::Pong => std::mem::take(&mut self.awaits_pong).then_some(Reaction::Ponged),
            LinkPacket::DirectoryStream | LinkPacket::Unknown(_) => None,
            _ => refuse!(Protocol, "a packet came on the control stream that has no place there"),
        })
    }
}
