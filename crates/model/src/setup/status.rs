//! How far the set-up has come on each computer.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Timestamp, User, Warning};

/// The cluster's set-up, and what each member last said of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct FleetStatus {
    /// The current version. 0 stands for none.
    pub version: u64,
    /// Who applied it.
    pub applied_by: Option<User>,
    /// When.
    pub applied_at: Option<Timestamp>,
    /// What to look into, such as a version that lost to one from another holder.
    pub warnings: Vec<Warning>,
    /// Every member, by name.
    pub computers: Vec<FleetComputer>,
}

/// One member of the fleet.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct FleetComputer {
    /// Its name.
    pub computer: String,
    /// Whether it has the current set-up.
    pub state: SetupState,
    /// What failed, what it waits for, or which queues it kept.
    pub reason: Option<String>,
    /// The version that it last reported. 0 stands for none.
    pub version: u64,
    /// What was changed by hand since.
    pub drift: Vec<String>,
    /// The queues that left the set-up and were kept, because they hold messages.
    pub kept: Vec<String>,
    /// The version of Postroad that it runs.
    pub software: String,
    /// Its tags.
    pub tags: Vec<String>,
    /// Whether the computer that answered knows a route to it on which every link is up.
    pub reachable: bool,
    /// When it was last known to be reachable.
    pub last_seen_at: Option<Timestamp>,
}

/// Whether a computer has the current set-up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SetupState {
    /// It has applied all of it.
    Applied,
    /// It has not reported on it yet, or waits for a plugin's bytes.
    #[default]
    Pending,
    /// It could not apply some of it, and has applied the rest.
    Failed,
}

impl fmt::Display for SetupState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Applied => "applied",
            Self::Pending => "pending",
            Self::Failed => "failed",
        })
    }
}
