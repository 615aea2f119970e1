//! Which queues have scheduled messages, and how soon the first of those may be due.

use std::collections::BTreeMap;

use postroad_model::{Timestamp, internal::SCHEDULED};

use crate::{Due, Entry, Group, QueueId, Section, Summary};

#[derive(Debug, Default)]
pub(crate) struct Schedules(BTreeMap<QueueId, Waiting>);

#[derive(Debug)]
struct Waiting {
    messages: u64,
    /// For each scale, a time that none is due before.
    earliest: [Timestamp; 2],
}

impl Schedules {
    pub(crate) fn recover(&mut self, group: &Group, summary: &Summary) {
        if matches!(&group.section, Section::Subqueue(name) if **name == *SCHEDULED) {
            let waiting = self.of(group.queue);
            waiting.messages += summary.messages;
            waiting.earliest = Default::default();
        }
    }

    /// Whether a message that waits may be due as early, so that this one must not overtake it.
    pub(crate) fn may_have_earlier(&self, queue: QueueId, Due { scale, at }: Due) -> bool {
        self.0.get(&queue).is_some_and(|waiting| waiting.earliest[scale as usize] <= at)
    }

    /// For any message that is put.
    pub(crate) fn add(&mut self, queue: QueueId, entry: &Entry) {
        if let Some(Due { scale, at }) = entry.due.filter(|_| entry.is_scheduled()) {
            let waiting = self.of(queue);
            waiting.messages += 1;
            waiting.earliest[scale as usize] = at.min(waiting.earliest[scale as usize]);
        }
    }

    /// For any message that is removed.
    pub(crate) fn remove(&mut self, queue: QueueId, entry: &Entry) {
        if entry.is_scheduled() {
            let waiting = self.of(queue);
            waiting.messages = waiting.messages.saturating_sub(1);
            if waiting.messages == 0 {
                self.0.remove(&queue);
            }
        }
    }

    fn of(&mut self, queue: QueueId) -> &mut Waiting {
        self.0.entry(queue).or_insert(Waiting { messages: 0, earliest: [Timestamp::NEVER; 2] })
    }
}
