//! Internal to Postroad: QUIC, TLS and the local socket, and frames on their streams.

pub mod credentials;
pub mod local;
mod member;
mod profile;
mod quic;
mod reader;
#[cfg(test)]
mod tests;
mod tls;

pub use member::Member;
pub use profile::Profile;
pub use quic::{Caller, caller, explain, trust};
pub use reader::{FrameReader, read_one, write_one};
pub use tls::Tls;
