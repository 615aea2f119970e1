//! An open list of fields, each a tag, a length and a value.
//!
//! A field that has its default is left out. A reader passes over a tag that it does not know,
//! unless the tag is [`ESSENTIAL`]. A tag is never used again for something else.

use bytes::{Buf, TryGetError};
use postroad_model::{Error, error};

use crate::error::{damaged, unmigrated};

/// Set in the tag of a field without which a reader would misunderstand the rest.
pub(super) const ESSENTIAL: u8 = 0x80;
/// In place of a length of one byte: one of four bytes follows.
const LONG: u8 = u8::MAX;

/// Why bytes cannot be read.
pub(super) enum Flaw {
    Malformed,
    Envelope(Error),
    /// They need something that a later release added.
    Later,
    /// They have a layout that only a migration reads.
    Unmigrated,
}

impl From<TryGetError> for Flaw {
    fn from(_: TryGetError) -> Self {
        Self::Malformed
    }
}

impl From<std::str::Utf8Error> for Flaw {
    fn from(_: std::str::Utf8Error) -> Self {
        Self::Malformed
    }
}

impl Flaw {
    /// The error for a record of the store, such as "an entry".
    pub(super) fn in_store(self, record: &str) -> Error {
        match self {
            Self::Malformed => damaged(format_args!("{record} is malformed")),
            Self::Envelope(cause) => damaged(cause),
            Self::Later => written_later(record),
            Self::Unmigrated => unmigrated(),
        }
    }
}

pub(super) fn written_later(what: &str) -> Error {
    error!(
        UnsupportedVersion,
        "{what} was written by a later Postroad than {}, which cannot read it; upgrade it",
        env!("CARGO_PKG_VERSION")
    )
}

/// Takes the layout number that a value begins with. An older or newer layout is not reported as
/// damage, since a salvage would then drop the record.
pub(super) fn require_layout(bytes: &mut &[u8], layout: u8) -> Result<(), Flaw> {
    match bytes.try_get_u8()? {
        0 => Err(Flaw::Malformed),
        found if found < layout => Err(Flaw::Unmigrated),
        found if found > layout => Err(Flaw::Later),
        _ => Ok(()),
    }
}

/// Appends a field whose value is usually short.
pub(super) fn put(out: &mut Vec<u8>, tag: u8, value: impl FnOnce(&mut Vec<u8>)) {
    out.extend_from_slice(&[tag, LONG]);
    let start = out.len();
    value(out);
    match out.len() - start {
        short if short < usize::from(LONG) => out[start - 1] = short as u8,
        long => drop(out.splice(start..start, long_length(long))),
    }
}

/// Appends a field whose value is too large to be moved once its length is known.
pub(super) fn put_long(out: &mut Vec<u8>, tag: u8, value: impl FnOnce(&mut Vec<u8>)) {
    out.extend_from_slice(&[tag, LONG, 0, 0, 0, 0]);
    let start = out.len();
    value(out);
    let length = long_length(out.len() - start);
    out[start - length.len()..start].copy_from_slice(&length);
}

fn long_length(length: usize) -> [u8; 4] {
    u32::try_from(length).expect("no message or record comes near 4 GiB").to_le_bytes()
}

/// Takes the next field from a list, as its tag and its value.
pub(super) fn next<'a>(list: &mut &'a [u8]) -> Result<Option<(u8, &'a [u8])>, Flaw> {
    let Ok(tag) = list.try_get_u8() else { return Ok(None) };
    let length = match list.try_get_u8()? {
        LONG => list.try_get_u32_le()? as usize,
        short => usize::from(short),
    };
    Ok(Some((tag, list.split_off(..length).ok_or(Flaw::Malformed)?)))
}

/// For a tag that the reader does not know.
pub(super) fn pass_over(tag: u8) -> Result<(), Flaw> {
    if tag & ESSENTIAL == 0 { Ok(()) } else { Err(Flaw::Later) }
}

pub(super) fn array<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], Flaw> {
    let (array, rest) = bytes.split_first_chunk().ok_or(Flaw::Malformed)?;
    *bytes = rest;
    Ok(*array)
}
