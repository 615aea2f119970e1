//! The writer's loop: it feeds the pipeline, and carries out its announcements.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use postroad_core::{
    Disk, Ledger,
    inquiry::Round,
    ledger::{Context, Proposal},
    pipeline::{Announcement, CommitLog, Job, Limits, Next, Pipeline},
};
use postroad_model::{Result, error, text};
use postroad_store::Store;
use tokio_util::task::TaskTracker;

use super::timekeeper::Timekeeper;
use crate::{
    AUDIT_LOG_TARGET, Keyring,
    clock::Clock,
    plugins::Asker,
    reads::Reads,
    replication::Presence,
    run::{
        actors::Dispatcher,
        handles::{Completion, Inbox, Input, Latest, Mailboxes, RunFailure, Writer},
        policy::Policies,
    },
    status::Status,
    tasks::Tasks,
    telemetry::Telemetry,
};

const DISK_CHECK_INTERVAL: Duration = Duration::from_millis(100);
const IDLE_DISK_CHECK_INTERVAL: Duration = Duration::from_secs(1);
const DISK_CHECK_BYTES: u64 = 1 << 20;

/// What the thread uses.
pub(crate) struct WriterThread {
    pub(crate) store: Arc<Store>,
    pub(crate) clock: Arc<Clock>,
    pub(crate) keyring: Arc<Keyring>,
    pub(crate) status: Arc<Status>,
    pub(crate) telemetry: Arc<Telemetry>,
    pub(crate) disk_floor: u64,
    pub(crate) presence: Latest<Presence>,
    pub(crate) policies: Policies,
    pub(crate) asker: Arc<Asker>,
    /// For rounds to come back by.
    pub(crate) writer: Writer,
    pub(crate) tasks: Tasks,
    pub(crate) mailboxes: Arc<Mailboxes>,
    pub(crate) dispatcher: Dispatcher,
    pub(crate) failure: RunFailure,
}

impl WriterThread {
    /// Starts the thread, which `tracker` counts until it has dropped the log. Its failure is the
    /// run's.
    pub(crate) fn start(
        self,
        ledger: Ledger,
        log: impl CommitLog + Send + 'static,
        inbox: Inbox,
        tracker: &TaskTracker,
    ) -> Result<()> {
        let (runtime, alive) = (tokio::runtime::Handle::current(), tracker.token());
        let run = move || {
            // It spawns the actors of new queues.
            let _runtime = runtime.enter();
            self.run(ledger, log, inbox);
            drop(alive);
        };
        let started = thread::Builder::new().name("writer".into()).spawn(run);
        started.map(drop).map_err(|cause| error!(Io, "cannot start a thread: {cause}"))
    }

    fn run(self, ledger: Ledger, log: impl CommitLog, inbox: Inbox) {
        let thread = Thread {
            handles: &self,
            pipeline: Pipeline::new(ledger, Limits::default()),
            timekeeper: Timekeeper::new(&self.clock, &self.mailboxes),
            disk_checked: None,
        };
        let ended = catch_unwind(AssertUnwindSafe(|| thread.run(log, &inbox)));
        if let Err(error) = ended.unwrap_or_else(|_| {
            Err(error!(Other, "the writer met a broken invariant; start the computer again"))
        }) {
            self.failure.report(error);
        }
    }
}

struct Thread<'a> {
    handles: &'a WriterThread,
    pipeline: Pipeline<Completion>,
    timekeeper: Timekeeper<'a>,
    /// When free space was last looked at, and how much had been taken in by then.
    disk_checked: Option<(Instant, u64)>,
}

impl Thread<'_> {
    fn run(mut self, mut log: impl CommitLog, Inbox(inbox): &Inbox) -> Result<()> {
        let handles = self.handles;
        let disk = Reads::new(&handles.store);
        let (mut patience, mut stopping) = (Duration::ZERO, false);
        while !(stopping && self.pipeline.is_idle()) {
            let first = (!patience.is_zero()).then(|| inbox.recv_timeout(patience).ok());
            for input in first.flatten().into_iter().chain(inbox.try_iter()) {
                match input {
                    Input::Job(job) if !stopping => self.pipeline.submit(job),
                    Input::Round(round) => self.pipeline.handle_round(round),
                    Input::Job(_) | Input::Wake => {}
                    Input::Abort => return Ok(()),
                    Input::Stop => {
                        stopping = true;
                        self.pipeline.submit(Job::unanswered(Proposal::CountRefusals));
                        self.timekeeper.store(&mut self.pipeline);
                    }
                }
            }
            self.check_disk()?;
            let (now, wall) = handles.clock.stamp();
            let context = Context {
                now,
                wall,
                disk: &disk,
                keys: &*handles.keyring,
                policy: &handles.policies,
            };
            let next = self.pipeline.advance(context, &mut log, &|| self.timekeeper.changes())?;
            handles.asker.show_state(self.pipeline.plugin_state());
            self.pipeline.poll_rounds(context).into_iter().for_each(|round| self.ask(round));
            patience = match next {
                Next::Now => Duration::ZERO,
                Next::At(time) => time.since(now),
                Next::Never => {
                    // An old RocksDB snapshot would keep deleted files on disk.
                    disk.refresh();
                    IDLE_DISK_CHECK_INTERVAL
                }
            };
            while let Some(announcement) = self.pipeline.poll_announcement() {
                self.announce(announcement);
            }
        }
        Ok(())
    }

    fn ask(&self, round: Round) {
        let WriterThread { asker, writer, failure, tasks, .. } = self.handles;
        let (asker, writer, failure) = (asker.clone(), writer.clone(), failure.clone());
        tasks.spawn(async move {
            match asker.finish(round, |round, sitting| round.ask(sitting)).await {
                Ok(round) => writer.end_round(round),
                // Its jobs would wait for ever.
                Err(_) => failure
                    .report(error!(Other, "a plugin's thread failed; start the computer again")),
            }
        });
    }

    fn announce(&self, announcement: Announcement<Completion>) {
        let Announcement { mut batch, answers, total, changes, appended_at } = announcement;
        let handles = self.handles;
        handles.telemetry.meters.count(&batch, changes, handles.clock.now().since(appended_at));
        for span in &mut batch.spans {
            span.started_at = handles.clock.wall_at(span.started_at);
            // The clock may have been set back while the message waited.
            span.ended_at = handles.clock.wall_at(span.ended_at).max(span.started_at);
        }
        batch.tallies.iter().for_each(|tally| tally.0());
        handles.telemetry.record(batch.spans);
        handles.dispatcher.deliver(batch.view, batch.events);
        handles.status.count(total, &batch.discards);
        batch.problems.into_iter().for_each(|problem| handles.status.report(problem));
        for record in &batch.audit {
            tracing::info!(target: AUDIT_LOG_TARGET, "audit {}", serde_json::json!(record));
        }
        answers.into_iter().for_each(|(done, outcomes)| done(outcomes));
    }

    /// RocksDB cannot even delete on a full disk, so new messages are refused well before that.
    fn check_disk(&mut self) -> Result<()> {
        let taken_in = self.pipeline.bytes_taken_in();
        if self.disk_checked.is_some_and(|(at, taken_in_then)| {
            taken_in - taken_in_then < DISK_CHECK_BYTES && at.elapsed() < DISK_CHECK_INTERVAL
        }) {
            return Ok(());
        }
        self.disk_checked = Some((Instant::now(), taken_in));
        let (free, floor) = (self.handles.store.free_bytes()?, self.handles.disk_floor);
        let problem = (free < floor)
            .then(|| format!("{} free, and the floor is {}", text::size(free), text::size(floor)))
            .or_else(|| self.handles.presence.get().disk_problem);
        self.handles.status.set_disk_problem(problem.clone());
        self.pipeline.set_disk_problem(problem);
        // On a full disk, removals are the way out.
        self.pipeline.set_store_behind(free >= floor && self.handles.store.is_behind());
        self.timekeeper.watch();
        if free >= floor && self.timekeeper.is_overdue() {
            self.timekeeper.store(&mut self.pipeline);
        }
        self.handles.store.reclaim(self.pipeline.total().1, free < floor)
    }
}
