//! QUIC inside a WebSocket, for where UDP is blocked.
//!
//! Each datagram is one binary message. Each WebSocket has an endpoint of its own with one QUIC
//! connection, so a slow peer holds up no other, and the two end together. Who is at the other end
//! is proved inside, exactly as over UDP, and nothing in between is trusted.

mod answer;
mod carrier;
mod counted;
mod dial;
mod http;
mod outer_tls;
mod proxy;
mod settings;
mod socket;

pub(crate) use self::dial::dial;
pub use self::{
    answer::Answered,
    carrier::{Ends, prepare},
    dial::Failure,
};
