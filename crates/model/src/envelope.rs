//! A message inside a computer.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{
    Class, ComputerId, Destinations, Draft, LookupId, MessageId, QueueName, Timestamp,
    TraceContext, User,
};

/// A message from its send onward. It is the same on every computer that it passes.
///
/// Its fields are fixed by the stored format. A new property goes in the draft's open list.
#[derive(Clone, Debug, PartialEq)]
pub struct Envelope {
    pub id: MessageId,
    pub class: Class,
    /// The source has made its queue names absolute, so they mean the same on every computer.
    pub draft: Draft,
    pub destination: QueueName,
    pub destination_list: Option<Destinations>,
    pub source: ComputerId,
    pub source_name: String,
    pub sender: User,
    /// For an acknowledgment, who sent the message that it tells of. That user needs the right to
    /// send to the admin queue.
    pub on_behalf_of: Option<User>,
    /// For a negative acknowledgment, what went wrong.
    pub reason: Option<String>,
    pub sent_at: Timestamp,
    pub transaction: Option<TransactionPart>,
    /// Where route reports go; set only if the message is traced.
    pub report_queue: Option<QueueName>,
    /// Whether the body is ciphertext.
    pub sealed: bool,
    pub signature: Option<Bytes>,
}

/// The place of a message in the transaction that sent it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TransactionPart {
    /// The same for every message of the transaction.
    pub id: MessageId,
    /// Whether it is the transaction's first message to this queue.
    pub first: bool,
    /// Whether it is the transaction's last message to this queue.
    pub last: bool,
}

/// Why a message will not be received.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub class: Class,
    pub reason: String,
    /// Whether it may be, or have been, received after all.
    pub in_doubt: bool,
}

impl Failure {
    pub fn new(class: Class, reason: impl Into<String>) -> Self {
        Self { class, reason: reason.into(), in_doubt: false }
    }
}

/// What a reader is told of one copy, beyond its envelope.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Placement {
    pub lookup_id: LookupId,
    pub subqueue: Option<Arc<str>>,
    pub arrived_at: Timestamp,
    /// For a message that was sent with a delay.
    pub delay_ends_at: Option<Timestamp>,
    pub time_remaining: Option<Duration>,
    pub failure: Option<Failure>,
    pub authenticated: bool,
    pub abort_count: u32,
    pub move_count: u32,
    pub hops: u8,
    pub trace: Option<TraceContext>,
}
