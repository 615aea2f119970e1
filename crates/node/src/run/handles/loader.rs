//! Reading the store without blocking the runtime.

use std::sync::Arc;

use postroad_core::{Key, QueueId, Stored};
use postroad_model::{LookupId, Result};
use postroad_store::Store;
use tokio::sync::Semaphore;

use super::RunFailure;
use crate::tasks::Tasks;

/// The most threads that read at once.
const DISK_READERS: usize = 4;

/// Messages of one queue, each absent if it has left the queue.
pub(crate) type Loaded = Vec<(LookupId, Option<Arc<Stored>>)>;

pub(crate) struct Loader {
    store: Arc<Store>,
    readers: Semaphore,
    tasks: Tasks,
    failure: RunFailure,
}

impl Loader {
    pub(crate) fn new(store: Arc<Store>, tasks: Tasks, failure: RunFailure) -> Self {
        Self { store, readers: Semaphore::new(DISK_READERS), tasks, failure }
    }

    /// The messages, if none of them needs the disk.
    pub(crate) fn load_recent(&self, queue: QueueId, lookups: &[LookupId]) -> Option<Loaded> {
        let found = self.store.recent(lookups.iter().map(|&lookup| Key { queue, lookup }));
        found.iter().all(Option::is_some).then(|| lookups.iter().copied().zip(found).collect())
    }

    /// A message that cannot be read fails the run.
    pub(crate) async fn load(&self, queue: QueueId, lookups: Vec<LookupId>) -> Result<Loaded> {
        if let Some(loaded) = self.load_recent(queue, &lookups) {
            return Ok(loaded);
        }
        let read = self.read(move |store| -> Result<Loaded> {
            let mut walk = store.walk();
            let load = |lookup| Ok((lookup, walk.message(Key { queue, lookup })?));
            lookups.into_iter().map(load).collect()
        });
        read.await?.inspect_err(|error| self.failure.report(error.clone()))
    }

    /// Calls `read` on a thread that may block.
    pub(crate) async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Store) -> T + Send + 'static,
    ) -> Result<T> {
        let (_permit, store) = (self.readers.acquire().await, self.store.clone());
        self.tasks.blocking(move || read(&store)).await
    }
}
