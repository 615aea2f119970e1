//! Internal to Postroad: packets, framing, QUIC and TLS. It may change in any release; the bytes
//! that it writes may not.
//!
//! A frame is a six-byte header (the length of the rest, a kind and a version) and a payload.
//! Frequent packets are a small rkyv archive followed by the raw body. Rare ones are JSON, and
//! those that open a conversation say which versions their sender speaks.

pub mod credentials;
pub mod envelope;
mod frame;
pub mod local;
mod member;
mod opening;
mod packet;
mod profile;
mod quic;
mod reader;
#[cfg(test)]
mod tests;
mod tls;
mod v1;

pub use frame::{Frame, MAX_FRAME_BYTES, MAX_GREETING_BYTES, Packet};
pub use member::Member;
pub use profile::Profile;
pub use quic::{Caller, caller, explain, trust};
pub use reader::{FrameReader, read_one, write_one};
pub use tls::Tls;
pub use v1::MAX_SEAL_OVERHEAD_BYTES;
