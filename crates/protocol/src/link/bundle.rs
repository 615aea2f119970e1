//! Small transfers in one frame.
//!
//! Each has a *head*, which computers wrote, and its *content*, which its sender did. Heads are much
//! alike, so each is written as its difference from the one before. Content is compressed by itself.
//!
//! A transfer is the length of its head; pairs of how many bytes stay and how many follow, until the
//! head is complete; the length of its content; the compressed length, or 0; and those bytes.

use bytes::Bytes;
use postroad_model::Result;
use unsigned_varint::{decode, encode};

use super::{
    archives, content,
    transfer::{Stamp, Transfer},
};
use crate::{
    bounds::at_most,
    frame::{MAX_FRAME_BYTES, cut_short, malformed},
};

/// The most memory that the names in one bundle take once they are parsed. A sender fills a bundle
/// to a fraction of a frame, and stays below this even with the shortest names.
const MAX_NAME_MEMORY_BYTES: usize = 32 << 20;
/// A shorter run of equal bytes is cheaper to repeat than to skip.
const SHORTEST_SKIP: usize = 3;

/// Transfers as they cross a link.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bundle(pub(super) Bytes);

#[derive(Debug, Default)]
pub struct BundleWriter {
    written: Vec<u8>,
    previous_head: Vec<u8>,
    plain: Vec<u8>,
    expanded_bytes: usize,
}

impl BundleWriter {
    /// Returns how many bytes it has taken.
    pub fn add(&mut self, transfer: &Transfer, may_compress: bool) -> usize {
        let (start, out) = (self.written.len(), &mut self.written);
        self.plain.clear();
        let head_bytes = archives::put_transfer(&mut self.plain, transfer);
        let (head, plain) = self.plain.split_at(head_bytes);
        put_number(out, head.len());
        self.previous_head.resize(head.len(), 0);
        // A reason may quote what a sender wrote, and must not be compared with another's.
        if transfer.envelope.reason.is_some() || transfer.trip.failure.is_some() {
            put_change(out, 0, head);
        } else {
            put_difference(out, head, &self.previous_head);
        }
        self.previous_head.copy_from_slice(head);

        let compressed = may_compress.then(|| content::compress(plain)).flatten();
        put_number(out, plain.len());
        put_number(out, compressed.as_ref().map_or(0, Vec::len));
        out.extend_from_slice(compressed.as_deref().unwrap_or(plain));
        self.expanded_bytes += self.plain.len();
        out.len() - start
    }

    /// Its size on the link.
    pub fn bytes(&self) -> usize {
        self.written.len()
    }

    /// Its size in the receiver's memory, which must stay within [`MAX_FRAME_BYTES`].
    pub fn expanded_bytes(&self) -> usize {
        self.expanded_bytes
    }

    /// Begins the next bundle, and returns this one unless it is empty.
    pub fn finish(&mut self) -> Option<Bundle> {
        let written = std::mem::take(self).written;
        (!written.is_empty()).then(|| Bundle(written.into()))
    }
}

impl Bundle {
    /// Gives `each` the stamp of each transfer, and the transfer if it can be read. Returns the
    /// memory that they take, which is at most [`MAX_FRAME_BYTES`] beside their parsed names.
    pub fn read(&self, mut each: impl FnMut(Stamp, Result<Transfer>)) -> Result<usize> {
        let (mut rest, mut head, mut total) = (&self.0[..], Vec::new(), 0usize);
        let mut names = 0;
        let mut grow = |bytes: usize| {
            total = total.saturating_add(bytes);
            at_most("bytes in an expanded frame", total, MAX_FRAME_BYTES).map(|()| bytes)
        };
        while !rest.is_empty() {
            head.resize(grow(number(&mut rest)?)?, 0);
            apply_difference(&mut rest, &mut head)?;
            let (length, compressed) = (grow(number(&mut rest)?)?, number(&mut rest)?);
            let mut plain = Vec::with_capacity(head.len() + length);
            plain.extend_from_slice(&head);
            match compressed {
                0 => plain.extend_from_slice(take(&mut rest, length)?),
                _ => content::expand(take(&mut rest, compressed)?, length, &mut plain)?,
            }
            let (stamp, transfer) = archives::transfer(&plain.into())?;
            if let Ok(Transfer { envelope, .. }) = &transfer {
                names += envelope.memory_size() - envelope.draft.size();
                at_most("bytes of parsed names in a frame", names, MAX_NAME_MEMORY_BYTES)?;
            }
            each(stamp, transfer);
        }
        Ok(total + names)
    }
}

fn put_difference(out: &mut Vec<u8>, head: &[u8], previous: &[u8]) {
    let equal_from = |at: usize| head[at..].iter().zip(&previous[at..]).take_while(|(a, b)| a == b);
    let mut at = 0;
    while at < head.len() {
        let start = at + equal_from(at).count();
        let mut end = start;
        while end < head.len() && equal_from(end).take(SHORTEST_SKIP).count() < SHORTEST_SKIP {
            end += 1;
        }
        put_change(out, start - at, &head[start..end]);
        at = end;
    }
}

fn put_change(out: &mut Vec<u8>, skipped: usize, changed: &[u8]) {
    put_number(out, skipped);
    put_number(out, changed.len());
    out.extend_from_slice(changed);
}

fn apply_difference(rest: &mut &[u8], mut head: &mut [u8]) -> Result<()> {
    let too_long = || malformed("a difference is longer than its head");
    while !head.is_empty() {
        head.split_off_mut(..number(rest)?).ok_or_else(too_long)?;
        let changed = head.split_off_mut(..number(rest)?).ok_or_else(too_long)?;
        changed.copy_from_slice(take(rest, changed.len())?);
    }
    Ok(())
}

fn put_number(out: &mut Vec<u8>, number: usize) {
    out.extend_from_slice(encode::usize(number, &mut encode::usize_buffer()));
}

fn number(rest: &mut &[u8]) -> Result<usize> {
    let number;
    (number, *rest) = decode::usize(rest).map_err(|_| malformed("a number is damaged"))?;
    Ok(number)
}

fn take<'a>(rest: &mut &'a [u8], count: usize) -> Result<&'a [u8]> {
    rest.split_off(..count).ok_or_else(cut_short)
}
