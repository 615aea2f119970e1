//! Sends spans to the collector from a thread of its own, so that it can never slow delivery.
//!
//! The SDK's batch processor would do, but it does not say how many spans it drops.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use opentelemetry::{InstrumentationScope, KeyValue};
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkError,
    resource::{EnvResourceDetector, TelemetryResourceDetector},
    trace::SpanExporter as _,
};
use parking_lot::Mutex;
use postroad_core::cluster::Peer;
use postroad_model::{Result, error, text};
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use super::{
    Step, Tracing,
    collector::{Collector, NetworkError},
};

/// How long a computer that is stopping waits for the collector.
const FLUSH_PATIENCE: Duration = Duration::from_secs(5);
const VERSION: &str = env!("CARGO_PKG_VERSION");

pub(super) struct Export {
    queue: mpsc::Sender<Arc<Step>>,
    pub(super) state: Arc<State>,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) exported: AtomicU64,
    /// Spans for which the queue had no room.
    pub(super) overflowed: AtomicU64,
    /// Spans that the collector did not take.
    pub(super) failed: AtomicU64,
    /// Why the last export failed, if it did.
    pub(super) problem: Mutex<Option<String>>,
    stopping: CancellationToken,
    stopped: CancellationToken,
}

impl Export {
    pub(super) async fn start(settings: Tracing, me: Peer) -> Result<Self> {
        let (queue, waiting) = mpsc::channel(settings.queue_spans);
        let (state, (started, outcome)) = (Arc::<State>::default(), oneshot::channel());
        let export = Self { queue, state: state.clone() };
        let work = async move {
            let _stopped = state.stopped.clone().drop_guard();
            match Worker::new(settings, &me, state) {
                Ok(worker) => {
                    started.send(Ok(())).ok();
                    worker.run(waiting).await;
                }
                Err(error) => drop(started.send(Err(error))),
            }
        };
        let run = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.map(|runtime| runtime.block_on(work))
        };
        // If either fails, `started` is dropped.
        thread::Builder::new().name("spans".into()).spawn(run).ok();
        outcome.await.map_err(|_| error!(Io, "cannot start a thread to export spans"))??;
        Ok(export)
    }

    pub(super) fn offer(&self, step: Arc<Step>) {
        if self.queue.try_send(step).is_err() && self.state.overflowed.fetch_add(1, Relaxed) == 0 {
            tracing::warn!(
                "spans are made faster than the collector takes them, so some are dropped; lower --trace-ratio"
            );
        }
    }

    pub(super) async fn finish(&self) {
        self.state.stopping.cancel();
        if timeout(FLUSH_PATIENCE, self.state.stopped.cancelled()).await.is_err() {
            tracing::warn!(
                "the collector did not take the last spans in time, so they are dropped"
            );
        }
    }
}

struct Worker {
    exporter: SpanExporter,
    network_error: NetworkError,
    origin: String,
    scope: InstrumentationScope,
    settings: Tracing,
    state: Arc<State>,
}

impl Worker {
    fn new(settings: Tracing, me: &Peer, state: Arc<State>) -> Result<Self> {
        let (collector, network_error) = (Collector::new(&settings)?, NetworkError::default());
        let origin = collector.origin();
        let mut exporter = collector.exporter(network_error.clone())?;
        exporter.set_resource(&resource(me));
        let scope = InstrumentationScope::builder("postroad").with_version(VERSION).build();
        Ok(Self { exporter, network_error, origin, scope, settings, state })
    }

    async fn run(self, mut waiting: mpsc::Receiver<Arc<Step>>) {
        let (Tracing { batch_spans, batch_delay, .. }, stopping) =
            (self.settings.clone(), &self.state.stopping);
        let mut batch = Vec::new();
        loop {
            // What waits is still handed out after the computer has stopped.
            tokio::select! {
                biased;
                first = waiting.recv() => batch.extend(first),
                () = stopping.cancelled() => {}
            }
            let fill = async {
                while let room @ 1.. = batch_spans.saturating_sub(batch.len())
                    && waiting.recv_many(&mut batch, room).await > 0
                {}
            };
            tokio::select! {
                biased;
                _ = timeout(batch_delay, tokio::task::unconstrained(fill)) => {}
                () = stopping.cancelled() => {}
            }
            if batch.is_empty() && waiting.is_empty() {
                return;
            }
            if !self.export(std::mem::take(&mut batch)).await && stopping.is_cancelled() {
                return;
            }
        }
    }

    /// An outage is logged when it begins and when it ends.
    async fn export(&self, batch: Vec<Arc<Step>>) -> bool {
        let (Self { state, origin, .. }, count) = (self, batch.len() as u64);
        let spans = batch.into_iter().map(|step| step.to_span(&self.scope)).collect();
        let Err(error) = self.exporter.export(spans).await else {
            state.exported.fetch_add(count, Relaxed);
            if state.problem.lock().take().is_some() {
                tracing::info!("the collector at {origin} takes spans again");
            }
            return true;
        };
        let cause = self.network_error.lock().take().unwrap_or_else(|| match error {
            OTelSdkError::InternalFailure(cause) => cause,
            other => other.to_string(),
        });
        let problem = format!(
            "the collector at {origin} takes no spans ({}), so they are dropped; check that it runs, and the OTLP settings",
            text::harmless(&cause)
        );
        if state.problem.lock().replace(problem.clone()).is_none() {
            tracing::warn!(problem = "collector_failing", "{problem}");
        }
        state.failed.fetch_add(count, Relaxed);
        false
    }
}

/// Each computer is a service, unless the standard variables name another.
fn resource(me: &Peer) -> Resource {
    let named = std::env::var("OTEL_SERVICE_NAME").ok().filter(|name| !name.trim().is_empty());
    Resource::builder_empty()
        .with_attributes([
            KeyValue::new("service.name", me.name.clone()),
            KeyValue::new("service.namespace", "postroad"),
            KeyValue::new("service.instance.id", me.id.to_string()),
            KeyValue::new("service.version", VERSION),
            KeyValue::new("postroad.computer", me.name.clone()),
        ])
        .with_detector(Box::new(TelemetryResourceDetector))
        .with_detector(Box::new(EnvResourceDetector::new()))
        .with_attributes(named.map(|name| KeyValue::new("service.name", name)))
        .build()
}
