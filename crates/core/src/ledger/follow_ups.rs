//! Posting the follow-ups of an imported message, in the commit in which it enters or leaves its
//! queue. So its producer is told exactly what happened, whenever the computer crashes.

use std::time::Duration;

use postroad_model::{Class, Draft, MessageId, internal::Part};
use postroad_protocol::import::{FollowUp, When};

use super::{
    admission::{Plan, Target, Way},
    decider::Decider,
    parcel::Parcel,
};
use crate::{Entry, Key, QueueId, state::follow_ups::PendingFollowUps};

impl Decider<'_> {
    /// Posts the follow-ups of a message that leaves its queue with this outcome, if it has any.
    pub(super) fn follow_up_removal(&mut self, key: Key, entry: &Entry, outcome: Class) {
        if !may_have_follow_ups(key, entry) {
            return;
        }
        let key = PendingFollowUps::key(key.lookup);
        match self.history().get(&key) {
            Ok(Some(PendingFollowUps { about, follow_ups })) => {
                self.batch.forget(key);
                let when = if outcome.is_negative() { When::NotReceived } else { When::Received };
                for follow_up in follow_ups.into_iter().filter(|it| it.when == when) {
                    self.post_follow_up(follow_up, about, outcome);
                }
            }
            Ok(None) => {}
            Err(error) => self.batch.report_problem("damaged_record", error.to_string()),
        }
    }

    /// Call it for every removal. A message that a reader has settled has no follow-ups left by
    /// then.
    pub(super) fn follow_up_discard(&mut self, key: Key, entry: &Entry) {
        if !may_have_follow_ups(key, entry) {
            return;
        }
        let outcome = if self.view().catalog.rules(key.queue).deleted {
            Class::NACK_Q_DELETED
        } else if entry.expires_at <= self.now {
            Class::NACK_RECEIVE_TIMEOUT
        } else {
            Class::NACK_Q_PURGED
        };
        self.follow_up_removal(key, entry, outcome);
    }

    /// A follow-up whose queue is gone is counted and dropped.
    pub(super) fn post_follow_up(&mut self, follow_up: FollowUp, about: MessageId, outcome: Class) {
        let FollowUp { queue, label, text, lifetime_seconds, .. } = follow_up;
        let draft = Draft::new(text).label(label).correlation_id(about);
        let receive_by = self.now + Duration::from_secs(lifetime_seconds.into());
        let path = self.view().application_queue(&queue).map(|record| self.view().path(record));
        if let Ok(path) = path {
            let envelope = self.system_message(outcome, draft, path);
            let parcel = Parcel { receive_by, ..Parcel::new(envelope) };
            if let Plan::Accept(permit) = self.admit(Way::FollowUp, Target::Destination, &parcel) {
                self.put_with(permit, parcel, |entry| {
                    if let Part::Subqueue(name) = queue.part() {
                        entry.subqueue = Some(name.as_str().into());
                    }
                });
                return;
            }
        }
        self.batch.count_discard("follow_up_dropped");
    }
}

/// Rules out most messages by their entry alone, so that removing them reads nothing from disk.
fn may_have_follow_ups(key: Key, entry: &Entry) -> bool {
    entry.notify_on_receive && !entry.sent_from_here && matches!(key.queue, QueueId::Application(_))
}
