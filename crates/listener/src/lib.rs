//! Internal to Postroad: the TCP port of a front door, with its TLS and its limits.
//!
//! Anyone can connect to such a port, so everything here is bounded in memory and in time.

mod body;
mod certificate;
mod connection;
pub mod limits;
mod relay;
mod serve;

pub use self::{
    body::{BodyError, read_body},
    certificate::Certificate,
    relay::forward,
    serve::{serve_http, serve_relayed},
};
