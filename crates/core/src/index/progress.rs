//! How far a sweep has come.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::RangeInclusive,
};

use super::band::BandKey;
use crate::Sweep;

#[derive(Debug)]
pub(super) struct Sweeping {
    pub(super) sweep: Sweep,
    /// What it has yet to go through.
    pub(super) ahead: VecDeque<(BandKey, RangeInclusive<u64>)>,
    /// The first message that it has left in each band, where reading goes on afterwards.
    pub(super) left: BTreeMap<BandKey, u64>,
}

impl Sweeping {
    pub(super) fn leave(&mut self, key: &BandKey, lookup: u64) {
        let first = self.left.entry(key.clone()).or_insert(lookup);
        *first = lookup.min(*first);
    }
}
