//! The duplicate filter: exactly which transfers this computer has stored.
//!
//! It holds runs of numbers rather than a high-water mark, so a transfer that was delayed, deferred
//! or sent another way is never taken for a duplicate.

use std::collections::{BTreeMap, BTreeSet};

use postroad_model::ComputerId;
use postroad_protocol::{Epoch, Origin, Series};

use crate::{
    Change, Table,
    records::{self, Record, TakenRecord},
    state::commit::{band_of, band_range},
};

/// Runs that the sender has let go of are kept up to this many, for copies on slower routes.
const SETTLED_RUNS: usize = 64;

/// Who sent the run, and its first number.
type RunKey = (ComputerId, Series, u64);

#[derive(Debug, Default)]
pub(super) struct DuplicateFilter {
    /// The last number of each run.
    runs: BTreeMap<RunKey, u64>,
    changed: BTreeSet<RunKey>,
}

impl DuplicateFilter {
    pub(super) fn recover(&mut self, run: TakenRecord) {
        self.runs.insert((run.from, run.series, run.first), run.last);
    }

    pub(super) fn contains(&self, transfer: &Origin) -> bool {
        #[cfg(test)]
        if crate::planted::is(crate::planted::Bug::NoDuplicateFilter) {
            return false;
        }
        self.run_before(transfer).is_some_and(|(_, last)| last >= transfer.stamp.number)
    }

    pub(super) fn insert(&mut self, transfer: &Origin) {
        let number = transfer.stamp.number;
        let key = |first| (transfer.computer, transfer.stamp.series, first);
        let first = match self.run_before(transfer) {
            Some((_, last)) if last >= number => return,
            Some((first, last)) if last + 1 == number => first,
            _ => number,
        };
        let following = number.checked_add(1).and_then(|next| self.remove(key(next)));
        self.runs.insert(key(first), following.unwrap_or(number));
        self.changed.insert(key(first));
        if first == number {
            let band_start = band_range(band_of(number)).start.min(number);
            let below_floor =
                self.runs.range(key(band_start)..key(transfer.floor.clamp(band_start, number)));
            let stale: Vec<RunKey> =
                below_floor.rev().skip(SETTLED_RUNS).map(|(key, _)| *key).collect();
            for key in stale {
                self.remove(key);
            }
        }
    }

    /// Drops what a computer sent in epochs that it will never repeat.
    pub(super) fn forget(&mut self, from: ComputerId, epochs: &[Epoch]) {
        for &epoch in epochs {
            let all = (from, Series { epoch, outgoing: 0 }, 0)
                ..=(from, Series { epoch, outgoing: u32::MAX }, u64::MAX);
            self.changed.extend(self.runs.extract_if(all, |_, _| true).map(|(key, _)| key));
        }
    }

    /// What to write for all that changed since the last call.
    pub(super) fn changes(&mut self) -> Vec<Change> {
        let change = |key @ (from, series, first): RunKey| {
            let last = self.runs.get(&key).copied();
            let record =
                Record::Taken(TakenRecord { from, series, first, last: last.unwrap_or(first) });
            match last {
                Some(_) => Change::PutRecord(Table::State, record.key(), records::encode(&record)),
                None => Change::DeleteRecord(Table::State, record.key()),
            }
        };
        std::mem::take(&mut self.changed).into_iter().map(change).collect()
    }

    /// The first and last number of the run that starts at or before a transfer.
    fn run_before(&self, transfer: &Origin) -> Option<(u64, u64)> {
        let key = |first| (transfer.computer, transfer.stamp.series, first);
        self.runs
            .range(key(0)..=key(transfer.stamp.number))
            .next_back()
            .map(|((.., first), last)| (*first, *last))
    }

    fn remove(&mut self, key: RunKey) -> Option<u64> {
        let last = self.runs.remove(&key)?;
        self.changed.insert(key);
        Some(last)
    }
}
