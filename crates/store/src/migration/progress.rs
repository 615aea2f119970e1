//! Telling the log how a long task is getting on.

use std::time::{Duration, Instant};

const INTERVAL: Duration = Duration::from_secs(5);

pub(crate) struct Progress {
    task: String,
    /// How many records the task has, where that is known.
    pub(crate) total: Option<u64>,
    told_at: Instant,
}

impl Progress {
    pub(crate) fn begin(task: String, total: Option<u64>) -> Self {
        tracing::info!("{task}");
        Self { task, total, told_at: Instant::now() }
    }

    pub(crate) fn reach(&mut self, records: u64) {
        if self.told_at.elapsed() < INTERVAL {
            return;
        }
        self.told_at = Instant::now();
        match self.total.and_then(|total| (100 * records).checked_div(total)) {
            Some(percent) => tracing::info!("{}, {}% done", self.task, percent.min(100)),
            None => tracing::info!("{}, {records} done", self.task),
        }
    }
}
