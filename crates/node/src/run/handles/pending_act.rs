//! The audit record of the task that is under way.
//!
//! It goes with whichever proposal the task makes first. So no task has to pass it along, and none
//! can forget to.

use std::{fmt::Display, sync::Arc};

use parking_lot::Mutex;
use postroad_core::audit::Act;

tokio::task_local! {
    static PENDING: Option<PendingAct>;
}

#[derive(Clone)]
pub(crate) struct PendingAct(Arc<Mutex<(Act, Progress)>>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Progress {
    Unrecorded,
    Recorded,
    /// The ledger has recorded that it refused a proposal.
    Refused,
}

impl PendingAct {
    pub(crate) fn new(act: Act) -> Self {
        Self(Arc::new(Mutex::new((act, Progress::Unrecorded))))
    }

    pub(crate) fn current() -> Option<Self> {
        PENDING.try_with(Clone::clone).ok().flatten()
    }

    pub(crate) fn during<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        PENDING.scope(Some(self), work)
    }

    /// Wrap work in this before it is spawned.
    pub(crate) fn carry_into<F: Future>(work: F) -> impl Future<Output = F::Output> {
        PENDING.scope(Self::current(), work)
    }

    /// Adds to the record what the call itself did not tell.
    pub(crate) fn add_detail(more: impl Display) {
        if let Some(pending) = Self::current() {
            pending.0.lock().0.add_detail(more);
        }
    }

    /// The act, for something that will record it.
    pub(crate) fn claim(&self) -> Act {
        self.set(Progress::Recorded);
        self.get().0
    }

    pub(crate) fn get(&self) -> (Act, Progress) {
        self.0.lock().clone()
    }

    pub(super) fn set(&self, progress: Progress) {
        self.0.lock().1 = progress;
    }
}
