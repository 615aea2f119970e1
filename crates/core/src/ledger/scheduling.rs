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

/// How many of a source's flows are kept in order at a time.
const REMEMBERED_DELAYS: usize = 16;

/// What the messages have in common that travel in the order sent, and are to be due in it.
#[derive(PartialEq, Serialize, Deserialize)]
struct DelayedFlow {
    queue: QueueId,
    topics: Vec<String>,
    priority: u8,
    delay: Duration,
}

/// History: the last message of a flow.
#[derive(Serialize, Deserialize)]
struct LastDelay {
    flow: DelayedFlow,
    /// From its id, which tells the order of sends however a clock is set.
    counter: u32,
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

    /// When the delay of a message ends that has reached a topic, and so that of its copies.
    pub(super) fn end_of_published_delay(&mut self, published: &Parcel) -> Option<Timestamp> {
        let (end, envelope) = (published.delay_ends_at?, &published.envelope);
        let topic = self.view().application_queue(&envelope.destination).map(|it| it.number);
        Some(match topic {
            Ok(topic) if published.trip.hops > 0 => {
                self.keep_order_of_delays(QueueId::Application(topic), envelope, end)
            }
            _ => end,
        })
    }

    /// Time on the line is not taken off a delay, so one message may lose more than the next. This
    /// keeps it from being due after a later one with the same delay.
    fn keep_order_of_delays(
        &mut self,
        queue: QueueId,
        envelope: &Envelope,
        end: Timestamp,
    ) -> Timestamp {
        let list = &envelope.draft.property_list;
        // The delay of a requeued message began before those of the messages that it now follows.
        let (Some(delay), None) = (list.read(listed::DELIVER_AFTER), list.first_sent_at()) else {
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
        let topics = list.read(listed::EARLIER_TOPICS).into_iter().flatten().chain(list.topic());
        let (topics, priority) = (topics.map(|it| it.key()).collect(), envelope.draft.priority);
        let (flow, counter) = (DelayedFlow { queue, topics, priority, delay }, envelope.id.counter);
        // A topic's copy has the id that its publisher's computer gave it. Only members get a key,
        // so that a peer cannot make up any number.
        let is_member = self.view().directory.get(envelope.id.computer).is_some();
        let publisher = if is_member { envelope.id.computer } else { envelope.source };
        let key = format!("delays/{}/{publisher}", envelope.source);
        let mut all: Vec<LastDelay> = self.history().get(&key).ok().flatten().unwrap_or_default();
        let last = all.extract_if(.., |it| it.flow == flow).next();
        let earlier = last.filter(|it| it.counter <= counter).map_or(0, |it| it.ends_at);
        let ends_at = end.as_micros().max(earlier);
        all.insert(0, LastDelay { flow, counter, ends_at });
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
