//! The two sides of an unanswered request.

use std::{
    fmt, mem,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use postroad_model::error;
use postroad_protocol::{Committed, Handle, Read, ReadMode, Reply, RequestId, call::Assembly};
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use crate::{Error, LookupId, Message, Result};

/// Something that must live until a request is answered, such as the reader of a message that it
/// settles.
pub(crate) type Kept = Arc<dyn Send + Sync>;

/// What an unanswered request needs of its session, which it also keeps open.
pub(super) trait Origin: Send + Sync {
    /// Puts back messages that the caller never got.
    fn release(&self, handle: Handle, lookups: Vec<LookupId>);
    /// Has the computer answer a waiting read at once.
    fn cancel(&self, id: RequestId);
    /// Takes note that the computer has closed a reader.
    fn forget_reader(&self, handle: Handle);
}

/// The session's side of an unanswered request. Dropping it may write to the session, so never drop
/// it under the lock.
pub(super) enum Pending {
    Commit {
        reply: oneshot::Sender<Result<Committed>>,
        _keep: (Arc<dyn Origin>, Option<OwnedSemaphorePermit>, Vec<Kept>),
    },
    Read {
        reply: oneshot::Sender<Result<Found>>,
        found: Found,
        _room: OwnedSemaphorePermit,
    },
    Answer {
        reply: oneshot::Sender<Result<Bytes>>,
        pages: Assembly,
        _room: Option<OwnedSemaphorePermit>,
    },
    /// It keeps the session open: had that ended first, the computer would count what the reader
    /// held as failed attempts.
    Close {
        reply: oneshot::Sender<Result<()>>,
        session: Arc<dyn Origin>,
        handle: Handle,
    },
}

impl Pending {
    /// Nobody may be listening any more, which is no error.
    pub(super) fn answer(self, answer: Reply) {
        match self {
            Self::Commit { reply, _keep: keep } => {
                // Before the answer, or a caller who then closes the reader would find it in use.
                drop(keep);
                let _ = reply.send(match answer {
                    Reply::Committed(committed) => Ok(committed),
                    other => Err(failure(other)),
                });
            }
            Self::Read { reply, found, .. } => {
                let _ = reply.send(match answer {
                    Reply::Done => Ok(found),
                    other => Err(failure(other)),
                });
            }
            Self::Answer { reply, pages, .. } => {
                let _ = reply.send(match answer {
                    Reply::Answer(end) => pages.finish(end),
                    Reply::Done => Ok(Bytes::new()),
                    other => Err(failure(other)),
                });
            }
            Self::Close { reply, session, handle } => {
                session.forget_reader(handle);
                let _ = reply.send(match answer {
                    Reply::Answer(_) => Ok(()),
                    other => Err(failure(other)),
                });
            }
        }
    }
}

fn failure(reply: Reply) -> Error {
    match reply {
        Reply::Failed(error) => error,
        _ => error!(
            Protocol,
            "the computer's answer does not fit the request; use a client of its version"
        ),
    }
}

/// The messages of a read. Wherever it is dropped on its way to the caller, it releases them.
pub(super) struct Found {
    session: Arc<dyn Origin>,
    holder: Option<Handle>,
    messages: Vec<Message>,
}

impl Found {
    pub(super) fn new(session: Arc<dyn Origin>, read: &Read) -> Self {
        let holder = (read.mode != ReadMode::Peek).then_some(read.handle);
        Self { session, holder, messages: Vec::new() }
    }

    pub(super) fn push(&mut self, message: Message) {
        self.messages.push(message);
    }
}

impl Drop for Found {
    fn drop(&mut self) {
        if let Some(handle) = self.holder.filter(|_| !self.messages.is_empty()) {
            let lookups = self.messages.iter().map(Message::lookup_id).collect();
            self.session.release(handle, lookups);
        }
    }
}

/// The caller's side of an unanswered request.
#[derive(Debug)]
pub(crate) struct Awaited<T>(oneshot::Receiver<Result<T>>);

pub(crate) type CommitReply = Awaited<Committed>;

impl<T> Awaited<T> {
    pub(crate) fn new(reply: oneshot::Receiver<Result<T>>) -> Self {
        Self(reply)
    }

    /// The answer, if it has come.
    pub(crate) fn try_take(&mut self) -> Option<Result<T>> {
        self.0.try_recv().ok()
    }
}

impl<T> Future for Awaited<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        let unanswered = |_| Err(error!(OutcomeUnknown, "the connection ended without an answer"));
        Pin::new(&mut self.0).poll(context).map(|reply| reply.unwrap_or_else(unanswered))
    }
}

/// The caller's side of a read. Dropping it withdraws the read.
pub(crate) struct ReadReply {
    session: Arc<dyn Origin>,
    /// The read, while the computer may still be waiting on it.
    waiting: Option<RequestId>,
    awaited: Awaited<Found>,
}

impl ReadReply {
    pub(super) fn new(
        session: Arc<dyn Origin>,
        id: RequestId,
        reply: oneshot::Receiver<Result<Found>>,
    ) -> Self {
        Self { session, waiting: Some(id), awaited: Awaited(reply) }
    }

    /// Has the computer answer now, with what it has found.
    pub(crate) fn withdraw(&mut self) -> &mut Self {
        if let Some(id) = self.waiting.take() {
            self.session.cancel(id);
        }
        self
    }
}

impl Future for ReadReply {
    type Output = Result<Vec<Message>>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let found = std::task::ready!(Pin::new(&mut self.awaited).poll(context));
        self.waiting = None;
        Poll::Ready(found.map(|mut found| mem::take(&mut found.messages)))
    }
}

impl Drop for ReadReply {
    fn drop(&mut self) {
        self.withdraw();
    }
}

impl fmt::Debug for ReadReply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReadReply").field("waiting", &self.waiting).finish_non_exhaustive()
    }
}
