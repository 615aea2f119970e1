//! Internal to Postroad: what a computer serves over HTTP.
//!
//! The API is an application of the client crate, acting as the caller's user, so it meets the
//! same rights and rules as any other.

mod account;
mod api;
mod authenticate;
mod body;
mod console;
mod extract;
mod guard;
mod headers;
mod hints;
mod leases;
mod limits;
mod memory;
mod metrics;
mod openapi;
mod problem;
mod relay;
mod server;
mod sessions;
mod settings;

pub use self::{
    server::Server,
    settings::{Settings, host_name},
};
