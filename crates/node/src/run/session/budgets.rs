//! The memory that one user's sessions may take together. So a client that floods or stalls holds
//! up only the sessions of its own user.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use postroad_model::{Error, Result, User, error, limits, refuse};
use tokio::sync::{Semaphore, SemaphorePermit};

/// Requests and answers up to this size take no room from the budget. A session has only one of
/// each at a time.
const SMALL_BYTES: usize = 128 << 10;
/// For the large requests that are being read, and as much again for the answers being written.
const BUDGET_BYTES: usize = 32 << 20;
/// A client that moves no byte for this long is dropped, if others are waiting for its memory.
pub(super) const STALL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct UserBudgets(Mutex<HashMap<String, Weak<UserBudget>>>);

/// Each session holds one reference, which is how a user's connections are counted.
#[derive(Default)]
pub(super) struct UserBudget {
    pub(super) requests: Budget,
    pub(super) answers: Budget,
}

impl UserBudgets {
    /// Counts one more session of this account on the computer named `here`.
    pub(super) fn join(&self, account: &str, here: &str) -> Result<Arc<UserBudget>> {
        let mut budgets = self.0.lock();
        match budgets.get(account).and_then(Weak::upgrade) {
            Some(budget) if Arc::strong_count(&budget) > limits::CONNECTIONS_PER_USER => refuse!(
                LimitExceeded,
                "{account} already has {} connections to {here}; close some, or share one between tasks",
                limits::CONNECTIONS_PER_USER
            ),
            Some(budget) => Ok(budget),
            None => {
                let budget = Arc::default();
                budgets.retain(|_, budget| budget.strong_count() > 0);
                budgets.insert(account.to_owned(), Arc::downgrade(&budget));
                Ok(budget)
            }
        }
    }
}

pub(super) struct Budget {
    room: Semaphore,
    /// Each session that waits for room holds a reference.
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
