//! Whether to believe that a returned message is one that this computer sent, and has not had back.

use std::{sync::Arc, time::Duration};

use postroad_model::{Timestamp, internal::Envelope};
use postroad_protocol::{Features, Origin};

use super::{decider::Decider, parcel::Parcel};
use crate::{
    records, return_tag,
    state::{commit::priority_of, directory::MemberRecord, ranges::Ranges},
};

/// How long returned messages are believed without proof, once there may be genuine ones that have
/// none. A message can wait in its queue for long before it fails.
const GRACE: Duration = Duration::from_secs(90 * 24 * 60 * 60);
/// The attachment that holds the end of that time.
const UNPROVEN_RETURNS: &str = "unproven returns";
/// The most ranges in the record of a series, which is written with each of its messages.
const RETURNED_RANGES: usize = 32;

impl Decider<'_> {
    /// Starts the `GRACE` period if this record of the computer's past shows that it may have sent
    /// messages without a return tag, or with the tag of a key that it has lost.
    pub(super) fn allow_unproven_returns_after(&mut self, past: &MemberRecord) {
        let sent_untagged = past.has_run() && !past.features.has(Features::RETURN_TAGS);
        if sent_untagged || past.announces_replacement() {
            let end = records::encode(&(self.now + GRACE).as_micros());
            self.catalog.attach(self.batch, UNPROVEN_RETURNS.into(), Some(end));
        }
    }

    /// Whether a returned message may become a dead letter. Check its signature first, if it has
    /// one. A message that is kept without full proof is put in doubt, so that nobody requeues it
    /// unawares.
    pub(super) fn believe_return(&self, parcel: &mut Parcel) -> bool {
        let (tag, envelope, keys) = (parcel.trip.return_tag, &parcel.envelope, self.keys);
        if parcel.authenticated
            || tag.is_some_and(|tag| return_tag::proves_message(tag, envelope, keys))
        {
            return true;
        }
        let doubt = match tag.and_then(|tag| return_tag::proven_part(tag, envelope, keys)) {
            Some(rest) => {
                parcel.envelope = Arc::new(rest);
                "it was altered after it left, so its body and properties are left out"
            }
            None if self.allows_unproven_returns() => {
                "its source was upgraded or replaced, and cannot verify that it sent this"
            }
            None => return false,
        };
        if let Some(failure) = &mut parcel.trip.failure {
            (failure.in_doubt, failure.reason) = (true, format!("{doubt}; {}", failure.reason));
        }
        true
    }

    /// Notes the return of a transactional message for good, as two dead letters of it would be
    /// requeued as two messages. The duplicate filter is not enough: it forgets a computer's past
    /// epochs, while a copy may still wait on another route.
    pub(super) fn is_first_return(&mut self, origin: &Origin, envelope: &Envelope) -> bool {
        let (number, is_plain) = (origin.stamp.number, envelope.transaction.is_none());
        // A plain message is noted only where it would leave a hole between transactional ones.
        if is_plain && priority_of(number) != 0 {
            return true;
        }
        let key = records::returned_ranges_key(origin);
        let Ok(mut ranges) = self.history().get::<Ranges>(&key).map(Option::unwrap_or_default)
        else {
            return is_plain || self.mark_return(origin, envelope, false);
        };
        let is_new = ranges.insert(number);
        let fits = ranges.iter().count() <= RETURNED_RANGES;
        if is_new && fits {
            self.batch.note(key, &ranges);
        }
        is_plain || (is_new && self.mark_return(origin, envelope, fits))
    }

    /// Notes what the ranges do not cover. False if that was noted before.
    fn mark_return(&mut self, origin: &Origin, envelope: &Envelope, is_in_ranges: bool) -> bool {
        let Envelope { id, sent_at, destination, .. } = envelope;
        // A signed message can enter its own dead-letter queue, and its target could return it
        // again under new stamps. So it is also noted by what the signature covers.
        let signed = (envelope.signature.as_ref())
            .map(|_| format!("returned/{id}/{}/{}", sent_at.as_micros(), destination.key()));
        let single = records::returned_key(origin);
        if signed.iter().chain([&single]).any(|key| self.history().bytes(key).is_some()) {
            return false;
        }
        for key in signed.into_iter().chain((!is_in_ranges).then_some(single)) {
            self.batch.note(key, &true);
        }
        true
    }

    fn allows_unproven_returns(&self) -> bool {
        let end = self.view().catalog.attachments.get(UNPROVEN_RETURNS);
        let end = end.and_then(|end| records::decode(UNPROVEN_RETURNS, end).ok());
        end.is_some_and(|end| self.now < Timestamp::from_micros(end))
    }
}
