//! The store as the index of a queue reads it.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use postroad_core::{
    QueueId,
    index::{Pages, Scan, Visit},
};
use postroad_store::Store;

use super::RunFailure;

pub(crate) struct StorePages {
    store: Arc<Store>,
    failure: RunFailure,
    has_failed: AtomicBool,
}

impl StorePages {
    pub(crate) fn new(store: Arc<Store>, failure: RunFailure) -> Self {
        Self { store, failure, has_failed: AtomicBool::new(false) }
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
}
