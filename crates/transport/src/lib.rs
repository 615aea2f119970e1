//! Internal to Postroad: QUIC, TLS and the local socket, and frames on their streams.

mod closing;
pub mod credentials;
mod dialler;
mod knock;
mod line;
pub mod local;
mod member;
mod outsider;
mod port;
mod profile;
mod quic;
mod reader;
#[cfg(test)]
mod tests;
mod tls;
mod tuning;
pub mod websocket;

pub use closing::{close, explain, lost, reason};
pub use line::{Line, UnderWay, patience, while_moving};
pub use member::Member;
pub use outsider::Applicant;
pub use profile::Profile;
pub use quic::{Caller, UdpEndpoint, caller, trust};
pub use reader::{FrameReader, read_one, write_one};
pub use tls::Tls;
