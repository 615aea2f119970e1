use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Hint;

/// More than any explanation needs, so a longer one quotes too much of its input.
const MESSAGE_BYTES: usize = 1000;
/// What is kept of each word of such a one.
const WORD_BYTES: usize = 80;

/// The result of anything Postroad can refuse.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A refusal or failure: a stable [`ErrorKind`], and a sentence with the cause and the way out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    #[serde(rename = "error")]
    kind: ErrorKind,
    message: String,
    #[serde(default, skip_serializing_if = "<[Hint]>::is_empty")]
    hints: Box<[Hint]>,
}

impl Error {
    /// An error of this kind, explained by `message`. A very long one is shortened.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: shortened(message.into()), hints: Box::default() }
    }

    /// The same without holding all of a very long message, which may quote megabytes of input.
    #[doc(hidden)]
    pub fn formatted(kind: ErrorKind, message: fmt::Arguments<'_>) -> Self {
        let mut ends = Ends::default();
        fmt::write(&mut ends, message).expect("writing to a string does not fail");
        Self::new(kind, ends.0)
    }

    /// The same error with these hints, which belong to the way out at the end of its sentence.
    #[must_use]
    pub fn with_hints(self, hints: impl Into<Box<[Hint]>>) -> Self {
        Self { hints: hints.into(), ..self }
    }

    /// The same error, with `words` before its sentence to say where it arose.
    #[must_use]
    pub fn prefixed(self, words: impl fmt::Display) -> Self {
        Self { message: shortened(format!("{words}{}", self.message)), ..self }
    }

    /// What went wrong, for programs.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What went wrong, for people.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The sentence without the way out at its end.
    pub fn cause(&self) -> &str {
        self.message.rsplit_once("; ").map_or(&self.message, |(cause, _)| cause)
    }

    /// The way out, for programs. Often there is none beyond what the sentence says.
    pub fn hints(&self) -> &[Hint] {
        &self.hints
    }
}

/// The start and the end of what is written to it, with more of each than `shortened` looks at.
#[derive(Default)]
struct Ends(String);

impl fmt::Write for Ends {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        const KEPT: usize = 2 * MESSAGE_BYTES;
        let text = &mut self.0;
        text.push_str(more);
        if text.len() > 4 * KEPT {
            text.drain(text.floor_char_boundary(KEPT)..text.ceil_char_boundary(text.len() - KEPT));
        }
        Ok(())
    }
}

/// Keeps the cause at the start and the way out at the end, and little of the input between them.
fn shortened(message: String) -> String {
    if message.len() <= MESSAGE_BYTES {
        return message;
    }
    let ends = |text: &str, start: usize, end: usize| {
        if text.len() <= start + end {
            return text.to_owned();
        }
        let (start, end) =
            (text.floor_char_boundary(start), text.ceil_char_boundary(text.len() - end));
        format!("{}...{}", &text[..start], &text[end..])
    };
    let words: String = ends(&message, MESSAGE_BYTES, MESSAGE_BYTES)
        .split_inclusive(' ')
        .map(|word| ends(word, WORD_BYTES * 3 / 4, WORD_BYTES / 4))
        .collect();
    if words.len() <= MESSAGE_BYTES { words } else { ends(&words, 150, 250) }
}

/// Builds an [`Error`] from the name of a kind, any [`Hint`]s in brackets, and a format string.
#[doc(hidden)]
#[macro_export]
macro_rules! error {
    ($kind:ident, [$($hint:ident $({ $($fields:tt)* })?),+], $($message:tt)+) => {
        $crate::error!($kind, $($message)+).with_hints([$($crate::Hint::$hint $({ $($fields)* })?),+])
    };
    ($kind:ident, $($message:tt)+) => {
        {
            // Bound first, so that the arguments are gone before the caller awaits anything.
            let error = $crate::Error::formatted($crate::ErrorKind::$kind, format_args!($($message)+));
            error
        }
    };
}

/// Returns the [`Error`] that `error!` builds from the same arguments.
#[doc(hidden)]
#[macro_export]
macro_rules! refuse {
    ($($error:tt)+) => {
        return Err($crate::error!($($error)+).into())
    };
}

macro_rules! error_kinds {
    ($($(#[$attribute:meta])* $kind:ident $code:literal $msmq:literal,)*) => {
        /// The cause of an [`Error`]. Each has a permanent code and an MSMQ equivalent.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        #[non_exhaustive]
        pub enum ErrorKind {
            $($(#[$attribute])* $kind,)*
        }

        impl ErrorKind {
            /// Every kind that this version knows.
            pub const ALL: &[Self] = &[$(Self::$kind),*];

            /// The code used in JSON, such as `queue_not_found`.
            pub fn code(self) -> &'static str {
                match self { $(Self::$kind => $code,)* }
            }

            /// The `HRESULT` that MSMQ gives for the same cause.
            pub fn msmq_code(self) -> u32 {
                0xC00E_0000 + match self { $(Self::$kind => $msmq,)* }
            }
        }
    };
}

error_kinds! {
    /// The user lacks a right.
    AccessDenied "access_denied" 0x25,
    /// A name, label or address fits more than one queue or computer.
    AmbiguousName "ambiguous_name" 0x1E,
    /// The queue takes only authenticated messages.
    AuthenticationRequired "authentication_required" 0x9B,
    /// The computer has no memory to spare for the request just now.
    Busy "busy" 0x27,
    /// The reader was closed while the call waited.
    Cancelled "cancelled" 0x08,
    /// A member of the cluster already has this name.
    ComputerExists "computer_exists" 0x06,
    /// No member of the cluster has this name.
    ComputerNotFound "computer_not_found" 0x0D,
    /// The computer's quota has no room.
    ComputerQuotaExceeded "computer_quota_exceeded" 0x27,
    /// Another computer cannot be reached just now.
    ComputerUnreachable "computer_unreachable" 0x69,
    /// The dead-letter queues have used up their budget.
    DeadLettersFull "dead_letters_full" 0x27,
    /// Another process is using the data directory.
    DirectoryInUse "directory_in_use" 0x09,
    /// The disk is below its floor of free space.
    DiskFull "disk_full" 0x2A,
    /// The message's encryption does not suit the queue.
    EncryptionMismatch "encryption_mismatch" 0x18,
    /// An idempotency key was used before, with other destinations or content.
    IdempotencyConflict "idempotency_conflict" 0x06,
    /// A cursor was told to step before it had read anything.
    IllegalCursorAction "illegal_cursor_action" 0x1C,
    /// A value is out of range or makes no sense here.
    InvalidArgument "invalid_argument" 0x06,
    /// The settings of a computer are wrong, or contradict what it has stored.
    InvalidConfiguration "invalid_configuration" 0x06,
    /// An invite, profile or token is damaged or not valid here.
    InvalidCredentials "invalid_credentials" 0x2C,
    /// The reader or cursor is closed or unknown.
    InvalidHandle "invalid_handle" 0x07,
    /// A queue, computer or user name is malformed.
    InvalidName "invalid_name" 0x1E,
    /// A file is no usable plugin, or the plugin does not take its settings.
    InvalidPlugin "invalid_plugin" 0x06,
    /// A file or socket could not be used.
    Io "io" 0x01,
    /// The label is too long.
    LabelTooLong "label_too_long" 0x5D,
    /// One of the [`limits`](crate::limits) without a kind of its own was passed.
    LimitExceeded "limit_exceeded" 0x27,
    /// Someone else took the message under the cursor.
    MessageAlreadyReceived "message_already_received" 0x1D,
    /// Another reader holds the message.
    MessageLocked "message_locked" 0x9C,
    /// The message is not in the queue.
    MessageNotFound "message_not_found" 0x88,
    /// The message is too large.
    MessageTooLarge "message_too_large" 0x27,
    /// No majority of the computer's replicas is in touch. Nothing was done.
    NoQuorum "no_quorum" 0x0B,
    /// The connection was lost after the request left: it may or may not have taken effect.
    OutcomeUnknown "outcome_unknown" 0x0B,
    /// No plugin has this name.
    PluginNotFound "plugin_not_found" 0x06,
    /// A plugin refused the message, or failed on it.
    PluginRefused "plugin_refused" 0x01,
    /// The other side sent something that is not Postroad's protocol.
    Protocol "protocol" 0x01,
    /// The queue was deleted while in use.
    QueueDeleted "queue_deleted" 0x5A,
    /// A queue with this path exists.
    QueueExists "queue_exists" 0x05,
    /// There is no such queue.
    QueueNotFound "queue_not_found" 0x03,
    /// The queue's quota has no room.
    QueueQuotaExceeded "queue_quota_exceeded" 0x27,
    /// The computer has no replica of this name.
    ReplicaNotFound "replica_not_found" 0x06,
    /// The computer is not running, or the connection to it is lost. Nothing was done.
    ServiceUnavailable "service_unavailable" 0x0B,
    /// Another set-up has been applied, which this one would replace unseen.
    SetupConflict "setup_conflict" 0x06,
    /// An exclusive reader is in the way.
    SharingViolation "sharing_violation" 0x09,
    /// The stored state cannot be read or written.
    Storage "storage" 0x2A,
    /// The queue does not subscribe to the topic.
    SubscriberNotFound "subscriber_not_found" 0x03,
    /// The transaction is too large.
    TransactionTooLarge "transaction_too_large" 0x27,
    /// A transaction was used on a queue that takes none, or the reverse.
    TransactionUsage "transaction_usage" 0x50,
    /// The name is valid, but not for this operation or in this release.
    UnsupportedOperation "unsupported_operation" 0x20,
    /// A peer or a store has no format version in common with this program.
    UnsupportedVersion "unsupported_version" 0x6A,
    /// A user with this name exists.
    UserExists "user_exists" 0x06,
    /// There is no such user.
    UserNotFound "user_not_found" 0x06,
    /// A cause that only a newer version knows.
    #[serde(other)]
    Other "other" 0x01,
}

/// Something the caller should know about an operation that succeeded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Warning {
    /// A permanent code, such as `unknown_computer`.
    #[serde(rename = "warning")]
    pub code: String,
    /// The same, for people.
    pub message: String,
    /// The way out, for programs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hints: Vec<Hint>,
}

impl Warning {
    /// A warning with this code, explained by `message`.
    pub fn new(code: impl Into<String>, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: shortened(message.into()), hints: Vec::new() }
    }

    /// The same warning with these hints, which belong to the way out at the end of its sentence.
    #[must_use]
    pub fn with_hints(self, hints: impl Into<Vec<Hint>>) -> Self {
        Self { hints: hints.into(), ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_uses_the_permanent_codes() {
        for kind in ErrorKind::ALL {
            assert_eq!(serde_json::to_value(kind).unwrap(), kind.code());
        }
        let newer: Error = serde_json::from_str(r#"{"error":"new","message":"m"}"#).unwrap();
        assert_eq!(newer, Error::new(ErrorKind::Other, "m"));
        assert_eq!(ErrorKind::QueueNotFound.msmq_code(), 0xC00E_0003);
    }

    #[test]
    fn an_error_keeps_its_cause_and_its_way_out_however_much_it_quotes() {
        let input = "é\x7f".repeat(50_000);
        let error = error!(InvalidName, "the name {input:?} is too long; shorten it");
        let whole = format!("the name {input:?} is too long; shorten it");
        assert_eq!(error, Error::new(ErrorKind::InvalidName, whole));
        assert!(error.message().len() < 200 && error.message().ends_with("long; shorten it"));
    }

    #[test]
    fn hints_travel_as_data_and_an_unknown_one_does_no_harm() {
        let error =
            Error::new(ErrorKind::Busy, "m").with_hints([Hint::Ping { computer: "hq".into() }]);
        let json =
            r#"{"error":"busy","message":"at: m","hints":[{"action":"ping","computer":"hq"}]}"#;
        assert_eq!(serde_json::to_string(&error.prefixed("at: ")).unwrap(), json);
        let newer: Error = serde_json::from_str(&json.replace("ping", "new")).unwrap();
        assert_eq!(newer.hints(), [Hint::Other]);
    }
}
