//! Hands spans to the SDK's batch processor, and keeps account of what becomes of them.
//!
//! The SDK queues, batches, sends and retries, on a thread of its own. It does not say how many
//! spans it drops, or that a collector is down, which metrics and health need.

use std::{
    fmt,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use opentelemetry::{InstrumentationScope, KeyValue};
use opentelemetry_sdk::{
    Resource,
    error::{OTelSdkError, OTelSdkResult},
    resource::TelemetryResourceDetector,
    trace::{BatchConfigBuilder, BatchSpanProcessor, SpanData, SpanExporter, SpanProcessor},
};
use parking_lot::Mutex;
use postroad_core::cluster::Peer;
use postroad_model::Result;
use tokio::runtime::Handle;
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::{Dispatch, instrument::WithSubscriber};

use super::{
    Protocol, SpanRecord, Tracing,
    attempts::{Attempts, Rejection},
    collector::Collector,
};

/// How long a computer that is stopping waits for the collector.
const FLUSH_PATIENCE: Duration = Duration::from_secs(5);
/// This many failed attempts at one batch are an outage. Fewer may be a stale connection.
const OUTAGE_ATTEMPTS: u32 = 2;
/// The most of a collector's words that are repeated.
const REASON_CHARACTERS: usize = 200;
const VERSION: &str = env!("CARGO_PKG_VERSION");

pub(super) struct Export {
    processor: Arc<BatchSpanProcessor>,
    scope: InstrumentationScope,
    queue_spans: usize,
    pub(super) state: Arc<State>,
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
    /// Spans in the processor's queue.
    queued: AtomicUsize,
    /// Ends all attempts, which must not outlast the runtime that they use.
    abandoned: CancellationToken,
    /// Held during an attempt, so that a stop can wait for its end.
    attempting: tokio::sync::Mutex<()>,
}

impl Export {
    pub(super) fn start(settings: &Tracing, me: &Peer) -> Result<Self> {
        let (collector, attempts) = (Collector::new(settings)?, Arc::<Attempts>::default());
        let state = Arc::<State>::default();
        let mut exporter = Accounted {
            origin: collector.origin(),
            protocol: settings.protocol,
            exporter: collector.exporter(attempts.clone())?,
            listener: attempts.listener(),
            attempts,
            runtime: Handle::current(),
            state: state.clone(),
        };
        exporter.exporter.set_resource(&resource(settings, me));
        let batching = BatchConfigBuilder::default()
            .with_max_queue_size(settings.queue_spans)
            .with_max_export_batch_size(settings.batch_spans)
            .with_scheduled_delay(settings.batch_delay);
        Ok(Self {
            processor: Arc::new(BatchSpanProcessor::new(exporter, batching.build())),
            scope: InstrumentationScope::builder("postroad").with_version(VERSION).build(),
            queue_spans: settings.queue_spans,
            _abandon_on_drop: state.abandoned.clone().drop_guard(),
            state,
        })
    }

    /// Queues a span. If the queue is full it is dropped here, since the processor would not count
    /// it.
    pub(super) fn offer(&self, record: &SpanRecord) {
        let State { queued, overflowed, .. } = &*self.state;
        let one_more = |count| (count < self.queue_spans).then_some(count + 1);
        if queued.fetch_update(Relaxed, Relaxed, one_more).is_ok() {
            self.processor.on_end(record.to_span(&self.scope));
        } else if overflowed.fetch_add(1, Relaxed) == 0 {
            tracing::warn!(
                "spans are made faster than the collector takes them, so some are dropped; lower `postroad serve --trace-ratio`"
            );
        }
    }

    pub(super) async fn finish(&self) {
        let processor = self.processor.clone();
        let flush = move || processor.shutdown_with_timeout(FLUSH_PATIENCE);
        if !matches!(tokio::task::spawn_blocking(flush).await, Ok(Ok(()))) {
            tracing::warn!(
                "the collector did not take the last spans in time, so they are dropped"
            );
        }
        self.state.abandoned.cancel();
        drop(self.state.attempting.lock().await);
    }
}

/// The OTLP exporter, with its results noted in [`State`].
struct Accounted {
    exporter: opentelemetry_otlp::SpanExporter,
    origin: String,
    protocol: Protocol,
    attempts: Arc<Attempts>,
    listener: Dispatch,
    runtime: Handle,
    state: Arc<State>,
}

impl SpanExporter for Accounted {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.state.queued.fetch_sub(batch.len(), Relaxed);
        // This is the processor's thread, which has no timers or sockets of its own.
        self.runtime.block_on(async {
            let _attempting = self.state.attempting.lock().await;
            self.state.abandoned.run_until_cancelled(self.deliver(batch)).await
        });
        Ok(())
    }
}

impl Accounted {
    async fn deliver(&self, batch: Vec<SpanData>) {
        let count = batch.len() as u64;
        // Over gRPC, the exporter gives up a batch whose connection breaks before the answer.
        let spare = (self.protocol == Protocol::Grpc).then(|| batch.clone());
        let mut outcome = self.watch_export(batch).await;
        if let Some(batch) = spare
            && outcome.as_ref().is_err_and(|error| error.to_string().contains("transport error"))
        {
            outcome = self.watch_export(batch).await;
        }
        let cause = self.attempts.cause.lock().take();
        let Err(error) = outcome else { return self.note_success(count) };
        self.note_outage(&cause.unwrap_or_else(|| match error {
            OTelSdkError::InternalFailure(cause) => cause,
            other => other.to_string(),
        }));
        self.state.failed.fetch_add(count, Relaxed);
    }

    /// Notes an outage while the exporter is still trying.
    async fn watch_export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let mut export = pin!(self.exporter.export(batch).with_subscriber(self.listener.clone()));
        let mut failures = 0;
        loop {
            tokio::select! {
                outcome = &mut export => return outcome,
                () = self.attempts.retrying.notified() => failures += 1,
            }
            let cause = self.attempts.cause.lock().take();
            if failures >= OUTAGE_ATTEMPTS {
                self.note_outage(cause.as_deref().unwrap_or("it is busy, or does not answer"));
            }
        }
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

    fn note_success(&self, count: u64) {
        let Self { state, origin, .. } = self;
        let Rejection { spans, reason } = self.attempts.rejection.lock().take().unwrap_or_default();
        let rejected = spans.min(count);
        if rejected > 0 && state.rejected.fetch_add(rejected, Relaxed) == 0 {
            let reason = shortened(&reason);
            tracing::warn!("the collector at {origin} rejects some spans, and says {reason}");
        }
        state.exported.fetch_add(count - rejected, Relaxed);
        if state.problem.lock().take().is_some() {
            tracing::info!("the collector at {origin} takes spans again");
        }
    }
}

/// The exporter's own output would show the headers and the whole URL.
impl fmt::Debug for Accounted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Accounted").field("origin", &self.origin).finish_non_exhaustive()
    }
}

fn shortened(text: &str) -> String {
    postroad_model::text::escape_control(text).chars().take(REASON_CHARACTERS).collect()
}

/// Each computer is a service, unless the settings name another.
fn resource(settings: &Tracing, me: &Peer) -> Resource {
    let given = settings.resource.iter().cloned();
    Resource::builder_empty()
        .with_attributes([
            KeyValue::new("service.name", me.name.clone()),
            KeyValue::new("service.namespace", "postroad"),
            KeyValue::new("service.instance.id", me.id.to_string()),
            KeyValue::new("service.version", VERSION),
            KeyValue::new("postroad.computer", me.name.clone()),
        ])
        .with_detector(Box::new(TelemetryResourceDetector))
        .with_attributes(given.map(|(key, value)| KeyValue::new(key, value)))
        .build()
}
