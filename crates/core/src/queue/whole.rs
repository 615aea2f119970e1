//! Reading all that a queue holds, for an export.
//!
//! A message keeps its lookup id when it is held, released or moved to a subqueue. So a walk in
//! the order of lookup ids meets each message once, whatever readers do meanwhile.

use std::{cmp::Reverse, collections::BinaryHeap};

use postroad_model::{LookupId, Result, Select, refuse};
use postroad_protocol::{Read, ReadMode};

use super::{
    Queue, Subqueue,
    index::Index,
    retries::{READ_BYTES, READ_MESSAGES},
};

impl<R, P> Queue<R, P> {
    /// The messages of one subqueue, or of the queue and all of them, with their sizes.
    pub(super) fn peek_whole(
        &self,
        subqueue: &Subqueue,
        select: Select,
        read: &Read,
    ) -> Result<Vec<(LookupId, u32)>> {
        let indexes: Vec<&Index> = match subqueue {
            Some(_) => Vec::from_iter(self.indexes.get(subqueue)),
            None => self.indexes.values().collect(),
        };
        let after = match (read.mode, select) {
            (ReadMode::Peek, Select::First) => 0,
            (ReadMode::Peek, Select::After(LookupId(lookup))) => lookup,
            (ReadMode::Peek, Select::Last) => {
                let last = indexes.iter().filter_map(|index| index.last_kept()).max();
                return Ok(Vec::from_iter(last.map(|(lookup, size)| (LookupId(lookup), size))));
            }
            _ => refuse!(
                InvalidArgument,
                "a whole queue is only peeked; select the first, the last, or those after a lookup id"
            ),
        };
        let mut walks: Vec<_> = indexes.iter().flat_map(|index| index.kept_after(after)).collect();
        let count = walks.len();
        let mut next_of = |walk: usize| walks[walk].next().map(|message| Reverse((message, walk)));
        let mut fronts: BinaryHeap<_> = (0..count).filter_map(&mut next_of).collect();
        let (mut found, mut bytes) = (Vec::new(), 0);
        while found.len() < read.count.clamp(1, READ_MESSAGES) as usize
            && let Some(Reverse(((lookup, size), walk))) = fronts.pop()
        {
            bytes += u64::from(size);
            if bytes > READ_BYTES && !found.is_empty() {
                break;
            }
            found.push((LookupId(lookup), size));
            fronts.extend(next_of(walk));
        }
        Ok(found)
    }
}
