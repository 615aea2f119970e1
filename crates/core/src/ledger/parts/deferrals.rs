//! Which of the peers' outgoing queues this computer has deferred.
//!
//! A peer sends transfers without waiting for answers. Once one is deferred, those already on the
//! way behind it must be deferred too, or they would overtake it. They carry the same round, and
//! the peer begins a new round when it tries again.
//!
//! An offer that is deferred is kept, and judged again here, so the peer need not keep asking.

use std::{collections::BTreeMap, sync::Arc};

use postroad_model::ComputerId;
use postroad_protocol::{Offer, Reason, Stamp, Transfer, TransferAnswer};

use crate::state::commit::{BANDS, band_of};

/// Forgetting a deferral risks only the order of messages that are not transactional.
const REMEMBERED: usize = 65_536;
/// The most offers that are kept, as each is judged every second.
const WATCHED: usize = 4096;

/// A peer, and its outgoing queue.
type Key = (ComputerId, u32);

#[derive(Debug, Default)]
pub(crate) struct Deferrals {
    rounds: BTreeMap<Key, (u32, Reason)>,
    /// By band too, since each has its own stream, and the rest of an old round may still come on one.
    offers: BTreeMap<(Key, usize), Arc<Offer>>,
}

impl Deferrals {
    /// The answer to a transfer, if its round is deferred. Any other round ends the deferral.
    pub(crate) fn answer(
        &mut self,
        peer: ComputerId,
        transfer: &Transfer,
    ) -> Option<TransferAnswer> {
        let place @ (key @ (_, outgoing), _) = place_of(peer, transfer.stamp);
        if let Some((round, reason)) =
            self.rounds.get(&key).filter(|it| it.0 == transfer.round).cloned()
        {
            let kept = self.offers.get(&place).map(|offer| &offer.transfer);
            let watched = kept.filter(|it| it.round == round).map(|it| it.stamp.number);
            return Some(TransferAnswer::Deferred { outgoing, round, reason, watched });
        }
        self.rounds.remove(&key);
        self.offers.remove(&place);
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
        if self.rounds.len() >= REMEMBERED {
            self.rounds.pop_first();
        }
        let offer = offer.filter(|_| self.offers.len() < WATCHED);
        let watched = offer.as_ref().map(|offer| offer.transfer.stamp.number);
        self.offers.extend(offer.map(|offer| (place_of(peer, offer.transfer.stamp), offer)));
        self.rounds.insert((peer, outgoing), (round, reason.clone()));
        TransferAnswer::Deferred { outgoing, round, reason, watched }
    }

    pub(crate) fn offers_of(&self, peer: ComputerId) -> Vec<Arc<Offer>> {
        let offers = self.offers.range(((peer, 0), 0)..=((peer, u32::MAX), BANDS));
        offers.map(|(_, offer)| offer.clone()).collect()
    }

    /// Its round stays deferred.
    pub(crate) fn forget_offer(&mut self, peer: ComputerId, stamp: Stamp) {
        self.offers.remove(&place_of(peer, stamp));
    }
}

fn place_of(peer: ComputerId, stamp: Stamp) -> (Key, usize) {
    ((peer, stamp.series.outgoing), band_of(stamp.number))
}
