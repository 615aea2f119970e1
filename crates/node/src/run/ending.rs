//! Taking a run apart. A stop, an abort and a failure all begin by stopping its tasks.

use std::sync::Arc;

use postroad_model::error;
use postroad_protocol::Reason;
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::task::TaskTracker;

use super::{
    handles::{Mailboxes, RunFailure, Writer},
    link::Links,
};
use crate::tasks::Tasks;

pub(super) struct Ending {
    pub(super) tasks: Tasks,
    pub(super) failure: RunFailure,
    pub(super) links: Arc<Links>,
    pub(super) farewell: Reason,
    pub(super) writer: Writer,
    pub(super) writer_thread: TaskTracker,
    pub(super) mailboxes: Arc<Mailboxes>,
    pub(super) actors: TaskTracker,
    /// The next run waits for it.
    pub(super) _permit: OwnedSemaphorePermit,
}

impl Ending {
    /// Waits for the run's tasks to be stopped, and then ends the rest.
    ///
    /// Sessions go first, or one could take the end of an actor for the deletion of its queue.
    /// The writer goes before the actors, since it starts those of new queues.
    pub(super) async fn run(self) {
        tokio::select! {
            biased;
            () = self.tasks.ended() => {}
            // Nothing supervises the computer actor, and without it no queue would answer again.
            _ = self.mailboxes.computer().wait(None) => {
                let error = error!(Other, "the computer actor has ended; start the computer again");
                self.failure.report(error);
                self.tasks.ended().await;
            }
        }
        self.links.close_all(&self.farewell);

        self.writer.stop();
        self.writer_thread.close();
        self.writer_thread.wait().await;

        // It takes the other actors with it.
        self.mailboxes.computer().stop(None);
        self.actors.close();
        self.actors.wait().await;
        // An actor may have spawned a task meanwhile, which is cancelled as it starts.
        self.tasks.ended().await;
    }
}
