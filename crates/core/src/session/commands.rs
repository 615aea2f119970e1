//! What a session asks of a queue. A driver carries each to the queue's machine and applies it.

use std::sync::Arc;

use postroad_model::{Draft, LookupId, Message, Result, Timestamp};
use postroad_protocol::{Read, RequestId};

use crate::{
    Queue, QueueId, ReaderId,
    queue::{Opening, ReadRequest, Subqueue},
};

/// A queue's answer to a read: the messages that it found, with their sizes.
pub type Found = Result<Vec<(LookupId, u32)>>;

/// Makes a reader known to its queue, which refuses it if the queue cannot be shared that way.
#[derive(Debug)]
pub struct OpenReader {
    pub queue: QueueId,
    pub(super) reader: ReaderId,
    pub(super) subqueue: Subqueue,
    pub(super) opening: Opening,
}

impl OpenReader {
    pub fn apply<R, P>(self, queue: &mut Queue<R, P>) -> Result<()> {
        queue.handle_open(self.reader, self.subqueue, self.opening)
    }
}

/// A read that the session has allowed. It goes to its queue inside the driver's ticket, and comes
/// back with the queue's answer.
#[derive(Debug)]
pub struct PendingRead {
    pub id: RequestId,
    pub queue: QueueId,
    /// Whether it counts towards the session's limit on waiting reads.
    pub(super) waits: bool,
    pub(super) reader: ReaderId,
    pub(super) read: Read,
    /// Whether its user may see the messages, as of when they were loaded.
    pub(super) is_seen: bool,
}

impl PendingRead {
    /// A message as the read's user gets it. An operator holds it without its body and properties.
    pub fn shown(&self, mut message: Message) -> Message {
        if !self.is_seen {
            let envelope = Arc::make_mut(&mut message.envelope);
            (envelope.draft, envelope.sealed, envelope.signature) = (Draft::default(), false, None);
        }
        message
    }

    pub fn apply<R: AsRef<Self>, P>(ticket: R, queue: &mut Queue<R, P>, now: Timestamp) {
        let (reader, read) = (ticket.as_ref().reader, ticket.as_ref().read.clone());
        queue.handle_read(ReadRequest { reader, read, ticket }, now);
    }
}

/// A command that has no answer. It is dropped if its queue is gone.
#[derive(Debug)]
pub struct Command {
    pub(super) reader: ReaderId,
    pub(super) kind: CommandKind,
}

#[derive(Debug)]
pub(super) enum CommandKind {
    /// Ends one waiting read of the reader, or all of them.
    Cancel(Option<RequestId>),
    /// Puts messages back without counting a failed attempt.
    Release(Vec<LookupId>),
    CloseCursor(u32),
}

impl Command {
    pub fn apply<R: AsRef<PendingRead>, P>(self, queue: &mut Queue<R, P>) {
        match self.kind {
            CommandKind::Cancel(id) => queue
                .handle_cancel(self.reader, |ticket| id.is_none_or(|id| id == ticket.as_ref().id)),
            CommandKind::Release(lookups) => queue.handle_release(self.reader, &lookups),
            CommandKind::CloseCursor(cursor) => queue.handle_close_cursor(self.reader, cursor),
        }
    }
}
