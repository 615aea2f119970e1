//! Addressing, encrypting and signing waiting messages again, once their source or target is
//! replaced.

use std::sync::Arc;

use postroad_model::{
    QueueName, Timestamp,
    internal::{Envelope, Locator},
};

use crate::{Place, Stored, View, policy::Keys, state::directory::MemberRecord};

/// Brings the messages of one outgoing queue up to date as they are loaded to leave. The stored
/// copies stay as they are, since rewriting a backlog would not fit one commit.
#[derive(Debug, Default)]
pub struct Renewal {
    /// Of this computer and of the target, as last seen.
    generations: (u32, u32),
    /// When these generations were first seen. A message stored later already has the present keys.
    since: Timestamp,
}

impl Renewal {
    /// `view` must be at least as new as the message.
    pub fn renew(
        &mut self,
        outgoing: u32,
        stored: &mut Arc<Stored>,
        view: &View,
        keys: &dyn Keys,
        now: Timestamp,
    ) {
        let Stored { entry, trip, envelope } = &**stored;
        let is_ours = trip.hops == 0 && trip.failure.is_none() && envelope.source == view.me.id;
        let by_number = matches!(envelope.destination.locator(), Locator::PrivateNumber(..));
        if !is_ours || !(envelope.sealed || envelope.signature.is_some() || by_number) {
            return;
        }
        let Ok((Place::Member(id), _)) = view.resolve(&envelope.destination) else { return };
        let Some(target) = view.directory.get(id) else { return };
        let generations = (view.me.generation, target.generation());
        if generations != self.generations {
            *self = Self { generations, since: now };
        }
        // A replacement numbers its queues anew, so a message that names its queue by number takes
        // the name of its outgoing queue instead. That is the queue's name, if it was ever listed.
        let is_gone = by_number && target.queue(envelope.destination.locator()).is_none();
        let name = view.catalog.outgoing.get(&outgoing).filter(|_| is_gone);
        if generations != (0, 0)
            && entry.arrived_at <= self.since
            && let Some(renewed) = renewed(envelope, name, target, keys)
        {
            Arc::make_mut(stored).envelope = Arc::new(renewed);
        }
    }
}

fn renewed(
    original: &Envelope,
    name: Option<&QueueName>,
    target: &MemberRecord,
    keys: &dyn Keys,
) -> Option<Envelope> {
    let mut envelope = original.clone();
    envelope.destination = name.unwrap_or(&original.destination).clone();
    if envelope.sealed {
        envelope.draft.body = keys.open(original)?;
        envelope.unshare_body();
        envelope.draft.body = keys.reseal(&envelope, target)?;
    }
    if envelope.signature.is_some() {
        envelope.signature = Some(keys.sign(&envelope));
    }
    Some(envelope)
}
