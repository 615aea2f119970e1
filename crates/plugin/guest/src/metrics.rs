//! The plugin's own figures in the computer's `/metrics`.
//!
//! A plugin has 64 counters and gauges, with names of at most 64 bytes. Others are dropped.

use crate::host;

/// Adds to a counter, once the answer is carried out.
pub fn count(name: &str, amount: u64) {
    host::count(name, amount);
}

/// Sets a gauge, once the answer is carried out.
pub fn gauge(name: &str, value: f64) {
    host::gauge(name, value);
}
