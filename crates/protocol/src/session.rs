//! What a client and a computer say to each other.

use std::time::Duration;

use bytes::Bytes;
use postroad_model::{
    AuditOrigin, Destinations, Draft, Error, LookupId, Message, MessageId, Result, Select,
    Timestamp, Warning,
};
use serde::{Deserialize, Serialize};

use crate::{
    call::{self, Call, Handle, RawCall},
    secret::Secret,
};

/// Opens a session. It is answered with an `Identity` or an error.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Greeting {
    /// Who the client says it is, where the connection does not tell.
    pub user: Option<String>,
    /// The proof, from a profile.
    pub secret: Option<Secret>,
    /// Another computer, to relay the session to.
    pub computer: Option<String>,
    /// Through a data directory, asks that a follower answers by itself. It can only list the
    /// replicas and take a snapshot.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub this_replica: bool,
    /// In a relayed session, how the user reached the computer that relays it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<AuditOrigin>,
    /// From another computer: when it added the user, which tells it from an earlier one of the name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user_since: Option<Timestamp>,
}

/// Chosen by the client, and repeated in the reply.
pub type RequestId = u64;

#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    /// Sends one message by itself.
    Send {
        send: Send,
        key: Option<String>,
    },
    /// Adds a send to the next `Settle`. Not answered.
    Stage(Send),
    /// Commits the staged sends and these actions, all or none.
    Settle {
        actions: Vec<Action>,
        transactional: bool,
        key: Option<String>,
        /// Nobody waits for the answer, so the commit may wait a moment to share a sync.
        unhurried: bool,
    },
    Read(Read),
    /// Withdraws the waiting read with the id of this request, which is answered with no messages.
    Cancel,
    /// Puts held messages back in their places.
    Release {
        handle: Handle,
        lookups: Vec<LookupId>,
        aborted: bool,
    },
    Call(RawCall),
}

impl Request {
    pub fn call(call: &impl Call) -> Self {
        Self::Call(RawCall::new(call))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Send {
    pub to: Destinations,
    pub draft: Draft,
}

impl Send {
    /// About how much memory it holds.
    pub fn memory_size(&self) -> usize {
        self.draft.memory_size() + self.to.memory_size()
    }
}

/// What to do with a message that a reader holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Action {
    pub handle: Handle,
    pub lookup: LookupId,
    pub kind: ActionKind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ActionKind {
    Confirm,
    Reject,
    /// To a subqueue, or back to the queue itself.
    Move(Option<String>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Read {
    pub handle: Handle,
    pub position: Position,
    pub mode: ReadMode,
    /// The most messages to return.
    pub count: u32,
    /// How long to wait for the first; `Duration::MAX` for ever.
    pub wait: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    Select(Select),
    /// The message under a cursor. A cursor is made by its first use.
    CursorCurrent(u32),
    CursorNext(u32),
    /// For a peek: among all messages of the queue and its subqueues, even those that a reader
    /// holds or that wait for a retry. It selects the first, the last, or those after a lookup id.
    Whole(Select),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadMode {
    Peek,
    /// Holds the messages until they are settled or released.
    Receive,
    /// Like `Receive`, but even closing the reader counts as a failed attempt.
    Transactional,
    /// Holds messages in order to move or requeue them. Naming one that another reader has fails.
    Move,
}

impl ReadMode {
    /// Whether the reader sets out to process what it reads, which a retry limit then applies to.
    pub fn is_attempt(self) -> bool {
        matches!(self, Self::Receive | Self::Transactional)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    Committed(Committed),
    /// One of the messages that answer a read. `Done` follows the last.
    Message(Message),
    Done,
    /// A part of the JSON that answers a call. More pages may follow, and then `Answer`.
    Page(Bytes),
    /// The JSON that answers a call, or its last part.
    Answer(Bytes),
    Failed(Error),
}

impl Reply {
    /// The replies that carry the answer to a call, in pages if the client takes them.
    pub fn answering(answer: Result<Bytes>, paged: bool) -> Vec<Self> {
        match answer.and_then(|answer| call::pages(answer, paged)) {
            Ok((pages, end)) => {
                pages.into_iter().map(Self::Page).chain([Self::Answer(end)]).collect()
            }
            Err(error) => vec![Self::Failed(error)],
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Committed {
    /// One for each send.
    pub ids: Vec<MessageId>,
    pub repeated: bool,
    pub warnings: Vec<Warning>,
}
