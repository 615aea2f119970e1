//! The one thread that changes stored state.
//!
//! It takes all the proposals that came in during the last write, has the ledger decide them,
//! writes the result as one batch with one fsync, and only then lets anyone hear of it.

mod reads;
mod syncer;
mod thread;
mod timekeeper;

use std::sync::{Arc, mpsc};

use postroad_core::ledger::{Outcome, Proposal};
use postroad_model::{Result, error};
use postroad_protocol::Committed;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

pub(crate) use self::{reads::Reads, thread::start};

/// How much may be waiting for the disk. Past it, clients and peers are not read from.
const INTAKE_BYTES: u32 = 48 << 20;
/// What a request costs in memory beyond its bytes on the wire.
const REQUEST_OVERHEAD_BYTES: usize = 1024;

/// Whether proposals are worth a sync of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Pace {
    /// Nobody waits for them. Were they written at once, the next send would wait for two syncs.
    Unhurried,
    Prompt,
}

type Completion = Box<dyn FnOnce(Vec<Outcome>) + Send>;

enum Job {
    Decide {
        proposals: std::vec::IntoIter<Proposal>,
        outcomes: Vec<Outcome>,
        pace: Pace,
        done: Option<Completion>,
    },
    /// The syncer has finished.
    Wake,
    Stop,
}

impl Job {
    fn new(proposals: Vec<Proposal>, pace: Pace, done: Option<Completion>) -> Self {
        Self::Decide {
            outcomes: Vec::with_capacity(proposals.len()),
            proposals: proposals.into_iter(),
            pace,
            done,
        }
    }
}

/// The way to the writer thread. Proposals are decided in the order they are submitted.
pub(crate) struct Writer {
    jobs: mpsc::Sender<Job>,
    intake: Arc<Semaphore>,
}

pub(crate) struct Inbox(mpsc::Receiver<Job>);

impl Writer {
    pub(crate) fn new() -> (Self, Inbox) {
        let (jobs, inbox) = mpsc::channel();
        (Self { jobs, intake: Arc::new(Semaphore::new(INTAKE_BYTES as usize)) }, Inbox(inbox))
    }

    /// Waits for room for requests from outside. Keep the permit until they are decided.
    /// The actors' own proposals need none, or a full computer could not empty itself.
    pub(crate) async fn room(&self, requests: usize, bytes: usize) -> OwnedSemaphorePermit {
        let cost = u32::try_from(bytes + requests * REQUEST_OVERHEAD_BYTES).unwrap_or(u32::MAX);
        self.intake
            .clone()
            .acquire_many_owned(cost.min(INTAKE_BYTES))
            .await
            .expect("it is never closed")
    }

    /// Calls `done`, which must not block, once the outcomes are on disk; never if it stops first.
    pub(crate) fn submit(
        &self,
        proposals: Vec<Proposal>,
        pace: Pace,
        done: impl FnOnce(Vec<Outcome>) + Send + 'static,
    ) {
        self.jobs.send(Job::new(proposals, pace, Some(Box::new(done)))).ok();
    }

    /// For proposals whose outcome comes back as events.
    pub(crate) fn propose(&self, proposal: Proposal) {
        let departures = matches!(proposal, Proposal::Settle { .. });
        let pace = if departures { Pace::Unhurried } else { Pace::Prompt };
        self.jobs.send(Job::new(vec![proposal], pace, None)).ok();
    }

    /// Cancelling it does not withdraw the proposal.
    pub(crate) async fn decide(&self, proposal: Proposal) -> Result<Committed> {
        let (done, outcomes) = oneshot::channel();
        self.submit(vec![proposal], Pace::Prompt, |outcomes| drop(done.send(outcomes)));
        match outcomes.await.unwrap_or_default().pop() {
            Some(Outcome::Done(outcome)) => outcome,
            _ => Err(error!(
                OutcomeUnknown,
                "the computer stopped before it answered; check once it is back"
            )),
        }
    }

    /// Waits until all that was submitted before has been announced. False if it has stopped.
    pub(crate) async fn catch_up(&self) -> bool {
        let (room, (done, reached)) = (self.room(1, 0).await, oneshot::channel());
        self.submit(Vec::new(), Pace::Prompt, |_| drop((room, done.send(()))));
        reached.await.is_ok()
    }

    /// Ends the thread, after all that was submitted before.
    pub(crate) fn stop(&self) {
        self.jobs.send(Job::Stop).ok();
    }
}
