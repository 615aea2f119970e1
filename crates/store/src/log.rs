//! Finding where RocksDB's write-ahead log stops being whole.
//!
//! RocksDB does not tell, and passes over zeros and missing files without a word. A log is made of
//! blocks, each of whole fragments; one or more fragments make a commit, which begins with the
//! sequence number of its first change and the count of its changes.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

const BLOCK_BYTES: u64 = 32 << 10;
/// A fragment's checksum, length and kind.
const HEADER_BYTES: usize = 7;
const COMMIT_HEADER_BYTES: usize = 12;
const FULL: u8 = 1;
const FIRST: u8 = 2;
const MIDDLE: u8 = 3;
const LAST: u8 = 4;

/// A store's logs from this number on, oldest first.
pub(crate) fn list(store: &Path, first: u64) -> io::Result<Vec<PathBuf>> {
    let mut logs = Vec::new();
    for entry in fs::read_dir(store)? {
        let name = entry?.file_name();
        let number = name.to_str().and_then(|name| name.strip_suffix(".log")?.parse::<u64>().ok());
        logs.extend(number.filter(|number| *number >= first).map(|n| (n, store.join(name))));
    }
    logs.sort();
    Ok(logs.into_iter().map(|(_, log)| log).collect())
}

/// The place after the last commit that is whole and follows all before it.
pub(crate) struct Tear {
    pub(crate) offset: u64,
    /// The file only ends too soon, as after a process was killed in the middle of a write.
    pub(crate) is_unfinished: bool,
}

/// Follows the commits through a store's logs.
pub(crate) struct Reader {
    /// RocksDB's sequence number of the last change in its table files or in the commits read so
    /// far.
    pub(crate) sequence: u64,
    /// Whether a commit has been read. The first may repeat what the table files hold, as column
    /// families are flushed one by one.
    has_begun: bool,
}

impl Reader {
    pub(crate) fn after(sequence: u64) -> Self {
        Self { sequence, has_begun: false }
    }

    /// Reads the next log, up to its tear if it has one.
    pub(crate) fn read(&mut self, log: &Path) -> io::Result<Option<Tear>> {
        let (mut whole_bytes, mut commit) = (0, None::<Vec<u8>>);
        let mut is_unfinished = false;
        for (block, start) in blocks(log, 0)?.zip((0..).step_by(BLOCK_BYTES as usize)) {
            let block = block?;
            let (mut rest, is_full) = (&block[..], block.len() as u64 == BLOCK_BYTES);
            // What is left of a block when no header fits is padding.
            while rest.len() >= if is_full { HEADER_BYTES } else { 1 } {
                let Some((kind, data)) = fragment(rest) else {
                    let is_unfinished = !is_full && data(rest).is_none();
                    return Ok(Some(Tear { offset: whole_bytes, is_unfinished }));
                };
                let torn = Tear { offset: whole_bytes, is_unfinished: false };
                let mut header = match (kind, commit.take()) {
                    (FULL | FIRST, None) => Vec::new(),
                    (MIDDLE | LAST, Some(header)) => header,
                    _ => return Ok(Some(torn)),
                };
                header.extend(data.iter().take(COMMIT_HEADER_BYTES - header.len()));
                rest = &rest[HEADER_BYTES + data.len()..];
                is_unfinished = matches!(kind, FIRST | MIDDLE);
                if is_unfinished {
                    commit = Some(header);
                } else if self.follow(&header).is_some() {
                    whole_bytes = start + (block.len() - rest.len()) as u64;
                } else {
                    return Ok(Some(torn));
                }
            }
        }
        Ok(is_unfinished.then_some(Tear { offset: whole_bytes, is_unfinished }))
    }

    /// Moves past a commit, unless some are missing before it.
    fn follow(&mut self, header: &[u8]) -> Option<()> {
        let (first, count) = header.split_first_chunk()?;
        let before = u64::from_le_bytes(*first).checked_sub(1)?;
        let count = u32::from_le_bytes(*count.first_chunk()?);
        let follows = before == self.sequence || (before < self.sequence && !self.has_begun);
        follows.then(|| *self = Self { sequence: before + u64::from(count), has_begun: true })
    }
}

/// The blocks of a log, from the one that holds this offset.
pub(crate) fn blocks(
    log: &Path,
    offset: u64,
) -> io::Result<impl Iterator<Item = io::Result<Vec<u8>>>> {
    let mut file = File::open(log)?;
    file.seek(SeekFrom::Start(offset - offset % BLOCK_BYTES))?;
    Ok(std::iter::from_fn(move || {
        let mut block = Vec::with_capacity(BLOCK_BYTES as usize);
        let read = (&mut file).take(BLOCK_BYTES).read_to_end(&mut block);
        read.map(|length| (length > 0).then_some(block)).transpose()
    }))
}

/// The kind and data of the fragment that these bytes begin with, if its checksum is right.
fn fragment(bytes: &[u8]) -> Option<(u8, &[u8])> {
    let data = data(bytes)?;
    let checksum = crc32c::crc32c(&bytes[HEADER_BYTES - 1..HEADER_BYTES + data.len()]);
    // RocksDB masks a checksum that it stores.
    let masked = checksum.rotate_right(15).wrapping_add(0xa282_ead8);
    bytes.starts_with(&masked.to_le_bytes()).then_some((bytes[HEADER_BYTES - 1], data))
}

/// As many bytes as the header gives the fragment, if there are so many.
fn data(bytes: &[u8]) -> Option<&[u8]> {
    let ([.., low, high, _], rest) = bytes.split_first_chunk::<HEADER_BYTES>()?;
    rest.get(..usize::from(u16::from_le_bytes([*low, *high])))
}
