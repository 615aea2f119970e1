//! The checks of what a reader gets from an ordered queue.

use postroad_model::{Message, OrderedBy, QueueOptions, internal::Envelope};
use postroad_protocol::{ReadMode, call};

use super::{Simulation, readers::Batch, workload::Flow};
use crate::{
    QueueId, band_of,
    tests::rig::{HostId, name},
};

const IN_ORDER: &str = "a group is consumed in order";

fn group_of(envelope: &Envelope, by: OrderedBy) -> Option<String> {
    match by {
        OrderedBy::Source => Some(envelope.id.computer.to_string()),
        _ => envelope.draft.property_list.group(),
    }
}

impl Simulation {
    /// Changes the order of a queue that is in use.
    pub(super) fn reorder(&mut self, flow: Flow) {
        let by = self.world.random.choice([Some(OrderedBy::Group), Some(OrderedBy::Source), None]);
        let options = QueueOptions::new().ordered_by(by.flatten());
        self.order(flow.target, call::SetQueue { queue: name(flow.queue()), options });
        self.features.may_reorder = false;
    }

    /// Whether readers fail at this message every time, until its queue sets it aside.
    pub(super) fn is_poison(&self, host: HostId, queue: QueueId, message: &Message) -> bool {
        let rules = self.world.view(host).catalog.rules(queue);
        rules.ordered_by.is_some()
            && rules.retry_limit.is_some()
            && message.subqueue().is_none()
            && message.properties().app_specific.is_multiple_of(7)
    }

    /// For an answer that has just come.
    pub(super) fn check_groups(&mut self, batch: &Batch) -> Result<(), &'static str> {
        let (Batch { reading, queue, messages }, host) = (batch, batch.reading.reader.client.host);
        // An order that was set during the read may have come too late for it.
        let by = self.world.view(host).catalog.rules(*queue).ordered_by;
        let Some(by) = by.filter(|_| by == reading.ordered_by) else { return Ok(()) };
        let poisoned = messages.iter().filter(|it| it.subqueue() == Some("poison")).count();
        self.count("poison messages of ordered queues", poisoned as u64);
        let held_by_others: Vec<String> = (self.busy.iter())
            .filter(|it| it.reading.reader.client.host == host && it.queue == *queue)
            .flat_map(|it| &it.messages)
            .filter(|it| it.subqueue().is_none())
            .filter_map(|it| group_of(&it.envelope, by))
            .collect();
        for (place, message) in messages.iter().enumerate() {
            let group = group_of(&message.envelope, by).filter(|_| message.subqueue().is_none());
            let Some(group) = group else { continue };
            require!(!held_by_others.contains(&group), "a group has one reader at a time");
            self.count("groups that were held side by side", (!held_by_others.is_empty()).into());

            let is_of_group = |it: &Envelope| group_of(it, by).as_ref() == Some(&group);
            let run = messages[..place].iter().filter(|it| is_of_group(&it.envelope));
            let run = Vec::from_iter(run.map(Message::lookup_id));
            let takes_runs = reading.takes_runs || reading.mode == ReadMode::Transactional;
            require!(run.is_empty() || takes_runs, IN_ORDER);
            self.count("runs of a group", (run.len() == 1).into());

            // One of a higher priority may have come, or one been moved back, since the queue chose this one.
            let (lookup, now) = (message.lookup_id(), self.world.clock(host));
            let mut stored = self.world.hosts[host].disk.written.messages.iter();
            let has_overtaken = stored.any(|(key, it)| {
                (key.queue, band_of(key.lookup.0)) == (*queue, band_of(lookup.0))
                    && key.lookup < lookup
                    && it.entry.subqueue.is_none()
                    && it.entry.move_count == 0
                    && it.entry.expires_at > now
                    && !run.contains(&key.lookup)
                    && is_of_group(&it.envelope)
            });
            // What a purge has taken stays on the disk for a moment.
            require!(!has_overtaken || self.faults.purged.contains(&(host, *queue)), IN_ORDER);
        }
        Ok(())
    }
}
