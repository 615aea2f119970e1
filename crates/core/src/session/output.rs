//! What a request leads to, and how far a client may run ahead of its replies.

use postroad_protocol::{Reply, RequestId, call::Asked};

use super::{
    batcher::Submission,
    commands::{Command, OpenReader, PendingRead},
};
use crate::{audit::Caller, ledger::Proposal};

/// How many requests a client may have unanswered, counting those whose replies it has yet to read.
pub const CREDIT: u32 = 16_384;
/// A call's answer can be large, so it counts as this many.
const CALL_CREDIT: u32 = 256;

/// Carry these out in order. `M` is the mailbox of a queue.
#[derive(Debug)]
pub enum Output<M> {
    Reply(RequestId, Reply),
    Tell(M, Command),
    /// Give the queue's answer to `Session::handle_found`.
    Read(M, PendingRead),
    Submit(Submission),
    /// The session takes no request until `Session::handle_opened` has the queue's answer.
    Open(OpenReader),
    /// The session takes no request until `Session::handle_decided` says that these have been
    /// announced. So its next read finds the messages that they put back.
    Decide(Vec<Proposal>),
    /// A call that concerns no reader. It may be answered out of order.
    Call(RequestId, Caller, Box<Asked>),
}

impl<M> Output<M> {
    /// The part of [`CREDIT`] that it uses until its replies go out. While that much is not free,
    /// the driver neither carries it out nor reads further requests.
    pub fn credit(&self) -> u32 {
        match self {
            Self::Tell(..) => 0,
            // Waiting reads have a limit of their own. If they could use up the credit, the session
            // would stop reading, and see neither their cancellation nor the end of its client.
            Self::Read(_, read) if read.waits => 0,
            Self::Reply(..) | Self::Read(..) | Self::Open(_) | Self::Decide(_) => 1,
            Self::Submit(submission) => submission.ids.len().min(CREDIT as usize) as u32,
            Self::Call(..) => CALL_CREDIT,
        }
    }
}
