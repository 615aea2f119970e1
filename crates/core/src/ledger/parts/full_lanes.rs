//! The lanes whose next message this computer has no room for, so that it can tell their sources
//! when it has. They are not stored: a source asks again when its target has restarted.

use std::collections::BTreeMap;

use super::lanes::LaneKey;
use crate::ledger::parcel::Parcel;

/// Past this many for one queue, a source must find out for itself.
const LANES_PER_QUEUE: usize = 16_384;

/// By the number of the queue, if it exists.
#[derive(Debug, Default)]
pub(crate) struct FullLanes(BTreeMap<Option<u32>, Waiting>);

#[derive(Debug, Default)]
struct Waiting {
    /// What the queue held when they were last judged.
    held_bytes: u64,
    /// The next message of each, without its content.
    lanes: BTreeMap<LaneKey, Parcel>,
}

impl FullLanes {
    /// False if there are too many.
    pub(crate) fn add(
        &mut self,
        queue: Option<u32>,
        held_bytes: u64,
        lane: LaneKey,
        next: Parcel,
    ) -> bool {
        let waiting = self.0.entry(queue).or_default();
        waiting.held_bytes = held_bytes.max(waiting.held_bytes);
        let has_room = waiting.lanes.len() < LANES_PER_QUEUE;
        if has_room {
            waiting.lanes.insert(lane, next);
        }
        has_room
    }

    pub(crate) fn remove(&mut self, lane: LaneKey) -> Option<Parcel> {
        self.0.values_mut().find_map(|waiting| waiting.lanes.remove(&lane))
    }

    /// Removes those to judge again: all if the view has changed, or else those whose queue has
    /// shrunk.
    pub(crate) fn due(
        &mut self,
        has_new_view: bool,
        held_bytes: impl Fn(u32) -> u64,
    ) -> Vec<Parcel> {
        let due = self.0.extract_if(.., |queue, waiting| {
            let held = queue.map_or(0, &held_bytes);
            let has_shrunk = held < std::mem::replace(&mut waiting.held_bytes, held);
            has_new_view || has_shrunk || waiting.lanes.is_empty()
        });
        due.flat_map(|(_, waiting)| waiting.lanes.into_values()).collect()
    }
}
