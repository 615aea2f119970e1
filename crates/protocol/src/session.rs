//! What a client and a computer say to each other.

use std::time::Duration;

use bytes::Bytes;
use postroad_model::{Destinations, Draft, Error, LookupId, Message, MessageId, Select, Warning};
use serde::{Deserialize, Serialize};

use crate::Call;

/// Opens a session. It is answered with an `Identity` or an error.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Greeting {
    /// Who the client says it is, where the connection does not tell.
    pub user: Option<String>,
    /// The proof, from a profile.
    pub secret: Option<Secret>,
    /// Another computer, to relay the session to.
    pub computer: Option<String>,
}

/// Text that `Debug` does not show.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secret(pub String);

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("(secret)")
    }
}

/// Chosen by the client, and repeated in the reply.
pub type RequestId = u64;
/// A reader, numbered by the client within its session.
pub type Handle = u64;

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
    Call(Call),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Send {
    pub to: Destinations,
    pub draft: Draft,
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
    /// The same, but even closing the reader counts as an abort.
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
    /// The answer to a call, in JSON.
    Answer(Bytes),
    Failed(Error),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Committed {
    /// One for each send.
    pub ids: Vec<MessageId>,
    pub repeated: bool,
    pub warnings: Vec<Warning>,
}
