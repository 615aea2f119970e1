//! Queues spans, sends them to the collector in batches, and keeps account of what becomes of them.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use postroad_core::{Span, cluster::Peer};
use postroad_model::Result;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout, timeout_at},
};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};

use super::{
    Tracing,
    attempt::{Failure, Rejection},
    collector::{Collector, Connection},
    otlp::{self, Requests},
};

/// How long a computer that is stopping waits for the collector.
const FLUSH_PATIENCE: Duration = Duration::from_secs(5);
/// How long one batch is tried before it is dropped.
const RETRY_PATIENCE: Duration = Duration::from_secs(300);
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
/// Shorter than a stopping computer's wait, so that a collector that is back gets the last spans.
const LONGEST_BACKOFF: Duration = Duration::from_secs(3);
/// This many failed attempts at one batch are an outage. Fewer may be a stale connection.
const OUTAGE_ATTEMPTS: u32 = 2;
/// The most of a collector's words that are repeated.
const REASON_CHARACTERS: usize = 200;

pub(super) struct Export {
    pub(super) state: Arc<State>,
    sender: TaskTracker,
    _abandon_on_drop: DropGuard,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) exported: AtomicU64,
    /// Spans for which the queue had no room.
    pub(super) overflowed: AtomicU64,
    /// Spans in batches that the collector did not take.
    pub(super) failed: AtomicU64,
    /// Spans that the collector refused, in batches that it took.
    pub(super) rejected: AtomicU64,
    /// Why the collector takes no spans, while it does not.
    pub(super) problem: Mutex<Option<String>>,
    queue: Mutex<Queue>,
    /// Notified when a batch is begun or filled, and when the computer stops.
    changed: Notify,
    batch_spans: usize,
    queue_spans: usize,
}

#[derive(Default)]
struct Queue {
    /// Oldest first. All but the last are full.
    batches: VecDeque<Batch>,
    spans: usize,
    is_closed: bool,
}

struct Batch {
    spans: usize,
    encoded: Vec<u8>,
    begun_at: Instant,
}

impl Export {
    /// Call it inside a tokio runtime.
    pub(super) fn start(settings: &Tracing, me: &Peer) -> Result<Self> {
        let (collector, queue_spans) = (Collector::new(settings)?, settings.queue_spans);
        let batch_spans = settings.batch_spans.min(queue_spans);
        let state = Arc::new(State { batch_spans, queue_spans, ..State::default() });
        let sender = Sender {
            origin: collector.origin(),
            connection: collector.connection()?,
            requests: Requests::new(settings, me),
            batch_delay: settings.batch_delay,
            state: state.clone(),
        };
        let (tracker, abandoned) = (TaskTracker::new(), CancellationToken::new());
        tracker.spawn(abandoned.clone().run_until_cancelled_owned(sender.run()));
        tracker.close();
        Ok(Self { state, sender: tracker, _abandon_on_drop: abandoned.drop_guard() })
    }

    /// Queues as many of these spans as there is room for.
    pub(super) fn offer(&self, spans: &[Span]) {
        let State { queue, changed, overflowed, batch_spans, queue_spans, .. } = &*self.state;
        let mut queue = queue.lock();
        let (fitting, dropped) = spans.split_at(spans.len().min(queue_spans - queue.spans));
        queue.spans += fitting.len();
        for span in fitting {
            let batch = match queue.batches.back_mut() {
                Some(batch) if batch.spans < *batch_spans => batch,
                _ => {
                    let batch = Batch { spans: 0, encoded: Vec::new(), begun_at: Instant::now() };
                    queue.batches.push_back_mut(batch)
                }
            };
            otlp::put_span(&mut batch.encoded, span);
            batch.spans += 1;
            if batch.spans == 1 || batch.spans == *batch_spans {
                changed.notify_one();
            }
        }
        if !dropped.is_empty() && overflowed.fetch_add(dropped.len() as u64, Relaxed) == 0 {
            tracing::warn!(
                "spans are made faster than the collector takes them, so some are dropped; lower `postroad serve --trace-ratio`"
            );
        }
    }

    pub(super) async fn finish(&self) {
        self.state.queue.lock().is_closed = true;
        self.state.changed.notify_one();
        if timeout(FLUSH_PATIENCE, self.sender.wait()).await.is_err() {
            tracing::warn!(
                "the collector did not take the last spans in time, so they are dropped"
            );
        }
    }
}

/// The task that sends one batch after another.
struct Sender {
    origin: String,
    connection: Connection,
    requests: Requests,
    batch_delay: Duration,
    state: Arc<State>,
}

impl Sender {
    async fn run(mut self) {
        while let Some(batch) = self.next_batch().await {
            match self.deliver(&batch).await {
                Some(rejection) => self.note_success(batch.spans as u64, rejection),
                None => drop(self.state.failed.fetch_add(batch.spans as u64, Relaxed)),
            }
        }
    }

    /// Waits until a batch is full or has waited long enough. None once all have gone at a stop.
    async fn next_batch(&mut self) -> Option<Batch> {
        let State { queue, changed, batch_spans, .. } = &*self.state;
        loop {
            let due_at = {
                let mut queue = queue.lock();
                let due_at = queue.batches.front().map(|batch| batch.begun_at + self.batch_delay);
                if queue.is_closed
                    || queue.spans >= *batch_spans
                    || due_at.is_some_and(|time| time <= Instant::now())
                {
                    return queue.batches.pop_front().inspect(|batch| queue.spans -= batch.spans);
                }
                due_at
            };
            match due_at {
                Some(time) => drop(timeout_at(time, changed.notified()).await),
                None => changed.notified().await,
            }
        }
    }

    /// None if the collector does not take the batch.
    async fn deliver(&mut self, batch: &Batch) -> Option<Rejection> {
        let (request, began) = (self.requests.of(&batch.encoded), Instant::now());
        let (mut attempts, mut backoff) = (0, FIRST_BACKOFF);
        while began.elapsed() < RETRY_PATIENCE {
            let Failure { cause, retry_after } = match self.connection.send(request.clone()).await {
                Ok(rejection) => return Some(rejection),
                Err(failure) => failure,
            };
            attempts += 1;
            let is_last = retry_after.is_none_or(|pause| began.elapsed() + pause >= RETRY_PATIENCE);
            if is_last || attempts >= OUTAGE_ATTEMPTS {
                self.note_outage(&cause);
            }
            // At random, so that the computers of a cluster do not all come back at once.
            sleep(retry_after?.max(rand::random_range(backoff / 2..=backoff))).await;
            backoff = LONGEST_BACKOFF.min(2 * backoff);
        }
        None
    }

    /// An outage is logged when it begins and when it ends.
    fn note_outage(&self, cause: &str) {
        let (origin, cause) = (&self.origin, shortened(cause));
        let problem = format!(
            "the collector at {origin} takes no spans ({cause}); check that it runs, and the OTLP settings"
        );
        if self.state.problem.lock().replace(problem.clone()).is_none() {
            tracing::warn!(problem = "collector_failing", "{problem}");
        }
    }

    fn note_success(&self, count: u64, Rejection { rejected_spans, error_message }: Rejection) {
        let Self { state, origin, .. } = self;
        let rejected = u64::try_from(rejected_spans).unwrap_or(0).min(count);
        if rejected > 0 && state.rejected.fetch_add(rejected, Relaxed) == 0 {
            let reason = shortened(&error_message);
            tracing::warn!("the collector at {origin} rejects some spans, and says \"{reason}\"");
        }
        state.exported.fetch_add(count - rejected, Relaxed);
        if state.problem.lock().take().is_some() {
            tracing::info!("the collector at {origin} takes spans again");
        }
    }
}

fn shortened(text: &str) -> String {
    postroad_model::text::escape_control(text).chars().take(REASON_CHARACTERS).collect()
}
