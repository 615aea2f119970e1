//! Reading all that a queue holds, for an export.
//!
//! A message keeps its lookup id when it is held, released or moved to a subqueue. So a walk in
//! the order of lookup ids meets each message once, whatever readers do meanwhile.

use postroad_model::{LookupId, Result, Select, Timestamp, refuse};
use postroad_protocol::{Read, ReadMode};

use super::{
    Queue, Subqueue,
    holds::Hold,
    retries::{READ_BYTES, READ_MESSAGES},
};
use crate::{Section, index::Pages};

impl<R, P> Queue<R, P> {
    /// The messages of one subqueue, or of the queue and all of them, with their sizes.
    pub(super) fn peek_whole(
        &mut self,
        subqueue: &Subqueue,
        select: Select,
        read: &Read,
        pages: &dyn Pages,
        now: Timestamp,
    ) -> Result<Vec<(LookupId, u32)>> {
        let count = read.count.clamp(1, READ_MESSAGES) as usize;
        let (first, is_forward, count) = match (read.mode, select) {
            (ReadMode::Peek, Select::First) => (0, true, count),
            (ReadMode::Peek, Select::After(LookupId(after))) => {
                (after.saturating_add(1), true, count)
            }
            (ReadMode::Peek, Select::Last) => (0, false, 1),
            _ => refuse!(
                InvalidArgument,
                "a whole queue is only peeked; select the first, the last, or those after a lookup id"
            ),
        };
        let section = subqueue.is_some().then(|| Section::from(subqueue));
        let mut sizes = self.with_index(pages, now, |index, context| {
            index.sizes_in(section.as_ref(), (first..=u64::MAX, is_forward), count, context)
        });
        let mut held = (self.holds.all().range(first..))
            .filter(|(_, (entry, _))| subqueue.is_none() || entry.subqueue == *subqueue)
            .filter(|(_, (_, hold))| *hold != Hold::Discarding)
            .map(|(lookup, (entry, _))| (*lookup, entry.size));
        if !is_forward {
            let last = sizes.pop_last().max(held.next_back());
            return Ok(Vec::from_iter(last.map(|(lookup, size)| (LookupId(lookup), size))));
        }
        sizes.extend(held.take(count));
        let (mut found, mut bytes) = (Vec::new(), 0);
        for (lookup, size) in sizes.into_iter().take(count) {
            bytes += u64::from(size);
            if bytes > READ_BYTES && !found.is_empty() {
                break;
            }
            found.push((LookupId(lookup), size));
        }
        Ok(found)
    }
}
