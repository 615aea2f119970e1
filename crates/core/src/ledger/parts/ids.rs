//! The counters behind message ids, lookup ids and queue numbers.
//!
//! The stored counters run a block ahead of those in use, so most commits need not write them. A
//! start goes on from the stored ones, and so never repeats an id that a durable commit has used.

use postroad_model::{ComputerId, LookupId, MessageId, Result, error};

use super::batch::OpenBatch;
use crate::{
    records::{Counters, QueueRecord, Record},
    state::commit::{BANDS, band_of, band_range},
};

const MESSAGE_BLOCK: u64 = 1 << 12;
const LOOKUP_BLOCK: u64 = 1 << 16;
/// How far a computer that lost its state skips, so that its message ids do not repeat at once.
const MESSAGE_LEAP: u64 = 1 << 24;

pub(crate) struct Ids {
    computer: ComputerId,
    next: Counters,
    reserved: Counters,
    /// Message ids to pass over before the first is given out, so that an idle run costs none.
    skip: u64,
}

impl Ids {
    pub(crate) fn new(computer: ComputerId, stored: Counters) -> Self {
        Self { computer, next: stored, reserved: stored, skip: 0 }
    }

    /// Stays above the id of a stored message, so that no put can overwrite it.
    pub(crate) fn recover_lookup(&mut self, lookup: u64) {
        self.next.lookup = self.next.lookup.max(counter_of(LookupId(lookup)) + 1);
    }

    /// Starts at a random id, low enough to stay positive in .NET for a billion messages.
    pub(crate) fn randomize_messages(&mut self, random: &mut fastrand::Rng) {
        self.next.message = random.u64(1..1 << 30);
    }

    /// Passes over ids that a run may have used before a restore or a wipe undid it. Returns the
    /// next message id.
    pub(crate) fn skip(&mut self, messages: u64, lookups: u64) -> u64 {
        self.skip = messages;
        self.next.lookup += lookups;
        self.next.message + messages
    }

    /// Passes over the ids of such a run, once its directory record has come back from a peer.
    pub(crate) fn leap(&mut self, its_next_queue: u32) {
        self.next.message += MESSAGE_LEAP;
        self.next.queue = self.next.queue.max(its_next_queue);
    }

    /// For a message or a transaction.
    pub(crate) fn new_message_id(&mut self) -> MessageId {
        self.next.message += std::mem::take(&mut self.skip) + 1;
        MessageId { computer: self.computer, counter: (self.next.message - 1) as u32 }
    }

    /// For a message in any queue but an outgoing one, which numbers its own.
    pub(crate) fn new_lookup_id(&mut self, band: usize) -> LookupId {
        let ids = band_range(band);
        assert!(self.next.lookup < ids.end - ids.start, "lookup ids stay within their priority");
        self.next.lookup += 1;
        LookupId(ids.start + self.next.lookup - 1)
    }

    /// For each band, a lookup id at or above all that were given out, and below all that will be.
    pub(crate) fn last_lookup_ids(&self) -> [u64; BANDS] {
        std::array::from_fn(|band| band_range(band).start + self.next.lookup - 1)
    }

    /// A number from the counter of lookup ids, for [`Entry::moved`](crate::Entry::moved).
    pub(crate) fn new_move_number(&mut self) -> u64 {
        counter_of(self.new_lookup_id(0))
    }

    pub(crate) fn new_queue_number(&mut self) -> Result<u32> {
        let number = self.next.queue;
        self.next.queue = number
            .checked_add(1)
            .filter(|next| *next <= QueueRecord::FIRST_DECLARED)
            .ok_or_else(|| error!(LimitExceeded, "this computer has used every queue number"))?;
        Ok(number)
    }

    pub(crate) fn next_queue_number(&self) -> u32 {
        self.next.queue
    }

    /// Has the batch store new counters, if it has used an id that the stored ones do not cover.
    pub(crate) fn reserve(&mut self, batch: &mut OpenBatch) {
        if !covers(self.reserved, self.next) {
            let ahead = Counters {
                message: self.next.message + MESSAGE_BLOCK,
                lookup: self.next.lookup + LOOKUP_BLOCK,
                ..self.next
            };
            assert!(covers(ahead, self.reserved), "the stored counters only rise");
            self.reserved = ahead;
            batch.store(&Record::Counters(ahead));
        }
    }

    /// Checks, between batches, that no id in use could be given out again after a start.
    #[cfg(test)]
    pub(crate) fn check_invariants(&self, mut in_use: impl Iterator<Item = LookupId>) {
        assert!(covers(self.reserved, self.next), "ids stay below what is reserved");
        assert!(in_use.all(|lookup| counter_of(lookup) < self.next.lookup));
    }

    #[cfg(test)]
    pub(crate) fn check_stored(&self, recovered: &Self) {
        assert_eq!(self.reserved, recovered.next, "a start goes on from what is reserved");
    }
}

/// For a public queue or a topic.
pub(crate) fn new_guid(random: &mut fastrand::Rng) -> uuid::Uuid {
    uuid::Builder::from_random_bytes(random.u128(..).to_le_bytes()).into_uuid()
}

fn covers(high: Counters, low: Counters) -> bool {
    high.message >= low.message && high.lookup >= low.lookup && high.queue >= low.queue
}

/// A lookup id without its priority.
fn counter_of(LookupId(lookup): LookupId) -> u64 {
    lookup - band_range(band_of(lookup)).start
}
