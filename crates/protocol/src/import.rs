//! How a front door hands over a message that a producer outside the cluster has made.
//! Front doors are in the computer's process, so none of this has a form on the wire.

use std::time::Duration;

use postroad_model::{Class, Draft, Error, MessageId, QueueName, Timestamp, Warning};
use serde::{Deserialize, Serialize};

/// A message for a queue of this computer, with what its producer has said about it.
///
/// It is answered with [`Imported`] once that is on disk. After an error nothing has changed, and
/// the producer can try again.
#[derive(Clone, Debug, PartialEq)]
pub struct Import {
    pub queue: QueueName,
    pub draft: Draft,
    /// Outside a sequence, a second message for the queue with this id and `sent_at` is a
    /// duplicate.
    pub id: Option<MessageId>,
    pub class: Class,
    /// By the producer's clock.
    pub sent_at: Option<Timestamp>,
    /// How long from its arrival the message may take to be received.
    pub lifetime: Option<Duration>,
    pub sequenced: Option<Sequenced>,
    pub follow_ups: Vec<FollowUp>,
    /// Why the message can only become a dead letter, if the front door knows that already.
    pub flaw: Option<Error>,
}

impl Import {
    /// An ordinary message, with no conditions.
    pub fn new(queue: QueueName, draft: Draft) -> Self {
        Self {
            queue,
            draft,
            id: None,
            class: Class::NORMAL,
            sent_at: None,
            lifetime: None,
            sequenced: None,
            follow_ups: Vec::new(),
            flaw: None,
        }
    }
}

/// Has a message stored only if it is the next in its producer's sequence.
///
/// A producer sends one stream at a time, each with a higher number than the one before, and counts
/// the positions in a stream from 1.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sequenced {
    /// Names the sequence, among those of the importing user.
    pub producer: String,
    pub stream: u64,
    pub position: u64,
    /// The last earlier position that the producer has not given up on, or 0.
    pub previous: u64,
    /// Present if the message is transactional.
    pub transaction: Option<TransactionEnds>,
    /// Becomes the [`Progress::note`] if the message uses up a position in the current stream.
    pub note: String,
    /// If set, the import does nothing unless the sequence still has this progress.
    pub expected: Option<Progress>,
    /// If the message is out of order, the sequence goes on from it and this problem is reported.
    pub skip: Option<Warning>,
}

/// Whether a message begins or ends one of its producer's transactions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TransactionEnds {
    pub first: bool,
    pub last: bool,
}

/// How far a producer's sequence has come. One that has not begun stands at position 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub stream: u64,
    pub position: u64,
    /// What the front door keeps with the sequence. The computer does not read it.
    pub note: String,
}

impl Progress {
    /// The last position of a stream that has been used up, or 0 if it is not the current stream.
    pub fn reached_in(&self, stream: u64) -> u64 {
        if stream == self.stream { self.position } else { 0 }
    }

    /// Whether this message is the next one.
    pub fn is_followed_by(&self, message: &Sequenced) -> bool {
        let reached = self.reached_in(message.stream);
        // A delayed copy of an old stream's first message must not begin that stream again.
        self.stream <= message.stream && message.previous <= reached && reached < message.position
    }

    /// The first and last positions that going on from this message would leave out.
    pub fn gap_before(&self, message: &Sequenced) -> Option<(u64, u64)> {
        let reached = self.reached_in(message.stream);
        let last = message.previous.min(message.position.saturating_sub(1));
        (reached < last).then(|| (reached + 1, last))
    }
}

/// A message that the computer posts in the commit in which something happens to an imported one.
///
/// Its class says what happened, as an acknowledgment's does. Its correlation id is the id that the
/// producer gave the imported message, or else the one that the computer gave it.
///
/// This is part of the store's format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FollowUp {
    pub when: When,
    /// A queue or subqueue of this computer. No right and no quota keeps the message out.
    pub queue: QueueName,
    pub label: String,
    /// Its body.
    pub text: String,
    pub lifetime_seconds: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum When {
    /// The imported message enters its queue.
    Stored,
    Received,
    /// It leaves its queue in any other way.
    NotReceived,
}

/// The answer to an [`Import`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Imported {
    pub fate: Fate,
    /// Where the message's sequence, if it has one, stands afterwards.
    pub progress: Progress,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It is in its queue.
    Stored,
    /// It can never enter its queue. It has used up its position, and is a dead letter unless it
    /// is over a limit.
    Refused(Error),
    /// Its sequence had skipped it, so it is a dead letter, in doubt.
    Late,
    /// It has come before. Nothing was done.
    Duplicate,
    /// It is ahead of its sequence, or in an older stream. Nothing was done.
    OutOfOrder,
    /// The sequence does not stand where it was [`expected`](Sequenced::expected). Nothing was
    /// done.
    Unexpected,
}
