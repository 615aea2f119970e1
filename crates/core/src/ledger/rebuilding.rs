//! A computer that was replaced or wiped, and has yet to make its queues again.
//!
//! For a day, messages for a queue that is missing wait on their way instead of being refused.

use std::time::Duration;

use postroad_model::{Result, Timestamp, internal::Locator, refuse};

use super::{decider::Decider, parcel::Parcel};
use crate::{
    View,
    records::{self, Counters},
    state::directory::MemberRecord,
};

/// How long messages wait for a missing queue. Whoever sets the computer up may come next morning.
const GRACE: Duration = Duration::from_secs(24 * 60 * 60);
/// The attachment that holds the end of that time.
const REBUILDING: &str = "rebuilding";

impl Decider<'_> {
    /// Starts the `GRACE` period if this computer is a replacement or was wiped. `forgotten` is the
    /// directory record, about to be learned, of a run that its store does not remember.
    pub(super) fn begin_rebuilding_after(&mut self, forgotten: &MemberRecord) {
        let View { me, directory, .. } = self.view();
        let own = directory.get(me.id);
        let has_new_key = own.is_some_and(|own| own.generation() < me.generation);
        // A computer that was only restored or rolled back has a run in common with the record.
        let runs = || forgotten.earlier_epochs.iter().chain([&forgotten.epoch]);
        let has_run_in_common =
            own.is_some_and(|own| runs().any(|epoch| own.earlier_epochs.contains(epoch)));
        let next_queue = self.ids.next_queue_number();
        let was_wiped = next_queue == Counters::default().queue
            || (next_queue < forgotten.next_queue && !has_run_in_common);
        if has_new_key || was_wiped {
            let end = records::encode(&(self.now + GRACE).as_micros());
            self.catalog.attach(self.batch, REBUILDING.into(), Some(end));
        }
    }

    /// Fails if the message would be refused only because the computer is not rebuilt yet.
    pub(super) fn require_rebuilt(&self, parcel: &Parcel) -> Result<()> {
        let envelope = &*parcel.envelope;
        if !self.is_rebuilding() {
            return Ok(());
        }
        let (me, queue) = (&self.view().me.name, &envelope.destination);
        // A queue comes back under its name, never its number or GUID. The source of a
        // transactional message still has it, and can address or seal it anew for the next attempt.
        let is_on_source = envelope.transaction.is_some();
        let by_name = matches!(queue.locator(), Locator::Public(..) | Locator::Private(..));
        if (by_name || is_on_source) && self.view().catalog.find(queue.locator()).is_none() {
            refuse!(
                QueueNotFound,
                "{me} was replaced or wiped, and has no queue {queue} yet; create it there within a day of that"
            );
        }
        if is_on_source
            && envelope.sealed
            && !parcel.is_offer()
            && self.keys.open(envelope).is_none()
        {
            refuse!(EncryptionMismatch, "{me} has a new key, so the message is encrypted again");
        }
        Ok(())
    }

    fn is_rebuilding(&self) -> bool {
        let end = self.view().catalog.attachments.get(REBUILDING);
        let end = end.and_then(|end| records::decode(REBUILDING, end).ok());
        end.is_some_and(|end| self.now < Timestamp::from_micros(end))
    }
}
