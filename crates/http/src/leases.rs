//! Things that are kept for a caller only as long as it keeps using them.
//!
//! HTTP has no connection whose loss would tell that a caller is gone, so time does.

use std::{collections::HashMap, ops::Deref, sync::Arc, time::Duration};

use parking_lot::Mutex;
use postroad_model::{Error, error, refuse};
use tokio::time::{self, Instant};
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use crate::{limits, problem::Result};

tokio::task_local! {
    static TOKEN_END: CancellationToken;
}

/// Has the leases that a request is granted end when its token does.
pub(crate) fn ending_with<F: Future>(
    token_end: CancellationToken,
    request: F,
) -> impl Future<Output = F::Output> {
    TOKEN_END.scope(token_end, request)
}

pub(crate) struct Leases<T> {
    /// What error messages call a `T`.
    noun: &'static str,
    entries: Arc<Mutex<HashMap<String, Entry<T>>>>,
    on_lapse: fn(&T),
}

struct Entry<T> {
    lease: Arc<Lease<T>>,
    deadline: Instant,
}

pub(crate) struct Lease<T> {
    value: T,
    length: Duration,
    ended: CancellationToken,
    requests: TaskTracker,
}

impl<T: Send + Sync + 'static> Leases<T> {
    pub(crate) fn new(noun: &'static str) -> Self {
        Self { noun, entries: Arc::default(), on_lapse: |_| () }
    }

    /// Has a value that runs out given to `on_lapse` before it is dropped.
    pub(crate) fn on_lapse(self, on_lapse: fn(&T)) -> Self {
        Self { on_lapse, ..self }
    }

    /// Keeps `value` until it has not been used for `length`, and returns its id.
    pub(crate) fn grant(&self, value: T, length: Duration) -> Result<String> {
        let mut entries = self.entries.lock();
        if entries.len() >= limits::LEASES {
            refuse!(
                Busy,
                "this user has {} open {}s, which is the limit; finish one, or let it run out",
                limits::LEASES,
                self.noun
            );
        }
        let (id, ended) = (format!("{:032x}", rand::random::<u128>()), CancellationToken::new());
        let lease =
            Arc::new(Lease { value, length, ended: ended.clone(), requests: TaskTracker::new() });
        entries.insert(id.clone(), Entry { lease, deadline: Instant::now() + length });
        let expiry = expire(self.entries.clone(), id.clone(), self.on_lapse);
        let (all, key) = (self.entries.clone(), id.clone());
        let token_end = TOKEN_END.try_get().unwrap_or_default();
        tokio::spawn(ended.run_until_cancelled_owned(async move {
            // The end of a token is no message's fault, so it does not count as a lapse.
            if token_end.run_until_cancelled(expiry).await.is_none() {
                let entry = all.lock().remove(&key);
                entry.inspect(|entry| entry.lease.ended.cancel());
            }
        }));
        Ok(id)
    }

    /// The lease does not run out while it is in use, and then starts afresh.
    pub(crate) fn get<'a>(&'a self, id: &'a str) -> Result<InUse<'a, T>> {
        let entries = self.entries.lock();
        let lease = &entries.get(id).ok_or_else(|| self.unknown())?.lease;
        Ok(InUse { leases: self, id, lease: lease.clone(), _request: lease.requests.token() })
    }

    /// Starts the lease's time afresh, and tells how long that is.
    pub(crate) fn renew(&self, id: &str) -> Result<Duration> {
        Ok(self.get(id)?.lease.length)
    }

    /// Ends the lease, and with it every wait that runs under [`Lease::unless_ended`].
    pub(crate) fn end(&self, id: &str) -> Result<Arc<Lease<T>>> {
        let entry = self.entries.lock().remove(id).ok_or_else(|| self.unknown())?;
        entry.lease.ended.cancel();
        Ok(entry.lease)
    }

    pub(crate) fn unknown(&self) -> Error {
        error!(
            InvalidHandle,
            "this {} has ended, run out or never existed, and holds nothing; begin again, with a larger lease_seconds if the work takes long",
            self.noun
        )
    }
}

async fn expire<T>(entries: Arc<Mutex<HashMap<String, Entry<T>>>>, id: String, on_lapse: fn(&T)) {
    loop {
        let now = Instant::now();
        let deadline = {
            let mut entries = entries.lock();
            match entries.get(&id) {
                Some(entry) if !entry.lease.requests.is_empty() => now + entry.lease.length,
                Some(entry) if entry.deadline > now => entry.deadline,
                _ => return entries.remove(&id).iter().for_each(|entry| on_lapse(&entry.lease)),
            }
        };
        time::sleep_until(deadline).await;
    }
}

impl<T> Lease<T> {
    pub(crate) async fn unless_ended<R>(&self, work: impl Future<Output = Result<R>>) -> Result<R> {
        match self.ended.run_until_cancelled(work).await {
            Some(outcome) => outcome,
            None => refuse!(
                Cancelled,
                "the reader or transaction was ended while this request waited; nothing was received"
            ),
        }
    }

    /// Takes the value of an ended lease, once no request is using it.
    pub(crate) async fn into_value(self: Arc<Self>) -> Option<T> {
        self.requests.close();
        self.requests.wait().await;
        Arc::into_inner(self).map(|lease| lease.value)
    }
}

impl<T> Deref for Lease<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

pub(crate) struct InUse<'a, T> {
    leases: &'a Leases<T>,
    id: &'a str,
    lease: Arc<Lease<T>>,
    /// Must be dropped after `lease`: [`Lease::into_value`] waits for this, and then needs to be
    /// the only owner of the lease.
    _request: TaskTrackerToken,
}

impl<T> Deref for InUse<'_, T> {
    type Target = Lease<T>;

    fn deref(&self) -> &Lease<T> {
        &self.lease
    }
}

impl<T> Drop for InUse<'_, T> {
    fn drop(&mut self) {
        if let Some(entry) = self.leases.entries.lock().get_mut(self.id) {
            entry.deadline = Instant::now() + self.lease.length;
        }
    }
}
