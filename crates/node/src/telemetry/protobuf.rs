//! Writing Protocol Buffers straight into a buffer.
//!
//! prost's messages own their text, so one span takes some thirty allocations, and tracing a
//! message would cost half as much as delivering it.

use prost::{encode_length_delimiter, length_delimiter_len};

const VARINT: u8 = 0;
const FIXED_64: u8 = 1;
const DELIMITED: u8 = 2;
const FIXED_32: u8 = 5;

/// Each method appends the field with this number.
pub(super) struct Fields<'a>(pub(super) &'a mut Vec<u8>);

impl Fields<'_> {
    #[inline]
    pub(super) fn number(&mut self, field: u8, value: u64) {
        self.key(field, VARINT);
        self.varint(value);
    }

    #[inline]
    pub(super) fn fixed_32(&mut self, field: u8, value: u32) {
        self.key(field, FIXED_32);
        self.0.extend_from_slice(&value.to_le_bytes());
    }

    #[inline]
    pub(super) fn fixed_64(&mut self, field: u8, value: u64) {
        self.key(field, FIXED_64);
        self.0.extend_from_slice(&value.to_le_bytes());
    }

    /// Text, bytes, or a message that is already encoded.
    #[inline]
    pub(super) fn bytes(&mut self, field: u8, value: impl AsRef<[u8]>) {
        self.key(field, DELIMITED);
        self.varint(value.as_ref().len() as u64);
        self.0.extend_from_slice(value.as_ref());
    }

    /// The same, made of whatever `write` appends.
    #[inline]
    pub(super) fn nested(&mut self, field: u8, write: impl FnOnce(&mut Self)) {
        self.key(field, DELIMITED);
        self.0.push(0);
        let start = self.0.len();
        write(self);
        match self.0.len() - start {
            length @ ..0x80 => self.0[start - 1] = length as u8,
            length => self.widen(start, length),
        }
    }

    /// Makes room for a length of more than one byte, and writes it.
    fn widen(&mut self, start: usize, length: usize) {
        let more = length_delimiter_len(length) - 1;
        self.0.resize(start + length + more, 0);
        self.0.copy_within(start..start + length, start + more);
        encode_length_delimiter(length, &mut &mut self.0[start - 1..]).expect("there is room");
    }

    #[inline]
    fn key(&mut self, field: u8, kind: u8) {
        self.varint(u64::from(field) << 3 | u64::from(kind));
    }

    #[inline]
    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }
}

#[cfg(test)]
mod tests {
    use opentelemetry_proto::tonic::trace::v1::{Span, Status};
    use prost::Message;

    use super::*;

    #[test]
    fn it_writes_what_prost_does_at_every_width_of_a_length() {
        for length in [1, 125, 126, 127, 128, 16_380, 16_381, 16_384, 3 << 20] {
            let (message, mut written) = ("x".repeat(length), Vec::new());
            let mut span = Fields(&mut written);
            span.fixed_64(7, u64::MAX - 1);
            span.number(10, length as u64);
            span.nested(15, |status| status.bytes(2, &message));
            span.fixed_32(16, 0x301);
            let expected = Span {
                start_time_unix_nano: u64::MAX - 1,
                dropped_attributes_count: length as u32,
                status: Some(Status { message, code: 0 }),
                flags: 0x301,
                ..Span::default()
            };
            assert!(written == expected.encode_to_vec(), "{length}");
        }
    }
}
