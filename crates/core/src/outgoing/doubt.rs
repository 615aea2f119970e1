//! Which messages of an outgoing queue may have left, and so are in doubt if it gives up on them.
//!
//! That must be known after a crash, so nothing is transmitted before a stored record, the sent
//! watermark, covers it. While messages leave as fast as they come, the record is written some way
//! ahead, so that they need not wait for it. As soon as any stay behind, it is cut back.

use std::{collections::BTreeMap, ops::RangeInclusive};

use crate::{
    records::SentWatermark,
    state::{
        commit::{BANDS, band_of},
        ranges::Ranges,
    },
};

/// How many numbers of each priority the record covers ahead of time.
const AHEAD: u64 = 1024;
/// Past this many, the nearest ranges are stored as one, which errs toward doubt.
const STORED_RANGES: usize = 64;

#[derive(Debug)]
pub(super) struct Doubt {
    left: Ranges,
    /// The watermark as stored, and as proposed but not yet stored.
    recorded: Ranges,
    proposed: Option<Ranges>,
    /// Whether the latest record reaches ahead of what has left.
    is_ahead: bool,
    /// Whether it covers messages that turned out to have stayed.
    is_stale: bool,
    /// For each band, the highest number transmitted since the start.
    highest: [Option<u64>; BANDS],
    /// The flights that wait for the record, with their sizes, and the sum of those.
    withheld: BTreeMap<u64, u32>,
    withheld_bytes: u64,
    /// One bit for each urgency, and so each stream of the link, used since the start.
    urgencies: u8,
    /// What the next hop has deferred, and so does not have.
    deferred: Ranges,
}

impl Doubt {
    pub(super) fn new(stored: &SentWatermark) -> Self {
        let is_open = *stored == SentWatermark::Open;
        Self {
            left: if is_open { Ranges::default() } else { stored.ranges() },
            recorded: stored.ranges(),
            proposed: None,
            is_ahead: false,
            is_stale: is_open,
            highest: [None; BANDS],
            withheld: BTreeMap::new(),
            withheld_bytes: 0,
            urgencies: 0,
            deferred: Ranges::default(),
        }
    }

    /// Notes where stored messages lie. If the record is open, any of them may have left.
    pub(super) fn recover(&mut self, numbers: RangeInclusive<u64>) {
        if self.is_stale {
            self.left.insert_range(numbers);
        }
    }

    pub(super) fn handle_record(&mut self, stored: &SentWatermark) {
        self.recorded = stored.ranges();
        self.proposed.take_if(|proposed| *proposed == self.recorded);
    }

    /// Notes a transmission, which must then wait for `release`. True if the message had not left.
    pub(super) fn leaving(&mut self, number: u64, size: u32, urgency: u8) -> bool {
        self.urgencies |= 1 << urgency;
        if self.urgencies.count_ones() > 1 {
            // Each urgency has its own stream, so a new round can overtake the rest of a deferred
            // one. The next hop remembers only the latest round, and may then accept that rest. So
            // what was deferred must count as having left after all.
            for number in std::mem::take(&mut self.deferred).numbers() {
                self.left.insert(number);
            }
        }
        let highest = &mut self.highest[band_of(number)];
        *highest = Some(number).max(*highest);
        if self.withheld.insert(number, size).is_none() {
            self.withheld_bytes += u64::from(size);
        }
        self.deferred.remove(number);
        self.left.insert(number)
    }

    /// Notes that a message's only transmission never reached the link.
    pub(super) fn stayed(&mut self, number: u64) {
        self.left.remove(number);
        self.is_stale = true;
    }

    /// Notes that the next hop has deferred the only transmission of each of these.
    pub(super) fn deferred(&mut self, numbers: &[u64]) {
        if self.urgencies.count_ones() > 1 {
            return;
        }
        for &number in numbers {
            self.left.remove(number);
            self.deferred.insert(number);
        }
        // A lone message stays in the watermark, which saves a sync each time that it is tried.
        self.is_stale |= numbers.len() > 1;
    }

    pub(super) fn forget(&mut self, number: u64) {
        self.deferred.remove(number);
    }

    fn is_recorded(&self, number: u64) -> bool {
        self.recorded.contains(number) && self.proposed.iter().all(|ranges| ranges.contains(number))
    }

    pub(super) fn may_have_left(&self, number: u64) -> bool {
        self.left.contains(number)
    }

    /// The next transmission that waits, once it may go. A message that is no longer `in_flight`
    /// holds up nothing.
    pub(super) fn release(&mut self, in_flight: impl Fn(u64) -> bool) -> Option<u64> {
        let (&first, &size) = self.withheld.first_key_value()?;
        if in_flight(first) && !self.is_recorded(first) {
            return None;
        }
        self.withheld.remove(&first);
        self.withheld_bytes -= u64::from(size);
        Some(first)
    }

    pub(super) fn withheld_bytes(&self) -> u64 {
        self.withheld_bytes
    }

    /// The watermark to store, if flights wait for it or it covers more than it must. `flows` says
    /// that no message stays behind, and `unhindered` that none has been deferred or delayed. It
    /// reaches ahead only if both are true.
    pub(super) fn next_record(
        &mut self,
        holds_any: impl FnMut(RangeInclusive<u64>) -> bool,
        flows: bool,
        unhindered: bool,
    ) -> Option<SentWatermark> {
        let is_due = !self.withheld.is_empty() || self.is_stale || (self.is_ahead && !flows);
        if !is_due || self.proposed.is_some() {
            return None;
        }
        self.left.retain(holds_any);
        let mut ranges = self.left.clone();
        (self.is_ahead, self.is_stale) = (flows && unhindered, false);
        for highest in self.highest.into_iter().flatten().filter(|_| self.is_ahead) {
            ranges.insert_range(highest + 1..=highest + AHEAD);
        }
        ranges.coarsen(STORED_RANGES);
        self.proposed = Some(ranges.clone());
        Some(SentWatermark::Ranges(ranges))
    }
}
