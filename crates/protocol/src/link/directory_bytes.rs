//! The bytes of the directory's packets.
//!
//! Fields follow each other with no padding, since an idle link carries little else. Counts and
//! versions are in LEB128, and what is random has its full width. A reader passes over whatever
//! follows the fields that it knows, so a packet grows at its end.

use bytes::{Buf, BufMut, Bytes};
use postroad_model::{ComputerId, Result};
use unsigned_varint::{decode, encode};
use uuid::Uuid;

use super::directory::{DocumentId, DocumentPart, KnownPage, Rank, Summary, Update};
use crate::frame::{cut_short, malformed};

/// Far above any kind of document, or any signature.
const LONGEST_TEXT_BYTES: usize = 1024;
/// Bounds the memory that one frame of short items can take.
const LONGEST_LIST: u64 = 1 << 18;

pub(super) trait Wire: Sized {
    fn put(&self, out: &mut Vec<u8>);
    fn read(bytes: &mut Bytes) -> Result<Self>;
}

macro_rules! full_width {
    ($($number:ty: $take:ident),*) => {$(
        impl Wire for $number {
            fn put(&self, out: &mut Vec<u8>) {
                out.put_slice(&self.to_le_bytes());
            }

            fn read(bytes: &mut Bytes) -> Result<Self> {
                bytes.$take().map_err(|_| cut_short())
            }
        }
    )*};
}

full_width!(u8: try_get_u8, u32: try_get_u32_le, u64: try_get_u64_le, u128: try_get_u128_le);

macro_rules! fields {
    ($($name:ident { $($field:ident),* })*) => {$(
        impl Wire for $name {
            fn put(&self, out: &mut Vec<u8>) {
                $(self.$field.put(out);)*
            }

            fn read(bytes: &mut Bytes) -> Result<Self> {
                Ok(Self { $($field: Wire::read(bytes)?),* })
            }
        }
    )*};
}

fields! {
    DocumentId { id, kind }
    DocumentPart { packed, signature }
    Summary { digests, replacements }
    KnownPage { groups, documents, more }
}

macro_rules! updates {
    ($($tag:literal => $name:ident { $($field:ident),* })*) => {
        pub(super) fn put_update(out: &mut Vec<u8>, id: &DocumentId, update: &Update) {
            id.put(out);
            match update {
                $(Update::$name { $($field),* } => {
                    out.push($tag);
                    $($field.put(out);)*
                })*
            }
        }

        /// `None` for a step that only a newer release knows.
        pub(super) fn update(bytes: &mut Bytes) -> Result<Option<(DocumentId, Update)>> {
            let id = DocumentId::read(bytes)?;
            Ok(match u8::read(bytes)? {
                $($tag => Some((id, Update::$name { $($field: Wire::read(bytes)?),* })),)*
                _ => None,
            })
        }
    };
}

updates! {
    0 => Change { base, rank, packed, signature }
    1 => Want { whole }
    2 => Outline { rank, length, hashes, signature }
    3 => Lacks { rank, bits }
    4 => Finer { hashes }
    5 => Blocks { packed }
}

fn put_count(out: &mut Vec<u8>, count: u64) {
    out.put_slice(encode::u64(count, &mut encode::u64_buffer()));
}

fn read_count(bytes: &mut Bytes) -> Result<u64> {
    let (count, rest) = decode::u64(bytes).map_err(malformed)?;
    bytes.advance(bytes.len() - rest.len());
    Ok(count)
}

impl Wire for bool {
    fn put(&self, out: &mut Vec<u8>) {
        out.push(u8::from(*self));
    }

    fn read(bytes: &mut Bytes) -> Result<Self> {
        Ok(u8::read(bytes)? != 0)
    }
}

impl Wire for ComputerId {
    fn put(&self, out: &mut Vec<u8>) {
        out.put_slice(self.0.as_bytes());
    }

    fn read(bytes: &mut Bytes) -> Result<Self> {
        bytes.try_get_u128().map(|id| Self(Uuid::from_u128(id))).map_err(|_| cut_short())
    }
}

impl Wire for Rank {
    fn put(&self, out: &mut Vec<u8>) {
        put_count(out, self.0);
        self.1.put(out);
    }

    fn read(bytes: &mut Bytes) -> Result<Self> {
        Ok((read_count(bytes)?, Wire::read(bytes)?))
    }
}

impl Wire for (DocumentId, Rank) {
    fn put(&self, out: &mut Vec<u8>) {
        self.0.put(out);
        self.1.put(out);
    }

    fn read(bytes: &mut Bytes) -> Result<Self> {
        Ok((Wire::read(bytes)?, Wire::read(bytes)?))
    }
}

/// A replacement.
impl Wire for (u32, u32) {
    fn put(&self, out: &mut Vec<u8>) {
        self.0.put(out);
        put_count(out, self.1.into());
    }

    fn read(bytes: &mut Bytes) -> Result<Self> {
        Ok((Wire::read(bytes)?, read_count(bytes)?.try_into().map_err(malformed)?))
    }
}

impl Wire for Bytes {
    fn put(&self, out: &mut Vec<u8>) {
        put_count(out, self.len() as u64);
        out.put_slice(self);
    }

    fn read(bytes: &mut Bytes) -> Result<Self> {
        let length = usize::try_from(read_count(bytes)?).ok().filter(|it| *it <= bytes.len());
        Ok(bytes.split_to(length.ok_or_else(cut_short)?))
    }
}

impl Wire for String {
    fn put(&self, out: &mut Vec<u8>) {
        put_count(out, self.len() as u64);
        out.put_slice(self.as_bytes());
    }

    fn read(bytes: &mut Bytes) -> Result<Self> {
        match Bytes::read(bytes)? {
            text if text.len() > LONGEST_TEXT_BYTES => Err(malformed("a text in it is too long")),
            text => str::from_utf8(&text).map(str::to_owned).map_err(malformed),
        }
    }
}

impl<T: Wire> Wire for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.is_some().put(out);
        self.iter().for_each(|value| value.put(out));
    }

    fn read(bytes: &mut Bytes) -> Result<Self> {
        bool::read(bytes)?.then(|| T::read(bytes)).transpose()
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        put_count(out, self.len() as u64);
        self.iter().for_each(|item| item.put(out));
    }

    fn read(bytes: &mut Bytes) -> Result<Self> {
        match read_count(bytes)? {
            count if count > LONGEST_LIST => Err(malformed("a list in it is too long")),
            count => (0..count).map(|_| T::read(bytes)).collect(),
        }
    }
}
