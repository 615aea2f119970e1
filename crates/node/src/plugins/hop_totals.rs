//! How many messages wait for each next hop, over all outgoing queues. Only routing plugins ask.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use postroad_model::ComputerId;

#[derive(Default)]
pub(crate) struct HopTotals(Mutex<BTreeMap<ComputerId, u64>>);

/// What one outgoing queue last added to the totals.
#[derive(Default)]
pub(crate) struct Contribution(Option<(ComputerId, u64)>);

impl HopTotals {
    pub(super) fn toward(&self, hop: ComputerId) -> u64 {
        self.0.lock().get(&hop).copied().unwrap_or(0)
    }

    pub(crate) fn update(
        &self,
        Contribution(contribution): &mut Contribution,
        waiting: Option<(ComputerId, u64)>,
    ) {
        if *contribution == waiting {
            return;
        }
        let mut totals = self.0.lock();
        if let Some((hop, count)) = std::mem::replace(contribution, waiting) {
            *totals.entry(hop).or_default() -= count;
        }
        if let Some((hop, count)) = waiting {
            *totals.entry(hop).or_default() += count;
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
        let totals = || [north, south].map(|hop| hop_totals.toward(hop));
        hop_totals.update(&mut orders, Some((north, 5)));
        hop_totals.update(&mut stock, Some((north, 2)));
        assert_eq!(totals(), [7, 0]);
        hop_totals.update(&mut orders, Some((south, 4)));
        assert_eq!(totals(), [2, 4]);
        hop_totals.update(&mut stock, None);
        assert_eq!(totals(), [0, 4]);
    }
}
