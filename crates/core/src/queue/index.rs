//! The index of one queue or subqueue.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound::{Excluded, Unbounded},
};

use postroad_model::{ComputerId, CorrelationId, MessageId, Select, Timestamp};
use postroad_protocol::ReadMode;

use crate::{
    Entry, ReaderId,
    state::commit::{BANDS, band_range},
};

/// Past this many sources, one is forgotten with its last message. Producers choose their own ids.
const KEPT_SOURCES: usize = 1024;

/// Kept small, as there is one for every message. Bodies stay on disk.
#[derive(Debug)]
pub(super) struct Slot {
    pub(super) size: u32,
    pub(super) abort_count: u32,
    pub(super) arrived_at: Timestamp,
    pub(super) expires_at: Timestamp,
}

/// Why a message is out of readers' reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Hold {
    Reader {
        reader: ReaderId,
        mode: ReadMode,
        /// Whether it is to be discarded if it comes back.
        purged: bool,
    },
    RetryDelay(Timestamp),
    /// The ledger is recording a failed attempt.
    Aborting {
        purged: bool,
    },
    Discarding,
}

#[derive(Debug, Default)]
pub(super) struct Index {
    pub(super) bytes: u64,
    available: BTreeMap<u64, Slot>,
    held: BTreeMap<u64, (Slot, Hold)>,
    /// The bytes of the held messages that are being discarded.
    discarding_bytes: u64,
    /// When an available or delayed message next needs attention.
    timers: BTreeSet<(Timestamp, u64)>,
    /// Sources are few, so the index of ids holds a short number for each.
    sources: BTreeMap<ComputerId, u32>,
    /// The numbers of forgotten sources, to be used again.
    spare_numbers: Vec<u32>,
    by_id: BTreeSet<(u32, u32, u64)>,
    by_correlation: BTreeSet<(CorrelationId, u64)>,
}

impl Index {
    pub(super) fn len(&self) -> usize {
        self.available.len() + self.held.len()
    }

    pub(super) fn retained_bytes(&self) -> u64 {
        self.bytes - self.discarding_bytes
    }

    pub(super) fn insert(&mut self, lookup: u64, entry: &Entry, hold: Option<Hold>) {
        let next_source = self.sources.len() as u32;
        let source = *self
            .sources
            .entry(entry.id.computer)
            .or_insert_with(|| self.spare_numbers.pop().unwrap_or(next_source));
        self.by_id.insert((source, entry.id.counter, lookup));
        self.by_correlation.extend(entry.correlation_id.map(|id| (id, lookup)));
        self.bytes += u64::from(entry.size);
        let &Entry { size, abort_count, arrived_at, expires_at, .. } = entry;
        self.place(lookup, Slot { size, abort_count, arrived_at, expires_at }, hold);
    }

    /// Removes a message, and tells how it was held.
    pub(super) fn remove(&mut self, lookup: u64, entry: &Entry) -> Option<Hold> {
        let (_, hold) = self.take(lookup)?;
        let source = self.sources[&entry.id.computer];
        self.by_id.remove(&(source, entry.id.counter, lookup));
        let of_source = (source, 0, 0)..=(source, u32::MAX, u64::MAX);
        if self.sources.len() > KEPT_SOURCES && self.by_id.range(of_source).next().is_none() {
            self.sources.remove(&entry.id.computer);
            self.spare_numbers.push(source);
        }
        if let Some(id) = entry.correlation_id {
            self.by_correlation.remove(&(id, lookup));
        }
        self.bytes -= u64::from(entry.size);
        hold
    }

    /// Changes how a message is held, and tells its size.
    pub(super) fn set_hold(&mut self, lookup: u64, hold: Option<Hold>) -> u32 {
        let (slot, _) = self.take(lookup).expect("only messages in the index are held");
        let size = slot.size;
        self.place(lookup, slot, hold);
        size
    }

    pub(super) fn hold(&self, lookup: u64) -> Option<Hold> {
        self.held.get(&lookup).map(|(_, hold)| *hold)
    }

    pub(super) fn holds(&self) -> impl Iterator<Item = (u64, Hold)> {
        self.held.iter().map(|(lookup, (_, hold))| (*lookup, *hold))
    }

    /// Every message, with how it is held.
    pub(super) fn all(&self) -> Vec<(u64, Option<Hold>)> {
        let held = self.holds().map(|(lookup, hold)| (lookup, Some(hold)));
        self.available.keys().map(|lookup| (*lookup, None)).chain(held).collect()
    }

    /// The available messages that a selection gives, nearest first.
    pub(super) fn select(&self, select: Select) -> Box<dyn Iterator<Item = (u64, &Slot)> + '_> {
        let found = |(lookup, slot): (&u64, _)| (*lookup, slot);
        let if_available = move |lookup: u64| self.available.get_key_value(&lookup).map(found);
        match select {
            Select::Last => Box::new(self.available.iter().rev().map(found)),
            Select::Lookup(id) => Box::new(if_available(id.0).into_iter()),
            Select::After(id) => {
                Box::new(self.available.range((Excluded(id.0), Unbounded)).map(found))
            }
            Select::Before(id) => Box::new(self.available.range(..id.0).rev().map(found)),
            Select::Id(id) => Box::new(self.with_id(id).filter_map(if_available)),
            Select::Correlation(id) => {
                let matches = self.by_correlation.range((id, 0)..=(id, u64::MAX));
                Box::new(matches.filter_map(move |(_, lookup)| if_available(*lookup)))
            }
            _ => Box::new(self.available.iter().map(found)),
        }
    }

    /// The messages after a lookup id that are not being discarded, with their sizes: two lists,
    /// each in order.
    pub(super) fn kept_after(&self, lookup: u64) -> [Box<dyn Iterator<Item = (u64, u32)> + '_>; 2] {
        let after = (Excluded(lookup), Unbounded);
        let held = self.held.range(after).filter(|(_, (_, hold))| *hold != Hold::Discarding);
        [
            Box::new(self.available.range(after).map(|(lookup, slot)| (*lookup, slot.size))),
            Box::new(held.map(|(lookup, (slot, _))| (*lookup, slot.size))),
        ]
    }

    /// The last message that is not being discarded, with its size.
    pub(super) fn last_kept(&self) -> Option<(u64, u32)> {
        let held = self.held.iter().rfind(|(_, (_, hold))| *hold != Hold::Discarding);
        let available = self.available.last_key_value().map(|(lookup, slot)| (*lookup, slot.size));
        available.max(held.map(|(lookup, (slot, _))| (*lookup, slot.size)))
    }

    /// Every copy of a message, held or not.
    pub(super) fn with_id(&self, id: MessageId) -> impl Iterator<Item = u64> {
        let source = self.sources.get(&id.computer).into_iter();
        let copies = source
            .flat_map(move |s| self.by_id.range((*s, id.counter, 0)..=(*s, id.counter, u64::MAX)));
        copies.map(|(.., lookup)| *lookup)
    }

    /// The available message that arrived first. Within a band, lookup ids follow arrival.
    pub(super) fn oldest_available(&self) -> Option<(Timestamp, u64)> {
        let fronts = (0..BANDS).filter_map(|band| self.available.range(band_range(band)).next());
        fronts.map(|(lookup, slot)| (slot.arrived_at, *lookup)).min()
    }

    pub(super) fn oldest_arrival(&self) -> Option<Timestamp> {
        let held = (0..BANDS).filter_map(|band| self.held.range(band_range(band)).next());
        held.map(|(_, (slot, _))| slot.arrived_at)
            .chain(self.oldest_available().map(|(at, _)| at))
            .min()
    }

    pub(super) fn next_timer(&self) -> Option<(Timestamp, u64)> {
        self.timers.first().copied()
    }

    pub(super) fn has_expired(&self, lookup: u64, now: Timestamp) -> bool {
        let slot =
            self.available.get(&lookup).or_else(|| self.held.get(&lookup).map(|(slot, _)| slot));
        slot.is_some_and(|slot| slot.expires_at <= now)
    }

    fn place(&mut self, lookup: u64, slot: Slot, hold: Option<Hold>) {
        self.timers.extend(timer(&slot, hold).map(|at| (at, lookup)));
        if hold == Some(Hold::Discarding) {
            self.discarding_bytes += u64::from(slot.size);
        }
        match hold {
            Some(hold) => drop(self.held.insert(lookup, (slot, hold))),
            None => drop(self.available.insert(lookup, slot)),
        }
    }

    fn take(&mut self, lookup: u64) -> Option<(Slot, Option<Hold>)> {
        let (slot, hold) = match self.held.remove(&lookup) {
            Some((slot, hold)) => (slot, Some(hold)),
            None => (self.available.remove(&lookup)?, None),
        };
        if let Some(at) = timer(&slot, hold) {
            self.timers.remove(&(at, lookup));
        }
        if hold == Some(Hold::Discarding) {
            self.discarding_bytes -= u64::from(slot.size);
        }
        Some((slot, hold))
    }
}

/// A message that a reader holds does not expire under it.
fn timer(slot: &Slot, hold: Option<Hold>) -> Option<Timestamp> {
    let at = match hold {
        None => slot.expires_at,
        Some(Hold::RetryDelay(until)) => slot.expires_at.min(until),
        Some(_) => Timestamp::NEVER,
    };
    (at != Timestamp::NEVER).then_some(at)
}

#[cfg(test)]
mod tests {
    use uuid::Uuid;

    use super::*;
    use crate::tests::rules::any_entry;

    #[test]
    fn sources_that_come_and_go_are_not_kept_or_mixed_up() {
        let (mut index, model) = (Index::default(), any_entry());
        let id =
            |source| MessageId { computer: ComputerId(Uuid::from_u64_pair(0, source)), counter: 1 };
        let entry = |source| Entry { id: id(source), ..model.clone() };
        index.insert(0, &entry(0), None);
        for source in 1..5000 {
            index.insert(source, &entry(source), None);
            assert!(index.with_id(id(source - 1)).eq([source - 1]));
            index.remove(source - 1, &entry(source - 1));
        }
        assert!(index.sources.len() + index.spare_numbers.len() <= KEPT_SOURCES + 1);
    }
}
