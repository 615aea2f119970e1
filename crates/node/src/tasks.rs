//! Tasks that end together.

use postroad_model::{Error, Result, error};
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TrackedFuture},
};

/// The tasks of a host or of a run. Clones are handles to the same ones.
#[derive(Clone, Default)]
pub(crate) struct Tasks {
    tracker: TaskTracker,
    stopping: CancellationToken,
}

impl Tasks {
    /// Runs a task until it ends or all are stopped.
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tracker.spawn(self.stopping.clone().run_until_cancelled_owned(task));
    }

    /// Counts a task that someone else spawns and cancels, so that `ended` waits for it too.
    pub(crate) fn track<F: Future>(&self, task: F) -> TrackedFuture<F> {
        self.tracker.track_future(task)
    }

    /// Does work that blocks, on another thread. Neither cancelling nor a stop interrupts it.
    pub(crate) async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        self.tracker.spawn_blocking(work).await.map_err(|_| stopping())
    }

    /// Cancels every task, and any that is spawned later.
    pub(crate) fn stop(&self) {
        self.stopping.cancel();
        self.tracker.close();
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.stopping.is_cancelled()
    }

    /// Waits until they are told to stop.
    pub(crate) async fn stopped(&self) {
        self.stopping.cancelled().await;
    }

    /// Waits until they have been stopped and none is left.
    pub(crate) async fn ended(&self) {
        self.tracker.wait().await;
    }
}

pub(crate) fn stopping() -> Error {
    error!(ServiceUnavailable, "the computer is stopping; try again once it is back")
}
