//! Values in few bytes. A number is LEB128, and text or bytes follow their length.
//!
//! A record begins with 32 bits. Each flag and each optional value uses the next bit, from the
//! lowest up, so a value that is absent takes no byte.

use std::time::Duration;

use bytes::Bytes;
use postroad_model::Result;
use unsigned_varint::{decode, encode};

use crate::frame::{cut_short, malformed};

pub(super) struct Writer<'a> {
    out: &'a mut Vec<u8>,
    start: usize,
    bits: u32,
    bits_used: u32,
}

impl<'a> Writer<'a> {
    pub(super) fn new(out: &'a mut Vec<u8>) -> Self {
        let start = out.len();
        out.extend_from_slice(&[0; 4]);
        Self { out, start, bits: 0, bits_used: 0 }
    }

    pub(super) fn position(&self) -> usize {
        self.out.len()
    }

    pub(super) fn flag(&mut self, flag: bool) {
        self.bits |= u32::from(flag) << self.bits_used;
        self.bits_used += 1;
    }

    pub(super) fn optional<T>(&mut self, value: Option<T>, write: impl FnOnce(&mut Self, T)) {
        self.flag(value.is_some());
        if let Some(value) = value {
            write(self, value);
        }
    }

    pub(super) fn array<const N: usize>(&mut self, bytes: [u8; N]) {
        self.out.extend_from_slice(&bytes);
    }

    pub(super) fn number(&mut self, number: impl Into<u64>) {
        self.out.extend_from_slice(encode::u64(number.into(), &mut encode::u64_buffer()));
    }

    pub(super) fn blob(&mut self, blob: impl AsRef<[u8]>) {
        self.number(blob.as_ref().len() as u64);
        self.out.extend_from_slice(blob.as_ref());
    }

    pub(super) fn duration(&mut self, duration: Duration) {
        self.number(duration.as_secs());
        self.number(duration.subsec_nanos());
    }

    /// Ends the record. Bytes that are appended afterwards run to its end, and so need no length.
    pub(super) fn finish(self) {
        self.out[self.start..self.start + 4].copy_from_slice(&self.bits.to_le_bytes());
    }
}

/// Reads what a [`Writer`] wrote, by the same calls in the same order.
pub(super) struct Reader<'a> {
    whole: &'a Bytes,
    rest: &'a [u8],
    bits: u32,
}

impl<'a> Reader<'a> {
    pub(super) fn new(whole: &'a Bytes) -> Result<Self> {
        let (bits, rest) = whole.split_first_chunk().ok_or_else(cut_short)?;
        Ok(Self { whole, rest, bits: u32::from_le_bytes(*bits) })
    }

    pub(super) fn flag(&mut self) -> bool {
        let flag = self.bits & 1 == 1;
        self.bits >>= 1;
        flag
    }

    pub(super) fn optional<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        if self.flag() { read(self).map(Some) } else { Ok(None) }
    }

    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (array, rest) = self.rest.split_first_chunk().ok_or_else(cut_short)?;
        self.rest = rest;
        Ok(*array)
    }

    pub(super) fn number<T: TryFrom<u64>>(&mut self) -> Result<T> {
        let (number, rest) = decode::u64(self.rest).map_err(|cause| match cause {
            decode::Error::Insufficient => cut_short(),
            _ => malformed("a number is damaged"),
        })?;
        self.rest = rest;
        number.try_into().map_err(|_| malformed(format_args!("the number {number} is too large")))
    }

    fn slice(&mut self) -> Result<&'a [u8]> {
        let length: usize = self.number()?;
        self.rest.split_off(..length).ok_or_else(cut_short)
    }

    /// Shares the memory of the record.
    pub(super) fn blob(&mut self) -> Result<Bytes> {
        self.slice().map(|slice| self.whole.slice_ref(slice))
    }

    pub(super) fn text(&mut self) -> Result<&'a str> {
        str::from_utf8(self.slice()?).map_err(|_| malformed("some text is not UTF-8"))
    }

    pub(super) fn duration(&mut self) -> Result<Duration> {
        match (self.number()?, self.number()?) {
            (seconds, nanoseconds @ ..1_000_000_000) => Ok(Duration::new(seconds, nanoseconds)),
            _ => Err(malformed("a duration is damaged")),
        }
    }

    /// The rest of the record, sharing its memory.
    pub(super) fn finish(self) -> Result<Bytes> {
        if self.bits != 0 {
            return Err(malformed("it has a field that does not exist"));
        }
        Ok(self.whole.slice_ref(self.rest))
    }
}
