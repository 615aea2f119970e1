//! What a plugin is asked about. The WIT of the `plugin` crate says how it sees each field.

use std::{sync::Arc, time::Duration};

use crate::{Class, Draft, MessageId, QueueName, Timestamp, User, envelope::Envelope};

/// The message that a question is about.
#[derive(Clone, Debug)]
pub struct Subject {
    /// `None` until it has been admitted.
    pub id: Option<MessageId>,
    pub class: Class,
    pub destination: QueueName,
    /// Its destination before a plugin redirected it.
    pub redirected_from: Option<QueueName>,
    pub source_computer: Arc<str>,
    pub sender: User,
    pub transactional: bool,
    /// Whether an operator has redirected it, so that it is admitted a second time.
    pub readmitted: bool,
    pub hop_count: u8,
    pub sent_at: Timestamp,
    pub draft: Draft,
}

impl Subject {
    pub fn of(envelope: &Envelope, hop_count: u8) -> Self {
        Self {
            id: Some(envelope.id),
            class: envelope.class,
            destination: envelope.destination.clone(),
            redirected_from: None,
            source_computer: envelope.source_name.as_str().into(),
            sender: envelope.sender.clone(),
            transactional: envelope.transaction.is_some(),
            readmitted: false,
            hop_count,
            sent_at: envelope.sent_at,
            draft: envelope.draft.clone(),
        }
    }

    pub fn redirect(&mut self, to: QueueName) {
        let from = std::mem::replace(&mut self.destination, to);
        self.redirected_from.get_or_insert(from);
    }
}

/// A computer that could take a message next.
#[derive(Clone, Debug, Default)]
pub struct Hop {
    pub name: String,
    pub cost: u64,
    pub up: bool,
    pub is_default: bool,
    pub round_trip: Option<Duration>,
    pub metered: bool,
    /// The messages here that have it as their default hop, their size, and the oldest one's wait.
    pub backlog: u64,
    pub backlog_bytes: u64,
    pub backlog_age: Duration,
}

/// A departure or an arrival of a traced message.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Passage {
    /// `None` for an arrival.
    pub next_hop: Option<String>,
    pub message_report_queue: Option<QueueName>,
    pub computer_report_queue: Option<QueueName>,
}

/// Which questions a computer's plugins want.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interests {
    /// Rises with each load and unload, so that no answer outlives the plugins that gave it.
    pub revision: u32,
    pub admit: bool,
    pub arrive: bool,
    pub route: bool,
    pub reports: bool,
}

impl Interests {
    /// Whether any of them comes before a commit.
    pub fn precede_commits(self) -> bool {
        self.admit || self.concern_transfers()
    }

    pub fn concern_transfers(self) -> bool {
        self.arrive || self.reports
    }
}

/// A call took too long for the thread that it was on, and was dropped. It can be made again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interrupted;
