//! Whether to believe that a returned message is one that this computer sent.

use std::{sync::Arc, time::Duration};

use postroad_model::Timestamp;
use postroad_protocol::Features;

use super::{decider::Decider, parcel::Parcel};
use crate::{records, return_tag, state::directory::MemberRecord};

/// How long returned messages are believed without proof, once there may be genuine ones that have
/// none. A message can wait in its queue for long before it fails.
const GRACE: Duration = Duration::from_secs(90 * 24 * 60 * 60);
/// The attachment that holds the end of that time.
const UNPROVEN_RETURNS: &str = "unproven returns";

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

    fn allows_unproven_returns(&self) -> bool {
        let end = self.view().catalog.attachments.get(UNPROVEN_RETURNS);
        let end = end.and_then(|end| records::decode(UNPROVEN_RETURNS, end).ok());
        end.is_some_and(|end| self.now < Timestamp::from_micros(end))
    }
}
