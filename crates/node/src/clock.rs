//! Where a computer reads the time.

use std::time::SystemTime;

use postroad_model::Timestamp;

pub(crate) struct Clock;

impl Clock {
    /// The time for timers.
    pub(crate) fn now(&self) -> Timestamp {
        wall_time()
    }

    /// A timer's time as it is shown.
    pub(crate) fn wall_at(&self, time: Timestamp) -> Timestamp {
        time
    }
}

/// The wall clock, for times that are only shown. No timer may depend on it.
pub(crate) fn wall_time() -> Timestamp {
    SystemTime::now().into()
}
