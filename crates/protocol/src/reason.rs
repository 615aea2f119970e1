//! Why a connection ended or messages wait: a code for programs, and words for people.

use std::fmt;

use postroad_model::{Error, ErrorKind};
use serde::{Deserialize, Serialize};

/// Longer words are cut, so that a reason fits the QUIC packet that closes a connection.
const MAX_WORDS_BYTES: usize = 1000;

/// What programs act on. A number is never reused. One that is not listed here comes from a newer
/// release, and is treated like [`OTHER`](Self::OTHER).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ReasonCode(pub u32);

impl ReasonCode {
    /// The two sides have no protocol version in common. It must be zero: release 0.1.0 closes
    /// connections with zero for other causes too, but no link with that release is possible
    /// anyway.
    pub const UNSUPPORTED_VERSION: Self = Self(0);
    /// A copy of the receiver is running, and has the link. Release 0.1.0 gives this number the
    /// same meaning.
    pub const CLONE: Self = Self(1);
    /// The sender of the reason is stopping.
    pub const STOPPING: Self = Self(2);
    /// The receiver of the reason sent something that is not valid.
    pub const MALFORMED: Self = Self(3);
    /// The receiver showed a certificate, secret or signature that does not count.
    pub const NOT_TRUSTED: Self = Self(4);
    /// The receiver was removed from the cluster.
    pub const REMOVED: Self = Self(5);
    /// The receiver was replaced, and its key is revoked.
    pub const REPLACED: Self = Self(6);
    /// Only the words say more.
    pub const OTHER: Self = Self(7);
    /// The sender itself takes no part in the cluster.
    pub const SHUT_OUT: Self = Self(8);
    /// Both sides are the same computer.
    pub const SAME_COMPUTER: Self = Self(9);
    /// The two computers keep another link instead.
    pub const SUPERSEDED: Self = Self(10);
    /// The receiver led its computer's replicas, and another leads now.
    pub const DEPOSED: Self = Self(11);

    // The sender has no room, or is not ready, for a message.
    pub const COMPUTER_FULL: Self = Self(32);
    pub const DISK_FULL: Self = Self(33);
    pub const QUEUE_FULL: Self = Self(34);
    pub const QUEUE_MISSING: Self = Self(35);
    pub const COMPUTER_UNKNOWN: Self = Self(36);
    /// Some other limit of the sender is reached.
    pub const LIMIT: Self = Self(37);
    /// The body is sealed for a key that the sender does not have.
    pub const WRONG_KEY: Self = Self(38);
    /// The transfer left out a body that the sender of the reason no longer has.
    pub const BODY_MISSING: Self = Self(39);
}

impl Default for ReasonCode {
    fn default() -> Self {
        Self::OTHER
    }
}

/// Nothing may compare or parse the words: they are only shown, whatever the code.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reason {
    #[serde(default)]
    pub code: ReasonCode,
    #[serde(rename = "reason")]
    pub words: String,
}

impl Reason {
    pub fn new(code: ReasonCode, words: impl Into<String>) -> Self {
        let mut words = words.into();
        words.truncate(words.floor_char_boundary(MAX_WORDS_BYTES));
        Self { code, words }
    }
}

impl From<Error> for Reason {
    fn from(error: Error) -> Self {
        let code = match error.kind() {
            ErrorKind::UnsupportedVersion => ReasonCode::UNSUPPORTED_VERSION,
            ErrorKind::Protocol => ReasonCode::MALFORMED,
            ErrorKind::InvalidCredentials | ErrorKind::AccessDenied => ReasonCode::NOT_TRUSTED,
            ErrorKind::ComputerQuotaExceeded => ReasonCode::COMPUTER_FULL,
            ErrorKind::DiskFull => ReasonCode::DISK_FULL,
            ErrorKind::QueueQuotaExceeded => ReasonCode::QUEUE_FULL,
            ErrorKind::QueueNotFound => ReasonCode::QUEUE_MISSING,
            ErrorKind::ComputerNotFound => ReasonCode::COMPUTER_UNKNOWN,
            ErrorKind::LimitExceeded | ErrorKind::Busy => ReasonCode::LIMIT,
            ErrorKind::EncryptionMismatch => ReasonCode::WRONG_KEY,
            _ => ReasonCode::OTHER,
        };
        Self::new(code, error.message())
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.words)
    }
}
