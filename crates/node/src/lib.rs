//! Internal to Postroad: a running computer.
//!
//! The rules are the core crate's. This one gives them threads, a disk and a network:
//!
//! - `writer` is the thread on which the ledger decides, and which writes each batch.
//! - `actors` wrap the machines of the computer, and of each queue, journal and outgoing queue.
//! - `session` serves one client, `link` one peer, and `tunnel` relays sessions between computers.

mod actors;
mod clock;
mod console;
mod identity;
mod link;
mod listen;
mod log;
pub mod maintenance;
mod node;
mod plugins;
mod policy;
mod reidentify;
mod session;
mod settings;
mod shared;
mod signing;
mod status;
mod telemetry;
mod tunnel;
mod writer;

pub use identity::{DataDirectory, Keyring, Start};
pub use listen::ConnectionLimits;
pub use node::Node;
pub use reidentify::{Reidentification, Reidentified};
pub use settings::Settings;
pub use telemetry::{Protocol, Sampler, Tracing};
