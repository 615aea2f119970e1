//! The header that every version will keep, and the two kinds of payload.

use std::fmt::Display;

use bytes::{Buf, Bytes};
use postroad_model::{Error, Result, error, refuse, text};
use rkyv::{
    Portable, Serialize,
    api::high::{HighSerializer, HighValidator},
    bytecheck::CheckBytes,
    rancor::{Failure, Panic},
    ser::allocator::ArenaHandle,
};
use serde::de::DeserializeOwned;

/// The largest frame: the largest message, and room for its properties.
pub const MAX_FRAME_BYTES: usize = 5 * 1024 * 1024;
/// The largest frame read from someone who has not yet proved who they are.
pub const MAX_GREETING_BYTES: usize = 16 * 1024;

pub const HEADER_BYTES: usize = 6;

/// One of the two protocols, and the only version of it that this release speaks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Protocol {
    /// As errors call it.
    pub(crate) name: &'static str,
    pub(crate) version: u8,
}

/// Between a client and a computer. It only grows, so that released clients go on working.
pub(crate) const SESSION: Protocol = Protocol { name: "protocol", version: 1 };
/// Between computers.
pub(crate) const LINK: Protocol = Protocol { name: "link protocol", version: 2 };

/// Something that travels as one frame.
pub trait Packet: Sized {
    /// Appends the whole frame.
    fn encode(&self, out: &mut Vec<u8>);

    /// Checks the frame and converts it. Bodies share its memory.
    fn decode(frame: Frame) -> Result<Self>;
}

/// A frame that has been read but not checked.
#[derive(Clone, Debug)]
pub struct Frame {
    pub(crate) kind: u8,
    version: u8,
    pub(crate) payload: Bytes,
}

macro_rules! kinds {
    ($($name:ident = $number:literal,)*) => {
        /// The kinds of frame. A number is never reused.
        pub(crate) mod kind {
            $(pub(crate) const $name: u8 = $number;)*
            pub(super) const ALL: &[u8] = &[$($name),*];
        }
    };
}

kinds! {
    GREETING = 1,
    WELCOME = 2,
    HELLO = 3,
    TUNNEL = 4,
    ROUTE = 5,
    APPLICATION = 6,
    ENROLLED = 7,

    SEND = 16,
    STAGE = 17,
    SETTLE = 18,
    READ = 19,
    CANCEL = 20,
    RELEASE = 21,
    CALL = 22,

    COMMITTED = 48,
    MESSAGE = 49,
    DONE = 50,
    ANSWER = 51,
    FAILED = 52,
    PAGE = 53,

    TRANSFER = 80,
    ANSWERS = 81,
    DOCUMENT = 82,
    PING = 83,
    PONG = 84,
    KNOWN = 85,
    PRIORITY_STREAM = 86,
    BUNDLE = 87,
    OFFER = 88,
    PIECE = 89,
    MARK = 90,

    SUMMARY = 96,
    UPDATE = 97,
    DIRECTORY_STREAM = 98,

    SETUP = 104,
    WANT_COMPONENT = 105,
    COMPONENT = 106,
}

impl Frame {
    /// The length of the whole frame that begins with this header.
    pub fn length([a, b, c, d, ..]: [u8; HEADER_BYTES], limit: usize) -> Result<usize> {
        let length = u64::from(u32::from_le_bytes([a, b, c, d])) + HEADER_BYTES as u64;
        match usize::try_from(length) {
            Ok(length) if length <= limit => Ok(length),
            _ => Err(malformed(format_args!("it has {length} bytes and the limit is {limit}"))),
        }
    }

    pub fn new([.., kind, version]: [u8; HEADER_BYTES], payload: Bytes) -> Self {
        Self { kind, version, payload }
    }

    pub(crate) fn check_version(&self, Protocol { name, version }: Protocol) -> Result<()> {
        if self.version != version {
            refuse!(
                UnsupportedVersion,
                "a packet has {name} version {} and this program speaks version {version}; upgrade the older side",
                self.version
            );
        }
        Ok(())
    }

    /// A known kind in the wrong place is a mistake. Any other may come from a newer release.
    pub(crate) fn is_of_known_kind(&self) -> bool {
        kind::ALL.contains(&self.kind)
    }

    pub(crate) fn unexpected(&self) -> Error {
        malformed(format_args!("its kind, {}, has no place here", self.kind))
    }
}

impl Protocol {
    /// Appends a frame whose payload `write` appends.
    pub(crate) fn put_frame(self, out: &mut Vec<u8>, kind: u8, write: impl FnOnce(&mut Vec<u8>)) {
        let start = out.len();
        out.extend_from_slice(&[0, 0, 0, 0, kind, self.version]);
        write(out);
        set_length(out, start, start + HEADER_BYTES);
    }
}

/// Appends an archive behind its length, since rkyv finds the root from the end.
pub(crate) fn put_archive<T>(out: &mut Vec<u8>, value: &T)
where
    T: for<'w, 'a> Serialize<HighSerializer<&'w mut Vec<u8>, ArenaHandle<'a>, Panic>>,
{
    let start = out.len();
    out.extend_from_slice(&[0; 4]);
    let Ok(_) = rkyv::api::high::to_bytes_in::<_, Panic>(value, &mut *out);
    set_length(out, start, start + 4);
}

fn set_length(out: &mut [u8], at: usize, counted_from: usize) {
    // No reader accepts the largest length, so an overflow cannot pass for a shorter frame.
    let length = u32::try_from(out.len() - counted_from).unwrap_or(u32::MAX);
    out[at..at + 4].copy_from_slice(&length.to_le_bytes());
}

/// Validates the archive that a payload begins with, and returns it with the raw bytes after it.
pub(crate) fn archive<T>(payload: &Bytes) -> Result<(&T, Bytes)>
where
    T: Portable + for<'a> CheckBytes<HighValidator<'a, Failure>>,
{
    let (length, rest) = payload.split_first_chunk().ok_or_else(cut_short)?;
    let bytes = rest.get(..u32::from_le_bytes(*length) as usize).ok_or_else(cut_short)?;
    let root = rkyv::access(bytes).map_err(|_: Failure| malformed("its archive is damaged"))?;
    Ok((root, payload.slice(4 + bytes.len()..)))
}

pub(crate) fn take_id(payload: &mut Bytes) -> Result<u64> {
    payload.try_get_u64_le().map_err(|_| cut_short())
}

pub(crate) fn put_json(out: &mut Vec<u8>, value: &impl serde::Serialize) {
    serde_json::to_writer(out, value).expect("packets have only text for keys");
}

pub(crate) fn json<T: DeserializeOwned>(payload: &[u8]) -> Result<T> {
    serde_json::from_slice(payload).map_err(malformed)
}

pub(crate) fn cut_short() -> Error {
    malformed("it is cut short")
}

pub(crate) fn malformed(problem: impl Display) -> Error {
    /// The problem may quote the packet, and ends up in logs.
    const SHOWN_CHARACTERS: usize = 300;
    let problem: String = problem.to_string().chars().take(SHOWN_CHARACTERS).collect();
    error!(Protocol, "a packet is not valid: {}", text::escape_control(&problem))
}
