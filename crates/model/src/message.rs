use std::{borrow::Cow, sync::Arc, time::Duration};

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8, UTF_16LE};
use serde::{Deserialize, Serialize};

use crate::{
    Class, ComputerId, CorrelationId, Destinations, Draft, LookupId, MessageId, QueueName,
    Timestamp, TraceContext, User, Warning,
    envelope::{Envelope, Placement, TransactionPart},
};

/// A message as a reader sees it. It serializes to the JSON that the command line prints.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    #[doc(hidden)]
    pub envelope: Arc<Envelope>,
    #[doc(hidden)]
    pub placement: Placement,
}

/// The body types that mean UTF-16 text.
const UTF16_BODY_TYPES: [u32; 2] = [8, 31];

/// Decodes a body, unless it is binary data.
pub(crate) fn text_of(body: &[u8], body_type: u32) -> Option<Cow<'_, str>> {
    let marked = Encoding::for_bom(body).filter(|(encoding, _)| *encoding != UTF_8);
    let text = match marked.or(UTF16_BODY_TYPES.contains(&body_type).then_some((UTF_16LE, 0))) {
        Some((encoding, mark)) => {
            // Programs in C and COM send a string with the NUL that ends it.
            let units = body[mark..].strip_suffix(&[0, 0]).unwrap_or(&body[mark..]);
            encoding.decode_without_bom_handling_and_without_replacement(units)
        }
        None => std::str::from_utf8(body).ok().map(Cow::Borrowed),
    };
    let binary = |c: char| c.is_control() && !"\t\n\r\x07\x08\x0c\x1b".contains(c);
    text.filter(|text| !text.contains(binary))
}

/// Encodes text as the body type says, with no byte order mark and no NUL at the end.
pub(crate) fn body_of(text: String, body_type: u32) -> Bytes {
    if UTF16_BODY_TYPES.contains(&body_type) {
        text.encode_utf16().flat_map(u16::to_le_bytes).collect()
    } else {
        text.into()
    }
}

impl Message {
    /// The id, which every copy shares.
    pub fn id(&self) -> MessageId {
        self.envelope.id
    }

    /// The id of this copy in its queue.
    pub fn lookup_id(&self) -> LookupId {
        self.placement.lookup_id
    }

    /// The subqueue that this copy is in, such as `poison`.
    pub fn subqueue(&self) -> Option<&str> {
        self.placement.subqueue.as_deref()
    }

    /// What the message is or, for a dead letter, why it failed.
    pub fn class(&self) -> Class {
        self.placement.failure.as_ref().map_or(self.envelope.class, |failure| failure.class)
    }

    /// For a dead letter or a negative acknowledgment, what went wrong, in words.
    pub fn reason(&self) -> Option<&str> {
        let failure = self.placement.failure.as_ref().map(|failure| failure.reason.as_str());
        failure.or(self.envelope.reason.as_deref())
    }

    /// Whether this dead letter may have been delivered after all.
    pub fn in_doubt(&self) -> bool {
        self.placement.failure.as_ref().is_some_and(|failure| failure.in_doubt)
    }

    /// The body and all that the sender set. Clone it to send the same again.
    pub fn properties(&self) -> &Draft {
        &self.envelope.draft
    }

    /// The body; ciphertext if [`is_sealed`](Self::is_sealed).
    pub fn body(&self) -> &Bytes {
        &self.envelope.draft.body
    }

    /// The body, if it is text: UTF-8, or UTF-16 when a byte order mark or the body type says so.
    pub fn text(&self) -> Option<Cow<'_, str>> {
        text_of(self.body(), self.properties().body_type).filter(|_| !self.is_sealed())
    }

    /// The label.
    pub fn label(&self) -> &str {
        &self.envelope.draft.label
    }

    /// The 20 bytes of the [correlation id](Self::correlation). In an acknowledgment or report, the
    /// id of the message it tells of.
    pub fn correlation_id(&self) -> Option<CorrelationId> {
        self.envelope.draft.correlation_id
    }

    /// The queue that this copy was sent to.
    pub fn destination(&self) -> &QueueName {
        &self.envelope.destination
    }

    /// The whole comma list, if the message was sent to several queues.
    pub fn destination_list(&self) -> Option<&Destinations> {
        self.envelope.destination_list.as_ref()
    }

    /// The name of the computer that the message was sent on.
    pub fn source_computer(&self) -> &str {
        &self.envelope.source_name
    }

    /// The GUID of that computer.
    pub fn source_id(&self) -> ComputerId {
        self.envelope.source
    }

    /// Who sent the message, as vouched for by its source.
    pub fn sender(&self) -> &User {
        &self.envelope.sender
    }

    /// When the message was sent, by the clock of its source.
    pub fn sent_at(&self) -> Timestamp {
        self.envelope.sent_at
    }

    /// When this copy entered its queue, by the clock of the queue's computer.
    pub fn arrived_at(&self) -> Timestamp {
        self.placement.arrived_at
    }

    /// What was left of the time to be received when the message was read.
    pub fn time_remaining(&self) -> Option<Duration> {
        self.placement.time_remaining
    }

    /// The message's place in the transaction that sent it.
    pub fn transaction(&self) -> Option<TransactionPart> {
        self.envelope.transaction
    }

    /// Whether the body is still ciphertext, as it is in a router's journal.
    pub fn is_sealed(&self) -> bool {
        self.envelope.sealed
    }

    /// Whether the computer that holds this copy has verified the source's signature.
    pub fn is_authenticated(&self) -> bool {
        self.placement.authenticated
    }

    /// How often a receive of the message was aborted since it was last moved.
    pub fn abort_count(&self) -> u32 {
        self.placement.abort_count
    }

    /// How often the message was moved between subqueues.
    pub fn move_count(&self) -> u32 {
        self.placement.move_count
    }

    /// How many links the message crossed to get here.
    pub fn hops(&self) -> u8 {
        self.placement.hops
    }

    /// The parent for the spans of whoever processes the message.
    pub fn trace_context(&self) -> Option<TraceContext> {
        self.placement.trace
    }
}

/// The answer to a send, given once the message is safe.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Sent {
    /// The id of the message.
    pub id: MessageId,
    /// Whether the idempotency key had been used, so that nothing was sent this time.
    pub repeated: bool,
    /// What the sender should know, such as that the destination computer is unknown.
    pub warnings: Vec<Warning>,
}

impl Sent {
    #[doc(hidden)]
    pub fn new(id: MessageId, repeated: bool, warnings: Vec<Warning>) -> Self {
        Self { id, repeated, warnings }
    }
}
