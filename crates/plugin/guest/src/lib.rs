//! Write a Postroad plugin in ordinary Rust, and test it natively.
//!
//! A plugin is a struct that holds its [settings], and implements [`Router`] or [`ReportPolicy`].
//!
//! ```
//! use postroad_guest::testing::{Host, Sample, redirect};
//! use postroad_guest::{Admission, Message, Queue, Router, Size, Timestamp};
//!
//! #[derive(serde::Deserialize)]
//! struct Large {
//!     min_size: Size,
//!     queue: Queue,
//! }
//!
//! impl Router for Large {
//!     fn admit(&self, message: &mut Message, _now: Timestamp) -> Admission {
//!         if message.size() < self.min_size.0 {
//!             return Admission::Default;
//!         }
//!         Admission::Redirect(self.queue.to_string())
//!     }
//! }
//!
//! postroad_guest::export_router!(Large);
//!
//! let mut host = Host::<Large>::router(&[("min-size", "1KiB"), ("queue", "large@hq")]).unwrap();
//! assert_eq!(host.admit(Sample::new().body([0; 2000])).answer, redirect("large@hq"));
//! ```

#[doc(hidden)]
pub mod bindings;
#[doc(hidden)]
pub mod export;
mod json;
mod message;
pub mod metrics;
mod pattern;
mod plugin;
mod property;
mod queue;
pub mod settings;
pub mod state;
#[cfg(not(target_family = "wasm"))]
pub mod testing;
mod travel;

#[cfg(target_family = "wasm")]
use bindings::wit as host;
#[cfg(not(target_family = "wasm"))]
use testing::fake as host;

pub use bindings::router::exports::postroad::plugin::intake::Questions;
pub use bindings::wit::{HeaderValue, Hop, Level, Timestamp};
pub use message::Message;
pub use pattern::{Pattern, QueuePattern};
pub use plugin::{Admission, Choice, Place, Report, ReportPolicy, Reports, Router};
pub use property::Property;
pub use queue::Queue;
pub use settings::Size;
pub use travel::{Departure, Event, Link};

/// The most copies that one call may ask for.
pub const COPIES_MAX: usize = 8;

/// Writes a line to the computer's log.
pub fn log(level: Level, text: impl AsRef<str>) {
    host::log(level, text.as_ref());
}

/// The name of the computer that is asking.
pub fn computer() -> String {
    host::computer()
}

/// A hash that is the same on every computer and in every build, as the standard one is not.
pub fn stable_hash(bytes: impl AsRef<[u8]>) -> u64 {
    // FNV-1a, folded because its low bits alone would follow the last bytes.
    let step = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    let hash = bytes.as_ref().iter().fold(0xcbf2_9ce4_8422_2325, step);
    hash ^ (hash >> 32)
}
