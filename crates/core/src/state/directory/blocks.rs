//! Finding what two versions of a text have in common, when each is on another computer.
//!
//! One side cuts its text into blocks and sends their hashes. The other looks for each block
//! anywhere in its own text. Those that it lacks are cut smaller, and so on. Both sides keep the same
//! [`Blocks`] all along, so no position is ever sent.

use std::{collections::BTreeMap, ops::Range};

use bytes::Bytes;

/// How many blocks one is cut into. More would save round trips and cost bytes.
const CUTS: usize = 32;
/// The hash of a smaller block would cost about as much as its packed text.
const SMALLEST_BLOCK_BYTES: usize = 256;
/// Any large odd number would do. A false match only spoils the signature, and the whole text is
/// then sent.
const MULTIPLIER: u64 = 0x9E37_79B9_7F4A_7C15;

/// Blocks of one size. The last that is cut from a larger one overlaps its neighbour to have it.
#[derive(Clone, Debug)]
pub(crate) struct Blocks {
    size: usize,
    starts: Vec<usize>,
}

impl Blocks {
    /// The first cut of a text of this length.
    pub(crate) fn of(length: usize) -> Self {
        let whole = Self { size: length, starts: vec![0] };
        whole.finer().unwrap_or(whole)
    }

    /// `None` if they are too small to be cut again.
    pub(crate) fn finer(&self) -> Option<Self> {
        let cuts = Some((self.size / SMALLEST_BLOCK_BYTES).min(CUTS)).filter(|cuts| *cuts > 1)?;
        let size = self.size.div_ceil(cuts);
        let offsets = || (0..cuts).map(|cut| (cut * size).min(self.size - size));
        let starts = self.starts.iter().flat_map(|start| offsets().map(move |at| start + at));
        Some(Self { size, starts: starts.collect() })
    }

    pub(crate) fn count(&self) -> usize {
        self.starts.len()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.count() * self.size
    }

    pub(crate) fn hashes(&self, text: &[u8]) -> Vec<u64> {
        self.ranges().map(|range| hash(&text[range])).collect()
    }

    /// Keeps the blocks whose bits are set.
    pub(crate) fn keep(&mut self, bits: &[u8]) {
        let is_set = |at: usize| bits.get(at / 8).is_some_and(|byte| byte >> (at % 8) & 1 == 1);
        let mut places = 0..;
        self.starts.retain(|_| places.next().is_some_and(is_set));
    }

    /// The blocks' text, one after another.
    pub(crate) fn gather(&self, text: &[u8]) -> Vec<u8> {
        self.ranges().map(|range| &text[range]).collect::<Vec<_>>().concat()
    }

    /// The reverse of `gather`.
    pub(crate) fn scatter(&self, gathered: &[u8], text: &mut [u8]) {
        for (range, block) in self.ranges().zip(gathered.chunks_exact(self.size.max(1))) {
            text[range].copy_from_slice(block);
        }
    }

    /// Copies into `text` each block that is somewhere in `base`, and keeps the others. Returns the
    /// bits with which the other side keeps the same.
    pub(crate) fn fill(&mut self, hashes: &[u64], base: &[u8], text: &mut [u8]) -> Bytes {
        let found = find(hashes, self.size, base);
        let mut bits = vec![0; self.count().div_ceil(8)];
        for (place, range) in self.ranges().enumerate() {
            match hashes.get(place).and_then(|hash| found[hash]) {
                Some(start) => text[range].copy_from_slice(&base[start..start + self.size]),
                None => bits[place / 8] |= 1 << (place % 8),
            }
        }
        self.keep(&bits);
        bits.into()
    }

    fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.starts.iter().map(|start| *start..start + self.size)
    }
}

/// A polynomial, so that the hash of the block one byte further on follows from this one's.
fn hash(block: &[u8]) -> u64 {
    block.iter().fold(0, |hash, byte| append(hash, *byte))
}

fn append(hash: u64, byte: u8) -> u64 {
    hash.wrapping_add(byte.into()).wrapping_mul(MULTIPLIER)
}

/// For each hash, where in `base` a block of this size has it.
fn find(hashes: &[u64], size: usize, base: &[u8]) -> BTreeMap<u64, Option<usize>> {
    let mut found: BTreeMap<u64, Option<usize>> = hashes.iter().map(|it| (*it, None)).collect();
    let Some(first) = base.get(..size) else { return found };
    // Spares nearly every position a search of the map.
    let slot = |hash: u64| (hash >> 48) as usize;
    let mut is_sought = vec![false; 1 << 16];
    hashes.iter().for_each(|hash| is_sought[slot(*hash)] = true);
    let first_weight = MULTIPLIER.wrapping_pow(size as u32);
    let mut rolling = hash(first);
    for start in 0..=base.len() - size {
        if is_sought[slot(rolling)] {
            found.entry(rolling).and_modify(|place| *place = Some(start));
        }
        if let Some(next) = base.get(start + size) {
            let rest = rolling.wrapping_sub(first_weight.wrapping_mul(base[start].into()));
            rolling = append(rest, *next);
        }
    }
    found
}
