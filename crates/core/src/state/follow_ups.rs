//! The messages that wait for an imported one to leave its queue.
//!
//! What is serialized here is part of the store's format.

use postroad_model::{LookupId, MessageId};
use postroad_protocol::import::FollowUp;
use serde::{Deserialize, Serialize};

/// A record of the history table. It is written and deleted in the same commits as its message.
#[derive(Debug, Serialize, Deserialize)]
pub struct PendingFollowUps {
    /// The id by which the producer knows the message.
    pub(crate) about: MessageId,
    pub(crate) follow_ups: Vec<FollowUp>,
}

impl PendingFollowUps {
    /// No two messages in a computer's application queues ever have the same lookup id.
    pub fn key(lookup: LookupId) -> String {
        format!("follow-ups/{:016x}", lookup.0)
    }
}
