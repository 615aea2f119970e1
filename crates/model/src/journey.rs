//! The way to a queue, and where a message has been.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Hint, LookupId, MessageId, QueueName, Timestamp, Warning};

/// The way to a queue, as a test message took it or a dry run foresees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Route {
    /// The queue, after any redirect by a plugin.
    pub destination: QueueName,
    /// The id of the test message; absent in a dry run.
    pub id: Option<MessageId>,
    /// The computers on the way, the source first.
    pub hops: Vec<Hop>,
    /// Whether the queue takes messages by this way now. If not, one hop has a `problem`.
    pub arrived: bool,
}

impl Route {
    #[doc(hidden)]
    pub fn new(destination: QueueName, id: Option<MessageId>) -> Self {
        Self { destination, id, hops: Vec::new(), arrived: false }
    }
}

/// One computer of a [`Route`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Hop {
    /// Links crossed to get here.
    pub hop: u8,
    /// The name.
    pub computer: String,
    /// False for the hops after one with a problem, which a dry run knows only from the directory.
    pub reached: bool,
    /// From when the computer before had the test message until it knew that this one had stored it.
    #[serde(rename = "time_seconds", with = "crate::time::seconds")]
    #[cfg_attr(feature = "schema", schemars(with = "Option<f64>"))]
    pub time: Option<Duration>,
    /// What a plugin decided here, unless it left the default.
    pub decision: Option<String>,
    /// Why the message goes no further, or cannot be followed further.
    pub problem: Option<String>,
    /// The way out of the problem, for programs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hints: Vec<Hint>,
}

/// What the cluster knows of one message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Journey {
    /// The message.
    pub id: MessageId,
    /// What happened to it, in order. Only a traced message has a history. The steps of each copy
    /// that a topic made are together, and follow those of the way to that topic.
    pub history: Vec<Sighting>,
    /// Where it and its copies are now.
    pub copies: Vec<Sighting>,
    /// The computers that may know more, and did not say.
    pub unasked: Vec<Unasked>,
}

impl Journey {
    #[doc(hidden)]
    pub fn new(id: MessageId) -> Self {
        Self { id, history: Vec::new(), copies: Vec::new(), unasked: Vec::new() }
    }
}

/// A computer that could not be asked, or did not tell all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Unasked {
    /// The name.
    pub computer: String,
    /// Why.
    pub reason: String,
    /// The way out of that, for programs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hints: Vec<Hint>,
}

/// Something that happened to a message, or a place that holds it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Sighting {
    /// What happened, or which kind of place it is.
    pub kind: SightingKind,
    /// Where.
    pub computer: String,
    /// When it happened or the copy was stored, by that computer's clock.
    pub at: Timestamp,
    /// Links crossed before it.
    pub hop: u8,
    /// The queue that the message was sent to.
    pub destination: QueueName,
    /// For a subscriber's copy, the topic that made it. Its hops count from there.
    #[serde(default)]
    pub topic: Option<QueueName>,
    /// The queue, journal or dead-letter queue that holds the copy.
    pub queue: Option<QueueName>,
    /// The id of the copy in `queue`.
    pub lookup_id: Option<LookupId>,
    /// The computer that it left for, or waits for.
    pub next_hop: Option<String>,
    /// How long it had been on the computer when it left or was received.
    #[serde(rename = "waited_seconds", with = "crate::time::seconds")]
    #[cfg_attr(feature = "schema", schemars(with = "Option<f64>"))]
    pub waited: Option<Duration>,
    /// What a plugin decided, unless it left the default.
    pub decision: Option<String>,
    /// The name of the class of a failure, such as `nack_bad_dst_q`.
    pub class: Option<String>,
    /// Why it failed, or why it waits.
    pub reason: Option<String>,
    /// The way out of that, for programs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hints: Vec<Hint>,
    /// Whether it may have been delivered in spite of the failure.
    pub in_doubt: bool,
}

impl Sighting {
    #[doc(hidden)]
    pub fn new(
        kind: SightingKind,
        computer: &str,
        at: Timestamp,
        hop: u8,
        destination: QueueName,
    ) -> Self {
        Self {
            kind,
            computer: computer.to_owned(),
            at,
            hop,
            destination,
            topic: None,
            queue: None,
            lookup_id: None,
            next_hop: None,
            waited: None,
            decision: None,
            class: None,
            reason: None,
            hints: Vec::new(),
            in_doubt: false,
        }
    }
}

/// What a [`Sighting`] is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SightingKind {
    /// It was sent, or a topic made this copy.
    Sent,
    /// It came from another computer.
    Arrived,
    /// The next hop stored it.
    Departed,
    /// A reader confirmed it.
    Received,
    /// It was refused, expired or was purged.
    Failed,
    /// It is in an outgoing queue.
    InOutgoingQueue,
    /// It is in an application's queue.
    InQueue,
    /// A copy is in a journal.
    InJournal,
    /// It is a dead letter.
    InDeadLetterQueue,
    /// A kind that only a newer version knows.
    #[serde(other)]
    Other,
}

impl SightingKind {
    /// Whether it tells where a copy is now, rather than what happened.
    pub fn is_place(self) -> bool {
        (Self::InOutgoingQueue..=Self::InDeadLetterQueue).contains(&self)
    }
}

/// Whether a computer can do its work.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Health {
    /// The name.
    pub computer: String,
    /// Whether it takes new messages. A link that is down does not change that.
    pub ready: bool,
    /// What an operator should look into, beginning with what keeps it from being ready.
    pub problems: Vec<Warning>,
}
