//! Ending a connection, and telling why one has ended.

use std::io;

use postroad_model::{Error, error, text};
use postroad_protocol::{Reason, ReasonCode};
use quinn::{Connection, ConnectionError};
use quinn_proto::{TransportError, TransportErrorCode};
use rustls::AlertDescription;

/// Closes a connection. The reason's code travels as QUIC's error code.
pub fn close(connection: &Connection, Reason { code, words }: &Reason) {
    connection.close(code.0.into(), words.as_bytes());
}

/// Why a connection ended, with the other side's code if it gave a reason.
pub fn reason(error: &ConnectionError) -> Reason {
    let code = match error {
        // A connection that is merely dropped closes with zero and no words.
        ConnectionError::ApplicationClosed(close)
            if u64::from(close.error_code) > 0 || !close.reason.is_empty() =>
        {
            u32::try_from(u64::from(close.error_code)).map_or(ReasonCode::OTHER, ReasonCode)
        }
        _ => ReasonCode::OTHER,
    };
    Reason::new(code, explain(error))
}

/// Why a connection ended, in the other side's own words if it gave any.
pub fn explain(error: &ConnectionError) -> String {
    let alert = |code: TransportErrorCode| {
        let number = u64::from(code).checked_sub(0x100)?;
        u8::try_from(number).ok().map(AlertDescription::from)
    };
    let words = match error {
        ConnectionError::ApplicationClosed(close) if !close.reason.is_empty() => {
            return text::escape_control(&String::from_utf8_lossy(&close.reason)).into_owned();
        }
        ConnectionError::ApplicationClosed(_) => "the other side closed the connection",
        ConnectionError::ConnectionClosed(close) => match alert(close.error_code) {
            Some(AlertDescription::NoApplicationProtocol) => "what answers there is not Postroad",
            Some(_) => "the other side refused our certificate; it belongs to another cluster",
            None if close.error_code == TransportErrorCode::CONNECTION_REFUSED => {
                "it takes no connections, as it is stopping or overloaded"
            }
            None => return text::escape_control(&error.to_string()).into_owned(),
        },
        ConnectionError::TransportError(cause) if alert(cause.code).is_some() => {
            "the computer that answers is another one, or belongs to another cluster"
        }
        ConnectionError::TransportError(cause) if was_cut(cause) => "the WebSocket was cut",
        ConnectionError::TimedOut => "the other side stopped answering",
        ConnectionError::Reset => "the other side has restarted",
        ConnectionError::LocallyClosed => "this side closed the connection",
        _ => return text::escape_control(&error.to_string()).into_owned(),
    };
    words.to_owned()
}

/// The error for a stream or a connection that has failed.
pub fn lost(cause: impl Into<io::Error>) -> Error {
    let cause = cause.into();
    let inner = cause.get_ref();
    let read = inner.and_then(|inner| inner.downcast_ref());
    let write = inner.and_then(|inner| inner.downcast_ref());
    let cause = match (read, write, inner.and_then(|inner| inner.downcast_ref())) {
        (Some(quinn::ReadError::ConnectionLost(cause)), ..)
        | (_, Some(quinn::WriteError::ConnectionLost(cause)), _)
        | (.., Some(cause)) => explain(cause),
        _ if cause.kind() == io::ErrorKind::UnexpectedEof => "the other side closed it".into(),
        _ => cause.to_string(),
    };
    error!(ServiceUnavailable, "the connection was lost: {cause}")
}

/// Whether a connection ended because its WebSocket did. quinn knows only that the task
/// which drives the endpoint is gone.
fn was_cut(cause: &TransportError) -> bool {
    cause.code == TransportErrorCode::INTERNAL_ERROR && cause.reason.starts_with("endpoint driver")
}
