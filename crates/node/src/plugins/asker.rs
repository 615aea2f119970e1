//! The threads that plugins run on.
//!
//! Work gets a thread for one slice of time, and then queues again. A call that proves slow is made
//! again on one of a few threads that are kept for such calls, so quick ones never wait for it.

use std::{num::NonZero, sync::Arc, thread::available_parallelism};

use parking_lot::Mutex;
use postroad_core::policy::{self, Asked};
use postroad_model::{
    Result, Timestamp,
    inquiry::{Interests, Interrupted, Passage, State, Subject},
};
use postroad_plugin::{Moment, Panel, Patience};
use tokio::sync::Semaphore;

use super::Plugins;
use crate::{clock::Clock, tasks::stopping};

/// Each thread has its own instance of each plugin, and so takes memory.
const MOST_BRIEF_THREADS: usize = 6;
const MOST_SLOW_THREADS: usize = 2;

pub(crate) struct Asker {
    pub(crate) plugins: Arc<Plugins>,
    clock: Arc<Clock>,
    /// As the ledger last left it.
    state: Mutex<State>,
    brief: Arc<Semaphore>,
    slow: Arc<Semaphore>,
}

/// The plugins, for one slice of a thread's time.
pub(crate) struct Sitting<'a> {
    pub(crate) panel: Panel<'a>,
    pub(crate) state: State,
    pub(crate) wall: Timestamp,
}

impl Asker {
    pub(crate) fn new(plugins: Arc<Plugins>, clock: Arc<Clock>, state: State) -> Self {
        let cores = available_parallelism().map_or(1, NonZero::get);
        let threads = |count| Arc::new(Semaphore::new(count));
        let brief = threads((2 * cores).min(MOST_BRIEF_THREADS));
        let slow = threads((cores / 2).clamp(1, MOST_SLOW_THREADS));
        Self { plugins, clock, state: state.into(), brief, slow }
    }

    pub(crate) fn interests(&self) -> Interests {
        self.plugins.interests()
    }

    pub(crate) fn state(&self) -> State {
        self.state.lock().clone()
    }

    pub(crate) fn show_state(&self, state: &State) {
        let mut shown = self.state.lock();
        if !shown.is_same(state) {
            *shown = state.clone();
        }
    }

    /// Gives `work` one slice of a thread.
    pub(crate) async fn once<T: Send + 'static>(
        self: &Arc<Self>,
        patience: Patience,
        work: impl FnOnce(&Sitting<'_>) -> T + Send + 'static,
    ) -> Result<T> {
        let threads = if patience == Patience::Brief { &self.brief } else { &self.slow };
        let (turn, asker) = (threads.clone().acquire_owned().await, self.clone());
        // The run's end does not wait for it, since it changes nothing.
        let working = tokio::task::spawn_blocking(move || {
            let (_turn, (now, wall), plugins) = (turn, asker.clock.stamp(), &asker.plugins);
            let panel = plugins.chain.panel(&plugins.computer, Moment { now, wall }, patience);
            work(&Sitting { panel, state: asker.state(), wall })
        });
        working.await.map_err(|_| stopping())
    }

    /// Gives `step` slice after slice, until it is not interrupted.
    pub(crate) async fn finish<W: Send + 'static>(
        self: &Arc<Self>,
        mut work: W,
        step: fn(&mut W, &Sitting<'_>) -> Result<(), Interrupted>,
    ) -> Result<W> {
        let mut patience = Patience::Brief;
        loop {
            let slice = self.once(patience, move |sitting| {
                let is_done = step(&mut work, sitting).is_ok();
                (work, is_done, sitting.panel.needs())
            });
            let is_done;
            (work, is_done, patience) = slice.await?;
            if is_done {
                return Ok(work);
            }
        }
    }
}

impl policy::Plugins for Sitting<'_> {
    fn interests(&self) -> Interests {
        self.panel.interests()
    }

    fn admit(&self, subject: &Arc<Subject>, state: &State) -> Asked {
        self.panel.admit(subject, state)
    }

    fn arrive(&self, subject: &Arc<Subject>, state: &State) -> Asked {
        self.panel.arrive(subject, state)
    }

    fn reports(&self, subject: &Arc<Subject>, passage: &Arc<Passage>, state: &State) -> Asked {
        self.panel.reports(subject, passage, state)
    }
}
