//! What a commit of several sends is answered with.

use std::{
    mem,
    ops::Deref,
    pin::Pin,
    task::{Context, Poll},
};

use crate::{Result, Sent, session::CommitReply};

/// The answer to a commit. It dereferences to [`sent`](Self::sent).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Committed {
    /// An answer for each send, in order. Warnings come with the first.
    pub sent: Vec<Sent>,
    /// Whether the idempotency key had been used, so that nothing was done this time.
    pub repeated: bool,
}

impl Deref for Committed {
    type Target = [Sent];

    fn deref(&self) -> &[Sent] {
        &self.sent
    }
}

/// A commit that is under way. Await it to learn its outcome; dropping it does not stop it.
#[derive(Debug)]
#[must_use = "only awaiting it tells whether the transaction was committed"]
pub struct PendingCommit(pub(crate) CommitReply);

impl Future for PendingCommit {
    type Output = Result<Committed>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(context).map_ok(|mut committed| {
            let repeated = committed.repeated;
            let answer = |id| Sent::new(id, repeated, mem::take(&mut committed.warnings));
            Committed { sent: committed.ids.into_iter().map(answer).collect(), repeated }
        })
    }
}
