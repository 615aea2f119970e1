//! The messages that receives hold under leases, until the caller settles them.

use std::{collections::HashSet, sync::Arc, time::Duration};

use parking_lot::Mutex;
use postroad_client::{Delivery, LookupId};
use postroad_model::refuse;

use crate::{
    leases::Leases,
    memory::{Budget, Charge},
    problem::Result,
};

pub(crate) struct Held {
    leases: Leases<Messages>,
    memory: Arc<Budget>,
}

struct Messages {
    deliveries: Mutex<Vec<Delivery>>,
    _memory: Charge,
}

impl Held {
    pub(crate) fn new(memory: Arc<Budget>) -> Self {
        // A lease that runs out counts as a failed attempt: a message may have crashed its reader.
        let abort = |messages: &Messages| {
            tokio::spawn(Delivery::abort_all(std::mem::take(&mut *messages.deliveries.lock())));
        };
        Self { leases: Leases::new("lease").on_lapse(abort), memory }
    }

    /// The lease on these messages, if there are any.
    pub(crate) fn grant(
        &self,
        deliveries: Vec<Delivery>,
        length: Duration,
    ) -> Result<Option<String>> {
        if deliveries.is_empty() {
            return Ok(None);
        }
        let bytes = deliveries.iter().map(|held| held.envelope.memory_size()).sum();
        let messages =
            Messages { deliveries: deliveries.into(), _memory: self.memory.charge(bytes)? };
        self.leases.grant(messages, length).map(Some)
    }

    pub(crate) fn renew(&self, id: &str) -> Result<Duration> {
        self.leases.renew(id)
    }

    /// Takes the named messages out of a lease, or all of them. The lease ends with its last.
    pub(crate) fn take(
        &self,
        id: &str,
        mut lookups: Option<Vec<LookupId>>,
    ) -> Result<Vec<Delivery>> {
        let lease = self.leases.get(id)?;
        let mut held = lease.deliveries.lock();
        // Another request may have just settled the last of them.
        if held.is_empty() {
            return Err(self.leases.unknown().into());
        }
        if let Some(lookups) = &mut lookups {
            let all: HashSet<LookupId> = held.iter().map(|held| held.lookup_id()).collect();
            lookups.sort_unstable();
            lookups.dedup();
            if let Some(stray) = lookups.iter().find(|lookup| !all.contains(lookup)) {
                refuse!(
                    MessageNotFound,
                    "the lease does not hold message {stray}, so nothing was done; name only those that it still holds"
                );
            }
        }
        let is_meant = |held: &mut Delivery| {
            lookups.as_ref().is_none_or(|lookups| lookups.binary_search(&held.lookup_id()).is_ok())
        };
        let meant = held.extract_if(.., is_meant).collect();
        if held.is_empty() {
            self.leases.end(id)?;
        }
        Ok(meant)
    }
}
