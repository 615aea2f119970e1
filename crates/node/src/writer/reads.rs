use std::{cell::RefCell, sync::Arc};

use bytes::Bytes;
use postroad_core::{Disk, Entry, Key, Stored};
use postroad_model::{Error, Result};
use postroad_store::Store;

/// The store as the ledger reads it, keeping the first failure for the writer to act on.
pub(crate) struct Reads<'a> {
    store: &'a Store,
    failure: RefCell<Option<Error>>,
}

impl<'a> Reads<'a> {
    pub(crate) fn new(store: &'a Store) -> Self {
        Self { store, failure: RefCell::default() }
    }

    /// Fails if a read has, in which case nothing that was decided since may be written.
    pub(crate) fn check(&self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }

    fn checked<T>(&self, read: Result<Option<T>>) -> Option<T> {
        read.unwrap_or_else(|error| {
            self.failure.borrow_mut().get_or_insert(error);
            None
        })
    }
}

impl Disk for Reads<'_> {
    fn entry(&self, key: Key) -> Option<Entry> {
        self.checked(self.store.entry(key))
    }

    fn message(&self, key: Key) -> Option<Arc<Stored>> {
        self.checked(self.store.message(key))
    }

    fn history(&self, key: &str) -> Option<Bytes> {
        self.checked(self.store.history(key))
    }
}
