//! Syncs one large commit while the writer decides the next.
//!
//! The next is written only once this one is on disk, so the log never holds two that are unsynced.

use std::{
    sync::{Arc, mpsc},
    thread::JoinHandle,
    time::Instant,
};

use postroad_core::ledger::{Batch, Outcome};
use postroad_model::{Result, error};

use super::{Completion, Job, thread::spawn};
use crate::shared::Shared;

/// A batch that has been written, and that nobody has heard of.
pub(super) struct Written {
    pub(super) batch: Batch,
    pub(super) completions: Vec<(Completion, Vec<Outcome>)>,
    /// The messages and bytes that the computer holds after it.
    pub(super) total: (u64, u64),
    pub(super) began: Instant,
}

impl Written {
    /// Call it once the batch, and all before it, is on disk.
    pub(super) fn announce(self, shared: &Arc<Shared>) {
        let Self { batch, completions, total, began } = self;
        shared.telemetry.meters.count(&batch, began.elapsed());
        shared.telemetry.record(batch.spans);
        shared.actors.deliver(shared, batch.view, batch.events);
        shared.status.count(total, &batch.discards);
        batch.problems.into_iter().for_each(|problem| shared.status.report(problem));
        completions.into_iter().for_each(|(done, outcomes)| done(outcomes));
    }
}

pub(super) struct Syncer {
    written: mpsc::Sender<Written>,
    synced: mpsc::Receiver<()>,
    busy: bool,
    thread: JoinHandle<()>,
}

impl Syncer {
    pub(super) fn start(shared: &Arc<Shared>) -> Result<Self> {
        let ((written, waiting), (done, synced)) = (mpsc::channel::<Written>(), mpsc::channel());
        let thread = spawn("syncer", shared, move |shared| {
            for written in waiting {
                // Before the writer can learn of it, which knows only that the thread has ended.
                shared.store.sync().inspect_err(|error| shared.fail(error.clone()))?;
                written.announce(shared);
                done.send(()).ok();
                shared.writer.jobs.send(Job::Wake).ok();
            }
            Ok(())
        })?;
        Ok(Self { written, synced, busy: false, thread })
    }

    pub(super) fn begin(&mut self, written: Written) {
        self.busy = true;
        self.written.send(written).ok();
    }

    /// Whether a `Job::Wake` is still to come.
    pub(super) fn is_busy(&mut self) -> bool {
        match self.busy.then(|| self.synced.try_recv()) {
            Some(Ok(())) => self.busy = false,
            Some(Err(mpsc::TryRecvError::Empty)) => return true,
            _ => {}
        }
        false
    }

    /// Waits for the thread's end, so that it is not left with the last handle of the store.
    pub(super) fn stop(self) {
        drop(self.written);
        self.thread.join().ok();
    }

    /// Waits until the last batch has been synced and announced.
    pub(super) fn finish(&mut self) -> Result<()> {
        match std::mem::take(&mut self.busy) {
            true => self.synced.recv().map_err(|_| error!(Storage, "a sync has failed")),
            false => Ok(()),
        }
    }
}
