//! The record of administrative acts.

use std::{fmt, net::IpAddr};

use serde::{Deserialize, Serialize};

use crate::{Timestamp, User};

/// An administrative act, or a refused attempt at one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct AuditRecord {
    /// When, by the computer's clock.
    pub at: Timestamp,
    /// The computer that was acted on, and that keeps the record.
    pub computer: String,
    /// Who did it; absent if nobody had signed in.
    pub user: Option<User>,
    /// What was done, such as `queue_purge`.
    pub action: String,
    /// The queue, user, plugin or computer that it was done to.
    pub target: String,
    /// The rest of the request, for people.
    pub detail: String,
    /// What came of it.
    pub outcome: AuditOutcome,
    /// The code of the error, such as `access_denied`.
    pub error: Option<String>,
    /// Where the request came from.
    pub from: AuditOrigin,
    /// How many attempts it stands for. Only refusals are counted together.
    pub count: u64,
    /// Rises with each record of the computer, even if its clock is set back.
    pub id: u64,
}

/// What came of an act.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AuditOutcome {
    /// It took effect.
    #[default]
    Done,
    /// It was allowed, and recorded before it took effect.
    Begun,
    /// It changed nothing.
    Refused,
    /// An act that has an earlier record could not be finished.
    Failed,
    /// An outcome that only a newer version knows.
    #[serde(other)]
    Other,
}

/// Where a request came from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct AuditOrigin {
    /// How it reached the user's own computer.
    pub way: AuditWay,
    /// The caller's address, as that computer saw it.
    pub address: Option<IpAddr>,
    /// The id of the bearer token.
    pub token: Option<String>,
    /// The user's own computer, if it is another. The other fields are then its word.
    pub relayed_by: Option<String>,
}

impl AuditOrigin {
    #[doc(hidden)]
    pub fn new(way: AuditWay, address: Option<IpAddr>) -> Self {
        Self { way, address: address.map(|it| it.to_canonical()), ..Self::default() }
    }
}

impl fmt::Display for AuditOrigin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.way {
            AuditWay::DataDirectory => "data directory",
            AuditWay::Network => "network",
            AuditWay::Http => "HTTP",
            AuditWay::Console => "console",
            AuditWay::Offline => "offline",
            AuditWay::Internal => "internal",
            AuditWay::Other => "other",
        })?;
        self.address.iter().try_for_each(|address| write!(f, " {address}"))?;
        self.token.iter().try_for_each(|token| write!(f, " token {token}"))?;
        self.relayed_by.iter().try_for_each(|computer| write!(f, " on {computer}"))
    }
}

/// How a request reached a computer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AuditWay {
    /// Through the socket in its data directory.
    DataDirectory,
    /// With a profile.
    Network,
    /// With a bearer token.
    Http,
    /// With a sign-in link of the web console.
    Console,
    /// By a command that works on the files of a stopped computer.
    Offline,
    /// From the computer's own process.
    #[default]
    Internal,
    /// A way that only a newer version knows.
    #[serde(other)]
    Other,
}
