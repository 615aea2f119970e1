//! What is known of the line that a link runs over.

use std::time::Duration;

/// As the connection estimates it now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LineEstimate {
    /// In bytes a second.
    pub rate: u64,
    pub round_trip: Duration,
    pub metered: bool,
}

impl LineEstimate {
    pub(super) fn bytes_in(self, time: Duration) -> u64 {
        (self.rate as f64 * time.as_secs_f64()) as u64
    }
}
