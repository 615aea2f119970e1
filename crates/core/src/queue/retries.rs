//! Choosing what a read gets, so that a message that crashes its reader takes no others with it.
//!
//! A queue with a retry limit gives up on a message that has failed too often. A reader that dies
//! fails all that it holds, so a message that has failed before is alone in the answer to a read. A
//! reader can still hold several answers, so a message that passes the limit beside others gets a
//! *last try*. It then has its reader to itself, and only one is on its last try at a time, since
//! other readers may be in the same process.

use std::time::Duration;

use postroad_model::{LookupId, Select, Timestamp};
use postroad_protocol::Read;

use super::{Queue, index::Slot};
use crate::ReaderId;

/// One answer holds no more than this, unless it is a single message.
pub(super) const READ_BYTES: u64 = 1 << 20;
pub(super) const READ_MESSAGES: u32 = 1024;
/// How long a last try keeps a reader from other messages. It is not for ever, since the reader may
/// be filling a batch, and settle nothing until that is full.
const PATIENCE: Duration = Duration::from_secs(20);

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
        // A read that names one message gets it, whatever its reader holds.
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
