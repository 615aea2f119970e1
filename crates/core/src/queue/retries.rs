//! Choosing what a read gets, so that a message that crashes its reader takes no others with it.
//!
//! A queue with a retry limit gives up on a message that has failed too often. A reader that dies
//! fails all that it holds, so a message that has failed before is alone in the answer to a read. A
//! reader can still hold several answers, so a message that passes the limit beside others gets a
//! *last try*. It then has its reader to itself, and only one is on its last try at a time, since
//! other readers may be in the same process.

use std::{
    ops::ControlFlow::{Break, Continue},
    time::Duration,
};

use postroad_model::{LookupId, Select, Timestamp};
use postroad_protocol::{Read, ReadMode};

use super::{Queue, holds::Hold};
use crate::{
    Entry, ReaderId, Section,
    index::{Context, Pages},
};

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
    /// The entries of those, unless it is a peek.
    pub(super) entries: Vec<Entry>,
    pub(super) is_last_try: bool,
    /// When to look again, if it gets nothing because of what readers hold.
    pub(super) withheld_until: Option<Timestamp>,
}

impl<R, P> Queue<R, P> {
    pub(super) fn offer(
        &mut self,
        id: ReaderId,
        select: Select,
        read: &Read,
        pages: &dyn Pages,
        now: Timestamp,
    ) -> Offer {
        let reader = &self.readers[&id];
        let receives = read.mode.is_attempt();
        let limit = self.rules.retry_limit.filter(|_| receives && reader.subqueue.is_none());
        // A read that names one message gets it, whatever its reader holds.
        let isolates = limit.is_some() && !matches!(select, Select::Lookup(_) | Select::Id(_));
        let trying = self.last_try.filter(|_| isolates).map(|last_try| last_try.reader);
        let patient_until = reader.served_at + PATIENCE;
        let is_patient = isolates && !reader.locks.is_empty() && now < patient_until;
        let (section, count) =
            (Section::from(&reader.subqueue), read.count.clamp(1, READ_MESSAGES) as usize);

        // A transaction settles all of an answer or none of it, so it cannot break their order.
        let runs = reader.opening.runs || read.mode == ReadMode::Transactional;

        let (mut offer, mut bytes, mut delayed) = (Offer::default(), 0, Vec::new());
        let mut visit = |lookup, entry: &Entry| {
            let has_failed = limit.is_some() && entry.abort_count > 0;
            let is_last_try = limit.is_some_and(|limit| entry.abort_count > limit);
            if entry.not_before > now {
                // Its delay began before the computer started.
                delayed.push((lookup, entry.clone()));
                return Continue(());
            }
            if is_last_try && trying.is_some_and(|trying| trying != id) {
                offer.withheld_until = Some(Timestamp::NEVER);
                return Continue(());
            }
            bytes += u64::from(entry.size);
            if offer.messages.is_empty() {
                if is_patient && (trying == Some(id) || is_last_try) {
                    offer.withheld_until = Some(patient_until);
                    return Break(());
                }
                offer.is_last_try = is_last_try;
            } else if bytes > READ_BYTES || has_failed {
                return Break(());
            }
            offer.messages.push((LookupId(lookup), entry.size));
            offer.entries.extend((read.mode != ReadMode::Peek).then(|| entry.clone()));
            if has_failed || offer.messages.len() == count { Break(()) } else { Continue(()) }
        };
        let Self { index, holds, groups, .. } = self;
        let context = Context { pages, is_held: &|lookup| holds.contains(lookup), now };
        // A read that chooses its message gets that one, whatever its group is doing.
        let is_next = receives && section == Section::Main && select == Select::First;
        match groups.as_mut().filter(|_| is_next) {
            Some(groups) => groups.visit((count, runs), index, context, &mut visit),
            None => index.select(&section, select, count, context, &mut visit),
        }
        for (lookup, entry) in delayed {
            self.index.remove(&section, lookup);
            self.hold(lookup, entry, Hold::RetryDelay);
        }
        offer
    }

    /// Notes that nobody holds this message any more.
    pub(super) fn end_try(&mut self, lookup: u64) {
        self.last_try.take_if(|last_try| last_try.lookup == lookup);
    }
}
