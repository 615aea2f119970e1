//! Open readers, and what a request reads from one.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use postroad_client::{Cursor, Error, Reader, Result, Select};
use postroad_model::error;

/// A queue that stays open between requests.
pub(crate) struct OpenReader {
    pub(crate) reader: Reader,
    cursors: Mutex<HashMap<String, Arc<Cursor>>>,
}

impl OpenReader {
    pub(crate) fn new(reader: Reader) -> Self {
        Self { reader, cursors: Mutex::default() }
    }

    /// Returns the id of the new cursor.
    pub(crate) fn create_cursor(&self) -> Result<String> {
        let id = format!("{:016x}", rand::random::<u64>());
        self.cursors.lock().insert(id.clone(), self.reader.cursor()?.into());
        Ok(id)
    }

    pub(crate) fn cursor(&self, id: &str) -> Result<Arc<Cursor>> {
        self.cursors.lock().get(id).cloned().ok_or_else(no_such_cursor)
    }

    pub(crate) fn close_cursor(&self, id: &str) -> Result<()> {
        self.cursors.lock().remove(id).map(drop).ok_or_else(no_such_cursor)
    }

    pub(crate) async fn close(self) -> Result<()> {
        drop(self.cursors);
        self.reader.close().await
    }
}

fn no_such_cursor() -> Error {
    error!(InvalidHandle, "the reader has no such cursor; create one")
}

/// Which messages to read, how many at most, and how long to wait for the first.
#[derive(Clone, Copy)]
pub(crate) struct Choice {
    pub(crate) select: Select,
    pub(crate) count: usize,
    pub(crate) wait: Duration,
}

/// Where messages are received from.
#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    Reader(&'a Reader, Choice),
    Cursor(&'a Reader, &'a Cursor, Duration),
}
