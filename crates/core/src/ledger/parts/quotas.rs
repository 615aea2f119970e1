//! How much each queue holds, and whether the disk has room: what quotas are checked against.

use std::collections::{BTreeMap, BTreeSet, btree_map};

use crate::{QueueId, Summary};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Usage {
    messages: u64,
    bytes: u64,
}

impl Usage {
    pub(crate) fn messages(self) -> u64 {
        self.messages
    }

    pub(crate) fn bytes(self) -> u64 {
        self.bytes
    }

    pub(crate) fn is_empty(self) -> bool {
        self.messages == 0
    }

    pub(super) fn add(&mut self, size: u32) {
        self.messages += 1;
        self.bytes += u64::from(size);
    }

    pub(super) fn recover(&mut self, summary: &Summary) {
        self.messages += summary.messages;
        self.bytes += summary.bytes;
    }

    pub(super) fn subtract(&mut self, size: u32) {
        let left = self.messages.checked_sub(1).zip(self.bytes.checked_sub(size.into()));
        (self.messages, self.bytes) = left.expect("only what was counted is removed");
        assert!(
            self.messages > 0 || self.bytes == 0,
            "a message leaves with the size it came with"
        );
    }
}

#[derive(Debug, Default)]
pub(crate) struct Quotas {
    total: Usage,
    /// Only the queues that hold something.
    queues: BTreeMap<QueueId, Usage>,
    /// The journals that have been reported as full, and have not been empty since.
    full_journals: BTreeSet<QueueId>,
    disk_problem: Option<String>,
    removals_since_sum: usize,
}

impl Quotas {
    pub(crate) fn total(&self) -> Usage {
        self.total
    }

    pub(crate) fn of(&self, queue: QueueId) -> Usage {
        self.queues.get(&queue).copied().unwrap_or_default()
    }

    pub(crate) fn dead_letter_bytes(&self) -> u64 {
        self.of(QueueId::DeadLetter).bytes + self.of(QueueId::DeadXact).bytes
    }

    pub(crate) fn disk_problem(&self) -> Option<&str> {
        self.disk_problem.as_deref()
    }

    pub(crate) fn set_disk_problem(&mut self, problem: Option<String>) {
        self.disk_problem = problem;
    }

    pub(crate) fn add(&mut self, queue: QueueId, size: u32) {
        self.total.add(size);
        self.queues.entry(queue).or_default().add(size);
    }

    pub(crate) fn recover(&mut self, queue: QueueId, summary: &Summary) {
        self.total.recover(summary);
        self.queues.entry(queue).or_default().recover(summary);
    }

    pub(crate) fn subtract(&mut self, queue: QueueId, size: u32) {
        let btree_map::Entry::Occupied(mut usage) = self.queues.entry(queue) else {
            panic!("nothing is removed from an empty queue");
        };
        usage.get_mut().subtract(size);
        if usage.get().is_empty() {
            usage.remove();
            self.full_journals.remove(&queue);
        }
        self.total.subtract(size);
        // The sum visits every queue. Checking it once in that many removals keeps the average cost
        // of a removal constant.
        self.removals_since_sum += 1;
        if self.removals_since_sum > self.queues.len() {
            self.removals_since_sum = 0;
            self.assert_sum();
        }
    }

    /// Notes that a journal had no room for a copy. True if that is news.
    pub(crate) fn note_full_journal(&mut self, journal: QueueId) -> bool {
        self.full_journals.insert(journal)
    }

    fn assert_sum(&self) {
        let sum = self.queues.values().fold(Usage::default(), |sum, usage| Usage {
            messages: sum.messages + usage.messages,
            bytes: sum.bytes + usage.bytes,
        });
        assert_eq!(self.total, sum, "the total is the sum of the queues");
    }

    /// Checks the counts against the queue and size of every stored message.
    #[cfg(test)]
    pub(crate) fn check_invariants(&self, stored: impl Iterator<Item = (QueueId, u32)>) {
        let mut recounted = Self::default();
        stored.for_each(|(queue, size)| recounted.add(queue, size));
        assert_eq!((self.total, &self.queues), (recounted.total, &recounted.queues));
    }
}
