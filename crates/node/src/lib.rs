//! Internal to Postroad: a running computer.
//!
//! The rules are the core crate's. This one gives them threads, a disk and a network. Each layer
//! knows only those below it:
//!
//! - [`Node`] is a host and its current run, if it has one.
//! - `supervisor` starts and drops runs as this process's replica gains and loses the lead.
//! - `run` lasts for one recovery: the writer, actors, links, sessions and tunnels.
//! - `host` lasts as long as the process: the keys, store, replica, listeners, telemetry and clock.
//! - `identity` and [`maintenance`] work on a data directory, whether or not a computer runs in it.

mod advertised;
mod clock;
mod console;
mod enrol;
mod follower_view;
mod front_door;
mod host;
mod identity;
mod log;
pub mod maintenance;
mod node;
mod plugins;
mod reads;
mod replication;
mod rotation;
mod run;
mod runs;
mod settings;
mod status;
mod supervisor;
mod tasks;
mod telemetry;

pub use enrol::enrol;
pub use identity::{DataDirectory, Keyring, Start};
pub use log::{LocalLog, Wake};
pub use maintenance::{Reidentification, Reidentified};
pub use node::Node;
pub use settings::{ConnectionLimits, Settings};
pub use telemetry::{Protocol, Sampler, Tracing};

/// The target of the log's events whose message is `audit` and a record's JSON.
pub const AUDIT_LOG_TARGET: &str = "postroad::audit";
