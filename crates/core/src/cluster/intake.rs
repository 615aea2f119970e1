//! The receiving end of a link's priority streams.

use std::sync::Arc;

use postroad_model::{Result, refuse};
use postroad_protocol::{LinkPacket, TransferAnswer};

use crate::{
    ledger::{Outcome, Proposal},
    state::directory::Peer,
};

/// What the packets that were read together from one stream call for.
#[derive(Debug, Default)]
pub struct Intake {
    /// Submit these as one job, and send [`answers`](Self::answers) once that is announced.
    pub proposals: Vec<Proposal>,
    /// Answers to transfers that cannot be read. Nothing is stored, so they can be sent at once.
    pub refusals: Vec<TransferAnswer>,
}

impl Intake {
    /// An error ends the link.
    pub fn add(&mut self, peer: &Arc<Peer>, packet: LinkPacket) -> Result<()> {
        match packet {
            LinkPacket::Transfer(transfer) => {
                self.proposals.push(Proposal::Transfer(peer.clone(), Box::new(transfer)));
            }
            LinkPacket::UnreadableTransfer(stamp, reason) => {
                let (outgoing, number) = (stamp.series.outgoing, stamp.number);
                self.refusals.push(TransferAnswer::Refused { outgoing, number, reason });
            }
            LinkPacket::Unknown(_) => {}
            _ => refuse!(Protocol, "a packet that is no transfer came on a stream for transfers"),
        }
        Ok(())
    }

    /// The ledger's answers as one packet, with those to consecutive transfers joined.
    pub fn answers(outcomes: Vec<Outcome>) -> LinkPacket {
        let mut answers: Vec<TransferAnswer> = Vec::new();
        for outcome in outcomes {
            let Outcome::Answer(answer) = outcome else { continue };
            match (answers.last_mut(), &answer) {
                (
                    Some(TransferAnswer::Accepted { outgoing, numbers }),
                    TransferAnswer::Accepted { outgoing: same, numbers: next },
                ) if outgoing == same && numbers.end().checked_add(1) == Some(*next.start()) => {
                    *numbers = *numbers.start()..=*next.end();
                }
                (Some(last), _) if *last == answer => {}
                _ => answers.push(answer),
            }
        }
        LinkPacket::Answers(answers)
    }
}
