//! The index of a queue or an outgoing queue: the messages that its machine does not have in hand.
//!
//! Only a *window* at the front of each band is in memory. The rest is counted, and read from the
//! store in pages. A machine *takes* a message out of the index to hold it, and may add it again.
//!
//! The store may be ahead of the machine's events, in three ways that are all harmless:
//!
//! - A new message has a higher lookup id than its band has seen, and is passed over.
//! - A removed message is missing from a page, and stays counted until its event comes.
//! - Only a held message is ever changed, and a page passes over what is held.

mod band;
mod deadlines;
mod demand;
mod expiry;
mod pages;
mod progress;
mod reading;
mod sweeping;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use postroad_model::{CorrelationId, Timestamp};

pub use self::pages::{Filter, Pages, Scan, Sizes, Visit};
use self::{
    band::{Band, BandKey},
    deadlines::Expiries,
    demand::Demand,
    progress::Sweeping,
};
use crate::{
    Entry, Group, QueueId, Section, Summary,
    state::commit::{BANDS, band_of},
};

/// An outgoing queue gives a message this long for one attempt, even if it came with no time left.
/// Only the window knows of that extra time, so a message that expires this soon stays in it.
pub(crate) const FIRST_ATTEMPT: Duration = Duration::from_millis(250);

/// What an index needs from outside to read.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) pages: &'a dyn Pages,
    /// Whether the machine has taken this message.
    pub(crate) is_held: &'a dyn Fn(u64) -> bool,
    pub(crate) now: Timestamp,
}

#[derive(Debug)]
pub(crate) struct Index {
    queue: QueueId,
    /// An empty band is dropped at the next `trim`, except in the main section.
    bands: BTreeMap<BandKey, Band>,
    /// The bands that may be empty, or have a window above the least size.
    untrimmed: BTreeSet<BandKey>,
    demand: Demand,
    expiries: Expiries,
    sweeping: Option<Sweeping>,
    /// For correlation ids that were searched for, the lookup id before which the store has no
    /// match. It spares a reader of many such messages from stepping over all that it has removed.
    first_matches: BTreeMap<(CorrelationId, BandKey), u64>,
}

impl Index {
    pub(crate) fn new(queue: QueueId) -> Self {
        Self {
            queue,
            bands: BTreeMap::new(),
            untrimmed: BTreeSet::new(),
            demand: Demand::default(),
            expiries: Expiries::default(),
            sweeping: None,
            first_matches: BTreeMap::new(),
        }
    }

    pub(crate) fn recover(&mut self, group: &Group, summary: &Summary) {
        self.bands.insert((group.section.clone(), group.band), Band::recover(summary));
        self.expiries.note_stored(summary.earliest_expiry);
    }

    pub(crate) fn len(&self, section: &Section) -> u64 {
        self.bands_of(section).map(|(_, band)| band.len()).sum()
    }

    #[cfg(test)]
    pub(crate) fn in_memory(&self) -> usize {
        self.bands.values().map(|band| band.window.len()).sum()
    }

    /// For a new message, or one that was taken.
    pub(crate) fn add(&mut self, lookup: u64, entry: Entry) {
        self.add_lasting_until(lookup, entry, Timestamp::default());
    }

    /// The message does not expire before `time`, which is at most [`FIRST_ATTEMPT`] from now.
    pub(crate) fn add_lasting_until(&mut self, lookup: u64, mut entry: Entry, time: Timestamp) {
        let key = (Section::of(&entry), band_of(lookup));
        let band = self.bands.entry(key.clone()).or_default();
        if band.rest().is_some_and(|rest| lookup >= *rest.start()) && entry.expires_at >= time {
            self.leave_in_store(&key, lookup, &entry);
        } else {
            entry.expires_at = entry.expires_at.max(time);
            self.expiries.insert(lookup, &entry);
            band.window.insert(lookup, entry);
            self.untrimmed.insert(key);
        }
    }

    /// Removes a message that is in the index, and returns its entry if that was in memory.
    pub(crate) fn remove(&mut self, section: &Section, lookup: u64) -> Option<Entry> {
        let key = (section.clone(), band_of(lookup));
        let band = self.bands.get_mut(&key).expect("only what was added is removed");
        let entry = band.window.remove(&lookup);
        match &entry {
            Some(entry) => self.expiries.remove(lookup, entry),
            None => band.stored = band.stored.checked_sub(1).expect("it was counted"),
        }
        if band.len() == 0 && *section != Section::Main {
            self.untrimmed.insert(key);
        }
        entry
    }

    /// Like `remove`, for a message that is wanted: the windows grow with these.
    pub(crate) fn take(&mut self, section: &Section, lookup: u64) -> Option<Entry> {
        self.demand.count();
        self.remove(section, lookup)
    }

    /// Cuts the windows back to what is in demand. Call it at the end of each poll.
    pub(crate) fn trim(&mut self, sizes: Sizes, now: Timestamp) {
        self.demand.advance(now);
        let size = self.demand.window(sizes);
        for key in std::mem::take(&mut self.untrimmed) {
            let Some(band) = self.bands.get(&key) else { continue };
            let stays = |entry: &Entry| entry.expires_at <= now + FIRST_ATTEMPT;
            let surplus = band.window.iter().rev().take(band.window.len().saturating_sub(size));
            let surplus = Vec::from_iter(surplus.filter(|(_, it)| !stays(it)).map(|(n, _)| *n));
            surplus.into_iter().for_each(|lookup| self.evict(&key, lookup));
            let band = &self.bands[&key];
            if band.window.len() > sizes.least {
                self.untrimmed.insert(key);
            } else if band.len() == 0 && key.0 != Section::Main {
                self.bands.remove(&key);
            }
        }
    }

    /// When to call `trim` again, if nothing else happens.
    pub(crate) fn next_trim(&self) -> Option<Timestamp> {
        (!self.untrimmed.is_empty()).then(|| self.demand.period_ends())
    }

    fn bands_of(&self, section: &Section) -> impl DoubleEndedIterator<Item = (&BandKey, &Band)> {
        self.bands.range((section.clone(), 0)..(section.clone(), BANDS))
    }

    fn evict(&mut self, key: &BandKey, lookup: u64) {
        if let Some(entry) = self.bands.get_mut(key).and_then(|band| band.window.remove(&lookup)) {
            self.expiries.remove(lookup, &entry);
            self.leave_in_store(key, lookup, &entry);
        }
    }

    fn leave_in_store(&mut self, key: &BandKey, lookup: u64, entry: &Entry) {
        self.bands.get_mut(key).expect("the band was just used").leave_in_store(lookup);
        self.expiries.note_stored(entry.expires_at);
        let search = entry.correlation_id.map(|id| (id, key.clone()));
        if let Some(first) = search.and_then(|search| self.first_matches.get_mut(&search)) {
            *first = lookup.min(*first);
        }
        if let Some(sweeping) = self.sweeping.as_mut().filter(|it| it.sweep.covers(lookup, entry)) {
            // A hidden copy that was made since the sweep began.
            sweeping.leave(key, lookup);
        }
    }

    /// Whether an entry that a scan has found is in the index, and in no window.
    fn is_stored(&self, lookup: u64, entry: &Entry, context: Context<'_>) -> bool {
        let band = self.bands.get(&(Section::of(entry), band_of(lookup)));
        band.is_some_and(|band| band.counts_as_stored(lookup)) && !(context.is_held)(lookup)
    }

    /// The same, unless a sweep is about to take it.
    fn is_readable(&self, lookup: u64, entry: &Entry, context: Context<'_>) -> bool {
        self.is_stored(lookup, entry, context)
            && self.sweeping.as_ref().is_none_or(|it| !it.sweep.covers(lookup, entry))
    }
}
