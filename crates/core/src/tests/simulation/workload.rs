//! The applications: what they send and read, and what they know of the outcome.

use std::time::Duration;

use postroad_model::{Acks, Draft, Journal, Message, Select, Timestamp};
use postroad_protocol::{ActionKind, Position, ReadMode};

use super::{
    Simulation,
    layout::{PLAIN, TRANSACTIONAL},
};
use crate::{
    Access, Disk, Key, QueueId,
    session::Ending,
    tests::rig::{Answer, Client, Commit, HostId, Reader, Ticket, World, name, send},
};

/// A few sources and targets carry all the traffic, so that their lanes are busy.
#[derive(Clone, Copy, Debug)]
pub(super) struct Flow {
    pub(super) source: HostId,
    pub(super) target: HostId,
    pub(super) transactional: bool,
}

impl Flow {
    pub(super) fn choose(world: &mut World) -> Vec<Self> {
        let hosts = world.hosts.len();
        let any = |random: &mut fastrand::Rng| (random.usize(..hosts), random.usize(..hosts));
        // The last two computers are the farthest apart.
        let mut pairs = vec![(hosts - 2, hosts - 1); 2];
        pairs.extend([any(&mut world.random), any(&mut world.random)]);
        let flow = |(source, target)| Self { source, target, transactional: world.random.bool() };
        pairs.into_iter().map(flow).collect()
    }

    pub(super) fn queue(self) -> &'static str {
        if self.transactional { TRANSACTIONAL } else { PLAIN }
    }

    pub(super) fn destination(self, world: &World) -> String {
        format!("{}@{}", self.queue(), world.hosts[self.target].peer.name)
    }
}

#[derive(Debug)]
pub(super) struct Sent {
    pub(super) flow: Flow,
    pub(super) draft: Draft,
    pub(super) at: Timestamp,
    /// The number of the first message of the same commit.
    pub(super) first_of_commit: u32,
    /// Whether the send succeeded, if the application ever learned that.
    pub(super) acknowledged: Option<bool>,
    pub(super) confirmations: u32,
    pub(super) rejections: u32,
    /// Confirmations whose answer was lost in a crash, which left the message gone.
    pub(super) unanswered_confirmations: u32,
    /// Whether a reader that had given it back was allowed to confirm it.
    pub(super) confirmed_unheld: bool,
}

#[derive(Debug)]
pub(super) enum Request {
    /// For each of its actions, where the message is and its number.
    Commit(HostId, Commit, Vec<(Key, u32)>),
    Read(Reader, ReadMode),
    /// The confirmation of a message that its reader has already given back.
    Careless(HostId, u32),
}

impl Simulation {
    pub(super) fn any_flow(&mut self) -> Flow {
        self.flows[self.world.random.usize(..self.flows.len())]
    }

    pub(super) fn begin_send(&mut self) {
        let flow = self.any_flow();
        if !self.world.is_up(flow.source) {
            return;
        }
        let mut commit = Commit { transactional: flow.transactional, ..Commit::default() };
        let first_of_commit = self.sent.len() as u32;
        for _ in 0..self.world.random.u8(1..=3) {
            let target = &self.world.hosts[flow.target].peer.name;
            let destination = match self.world.random.u8(..40) {
                0 => format!("missing@{target}"),
                1 => format!("{}@mistyped", flow.queue()),
                2 => format!("{}@{target}", if flow.transactional { PLAIN } else { TRANSACTIONAL }),
                _ => flow.destination(&self.world),
            };
            let draft = self.draft(flow, !destination.ends_with("mistyped"));
            commit.sends.push(send(&destination, draft.clone()));
            self.sent.push(Sent {
                flow,
                draft,
                at: self.world.now,
                first_of_commit,
                acknowledged: None,
                confirmations: 0,
                rejections: 0,
                unanswered_confirmations: 0,
                confirmed_unheld: false,
            });
        }
        commit.key = self.one_in(3).then(|| first_of_commit.to_string());
        let client = self.sender(flow.source);
        self.begin_commit(client, commit, Vec::new());
    }

    pub(super) fn begin_any_read(&mut self) {
        let flow = self.any_flow();
        self.begin_read(flow.target, flow.queue());
    }

    pub(super) fn begin_read(&mut self, host: HostId, queue: &str) {
        if !self.world.is_up(host) {
            return;
        }
        let client = self.world.sign_in(host, self.world.admin(host));
        // If the queue cannot be opened, the read fails too.
        let (reader, _) = self.world.begin_open(client, queue, Access::Receive, false);
        let transactional = queue.starts_with(TRANSACTIONAL) && !self.one_in(4);
        let mode = if transactional { ReadMode::Transactional } else { ReadMode::Receive };
        let (count, wait) = match self.faults.healed {
            true => (1000, Duration::ZERO),
            false => (self.world.random.u32(1..6), self.millis(500)),
        };
        let first = Position::Select(Select::First);
        let ticket = self.world.begin_read(reader, first, mode, count, wait);
        self.requests.insert(ticket, Request::Read(reader, mode));
    }

    pub(super) fn take_answer(&mut self, ticket: Ticket, answer: Answer) {
        match (self.requests.remove(&ticket), answer) {
            (Some(Request::Commit(_, commit, settled)), Answer::Decided(outcome)) => {
                for send in &commit.sends {
                    self.sent[send.draft.app_specific as usize].acknowledged =
                        Some(outcome.is_ok());
                }
                let Ok(committed) = outcome else { return };
                self.count("retries that were recognized", committed.repeated.into());
                for (action, (_, number)) in commit.actions.iter().zip(settled) {
                    let sent = &mut self.sent[number as usize];
                    sent.confirmations += u32::from(action.kind == ActionKind::Confirm);
                    sent.rejections += u32::from(action.kind == ActionKind::Reject);
                }
            }
            (Some(Request::Careless(_, number)), Answer::Decided(outcome)) => {
                self.count("confirmations of released messages", 1);
                self.sent[number as usize].confirmed_unheld |= outcome.is_ok();
            }
            (Some(Request::Read(reader, mode)), Answer::Read(queue, messages)) => {
                self.settle_read(reader, mode, queue, &messages);
            }
            (Some(Request::Read(reader, _)), _) => self.leave(reader),
            _ => {}
        }
    }

    /// Ends the requests of computers that have stopped. A commit with a key waits to be retried.
    pub(super) fn notice_crashes(&mut self) {
        for host in 0..self.world.hosts.len() {
            if self.world.is_up(host) || !self.down.insert(host) {
                continue;
            }
            self.count("crashes", (!self.world.electing.contains(&host)).into());
            self.senders.remove(&host);
            let is_lost = |_: &Ticket, request: &mut Request| match request {
                Request::Commit(on, commit, _) => *on == host && commit.key.is_none(),
                Request::Read(reader, _) => reader.client.host == host,
                Request::Careless(on, _) => *on == host,
            };
            for (_, request) in self.requests.extract_if(.., is_lost) {
                let Request::Commit(_, commit, settled) = request else { continue };
                for (action, (key, number)) in commit.actions.iter().zip(settled) {
                    let is_gone = self.world.hosts[host].disk.entry(key).is_none();
                    self.sent[number as usize].unanswered_confirmations +=
                        u32::from(is_gone && action.kind == ActionKind::Confirm);
                }
            }
        }
    }

    /// The same, and where a leader was replaced, the next begins at once.
    pub(super) fn follow_failures(&mut self) {
        self.notice_crashes();
        while let Some(&host) = self.world.electing.first() {
            self.restart(host);
        }
    }

    pub(super) fn restart(&mut self, host: HostId) {
        self.notice_crashes();
        if !self.down.remove(&host) {
            return;
        }
        self.world.start(host);
        let is_due =
            |_: &Ticket, it: &mut Request| matches!(it, Request::Commit(on, ..) if *on == host);
        for (_, request) in self.requests.extract_if(.., is_due).collect::<Vec<_>>() {
            if let Request::Commit(_, commit, settled) = request {
                let client = self.sender(host);
                self.begin_commit(client, commit, settled);
            }
        }
    }

    /// Once the faults are over: mends mistyped names, and reads whatever has arrived.
    pub(super) fn tidy_up(&mut self) {
        for host in 0..self.world.hosts.len() {
            for queue in [PLAIN, TRANSACTIONAL] {
                self.redirect(host, &format!("{queue}@mistyped"), &format!("{queue}@r1"));
                let Ok(local) = self.world.view(host).local(&name(queue)) else { continue };
                let depth = self.world.depth(host, local.id);
                if depth.messages > 0 {
                    self.begin_read(host, queue);
                }
                for subqueue in depth.subqueues {
                    self.begin_read(host, &format!("{queue};{}", subqueue.name));
                }
            }
        }
    }

    fn draft(&mut self, flow: Flow, target_is_known: bool) -> Draft {
        let journals =
            [Journal::Auto, Journal::None, Journal::Positive, Journal::Negative, Journal::Both];
        let mut body = b"body".to_vec();
        if self.faults.large && self.one_in(4) {
            // Half of it shrinks, and half does not.
            body.resize(self.world.random.usize(1000..30_000), b'.');
            let half = body.len() / 2;
            self.world.random.fill(&mut body[..half]);
        }
        let mut draft = Draft::new(body)
            .app_specific(self.sent.len() as u32)
            .journal(journals[self.world.random.usize(..journals.len())])
            .priority([3, 3, 0, 7][self.world.random.usize(..4)])
            .express(!flow.transactional && self.one_in(6))
            .trace(self.one_in(5))
            .encrypt(target_is_known && self.one_in(10))
            .authenticate(self.one_in(10));
        if self.faults.timers {
            draft.time_to_reach_queue = self.one_in(4).then(|| self.millis(2000));
            draft.time_to_be_received = self.one_in(4).then(|| self.millis(4000));
        }
        // Without dead letters, only an acknowledgment can tell a failure from a loss.
        if self.one_in(6) {
            draft = draft.admin_queue(name("acks")).acks(Acks::from_bits(0xF));
        } else if matches!(draft.journal, Journal::None | Journal::Positive) {
            draft = draft.admin_queue(name("acks")).acks(Acks::NO_ARRIVAL | Acks::NO_RECEIPT);
        }
        draft
    }

    /// The sends on a computer share one connection, so that its session has some to batch.
    fn sender(&mut self, host: HostId) -> Client {
        let world = &mut self.world;
        *self.senders.entry(host).or_insert_with(|| world.sign_in(host, world.admin(host)))
    }

    fn begin_commit(&mut self, client: Client, commit: Commit, settled: Vec<(Key, u32)>) {
        let ticket = self.world.begin_commit(client, commit.clone());
        self.requests.insert(ticket, Request::Commit(client.host, commit, settled));
    }

    fn settle_read(&mut self, reader: Reader, mode: ReadMode, queue: QueueId, read: &[Message]) {
        if !self.world.is_connected(reader.client) {
            return;
        }
        let transactional = mode == ReadMode::Transactional;
        let (mut commit, mut settled) = (Commit { transactional, ..Commit::default() }, Vec::new());
        for message in read {
            let kind = match if self.faults.healed { 9 } else { self.world.random.u8(..16) } {
                0 => ActionKind::Reject,
                1 => ActionKind::Move(Some("later".into())),
                2 | 3 => {
                    self.give_back(reader, message);
                    continue;
                }
                // Still held when the reader goes.
                4 => continue,
                _ => ActionKind::Confirm,
            };
            commit.actions.push(reader.action(message, kind));
            let key = Key { queue, lookup: message.lookup_id() };
            settled.push((key, message.properties().app_specific));
        }
        if !settled.is_empty() {
            self.begin_commit(reader.client, commit, settled);
        }
        self.leave(reader);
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

    /// Ends a reader's connection, now and then without closing the reader.
    fn leave(&mut self, reader: Reader) {
        if self.faults.healed || !self.one_in(3) {
            self.world.request(reader.client, reader.closing());
        }
        self.world.disconnect(reader.client, Ending::Lost);
    }
}
