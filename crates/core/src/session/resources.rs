//! What all the sessions of one run draw on.

use std::sync::{
    Arc,
    atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
};

use postroad_model::{Result, limits, refuse, text};

use crate::ReaderId;

/// The memory that all sessions share for transactions that are still arriving.
pub const STAGING_BYTES: usize = 4 * limits::TRANSACTION_BYTES;

/// Reader numbers, and the memory for staged sends. Its clones share both.
#[derive(Clone, Debug, Default)]
pub struct Resources(Arc<Counters>);

#[derive(Debug, Default)]
struct Counters {
    readers: AtomicU64,
    staged_bytes: AtomicUsize,
}

impl Resources {
    pub(super) fn new_reader(&self) -> ReaderId {
        ReaderId(self.0.readers.fetch_add(1, Relaxed))
    }

    pub(super) fn staging_room(&self) -> StagingRoom {
        StagingRoom { counters: self.0.clone(), bytes: 0 }
    }
}

/// One transaction's part of [`STAGING_BYTES`]. Dropping it frees that part.
#[derive(Debug)]
pub struct StagingRoom {
    counters: Arc<Counters>,
    bytes: usize,
}

impl StagingRoom {
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// It refuses rather than waits, since two sessions that each hold a part could deadlock.
    pub(super) fn grow(&mut self, bytes: usize) -> Result<()> {
        let grown = |staged| Some(staged + bytes).filter(|staged| *staged <= STAGING_BYTES);
        if self.counters.staged_bytes.fetch_update(Relaxed, Relaxed, grown).is_err() {
            refuse!(
                Busy,
                "other transactions are using all {} that the computer keeps for them; try again",
                text::size(STAGING_BYTES as u64)
            );
        }
        self.bytes += bytes;
        Ok(())
    }
}

impl Drop for StagingRoom {
    fn drop(&mut self) {
        self.counters.staged_bytes.fetch_sub(self.bytes, Relaxed);
    }
}
