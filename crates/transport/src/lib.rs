//! Internal to Postroad: QUIC, TLS and the local socket, and frames on their streams.

mod closing;
pub mod credentials;
pub mod local;
mod member;
mod profile;
mod quic;
mod reader;
#[cfg(test)]
mod tests;
mod tls;
pub mod websocket;

pub use closing::{close, explain, lost, reason};
pub use member::Member;
pub use profile::Profile;
pub use quic::{Caller, caller, trust};
pub use reader::{FrameReader, read_one, write_one};
pub use tls::Tls;
