//! Rebuilding a computer's machines from what it has stored.

use std::collections::BTreeMap;

use bytes::Bytes;
use postroad_model::{Result, Timestamp, refuse};
use postroad_protocol::Epoch;

use crate::{Entry, Event, Key, Ledger, Outgoing, Queue, QueueId, View, state::directory::Peer};

/// All the machines that hold or decide stored state.
pub struct Machines<R, P, T> {
    pub ledger: Ledger,
    /// The system queues, and the other queues and journals that hold something.
    pub queues: BTreeMap<QueueId, Queue<R, P>>,
    pub outgoing: BTreeMap<u32, Outgoing<T>>,
}

/// Takes the state table, then every entry.
pub struct Recovery<R, P, T> {
    machines: Machines<R, P, T>,
    now: Timestamp,
}

impl<R, P, T> Recovery<R, P, T> {
    pub fn new(
        me: Peer,
        epoch: Epoch,
        state: Vec<(String, Bytes)>,
        now: Timestamp,
    ) -> Result<Self> {
        let ledger = Ledger::recover(me, epoch, state)?;
        let outgoing = ledger
            .outgoing_records()
            .map(|record| (record.number, Outgoing::new(record.clone(), epoch)));
        let outgoing = outgoing.collect();
        let mut recovery =
            Self { machines: Machines { ledger, queues: BTreeMap::new(), outgoing }, now };
        for id in QueueId::SYSTEM {
            recovery.queue(id);
        }
        Ok(recovery)
    }

    /// For a computer that joins with an empty store. It may have joined with the same invite
    /// before its disk was wiped, and must not repeat the ids that it used then.
    pub fn randomize_message_ids(&mut self) {
        self.machines.ledger.randomize_message_ids();
    }

    /// Passes over ids that a run may have used before a restore or a wipe undid it. Returns the
    /// next message id.
    pub fn skip_ids(&mut self, messages: u64, lookups: u64) -> u64 {
        self.machines.ledger.skip_ids(messages, lookups)
    }

    pub fn view(&self) -> &View {
        self.machines.ledger.view()
    }

    pub fn add(&mut self, key: Key, entry: Entry) -> Result<()> {
        if !self.machines.ledger.recover_entry(key, &entry) {
            refuse!(
                Storage,
                "the store holds a message of {:?}, which does not exist; run `postroad check`",
                key.queue
            );
        }
        let now = self.now;
        if let QueueId::Outgoing(number) = key.queue {
            self.machines
                .outgoing
                .entry(number)
                .and_modify(|queue| queue.recover(key.lookup, &entry));
        } else {
            self.queue(key.queue).handle_event(Event::Added(key.lookup, entry), now);
        }
        Ok(())
    }

    /// The ledger's first batch, which tidies up, must be committed like any other.
    pub fn finish(mut self) -> Machines<R, P, T> {
        self.machines.ledger.drop_idle_outgoing();
        self.machines
    }

    fn queue(&mut self, id: QueueId) -> &mut Queue<R, P> {
        let Machines { ledger, queues, .. } = &mut self.machines;
        queues.entry(id).or_insert_with(|| Queue::new(id, ledger.view().catalog.rules(id)))
    }
}
