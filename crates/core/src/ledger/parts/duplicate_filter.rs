//! The duplicate filter: exactly which transfers this computer has accepted.
//!
//! It holds ranges of numbers rather than a high-water mark, so a transfer that was delayed,
//! deferred or sent another way is never mistaken for a duplicate. Each range is one stored record.

use std::collections::{BTreeMap, BTreeSet};

use postroad_model::ComputerId;
use postroad_protocol::{Epoch, Origin, Series};

use super::batch::OpenBatch;
use crate::{
    Change, Table,
    records::{self, AcceptedRange, Record},
    state::{
        commit::{band_of, band_range},
        ranges::Ranges,
    },
};

/// The sender will not repeat what lies below its floor, but a copy may still come by a slower
/// route. So this many such ranges are kept for each priority.
const RANGES_BELOW_FLOOR: usize = 64;

type Sender = (ComputerId, Series);

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct DuplicateFilter {
    accepted: BTreeMap<Sender, Ranges>,
    /// The first numbers of the ranges that the open batch has made, extended or ended.
    changed: BTreeSet<(Sender, u64)>,
}

impl DuplicateFilter {
    pub(crate) fn recover(&mut self, range: AcceptedRange) {
        self.accepted
            .entry((range.from, range.series))
            .or_default()
            .insert_range(range.first..=range.last);
    }

    pub(crate) fn contains(&self, transfer: &Origin) -> bool {
        #[cfg(test)]
        if crate::planted::is(crate::planted::Bug::NoDuplicateFilter) {
            return false;
        }
        let ranges = self.accepted.get(&(transfer.computer, transfer.stamp.series));
        ranges.is_some_and(|ranges| ranges.contains(transfer.stamp.number))
    }

    pub(crate) fn insert(&mut self, transfer: &Origin) {
        let (sender, number) = ((transfer.computer, transfer.stamp.series), transfer.stamp.number);
        let ranges = self.accepted.entry(sender).or_default();
        if !ranges.insert(number) {
            return;
        }
        let (first, last) = ranges.range_with(number).expect("it has just been inserted");
        self.changed.insert((sender, first));
        if last > number {
            // The range that followed has become part of this one.
            self.changed.insert((sender, number + 1));
        }
        if first == number {
            let band_start = band_range(band_of(number)).start.min(number);
            let below_floor = band_start..transfer.floor.clamp(band_start, number);
            let dropped = ranges.keep_highest_in(below_floor, RANGES_BELOW_FLOOR);
            self.changed.extend(dropped.into_iter().map(|first| (sender, first)));
        }
    }

    /// Drops what a computer sent in an epoch that it will never send from again.
    pub(crate) fn forget(&mut self, from: ComputerId, epoch: Epoch) {
        let sender = |outgoing| (from, Series { epoch, outgoing });
        for (sender, ranges) in self.accepted.extract_if(sender(0)..=sender(u32::MAX), |_, _| true)
        {
            self.changed.extend(ranges.iter().map(|range| (sender, *range.start())));
        }
    }

    /// Writes the ranges that have changed. They need be only as durable as the messages that they
    /// filter, so they ask for no sync of their own.
    pub(crate) fn store(&mut self, batch: &mut OpenBatch) {
        for (sender @ (from, series), first) in std::mem::take(&mut self.changed) {
            let range = self.accepted.get(&sender).and_then(|ranges| ranges.range_with(first));
            let last = range.filter(|(start, _)| *start == first).map(|(_, last)| last);
            let record = Record::Accepted(AcceptedRange {
                from,
                series,
                first,
                last: last.unwrap_or(first),
            });
            batch.change_without_sync(match last {
                Some(_) => Change::PutRecord(Table::State, record.key(), records::encode(&record)),
                None => Change::DeleteRecord(Table::State, record.key()),
            });
        }
    }
}
