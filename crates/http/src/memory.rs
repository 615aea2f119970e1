//! Each user's budget for what the server keeps in memory on their behalf.

use std::sync::Arc;

use parking_lot::Mutex;
use postroad_client::{Result, User};
use postroad_model::error;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::limits;

pub(crate) struct Budget {
    user: User,
    bytes: Arc<Semaphore>,
}

/// A part of a budget, given back when it is dropped.
pub(crate) type Charge = OwnedSemaphorePermit;

impl Budget {
    pub(crate) fn new(user: User) -> Self {
        Self { user, bytes: Arc::new(Semaphore::new(limits::USER_BYTES)) }
    }

    pub(crate) fn charge(&self, bytes: usize) -> Result<Charge> {
        let bytes = bytes.try_into().unwrap_or(u32::MAX);
        self.bytes.clone().try_acquire_many_owned(bytes).map_err(|_| {
            let (user, limit) = (&self.user, limits::USER_BYTES >> 20);
            error!(
                Busy,
                "the requests, leases and transactions of {user} would take over {limit} MiB; finish some, and try again"
            )
        })
    }
}

/// What one request is charged, until it is answered.
#[derive(Clone)]
pub(crate) struct RequestMemory(Arc<(Arc<Budget>, Mutex<Charge>)>);

impl RequestMemory {
    pub(crate) fn new(budget: Arc<Budget>, charge: Charge) -> Self {
        Self(Arc::new((budget, charge.into())))
    }

    pub(crate) fn add(&self, bytes: usize) -> Result<()> {
        let (budget, charge) = &*self.0;
        charge.lock().merge(budget.charge(bytes)?);
        Ok(())
    }
}
