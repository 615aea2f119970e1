use postroad_model::{Error, text};
use tokio::sync::watch;

use crate::tasks::{Tasks, stopping};

/// Ends a run whose state in memory can no longer be trusted. The next run recovers from the store.
#[derive(Clone)]
pub(crate) struct RunFailure {
    cause: watch::Sender<Option<Error>>,
    tasks: Tasks,
}

impl RunFailure {
    pub(crate) fn new(tasks: Tasks) -> Self {
        Self { cause: watch::Sender::default(), tasks }
    }

    /// Only the first cause is kept, since the others follow from it.
    pub(crate) fn report(&self, error: Error) {
        self.tasks.stop();
        self.cause.send_if_modified(|cause| {
            let is_first = cause.is_none();
            if is_first {
                tracing::error!("stopping: {}", text::escape_control(error.message()));
                *cause = Some(error);
            }
            is_first
        });
    }

    pub(crate) fn has_happened(&self) -> bool {
        self.cause.borrow().is_some()
    }

    pub(crate) async fn wait(&self) -> Error {
        let mut causes = self.cause.subscribe();
        let cause = causes.wait_for(Option::is_some).await.map(|cause| cause.clone());
        cause.ok().flatten().unwrap_or_else(stopping)
    }
}
