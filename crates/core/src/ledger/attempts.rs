//! Failed attempts at messages: counting them, and setting poison aside.

use std::sync::Arc;

use super::{decider::Decider, proposal::Settlement};
use crate::{Entry, Event, Key};

const POISON: &str = "poison";

impl Decider<'_> {
    /// Counts a failed attempt, and applies the queue's retry limit and delay.
    ///
    /// If the message was not `alone` in failing, another may be to blame. So when it passes the
    /// limit it is not yet moved to the `poison` subqueue, but gets a *last try*, which its queue
    /// keeps apart from other messages.
    pub(super) fn abort(&mut self, key: Key, alone: bool) {
        let Some(entry) = self.entry(key) else { return };
        let in_main_queue = entry.subqueue.is_none();
        let limit = self.view().catalog.rules(key.queue).retry_limit.filter(|_| in_main_queue);
        let properties = self.view().catalog.properties(key.queue).filter(|_| in_main_queue);
        let retry_at = properties.and_then(|it| it.retry_delay).map(|delay| self.now + delay);
        self.update(key, entry, |entry| {
            let earlier = entry.abort_count;
            entry.abort_count = earlier.saturating_add(1);
            if let Some(limit) = limit.filter(|limit| earlier >= *limit) {
                let last_try = limit.saturating_add(1);
                if alone || earlier == last_try {
                    return move_to(entry, Some(POISON.into()));
                }
                // The count may be higher, from before the limit was set. Cut it back, so that the
                // next failure is seen as that of the last try.
                entry.abort_count = last_try;
            }
            entry.not_before = retry_at.unwrap_or(entry.not_before);
        });
    }

    /// Puts back the messages of a commit that was refused.
    pub(super) fn abort_commit(&mut self, settlements: &[Settlement]) {
        for settlement in settlements {
            match settlement.is_attempt {
                true => self.abort(settlement.key, settlements.len() == 1),
                false => self.release(settlement),
            }
        }
    }

    /// Puts a message back as if it had not been received.
    pub(super) fn release(&mut self, &Settlement { key, reader, .. }: &Settlement) {
        self.batch.tell(key.queue, Event::Released(reader, key.lookup));
    }
}

pub(super) fn move_to(entry: &mut Entry, subqueue: Option<Arc<str>>) {
    entry.subqueue = subqueue;
    entry.abort_count = 0;
    entry.move_count = entry.move_count.saturating_add(1);
}
