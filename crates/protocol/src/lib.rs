//! Internal to Postroad: what clients and computers say to each other, and its bytes. It does no
//! I/O. Its types may change in any release; the bytes that it writes may not.
//!
//! A frame is a six-byte header (the length of the rest, a kind and a version) and a payload.
//! Frequent packets are a small rkyv archive followed by the raw body. Rare ones are JSON, and
//! those that open a conversation say which versions their sender speaks.

mod bounds;
#[macro_use]
pub mod call;
mod enrolment;
pub mod envelope;
mod frame;
pub mod import;
mod link;
mod names;
mod opening;
mod packet;
mod reason;
mod search;
mod secret;
mod session;
#[cfg(test)]
mod tests;
mod v1;

pub use bounds::MAX_SEAL_OVERHEAD_BYTES;
pub use call::Handle;
pub use enrolment::{Application, Enrolled, KeyChange};
pub use frame::{Frame, HEADER_BYTES, MAX_FRAME_BYTES, MAX_GREETING_BYTES, Packet};
pub use link::*;
pub use reason::{Reason, ReasonCode};
pub use search::*;
pub use secret::Secret;
pub use session::*;
