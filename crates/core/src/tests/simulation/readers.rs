//! The applications that read, and the operators who cancel and requeue.

use std::time::Duration;

use postroad_model::{Acks, Message, OrderedBy, Select};
use postroad_protocol::{ActionKind, Position, ReadMode};

use super::{
    Simulation,
    check::Violation,
    layout::TRANSACTIONAL,
    schedule::NEVER_EARLY,
    workload::{Fate, Request, Settled},
};
use crate::{
    Access, Key, QueueId,
    session::Ending,
    tests::rig::{Commit, HostId, Reader, name, send},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Purpose {
    Receive,
    Cancel,
    Requeue,
}

#[derive(Clone, Debug)]
pub(super) struct Reading {
    pub(super) reader: Reader,
    pub(super) mode: ReadMode,
    pub(super) takes_runs: bool,
    /// As the read began.
    pub(super) ordered_by: Option<OrderedBy>,
    queue: String,
    purpose: Purpose,
}

/// The answer to a read.
pub(super) struct Batch {
    pub(super) reading: Reading,
    pub(super) queue: QueueId,
    pub(super) messages: Vec<Message>,
}

impl Simulation {
    pub(super) fn begin_any_read(&mut self) {
        let flow = self.any_flow();
        if self.features.requeues && self.one_in(3) {
            let queue = if flow.transactional { "system:deadxact" } else { "system:deadletter" };
            self.begin_reading(flow.source, queue, Purpose::Requeue);
        } else if self.features.schedules && self.faults.discards && self.one_in(3) {
            let scheduled = name(flow.queue()).scheduled().to_string();
            self.begin_reading(flow.target, &scheduled, Purpose::Cancel);
        } else if self.features.may_reorder && self.one_in(20) {
            self.reorder(flow);
        } else if self.features.ordered && self.one_in(5) {
            self.begin_read(flow.target, &format!("{};later", flow.queue()));
        } else {
            let readers = if self.features.ordered { self.world.random.u8(1..=3) } else { 1 };
            (0..readers).for_each(|_| self.begin_read(flow.target, flow.queue()));
        }
    }

    pub(super) fn begin_read(&mut self, host: HostId, queue: &str) {
        self.begin_reading(host, queue, Purpose::Receive);
    }

    pub(super) fn take_batch(&mut self, batch: Batch) {
        if !self.world.is_connected(batch.reading.reader.client) {
            return;
        }
        self.busy.retain(|it| self.world.is_connected(it.reading.reader.client));
        if let Err(rule) = self.check_batch(&batch) {
            let read =
                batch.messages.iter().map(|it| (it.properties().app_specific, it.lookup_id()));
            let detail = format!("{:?} got {:?}", batch.reading, Vec::from_iter(read));
            self.broken.get_or_insert(Violation { rule, detail });
        }
        match batch.reading.purpose {
            Purpose::Requeue => self.requeue(&batch),
            _ if self.features.ordered && !self.faults.healed && self.one_in(2) => {
                self.busy.push(batch);
            }
            _ => self.settle(batch),
        }
    }

    /// Lets some of the readers that take their time finish, or all once the faults are over.
    pub(super) fn finish_batches(&mut self) {
        for batch in std::mem::take(&mut self.busy) {
            if !self.faults.healed && !self.one_in(4) {
                self.busy.push(batch);
            } else if self.world.is_connected(batch.reading.reader.client) {
                self.settle(batch);
            }
        }
    }

    /// Ends a reader's connection, now and then without closing the reader.
    pub(super) fn leave(&mut self, reader: Reader) {
        if self.faults.healed || !self.one_in(3) {
            self.world.request(reader.client, reader.closing());
        }
        self.world.disconnect(reader.client, Ending::Lost);
    }

    fn begin_reading(&mut self, host: HostId, queue: &str, purpose: Purpose) {
        if !self.world.is_up(host) {
            return;
        }
        let client = self.world.sign_in(host, self.world.admin(host));
        let takes_runs = self.features.ordered && self.one_in(3);
        self.world.takes_runs = takes_runs;
        // If the queue cannot be opened, the read fails too.
        let (reader, _) = self.world.begin_open(client, queue, Access::Receive, false);
        let mode = match purpose {
            Purpose::Requeue => ReadMode::Move,
            _ if queue.starts_with(TRANSACTIONAL) && !self.one_in(4) => ReadMode::Transactional,
            _ => ReadMode::Receive,
        };
        let (count, wait) = match self.faults.healed {
            // A group is free only once the reader before has settled.
            true if self.features.ordered => (1000, Duration::from_millis(100)),
            true => (1000, Duration::ZERO),
            false => (self.world.random.u32(1..6), self.millis(500)),
        };
        let first = Position::Select(Select::First);
        let ticket = self.world.begin_read(reader, first, mode, count, wait);
        let view = self.world.view(host);
        let ordered_by =
            view.local(&name(queue)).ok().and_then(|it| view.catalog.rules(it.id).ordered_by);
        let reading =
            Reading { reader, mode, takes_runs, ordered_by, queue: queue.to_owned(), purpose };
        self.requests.insert(ticket, Request::Read(reading));
    }

    fn check_batch(&mut self, batch: &Batch) -> Result<(), &'static str> {
        let Reading { reader, purpose, .. } = batch.reading;
        for message in &batch.messages {
            self.check_read_content(message)?;
            let is_due = self.was_due(&message.envelope, reader.client.host, self.world.now);
            require!(is_due || purpose != Purpose::Receive, NEVER_EARLY);
            self.sent[message.properties().app_specific as usize].was_held_before_due |=
                purpose == Purpose::Cancel;
        }
        self.check_groups(batch)
    }

    fn settle(&mut self, Batch { reading, queue, messages }: Batch) {
        let Reading { reader, mode, purpose, .. } = reading;
        let (host, transactional) = (reader.client.host, mode == ReadMode::Transactional);
        let (mut commit, mut settled) = (Commit { transactional, ..Commit::default() }, Vec::new());
        for message in &messages {
            if self.is_poison(host, queue, message) {
                self.world.request(reader.client, reader.release(message, true));
                continue;
            }
            let (kind, fate) = match if self.faults.healed { 9 } else { self.world.random.u8(..16) }
            {
                0 => (ActionKind::Reject, Fate::Rejected),
                // Moving a scheduled message would deliver it early, on purpose.
                1 if purpose == Purpose::Receive => {
                    (ActionKind::Move(Some("later".into())), Fate::Other)
                }
                5..9 if message.subqueue() == Some("later") => {
                    (ActionKind::Move(None), Fate::Other)
                }
                2 | 3 => {
                    self.give_back(reader, message);
                    continue;
                }
                // Still held when the reader goes.
                4 => continue,
                _ if purpose == Purpose::Cancel => {
                    self.count("cancellations", 1);
                    (ActionKind::Confirm, Fate::Rejected)
                }
                _ => (ActionKind::Confirm, Fate::Received),
            };
            commit.actions.push(reader.action(message, kind));
            settled.push(Settled {
                key: Key { queue, lookup: message.lookup_id() },
                number: message.properties().app_specific,
                fate: if message.first_id().is_some() { Fate::Other } else { fate },
            });
        }
        if !settled.is_empty() {
            self.begin_commit(reader.client, commit, settled);
        }
        self.leave(reader);
        if self.faults.healed && self.features.ordered && !messages.is_empty() {
            self.begin_reading(host, &reading.queue, purpose);
        }
    }

    /// Aborts or releases a message, and now and then confirms it all the same.
    fn give_back(&mut self, reader: Reader, message: &Message) {
        let aborted = !self.one_in(4);
        self.count("aborts", aborted.into());
        self.world.request(reader.client, reader.release(message, aborted));
        if self.one_in(3) {
            let actions = vec![reader.action(message, ActionKind::Confirm)];
            let commit = Commit { actions, ..Commit::default() };
            let ticket = self.world.begin_commit(reader.client, commit);
            let number = message.properties().app_specific;
            self.requests.insert(ticket, Request::Careless(reader.client.host, number));
        }
    }

    fn requeue(&mut self, batch: &Batch) {
        let reader = batch.reading.reader;
        for message in &batch.messages {
            let draft = message.properties();
            // Reports and acknowledgments do not show that they tell of a requeue.
            // Nor would a plugin's copy show that it was one.
            if draft.trace || draft.acks != Acks::NONE || message.copy_of().is_some() {
                continue;
            }
            let commit = Commit {
                sends: vec![send(&message.destination().to_string(), draft.clone())],
                actions: vec![reader.action(message, ActionKind::Confirm)],
                transactional: batch.queue == QueueId::DeadXact,
                key: None,
            };
            let ticket = self.world.begin_commit(reader.client, commit);
            self.requests.insert(ticket, Request::Requeue(reader.client.host, draft.app_specific));
        }
        self.leave(reader);
    }
}
