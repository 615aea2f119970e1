//! Storing a purge or a redirect. Its queue works it off.

use super::decider::Decider;
use crate::{Event, QueueId, Sweep, SweepAction, records::Record};

impl Decider<'_> {
    /// Does nothing for a queue that is gone or going, which ends its requests when it hears that.
    pub(super) fn begin_sweep(&mut self, queue: QueueId, action: SweepAction) {
        let through = match queue {
            QueueId::Outgoing(number) => self.outboxes.last_numbers(number),
            _ if self.view().catalog.rules(queue).deleted => None,
            _ => Some(self.ids.last_lookup_ids()),
        };
        let Some(through) = through else { return };
        let sweep = Sweep { queue, action, through };
        self.batch.store(&Record::Sweep(sweep.clone()));
        self.batch.tell(queue, Event::SweepBegun(Box::new(sweep)));
    }

    pub(super) fn end_sweep(&mut self, queue: QueueId) {
        self.batch.unstore(Sweep::key(queue));
    }
}
