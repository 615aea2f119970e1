//! The way back to a session.

use postroad_core::ReaderId;
use postroad_model::{LookupId, Result};
use postroad_protocol::{Read, Reply, RequestId};
use tokio::sync::{OwnedSemaphorePermit, mpsc};

/// Counts requests as unanswered until it is dropped.
pub(crate) type Turn = Option<OwnedSemaphorePermit>;

pub(crate) enum Outbound {
    Replies(Vec<(RequestId, Reply)>, Turn),
    /// Bodies are loaded only when it is this read's turn to be written, so a client that reads
    /// slowly holds little memory.
    Found(ReadTicket, Result<Vec<(LookupId, u32)>>),
}

/// A read that a queue has yet to answer.
pub(crate) struct ReadTicket {
    pub(crate) id: RequestId,
    pub(crate) reader: ReaderId,
    pub(crate) read: Read,
    outbound: mpsc::UnboundedSender<Outbound>,
    _turn: Turn,
}

impl ReadTicket {
    pub(crate) fn new(
        id: RequestId,
        reader: ReaderId,
        read: Read,
        outbound: mpsc::UnboundedSender<Outbound>,
        turn: Turn,
    ) -> Self {
        Self { id, reader, read, outbound, _turn: turn }
    }

    /// If the session is gone, closing its reader gives the messages back.
    pub(crate) fn answer(self, found: Result<Vec<(LookupId, u32)>>) {
        self.outbound.clone().send(Outbound::Found(self, found)).ok();
    }
}
