//! Parameters and answers that several groups of routes have.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct OnComputer {
    /// The computer to ask, if not the one that serves this API.
    pub(super) computer: Option<String>,
}

/// What a purge did.
#[derive(Serialize, JsonSchema)]
pub(super) struct Purged {
    /// How many messages were discarded.
    pub(super) purged: u64,
}

/// How long something is kept.
#[derive(Serialize, JsonSchema)]
pub(super) struct Renewed {
    /// It runs out when this long has passed without a request that uses it.
    lease_seconds: f64,
}

impl Renewed {
    pub(super) fn of(length: Duration) -> Self {
        Self { lease_seconds: length.as_secs_f64() }
    }
}
