//! What a computer tells about its work: spans, for a collector and for `postroad trace`, and
//! metrics.

mod attempt;
mod collector;
mod export;
mod grpc;
mod http;
mod metrics;
mod otlp;
mod protobuf;
mod recent_spans;
mod settings;
mod span_record;

use std::sync::{Arc, atomic::Ordering::Relaxed};

use postroad_core::{Span, cluster::Peer};
use postroad_model::Result;

pub(crate) use self::metrics::{Page, kind};
pub use self::settings::{Protocol, Sampler, Tracing};
use self::{export::Export, metrics::Meters, recent_spans::RecentSpans, span_record::SpanRecord};

pub(crate) struct Telemetry {
    export: Option<Export>,
    pub(crate) recent_spans: RecentSpans,
    pub(crate) meters: Meters,
}

impl Telemetry {
    pub(crate) fn start(tracing: Option<&Tracing>, me: &Peer) -> Result<Self> {
        let export = tracing.map(|tracing| Export::start(tracing, me)).transpose()?;
        Ok(Self { export, recent_spans: RecentSpans::default(), meters: Meters::new() })
    }

    /// Why the collector takes no spans, while it does not.
    pub(crate) fn collector_problem(&self) -> Option<String> {
        self.export.as_ref()?.state.problem.lock().clone()
    }

    /// Adds the metrics that count from the start of the process.
    pub(crate) fn describe(&self, page: &Page) {
        self.meters.describe(page);
        let Some(Export { state, .. }) = &self.export else { return };
        page.counter("spans_exported_total", "Spans that the collector took.", &[])
            .with_label_values(&[""; 0])
            .inc_by(state.exported.load(Relaxed) as f64);
        let dropped = page.counter("spans_dropped_total", "Spans that were lost.", &["reason"]);
        for (reason, count) in [
            ("queue_full", &state.overflowed),
            ("export_failed", &state.failed),
            ("rejected", &state.rejected),
        ] {
            dropped.with_label_values(&[reason]).inc_by(count.load(Relaxed) as f64);
        }
    }

    /// Takes the spans of a commit. It is called by the writer, and so never waits.
    pub(crate) fn record(&self, spans: Vec<Span>) {
        if let Some(export) = &self.export {
            export.offer(&spans);
        }
        let traced = spans.into_iter().filter(|span| span.envelope.draft.trace);
        self.recent_spans.extend(traced.map(|span| Arc::new(SpanRecord::from(span))).collect());
    }

    /// Gives the collector a few seconds to take the spans that wait.
    pub(crate) async fn flush(&self) {
        if let Some(export) = &self.export {
            export.finish().await;
        }
    }
}
