//! How many messages wait for each next hop, over all outgoing queues. Kept only for routers' sake.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use postroad_model::ComputerId;

#[derive(Default)]
pub(crate) struct Backlogs(Mutex<BTreeMap<ComputerId, u64>>);

/// What one outgoing queue last added to the totals.
#[derive(Default)]
pub(crate) struct Share(Option<(ComputerId, u64)>);

impl Backlogs {
    pub(super) fn toward(&self, hop: ComputerId) -> u64 {
        self.0.lock().get(&hop).copied().unwrap_or(0)
    }

    pub(crate) fn update(&self, Share(share): &mut Share, waiting: Option<(ComputerId, u64)>) {
        if *share == waiting {
            return;
        }
        let mut totals = self.0.lock();
        if let Some((hop, count)) = std::mem::replace(share, waiting) {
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
        let (backlogs, [mut orders, mut stock]) = (Backlogs::default(), <[Share; 2]>::default());
        let totals = || [north, south].map(|hop| backlogs.toward(hop));
        backlogs.update(&mut orders, Some((north, 5)));
        backlogs.update(&mut stock, Some((north, 2)));
        assert_eq!(totals(), [7, 0]);
        backlogs.update(&mut orders, Some((south, 4)));
        assert_eq!(totals(), [2, 4]);
        backlogs.update(&mut stock, None);
        assert_eq!(totals(), [0, 4]);
    }
}
