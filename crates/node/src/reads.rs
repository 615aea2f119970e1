use std::{cell::RefCell, sync::Arc};

use bytes::Bytes;
use postroad_core::{Disk, Entry, Key, Stored};
use postroad_model::{Error, Result};
use postroad_store::{Store, Walk};

/// The store as the ledger reads it, keeping the first failure for the writer to act on.
pub(crate) struct Reads<'a> {
    store: &'a Store,
    walk: RefCell<Walk<'a>>,
    failure: RefCell<Option<Error>>,
}

impl<'a> Reads<'a> {
    pub(crate) fn new(store: &'a Store) -> Self {
        Self { store, walk: store.walk().into(), failure: RefCell::default() }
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
        self.checked(self.walk.borrow_mut().entry(key))
    }

    fn message(&self, key: Key) -> Option<Arc<Stored>> {
        self.checked(self.walk.borrow_mut().message(key))
    }

    fn history(&self, key: &str) -> Option<Bytes> {
        self.checked(self.store.history(key))
    }

    fn refresh(&self) {
        self.walk.replace(self.store.walk());
    }

    fn check(&self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }
}
