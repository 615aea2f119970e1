//! What happens within one export of a batch.
//!
//! The OTLP exporter returns only its final verdict, and counts a partial success as a success.
//! It tells the rest in log events, so this listens to those.

use std::{fmt::Debug, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tracing::{Dispatch, Event, Level, Subscriber, field::Field};
use tracing_subscriber::{Layer, filter::Targets, layer::Context, prelude::*};

#[derive(Default)]
pub(super) struct Attempts {
    /// Why the latest attempt failed, where the transport can tell.
    pub(super) cause: Mutex<Option<String>>,
    /// Notified when an attempt has failed and will be repeated.
    pub(super) retrying: Notify,
    pub(super) rejection: Mutex<Option<Rejection>>,
}

/// The part of a batch that the collector will never take.
#[derive(Default)]
pub(super) struct Rejection {
    pub(super) spans: u64,
    pub(super) reason: String,
}

impl Attempts {
    /// The subscriber under which to run the exporter.
    pub(super) fn listener(self: &Arc<Self>) -> Dispatch {
        let exporter = Targets::new().with_target("opentelemetry", Level::DEBUG);
        tracing_subscriber::registry().with(Listener(self.clone())).with(exporter).into()
    }

    /// Notes the root cause of a failure, since the exporter says only "network error".
    pub(super) fn fail(&self, mut error: &dyn std::error::Error) {
        while let Some(cause) = error.source() {
            error = cause;
        }
        *self.cause.lock() = Some(error.to_string());
    }
}

struct Listener(Arc<Attempts>);

impl<S: Subscriber> Layer<S> for Listener {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        match event.metadata().name() {
            "Export.InProgress.Retrying" | "Export.InProgress.Throttled" => {
                self.0.retrying.notify_one();
            }
            "HttpTraceClient.PartialSuccess" | "TonicTracesClient.PartialSuccess" => {
                let mut rejection = Rejection::default();
                event.record(&mut |field: &Field, value: &dyn Debug| match field.name() {
                    "rejected_spans" => rejection.spans = format!("{value:?}").parse().unwrap_or(0),
                    "error_message" => rejection.reason = format!("{value:?}"),
                    _ => {}
                });
                *self.0.rejection.lock() = Some(rejection);
            }
            _ => {}
        }
    }
}
