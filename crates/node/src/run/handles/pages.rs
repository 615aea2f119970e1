//! The store as the index of a queue reads it.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering},
};

use postroad_core::{
    QueueId,
    index::{Pages, Scan, Sizes, Visit},
};
use postroad_store::Store;

use super::RunFailure;

pub(crate) struct StorePages {
    store: Arc<Store>,
    failure: RunFailure,
    has_failed: AtomicBool,
    /// How many queues are removing messages.
    removing: AtomicUsize,
}

impl StorePages {
    pub(crate) fn new(store: Arc<Store>, failure: RunFailure) -> Self {
        Self { store, failure, has_failed: AtomicBool::new(false), removing: AtomicUsize::new(0) }
    }

    /// Each actor calls it after each poll. `counted` is what it said the last time.
    pub(crate) fn count_removing(&self, counted: &mut bool, is_removing: bool) {
        match (std::mem::replace(counted, is_removing), is_removing) {
            (false, true) => drop(self.removing.fetch_add(1, Ordering::Relaxed)),
            (true, false) => drop(self.removing.fetch_sub(1, Ordering::Relaxed)),
            _ => {}
        }
    }

    /// What a machine returns after a failed scan rests on a wrong answer. The run is ending, and
    /// none of that may be carried out.
    pub(crate) fn has_failed(&self) -> bool {
        self.has_failed.load(Ordering::Relaxed)
    }
}

impl Pages for StorePages {
    /// Only the actor that asks waits: the thread's other tasks move to another.
    fn scan(&self, queue: QueueId, scan: Scan, visit: Visit<'_>) {
        if let Err(error) = tokio::task::block_in_place(|| self.store.scan(queue, &scan, visit)) {
            self.has_failed.store(true, Ordering::Relaxed);
            self.failure.report(error);
        }
    }

    fn sizes(&self) -> Sizes {
        Sizes::USUAL.shared_by(self.removing.load(Ordering::Relaxed))
    }
}
