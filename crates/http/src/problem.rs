//! Errors as RFC 9457 problem documents.

use axum::{
    Json,
    http::{HeaderValue, Method, StatusCode, Uri, header},
    response::{IntoResponse, Response},
};
use postroad_listener::BodyError;
use postroad_model::{Error, ErrorKind, error};
use schemars::JsonSchema;
use serde::Serialize;

use crate::hints::ProblemHint;

pub(crate) type Result<T> = std::result::Result<T, Problem>;

pub(crate) const MEDIA_TYPE: &str = "application/problem+json";

#[derive(Clone, Debug)]
pub(crate) struct Problem {
    status: StatusCode,
    error: Error,
}

/// A refusal or failure, as RFC 9457 describes.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Problem")]
pub(crate) struct Document {
    /// `urn:postroad:error:` and the code.
    r#type: String,
    /// The code, in words.
    title: String,
    /// The HTTP status.
    status: u16,
    /// The cause and the way out, for people.
    detail: String,
    /// The permanent code of the cause, such as `queue_not_found`. New codes may be added.
    error: &'static str,
    /// The HRESULT that MSMQ gives for the same cause, such as `0xC00E0003`.
    msmq_code: String,
    /// The way out, for programs. Often there is none beyond what `detail` says.
    hints: Vec<ProblemHint>,
}

impl Problem {
    pub(crate) fn new(status: StatusCode, error: Error) -> Self {
        Self { status, error }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self::new(status(error.kind()), error)
    }
}

impl From<BodyError> for Problem {
    fn from(error: BodyError) -> Self {
        match error {
            BodyError::Refused(error) | BodyError::Incomplete(error) => error.into(),
            BodyError::TooSlow(error) => Self::new(StatusCode::REQUEST_TIMEOUT, error),
        }
    }
}

/// Any route can fail, so the OpenAPI document describes a problem once for all.
impl aide::OperationOutput for Problem {
    type Inner = ();
}

fn status(kind: ErrorKind) -> StatusCode {
    use ErrorKind::*;
    match kind {
        AmbiguousName | InvalidArgument | InvalidName | LabelTooLong | LimitExceeded
        | UnsupportedOperation | InvalidConfiguration | InvalidPlugin => StatusCode::BAD_REQUEST,
        InvalidCredentials => StatusCode::UNAUTHORIZED,
        AccessDenied => StatusCode::FORBIDDEN,
        ComputerNotFound | InvalidHandle | MessageNotFound | QueueDeleted | QueueNotFound
        | PluginNotFound | ReplicaNotFound | SubscriberNotFound | UserNotFound => {
            StatusCode::NOT_FOUND
        }
        AuthenticationRequired
        | Cancelled
        | ComputerExists
        | EncryptionMismatch
        | IllegalCursorAction
        | MessageAlreadyReceived
        | MessageLocked
        | PluginRefused
        | QueueExists
        | SetupConflict
        | SharingViolation
        | TransactionUsage
        | UserExists => StatusCode::CONFLICT,
        MessageTooLarge | TransactionTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        IdempotencyConflict => StatusCode::UNPROCESSABLE_ENTITY,
        Busy => StatusCode::TOO_MANY_REQUESTS,
        OutcomeUnknown | Protocol | UnsupportedVersion => StatusCode::BAD_GATEWAY,
        ComputerUnreachable | NoQuorum | ServiceUnavailable => StatusCode::SERVICE_UNAVAILABLE,
        ComputerQuotaExceeded | DeadLettersFull | DiskFull | QueueQuotaExceeded => {
            StatusCode::INSUFFICIENT_STORAGE
        }
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let (kind, status) = (self.error.kind(), self.status);
        let document = Document {
            r#type: format!("urn:postroad:error:{}", kind.code()),
            title: kind.code().replace('_', " "),
            status: status.as_u16(),
            detail: self.error.to_string(),
            error: kind.code(),
            msmq_code: format!("0x{:08X}", kind.msmq_code()),
            hints: self.error.hints().iter().map(ProblemHint::from).collect(),
        };
        let mut response =
            (status, [(header::CONTENT_TYPE, MEDIA_TYPE)], Json(document)).into_response();
        let advice = match status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::TOO_MANY_REQUESTS => Some((header::RETRY_AFTER, "1")),
            _ => None,
        };
        response
            .headers_mut()
            .extend(advice.map(|(name, to)| (name, HeaderValue::from_static(to))));
        response
    }
}

pub(crate) async fn no_such_route(uri: Uri) -> Problem {
    let error = error!(
        UnsupportedOperation,
        "there is nothing at {}; write / in a queue's name as %2F, and see /v1/openapi.json for the routes",
        uri.path()
    );
    Problem::new(StatusCode::NOT_FOUND, error)
}

pub(crate) async fn no_such_method(method: Method, uri: Uri) -> Problem {
    let error = error!(
        UnsupportedOperation,
        "{} does not take {method}; use a method that the Allow header lists",
        uri.path()
    );
    Problem::new(StatusCode::METHOD_NOT_ALLOWED, error)
}
