//! Sending the messages that the computer writes itself.

use postroad_model::{Class, Draft, QueueName, internal::Envelope};

use super::{Decider, arrival::refusal, messages::Parcel};
use crate::Place;

impl Decider<'_> {
    /// A message that this computer writes itself.
    pub(super) fn system_message(
        &mut self,
        class: Class,
        draft: Draft,
        destination: QueueName,
    ) -> Envelope {
        let id = self.new_id();
        self.envelope(id, class, draft, destination)
    }

    /// Sends a report or an acknowledgment. One that cannot be delivered is counted and dropped.
    pub(super) fn post(&mut self, mut envelope: Envelope) {
        match self.view.resolve(&envelope.destination) {
            Ok((place, destination)) => {
                if place != Place::Here && self.require_outgoing(&destination).is_err() {
                    return self.count_discard("outgoing_limit");
                }
                envelope.destination = destination;
                self.route_own(place, Parcel::new(envelope));
            }
            Err(error) => self.count_discard(refusal(&envelope, &error).class.name()),
        }
    }

    /// Stores a message whose sender is not there to be told of a refusal.
    pub(super) fn route_own(&mut self, place: Place, parcel: Parcel) {
        if place != Place::Here {
            return self.dispatch(&parcel.envelope.destination.clone(), parcel);
        }
        match self.screen(&parcel, 0) {
            Ok(queue) => self.deliver(queue, parcel),
            Err(error) => {
                let failure = refusal(&parcel.envelope, &error);
                self.fail(parcel, failure);
            }
        }
    }
}
