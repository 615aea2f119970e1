//! Marks of how far the log has been synced, which tell damage from a write that was cut short.
//!
//! After each sync the mark is written to a small file, and the next commit carries it into the
//! log. Neither costs a sync. A mark is made only once it is true, so a power cut can leave an old
//! one, but never a false one.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write},
    os::unix::fs::FileExt,
    path::Path,
};

pub(crate) const FILE: &str = "SYNCED";
/// The file begins with the mark of the run's start. The latest is on a page of its own, since a
/// power cut may spoil a page that is being written.
const LATEST_OFFSET: u64 = 4096;
const BYTES: usize = 28;

#[derive(Clone, Copy)]
pub(crate) struct Mark {
    /// Drawn each time the store is opened, so that no message body can pass for a mark.
    run: [u8; 16],
    /// RocksDB's sequence number of the last change that was synced.
    pub(crate) sequence: u64,
}

impl Mark {
    /// The latest in a store's file. A backup's snapshot and a store from Postroad 0.1.0 have none.
    pub(crate) fn read(store: &Path) -> io::Result<Option<Self>> {
        match fs::read(store.join(FILE)) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            read => Ok(read?.chunks(LATEST_OFFSET as usize).rev().find_map(Self::decode)),
        }
    }

    /// Moves on to the latest mark of the same run that is anywhere in these bytes.
    pub(crate) fn catch_up(&mut self, bytes: &[u8]) {
        let found = memchr::memmem::find_iter(bytes, &self.run);
        let marks = found.filter_map(|place| Self::decode(&bytes[place..]));
        self.sequence = marks.map(|mark| mark.sequence).fold(self.sequence, u64::max);
    }

    pub(crate) fn encode(self) -> [u8; BYTES] {
        let mut bytes = [0; BYTES];
        bytes[..16].copy_from_slice(&self.run);
        bytes[16..24].copy_from_slice(&self.sequence.to_le_bytes());
        let checksum = crc32c::crc32c(&bytes[..24]);
        bytes[24..].copy_from_slice(&checksum.to_le_bytes());
        bytes
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (run, rest) = bytes.split_first_chunk()?;
        let mark = Self { run: *run, sequence: u64::from_le_bytes(*rest.first_chunk()?) };
        bytes.starts_with(&mark.encode()).then_some(mark)
    }
}

/// Keeps the file of a store that is open for writing.
pub(crate) struct Marker {
    file: File,
    pub(crate) mark: Mark,
}

impl Marker {
    /// Begins a run. All up to `sequence` must be on disk.
    pub(crate) fn begin(store: &Path, sequence: u64) -> io::Result<Self> {
        let mark = Mark { run: rand::random(), sequence };
        let unfinished = store.join(FILE).with_extension("new");
        let mut file = File::create(&unfinished)?;
        file.write_all(&mark.encode())?;
        file.write_all_at(&mark.encode(), LATEST_OFFSET)?;
        file.sync_all()?;
        fs::rename(unfinished, store.join(FILE))?;
        File::open(store)?.sync_all()?;
        Ok(Self { file, mark })
    }

    /// Call it after the sync, and before anyone hears of what was synced.
    pub(crate) fn advance(&mut self, sequence: u64) -> io::Result<()> {
        self.mark.sequence = self.mark.sequence.max(sequence);
        self.file.write_all_at(&self.mark.encode(), LATEST_OFFSET)
    }
}
