//! The writer's loop: gather, decide, write, announce.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, mpsc},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use postroad_core::{
    Ledger,
    ledger::{Context, Outcome},
};
use postroad_model::{Result, error, text};

use super::{
    Completion, Inbox, Job, Pace, Reads,
    syncer::{Syncer, Written},
    timekeeper::Timekeeper,
};
use crate::shared::Shared;

const BATCH_BYTES: u64 = 8 << 20;
const BATCH_PROPOSALS: usize = 8192;
/// For a smaller commit, waking another thread costs more than its sync holds up.
const OVERLAPPED_CHANGES: usize = 64;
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
    let syncer = Syncer::start(&shared)?;
    spawn("writer", &shared, move |shared| {
        let (disk_checked, unchecked_bytes, linger_until) = (None, 0, Instant::now());
        let mut thread = Thread {
            shared,
            ledger,
            syncer,
            timekeeper: Timekeeper::new(shared),
            disk_floor,
            disk_checked,
            unchecked_bytes,
            linger_until,
        };
        let ended = thread.run(&inbox);
        thread.syncer.stop();
        ended
    })
}

/// Starts a thread whose failure is the computer's.
pub(super) fn spawn(
    name: &str,
    shared: &Arc<Shared>,
    work: impl FnOnce(&Arc<Shared>) -> Result<()> + Send + 'static,
) -> Result<JoinHandle<()>> {
    let (shared, runtime) = (shared.clone(), tokio::runtime::Handle::current());
    let run = move || {
        // It spawns the actors of new queues.
        let _runtime = runtime.enter();
        let ended = catch_unwind(AssertUnwindSafe(|| work(&shared)));
        if let Err(error) = ended.unwrap_or_else(|_| {
            Err(error!(Other, "the writer met a broken invariant; start the computer again"))
        }) {
            shared.fail(error);
        }
    };
    let started = thread::Builder::new().name(name.into()).spawn(run);
    started.map_err(|cause| error!(Io, "cannot start a thread: {cause}"))
}

struct Thread<'a> {
    shared: &'a Arc<Shared>,
    ledger: Ledger,
    syncer: Syncer,
    timekeeper: Timekeeper<'a>,
    disk_floor: u64,
    disk_checked: Option<Instant>,
    unchecked_bytes: u64,
    linger_until: Instant,
}

impl Thread<'_> {
    fn run(&mut self, Inbox(inbox): &Inbox) -> Result<()> {
        let mut carried = None;
        loop {
            let first =
                carried.take().map_or_else(|| inbox.recv_timeout(IDLE_DISK_CHECK_INTERVAL), Ok);
            self.check_disk()?;
            match first {
                Ok(Job::Stop) | Err(mpsc::RecvTimeoutError::Disconnected) => break,
                Ok(Job::Wake) | Err(mpsc::RecvTimeoutError::Timeout) => {}
                Ok(first) => carried = self.commit(first, inbox)?,
            }
        }
        self.syncer.finish()?;
        self.timekeeper.store()?;
        self.shared.store.close()
    }

    /// Decides and writes one batch. Returns the job that the next must begin with, if any.
    fn commit(&mut self, first: Job, inbox: &mpsc::Receiver<Job>) -> Result<Option<Job>> {
        let shared = self.shared;
        let disk = Reads::new(&shared.store);
        let context = || {
            let (now, wall) = shared.clock.stamp();
            Context { now, wall, disk: &disk, keys: &shared.keyring, policy: &shared.policies }
        };
        let (completions, carried) = self.decide(first, inbox, context);
        let taken_in = self.ledger.batch_bytes();
        self.unchecked_bytes += taken_in;
        let mut batch = self.ledger.finish(context());
        self.timekeeper.complete(&mut batch);
        disk.check()?;
        self.syncer.finish()?;

        let overlap = batch.commit.sync && batch.commit.changes.len() >= OVERLAPPED_CHANGES;
        batch.commit.sync &= !overlap;
        let began = Instant::now();
        shared.store.write(&batch.commit)?;
        let written = Written { batch, completions, total: self.ledger.total(), began };
        match overlap {
            true => self.syncer.begin(written),
            false => written.announce(shared),
        }
        if taken_in > 0 {
            self.linger_until = Instant::now() + LINGER;
        }
        Ok(carried)
    }

    /// Decides jobs until none waits and the disk is free, or until the batch is full, which may be
    /// in the middle of one.
    fn decide<'c>(
        &mut self,
        first: Job,
        inbox: &mpsc::Receiver<Job>,
        context: impl Fn() -> Context<'c>,
    ) -> (Vec<(Completion, Vec<Outcome>)>, Option<Job>) {
        let (mut completions, mut decided, mut fastest) = (Vec::new(), 0, Pace::Unhurried);
        let mut next = Some(first);
        while let Some(Job::Decide { mut proposals, mut outcomes, pace, done }) = next {
            let (context, mut full) = (context(), false);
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
            next = if full { None } else { self.next_job(inbox, fastest) };
        }
        (completions, next)
    }

    /// Another job for a batch of this pace, unless it is time to write that.
    fn next_job(&mut self, inbox: &mpsc::Receiver<Job>, pace: Pace) -> Option<Job> {
        loop {
            let busy = self.syncer.is_busy();
            let patience = match pace {
                // No wake comes from a sync that fails.
                _ if busy => IDLE_DISK_CHECK_INTERVAL,
                Pace::Unhurried => self.linger_until.saturating_duration_since(Instant::now()),
                Pace::Prompt => Duration::ZERO,
            };
            let job = match patience.is_zero() {
                true => inbox.try_recv().ok(),
                false => inbox.recv_timeout(patience).ok(),
            };
            match job {
                Some(Job::Wake) => {}
                None if busy => {}
                job => return job,
            }
        }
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
        self.timekeeper.watch();
        if free >= floor && self.timekeeper.is_overdue() {
            self.syncer.finish()?;
            self.timekeeper.store()?;
        }
        self.shared.store.reclaim(self.ledger.total().1, free < floor)
    }
}
