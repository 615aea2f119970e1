//! Rebuilding a computer's machines from what it has stored. It reads no message.

use std::collections::BTreeMap;

use bytes::Bytes;
use postroad_model::{Result, refuse};
use postroad_protocol::Epoch;

use crate::{
    Group, Ledger, Outgoing, Queue, QueueId, Summary, Sweep, View, state::directory::Peer,
};

/// All the machines that hold or decide stored state.
pub struct Machines<R, P, T> {
    pub ledger: Ledger,
    /// The system queues, and the other queues and journals that hold something.
    pub queues: BTreeMap<QueueId, Queue<R, P>>,
    pub outgoing: BTreeMap<u32, Outgoing<T>>,
}

/// Takes the state table, then every summary.
pub struct Recovery<R, P, T> {
    machines: Machines<R, P, T>,
    /// Each with whether a message has been moved into its section since it began.
    sweeps: BTreeMap<QueueId, (Sweep, bool)>,
}

impl<R, P, T> Recovery<R, P, T> {
    pub fn new(me: Peer, epoch: Epoch, state: Vec<(String, Bytes)>) -> Result<Self> {
        let (ledger, sweeps) = Ledger::recover(me, epoch, state)?;
        let outgoing = ledger
            .outgoing_records()
            .map(|record| (record.number, Outgoing::new(record.clone(), epoch)));
        let outgoing = outgoing.collect();
        let mut recovery = Self {
            machines: Machines { ledger, queues: BTreeMap::new(), outgoing },
            sweeps: sweeps.into_iter().map(|sweep| (sweep.queue, (sweep, false))).collect(),
        };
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

    pub fn add(&mut self, group: &Group, summary: &Summary) -> Result<()> {
        if !self.machines.ledger.recover_group(group, summary) {
            refuse!(
                Storage,
                "the store holds a message of {:?}, which does not exist; run `postroad check`",
                group.queue
            );
        }
        if let Some((sweep, has_newcomers)) = self.sweeps.get_mut(&group.queue) {
            *has_newcomers |=
                sweep.is_of(&group.section) && sweep.precedes_move(summary.last_moved);
        }
        if let QueueId::Outgoing(number) = group.queue {
            self.machines.outgoing.entry(number).and_modify(|queue| queue.recover(group, summary));
        } else {
            self.queue(group.queue).recover(group, summary);
        }
        Ok(())
    }

    /// The ledger's first batch, which tidies up, must be committed like any other.
    pub fn finish(mut self) -> Machines<R, P, T> {
        for (id, (sweep, has_newcomers)) in std::mem::take(&mut self.sweeps) {
            if !self.machines.ledger.recover_sweep(&sweep) {
                continue;
            }
            if let QueueId::Outgoing(number) = id {
                self.machines.outgoing.entry(number).and_modify(|queue| queue.begin_sweep(sweep));
            } else {
                self.queue(id).begin_purge(sweep, has_newcomers);
            }
        }
        self.machines.ledger.drop_idle_outgoing();
        self.machines
    }

    fn queue(&mut self, id: QueueId) -> &mut Queue<R, P> {
        let Machines { ledger, queues, .. } = &mut self.machines;
        queues.entry(id).or_insert_with(|| Queue::new(id, ledger.view().catalog.rules(id)))
    }
}
