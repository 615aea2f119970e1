//! The writer's loop: it feeds the pipeline, and carries out its announcements.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use postroad_core::{
    Disk, Ledger,
    ledger::Context,
    pipeline::{Announcement, CommitLog, Limits, Next, Pipeline},
};
use postroad_model::{Result, error, text};

use super::{Completion, Inbox, Input, Reads, timekeeper::Timekeeper};
use crate::shared::Shared;

const DISK_CHECK_INTERVAL: Duration = Duration::from_millis(100);
const IDLE_DISK_CHECK_INTERVAL: Duration = Duration::from_secs(1);
const DISK_CHECK_BYTES: u64 = 1 << 20;

/// Starts the thread. Its failure is the computer's.
pub(crate) fn start(
    shared: Arc<Shared>,
    ledger: Ledger,
    log: impl CommitLog + Send + 'static,
    inbox: Inbox,
    disk_floor: u64,
) -> Result<JoinHandle<()>> {
    let runtime = tokio::runtime::Handle::current();
    let run = move || {
        // It spawns the actors of new queues.
        let _runtime = runtime.enter();
        let thread = Thread {
            shared: &shared,
            pipeline: Pipeline::new(ledger, Limits::default()),
            timekeeper: Timekeeper::new(&shared),
            disk_floor,
            disk_checked: None,
        };
        let ended = catch_unwind(AssertUnwindSafe(|| thread.run(log, &inbox)));
        if let Err(error) = ended.unwrap_or_else(|_| {
            Err(error!(Other, "the writer met a broken invariant; start the computer again"))
        }) {
            shared.fail(error);
        }
    };
    let started = thread::Builder::new().name("writer".into()).spawn(run);
    started.map_err(|cause| error!(Io, "cannot start a thread: {cause}"))
}

struct Thread<'a> {
    shared: &'a Arc<Shared>,
    pipeline: Pipeline<Completion>,
    timekeeper: Timekeeper<'a>,
    disk_floor: u64,
    /// When free space was last looked at, and how much had been taken in by then.
    disk_checked: Option<(Instant, u64)>,
}

impl Thread<'_> {
    fn run(mut self, mut log: impl CommitLog, Inbox(inbox): &Inbox) -> Result<()> {
        let shared = self.shared;
        let disk = Reads::new(&shared.store);
        let (mut patience, mut stopping) = (Duration::ZERO, false);
        while !(stopping && self.pipeline.is_idle()) {
            let first = (!patience.is_zero()).then(|| inbox.recv_timeout(patience).ok());
            for input in first.flatten().into_iter().chain(inbox.try_iter()) {
                match input {
                    Input::Job(job) if !stopping => self.pipeline.submit(job),
                    Input::Job(_) | Input::Wake => {}
                    Input::Stop => {
                        stopping = true;
                        self.timekeeper.store(&mut self.pipeline);
                    }
                }
            }
            self.check_disk()?;
            let (now, wall) = shared.clock.stamp();
            let context =
                Context { now, wall, disk: &disk, keys: &shared.keyring, policy: &shared.policies };
            let next = self.pipeline.advance(context, &mut log, &|| self.timekeeper.changes())?;
            patience = match next {
                Next::Now => Duration::ZERO,
                Next::At(time) => time.since(now),
                Next::Never => {
                    // An old view of the store would keep deleted files on disk.
                    disk.refresh();
                    IDLE_DISK_CHECK_INTERVAL
                }
            };
            while let Some(announcement) = self.pipeline.poll_announcement() {
                self.announce(announcement);
            }
        }
        drop((log, disk));
        shared.store.close()
    }

    fn announce(&self, announcement: Announcement<Completion>) {
        let Announcement { mut batch, answers, total, changes, appended_at } = announcement;
        let shared = self.shared;
        shared.telemetry.meters.count(&batch, changes, shared.clock.now().since(appended_at));
        for span in &mut batch.spans {
            span.started_at = shared.clock.wall_at(span.started_at);
            span.ended_at = shared.clock.wall_at(span.ended_at);
        }
        shared.telemetry.record(batch.spans);
        shared.actors.deliver(shared, batch.view, batch.events);
        shared.status.count(total, &batch.discards);
        batch.problems.into_iter().for_each(|problem| shared.status.report(problem));
        answers.into_iter().for_each(|(done, outcomes)| done(outcomes));
    }

    /// RocksDB cannot even delete on a full disk, so intake stops well before that.
    fn check_disk(&mut self) -> Result<()> {
        let taken_in = self.pipeline.bytes_taken_in();
        if self.disk_checked.is_some_and(|(at, taken_in_then)| {
            taken_in - taken_in_then < DISK_CHECK_BYTES && at.elapsed() < DISK_CHECK_INTERVAL
        }) {
            return Ok(());
        }
        self.disk_checked = Some((Instant::now(), taken_in));
        let (free, floor) = (self.shared.store.free_bytes()?, self.disk_floor);
        let problem = (free < floor)
            .then(|| format!("{} free, and the floor is {}", text::size(free), text::size(floor)));
        self.shared.status.set_disk_problem(problem.clone());
        self.pipeline.set_disk_problem(problem);
        self.timekeeper.watch();
        if free >= floor && self.timekeeper.is_overdue() {
            self.timekeeper.store(&mut self.pipeline);
        }
        self.shared.store.reclaim(self.pipeline.total().1, free < floor)
    }
}
