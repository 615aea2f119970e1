//! What one outgoing queue has given to a stream of a link, and the stream has yet to write.

use std::collections::VecDeque;

use postroad_model::Timestamp;
use postroad_protocol::{EncodedEnvelope, Transfer};

/// Whether a message's content waits for the answer to an offer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ask {
    Never,
    /// The next hop may have no room, or may have some of it already.
    IfLarge,
    /// The next hop has had no room.
    Always,
}

/// What an outgoing queue gives to a link.
#[derive(Clone, Debug)]
pub struct Transmission {
    pub transfer: Transfer,
    pub ask: Ask,
}

impl Transmission {
    /// What it takes of the link's budget.
    pub fn size(&self) -> u64 {
        (self.transfer.envelope.size() + self.transfer.trip.size()) as u64
    }
}

/// The transfers of one outgoing queue that have yet to be written.
#[derive(Debug, Default)]
pub(super) struct Flow {
    /// Each with the time at which its timers were read.
    pub(super) waiting: VecDeque<(Transmission, Timestamp)>,
    /// Set once the first of those has been offered.
    pub(super) offered: Option<Offered>,
    /// Whether the peer has wanted an offer. It then has none of the later messages, and had room.
    pub(super) was_wanted: bool,
    /// Whether it waits until an offer ends: too many are open, or one is of its own body.
    pub(super) is_crowded_out: bool,
    /// The bytes that it has had, on the scale of `Outflow::served`.
    pub(super) served: u64,
}

#[derive(Debug)]
pub(super) struct Offered {
    pub(super) id: u32,
    pub(super) encoded: EncodedEnvelope,
    pub(super) length: u32,
    /// The digest of the body, if other copies wait for it to cross.
    pub(super) shared_body: Option<[u8; 32]>,
    /// Where the next piece begins, unless the answer is awaited.
    pub(super) next: Option<u32>,
    /// How much the last piece shrank.
    pub(super) ratio: usize,
}

impl Flow {
    pub(super) fn is_ready(&self) -> bool {
        let awaits_answer = self.offered.as_ref().is_some_and(|it| it.next.is_none());
        !self.waiting.is_empty() && !awaits_answer && !self.is_crowded_out
    }

    pub(super) fn handle_wanted(&mut self, offer: u32, from: u32) {
        if let Some(Offered { length, next, .. }) =
            self.offered.as_mut().filter(|it| it.id == offer)
        {
            *next = Some(from.min(*length - 1)).max(*next);
            self.was_wanted = true;
        }
    }
}
