//! What a plugin is asked about. `wit/plugin.wit` says how it sees each field.

use postroad_model::{Class, Draft, MessageId, QueueName, Timestamp, User};

/// A message. Nothing in it is turned into text or copied until a plugin asks.
#[derive(Clone, Debug)]
pub struct Message {
    /// `None` until it has been admitted.
    pub id: Option<MessageId>,
    pub class: Class,
    pub destination: QueueName,
    pub source_computer: String,
    pub sender: User,
    pub transactional: bool,
    pub hop_count: u8,
    pub sent_at: Timestamp,
    pub draft: Draft,
}

/// A computer that could take a message next.
#[derive(Clone, Debug)]
pub struct Hop {
    pub name: String,
    pub cost: u64,
    pub up: bool,
    pub backlog: u64,
    pub is_default: bool,
}

/// A departure or an arrival of a traced message.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Event {
    /// `None` for an arrival.
    pub next_hop: Option<String>,
    pub message_report_queue: Option<QueueName>,
    pub computer_report_queue: Option<QueueName>,
}
