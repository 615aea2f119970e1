//! Proposals that are submitted together.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use postroad_model::ComputerId;

use crate::{
    inquiry::Answers,
    ledger::{Disposition, Outcome, Proposal},
};

/// Whether proposals are worth a sync of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pace {
    /// Nobody waits for them. Were they written at once, the next send would wait for two syncs.
    Unhurried,
    Prompt,
}

/// The jobs of one origin are decided in order. While one waits for plugins, only those of other
/// origins go ahead.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Session(u64),
    /// A peer's transfers: those from one of its outgoing queues, or from any.
    Peer(ComputerId, Option<u32>),
    Outgoing(u32),
    /// A job that no other must wait for.
    Alone(u64),
}

/// Proposals to be decided in order, perhaps over several batches. `T` says whom to answer.
#[derive(Debug)]
pub struct Job<T> {
    pub(super) proposals: VecDeque<Proposal>,
    /// Those of the first proposals.
    pub(super) answers: VecDeque<Answers>,
    pub(super) outcomes: Vec<Outcome>,
    pub(super) pace: Pace,
    pub(super) origin: Option<Origin>,
    pub(super) ticket: Option<T>,
    /// How many proposals of its last round have been decided, its own and those of other jobs.
    pub(super) achieved: Option<Arc<AtomicUsize>>,
    /// Its place among the held jobs, which it keeps until one of its proposals is decided.
    pub(super) place: Option<u64>,
}

impl<T> Job<T> {
    /// A job without proposals is answered once all before it have been announced, but for bulk
    /// removals and the held jobs of other origins.
    pub fn new(proposals: Vec<Proposal>, pace: Pace, ticket: T) -> Self {
        let outcomes = Vec::with_capacity(proposals.len());
        Self { outcomes, ticket: Some(ticket), ..Self::of(proposals, pace) }
    }

    /// For a machine's own proposal, whose outcome comes back as events.
    pub fn unanswered(proposal: Proposal) -> Self {
        match proposal {
            Proposal::Dispose { outgoing, .. } => {
                Self::of(vec![proposal], Pace::Unhurried).from(Origin::Outgoing(outgoing))
            }
            _ => Self::of(vec![proposal], Pace::Prompt),
        }
    }

    fn of(proposals: Vec<Proposal>, pace: Pace) -> Self {
        let (answers, outcomes, origin, ticket, achieved, place) = Default::default();
        Self {
            proposals: proposals.into(),
            answers,
            outcomes,
            pace,
            origin,
            ticket,
            achieved,
            place,
        }
    }

    #[must_use]
    pub fn from(self, origin: impl Into<Option<Origin>>) -> Self {
        Self { origin: origin.into().or(self.origin), ..self }
    }

    /// Takes what [`ask_ahead`](crate::ledger::ask_ahead) gave.
    #[must_use]
    pub fn with_answers(self, answers: Vec<Answers>) -> Self {
        Self { answers: answers.into(), ..self }
    }

    pub(super) fn is_bulk_removal(&self) -> bool {
        self.ticket.is_none() && self.proposals.len() == 1 && removals(&self.proposals[0]) > 0
    }

    /// Call it when one of its proposals has been decided.
    pub(super) fn note_progress(&mut self) {
        self.place = None;
        self.achieved.iter().for_each(|count| _ = count.fetch_add(1, Ordering::Relaxed));
    }

    /// Puts these in the place of the proposal that was just taken, which had these answers.
    pub(super) fn put_back(&mut self, proposals: Vec<Proposal>, mut answers: Answers) {
        answers.withdraw();
        for proposal in proposals.into_iter().rev() {
            self.proposals.push_front(proposal);
            self.answers.push_front(Answers::default());
        }
        self.answers[0] = answers;
    }
}

/// How many messages a proposal removes in bulk, or moves, as a purge, an expiry or a schedule does.
pub(super) fn removals(proposal: &Proposal) -> usize {
    match proposal {
        Proposal::Discard { messages, .. } => messages.len(),
        Proposal::Activate { messages, .. } => messages.len(),
        Proposal::Dispose { messages, .. } => match messages.first() {
            Some((_, Disposition::Departed(_) | Disposition::Decided(..))) => 0,
            _ => messages.len(),
        },
        _ => 0,
    }
}
