//! Marks of how far the log has been synced, which tell damage from a write that was cut short.
//!
//! After each sync the mark is written to a small file, and the next commit carries it into the
//! log. Neither costs a sync. A mark is made only once it is true, so a power cut can leave an old
//! one, but never a false one.

use std::{fs::File, io, os::unix::fs::FileExt, path::Path};

use crate::files;

pub(crate) const FILE: &str = "SYNCED";
/// Where the file has the latest mark. The mark from when the store was opened stays on the first
/// page, since a power cut may spoil the page that is being written.
const LATEST_OFFSET: u64 = 4096;
const BYTES: usize = 28;

#[derive(Clone, Copy)]
pub(crate) struct Mark {
    /// Drawn each time the store is opened, so that no message body can pass for a mark.
    nonce: [u8; 16],
    /// RocksDB's sequence number of the last change that was synced.
    pub(crate) sequence: u64,
}

impl Mark {
    /// The latest in a store's file. A snapshot, or a store that is yet to be migrated, has none.
    pub(crate) fn read(store: &Path) -> io::Result<Option<Self>> {
        let pages = files::read(store, FILE)?.unwrap_or_default();
        Ok(pages.chunks(LATEST_OFFSET as usize).rev().find_map(Self::decode))
    }

    /// Moves on to the latest mark with the same nonce that is anywhere in these bytes.
    pub(crate) fn catch_up(&mut self, bytes: &[u8]) {
        let found = memchr::memmem::find_iter(bytes, &self.nonce);
        let marks = found.filter_map(|place| Self::decode(&bytes[place..]));
        self.sequence = marks.map(|mark| mark.sequence).fold(self.sequence, u64::max);
    }

    pub(crate) fn encode(self) -> [u8; BYTES] {
        let mut bytes = [0; BYTES];
        bytes[..16].copy_from_slice(&self.nonce);
        bytes[16..24].copy_from_slice(&self.sequence.to_le_bytes());
        let checksum = crc32c::crc32c(&bytes[..24]);
        bytes[24..].copy_from_slice(&checksum.to_le_bytes());
        bytes
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (nonce, rest) = bytes.split_first_chunk()?;
        let mark = Self { nonce: *nonce, sequence: u64::from_le_bytes(*rest.first_chunk()?) };
        bytes.starts_with(&mark.encode()).then_some(mark)
    }
}

/// Keeps the file of a store that is open for writing.
pub(crate) struct Marker {
    file: File,
    pub(crate) mark: Mark,
}

impl Marker {
    /// Draws a new nonce. All up to `sequence` must be on disk.
    pub(crate) fn begin(store: &Path, sequence: u64) -> io::Result<Self> {
        let mark = Mark { nonce: rand::random(), sequence };
        let mut pages = mark.encode().to_vec();
        pages.resize(LATEST_OFFSET as usize, 0);
        pages.extend(mark.encode());
        Ok(Self { file: files::replace(store, FILE, &pages)?, mark })
    }

    /// Call it after the sync, and before anyone hears of what was synced.
    pub(crate) fn advance(&mut self, sequence: u64) -> io::Result<()> {
        self.mark.sequence = self.mark.sequence.max(sequence);
        self.file.write_all_at(&self.mark.encode(), LATEST_OFFSET)
    }
}
