//! What a client asks of each computer to follow a route or find a message.

use std::time::Duration;

use postroad_model::{Draft, Hint, Journal, QueueName, Sighting};
use serde::{Deserialize, Serialize};

/// The test message of `postroad trace`: its queue, and the properties that plugins commonly route
/// by.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Probe {
    pub destination: QueueName,
    pub text: String,
    pub label: String,
    pub priority: u8,
    pub app_specific: u32,
    pub lifetime: Duration,
}

impl Probe {
    /// Traced, so that each computer remembers its steps. It leaves no copy and no dead letter.
    pub fn draft(&self) -> Draft {
        let mut draft = Draft::new(self.text.clone())
            .label(self.label.clone())
            .priority(self.priority)
            .app_specific(self.app_specific)
            .journal(Journal::None);
        (draft.trace, draft.time_to_reach_queue) = (true, Some(self.lifetime));
        draft
    }
}

/// What one computer would do with a probe.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DryRun {
    pub destination: QueueName,
    /// The computers from the next hop to the target; none if the message would end here.
    pub onward: Vec<String>,
    pub decision: Option<String>,
    pub problem: Option<String>,
    /// The way out of the problem, for programs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hints: Vec<Hint>,
}

/// What one computer knows of a message.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Findings {
    pub sightings: Vec<Sighting>,
    /// Computers that the message, or a report of it, has been on or was bound for.
    pub leads: Vec<String>,
    /// Why there is more that the user may not see.
    pub withheld: Option<String>,
    /// The way out of that, for programs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hints: Vec<Hint>,
}
