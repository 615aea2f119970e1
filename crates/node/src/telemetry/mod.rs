//! What a computer tells about its work: spans, metrics, its health, and its latest traced steps.

mod attempts;
mod collector;
mod export;
mod health;
mod http;
mod metrics;
mod recent_spans;
mod settings;
mod span_record;

use std::sync::Arc;

use postroad_core::{Span, cluster::Peer};
use postroad_model::Result;

pub(crate) use self::health::health;
pub use self::settings::{Protocol, Sampler, Tracing};
use self::{export::Export, metrics::Meters, recent_spans::RecentSpans, span_record::SpanRecord};

pub(crate) struct Telemetry {
    export: Option<Export>,
    pub(crate) recent_spans: RecentSpans,
    pub(crate) meters: Meters,
    disk_floor: u64,
}

impl Telemetry {
    pub(crate) fn start(settings: &crate::Settings, me: &Peer) -> Result<Self> {
        let export =
            settings.tracing.as_ref().map(|tracing| Export::start(tracing, me)).transpose()?;
        let (recent_spans, meters) = (RecentSpans::default(), Meters::new());
        Ok(Self { export, recent_spans, meters, disk_floor: settings.disk_floor })
    }

    /// Takes the spans of a commit. It is called by the writer, and so never waits.
    pub(crate) fn record(&self, spans: Vec<Span>) {
        let mut traced = Vec::new();
        for span in spans {
            let is_traced = span.envelope.draft.trace;
            if !is_traced && self.export.is_none() {
                continue;
            }
            let step = SpanRecord::from(span);
            if let Some(export) = &self.export {
                export.offer(&step);
            }
            traced.extend(is_traced.then(|| Arc::new(step)));
        }
        self.recent_spans.extend(traced);
    }

    /// Gives the collector a few seconds to take the spans that wait.
    pub(crate) async fn flush(&self) {
        if let Some(export) = &self.export {
            export.finish().await;
        }
    }
}
