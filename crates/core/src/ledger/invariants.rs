//! The ledger's parts against the disk. These checks read everything, so only tests can afford
//! them.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::Ledger;
use crate::{Disk, Key, QueueId, state::directory::Peer};

/// Call these between batches.
impl Ledger {
    /// Checks the counts and ids against all messages: those `on_disk`, and those in the overlay.
    pub(crate) fn check_messages(&self, on_disk: impl Iterator<Item = Key>, disk: &dyn Disk) {
        let (entries, view) = (self.batch.all_entries(on_disk, disk), self.view());
        let (mut waiting, mut local) = (Vec::new(), BTreeSet::new());
        for (key, entry) in &entries {
            if let QueueId::Outgoing(number) = key.queue {
                assert!(self.live_epochs.contains(&entry.epoch), "{key:?} has a dead epoch");
                waiting.push((number, *key, entry));
            } else {
                assert!(view.catalog.properties(key.queue).is_some(), "{key:?} has no queue");
                assert!(local.insert(key.lookup), "no two messages share a lookup id");
            }
        }
        assert_eq!(view.catalog.next_queue, self.ids.next_queue_number());
        let mut counted = view.catalog.queues().filter(|queue| !queue.is_declared());
        assert!(counted.all(|queue| queue.number < view.catalog.next_queue));
        self.ids.check_invariants(local.into_iter());
        self.quotas.check_invariants(entries.iter().map(|(key, entry)| (key.queue, entry.size)));
        self.outboxes.check_invariants(view, waiting.into_iter());
        self.catalog.check_invariants();
        self.lanes.check_invariants();
    }

    /// Checks that a start would recover what is in memory. The disk must show every commit.
    pub(crate) fn check_records(&self, state: &BTreeMap<String, Bytes>, disk: &dyn Disk) {
        let me = Peer::clone(&self.view().me);
        let (recovered, _) = Self::recover(me, 0, state.clone().into_iter().collect()).unwrap();
        assert_eq!(self.view().catalog, recovered.view().catalog);
        assert!(self.view().directory.members().eq(recovered.view().directory.members()));
        assert!(self.outgoing_records().eq(recovered.outgoing_records()));
        assert_eq!(self.duplicates, recovered.duplicates);
        assert!(self.partials.records().eq(recovered.partials.records()));
        assert_eq!(self.plugin_state(), recovered.plugin_state());
        self.ids.check_stored(&recovered.ids);
        self.lanes.check_stored(recovered.batch.history(disk));
    }
}
