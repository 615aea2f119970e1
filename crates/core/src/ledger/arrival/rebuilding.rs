//! A computer that has taken the place of one with queues, and has yet to make them again.

use std::time::Duration;

use postroad_model::{
    Class, Timestamp, User,
    internal::{Envelope, Locator},
};

use crate::{
    ledger::{Decider, Management},
    records::{self, Counters},
    state::directory::Document,
};

/// How long messages wait for a missing queue. Whoever sets the computer up may come next morning.
const GRACE: Duration = Duration::from_secs(24 * 60 * 60);
/// The attachment that holds the end of that time.
const REBUILDING: &str = "rebuilding";

impl Decider<'_> {
    /// Starts the grace if a document that is about to be learned shows that this computer is a
    /// replacement, or was wiped.
    pub(in crate::ledger) fn notice_predecessor(&mut self, document: &Document) {
        let (me, directory) = (&self.view.me, &self.view.directory);
        let Document::Member(record) = document else { return };
        if record.id != me.id || record.epoch == self.epoch || !directory.is_news(document) {
            return;
        }
        let has_new_key = directory
            .get(me.id)
            .is_some_and(|sent_from_here| sent_from_here.generation() < me.generation);
        // One that was only rolled back has a run in common with the record.
        let runs = || record.earlier_epochs.iter().chain([&record.epoch]);
        let shares_a_run = (directory.get(me.id)).is_some_and(|sent_from_here| {
            runs().any(|epoch| sent_from_here.earlier_epochs.contains(epoch))
        });
        let was_wiped = self.next.queue == Counters::default().queue
            || (self.next.queue < record.next_queue && !shares_a_run);
        if has_new_key || was_wiped {
            let admin = User::new(User::ADMIN, &me.name).expect("a member's name is valid");
            let end = records::encode(&(self.now + GRACE).as_micros());
            self.manage(&admin, Management::Attach(REBUILDING.into(), Some(end)))
                .expect("the administrator may attach anything");
        }
    }

    /// Why a message must wait instead of being refused for want of its queue, if it must.
    pub(super) fn awaits_queue(&self, envelope: &Envelope) -> Option<String> {
        let queue = &envelope.destination;
        // A queue's number is never given again, but a source that has the message can use the name.
        let can_come = (matches!(queue.locator(), Locator::Public(..) | Locator::Private(..))
            || envelope.transaction.is_some())
            // A test message asks how things stand now.
            && envelope.class != Class::PROBE;
        (can_come && self.is_rebuilding() && self.view.catalog.find(queue.locator()).is_none()).then(|| {
            format!(
                "{} was replaced or wiped, and has no queue {queue} yet; create it there within a day of that",
                self.view.me.name
            )
        })
    }

    /// The same for a transactional message that was sealed for the old key. Its source still has
    /// it, and seals it anew for the next attempt.
    pub(super) fn awaits_new_seal(&self, envelope: &Envelope) -> Option<String> {
        (envelope.sealed && self.is_rebuilding() && self.keys.open(envelope).is_none()).then(|| {
            format!("{} has a new key, so the message is encrypted again", self.view.me.name)
        })
    }

    fn is_rebuilding(&self) -> bool {
        let end = self.view.catalog.attachments.get(REBUILDING);
        let end = end.and_then(|end| records::decode(REBUILDING, end).ok());
        end.is_some_and(|end| self.now < Timestamp::from_micros(end))
    }
}
