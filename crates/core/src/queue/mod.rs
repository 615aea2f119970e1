//! The state machine of a queue, a journal or a dead-letter queue.
//!
//! It indexes what the ledger has committed, lends messages to readers and notices when some must
//! go. It changes nothing on disk itself: it proposes, and learns the outcome as events.

mod index;
mod reader;
mod reading;
mod retries;
mod whole;

use std::collections::{BTreeMap, VecDeque};

use postroad_model::{LookupId, MessageId, Result, Select, SubqueueInfo, Timestamp};

use self::{
    index::{Hold, Index},
    reader::{LastTry, Reader, Wait},
};
pub use self::{reader::Subqueue, reading::ReadRequest};
pub use crate::state::catalog::deleted;
use crate::{
    Entry, Event, QueueId, ReaderId, Rules,
    ledger::{Discard, Proposal},
    pending_removals::PendingRemovals,
};

/// Reports and acknowledgments are small, so `find` passes over larger correlated messages.
const REPORT_BYTES: u32 = 4096;
/// The most that `find` returns: far more copies and reports than a message has in one queue.
const FOUND_MESSAGES: usize = 1024;

/// `R` and `P` are whatever the caller needs to answer a read and a purge.
#[derive(Debug)]
pub enum Output<R, P> {
    /// The messages for a read, with their sizes; none if its wait is over.
    Read(R, Result<Vec<(LookupId, u32)>>),
    Purged(P, u64),
    Propose(Proposal),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Depth {
    pub messages: u64,
    pub bytes: u64,
    pub locked: u64,
    pub oldest_arrival: Option<Timestamp>,
    pub readers: u64,
    pub subqueues: Vec<SubqueueInfo>,
}

#[derive(Debug)]
pub struct Queue<R, P> {
    id: QueueId,
    rules: Rules,
    indexes: BTreeMap<Subqueue, Index>,
    readers: BTreeMap<ReaderId, Reader>,
    waits: VecDeque<Wait<R>>,
    last_try: Option<LastTry>,
    removals: PendingRemovals<Discard>,
    purges: Vec<(P, u64)>,
    outputs: Vec<Output<R, P>>,
}

impl<R, P> Queue<R, P> {
    /// An empty queue.
    pub fn new(id: QueueId, rules: Rules) -> Self {
        Self {
            id,
            rules,
            indexes: BTreeMap::new(),
            readers: BTreeMap::new(),
            waits: VecDeque::new(),
            last_try: None,
            removals: PendingRemovals::default(),
            purges: Vec::new(),
            outputs: Vec::new(),
        }
    }

    pub fn handle_event(&mut self, event: Event, now: Timestamp) {
        match event {
            Event::Added(lookup, entry) => self.add(lookup.0, &entry, now),
            Event::Removed(lookup, entry) => drop(self.remove(lookup.0, &entry)),
            Event::Updated(lookup, entries) => {
                let [before, after] = *entries;
                let hold = self.remove(lookup.0, &before);
                self.add(lookup.0, &after, now);
                let purged = matches!(
                    hold,
                    Some(Hold::Reader { purged: true, .. } | Hold::Aborting { purged: true })
                );
                if purged && after.subqueue == before.subqueue && !self.rules.deleted {
                    self.discard(&after.subqueue, lookup.0, Discard::Purged);
                }
            }
            Event::Released(reader, lookup) => self.handle_release(reader, &[lookup]),
            Event::ReaderClosed(reader, parting) => self.close(reader, parting),
            Event::Configured(rules) => self.configure(rules),
            Event::OutgoingConfigured(_) | Event::Notice(_) | Event::Gone => {}
        }
    }

    /// Discards all that is available. What readers hold is discarded if they give it back.
    pub fn handle_purge(&mut self, subqueue: &Subqueue, ticket: P) {
        let mut count = 0;
        for (lookup, hold) in self.indexes.get(subqueue).map(Index::all).unwrap_or_default() {
            let marked = match hold {
                None | Some(Hold::RetryDelay(_)) => {
                    count += 1;
                    self.discard(subqueue, lookup, Discard::Purged);
                    continue;
                }
                Some(Hold::Reader { reader, mode, .. }) => {
                    Hold::Reader { reader, mode, purged: true }
                }
                Some(Hold::Aborting { .. }) => Hold::Aborting { purged: true },
                Some(Hold::Discarding) => continue,
            };
            self.index(subqueue).set_hold(lookup, Some(marked));
        }
        self.purges.push((ticket, count));
    }

    /// What to do now. Call it after each batch of events, and at `next_deadline`.
    pub fn poll(&mut self, now: Timestamp) -> Vec<Output<R, P>> {
        self.run_timers(now);
        self.apply_retention(now);
        self.serve_waits(now);
        if let Some(messages) = self.removals.next_chunk() {
            self.outputs.push(Output::Propose(Proposal::Discard { queue: self.id, messages }));
        }
        if self.removals.is_idle() {
            self.outputs
                .extend(self.purges.drain(..).map(|(ticket, count)| Output::Purged(ticket, count)));
        }
        // A subqueue exists only while it holds something.
        self.indexes.retain(|name, index| name.is_none() || index.len() > 0);
        std::mem::take(&mut self.outputs)
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        let timers = self.indexes.values().filter_map(Index::next_timer).map(|(at, _)| at);
        let retention = self
            .rules
            .retain_age
            .and_then(|age| Some(self.indexes.get(&None)?.oldest_available()?.0 + age));
        let waits = self.waits.iter().map(Wait::deadline);
        timers.chain(retention).chain(waits).min().filter(|at| *at != Timestamp::NEVER)
    }

    pub fn depth(&self, subqueue: &Subqueue) -> Depth {
        let mut depth = Depth::default();
        if let Some(index) = self.indexes.get(subqueue) {
            (depth.messages, depth.bytes) = (index.len() as u64, index.bytes);
            depth.oldest_arrival = index.oldest_arrival();
        }
        for reader in self.readers.values().filter(|reader| reader.subqueue == *subqueue) {
            depth.readers += 1;
            depth.locked += reader.locks as u64;
        }
        for (name, index) in self.indexes.iter().filter(|_| subqueue.is_none()) {
            let Some(name) = name else { continue };
            let mut info = SubqueueInfo::default();
            (info.name, info.messages, info.bytes) =
                (name.to_string(), index.len() as u64, index.bytes);
            depth.subqueues.push(info);
        }
        depth
    }

    /// The copies of a message, even those that readers hold, and the messages that may be its
    /// reports and acknowledgments.
    pub fn find(&self, id: MessageId) -> Vec<(Subqueue, LookupId)> {
        let indexes = self.indexes.iter();
        indexes
            .flat_map(|(name, index)| {
                let correlated = index.select(Select::Correlation(id.into()));
                let reports = correlated.filter(|(_, slot)| slot.size <= REPORT_BYTES);
                let found = index.with_id(id).chain(reports.map(|(lookup, _)| lookup));
                found.map(|lookup| (name.clone(), LookupId(lookup)))
            })
            .take(FOUND_MESSAGES)
            .collect()
    }

    fn index(&mut self, subqueue: &Subqueue) -> &mut Index {
        self.indexes.entry(subqueue.clone()).or_default()
    }

    fn add(&mut self, lookup: u64, entry: &Entry, now: Timestamp) {
        let hold = (entry.not_before > now).then_some(Hold::RetryDelay(entry.not_before));
        self.index(&entry.subqueue).insert(lookup, entry, hold);
        if self.rules.deleted {
            self.discard(&entry.subqueue, lookup, Discard::Deleted);
        } else if hold.is_none() {
            self.pull_waiting_cursors(&entry.subqueue, lookup);
        }
    }

    fn remove(&mut self, lookup: u64, entry: &Entry) -> Option<Hold> {
        let hold = self.index(&entry.subqueue).remove(lookup, entry);
        self.end_try(lookup);
        match hold {
            Some(Hold::Reader { reader, .. }) => self.count_unlock(reader),
            Some(Hold::Discarding) => self.removals.done(lookup),
            _ => {}
        }
        hold
    }

    fn discard(&mut self, subqueue: &Subqueue, lookup: u64, why: Discard) {
        let size = self.index(subqueue).set_hold(lookup, Some(Hold::Discarding));
        self.removals.add(lookup, size, why);
    }

    fn configure(&mut self, rules: Rules) {
        let newly_deleted = rules.deleted && !self.rules.deleted;
        self.rules = rules;
        if !newly_deleted {
            return;
        }
        self.readers.clear();
        self.outputs
            .extend(self.waits.drain(..).map(|wait| Output::Read(wait.ticket, Err(deleted()))));
        for subqueue in self.indexes.keys().cloned().collect::<Vec<_>>() {
            for (lookup, hold) in self.index(&subqueue).all() {
                if hold != Some(Hold::Discarding) {
                    self.discard(&subqueue, lookup, Discard::Deleted);
                }
            }
        }
    }

    fn run_timers(&mut self, now: Timestamp) {
        while let Some((subqueue, lookup)) = self.indexes.iter().find_map(|(name, index)| {
            index
                .next_timer()
                .filter(|(at, _)| *at <= now)
                .map(|(_, lookup)| (name.clone(), lookup))
        }) {
            if self.index(&subqueue).has_expired(lookup, now) {
                self.discard(&subqueue, lookup, Discard::Expired);
            } else {
                self.index(&subqueue).set_hold(lookup, None);
                self.pull_waiting_cursors(&subqueue, lookup);
            }
        }
    }

    fn apply_retention(&mut self, now: Timestamp) {
        let Rules { retain_age, retain_size, .. } = self.rules;
        if retain_age.is_none() && retain_size.is_none() {
            return;
        }
        while let Some((arrived_at, lookup)) = self.index(&None).oldest_available() {
            let too_old = arrived_at.deadline(retain_age) <= now;
            let too_much =
                retain_size.is_some_and(|size| self.index(&None).retained_bytes() > size);
            if !too_old && !too_much {
                break;
            }
            self.discard(&None, lookup, Discard::Retention);
        }
    }
}
