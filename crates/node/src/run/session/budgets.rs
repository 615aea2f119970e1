//! What one user's sessions may take together, so that a client that floods or stalls leaves memory
//! flat, and holds up nobody else's.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use postroad_model::{Error, Result, User, error, limits, refuse};
use tokio::sync::{Semaphore, SemaphorePermit};

/// Requests and answers up to this size need no lease. A session has only one of each at a time.
const SMALL_BYTES: usize = 128 << 10;
/// For the large requests that are being read, and as much again for the answers being written.
const BUDGET_BYTES: usize = 32 << 20;
/// A client that moves no byte for this long is dropped, if others are waiting for its memory.
pub(super) const STALL: Duration = Duration::from_secs(10);

pub(super) const STAGING_BYTES: usize = 4 * limits::TRANSACTION_BYTES;

/// The room that all sessions have together for transactions that are still arriving.
pub(crate) struct StagingBudget(pub(super) Arc<Semaphore>);

impl Default for StagingBudget {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(STAGING_BYTES)))
    }
}

#[derive(Default)]
pub(crate) struct UserBudgets(Mutex<HashMap<String, Weak<Share>>>);

/// Each session holds one reference.
#[derive(Default)]
pub(super) struct Share {
    pub(super) requests: Budget,
    pub(super) answers: Budget,
}

impl UserBudgets {
    /// The users of another computer have one share, since that computer can name any number.
    pub(super) fn join(&self, user: &User, here: &str) -> Result<Arc<Share>> {
        let own = user.computer().eq_ignore_ascii_case(here);
        let owner = if own { user.as_str() } else { user.computer() };
        let mut budgets = self.0.lock();
        match budgets.get(owner).and_then(Weak::upgrade) {
            Some(share) if Arc::strong_count(&share) > limits::CONNECTIONS_PER_USER => refuse!(
                LimitExceeded,
                "{owner} already has {} connections to {here}; close some, or share one between tasks",
                limits::CONNECTIONS_PER_USER
            ),
            Some(share) => Ok(share),
            None => {
                let share = Arc::default();
                budgets.retain(|_, share| share.strong_count() > 0);
                budgets.insert(owner.to_owned(), Arc::downgrade(&share));
                Ok(share)
            }
        }
    }
}

pub(super) struct Budget {
    room: Semaphore,
    /// Each who waits holds a reference.
    waiting: Arc<()>,
}

impl Default for Budget {
    fn default() -> Self {
        Self { room: Semaphore::new(BUDGET_BYTES), waiting: Arc::default() }
    }
}

impl Budget {
    /// Waits for room for this many bytes, unless they are few.
    pub(super) async fn lease(&self, bytes: usize) -> Option<SemaphorePermit<'_>> {
        if bytes <= SMALL_BYTES {
            return None;
        }
        let _waiting = self.waiting.clone();
        self.room.acquire_many(bytes.min(BUDGET_BYTES) as u32).await.ok()
    }

    pub(super) fn is_wanted(&self) -> bool {
        Arc::strong_count(&self.waiting) > 1
    }
}

/// Logs why a session is being dropped.
pub(super) fn stalled(user: &User) -> Error {
    let seconds = STALL.as_secs();
    let error = error!(Busy, "it stalled for {seconds} s while others waited for its memory");
    tracing::warn!("dropped a connection of {user}: {error}");
    error
}
