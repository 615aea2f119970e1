//! How one attempt at an export ends, over either protocol.

use std::{error::Error, time::Duration};

use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTracePartialSuccess, ExportTraceServiceResponse,
};
use prost::Message;

/// The most of an answer that is read, as OTLP advises.
pub(super) const ANSWER_BYTES: usize = 4 << 20;
/// The longest that a collector can ask to be left alone.
pub(super) const LONGEST_PAUSE: Duration = Duration::from_secs(600);

pub(super) type Attempt = Result<Rejection, Failure>;

/// The part of a batch that the collector will never take, though it took the batch.
pub(super) type Rejection = ExportTracePartialSuccess;

pub(super) struct Failure {
    pub(super) cause: String,
    /// The least time to wait before trying again. None if the batch is refused for good.
    pub(super) retry_after: Option<Duration>,
}

impl Failure {
    /// Only the root cause is kept, since the others say little and may show the URL.
    pub(super) fn of_connection(mut error: &dyn Error) -> Self {
        while let Some(cause) = error.source() {
            error = cause;
        }
        Self { cause: error.to_string(), retry_after: Some(Duration::ZERO) }
    }
}

/// An answer that cannot be read rejects nothing.
pub(super) fn rejection(answer: impl bytes::Buf) -> Rejection {
    let answer = ExportTraceServiceResponse::decode(answer).unwrap_or_default();
    answer.partial_success.unwrap_or_default()
}
