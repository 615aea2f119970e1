//! Which of the peers' outgoing queues this computer has deferred.
//!
//! A peer sends transfers without waiting for answers. Once one is deferred, those already on the
//! way behind it must be deferred too, or they would overtake it. They carry the same round, and
//! the peer begins a new round when it tries again.
//!
//! An offer that is deferred is kept, and judged again here, so the peer need not keep asking.

use std::{collections::BTreeMap, sync::Arc};

use postroad_model::ComputerId;
use postroad_protocol::{Offer, Reason, Transfer, TransferAnswer};

/// Forgetting a deferral risks only the order of messages that are not transactional.
const REMEMBERED: usize = 65_536;
/// The most offers that are kept, as each is judged every second.
const WATCHED: usize = 4096;

type Key = (ComputerId, u32);

/// By peer and outgoing queue.
#[derive(Debug, Default)]
pub(crate) struct Deferrals {
    rounds: BTreeMap<Key, (u32, Reason)>,
    offers: BTreeMap<Key, Arc<Offer>>,
}

impl Deferrals {
    /// The answer to a transfer, if its round is deferred. Any other round ends the deferral.
    pub(crate) fn answer(
        &mut self,
        peer: ComputerId,
        transfer: &Transfer,
    ) -> Option<TransferAnswer> {
        let key @ (_, outgoing) = (peer, transfer.stamp.series.outgoing);
        let (round, reason) = self.rounds.get(&key)?.clone();
        if round == transfer.round {
            let watched = self.offers.contains_key(&key);
            return Some(TransferAnswer::Deferred { outgoing, round, reason, watched });
        }
        self.rounds.remove(&key);
        self.offers.remove(&key);
        None
    }

    pub(crate) fn defer(
        &mut self,
        peer: ComputerId,
        outgoing: u32,
        round: u32,
        reason: Reason,
        offer: Option<Arc<Offer>>,
    ) -> TransferAnswer {
        if self.rounds.len() >= REMEMBERED
            && let Some((forgotten, _)) = self.rounds.pop_first()
        {
            self.offers.remove(&forgotten);
        }
        let offer = offer.filter(|_| self.offers.len() < WATCHED);
        let watched = offer.is_some();
        self.offers.extend(offer.map(|offer| ((peer, outgoing), offer)));
        self.rounds.insert((peer, outgoing), (round, reason.clone()));
        TransferAnswer::Deferred { outgoing, round, reason, watched }
    }

    pub(crate) fn offers_of(&self, peer: ComputerId) -> Vec<Arc<Offer>> {
        self.offers.range((peer, 0)..=(peer, u32::MAX)).map(|(_, offer)| offer.clone()).collect()
    }

    /// Its round stays deferred.
    pub(crate) fn forget_offer(&mut self, peer: ComputerId, outgoing: u32) {
        self.offers.remove(&(peer, outgoing));
    }
}
