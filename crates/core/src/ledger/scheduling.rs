//! Messages that no reader gets before their time.
//!
//! They wait in a subqueue of their own. Once due, each goes to the end of its queue under a new
//! lookup id, so that readers get them in the order in which they became due.

use std::time::Duration;

use postroad_model::{
    Draft, Result, Timestamp,
    internal::{Envelope, SCHEDULED, listed},
    refuse,
};
use serde::{Deserialize, Serialize};

use super::{decider::Decider, parcel::Parcel};
use crate::{Due, Entry, Key, QueueId, Scale, Stored, band_of};

/// How many of a source's queues and delays are kept in order at a time.
const REMEMBERED_DELAYS: usize = 16;

/// History: the last message that a source has sent to a queue with one delay.
#[derive(Serialize, Deserialize)]
struct LastDelay {
    queue: QueueId,
    delay: Duration,
    sent_at: Timestamp,
    /// In microseconds of steady time.
    ends_at: u64,
}

impl Decider<'_> {
    /// When the delay of a message ends that is sent now. One that is requeued keeps its time.
    pub(super) fn end_of_delay(&self, draft: &Draft) -> Option<Timestamp> {
        let list = &draft.property_list;
        let delay = list.read(listed::DELIVER_AFTER)?;
        let passed = list.first_sent_at().map(|first| self.wall.since(first));
        Some(self.now + delay.saturating_sub(passed.unwrap_or_default()))
    }

    pub(super) fn require_due_before_expiry(&self, draft: &Draft) -> Result<()> {
        let Some(lifetime) = draft.time_to_be_received else { return Ok(()) };
        let by_time = draft.property_list.read(listed::DELIVER_AT).map(|at| at.since(self.wall));
        let wait = by_time.or(self.end_of_delay(draft).map(|end| end.since(self.now)));
        if wait.is_some_and(|wait| !wait.is_zero() && wait >= lifetime) {
            refuse!(
                InvalidArgument,
                "the message would expire before it is due, as its time to be received counts from the send; make that longer"
            );
        }
        Ok(())
    }

    /// Gives the entry of a new message its time, and has it wait for that in an application queue.
    pub(super) fn schedule(&mut self, queue: QueueId, parcel: &Parcel, entry: &mut Entry) {
        let list = &parcel.envelope.draft.property_list;
        if list.is_empty() || parcel.trip.failure.is_some() {
            return;
        }
        let delayed = parcel.delay_ends_at.map(|at| Due { scale: Scale::Steady, at });
        let due = match (queue, list.read(listed::DELIVER_AT), delayed) {
            (QueueId::Outgoing(_), ..) => return entry.due = delayed,
            (QueueId::Application(_), Some(at), _) => Due { scale: Scale::Wall, at },
            (QueueId::Application(_), _, Some(due)) if parcel.trip.hops == 0 => due,
            (QueueId::Application(_), _, Some(due)) => {
                Due { at: self.keep_order_of_delays(queue, &parcel.envelope, due.at), ..due }
            }
            _ => return,
        };
        entry.due = Some(due);
        let is_early = due.at > due.scale.pick(self.now, self.wall);
        if entry.subqueue.is_none() && (is_early || self.schedules.may_have_earlier(queue, due)) {
            entry.subqueue = Some(SCHEDULED.into());
        }
    }

    /// Time on the line is not taken off a delay, so one message may lose more than the next. This
    /// keeps it from being due after a later one with the same delay.
    fn keep_order_of_delays(
        &mut self,
        queue: QueueId,
        envelope: &Envelope,
        end: Timestamp,
    ) -> Timestamp {
        let Some(delay) = envelope.draft.property_list.read(listed::DELIVER_AFTER) else {
            return end;
        };
        #[cfg(test)]
        if crate::planted::is(crate::planted::Bug::DelayByWallClock) {
            return envelope.sent_at + delay;
        }
        #[cfg(test)]
        if crate::planted::is(crate::planted::Bug::DelaysNotKeptInOrder) {
            return end;
        }
        let (key, sent_at) = (format!("delays/{}", envelope.source), envelope.sent_at);
        let mut all: Vec<LastDelay> = self.history().get(&key).ok().flatten().unwrap_or_default();
        let last = all.extract_if(.., |it| (it.queue, it.delay) == (queue, delay)).next();
        let earlier = last.filter(|it| it.sent_at <= sent_at).map_or(0, |it| it.ends_at);
        let ends_at = end.as_micros().max(earlier);
        all.insert(0, LastDelay { queue, delay, sent_at, ends_at });
        all.truncate(REMEMBERED_DELAYS);
        self.batch.note(key, &all);
        Timestamp::from_micros(ends_at)
    }

    /// Hands a message that is due to its queue's readers.
    pub(super) fn activate(&mut self, key: Key) {
        let is_deleted = self.view().catalog.rules(key.queue).deleted;
        let Some(stored) = self.load(key).filter(|_| !is_deleted) else { return };
        let mut entry =
            Entry { subqueue: None, arrived_at: self.now, abort_count: 0, ..stored.entry.clone() };
        self.choose_lists(key.queue, &mut entry);
        self.schedules.remove(key.queue, &stored.entry);
        self.batch.delete_message(key, stored.entry.clone());
        let key = Key { lookup: self.ids.new_lookup_id(band_of(key.lookup.0)), ..key };
        self.batch.put_message(key, Stored { entry, ..Stored::clone(&stored) });
    }
}
