//! What bounds the memory and time that a connection can take.

use std::time::Duration;

/// The most open connections. Further ones wait until one closes.
pub(crate) const CONNECTIONS: usize = 4096;
/// The longest request line and headers.
pub const HEADER_BYTES: usize = 32 * 1024;
/// How long a handshake, the headers, a pause within a body, or an unread answer may take.
/// It is also how long an idle connection is kept.
pub const STALL: Duration = Duration::from_secs(30);
/// How long a whole request body may take.
pub(crate) const UPLOAD: Duration = Duration::from_secs(600);
/// The most that is read and discarded of a request that has been refused already.
pub(crate) const DRAIN_BYTES: u64 = 256 * 1024 * 1024;
/// How long that may take.
pub(crate) const DRAIN: Duration = Duration::from_secs(60);
/// The longest pause within it.
pub(crate) const DRAIN_PAUSE: Duration = Duration::from_secs(5);
