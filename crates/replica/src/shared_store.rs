//! What a replica shares with its process: the store, and word of its own end.

use std::{io, sync::Arc, thread, time::Duration};

use parking_lot::RwLock;
use postroad_model::{Error, Result, error};
use postroad_store::Store;
use tokio::sync::watch;

/// The store of a process. A snapshot from the leader replaces it, so nobody may keep it for longer
/// than a run lasts.
pub struct SharedStore(RwLock<Option<Arc<Store>>>);

impl SharedStore {
    pub fn new(store: Store) -> Self {
        Self(RwLock::new(Some(Arc::new(store))))
    }

    pub fn get(&self) -> Result<Arc<Store>> {
        self.0.read().clone().ok_or_else(|| {
            error!(ServiceUnavailable, "this replica is getting a new copy of the store; try again")
        })
    }

    /// Waits until nobody uses the store, closes it, and takes the one that `open` gives.
    pub(crate) fn replace(&self, open: impl FnOnce() -> Result<Store>) -> Result<()> {
        let mut old = self.0.write().take();
        // RocksDB removes files by their paths for as long as it is open.
        while let Some(Err(used)) = old.map(Arc::try_unwrap) {
            old = Some(used);
            thread::sleep(Duration::from_millis(10));
        }
        let new = Arc::new(open()?);
        *self.0.write() = Some(new);
        Ok(())
    }
}

/// The first error after which the replica cannot go on. The engine would pass on only its words.
#[derive(Clone, Default)]
pub(crate) struct Fatal(watch::Sender<Option<Error>>);

impl Fatal {
    /// Returns the same for the engine.
    pub(crate) fn raise(&self, error: Error) -> io::Error {
        let for_engine = io::Error::other(error.to_string());
        self.0.send_if_modified(|first| first.is_none() && first.replace(error).is_none());
        for_engine
    }

    pub(crate) fn has_happened(&self) -> bool {
        self.0.borrow().is_some()
    }

    pub(crate) async fn wait(&self) -> Error {
        let mut errors = self.0.subscribe();
        let first = errors.wait_for(Option::is_some).await.ok().and_then(|error| error.clone());
        first.expect("this is a sender")
    }
}
