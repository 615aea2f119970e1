//! The plugin's own durable keys and values.
//!
//! Writes are stored in the commit that carries out the answer, or not at all. `admit`, `arrive`
//! and `decide` may write, `route` may only read, and `configure` may do neither.

use std::time::Duration;

pub use crate::bindings::wit::StateError as Error;
use crate::host;

/// The longest key. The shortest has one byte.
pub const KEY_BYTES_MAX: usize = 256;
/// The longest value.
pub const VALUE_BYTES_MAX: usize = 16 << 10;

pub fn get(key: &str) -> Option<Vec<u8>> {
    host::state_get(key)
}

/// None if the key is absent, or its value is not a counter.
pub fn counter(key: &str) -> Option<i64> {
    str::from_utf8(&get(key)?).ok()?.parse().ok()
}

/// How long until a key expires. None if it is absent, or never does.
pub fn lifetime(key: &str) -> Option<Duration> {
    host::state_lifetime(key).map(Duration::from_millis)
}

/// Writes a key, which expires after `lifetime` if that is given.
pub fn set(key: &str, value: impl AsRef<[u8]>, lifetime: Option<Duration>) -> Result<(), Error> {
    host::state_set(key, value.as_ref(), lifetime.map(milliseconds))
}

/// Adds to a counter, which is a value in decimal digits, and gives the sum. An absent key counts
/// as 0, and only then does `lifetime` apply.
pub fn add(key: &str, amount: i64, lifetime: Option<Duration>) -> Result<i64, Error> {
    host::state_add(key, amount, lifetime.map(milliseconds))
}

pub fn delete(key: &str) {
    host::state_delete(key);
}

pub(crate) fn milliseconds(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
