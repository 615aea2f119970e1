//! The one thread that changes stored state.
//!
//! It takes all the proposals that came in during the last write, has the ledger decide them,
//! writes the result as one batch with one fsync, and only then lets anyone hear of it.

use std::{
    cell::RefCell,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, mpsc},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use bytes::Bytes;
use postroad_core::{
    Disk, Entry, Key, Ledger, Stored,
    ledger::{Batch, Context, Outcome, Proposal},
};
use postroad_model::{Error, Result, error, internal::Committed, text};
use postroad_store::Store;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use crate::shared::{Shared, now};

/// How much may be waiting for the disk. Past it, clients and peers are not read from.
const INTAKE_BYTES: u32 = 48 << 20;
/// What a request costs in memory beyond its bytes on the wire.
const REQUEST_OVERHEAD_BYTES: usize = 1024;
const BATCH_BYTES: u64 = 8 << 20;
const BATCH_PROPOSALS: usize = 8192;
const DISK_CHECK_INTERVAL: Duration = Duration::from_millis(100);
const IDLE_DISK_CHECK_INTERVAL: Duration = Duration::from_secs(1);
const DISK_CHECK_BYTES: u64 = 1 << 20;

type Completion = Box<dyn FnOnce(Vec<Outcome>) + Send>;

enum Job {
    Decide {
        proposals: std::vec::IntoIter<Proposal>,
        outcomes: Vec<Outcome>,
        done: Option<Completion>,
    },
    Stop,
}

impl Job {
    fn new(proposals: Vec<Proposal>, done: Option<Completion>) -> Self {
        Self::Decide {
            outcomes: Vec::with_capacity(proposals.len()),
            proposals: proposals.into_iter(),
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

    /// Calls `done` on the writer thread, once the outcomes are on disk; never if it stops first.
    pub(crate) fn submit(
        &self,
        proposals: Vec<Proposal>,
        done: impl FnOnce(Vec<Outcome>) + Send + 'static,
    ) {
        self.jobs.send(Job::new(proposals, Some(Box::new(done)))).ok();
    }

    /// For proposals whose outcome comes back as events.
    pub(crate) fn propose(&self, proposal: Proposal) {
        self.jobs.send(Job::new(vec![proposal], None)).ok();
    }

    /// Cancelling it does not withdraw the proposal.
    pub(crate) async fn decide(&self, proposal: Proposal) -> Result<Committed> {
        let (done, outcomes) = oneshot::channel();
        self.submit(vec![proposal], |outcomes| drop(done.send(outcomes)));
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
        self.submit(Vec::new(), |_| drop((room, done.send(()))));
        reached.await.is_ok()
    }

    /// Ends the thread, after all that was submitted before.
    pub(crate) fn stop(&self) {
        self.jobs.send(Job::Stop).ok();
    }
}

pub(crate) fn start(
    shared: Arc<Shared>,
    ledger: Ledger,
    inbox: Inbox,
    disk_floor: u64,
) -> Result<JoinHandle<()>> {
    let runtime = tokio::runtime::Handle::current();
    let work = move || {
        // It spawns the actors of new queues.
        let _runtime = runtime.enter();
        let thread =
            Thread { shared: &shared, ledger, disk_floor, disk_checked: None, unchecked_bytes: 0 };
        let ended = catch_unwind(AssertUnwindSafe(|| thread.run(&inbox)));
        if let Err(error) = ended.unwrap_or_else(|_| {
            Err(error!(Other, "the writer met a broken invariant; start the computer again"))
        }) {
            shared.fail(error);
        }
    };
    thread::Builder::new()
        .name("writer".into())
        .spawn(work)
        .map_err(|cause| error!(Io, "cannot start a thread: {cause}"))
}

struct Thread<'a> {
    shared: &'a Arc<Shared>,
    ledger: Ledger,
    disk_floor: u64,
    disk_checked: Option<Instant>,
    unchecked_bytes: u64,
}

impl Thread<'_> {
    fn run(mut self, Inbox(inbox): &Inbox) -> Result<()> {
        // A job that filled a batch before all of it was decided.
        let (mut stop, mut unfinished) = (false, None);
        while !stop {
            let first =
                unfinished.take().map_or_else(|| inbox.recv_timeout(IDLE_DISK_CHECK_INTERVAL), Ok);
            self.check_disk()?;
            let first = match first {
                Err(mpsc::RecvTimeoutError::Timeout) => continue,
                job => job.unwrap_or(Job::Stop),
            };
            let shared = self.shared;
            let disk = Reads::new(&shared.store);
            let context = Context {
                now: now(),
                disk: &disk,
                keys: &shared.keyring,
                policy: &shared.policies,
            };
            let (mut completions, mut decided) = (Vec::new(), 0);
            for job in [first].into_iter().chain(inbox.try_iter()) {
                let Job::Decide { mut proposals, mut outcomes, done } = job else {
                    stop = true;
                    break;
                };
                let mut full = false;
                while !full && let Some(proposal) = proposals.next() {
                    outcomes.push(self.ledger.decide(proposal, context));
                    decided += 1;
                    full = decided >= BATCH_PROPOSALS || self.ledger.batch_bytes() >= BATCH_BYTES;
                }
                if proposals.len() > 0 {
                    unfinished = Some(Job::Decide { proposals, outcomes, done });
                } else {
                    completions.extend(done.map(|done| (done, outcomes)));
                }
                if full {
                    break;
                }
            }
            self.unchecked_bytes += self.ledger.batch_bytes();
            let batch = self.ledger.finish(context);
            disk.check()?;
            let began = Instant::now();
            shared.store.write(&batch.commit)?;
            shared.telemetry.meters.count(&batch, began.elapsed());
            self.announce(batch);
            completions.into_iter().for_each(|(done, outcomes)| done(outcomes));
        }
        self.shared.store.close()
    }

    fn announce(&self, batch: Batch) {
        let shared = self.shared;
        shared.telemetry.record(batch.spans);
        shared.actors.deliver(shared, batch.view, batch.events);
        shared.status.count(self.ledger.total(), &batch.discards);
        batch.problems.into_iter().for_each(|problem| shared.status.report(problem));
    }

    /// RocksDB cannot even delete on a full disk, so intake stops well before that.
    fn check_disk(&mut self) -> Result<()> {
        if self.unchecked_bytes < DISK_CHECK_BYTES
            && self.disk_checked.is_some_and(|at| at.elapsed() < DISK_CHECK_INTERVAL)
        {
            return Ok(());
        }
        (self.disk_checked, self.unchecked_bytes) = (Some(Instant::now()), 0);
        let (free, floor) = (self.shared.store.free_bytes()?, self.disk_floor);
        let problem = (free < floor)
            .then(|| format!("{} free, and the floor is {}", text::size(free), text::size(floor)));
        self.shared.status.set_disk_problem(problem.clone());
        self.ledger.set_disk_problem(problem);
        self.shared.store.reclaim(self.ledger.total().1, free < floor)
    }
}

/// The store as the ledger reads it, keeping the first failure for the writer to act on.
pub(crate) struct Reads<'a> {
    store: &'a Store,
    failure: RefCell<Option<Error>>,
}

impl<'a> Reads<'a> {
    pub(crate) fn new(store: &'a Store) -> Self {
        Self { store, failure: RefCell::default() }
    }

    /// Fails if a read has, in which case nothing that was decided since may be written.
    pub(crate) fn check(&self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }

    fn checked<T>(&self, read: Result<Option<T>>) -> Option<T> {
        read.unwrap_or_else(|error| {
            self.failure.borrow_mut().get_or_insert(error);
            None
        })
    }
}

impl Disk for Reads<'_> {
    fn entry(&self, key: Key) -> Option<Entry> {
        self.checked(self.store.entry(key))
    }

    fn message(&self, key: Key) -> Option<Arc<Stored>> {
        self.checked(self.store.message(key))
    }

    fn history(&self, key: &str) -> Option<Bytes> {
        self.checked(self.store.history(key))
    }
}
