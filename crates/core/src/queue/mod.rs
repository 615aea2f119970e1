//! The state machine of a queue, a journal or a dead-letter queue.
//!
//! It indexes what the ledger has committed, lends messages to readers and notices when some must
//! go. It changes nothing on disk itself: it proposes, and learns the outcome as events.

mod discarding;
mod groups;
mod holds;
mod reader;
mod reading;
mod retries;
mod schedule;
mod tally;
mod waits;
mod whole;

use std::{collections::BTreeMap, ops::ControlFlow};

use postroad_model::{LookupId, MessageId, Result, SubqueueInfo, Timestamp, internal::SCHEDULED};

use self::{
    groups::Groups,
    holds::{Hold, Holds},
    reader::{LastTry, Reader},
    schedule::Schedule,
    tally::Tallies,
    waits::Waits,
};
pub use self::{
    reader::{Opening, Subqueue},
    reading::ReadRequest,
};
pub use crate::state::catalog::deleted;
use crate::{
    Entry, Event, Group, QueueId, ReaderId, Rules, Section, Summary,
    index::{Context, Filter, Index, Pages},
    ledger::{Discard, Proposal},
    pending_removals::PendingRemovals,
    state::commit::{BANDS, band_range},
    sweeps::Sweeps,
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
    pub scheduled: u64,
    pub oldest_arrival: Option<Timestamp>,
    pub readers: u64,
    pub subqueues: Vec<SubqueueInfo>,
}

/// Each message is either in `index` or in `holds`.
#[derive(Debug)]
pub struct Queue<R, P> {
    id: QueueId,
    rules: Rules,
    index: Index,
    holds: Holds,
    /// Only for an ordered queue.
    groups: Option<Groups>,
    schedule: Schedule,
    tallies: Tallies,
    readers: BTreeMap<ReaderId, Reader>,
    waits: Waits<R>,
    last_try: Option<LastTry>,
    removals: PendingRemovals<Discard>,
    /// Whether more may be due to go than `removals` has room for.
    is_behind: bool,
    /// When the oldest message of a journal passes its retention.
    retained_until: Option<Timestamp>,
    sweeps: Sweeps<P>,
    outputs: Vec<Output<R, P>>,
}

impl<R, P> Queue<R, P> {
    /// An empty queue.
    pub fn new(id: QueueId, rules: Rules) -> Self {
        Self {
            id,
            rules,
            index: Index::new(id),
            holds: Holds::default(),
            groups: rules.ordered_by.map(|by| Groups::new(by, std::iter::empty())),
            schedule: Schedule::default(),
            tallies: Tallies::default(),
            readers: BTreeMap::new(),
            waits: Waits::default(),
            last_try: None,
            removals: PendingRemovals::default(),
            is_behind: false,
            retained_until: None,
            sweeps: Sweeps::default(),
            outputs: Vec::new(),
        }
    }

    pub(crate) fn recover(&mut self, group: &Group, summary: &Summary) {
        self.index.recover(group, summary);
        let subqueue = match &group.section {
            Section::Subqueue(name) => Some(name.clone()),
            _ => None,
        };
        if subqueue.as_deref() == Some(SCHEDULED) {
            self.schedule.recover();
        }
        self.tallies.change(&subqueue, |tally| {
            tally.messages += summary.messages;
            tally.bytes += summary.bytes;
        });
    }

    pub fn handle_event(&mut self, event: Event, now: Timestamp) {
        match event {
            Event::Added(LookupId(lookup), entry) => {
                self.count(&entry);
                self.make_available(lookup, entry, now);
            }
            Event::Removed(LookupId(lookup), entry) => drop(self.remove(lookup, &entry)),
            Event::Updated(LookupId(lookup), entries) => {
                let [before, after] = *entries;
                let purged = matches!(
                    self.remove(lookup, &before),
                    Some(Hold::Reader { purged: true, .. } | Hold::Aborting { purged: true })
                );
                #[cfg(test)]
                if crate::planted::is(crate::planted::Bug::PoisonHoldsGroup)
                    && after.subqueue.as_deref() == Some("poison")
                {
                    self.groups.iter_mut().for_each(|it| it.handle_held(lookup, &before));
                }
                self.count(&after);
                match purged && after.subqueue == before.subqueue {
                    true => self.discard(lookup, after, Discard::Purged),
                    false => self.make_available(lookup, after, now),
                }
            }
            Event::Released(reader, lookup) => self.handle_release(reader, &[lookup]),
            Event::ReaderClosed(reader, parting) => self.close(reader, parting),
            Event::Configured(rules) => self.configure(rules),
            Event::SweepBegun(sweep) => self.begin_purge(*sweep, false),
            Event::Gone => {
                self.outputs.extend(self.sweeps.end_proposal(self.id).map(Output::Propose));
                let ended = self.sweeps.end_all().into_iter();
                self.outputs
                    .extend(ended.map(|(ticket, it)| Output::Purged(ticket, it.redirected)));
            }
            Event::OutgoingConfigured(_) | Event::Notice(_) => {}
        }
    }

    /// What to do now. Call it after each batch of events, and at `next_deadline`. `wall` is `now`
    /// by the wall clock.
    pub fn poll(
        &mut self,
        pages: &dyn Pages,
        now: Timestamp,
        wall: Timestamp,
    ) -> Vec<Output<R, P>> {
        while let Some((_, lookup)) = self.holds.next_delay().filter(|(at, _)| *at <= now) {
            let entry = self.take_held(lookup);
            self.put_back(lookup, entry);
        }
        self.discard_more(pages, now);
        self.activate_due(pages, now, wall);
        let Self { index, holds, groups, .. } = self;
        if let Some(groups) = groups {
            groups.look_ahead(index, Context { pages, is_held: &|it| holds.contains(it), now });
        }
        self.serve_waits(pages, now);
        self.propose_discards();
        self.index.trim(pages.sizes(), now);
        std::mem::take(&mut self.outputs)
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        // While it is behind, the ledger's answer to the last piece brings the next poll.
        let discards = [self.index.next_expiry(), self.retained_until];
        let others = [
            self.holds.next_delay().map(|(at, _)| at),
            self.waits.next_deadline(),
            self.index.next_trim(),
            Some(self.schedule.look_at).filter(|_| self.may_activate()),
            self.groups.as_ref().and_then(Groups::next_look),
        ];
        let all = discards.into_iter().filter(|_| !self.is_behind).chain(others);
        all.flatten().min().filter(|at| *at != Timestamp::NEVER)
    }

    pub fn depth(&mut self, subqueue: &Subqueue, pages: &dyn Pages, now: Timestamp) -> Depth {
        let tally = self.tallies.of(subqueue);
        let section = Section::from(subqueue);
        let available = self.with_index(pages, now, |index, it| index.oldest(&section, it));
        let held = (0..BANDS).filter_map(|band| {
            let held = self.holds.all().range(band_range(band)).map(|(_, (entry, _))| entry);
            held.filter(|entry| entry.subqueue == *subqueue).map(|entry| entry.arrived_at).next()
        });
        let mut depth = Depth {
            messages: tally.messages,
            bytes: tally.bytes,
            locked: tally.locked,
            scheduled: 0,
            oldest_arrival: held.chain(available.map(|(at, _)| at)).min(),
            readers: tally.readers,
            subqueues: Vec::new(),
        };
        // A subqueue exists only while it holds something.
        for (name, tally) in self.tallies.iter().take_while(|_| subqueue.is_none()) {
            let Some(name) = name.as_ref().filter(|_| tally.messages > 0) else { continue };
            if **name == *SCHEDULED {
                depth.scheduled = tally.messages;
                continue;
            }
            let mut info = SubqueueInfo::default();
            (info.name, info.messages, info.bytes) =
                (name.to_string(), tally.messages, tally.bytes);
            depth.subqueues.push(info);
        }
        depth
    }

    /// The copies of a message, even those that readers hold, and the messages that may be its
    /// reports and acknowledgments.
    pub fn find(
        &mut self,
        id: MessageId,
        pages: &dyn Pages,
        now: Timestamp,
    ) -> Vec<(Subqueue, LookupId)> {
        let held = self.holds.all().iter().filter(|(_, (entry, _))| entry.id == id);
        let mut found =
            Vec::from_iter(held.map(|(n, (entry, _))| (entry.subqueue.clone(), LookupId(*n))));
        for (filter, most) in
            [(Filter::Id(id), u32::MAX), (Filter::Correlation(id.into()), REPORT_BYTES)]
        {
            let mut visit = |lookup, entry: &Entry| {
                if found.len() >= FOUND_MESSAGES {
                    return ControlFlow::Break(());
                }
                found.extend(
                    (entry.size <= most).then(|| (entry.subqueue.clone(), LookupId(lookup))),
                );
                ControlFlow::Continue(())
            };
            self.with_index(pages, now, |index, context| index.find(&filter, context, &mut visit));
        }
        found.sort();
        found
    }

    /// How many entries it has in memory.
    #[cfg(test)]
    pub(crate) fn in_memory(&self) -> usize {
        self.index.in_memory()
            + self.holds.all().len()
            + self.groups.as_ref().map_or(0, |it| it.entries)
    }

    fn with_index<T>(
        &mut self,
        pages: &dyn Pages,
        now: Timestamp,
        read: impl FnOnce(&mut Index, Context<'_>) -> T,
    ) -> T {
        let holds = &self.holds;
        read(&mut self.index, Context { pages, is_held: &|lookup| holds.contains(lookup), now })
    }

    fn count(&mut self, entry: &Entry) {
        self.tallies.change(&entry.subqueue, |tally| {
            tally.messages += 1;
            tally.bytes += u64::from(entry.size);
        });
    }

    fn make_available(&mut self, lookup: u64, entry: Entry, now: Timestamp) {
        if entry.not_before > now && !self.rules.deleted {
            return self.hold(lookup, entry, Hold::RetryDelay);
        }
        self.put_back(lookup, entry);
    }

    /// Puts a message within readers' reach.
    fn put_back(&mut self, lookup: u64, entry: Entry) {
        self.pull_waiting_cursors(&entry.subqueue, lookup);
        self.waits.notify(&entry);
        self.schedule.note(lookup, &entry);
        self.groups.iter_mut().for_each(|groups| groups.handle_available(lookup, &entry));
        self.index.add(lookup, entry);
    }

    /// For a message that is neither in the index nor held.
    fn hold(&mut self, lookup: u64, entry: Entry, hold: Hold) {
        self.groups.iter_mut().for_each(|groups| groups.handle_held(lookup, &entry));
        self.holds.insert(lookup, entry, hold);
    }

    fn unhold(&mut self, lookup: u64) -> Option<(Entry, Hold)> {
        let (entry, hold) = self.holds.remove(lookup)?;
        if let Some(groups) = &mut self.groups {
            groups.handle_unheld(lookup, &entry);
            self.waits.notify_next();
        }
        Some((entry, hold))
    }

    /// For a message that is held.
    fn take_held(&mut self, lookup: u64) -> Entry {
        self.unhold(lookup).expect("the message is held").0
    }

    /// Begins the order of the groups anew.
    fn regroup(&mut self) {
        let held = self.holds.all().iter().map(|(lookup, (entry, _))| (*lookup, entry));
        self.groups = self.rules.ordered_by.map(|by| Groups::new(by, held));
        self.waits.notify_next();
    }

    /// One piece at a time, so that the pieces keep their order.
    fn may_activate(&self) -> bool {
        !self.holds.is_activating() && !self.rules.deleted
    }

    fn activate_due(&mut self, pages: &dyn Pages, now: Timestamp, wall: Timestamp) {
        if !self.may_activate() {
            return;
        }
        let context = Context { pages, is_held: &|lookup| self.holds.contains(lookup), now };
        let due = self.schedule.next_piece(&self.index, context, wall);
        let messages = Vec::from_iter(due.iter().map(|(lookup, _)| LookupId(*lookup)));
        for (lookup, entry) in due {
            self.index.remove(&Section::of(&entry), lookup);
            self.hold(lookup, entry, Hold::Activating);
        }
        if !messages.is_empty() {
            self.outputs.push(Output::Propose(Proposal::Activate { queue: self.id, messages }));
        }
    }

    /// Tells how the message was held.
    fn remove(&mut self, lookup: u64, entry: &Entry) -> Option<Hold> {
        let hold = self.unhold(lookup).map(|(_, hold)| hold);
        self.end_try(lookup);
        match hold {
            None => {
                self.index.remove(&Section::of(entry), lookup);
                if let Some(groups) = &mut self.groups {
                    groups.handle_held(lookup, entry);
                    groups.handle_unheld(lookup, entry);
                }
            }
            Some(Hold::Reader { reader, .. }) => self.unlock(reader, lookup),
            Some(Hold::Discarding) => self.removals.done(lookup),
            Some(_) => {}
        }
        self.tallies.change(&entry.subqueue, |tally| {
            tally.messages -= 1;
            tally.bytes -= u64::from(entry.size);
        });
        hold
    }

    fn configure(&mut self, rules: Rules) {
        let newly_deleted = rules.deleted && !self.rules.deleted;
        if std::mem::replace(&mut self.rules, rules).ordered_by != rules.ordered_by {
            self.regroup();
        }
        if newly_deleted {
            self.readers.clear();
            let waits = self.waits.remove_all();
            self.outputs.extend(waits.map(|ticket| Output::Read(ticket, Err(deleted()))));
            self.discard_held();
        }
    }
}
