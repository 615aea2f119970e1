//! Handing out messages that have failed before, so that the next failure shows which is to blame.
//!
//! Under a retry limit, such a message is alone in the answer to a read. A reader may still gather
//! several answers. So on its last try a message has its reader to itself, and while that lasts
//! other readers, which may be in the same process, pass over the other last tries.

use std::time::Duration;

use postroad_model::{LookupId, Select, Timestamp};
use postroad_protocol::Read;

use super::{Queue, index::Slot};
use crate::ReaderId;

/// One answer holds no more than this, unless it is a single message.
pub(super) const READ_BYTES: u64 = 1 << 20;
pub(super) const READ_MESSAGES: u32 = 1024;
/// How long a reader that holds messages is kept from more. It may need more to finish at all.
const PATIENCE: Duration = Duration::from_secs(20);

/// The message that is out on its last try.
#[derive(Clone, Copy, Debug)]
pub(super) struct LastTry {
    pub(super) reader: ReaderId,
    pub(super) lookup: u64,
}

/// What a read can have now.
#[derive(Default)]
pub(super) struct Offer {
    pub(super) messages: Vec<(LookupId, u32)>,
    pub(super) is_last_try: bool,
    /// When to look again, if it gets nothing because of what its reader holds.
    pub(super) withheld_until: Option<Timestamp>,
}

impl<R, P> Queue<R, P> {
    pub(super) fn offer(&self, id: ReaderId, select: Select, read: &Read, now: Timestamp) -> Offer {
        let (reader, mut offer) = (&self.readers[&id], Offer::default());
        let Some(index) = self.indexes.get(&reader.subqueue) else { return offer };
        let receives = read.mode.is_attempt();
        let limit = self.rules.retry_limit.filter(|_| receives && reader.subqueue.is_none());
        let has_failed = |slot: &Slot| limit.is_some() && slot.abort_count > 0;
        let is_last_try = |slot: &Slot| limit.is_some_and(|limit| slot.abort_count > limit);
        // Whoever names a message gets it.
        let isolates = limit.is_some() && !matches!(select, Select::Lookup(_) | Select::Id(_));
        let trying = self.last_try.filter(|_| isolates).map(|last_try| last_try.reader);

        let passes_over = trying.is_some_and(|trying| trying != id);
        let mut candidates =
            index.select(select).filter(|(_, slot)| !(passes_over && is_last_try(slot)));
        let Some((lookup, first)) = candidates.next() else { return offer };
        let patient_until = reader.served_at + PATIENCE;
        if isolates
            && reader.locks > 0
            && (trying == Some(id) || is_last_try(first))
            && now < patient_until
        {
            offer.withheld_until = Some(patient_until);
            return offer;
        }
        offer.messages.push((LookupId(lookup), first.size));
        offer.is_last_try = is_last_try(first);
        if has_failed(first) {
            return offer;
        }
        let mut bytes = u64::from(first.size);
        for (lookup, slot) in candidates.take(read.count.clamp(1, READ_MESSAGES) as usize - 1) {
            bytes += u64::from(slot.size);
            if bytes > READ_BYTES || has_failed(slot) {
                break;
            }
            offer.messages.push((LookupId(lookup), slot.size));
        }
        offer
    }

    /// Notes that nobody holds this message any more.
    pub(super) fn end_try(&mut self, lookup: u64) {
        self.last_try.take_if(|last_try| last_try.lookup == lookup);
    }
}
