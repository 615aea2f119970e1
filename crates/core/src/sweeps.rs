//! The purges and redirects that a queue has been asked for. It carries out one at a time.

use std::collections::VecDeque;

use postroad_model::Redirected;

use crate::{QueueId, SweepAction, audit::Act, ledger::Proposal};

/// `T` says whom to answer.
#[derive(Debug)]
pub(crate) struct Sweeps<T> {
    waiting: VecDeque<(SweepAction, Act, T)>,
    /// Whether the ledger has been asked to store the first of those.
    is_proposed: bool,
    pub(crate) running: Option<Running<T>>,
}

#[derive(Debug)]
pub(crate) struct Running<T> {
    pub(crate) action: SweepAction,
    /// None if it was begun before the computer started.
    ticket: Option<T>,
    /// For a purge, `redirected` is the number purged.
    pub(crate) outcome: Redirected,
}

impl<T> Running<T> {
    /// Counts a message of an outgoing queue, and tells whether the sweep takes it.
    pub(crate) fn count(&mut self, sent_from_here: bool, may_have_left: bool) -> bool {
        let Redirected { redirected, in_doubt, from_elsewhere, .. } = &mut self.outcome;
        let (count, is_taken) = match self.action {
            SweepAction::Redirect { .. } if !sent_from_here => (from_elsewhere, false),
            SweepAction::Redirect { include_in_doubt: false, .. } if may_have_left => {
                (in_doubt, false)
            }
            _ => (redirected, true),
        };
        *count += 1;
        is_taken
    }
}

impl<T> Default for Sweeps<T> {
    fn default() -> Self {
        Self { waiting: VecDeque::new(), is_proposed: false, running: None }
    }
}

impl<T> Sweeps<T> {
    pub(crate) fn request(&mut self, action: SweepAction, act: Act, ticket: T) {
        self.waiting.push_back((action, act, ticket));
    }

    pub(crate) fn next_proposal(&mut self, queue: QueueId) -> Option<Proposal> {
        let is_free = self.running.is_none() && !self.is_proposed;
        let (action, act, _) = self.waiting.front().filter(|_| is_free)?;
        self.is_proposed = true;
        Some(Proposal::BeginSweep { queue, action: action.clone(), act: act.clone() })
    }

    /// For the sweep that was proposed, or for one that a start has found.
    pub(crate) fn begin(&mut self, action: SweepAction) {
        let is_proposed = std::mem::take(&mut self.is_proposed);
        let ticket = self.waiting.pop_front_if(|_| is_proposed).map(|(.., ticket)| ticket);
        self.running = Some(Running { action, ticket, outcome: Redirected::default() });
    }

    /// It goes to the ledger before the answer goes out, so that it is ahead of the next request.
    pub(crate) fn end_proposal(&self, queue: QueueId) -> Option<Proposal> {
        self.running.as_ref().map(|_| Proposal::EndSweep { queue })
    }

    /// Returns whom to answer, and with what.
    pub(crate) fn end(&mut self) -> Option<(T, Redirected)> {
        let Running { ticket, outcome, .. } = self.running.take()?;
        Some((ticket?, outcome))
    }

    /// For a queue that is gone: every request ends with what it has done.
    pub(crate) fn end_all(&mut self) -> Vec<(T, Redirected)> {
        let running = self.end();
        let waiting = self.waiting.drain(..).map(|(.., ticket)| (ticket, Redirected::default()));
        running.into_iter().chain(waiting).collect()
    }
}
