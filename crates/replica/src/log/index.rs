//! What is in memory of the log: where each entry is, and the latest entries themselves.

use std::{collections::VecDeque, fs::File, io, os::unix::fs::FileExt, sync::Arc};

use crate::{
    engine::{Ballot, Entry, Vote},
    lineage::{Lineage, Point},
    record::{HEADER_BYTES, Header},
    roster::Place,
};

/// Entries are read back at once, to be sent and applied.
const CACHED_BYTES: u64 = 8 << 20;
/// What a cached entry takes beyond its payload.
const ENTRY_BYTES: u64 = 256;

/// A file, and the offset of a record in it.
pub(super) type Spot = (Arc<File>, u64);

struct Slot {
    header: Header,
    /// The size of all the entries up to this one, counted from some earlier point.
    total: u64,
    /// Their lineage, from the same point.
    lineage: Lineage,
    /// Absent until it has been written.
    spot: Option<Spot>,
}

#[derive(Default)]
pub(crate) struct Index {
    pub(crate) purged: Option<Place>,
    pub(crate) ballot: Option<Ballot>,
    /// The index after the last entry that is synced.
    pub(crate) synced_end: u64,
    slots: VecDeque<Slot>,
    /// Those of the last slots, including all that are not yet written.
    cached: VecDeque<Entry>,
}

pub(super) enum Located {
    Cached(Entry),
    Stored(Header, Spot),
}

impl Located {
    pub(super) fn is_cached(&self) -> bool {
        matches!(self, Self::Cached(_))
    }

    pub(super) fn read(self) -> io::Result<Entry> {
        let (header, (file, offset)) = match self {
            Self::Cached(entry) => return Ok(entry),
            Self::Stored(header, spot) => (header, spot),
        };
        let mut payload = vec![0; header.length as usize];
        file.read_exact_at(&mut payload, offset + HEADER_BYTES as u64)?;
        header.verify(&payload)?;
        header.entry(payload.into())
    }
}

impl Index {
    pub(crate) fn last(&self) -> Option<Place> {
        self.slots.back().map(|slot| slot.header.place).or(self.purged)
    }

    /// The index after the last entry.
    pub(crate) fn end(&self) -> u64 {
        self.last().map_or(0, |last| last.index + 1)
    }

    /// The size of the entries from `start`, before `end`.
    pub(crate) fn bytes_between(&self, start: u64, end: u64) -> u64 {
        let (start, end) = (self.slot_of(start), self.slot_of(end));
        if start >= end {
            return 0;
        }
        self.slots[end - 1].total - self.slots[start].total + self.slots[start].header.bytes()
    }

    /// The earliest index from which the rest of the log has no more than this size.
    pub(crate) fn start_within(&self, bytes: u64) -> u64 {
        let total = self.slots.back().map_or(0, |last| last.total);
        let excess = |slot: &Slot| total - slot.total + slot.header.bytes() > bytes;
        let first = self.slots.get(self.slots.partition_point(excess));
        first.map_or(self.end(), |slot| slot.header.place.index)
    }

    /// The lineage at a place, if the log has both that and the store's last entry.
    pub(crate) fn lineage_at(&self, place: Place, applied: Point) -> Option<Lineage> {
        let own = self.point_at(place.index, applied)?;
        (own.place == place).then_some(own.lineage)
    }

    /// Whether these points of a leader's log differ from this one where the engine cannot mend it:
    /// in what the store has applied, or in what the engine would take for the same entries.
    pub(crate) fn contradicts(&self, applied: Point, leader: Ballot, points: &[Point]) -> bool {
        // A deposed leader may have entries that were overruled. The engine refuses it.
        let is_current = self.ballot.is_none_or(|own| Vote::from(leader) >= Vote::from(own));
        let differs = |theirs: &Point| {
            self.point_at(theirs.place.index, applied).is_some_and(|own| {
                own != *theirs
                    && (own.place == theirs.place || own.place.index <= applied.place.index)
            })
        };
        is_current && points.iter().any(differs)
    }

    fn point_at(&self, index: u64, applied: Point) -> Option<Point> {
        let asked = self.relative_point(index)?;
        let known = self.relative_point(applied.place.index)?;
        let lineage = applied.lineage + asked.lineage - known.lineage;
        (known.place == applied.place).then_some(Point { lineage, ..asked })
    }

    /// Its lineage is counted as those of the slots are.
    fn relative_point(&self, index: u64) -> Option<Point> {
        if let Some(place) = self.purged.filter(|purged| purged.index == index) {
            let before = self.slots.front().map(|first| first.lineage - first.header.lineage());
            return Some(Point { place, lineage: before.unwrap_or_default() });
        }
        let slot = self.slots.get(self.slot_of(index))?;
        let place = slot.header.place;
        (place.index == index).then_some(Point { place, lineage: slot.lineage })
    }

    /// The entries from `start` on, up to a size but at least one. It may block.
    pub(crate) fn read(&self, start: u64, most_bytes: u64) -> io::Result<Vec<Entry>> {
        self.locate(start, u64::MAX, most_bytes).into_iter().map(Located::read).collect()
    }

    /// Frees the memory of entries that nobody is expected to read again.
    pub(crate) fn uncache_before(&mut self, index: u64) {
        let end = index.min(self.synced_end);
        while self.cached.pop_front_if(|entry| entry.log_id.index < end).is_some() {}
    }

    /// Give either the entry or its spot.
    pub(super) fn push(&mut self, header: Header, entry: Option<Entry>, spot: Option<Spot>) {
        let total = self.slots.back().map_or(0, |last| last.total) + header.bytes();
        let earlier = self.slots.back().map(|last| last.lineage).unwrap_or_default();
        self.slots.push_back(Slot { header, total, lineage: earlier + header.lineage(), spot });
        self.cached.extend(entry);
    }

    /// Notes where an entry has been written, unless it was purged meanwhile.
    pub(super) fn written(&mut self, place: Place, spot: Spot) {
        let slot = self.slot_of(place.index);
        if let Some(slot) = self.slots.get_mut(slot).filter(|slot| slot.header.place == place) {
            slot.spot = Some(spot);
        }
    }

    pub(super) fn synced(&mut self, end: u64) {
        self.synced_end = end;
        let by_count = self.end().saturating_sub(CACHED_BYTES / ENTRY_BYTES);
        self.uncache_before(self.start_within(CACHED_BYTES).max(by_count));
    }

    pub(super) fn locate(&self, start: u64, end: u64, most_bytes: u64) -> Vec<Located> {
        let (first_cached, mut bytes) = (self.slots.len() - self.cached.len(), 0);
        let fits = |number: &usize| {
            let fits = bytes < most_bytes;
            bytes += self.slots[*number].header.bytes();
            fits
        };
        let locate = |number: usize| match (number.checked_sub(first_cached), &self.slots[number]) {
            (Some(cached), _) => Located::Cached(self.cached[cached].clone()),
            (None, Slot { header, spot, .. }) => {
                Located::Stored(*header, spot.clone().expect("it is cached until it is written"))
            }
        };
        (self.slot_of(start)..self.slot_of(end)).take_while(fits).map(locate).collect()
    }

    /// Drops the entries from `end` on, and returns the spot of the first of them.
    pub(super) fn truncate(&mut self, end: u64) -> Option<Spot> {
        while self.cached.pop_back_if(|entry| entry.log_id.index >= end).is_some() {}
        self.synced_end = self.synced_end.min(end);
        self.slots.drain(self.slot_of(end)..).next()?.spot
    }

    pub(super) fn purge(&mut self, last: Place) {
        while self.cached.pop_front_if(|entry| entry.log_id.index <= last.index).is_some() {}
        self.slots.drain(..self.slot_of(last.index + 1));
        self.purged = Some(last);
    }

    /// The first slot with this index or a later one.
    fn slot_of(&self, index: u64) -> usize {
        self.slots.partition_point(|slot| slot.header.place.index < index)
    }
}
