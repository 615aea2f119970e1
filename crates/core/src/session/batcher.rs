//! Gathers a client's sends and commits into jobs for the pipeline.

use postroad_model::{Error, Result, User, limits, refuse, text};
use postroad_protocol::{Action, Reply, RequestId, Send};

use super::resources::{Resources, STAGING_BYTES, StagingRoom};
use crate::{
    audit::Act,
    ledger::{Outcome, Proposal, Settlement, Work},
    pipeline::Pace,
};

/// The part of a session that sends need. It knows no reader and no view, since the ledger checks
/// the right to send. So a driver that locks its `Session` need not do so for a send.
#[derive(Debug)]
pub struct Batcher {
    user: User,
    resources: Resources,
    staged: Staged,
    gathered: Submission,
}

/// The sends of a transaction, which arrive one by one and wait for the request that commits them.
#[derive(Debug, Default)]
pub(super) struct Staged {
    pub(super) sends: Vec<Send>,
    /// The least that they count toward the limit of a transaction.
    bytes: usize,
    room: Option<StagingRoom>,
    /// A staged send gets no reply, so its failure is kept for the commit to report.
    pub(super) failure: Option<Error>,
}

/// How a client wants its staged sends and its settlements committed.
pub(super) struct Terms {
    pub(super) transactional: bool,
    pub(super) idempotency_key: Option<String>,
    pub(super) pace: Pace,
    pub(super) act: Option<Act>,
}

/// The sends and commits of many requests, as one job for the pipeline.
#[derive(Debug)]
pub struct Submission {
    pub proposals: Vec<Proposal>,
    /// The request behind each proposal. Give them to [`replies`] with the job's outcomes.
    pub ids: Vec<RequestId>,
    /// The memory that the proposals hold.
    pub bytes: usize,
    pub pace: Pace,
    /// The memory reserved for the staged sends. Keep it until the driver has taken room for
    /// `bytes` from the computer's budget.
    pub staging: Vec<StagingRoom>,
}

impl Default for Submission {
    fn default() -> Self {
        let (proposals, ids, staging) = Default::default();
        Self { proposals, ids, bytes: 0, pace: Pace::Unhurried, staging }
    }
}

impl Batcher {
    pub(super) fn new(user: User, resources: Resources) -> Self {
        Self { user, resources, staged: Staged::default(), gathered: Submission::default() }
    }

    /// A send by itself, which leaves the staged ones alone.
    pub fn handle_send(&mut self, id: RequestId, send: Send, idempotency_key: Option<String>) {
        let terms = Terms { transactional: false, idempotency_key, pace: Pace::Prompt, act: None };
        self.commit(id, Staged { sends: vec![send], ..Staged::default() }, Vec::new(), terms);
    }

    /// After a failure the transaction holds no memory, and its later sends are dropped.
    pub fn handle_stage(&mut self, send: Send) {
        if self.staged.failure.is_some() {
            return;
        }
        match self.make_room(&send) {
            Ok(()) => self.staged.sends.push(send),
            Err(error) => self.staged = Staged { failure: Some(error), ..Staged::default() },
        }
    }

    /// Hands over what has been gathered. Call it whenever no more requests are at hand.
    pub fn flush(&mut self) -> Option<Submission> {
        (!self.gathered.ids.is_empty()).then(|| std::mem::take(&mut self.gathered))
    }

    pub(super) fn take_staged(&mut self) -> Staged {
        std::mem::take(&mut self.staged)
    }

    pub(super) fn commit(
        &mut self,
        id: RequestId,
        Staged { sends, room, .. }: Staged,
        settlements: Vec<Settlement>,
        Terms { transactional, idempotency_key, pace, act }: Terms,
    ) {
        let (user, gathered) = (self.user.clone(), &mut self.gathered);
        gathered.pace = gathered.pace.max(pace);
        gathered.bytes += sends.iter().map(Send::memory_size).sum::<usize>()
            + idempotency_key.as_ref().map_or(0, String::len)
            + settlements.len() * size_of::<Action>();
        gathered.staging.extend(room);
        let work = Work { user, sends, settlements, transactional, idempotency_key, act };
        gathered.proposals.push(Proposal::Work(work));
        gathered.ids.push(id);
    }

    fn make_room(&mut self, send: &Send) -> Result<()> {
        let memory = send.memory_size();
        self.staged.bytes += send.draft.size();
        let room = self.staged.room.get_or_insert_with(|| self.resources.staging_room());
        if self.staged.sends.len() >= limits::TRANSACTION_OPERATIONS
            || self.staged.bytes > limits::TRANSACTION_BYTES
            || room.bytes() + memory > STAGING_BYTES
        {
            refuse!(
                TransactionTooLarge,
                "a transaction holds at most {} operations and {}; split it",
                limits::TRANSACTION_OPERATIONS,
                text::size(limits::TRANSACTION_BYTES as u64)
            );
        }
        room.grow(memory)
    }
}

/// The replies to the requests of a [`Submission`].
pub fn replies(ids: Vec<RequestId>, outcomes: Vec<Outcome>) -> Vec<(RequestId, Reply)> {
    let reply = |(id, outcome)| match outcome {
        Outcome::Done(done) => (id, done.map_or_else(Reply::Failed, Reply::Committed)),
        _ => unreachable!("a session submits only work"),
    };
    ids.into_iter().zip(outcomes).map(reply).collect()
}
