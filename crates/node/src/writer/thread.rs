//! The writer's loop: gather, decide, write, announce.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, mpsc},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use postroad_core::{
    Ledger,
    ledger::{Batch, Context, Outcome},
};
use postroad_model::{Result, error, text};

use super::{Completion, Inbox, Job, Pace, Reads};
use crate::shared::{Shared, now};

const BATCH_BYTES: u64 = 8 << 20;
const BATCH_PROPOSALS: usize = 8192;
const DISK_CHECK_INTERVAL: Duration = Duration::from_millis(100);
const IDLE_DISK_CHECK_INTERVAL: Duration = Duration::from_secs(1);
const DISK_CHECK_BYTES: u64 = 1 << 20;
/// How long after taking in a message the writer expects another, and holds unhurried work for it.
const LINGER: Duration = Duration::from_millis(1);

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
        let thread = Thread {
            shared: &shared,
            ledger,
            disk_floor,
            disk_checked: None,
            unchecked_bytes: 0,
            linger_until: Instant::now(),
        };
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
    linger_until: Instant,
}

impl Thread<'_> {
    fn run(mut self, Inbox(inbox): &Inbox) -> Result<()> {
        let mut carried = None;
        loop {
            let first =
                carried.take().map_or_else(|| inbox.recv_timeout(IDLE_DISK_CHECK_INTERVAL), Ok);
            self.check_disk()?;
            match first {
                Ok(Job::Stop) | Err(mpsc::RecvTimeoutError::Disconnected) => break,
                Ok(first) => carried = self.commit(first, inbox)?,
                Err(mpsc::RecvTimeoutError::Timeout) => {}
            }
        }
        self.shared.store.close()
    }

    /// Decides and writes one batch. Returns the job that the next must begin with, if any.
    fn commit(&mut self, first: Job, inbox: &mpsc::Receiver<Job>) -> Result<Option<Job>> {
        let shared = self.shared;
        let disk = Reads::new(&shared.store);
        let context =
            Context { now: now(), disk: &disk, keys: &shared.keyring, policy: &shared.policies };
        let (completions, carried) = self.decide(first, inbox, context);
        let taken_in = self.ledger.batch_bytes();
        self.unchecked_bytes += taken_in;
        let batch = self.ledger.finish(context);
        disk.check()?;
        let began = Instant::now();
        shared.store.write(&batch.commit)?;
        shared.telemetry.meters.count(&batch, began.elapsed());
        self.announce(batch);
        completions.into_iter().for_each(|(done, outcomes)| done(outcomes));
        if taken_in > 0 {
            self.linger_until = Instant::now() + LINGER;
        }
        Ok(carried)
    }

    /// Decides jobs until none waits or the batch is full, which may be in the middle of one.
    fn decide(
        &mut self,
        first: Job,
        inbox: &mpsc::Receiver<Job>,
        context: Context<'_>,
    ) -> (Vec<(Completion, Vec<Outcome>)>, Option<Job>) {
        let (mut completions, mut decided, mut fastest) = (Vec::new(), 0, Pace::Unhurried);
        let mut next = Some(first);
        while let Some(Job::Decide { mut proposals, mut outcomes, pace, done }) = next {
            let mut full = false;
            while !full && let Some(proposal) = proposals.next() {
                outcomes.push(self.ledger.decide(proposal, context));
                decided += 1;
                full = decided >= BATCH_PROPOSALS || self.ledger.batch_bytes() >= BATCH_BYTES;
            }
            if proposals.len() > 0 {
                return (completions, Some(Job::Decide { proposals, outcomes, pace, done }));
            }
            completions.extend(done.map(|done| (done, outcomes)));
            fastest = fastest.max(pace);
            next = match self.linger_until.checked_duration_since(Instant::now()) {
                _ if full => None,
                Some(linger) if fastest == Pace::Unhurried => inbox.recv_timeout(linger).ok(),
                _ => inbox.try_recv().ok(),
            };
        }
        (completions, next)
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
