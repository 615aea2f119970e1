//! A message inside a computer.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{
    Class, ComputerId, Destinations, Draft, LookupId, MessageId, QueueName, Timestamp,
    TraceContext, TransactionPart, User,
};

/// What a message is from its send onward, wherever it goes.
#[derive(Clone, Debug, PartialEq)]
pub struct Envelope {
    pub id: MessageId,
    pub class: Class,
    /// Queue names in it no longer depend on where they are read.
    pub draft: Draft,
    pub destination: QueueName,
    pub destination_list: Option<Destinations>,
    pub source: ComputerId,
    pub source_name: String,
    pub sender: User,
    /// For an acknowledgment, the original's sender, whose right it needs on the admin queue.
    pub on_behalf_of: Option<User>,
    /// For a negative acknowledgment, what went wrong.
    pub reason: Option<String>,
    pub sent_at: Timestamp,
    /// Set if the message was requeued.
    pub first_send: Option<FirstSend>,
    pub transaction: Option<TransactionPart>,
    /// Where route reports go; set only if the message is traced.
    pub report_queue: Option<QueueName>,
    /// Whether the body is ciphertext.
    pub sealed: bool,
    pub signature: Option<Bytes>,
}

/// The id and time that a requeued message first had, in the form that is stored and sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FirstSend(pub [u8; 28]);

impl FirstSend {
    pub fn of(envelope: &Envelope) -> Self {
        envelope.first_send.unwrap_or_else(|| {
            let mut bytes = [0; 28];
            bytes[..20].copy_from_slice(&envelope.id.to_bytes());
            bytes[20..].copy_from_slice(&envelope.sent_at.as_micros().to_le_bytes());
            Self(bytes)
        })
    }

    pub fn id(self) -> MessageId {
        MessageId::from_bytes(std::array::from_fn(|at| self.0[at]))
    }

    pub fn sent_at(self) -> Timestamp {
        Timestamp::from_micros(u64::from_le_bytes(std::array::from_fn(|at| self.0[20 + at])))
    }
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
    pub time_remaining: Option<Duration>,
    pub failure: Option<Failure>,
    pub authenticated: bool,
    pub abort_count: u32,
    pub move_count: u32,
    pub hops: u8,
    pub trace: Option<TraceContext>,
}
