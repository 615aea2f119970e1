//! Storing the copies that a topic has made of a message.

use std::time::Duration;

use postroad_model::{Class, internal::Failure};

use super::{admission::Copy, decider::Decider, parcel::Parcel};
use crate::{Notice, records::SubscriberRecord};

/// The first span branch of a copy. Those below it are a failure's.
const FIRST_COPY_SPAN: u64 = 16;
/// A subscriber's discards are reported again after this long without any.
const QUIET_TIME: Duration = Duration::from_secs(60 * 60);

impl Decider<'_> {
    pub(super) fn publish(&mut self, published: &Parcel, copies: Vec<(Parcel, Copy)>) {
        let Parcel { envelope, trip, .. } = published;
        if envelope.class == Class::PROBE {
            return;
        }
        let delay_ends_at = self.end_of_published_delay(published);
        #[cfg(test)]
        let copies = crate::planted::lose_copy(copies);
        for (branch, (mut parcel, copy)) in (FIRST_COPY_SPAN..).zip(copies) {
            parcel.delay_ends_at = delay_ends_at;
            self.trace_copy(&mut parcel, trip.trace, branch);
            match copy {
                Copy::Admitted(permit) => self.deliver(permit, parcel),
                Copy::Refused(failure) => self.fail(parcel, failure),
                Copy::Discarded(subscriber, failure) => {
                    self.discard_copy(&subscriber, parcel, failure)
                }
            }
        }
        // For its source, a message from another computer is received once the topic has it.
        if self.is_published_from_elsewhere(published) {
            self.acknowledge(envelope, Class::ACK_REACH_QUEUE, None);
            self.acknowledge(envelope, Class::ACK_RECEIVE, None);
        }
        if let Some(header) = trip.lane_header.filter(|_| envelope.draft.journal.is_negative()) {
            self.notify(envelope, Notice::Final { stamp: header.stamp, failure: None });
        }
    }

    fn discard_copy(&mut self, subscriber: &SubscriberRecord, parcel: Parcel, failure: Failure) {
        // The same commit may have counted other copies since this one was planned.
        let latest = self.view().catalog.subscriber(subscriber.topic, &subscriber.queue);
        let mut record = latest.map_or(subscriber, |it| it).clone();
        if record.last_discarded_at.replace(self.wall).is_none_or(|at| at + QUIET_TIME <= self.wall)
        {
            let topic = parcel.envelope.draft.property_list.topic().map(|it| it.to_string());
            let (topic, queue) = (topic.unwrap_or_default(), &record.queue);
            let message =
                format!("{topic} has discarded copies for {queue}, as {}", failure.reason);
            self.batch.report_problem("copies_discarded", message);
        }
        record.discarded += 1;
        self.catalog.put_subscriber(self.batch, record);
        self.announce_failure(&parcel, &failure);
        // Unless the sender insists, since dead letters would take the room that the bound saves.
        if parcel.envelope.draft.journal.is_negative() {
            self.dead_letter_if_wanted(parcel, failure);
        }
    }
}
