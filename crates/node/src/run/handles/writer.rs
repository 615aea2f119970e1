//! The way to the writer thread.

use std::sync::{Arc, mpsc};

use bytes::Bytes;
pub(crate) use postroad_core::pipeline::Pace;
use postroad_core::{
    audit::{Act, Caller},
    inquiry::{Answers, Round},
    ledger::{Management, Outcome, Proposal, SetupStep},
    pipeline::{Job, Origin},
};
use postroad_model::{Error, Result, User, error};
use postroad_protocol::{
    Committed,
    call::AnyChange,
    import::{Import, Imported},
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::pending_act::{PendingAct, Progress};
use crate::Wake;

/// How much may be waiting for the disk. Past it, clients and peers are not read from.
const INTAKE_BYTES: u32 = 48 << 20;
/// The same for what waits for plugins, so that a slow one cannot take the room of other work.
const HELD_BYTES: u32 = 24 << 20;
/// What a request costs in memory beyond its bytes on the wire.
const REQUEST_OVERHEAD_BYTES: usize = 1024;

pub(crate) type Completion = Box<dyn FnOnce(Vec<Outcome>) + Send>;

pub(crate) enum Input {
    Job(Job<Completion>),
    /// The plugins have answered.
    Round(Round),
    /// The commit log has made more commits durable, or has failed.
    Wake,
    Stop,
    Abort,
}

/// Proposals are decided in the order they are submitted, unless they wait for plugins. Then only
/// those of one origin keep their order.
#[derive(Clone)]
pub(crate) struct Writer {
    jobs: mpsc::Sender<Input>,
    intake: Arc<Semaphore>,
    held: Arc<Semaphore>,
    origin: Option<Origin>,
}

pub(crate) struct Inbox(pub(crate) mpsc::Receiver<Input>);

impl Writer {
    pub(crate) fn new() -> (Self, Inbox) {
        let (jobs, inbox) = mpsc::channel();
        let [intake, held] =
            [INTAKE_BYTES, HELD_BYTES].map(|it| Arc::new(Semaphore::new(it as usize)));
        (Self { jobs, intake, held, origin: None }, Inbox(inbox))
    }

    /// The same writer, for the proposals of one origin.
    pub(crate) fn of(&self, origin: Origin) -> Self {
        Self { origin: Some(origin), ..self.clone() }
    }

    /// Waits for room for requests from outside. Keep the permit until they are decided.
    /// The actors' own proposals need none, or a full computer could not empty itself.
    pub(crate) async fn room(&self, requests: usize, bytes: usize) -> OwnedSemaphorePermit {
        take(&self.intake, INTAKE_BYTES, requests, bytes).await
    }

    /// The same for requests that may be held for plugins.
    pub(crate) async fn room_to_wait(&self, requests: usize, bytes: usize) -> OwnedSemaphorePermit {
        take(&self.held, HELD_BYTES, requests, bytes).await
    }

    /// Calls `done`, which must not block, once the outcomes are durable. If the writer stops
    /// first, `done` is never called.
    pub(crate) fn submit(
        &self,
        proposals: Vec<Proposal>,
        pace: Pace,
        done: impl FnOnce(Vec<Outcome>) + Send + 'static,
    ) {
        self.submit_answered((proposals, Vec::new()), pace, done);
    }

    /// The same, with what plugins have said of the first proposals.
    pub(crate) fn submit_answered(
        &self,
        (proposals, answers): (Vec<Proposal>, Vec<Answers>),
        pace: Pace,
        done: impl FnOnce(Vec<Outcome>) + Send + 'static,
    ) {
        let job = Job::new(proposals, pace, Box::new(done) as Completion).with_answers(answers);
        self.jobs.send(Input::Job(job.from(self.origin))).ok();
    }

    pub(crate) fn end_round(&self, round: Round) {
        self.jobs.send(Input::Round(round)).ok();
    }

    /// For proposals whose outcome comes back as events.
    pub(crate) fn propose(&self, proposal: Proposal) {
        self.jobs.send(Input::Job(Job::unanswered(proposal).from(self.origin))).ok();
    }

    /// Cancelling it does not withdraw the proposal.
    pub(crate) async fn decide(&self, proposal: Proposal) -> Result<Committed> {
        let Some(Outcome::Done(outcome)) = self.outcome(proposal).await else {
            return Err(unanswered());
        };
        outcome
    }

    /// Has the ledger decide a call, and returns the JSON of its answer.
    pub(crate) async fn call(&self, caller: &Caller, change: AnyChange) -> Result<Bytes> {
        let proposal = Proposal::Call(caller.clone(), Box::new(change));
        let Some(Outcome::Called(answer)) = self.outcome(proposal).await else {
            return Err(unanswered());
        };
        answer
    }

    pub(crate) async fn import(&self, user: User, import: Import) -> Result<Imported> {
        let proposal = Proposal::Import(user, Box::new(import));
        let Some(Outcome::Imported(imported)) = self.outcome(proposal).await else {
            return Err(unanswered());
        };
        imported
    }

    pub(crate) async fn setup_step(&self, step: SetupStep) -> Result<()> {
        self.decide(Proposal::Setup(Box::new(step))).await.map(drop)
    }

    /// Has the ledger check and make a change for a user.
    pub(crate) async fn manage(&self, user: &User, order: Management) -> Result<()> {
        self.decide(Proposal::Manage(user.clone(), Box::new(order))).await.map(drop)
    }

    /// Waits until an audit record is durable. So each connection has only so many under way.
    pub(crate) async fn record(&self, act: Act) -> Result<()> {
        self.decide(Proposal::Record(act)).await.map(drop)
    }

    /// There is none if the writer stops first. The first proposal of a task takes its audit record.
    async fn outcome(&self, mut proposal: Proposal) -> Option<Outcome> {
        let pending = PendingAct::current()
            .filter(|it| proposal.can_carry_record() && it.get().1 != Progress::Recorded);
        if let Some(pending) = &pending {
            proposal = Proposal::Recorded(pending.claim(), Box::new(proposal));
        }
        let (done, outcomes) = oneshot::channel();
        self.submit(vec![proposal], Pace::Prompt, |outcomes| drop(done.send(outcomes)));
        let outcome = outcomes.await.ok()?.pop()?;
        if let Some(pending) = pending.filter(|_| outcome.error().is_some()) {
            pending.set(Progress::Refused);
        }
        Some(outcome)
    }

    /// Waits until all that was submitted before has been announced, but for what other origins have
    /// waiting for plugins. False if it has stopped.
    pub(crate) async fn catch_up(&self) -> bool {
        let (room, (done, reached)) = (self.room(1, 0).await, oneshot::channel());
        self.submit(Vec::new(), Pace::Prompt, |_| drop((room, done.send(()))));
        reached.await.is_ok()
    }

    /// For the log to call when it has news.
    pub(crate) fn waker(&self) -> Wake {
        let jobs = self.jobs.clone();
        Box::new(move || drop(jobs.send(Input::Wake)))
    }

    /// Ends the thread, after all that was submitted before.
    pub(crate) fn stop(&self) {
        self.jobs.send(Input::Stop).ok();
    }

    /// Ends the thread at once. What has not been answered never is.
    pub(crate) fn abort(&self) {
        self.jobs.send(Input::Abort).ok();
    }
}

async fn take(
    room: &Arc<Semaphore>,
    all: u32,
    requests: usize,
    bytes: usize,
) -> OwnedSemaphorePermit {
    let cost = u32::try_from(bytes + requests * REQUEST_OVERHEAD_BYTES).unwrap_or(u32::MAX);
    room.clone().acquire_many_owned(cost.min(all)).await.expect("it is never closed")
}

fn unanswered() -> Error {
    error!(OutcomeUnknown, "the computer stopped before it answered; check once it is back")
}
