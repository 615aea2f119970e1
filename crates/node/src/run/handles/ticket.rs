//! The way back to a session.

use postroad_core::session::{Found, PendingRead};
use postroad_protocol::{Reply, RequestId};
use tokio::sync::{OwnedSemaphorePermit, mpsc};

/// The part of a session's credit that some requests use. Dropping it frees that part.
pub(crate) type Credit = Option<OwnedSemaphorePermit>;

pub(crate) enum Outbound {
    Replies(Vec<(RequestId, Reply)>, Credit),
    /// Bodies are loaded only when the answer is about to be written, so a client that reads slowly
    /// holds little memory.
    Found(ReadTicket, Found),
}

/// A read that a queue has yet to answer.
pub(crate) struct ReadTicket {
    pub(crate) read: PendingRead,
    outbound: mpsc::UnboundedSender<Outbound>,
    _credit: Credit,
}

impl ReadTicket {
    pub(crate) fn new(
        read: PendingRead,
        outbound: mpsc::UnboundedSender<Outbound>,
        credit: Credit,
    ) -> Self {
        Self { read, outbound, _credit: credit }
    }

    /// Sending fails only if the session is gone, and its end gives back what its readers hold.
    pub(crate) fn answer(self, found: Found) {
        self.outbound.clone().send(Outbound::Found(self, found)).ok();
    }
}

impl AsRef<PendingRead> for ReadTicket {
    fn as_ref(&self) -> &PendingRead {
        &self.read
    }
}
