//! Sending the messages that the computer writes itself.

use postroad_model::{Class, Draft, QueueName, internal::Envelope};

use super::{
    admission::{Check, Plan, Target, Way, refusal},
    decider::Decider,
    parcel::Parcel,
};

impl Decider<'_> {
    /// A message that this computer writes itself.
    pub(super) fn system_message(
        &mut self,
        class: Class,
        draft: Draft,
        destination: QueueName,
    ) -> Envelope {
        let id = self.ids.new_message_id();
        self.envelope(id, class, draft, destination)
    }

    /// Sends a report or an acknowledgment. One that cannot be delivered is counted and dropped.
    pub(super) fn post(&mut self, mut envelope: Envelope) {
        let place;
        (place, envelope.destination) = match self.view().resolve(&envelope.destination) {
            Ok(resolved) => resolved,
            Err(error) => return self.batch.count_discard(refusal(&envelope, &error).class.name()),
        };
        let parcel = Parcel::new(envelope);
        match self.admit(Way::Report, Target::at(place, &parcel.envelope.destination), &parcel) {
            Plan::Accept(permit) => self.deliver(permit, parcel),
            Plan::Wait(why) | Plan::Refuse(why) => self.batch.count_discard(match why.check {
                Check::OutgoingLimit => "outgoing_limit",
                _ => why.failure(&parcel.envelope).class.name(),
            }),
        }
    }
}
