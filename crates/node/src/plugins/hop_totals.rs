//! What waits for each next hop, over all outgoing queues. Only routing plugins ask.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;
use postroad_core::outgoing::Waiting;
use postroad_model::{ComputerId, Timestamp};

#[derive(Default)]
pub(crate) struct HopTotals(Mutex<BTreeMap<ComputerId, Total>>);

#[derive(Default)]
struct Total {
    messages: u64,
    bytes: u64,
    /// The oldest arrival of each outgoing queue, with the queue's number.
    arrivals: BTreeSet<(Timestamp, u32)>,
}

/// What one outgoing queue last added to the totals.
#[derive(Default)]
pub(crate) struct Contribution(Option<Waiting>);

impl HopTotals {
    pub(crate) fn toward(&self, hop: ComputerId) -> Waiting {
        let (totals, none) = (self.0.lock(), Total::default());
        let &Total { messages, bytes, ref arrivals } = totals.get(&hop).unwrap_or(&none);
        Waiting { hop, messages, bytes, since: arrivals.first().map(|(at, _)| *at) }
    }

    pub(crate) fn update(
        &self,
        outgoing: u32,
        Contribution(contribution): &mut Contribution,
        waiting: Option<Waiting>,
    ) {
        if *contribution == waiting {
            return;
        }
        let mut totals = self.0.lock();
        if let Some(old) = std::mem::replace(contribution, waiting) {
            let total = totals.entry(old.hop).or_default();
            (total.messages, total.bytes) =
                (total.messages - old.messages, total.bytes - old.bytes);
            old.since.inspect(|at| _ = total.arrivals.remove(&(*at, outgoing)));
        }
        if let Some(new) = waiting {
            let total = totals.entry(new.hop).or_default();
            (total.messages, total.bytes) =
                (total.messages + new.messages, total.bytes + new.bytes);
            total.arrivals.extend(new.since.map(|at| (at, outgoing)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queues_add_up_and_move_with_their_route() {
        let [north, south] = [1, 2].map(|id| ComputerId(uuid::Uuid::from_u128(id)));
        let (hop_totals, [mut orders, mut stock]) =
            (HopTotals::default(), <[Contribution; 2]>::default());
        let waiting = |hop, messages, since: Option<u64>| {
            let since = since.map(Timestamp::from_micros);
            Waiting { hop, messages, bytes: 10 * messages, since }
        };
        let totals = || [north, south].map(|hop| hop_totals.toward(hop));
        hop_totals.update(1, &mut orders, Some(waiting(north, 5, Some(100))));
        hop_totals.update(2, &mut stock, Some(waiting(north, 2, Some(200))));
        assert_eq!(totals(), [waiting(north, 7, Some(100)), waiting(south, 0, None)]);
        hop_totals.update(1, &mut orders, Some(waiting(south, 4, Some(150))));
        assert_eq!(totals(), [waiting(north, 2, Some(200)), waiting(south, 4, Some(150))]);
        hop_totals.update(2, &mut stock, None);
        assert_eq!(totals(), [waiting(north, 0, None), waiting(south, 4, Some(150))]);
    }
}
