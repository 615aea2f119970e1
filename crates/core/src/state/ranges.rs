//! A set of numbers that mostly follow each other.

use std::{
    collections::BTreeMap,
    ops::{Range, RangeInclusive},
};

use serde::{Deserialize, Serialize};

/// The last number of each range, by its first. Ranges neither overlap nor touch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ranges(BTreeMap<u64, u64>);

impl Ranges {
    pub(crate) fn contains(&self, number: u64) -> bool {
        self.range_with(number).is_some()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = RangeInclusive<u64>> {
        self.0.iter().map(|(first, last)| *first..=*last)
    }

    pub(crate) fn numbers(self) -> impl Iterator<Item = u64> {
        self.0.into_iter().flat_map(|(first, last)| first..=last)
    }

    /// True if the number is new.
    pub(crate) fn insert(&mut self, number: u64) -> bool {
        let is_new = !self.contains(number);
        if is_new {
            self.insert_range(number..=number);
        }
        is_new
    }

    pub(crate) fn insert_range(&mut self, range: RangeInclusive<u64>) {
        let (first, mut last) = range.into_inner();
        while let Some((&start, end)) = self.0.range_mut(..=last.saturating_add(1)).next_back()
            && end.saturating_add(1) >= first
        {
            last = last.max(*end);
            if start <= first {
                *end = last;
                return;
            }
            self.0.remove(&start);
        }
        self.0.insert(first, last);
    }

    pub(crate) fn remove(&mut self, number: u64) {
        let Some((first, last)) = self.range_with(number) else { return };
        self.0.remove(&first);
        self.0.extend((first < number).then(|| (first, number - 1)));
        self.0.extend((number < last).then(|| (number + 1, last)));
    }

    pub(crate) fn retain(&mut self, mut keep: impl FnMut(RangeInclusive<u64>) -> bool) {
        self.0.retain(|first, last| keep(*first..=*last));
    }

    pub(crate) fn keep_highest(&mut self, ranges: usize) {
        while self.0.len() > ranges {
            self.0.pop_first();
        }
    }

    /// The same among the ranges that begin in a range. Returns the first numbers of those it
    /// drops.
    pub(crate) fn keep_highest_in(&mut self, firsts: Range<u64>, ranges: usize) -> Vec<u64> {
        let dropped: Vec<u64> =
            self.0.range(firsts).rev().skip(ranges).map(|range| *range.0).collect();
        for first in &dropped {
            self.0.remove(first);
        }
        dropped
    }

    /// Fills the narrowest holes until at most this many ranges are left.
    pub(crate) fn coarsen(&mut self, most: usize) {
        let holes = self.0.values().zip(self.0.keys().skip(1));
        let mut holes: Vec<(u64, u64)> = holes.map(|(last, next)| (*last, *next)).collect();
        holes.sort_by_key(|(last, next)| next - last);
        for (last, next) in holes.into_iter().take(self.0.len().saturating_sub(most)) {
            self.insert_range(last..=next);
        }
    }

    /// The first and last number of the range that holds this one.
    pub(crate) fn range_with(&self, number: u64) -> Option<(u64, u64)> {
        let (first, last) = self.0.range(..=number).next_back()?;
        (*last >= number).then_some((*first, *last))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn ranges_hold_what_a_plain_set_does_and_coarsening_loses_none() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut ranges, mut set) = (Ranges::default(), BTreeSet::new());
        for _ in 0..2000 {
            let number = random.u64(..60);
            if random.bool() {
                assert_eq!(ranges.insert(number), set.insert(number));
            } else {
                ranges.remove(number);
                set.remove(&number);
            }
            assert!(ranges.clone().numbers().eq(set.iter().copied()));
            let mut coarse = ranges.clone();
            coarse.coarsen(3);
            assert!(coarse.iter().count() <= 3 && set.iter().all(|it| coarse.contains(*it)));
        }
    }
}
